"""Records the faults that lab tests inject, so that CI can judge them again without a lab."""

import json
import os
import re
from pathlib import Path
from typing import Any

from harness import Guest
from history import of_the_present

CASES = Path(__file__).resolve().parent.parent / "cases"


def diagnose(
    name: str, guest: Guest, command: str = "rdmactl doctor --timeout 60", *, code: int, judge: Guest | None = None
) -> Any:
    """The reply of a script that ends in `rdmactl doctor ...`. The test needs the marker `case`.

    Asserts that a snapshot with the same options gives the same findings on `judge`, by default the
    guest itself. Under `./run record cases`, that snapshot becomes tests/cases/NAME.json.
    """
    __tracebackhide__ = True
    reply = guest.run(f"{command} --json", code=code).json
    text = guest.out(command.replace("rdmactl doctor", "rdmactl snapshot"))
    replayed = (judge or guest).rdmactl("doctor --from -", stdin=text, user="alice", code=code)
    assert replayed["verdict"] == reply["verdict"], (replayed, reply)
    assert of_the_present(replayed["findings"]) == of_the_present(reply["findings"]), (replayed, reply)

    path = CASES / (re.sub(r"[^a-z0-9]+", "-", name.lower()) + ".json")
    if os.environ.get("RDMACTL_RECORD"):
        path.write_text(json.dumps(json.loads(text), separators=(",", ":")) + "\n", encoding="utf-8")
        path.with_suffix(".verdict").unlink(missing_ok=True)
    assert path.exists(), f"{path.name} is new: run ./run record cases"
    return reply
