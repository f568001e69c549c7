"""Every command, flag and exit code of the release."""

import json
import shlex
import subprocess

import pytest

import record
from programs import BIN, reply, run


def read_commands():
    """Maps each command to its sample arguments and the lines of its flags."""
    commands = {}
    for line in record.lines("commands.txt"):
        if line.startswith(" "):
            flags.append(line.split())
        else:
            command, arguments = line.split(":")
            commands[command] = (arguments.split(), flags := [])
    return commands


COMMANDS = read_commands()


def is_bad_usage(command, *words):
    """Reads only the first document, since `status --watch` never ends."""
    argv = [BIN / "rdmactl", *command.split(), "--json", *words]
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as process:
        text = process.stdout.readline() if "--watch" in words else process.stdout.read()
        process.kill()
    return (json.loads(text).get("error") or {}).get("code") == "usage"


@pytest.mark.parametrize("command", COMMANDS)
def test_command(command):
    arguments, _ = COMMANDS[command]
    for flag in ("-h", "--help"):
        helped = run(*command.split(), flag)
        assert helped.returncode == 0 and f"rdmactl {command}" in helped.stdout
    assert is_bad_usage(command, *arguments, "--no-such-flag")
    if command != "wait":  # which would wait for a minute
        assert not is_bad_usage(command, *arguments)


@pytest.mark.parametrize(
    ("command", "line"),
    [pytest.param(c, line, id=" ".join([c, *line])) for c, (_, flags) in COMMANDS.items() for line in flags],
)
def test_flag(command, line):
    arguments, _ = COMMANDS[command]
    if "with" in line:
        line, arguments = line[: line.index("with")], line[line.index("with") + 1 :]
    value = None if line[-1].startswith("-") else line[-1]
    for name in (word for word in line if word.startswith("-")):
        if value is None:
            assert not is_bad_usage(command, *arguments, name), name
            continue
        joined = f"{name}={value}" if name.startswith("--") else name + value
        assert not is_bad_usage(command, name, value, *arguments), name
        assert not is_bad_usage(command, *arguments, joined), joined
        assert is_bad_usage(command, *arguments, name), f"{name} without a value"


def look_up(document, path):
    for key in path.split("."):
        document = document[int(key) if key.isdigit() else key]
    return document if isinstance(document, str) else json.dumps(document)


@pytest.mark.parametrize("line", [" ".join(line.split()) for line in record.lines("command-lines.txt")])
def test_command_line(line):
    code, arguments, expected = (part.strip() for part in line.split("|"))
    done = run(*shlex.split(arguments))
    assert done.returncode == int(code), done.stdout + done.stderr
    if "=" not in expected:
        assert expected.strip('"') in done.stdout
    else:
        path, value = expected.split("=")
        assert (look_up(json.loads(done.stdout), path.rstrip("!")) == value) != path.endswith("!"), done.stdout


def test_keys_of_rdma_conf():
    assert set(record.lines("keys.txt")) <= {setting["key"] for setting in reply("config", "show")["settings"]}
