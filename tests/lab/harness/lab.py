"""Sharing the guests between runs: whoever holds one has it alone, in a known state."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from harness.guest import SET_UP, Guest
from harness.machine import SUITES, LabError, Machine, locked, remove_network

T = TypeVar("T")
U = TypeVar("U")


def in_parallel(work: Callable[[T], U], items: Iterable[T]) -> list[U]:
    with ThreadPoolExecutor(max_workers=32) as pool:
        return list(pool.map(work, items))


def package() -> Path | None:
    """The package under test. An empty RDMACTL_PACKAGE asks for bare guests."""
    built = Path(__file__).resolve().parents[3] / "build/lab/rdmactl.deb"
    path = os.environ.get("RDMACTL_PACKAGE", str(built))
    if path and not Path(path).exists():
        raise LabError(f"{path} does not exist; ./run builds it")
    return Path(path) if path else None


def release(guest: Guest) -> None:
    # Frozen, it costs no processor time and cannot answer the next holder's guests.
    with suppress(OSError, LabError):
        guest.pause()


@contextmanager
def hold(*names: str) -> Iterator[list[Guest]]:
    """Waits for these guests, boots those that are down, and restores each to its first state."""
    guests = [Guest(name, package()) for name in names]
    with ExitStack() as stack:
        # One order for everybody rules out deadlock.
        for name in sorted(names):
            stack.enter_context(locked(name))
        for guest in guests:
            stack.callback(release, guest)
        in_parallel(Guest.restore, guests)
        yield guests


class Isolation:
    """Starts each test from the same state of the held guests, whatever the tests before it did.

    The guests are saved and loaded while all are paused, so connections between them survive.
    """

    def __init__(self, guests: list[Guest], has_set_up: bool) -> None:
        self.guests = guests
        self.running = guests
        self._has_set_up = has_set_up
        self._first = True

    def begin_test(self, names: set[str], is_last: bool) -> None:
        """Only the named guests run."""
        named = [guest for guest in self.guests if guest.name in names]
        if not self._first:
            in_parallel(release, self.running)
            in_parallel(lambda guest: guest.rewind(self._has_set_up), named)
            in_parallel(Guest.resume, named)
        elif self._has_set_up and not is_last:
            in_parallel(Guest.pause_for_snapshot, self.guests)
            in_parallel(lambda guest: guest.machine.save(SET_UP), self.guests)
            in_parallel(Guest.resume, named)
        else:
            in_parallel(release, [guest for guest in self.guests if guest not in named])
        self._first = False
        self.running = named


@contextmanager
def visit(name: str) -> Iterator[Guest]:
    """Holds a guest as the last visit left it, and leaves it running."""
    guest = Guest(name, package())
    with locked(name):
        try:
            guest.visit()
            yield guest
        finally:
            guest.disconnect()


def down(only_temporary: bool) -> None:
    if only_temporary and os.environ.get("RDMACTL_LAB_KEEP"):
        return
    machines = [Machine(name) for name in SUITES]
    for machine in machines:
        if not only_temporary or machine.recall("temporary"):
            with locked(machine.name):
                machine.stop()
    with locked("network"):
        if not any(machine.pid() for machine in machines):
            remove_network()
