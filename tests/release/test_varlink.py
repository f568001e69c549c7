"""The Varlink interface of the release, and the words that its replies may hold."""

import json

import pytest

import record
import shapes
from programs import failing_with, reply, run, told
from varlink_idl import declarations


def test_the_interface_has_only_grown():
    today = declarations(run("--interface", program="rdmactld").stdout)
    assert [line for line in record.lines("methods.txt") if line not in today] == []


def test_how_a_type_is_named_or_written_makes_no_difference():
    named = "interface a.b\ntype Port (state: string) # up\nmethod Get(all: ?bool) -> (ports: []Port)"
    inline = "interface a.b\nmethod Get(all: bool) -> (ports: ?[](state: (up, down)))"
    assert declarations(named) == declarations(inline)
    assert "method Get | gives .ports[].state string" in declarations(named)


@pytest.mark.parametrize(("code", "exit_code"), record.rows("codes.txt"))
def test_code(code, exit_code):
    done = failing_with(code)
    assert (json.loads(done.stdout)["error"]["code"], done.returncode) == (code, int(exit_code))
    assert reply("explain", code)["code"] == code


def holding(path, value):
    """The smallest document that has this value at a path such as "ports[].state"."""
    for key in reversed(path.split(".")):
        value = {key.removesuffix("[]"): [value] if key.endswith("[]") else value}
    return value


@pytest.mark.parametrize(("command", "path", "values"), record.rows("enumerations.txt"))
def test_enumeration(command, path, values):
    for value in values.split():
        done = told({"parameters": holding(path, value)}, *command.split())
        assert (f".{path}", value) in list(shapes.walk(json.loads(done.stdout)))
