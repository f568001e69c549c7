"""tidy.py BUILD FILE...: runs clang-tidy, but not on what it has already passed.

A pass is remembered by the content of everything that decides it, with the checkout's own path
left out, so that clones and branches share the results.
"""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rdmactl" / "tidy"
TIDY = ["clang-tidy-19", "--quiet", "--warnings-as-errors=*", "--extra-arg=-Wno-unknown-warning-option"]


@dataclass(frozen=True)
class Unit:
    source: Path
    directory: str
    arguments: list[str]

    @staticmethod
    def from_entry(entry: dict[str, str]) -> "Unit":
        words = shlex.split(entry["command"])
        output = words.index("-o")
        return Unit(Path(entry["file"]), entry["directory"], words[:output] + words[output + 2 :])

    def inputs(self) -> list[Path]:
        """The source, the project's headers that it includes, and the checks' settings."""
        rule = subprocess.run(
            [*self.arguments, "-MM"], cwd=self.directory, capture_output=True, text=True, check=True
        )
        files = [Path(self.directory, name) for name in shlex.split(rule.stdout.replace("\\\n", ""))[1:]]
        return files + [path for folder in self.source.parents if (path := folder / ".clang-tidy").exists()]


def check(unit: Unit, build: str, version: str) -> bool:
    name = unit.source.relative_to(ROOT)
    try:
        contents = [path.read_text(encoding="utf-8") for path in unit.inputs()]
    except subprocess.CalledProcessError as error:
        print(f"{name} does not preprocess:\n{error.stderr}", flush=True)
        return False
    facts = json.dumps([version, TIDY, unit.arguments, contents]).replace(str(ROOT), "")
    passed = CACHE / hashlib.sha256(facts.encode()).hexdigest()
    if passed.exists():
        return True
    done = subprocess.run([*TIDY, "-p", build, unit.source], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(f"clang-tidy {name}\n{done.stdout}{done.stderr}", flush=True)
        return False
    print(f"clang-tidy {name}", flush=True)
    passed.touch()
    return True


def main(build: str, *names: str) -> int:
    entries = json.loads(Path(build, "compile_commands.json").read_text(encoding="utf-8"))
    # A header is checked through the source of the same name, and all others that include it.
    wanted = {Path(name).resolve().with_suffix(".cpp") for name in names}
    units = {unit.source: unit for unit in map(Unit.from_entry, entries) if unit.source in wanted}
    version = subprocess.check_output([TIDY[0], "--version"], text=True).splitlines()[0]
    CACHE.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda unit: check(unit, build, version), units.values()))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
