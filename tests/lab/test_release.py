"""The part of the release's record, in tests/release, that takes a kernel to check."""

import json

import pytest
from stack_support import codes, start_stacks

import record
from ibsim import GUID, UNIT, Fabric
from probing import server

REPLAY = "python3 /run/replay.py"


@pytest.fixture(scope="module")
def started(node1, node2):
    start_stacks(node1, node2)
    node2.write("/run/replay.py", record.text("replay.py"))
    node1.write("/run/replay.py", record.text("replay.py"))


def keeps_keys(name, reply):
    assert record.lost_keys(record.document(f"replies/{name}.json"), reply) == [], name


def keeps_series(name, guest):
    assert sorted(record.series(record.text(name)) - record.series(guest.out("rdmactl metrics"))) == []


def store(guest, files):
    for path, content in files.items():
        guest.write(path, content)


def existing(guest, paths):
    return set(guest.out(f"ls -d {' '.join(paths)}", code=None).split())


def test_replies_keep_their_keys(node1, node2, started):
    keeps_keys("probe", node1.rdmactl("probe node2 -n 2 --histogram --bandwidth --timeout 60"))
    with server(node2, "rdmactl pingpong -e -n 5"):
        keeps_keys("pingpong", node1.rdmactl("pingpong node2 -e -n 5"))
    keeps_keys("packages-list", node1.rdmactl("packages list opensm"))
    keeps_keys("packages-install", node1.rdmactl("packages install qperf --dry-run"))
    keeps_keys("mesh", node1.rdmactl("mesh 'node[1-2]' -e -n 5"))
    for node in (node1, node2):
        node.run("rdmactl config set RESPONDER_ALLOW 198.51.100.9")
    keeps_keys("mesh-failed", node1.rdmactl("mesh 'node[1-2]' -e -n 5", code=1))


def test_the_responder_answers_the_requests_of_the_release(node1, started):
    for name in ("probe/passed.txt", "probe/failed.txt"):
        answers = node1.out(f"{REPLAY} call node2", stdin=record.text(name)).splitlines()
        for old, new in zip(record.conversation(name)[1], map(json.loads, answers), strict=True):
            assert not new.get("error") and record.lost_keys(json.loads(old), new) == [], new


def test_the_probe_understands_the_answers_of_the_release(node1, node2, started):
    """No queue pair stands behind the recorded answers, as none was reached when they were given."""
    for name, code in (("probe/failed.txt", "rdma_traffic_blocked"), ("probe/refused.txt", "responder_denied")):
        node2.write("/run/conversation", record.text(name))
        with server(node2, f"{REPLAY} answer 18600 </run/conversation", 18600) as responder:
            assert codes(node1.rdmactl("probe node2 -e -p 18600", code=1)) == [code]
            heard = [json.loads(line) for line in responder.communicate(timeout=120)[0].splitlines()]
        old = [json.loads(request) for request in record.conversation(name)[0]]
        assert record.lost_keys(old, heard) == []


def test_files_status_and_metrics_of_a_configured_host(node1, node2, started):
    files = record.files("started")
    node2.run("rdmactl config set RESPONDER_PORT 18600; rdmactl reload")
    store(node1, {path: content for path, content in files.items() if path.startswith("/etc/rdma/")})
    node1.run("rdmactl memlock set 1G --user alice --group users --services --unit slurmd; rdmactl reload")
    node1.wait_until("rdmactl metrics >/run/now; grep 'probe_success.*node2.* 1' /run/now && grep failure_info /run/now")
    assert existing(node1, files) == set(files)
    keeps_series("metrics.prom", node1)
    keeps_keys("status", node1.rdmactl("status", code=1))


def test_what_the_release_wrote_is_resumed_or_removed(node1):
    ours = {path: text for path, text in record.files("started").items() if "rdmactl" in path and "json" not in path}
    stopped = record.files("stopped")
    store(node1, ours | stopped)
    node1.run("systemctl daemon-reload; rdmactl soft add fab0; rdmactl start; rdmactl memlock reset")
    assert {path.rpartition("/")[2] for path in existing(node1, ours | stopped)} <= {"stack.json", "port.conf"}
    assert node1.rdmactl("status")["responder_port"] == 18514
    node1.run("systemctl is-active ibacm.socket; rdmactl stop")
    assert existing(node1, stopped) == set(stopped)


def test_the_notes_of_an_opensm_that_outlives_an_upgrade(node4):
    notes = {path.rpartition("/")[2]: (path, text) for path, text in record.files("opensm").items()}
    fabric = Fabric(node4)
    fabric.reset()
    node4.write(*notes["wishes"])
    node4.run(f"systemctl start {UNIT}")
    fabric.await_master("ours")
    assert fabric.sminfo().priority == json.loads(notes["wishes"][1])["priority"]
    paths = [notes["run"][0], f"/var/lib/rdmactl/opensm/{GUID['ours']}", f"/var/log/rdmactl/opensm-{GUID['ours']}.log"]
    assert existing(node4, paths) == set(paths)

    # The cause of an end is only kept when the note of the run can be read.
    node4.write(*notes["run"])
    node4.run(f"systemctl kill --signal=KILL {UNIT}")
    node4.wait_until(f"test -s {notes['error'][0]}")
    fabric.await_master("ours")
    node4.write(notes["error"][0], notes["error"][1].replace("SIGKILL", "SIGSEGV"))
    status = node4.rdmactl("sm status")
    assert "SIGSEGV" in status["findings"][0]["message"]
    keeps_keys("sm-status", status)
    keeps_series("metrics-sm.prom", node4)
