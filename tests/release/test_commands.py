"""Every command, flag, example and exit code of the release."""

import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest

import record
from programs import is_accepted, is_bad_usage, look_up, run

ROWS = record.rows("commands.txt")
COMMANDS = {command: arguments for command, arguments, flags, _ in ROWS if not flags}


def refused(lines):
    """Side by side, since some of them only wait."""
    with ThreadPoolExecutor(8) as pool:
        accepted = pool.map(lambda line: is_accepted(*shlex.split(line), "--json"), lines)
        return [line for line, is_good in zip(lines, accepted) if not is_good]


@pytest.mark.parametrize("command", COMMANDS)
def test_command(command):
    helped = run(*command.split(), "--help")
    assert helped.returncode == 0 and f"rdmactl {command}" in helped.stdout

    usual = f"{command} {COMMANDS[command]}"
    lines = [usual, f"{usual} --strict --debug"]
    for arguments, flags, value in (row[1:] for row in ROWS if row[0] == command):
        for flag in flags.split():
            lines.append(f"{command} {arguments} {flag} {value}")
            if value:
                lines.append(f"{command} {flag}{'=' if flag.startswith('--') else ''}{value} {arguments}")
    assert refused(lines) == []
    # Being accepted would prove nothing if every flag were.
    assert is_bad_usage(*usual.split(), "--json", "--no-such-flag")


def test_the_examples_of_the_manual():
    assert refused(record.lines("examples.txt")) == []


@pytest.mark.parametrize("row", record.rows("exit-codes.txt"), ids=lambda row: row[1])
def test_exit_code(row):
    code, line, key, value = row
    done = run(*shlex.split(line), "--json")
    assert (done.returncode, look_up(done, key)) == (int(code), value), done.stdout
    assert run(*shlex.split(line)).returncode == int(code)
