"""Running the built programs inside ./sandbox."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import record

assert os.environ.get("RDMACTL_SANDBOX"), "these tests write to /etc and /run: use ./run test unit-release"

BIN = Path(os.environ["RDMACTL_BIN"])
TIMEOUT = 30
# Bad usage is reported at once, so a command that is still running after this has been accepted.
PATIENCE = 2

Done = subprocess.CompletedProcess[str]


def run(*words: str, program: str = "rdmactl", timeout: float = TIMEOUT) -> Done:
    """In a fresh directory, which has the folder "image", and a snapshot for each NAME.json in the words."""
    with tempfile.TemporaryDirectory() as directory:
        shutil.copytree("/etc", f"{directory}/image/etc")
        for name in (word.rpartition("=")[2] for word in words if word.endswith(".json") and "/" not in word):
            shutil.copy(record.STORED / record.stored("snapshots/roce-healthy.json")[0], f"{directory}/{name}")
        return subprocess.run(
            [BIN / program, *words],
            cwd=directory,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
            check=False,
        )


def reply(*words: str) -> Any:
    return json.loads(run(*words, "--json").stdout)


def look_up(done: Done, path: str) -> str:
    """The value of a key such as "error.code" in a command's reply, as JSON."""
    value = json.loads(done.stdout)
    for key in path.split("."):
        value = value[key]
    return json.dumps(value)


def is_bad_usage(*words: str) -> bool:
    """The words must hold --json, for the exit code of `pingpong` does not tell."""
    return is_usage_error(run(*words))


def is_accepted(*words: str) -> bool:
    """The opposite of is_bad_usage(), for a command that may wait for long, or never end."""
    try:
        return not is_usage_error(run(*words, timeout=PATIENCE))
    except subprocess.TimeoutExpired:
        return True


def is_usage_error(done: Done) -> bool:
    return done.returncode == 2 or (json.loads(done.stdout).get("error") or {}).get("code") == "usage"


def told(message: Any, *words: str) -> Done:
    """Runs a command with --json, against a daemon that sends this message.

    The CLI decodes a reply and encodes it again, so a word comes out only if the build knows it.
    """
    path = Path("/run/rdmactl/io.rdmactl")
    path.parent.mkdir(exist_ok=True)
    with socket.socket(socket.AF_UNIX) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(TIMEOUT)
        listener.bind(str(path))
        listener.listen()
        done = pool.submit(run, *words, "--json")
        try:
            with listener.accept()[0] as caller:
                caller.sendall(json.dumps(message).encode() + b"\0")
                return done.result()
        finally:
            path.unlink()


def failing_with(code: str) -> Done:
    error = {"code": code, "message": "why", "remedy": "how", "details": ["evidence"]}
    return told({"error": "io.rdmactl.Failed", "parameters": error}, "start")
