"""Reading the record of the release, and comparing today's output with it."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

DIRECTORY = Path(__file__).resolve().parent

# Objects whose keys are names from the host, and no part of the interface.
MAPS = {"counters", "other_interfaces"}
JSON_TYPES = {bool: "bool", int: "number", float: "number", str: "string", list: "array", dict: "object"}


def text(name: str) -> str:
    return (DIRECTORY / name).read_text(encoding="utf-8")


def lines(name: str) -> list[str]:
    """Without comments and empty lines."""
    return [line for line in text(name).splitlines() if line and not line.startswith("#")]


def document(name: str) -> Any:
    return json.loads(text(name))


def keys(value: Any, path: str = "") -> Iterator[str]:
    """The path of every key, and again with the type of its value unless that is null."""
    yield path
    if value is not None:
        yield f"{path}: {JSON_TYPES[type(value)]}"
    if isinstance(value, list):
        for element in value:
            yield from keys(element, f"{path}[]")
    elif isinstance(value, dict) and path.rpartition(".")[2] not in MAPS:
        for key, member in value.items():
            yield from keys(member, f"{path}.{key}")


def lost_keys(recorded: Any, actual: Any) -> list[str]:
    """The keys of a recorded document that are gone, or have changed their type."""
    return sorted(set(keys(recorded)) - set(keys(actual)))


def series(metrics: str) -> set[str]:
    """Each metric as "NAME TYPE", and each sample as "NAME" and as "NAME LABEL" for every label."""
    found = set(re.findall(r"^# TYPE (\w+ \w+)$", metrics, re.M))
    for name, labels in re.findall(r"^(\w+)(\{.*\})? ", metrics, re.M):
        found |= {name, *(f"{name} {{{label}}}" for label in re.findall(r'[{,](\w+)="', labels))}
    return found


def conversation(name: str) -> tuple[list[str], list[str]]:
    """The requests, which are the lines after ">", and the answers, which are those after "<"."""
    requests, answers = ([line[2:] for line in lines(name) if line[0] == mark] for mark in "><")
    return requests, answers


def files(state: str) -> dict[str, str]:
    """The content of each file that the release stores in this state, by its absolute path."""
    top = DIRECTORY / "files" / state
    found = (path for path in sorted(top.rglob("*")) if path.is_file())
    return {f"/{path.relative_to(top)}": path.read_text(encoding="utf-8") for path in found}
