"""recorder.write TREE COMMIT: writes the record, from a built release and from what lab.py has kept.

It runs inside ./sandbox, with the release's programs.
"""

import json
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import record
import varlink_idl
from programs import failing_with, is_accepted, look_up, reply, run
from recorder import samples
from recorder.manual import Manual, expand, quoted
from verdicts import verdict


def save(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def save_lines(path: Path, about: str, lines: Iterable[str]) -> None:
    body = "".join(f"{line.rstrip()}\n" for line in dict.fromkeys(lines))
    assert body, f"nothing was found for {path.name}"
    save(path, f"# {about}\n{body}")


def commands(manual: Manual) -> Iterator[str]:
    for name, command in manual.commands().items():
        usual = samples.OTHER_ARGUMENTS.get(name, " ".join(samples.ARGUMENTS[each] for each in command.arguments))
        yield f"{name} | {usual} | |"
        for spellings, value in command.flags:
            arguments = samples.OTHER_ARGUMENTS.get(f"{name} {spellings[-1]}", usual)
            sample = value and samples.FLAG_VALUES.get(spellings[-1], samples.VALUES[value])
            yield f"{name} | {arguments} | {' '.join(spellings)} | {sample}"


def examples(manual: Manual) -> Iterator[str]:
    # An example must not reach a real directory through the sandbox.
    lines = {re.sub(r"--root \S+", "--root image", shlex.join(words)) for words in manual.examples()}
    for line in sorted(lines):
        if is_accepted(*shlex.split(line), "--json"):
            yield line
        else:
            print(f"Left out, since the release refuses it here: rdmactl {line}", file=sys.stderr)


def exit_codes(manual: Manual) -> Iterator[str]:
    unseen = manual.exit_codes()
    for line, key in samples.COMMAND_LINES.items():
        done = run(*shlex.split(line), "--json")
        unseen.discard(done.returncode)
        yield f"{done.returncode} | {line} | {key} | {look_up(done, key)}"
    assert not unseen, f"no sample exits with {unseen}"


def enumerations(manual: Manual) -> Iterator[str]:
    for command, key, page, heading in samples.VALUES_IN_TABLES:
        yield f"{command} | {key} | {' '.join(manual.first_column(page, heading))}"
    for command, key, page, pattern in samples.VALUES_IN_PROSE:
        yield f"{command} | {key} | {' '.join(quoted(manual.shows(page, pattern)))}"


def every_key(manual: Manual) -> str:
    values = {key: "yes" if key.endswith("_LOAD") else samples.SETTINGS[key] for key in manual.config_keys()}
    return "".join(f"{key}={shlex.quote(value)}\n" for key, value in values.items())


def promised_keys(manual: Manual) -> set[str]:
    """As "COMMAND | PATH"."""
    found = {f"{name} | {path}" for names, _, paths in manual.replies() for name in names for path in paths}
    return found | {f"{name} | {path}" for name, text in samples.KEYS_IN_PROSE.items() for path in expand(text)}


def without_type(line: str) -> str:
    return re.sub(r" (bool|number|string|array|object|gauge|counter|histogram)$", "", line)


def methods(manual: Manual) -> list[str]:
    """Every method with its parameters, and those keys of its reply that the manual shows."""
    declared = varlink_idl.declarations(run("--interface", program="rdmactld").stdout)
    names = [line.removeprefix("method ") for line in declared if re.fullmatch(r"method \w+", line)]
    shown = {name: {".changed", *expand(samples.METHOD_KEYS_IN_PROSE.get(name, ""))} for name in names}
    (of_finding,) = (paths for subjects, _, paths in manual.replies() if subjects == ["finding"])
    for subjects, listed, paths in manual.replies():
        prose = {path for subject in subjects for path in expand(samples.KEYS_IN_PROSE.get(subject, ""))}
        nested = {f".findings[]{path}" for path in of_finding if ".findings" in paths}
        # The table ends the methods of `sm` with an ellipsis.
        for name in [name for name in names if name.endswith("Sm")] if subjects == ["sm"] else listed:
            if name in shown:
                shown[name] |= paths | prose | nested
    given = {f"method {name} | gives {path}" for name, paths in shown.items() for path in paths}
    kept = {line for line in declared if not re.match(r"method \w+ \| gives", line) or without_type(line) in given}
    return sorted(kept - samples.INTERNAL_PARAMETERS)


def promised_output(manual: Manual) -> tuple[set[str], set[str]]:
    """What the scenes should show, and the labels that they may show."""
    metrics = manual.metrics()
    names = {f"metric | {name}" for name in metrics} | {f"journal | {name}" for name in manual.journal_fields()}
    labels = {f"metric | {name} {{{label}}}" for name, listed in metrics.items() for label in [*listed, "le"]}
    return promised_keys(manual) | names, labels


def write_scenes(manual: Manual, seen: dict[str, list[str]]) -> None:
    promised, labels = promised_output(manual)
    for scene, lines in seen.items():
        kept = {line for line in lines if without_type(line) in promised or line in labels}
        kept -= {without_type(line) for line in kept if without_type(line) != line}
        save_lines(record.RECORDED / f"scenes/{scene}.txt", "What this scene shows. A key with no type was null.", sorted(kept))
    unseen = promised - {without_type(line) for lines in seen.values() for line in lines}
    about = "The manual shows these and no scene does. They are checked only where methods.txt has them."
    save(record.RECORDED / "unseen.txt", "".join(f"{line}\n" for line in [f"# {about}", *sorted(unseen)]))


def write_verdicts(manual: Manual, snapshots: Path) -> None:
    promised = promised_keys(manual)
    for snapshot in sorted(snapshots.glob("*.json")):
        kept = (line for line in verdict(snapshot) if " | ." not in line or " ".join(line.split()[:3]) in promised)
        save_lines(snapshot.with_suffix(".verdict"), "What the release made of this snapshot.", sorted(kept))


def main(tree: str, commit: str) -> None:
    manual = Manual(Path(tree, "build/lab/tree"))
    version = reply("version")["version"]
    stored = record.STORED / version
    observed: dict[str, str] = {}
    for part in Path(tree, "observed").glob("*.json"):
        observed |= json.loads(part.read_text(encoding="utf-8"))

    for old in (record.RECORDED, stored):
        shutil.rmtree(old, ignore_errors=True)
    seen = {}
    for name, text in observed.items():
        folder, _, rest = name.partition("/")
        if folder == "seen":
            seen[rest] = text.splitlines()
        else:
            save({"stored": stored, "recorded": record.RECORDED}[folder] / rest, text)
    save(stored / "every-key/etc/rdma/rdma.conf", every_key(manual))
    write_verdicts(manual, stored / "snapshots")
    write_scenes(manual, seen)

    save(record.RECORDED / "release.txt", f"{version} {commit}\n")
    codes = (f"{code} | {failing_with(code).returncode}" for code in manual.codes())
    for name, about, lines in (
        ("commands", "Command | sample arguments | the spellings of a flag | a sample of its value", commands(manual)),
        ("examples", "The command lines that the manual shows.", examples(manual)),
        ("exit-codes", "Exit code | arguments | a key of the reply | its value", exit_codes(manual)),
        ("codes", "Code of a finding or an error | exit code of a command that fails with it", codes),
        ("enumerations", "Command | a key of its reply | values that it may have", enumerations(manual)),
        ("methods", "The Varlink interface, without the names of its types.", methods(manual)),
        ("keys", "The keys of rdma.conf.", manual.config_keys()),
        ("obsolete-keys", "Keys that rdma.conf accepts with a warning.", manual.obsolete_keys()),
        ("units", "The systemd units.", manual.units()),
    ):
        save_lines(record.RECORDED / f"{name}.txt", about, lines)


if __name__ == "__main__":
    main(*sys.argv[1:])
