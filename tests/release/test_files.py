"""This build reads the files that the release has stored."""

import json
from pathlib import Path

import pytest

import record
from programs import reply, run


@pytest.fixture
def stored(request):
    files = record.files(request.param)
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content, encoding="utf-8")
    yield files
    for name in files:
        Path(name).unlink()


started = pytest.mark.parametrize("stored", ["started"], indirect=True)


@started
def test_settings(stored):
    shown = reply("config", "show")
    values = {setting["key"]: setting["value"] for setting in shown["settings"]}
    assert (shown["ok"], shown["findings"]) == (True, [])
    assert [values[key] for key in ("ISER_LOAD", "RESPONDER_PORT", "EXPECT_RATE")] == ["no", "18600", "400"]


@started
def test_the_marker_and_the_monitors_history(stored):
    status = reply("status")
    assert (status["started"], status["held_down"]) == (True, False)
    history = json.loads(stored["/run/rdmactl/monitor/health.json"])
    peers = {peer["host"]: (peer["ok"], peer["since"]) for peer in status["monitor"]["peers"]}
    assert peers == {host: (peer["latest"]["ok"], peer["latest"]["since"]) for host, peer in history["peers"].items()}


@started
def test_the_monitors_counts(stored):
    counts = ("rdmactl_probe", "rdmactl_port_drops_total")
    recorded = {line for line in record.lines("metrics.prom") if line.startswith(counts)}
    assert recorded and sorted(recorded - set(run("metrics").stdout.splitlines())) == []


@pytest.mark.parametrize("stored", ["stopped"], indirect=True)
def test_a_stack_that_is_held_down(stored):
    status = reply("status")
    assert (status["state"], status["started"], status["held_down"]) == ("stopped", False, True)
