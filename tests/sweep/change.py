"""One thing that the sweep does to a healthy guest."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Change:
    # The same on both fabrics and at both ends. Its first word is its kind.
    name: str
    # A regular expression. A finding points at the change if its message or remedy matches.
    subject: str
    apply: str = ""
    # None leaves it to a snapshot, which takes longer.
    undo: str | None = None
    # Settings of the unit that the judges run in. Only that identity then meets the change.
    unit: tuple[str, ...] = ()
    # Whether root, alice and a unit may fare differently. Otherwise one of them is enough.
    by_identity: bool = False
    # They are then set up again after a fix, as a network manager would.
    takes_interfaces: bool = False
    # The fault is the whole subnet's, so a finding may place it anywhere.
    is_shared: bool = False
