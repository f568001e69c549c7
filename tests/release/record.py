"""Reading the record of the last release, and the files that each release has stored."""

from pathlib import Path

DIRECTORY = Path(__file__).resolve().parent
RECORDED = DIRECTORY / "recorded"
STORED = DIRECTORY / "stored"
CASES = DIRECTORY.parent / "cases"


def text(name: str) -> str:
    return (RECORDED / name).read_text(encoding="utf-8")


def lines(name: str) -> list[str]:
    """Without comments and empty lines."""
    return [line for line in text(name).splitlines() if line and not line.startswith("#")]


def rows(name: str) -> list[list[str]]:
    """The cells of each line, which "|" separates."""
    return [[cell.strip() for cell in line.split("|")] for line in lines(name)]


def conversation(name: str) -> tuple[list[str], list[str]]:
    """The requests, which are the lines after ">", and the answers, which are those after "<"."""
    requests, answers = ([line[2:] for line in lines(name) if line[0] == mark] for mark in "><")
    return requests, answers


def stored(pattern: str) -> list[str]:
    """What every release has stored under this name, as "VERSION/NAME"."""
    found = sorted(str(path.relative_to(STORED)) for path in STORED.glob(f"*/{pattern}"))
    assert found, f"no release has stored {pattern}"
    return found


def files(state: str) -> dict[str, str]:
    """The content of each file of a host in this "VERSION/NAME", by its absolute path."""
    top = STORED / state
    found = (path for path in sorted(top.rglob("*")) if path.is_file())
    return {f"/{path.relative_to(top)}": path.read_text(encoding="utf-8") for path in found}
