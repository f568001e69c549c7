"""The script for Bash completes what the record holds, however it asks the program."""

import os
import subprocess

import record
from programs import BIN, TIMEOUT

SCRIPT = record.DIRECTORY.parents[1] / "etc/completion/rdmactl.bash"
PRESS_TAB = """
    source "$0"; read -ra registered < <(complete -p rdmactl)
    COMP_WORDS=(rdmactl "$@") COMP_CWORD=$#; "${registered[-2]}"; echo "${COMPREPLY[@]}" """


def offered(*words):
    path = f"{BIN}:{os.environ['PATH']}"
    argv = ["bash", "-c", PRESS_TAB, SCRIPT, *words]
    return set(subprocess.check_output(argv, env={"PATH": path}, text=True, timeout=TIMEOUT).split())


def test_commands_flags_keys_and_users_are_offered():
    assert {row[0].split()[0] for row in record.rows("commands.txt")} <= offered("")
    assert "--force" in offered("stop", "--f")
    assert set(record.lines("keys.txt")) <= offered("config", "set", "")
    assert "alice" in offered("doctor", "--user", "")
