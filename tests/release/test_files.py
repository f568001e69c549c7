"""This build reads all that any release has stored. tests/lab/test_release.py has the rest."""

import shlex
from contextlib import contextmanager
from pathlib import Path

import pytest

import record
from programs import reply, run
from verdicts import verdict


@contextmanager
def in_place(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content, encoding="utf-8")
    try:
        yield
    finally:
        for name in files:
            Path(name).unlink(missing_ok=True)


def test_keys_of_rdma_conf():
    assert set(record.lines("keys.txt")) <= {setting["key"] for setting in reply("config", "show")["settings"]}


@pytest.mark.parametrize("key", record.lines("obsolete-keys.txt"))
def test_an_obsolete_key_fails_only_a_strict_check(key):
    with in_place({"/etc/rdma/rdma.conf": f"{key}=yes\n"}):
        assert [finding["code"] for finding in reply("config", "check")["findings"]] == ["obsolete_key"]
        assert [run("config", "check", *strict).returncode for strict in ((), ("--strict",))] == [0, 1]


@pytest.mark.parametrize("state", record.stored("started") + record.stored("every-key"))
def test_settings(state):
    files = record.files(state)
    text = "\n".join(content for name, content in files.items() if name.startswith("/etc/rdma/"))
    written = dict(word.split("=", 1) for word in shlex.split(text, comments=True))
    with in_place(files):
        shown = reply("config", "show")
        assert (shown["ok"], shown["findings"]) == (True, [])
        assert written and {key: run("config", "get", key).stdout.rstrip("\n") for key in written} == written


@pytest.mark.parametrize("state", record.stored("started"))
def test_a_stack_that_is_started(state):
    with in_place(record.files(state)):
        status = reply("status")
    assert (status["started"], status["held_down"]) == (True, False)


@pytest.mark.parametrize("state", record.stored("stopped") + record.stored("stopped-ipoib"))
def test_a_stack_that_is_held_down(state):
    with in_place(record.files(state)):
        status = reply("status")
    assert (status["state"], status["started"], status["held_down"]) == ("stopped", False, True)


@pytest.mark.parametrize("name", record.stored("snapshots/*.json"))
def test_a_snapshot_keeps_its_verdict(name):
    snapshot = record.STORED / name
    _, *recorded = snapshot.with_suffix(".verdict").read_text(encoding="utf-8").splitlines()
    today = verdict(snapshot)
    assert recorded and [line for line in recorded if line not in today] == []
