"""Reads a Varlink interface definition as a caller sees it: keys and JSON types, and no type names."""

import re
from collections import deque
from collections.abc import Iterator
from typing import Union

# A name, or the members of an object. The one member of an array is called "[]".
Type = Union[str, dict[str, "Type"]]

SCALARS = {"bool": "bool", "int": "number", "float": "number", "string": "string", "object": "object"}


def read_type(tokens: "deque[str]") -> Type:
    token = tokens.popleft()
    if token == "[]":
        return {"[]": read_type(tokens)}
    if token == "[string]":
        read_type(tokens)
        return "object"
    if token != "(":
        return token
    members: dict[str, Type] = {}
    is_enumeration = False
    while (name := tokens.popleft()) != ")":
        if tokens[0] == ":":
            tokens.popleft()
            members[name] = read_type(tokens)
        else:
            is_enumeration = True
    return "string" if is_enumeration else members


def flatten(kind: Type, named: dict[str, Type], path: str = "") -> Iterator[str]:
    if isinstance(kind, dict):
        if path:
            yield f"{path} {'array' if '[]' in kind else 'object'}"
        for name, member in kind.items():
            yield from flatten(member, named, path + (name if name == "[]" else f".{name}"))
    elif kind in SCALARS:
        yield f"{path} {SCALARS[kind]}"
    elif kind in named:  # a type that holds itself is followed once
        yield from flatten(named[kind], {name: other for name, other in named.items() if name != kind}, path)


def declarations(definition: str) -> set[str]:
    """As "method NAME", "method NAME | takes PATH TYPE" and "... | gives PATH TYPE"; likewise errors."""
    tokens = deque(re.findall(r"\[\w*\]|[\w.]+|[():]", re.sub(r"#.*", "", definition)))
    named: dict[str, Type] = {}
    parts: list[tuple[str, Type]] = []
    found = set()
    while tokens:
        keyword, name = tokens.popleft(), tokens.popleft()
        if keyword == "type":
            named[name] = read_type(tokens)
            continue
        found.add(f"{keyword} {name}")
        for verb in {"method": ("takes", "gives"), "error": ("gives",), "interface": ()}[keyword]:
            parts.append((f"{keyword} {name} | {verb}", read_type(tokens)))
    return found | {f"{prefix} {key}" for prefix, kind in parts for key in flatten(kind, named)}
