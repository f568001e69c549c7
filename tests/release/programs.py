"""Running the built programs inside ./sandbox."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

assert os.environ.get("RDMACTL_SANDBOX"), "these tests write to /etc and /run: use ./run test unit-release"

BIN = Path(os.environ["RDMACTL_BIN"])
TIMEOUT = 30


def run(*words: str, program: str = "rdmactl") -> "subprocess.CompletedProcess[str]":
    return subprocess.run(
        [BIN / program, *words],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
        check=False,
    )


def reply(*words: str) -> Any:
    return json.loads(run(*words, "--json").stdout)
