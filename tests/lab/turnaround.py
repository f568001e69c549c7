"""How many instructions a server takes to answer a message, which emulation does not distort."""

import os
import re
from pathlib import Path

from harness import Guest
from probing import server

BUILD = Path(os.environ.get("RDMACTL_BUILD", Path(__file__).parents[2] / "build"))
COUNTER = "/usr/local/lib/count-turnaround.so"
MESSAGES = 50


def install_counter(guest: Guest) -> None:
    guest.write(COUNTER, (BUILD / "tests/lab/libcount-turnaround.so").read_bytes())


def counts(output: str) -> list[int]:
    return [int(count) for count in re.findall(r"turnaround (\d+)", output)]


def of_server(client: Guest, peer: Guest, command: str) -> list[int]:
    """One count for each message. The same command, given a host, is the client."""
    command += f" -s 2 -n {MESSAGES}"
    with server(peer, f"env LD_PRELOAD={COUNTER} {command}") as process:
        client.run(f"{command} {peer}")
        out = process.communicate(timeout=120)[0]
    found = counts(out)
    assert len(found) == MESSAGES, out
    return found
