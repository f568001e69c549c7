"""The libraries that measure or change a verbs program from inside it."""

import os
from pathlib import Path

from harness import Guest

BUILD = Path(os.environ.get("RDMACTL_BUILD", Path(__file__).parents[2] / "build"))
COUNT_TURNAROUND = "/usr/local/lib/libcount-turnaround.so"
REQUIRE_GRH = "/usr/local/lib/librequire-grh.so"
TAKE_TURNS = "/usr/local/lib/libtake-turns.so"


def install(library: str, *guests: Guest) -> None:
    for guest in guests:
        guest.write(library, (BUILD / "tests/lab" / Path(library).name).read_bytes())
