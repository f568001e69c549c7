"""The Varlink interface of the release, and the words that its replies may hold."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import record
from programs import TIMEOUT, run


def declarations(interface):
    """One line for each type, method and error, and one for each of their members."""
    text = re.sub(r"#.*", "", interface)
    found = set(re.findall(r"interface \S+", text))
    for name, members, results in re.findall(r"(\w+ \w+) ?\(([^)]*)\)(?: -> \(([^)]*)\))?", text):
        found.add(name)
        found |= {f"{name} ({member})" for member in re.findall(r"\w+: [^,\s]+", members)}
        found |= {f"{name} -> ({member})" for member in re.findall(r"\w+: [^,\s]+", results)}
    return found


def test_the_interface_has_only_grown():
    recorded = declarations(record.text("io.rdmactl.varlink"))
    assert {"type Port (gids: []Gid)", "method Stop (force: ?bool)", "method Wait -> (ok: ?bool)"} <= recorded
    assert sorted(recorded - declarations(run("--interface", program="rdmactld").stdout)) == []


def told(message, command):
    """Runs a command against a daemon that sends this message.

    The CLI decodes a reply and encodes it again, so a word comes out only if this build knows it.
    """
    path = Path("/run/rdmactl/io.rdmactl")
    path.parent.mkdir(exist_ok=True)
    with socket.socket(socket.AF_UNIX) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(TIMEOUT)
        listener.bind(str(path))
        listener.listen()
        done = pool.submit(run, *command.split(), "--json")
        try:
            with listener.accept()[0] as caller:
                caller.sendall(json.dumps(message).encode() + b"\0")
                return done.result()
        finally:
            path.unlink()


@pytest.mark.parametrize("line", record.lines("codes.txt"))
def test_code(line):
    code, exit_code = line.split()
    error = {"code": code, "message": "why", "remedy": "how", "details": ["evidence"]}
    done = told({"error": "io.rdmactl.Failed", "parameters": error}, "start")
    assert error.items() <= json.loads(done.stdout)["error"].items()
    assert done.returncode == int(exit_code)


@pytest.mark.parametrize("line", record.lines("enumerations.txt"), ids=lambda line: line.split(": ")[1])
def test_enumeration(line):
    command, path, values = line.split(": ")
    array, key = path.split("[].")
    done = told({"parameters": {array: [{key: value} for value in values.split()]}}, command)
    assert sorted(element[key] for element in json.loads(done.stdout)[array]) == sorted(values.split())
