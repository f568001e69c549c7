"""tidy.py BUILD FILE...: runs clang-tidy on the targets that hold these files.

Nearly all of clang-tidy's time goes on system headers, so a target's sources are checked as one
translation unit. Names that are local to a file must therefore be unique within its target.

A pass is remembered by the content of everything that decides it, with the checkout's own path
left out, so that clones and branches share the results.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rdmactl" / "tidy"
TIDY = [
    "clang-tidy-19",
    "--quiet",
    f"--config-file={ROOT}/.clang-tidy",
    "--header-filter=/(cli|daemon|lib|tests)(/[a-z-]+)*/[a-z0-9_]+\\.[ch]pp$",
]
# GCC's own warning options, and what libstdc++ 12 uses inside std::stable_sort.
TOLERANCE = ["-Wno-unknown-warning-option", "-Wno-deprecated-declarations"]


@dataclass
class Unit:
    name: str
    compiler: str
    flags: list[str]
    sources: list[Path] = field(default_factory=list)

    def check(self, build: Path, version: str) -> bool:
        text = "".join(f'#include "{path}"  // NOLINT(bugprone-suspicious-include)\n' for path in self.sources)
        whole = build / "tidy" / f"{self.name}.cpp"
        whole.write_text(text, encoding="utf-8")

        rule = run(self.compiler, *self.flags, "-MM", str(whole))
        if rule.returncode != 0:
            print(f"{self.name} does not preprocess:\n{rule.stderr}", flush=True)
            return False
        inputs = [ROOT / ".clang-tidy", *map(Path, shlex.split(rule.stdout.replace("\\\n", ""))[1:])]
        facts = [version, TIDY, TOLERANCE, self.flags, [path.read_text(encoding="utf-8") for path in inputs]]
        passed = CACHE / hashlib.sha256(json.dumps(facts).replace(str(ROOT), "").encode()).hexdigest()
        if passed.exists():
            return True

        started = time.monotonic()
        done = run(*TIDY, str(whole), "--", *self.flags, *TOLERANCE)
        complaints = "" if done.returncode == 0 else f"\n{done.stdout}{done.stderr}"
        print(f"clang-tidy {self.name}: {time.monotonic() - started:.0f} s{complaints}", flush=True)
        if not complaints:
            passed.touch()
        return not complaints


def run(*command: str) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(command, capture_output=True, text=True, check=False)


def read_units(build: Path) -> list[Unit]:
    units: dict[tuple[str, ...], Unit] = {}
    entries = json.loads((build / "compile_commands.json").read_text(encoding="utf-8"))
    for entry in sorted(entries, key=lambda each: str(each["file"])):
        source = Path(entry["file"])
        if build in source.parents:  # generated, and absent from a tree that is never built
            continue
        compiler, *words = shlex.split(entry["command"])
        flags, output = words[: words.index("-o")], words[words.index("-o") + 1]
        target = re.findall(r"CMakeFiles/([^/]+)\.dir", output)[0]
        # A macro would leak into the files that follow.
        alone = re.search(r"^#define", source.read_text(encoding="utf-8"), re.MULTILINE)
        key = (target, source.name if alone else "", *flags)
        units.setdefault(key, Unit(f"{target}-{source.stem}", compiler, flags)).sources.append(source)
    return list(units.values())


def main(directory: str, *names: str) -> int:
    build = Path(directory).resolve()
    units = read_units(build)
    # A header is checked through the source of the same name, and all others that include it.
    wanted = {Path(name).resolve().with_suffix(".cpp") for name in names}
    # The fuzz targets are only in clang's build, so they borrow the daemon's flags.
    model = next(unit for unit in units if ROOT / "daemon/rdmactld/main.cpp" in unit.sources)
    for source in sorted(wanted - {source for unit in units for source in unit.sources}):
        if source.exists():
            units.append(Unit(f"{source.parent.name}-{source.stem}", model.compiler, model.flags, [source]))

    chosen = [unit for unit in units if wanted.intersection(unit.sources)]
    chosen.sort(key=lambda unit: len(unit.sources), reverse=True)
    version = run(TIDY[0], "--version").stdout.splitlines()[0]
    for folder in (CACHE, build / "tidy"):
        folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        checks = [pool.submit(unit.check, build, version) for unit in chosen]
    return 0 if all(check.result() for check in checks) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
