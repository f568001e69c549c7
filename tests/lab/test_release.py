"""The part of the release's record, in tests/release, that takes a kernel to check."""

import json
import re
import time

import pytest
from stack_support import codes, start_stacks

import record
import scenes
from ibsim import GUID, UNIT, Fabric
from probing import server
from shapes import lost_keys, walk

REPLAY = "python3 /run/replay.py"
BASELINE = "/var/lib/rdmactl/baseline.json"


@pytest.fixture(scope="module")
def started(node1, node2):
    start_stacks(node1, node2)
    for node in (node1, node2):
        node.write("/run/replay.py", (record.DIRECTORY / "replay.py").read_bytes())


def lost(scene, seen):
    return [line for line in record.lines(f"scenes/{scene}.txt") if line not in seen]


def store(guest, files):
    for path, content in files.items():
        guest.write(path, content)


def existing(guest, paths):
    return set(guest.out(f"ls -d {' '.join(paths)}", code=None).split())


def test_replies_metrics_and_journal_fields_of_roce_hosts(node1, node2, started):
    assert lost("roce_hosts", scenes.roce_hosts(node1, node2)) == []
    assert set(record.lines("units.txt")) <= set(node1.out("systemctl list-unit-files 'rdmactl*'").split())


def test_replies_and_metrics_of_a_fabric(node4):
    assert lost("simulated_fabric", scenes.simulated_fabric(node4)) == []


def test_the_responder_answers_the_requests_of_the_release(node1, started):
    for name in ("probe/passed.txt", "probe/failed.txt"):
        answers = node1.out(f"{REPLAY} call node2", stdin=record.text(name)).splitlines()
        for old, new in zip(record.conversation(name)[1], map(json.loads, answers), strict=True):
            assert not new.get("error") and lost_keys(json.loads(old), new) == [], new


def test_the_probe_understands_the_answers_of_the_release(node1, node2, started):
    """No queue pair stands behind the recorded answers, as none was reached when they were given."""
    for name, code in (("probe/failed.txt", "rdma_traffic_blocked"), ("probe/refused.txt", "responder_denied")):
        node2.write("/run/conversation", record.text(name))
        with server(node2, f"{REPLAY} answer 18600 </run/conversation", 18600) as responder:
            assert codes(node1.rdmactl("probe node2 -e -p 18600", code=1)) == [code]
            heard = [json.loads(line) for line in responder.communicate(timeout=120)[0].splitlines()]
        old = [json.loads(request) for request in record.conversation(name)[0]]
        assert lost_keys(old, heard) == []


@pytest.mark.parametrize("state", record.stored("baseline-roce"))
def test_a_baseline_still_judges_its_host(node1, started, state):
    files = record.files(state)
    store(node1, files)
    node1.run("rdmactl reload")
    # The guests' image follows Debian's updates, and this build may have another version.
    host = json.loads(files[BASELINE])["profile"]["traits"]
    moved_on = {host["kernel"], host["distribution"], host["rdmactl"]}
    node1.run("ip link set fab0 mtu 4200; rdmactl config set ISER_LOAD no; rdmactl memlock reset; rdmactl enable")
    differences = node1.rdmactl("baseline show")["differences"]
    changes = [(one["from"], one["to"]) for one in differences if one["from"] not in moved_on]
    assert len(changes) == 4 and ("1500", "4200") in changes, differences
    node1.run("rdma link del rxe_fab1")
    assert {"no_device", "drift"} <= set(codes(node1.rdmactl("status", code=1)))


def test_every_figure_of_a_baseline_is_shown(node1, started):
    """Its other values are words, which may change."""
    for state in record.stored("baseline-*"):
        text = record.files(state)[BASELINE]
        node1.write(BASELINE, text)
        shown = node1.out("rdmactl baseline show")
        facts = [value for path, value in walk(json.loads(text)) if ".traits." in path and re.search(r"\d", value)]
        assert facts and [value for value in facts if shown.count(value) < facts.count(value)] == [], shown


