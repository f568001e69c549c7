"""Reduces output to lines that say what it offers, so that two releases compare as sets."""

import re
from collections.abc import Iterator
from typing import Any

# Objects whose keys are names from the host, and no part of the interface.
MAPS = {"counters", "other_interfaces", "variables"}
JSON_TYPES = {bool: "bool", int: "number", float: "number", str: "string", list: "array", dict: "object"}


def walk(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each value in a document, with a path such as ".devices[].name"."""
    yield path, value
    if isinstance(value, list):
        for element in value:
            yield from walk(element, f"{path}[]")
    elif isinstance(value, dict) and path.rpartition(".")[2] not in MAPS:
        for key, member in value.items():
            yield from walk(member, f"{path}.{key}")


def keys(document: Any) -> set[str]:
    """Each path, and also "PATH TYPE" unless its value is null."""
    found = set()
    for path, value in walk(document):
        found |= {path} if value is None else {path, f"{path} {JSON_TYPES[type(value)]}"}
    return found


def lost_keys(recorded: Any, actual: Any) -> list[str]:
    """The keys of a recorded document that are gone, or have changed their type."""
    return sorted(keys(recorded) - keys(actual))


def reply_keys(command: str, reply: Any) -> set[str]:
    """As "COMMAND | PATH TYPE". Which reply has a finding may change, so those count as "finding"."""
    found = {f"{command} | {key}" for key in keys(reply)}
    for path, value in walk(reply):
        if path.endswith((".findings[]", ".finding")):
            found |= {f"finding | {key}" for key in keys(value)}
    return found


def series(metrics: str) -> set[str]:
    """As "metric | NAME TYPE", and "metric | NAME {LABEL}" for each label."""
    types = dict(re.findall(r"^# TYPE (\w+) (\w+)$", metrics, re.M))
    found = {f"{name} {kind}" for name, kind in types.items()}
    for sample, labels in re.findall(r"^(\w+)(\{.*\}) ", metrics, re.M):
        name = sample if sample in types else sample.rpartition("_")[0]  # a part of a histogram
        found |= {f"{name} {{{label}}}" for label in re.findall(r'[{,](\w+)="', labels)}
    return {f"metric | {line}" for line in found}