@pytest.mark.parametrize("state", record.stored("link-drops"))
def test_link_drops_from_before_a_reboot_still_count(node1, started, state):
    ((path, text),) = record.files(state).items()
    log = json.loads(text)
    # They count for a day, so the file is dated to a boot that ended ten minutes ago.
    log["boot_id"], log["saved"]["unix_s"] = "an earlier boot", int(time.time()) - 600
    node1.write(path, json.dumps(log))
    findings = node1.rdmactl("doctor --timeout 60", code=None)["findings"]
    assert [one["port"] for one in findings if one["code"] == "link_flapping"] == ["rxe_fab0/1"]


@pytest.mark.parametrize("state", record.stored("stopped"))
def test_what_a_release_wrote_is_resumed_or_removed(node1, state):
    written = record.files(state.replace("stopped", "started"))
    ours = {path: text for path, text in written.items() if "rdmactl" in path} | record.files(state)
    store(node1, ours)
    node1.run("systemctl daemon-reload; rdmactl soft add fab0; rdmactl start; rdmactl memlock reset --user alice")
    limits = node1.read("/etc/security/limits.d/zz-rdmactl.conf")
    assert "@users" in limits and "alice" not in limits
    node1.run("rdmactl memlock reset; systemctl is-active ibacm.socket")
    assert {path.rpartition("/")[2] for path in existing(node1, ours)} <= {"stack.json", "port.conf"}
    assert node1.rdmactl("status")["responder_port"] == 18514


@pytest.mark.parametrize("state", record.stored("stopped-ipoib"))
def test_what_a_release_has_stopped_comes_back(node4, state):
    """Only the stored file tells of the adapter's driver and of the IPoIB interfaces."""
    store(node4, record.files(state))
    assert "not_restored" not in codes(node4.rdmactl("start", timeout=300))
    assert node4.out(scenes.IPOIB_SETTINGS) == (record.STORED / f"{state}.txt").read_text(encoding="utf-8").strip()


@pytest.mark.parametrize("state", record.stored("opensm"))
def test_a_subnet_manager_keeps_its_priority_and_its_lids(node4, state):
    files = record.files(state)
    by_name = {path.rpartition("/")[2]: text for path, text in files.items()}
    fabric = Fabric(node4)
    fabric.reset(scenes.TREE)
    store(node4, files)
    node4.run(f"systemctl start {UNIT}")
    fabric.await_master("ours")
    assert fabric.sminfo().priority == json.loads(by_name["wishes"])["priority"]
    of_hosts = re.findall(r"^0x0002c9\w+ (\w+)", by_name.get("guid2lid", ""), re.M)
    assert {int(lid, 16) for lid in of_hosts} <= set(fabric.lids().values())
    paths = [f"/var/lib/rdmactl/opensm/{GUID['ours']}", f"/var/log/rdmactl/opensm-{GUID['ours']}.log"]
    assert existing(node4, paths) == set(paths)

    # An opensm outlives an upgrade, and the cause of its end is kept only if its notes can be read.
    store(node4, {path: text for path, text in files.items() if path.startswith("/run/")})
    node4.run(f"systemctl kill --signal=KILL {UNIT}")
    node4.wait_until("rdmactl sm status | grep SIGKILL")


@pytest.mark.parametrize("state", record.stored("fabric"))
def test_a_saved_fabric_still_has_every_cable(node4, state):
    """A cable that the file had lost would be reported as a new one."""
    fabric = scenes.manage_simulated_fabric(node4)
    store(node4, record.files(state))
    assert node4.rdmactl("fabric scan")["findings"] == []
    scenes.tell(fabric, 'Unlink "leaf2"[5]')
    (finding,) = node4.rdmactl("fabric scan", code=1)["findings"]
    assert finding["code"] == "link_missing"
    assert {(end["name"], end["port"]) for end in finding["ends"]} == {("leaf2", 5), ("spine0", 3)}
