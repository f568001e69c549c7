"""The subnet manager, with the real opensm over ibsim and `sminfo` on a third host as the judge."""

import re

import pytest

from harness import wait_for
from ibsim import GUID, LARGE, UNIT, Fabric, fat_tree

OURS = GUID["ours"]
LOG = f"/var/log/rdmactl/opensm-{OURS}.log"
MAIN_PID = f"systemctl show --value --property MainPID {UNIT}"


@pytest.fixture(scope="module")
def fabric(node4):
    attached = Fabric(node4)
    attached.reset()
    return attached


def port(node, command="status", **options):
    (only,) = node.rdmactl(f"sm {command}", **options)["ports"]
    return only


def refusal(node, command, code=1, **options):
    return node.rdmactl(command, code=code, **options)["error"]


def roles(node, **options):
    return [(m["node"], m["state"], m["priority"], m["ours"]) for m in port(node, **options)["managers"]]


def test_only_infiniband_needs_one(node4):
    assert refusal(node4, "sm start")["code"] == "no_device"
    node4.run("modprobe rdma_rxe; rdma link add rxe0 type rxe netdev fab0")
    for command in ("sm start", "sm start --port rxe0/1", "sm enable"):
        error = refusal(node4, command)
        assert error["code"] == "not_infiniband"
        assert "RoCE" in error["message"] and "only InfiniBand" in error["message"]
    assert node4.rdmactl("sm status", code=3)["ports"] == []


def test_start_names_what_is_wrong(node4, fabric):
    assert refusal(node4, "sm start", code=4, user="alice")["code"] == "not_permitted"
    assert "0 to 15" in refusal(node4, "sm start --priority 16", code=2)["message"]
    assert "mlx5_9/1" in refusal(node4, "sm start --port mlx5_9/1")["message"]

    node4.run("mv /usr/sbin/opensm /root")
    error = refusal(node4, "sm start", code=5)
    node4.run("mv /root/opensm /usr/sbin")
    assert "opensm is not installed" in error["message"]

    node4.write("/etc/rdma/rdma.conf", "\nSM_CONFIG=/etc/absent.conf\n")
    assert "rdma.conf:2" in refusal(node4, "sm start", code=6)["message"]
    node4.write("/etc/rdma/rdma.conf", "")

    fabric.console('Unlink "ours"')
    assert refusal(node4, "sm start")["code"] == "port_down"
    assert port(node4, code=3)["state"] == "stopped"


def test_lone_master(node4, fabric):
    site = "sm_priority 3\nsm_key 0x5ec2e7\nlog_max_size 1\ndaemon TRUE\n"
    node4.write("/etc/opensm/opensm.conf", site)
    node4.run(f"mkdir /var/log/rdmactl; head -c 2M /dev/zero >{LOG}")
    assert port(node4, code=3)["master_guid"] is None

    assert port(node4, "start")["state"] == "master"
    heard = fabric.sminfo()
    assert (heard.guid, heard.priority, heard.state) == (OURS, 3, "master")
    assert "State: Active" in node4.out(fabric.on("ours", "ibstat"))
    seen = node4.run("rdmactl sm status --json", user="alice")
    assert seen.json["ports"][0]["managers"] == [
        {"guid": OURS, "lid": heard.lid, "priority": 3, "state": "master", "node": "ours", "ours": True}
    ]
    assert "5ec2e7" not in seen.out
    node4.run("rdmactl sm logs", user="alice", code=4)
    assert "SUBNET UP" in node4.out("rdmactl sm logs")
    assert int(node4.out(f"stat -c %s {LOG}")) < 1 << 20
    assert node4.read("/etc/opensm/opensm.conf") == site

    pid = node4.out(MAIN_PID)
    node4.run("rdmactl sm start; systemctl restart rdmactld; dpkg --install /root/rdmactl.deb")
    assert "sm restart" in refusal(node4, "sm start --priority 4")["remedy"]
    node4.run("echo 'sweep_interval 11' >>/etc/opensm/opensm.conf; rdmactl sm sweep")
    assert re.search(r"sweep_interval = 11\n.*SUBNET UP", node4.out("rdmactl sm logs -n 5"), re.DOTALL)
    assert node4.out(MAIN_PID) == pid

    assert [f["code"] for f in node4.rdmactl("sm stop")["findings"]] == ["no_standby"]
    assert fabric.master() is None
    assert "State: Active" in node4.out(fabric.on("ours", "ibstat")), "the port outlives its master"
    assert "no master" in node4.out("rdmactl sm status", code=3)


def test_a_users_walk_does_not_hold_up_roots(node4, fabric):
    node4.run("rdmactl sm start")
    node4.run("rdmactl sm status", user="alice")
    # Every lock that her call has taken, held as by a walk that is slow.
    (lock,) = node4.out("ls /run/rdmactl/survey*.lock").split()
    assert node4.run(f"flock {lock} rdmactl fabric scan --timeout 20 --json").json["complete"]


def test_killed_or_hung_opensm(node4, fabric):
    node4.run("rdmactl sm start --priority 7")
    pid = node4.out(MAIN_PID)
    node4.run(f"kill -KILL {pid}")
    node4.wait_until(f"[[ $(grep -c 'SUBNET UP' {LOG}) -ge 2 && $({MAIN_PID}) != @(0|{pid}) ]]")
    fabric.await_master("ours")
    assert fabric.sminfo().priority == 7
    assert "SIGKILL" in node4.rdmactl("sm status")["findings"][0]["message"]

    node4.run(f"kill -STOP $({MAIN_PID})")
    hung = port(node4, code=1)
    assert (hung["state"], hung["master_guid"]) == ("failed", None)
    assert "does not answer" in hung["error"]["message"]
    node4.run(hung["error"]["remedy"])
    assert fabric.master() == OURS


def test_failure_shows_its_cause_although_opensm_exits_0(node4, fabric):
    # The real opensm, behind a vendor's wrapper that points it at a port which does not exist.
    node4.write("/opt/vendor/opensm", '#!/bin/sh\nexec /usr/sbin/opensm "$@" --guid 0x1234\n', 0o755)
    node4.write("/etc/rdma/rdma.conf", "SM_BINARY=/opt/vendor/opensm\n")
    error = refusal(node4, "sm start")
    assert "exited with status 0" in error["message"]
    assert any("Unable to open port 0x1234" in line for line in error["details"])

    node4.wait_until(f"systemctl is-failed {UNIT}")
    failed = port(node4, code=1, user="alice")
    assert (failed["state"], failed["error"]["message"]) == ("failed", error["message"])

    node4.write("/etc/rdma/rdma.conf", "")
    assert port(node4, "start")["state"] == "master"


def test_tie_is_never_won_unasked(node4, fabric):
    fabric.start_plain("high", 5, "master")
    error = refusal(node4, "sm start --priority 5")
    assert error["code"] == "sm_conflict"
    assert "--priority 4" in error["remedy"] and "--force" in error["remedy"]

    # The unit checks too, since systemd also starts it without the daemon.
    node4.write("/etc/rdma/rdma.conf", "SM_PRIORITY=5\n")
    assert not node4.ok(f"systemctl start {UNIT}")
    node4.run("rdmactl sm stop")
    assert "STANDBY" not in node4.read("/run/ibsim/high/log")

    assert port(node4, "start --force")["state"] == "master"
    assert fabric.master() == OURS


def test_standby_replaces_a_crashed_master(node4, fabric):
    fabric.start_plain("low", 0, "master")
    node4.run("rdmactl config set SM_FAST_TAKEOVER yes")
    joined = port(node4, "start")
    assert (joined["state"], joined["master_guid"]) == ("standby", GUID["low"])
    assert roles(node4) == [("low", "master", 0, False), ("ours", "standby", 0, True)]
    assert "not the master" in refusal(node4, "sm sweep")["message"]
    lids = fabric.lids()

    node4.run(fabric.crash("low", watcher=UNIT))
    node4.wait_until(f"grep -q 'SUBNET UP' {LOG}")
    assert fabric.master() == OURS
    assert fabric.lids() == lids


def test_master_hands_over(node4, fabric):
    # Every standby loses to us, two of them only on the tie.
    priority, standbys, heir = 9, {"low": 1, "high": 9, "spare": 9}, "high"
    node4.run(f"rdmactl sm start --priority {priority}")
    for host, rank in standbys.items():
        fabric.start_plain(host, rank, "standby")

    assert port(node4, "restart")["state"] == "master"
    assert "SUBNET UP" in node4.read(f"/run/ibsim/{heir}/log")
    assert fabric.sminfo().priority == priority

    stopped = node4.rdmactl("sm stop")
    assert (stopped["ports"][0]["master_guid"], stopped["findings"]) == (GUID[heir], [])
    assert fabric.master() == GUID[heir]
    expected = {host: "master" if host == heir else "standby" for host in standbys}
    wait_for(lambda: {r[0]: r[1] for r in roles(node4, code=3)} == expected, "the others to follow")


@pytest.mark.long
def test_a_master_whose_port_names_another_sweeps_again(node4, fabric):
    """As when the old master's last sweep ends after our first."""
    node4.run("rdmactl sm start")
    node4.run(fabric.on("ours", f"ibportstate -D 0 1 smlid {fabric.lids()['judge']}"))
    assert port(node4, "start")["state"] == "master"
    assert f"sm guid {int(OURS, 16):#x}," in node4.out(fabric.on("ours", "sminfo"))


def test_a_handover_that_comes_too_early_is_not_lost(node4, fabric):
    """A master steps down for a newcomer that is still discovering, and opensm then drops the handover."""

    def start_beside_a_quicker_master():
        fabric.reset(fat_tree(leaves=4, spines=2, hosts_per_leaf=16))
        # It shares our leaf, so that ours meets it early, and it sweeps only when it is told to.
        fabric.start_plain("host5", 1, "master", options="sweep_on_trap FALSE\nsweep_interval 0\n")
        node4.write("/etc/opensm/opensm.conf", "max_wire_smps 1\nlog_flags 0xff\nsminfo_polling_timeout 3600000\n")
        started = node4.run(f"""
            master=$(systemctl show --value --property MainPID plain-opensm@host5)
            rdmactl sm start --priority 9 --json &
            until grep -sq 'Found master SM' {LOG}; do sleep 0.02; done
            kill -HUP $master; wait $!""")
        assert started.json["ports"][0]["state"] == "master" and fabric.master() == OURS
        return re.search("HANDOVER in state DISCOVERING.*Entering STANDBY", node4.out(f"grep -aE 'HANDOVER|Entering' {LOG}"), re.S)

    wait_for(start_beside_a_quicker_master, "the master's sweep to end before our discovery")


def test_stack_stop_spares_the_only_manager(node4, fabric):
    # As at boot, the link comes up after the stack.
    fabric.console('Unlink "ours"')
    node4.run("rdmactl config set SM_START yes; rdmactl start")
    assert port(node4, code=1)["state"] == "discovering"
    fabric.console('ReLink "ours"')
    fabric.await_master("ours")
    assert "master on ibsim0/1" in node4.out("rdmactl status", code=None)
    (blocker,) = node4.rdmactl("stop", code=1)["blockers"]
    assert "only subnet manager" in blocker["message"]
    assert fabric.master() == OURS

    fabric.start_plain("high", 0, "standby")
    node4.run("rdmactl restart")
    assert "SUBNET UP" in node4.read("/run/ibsim/high/log")
    assert fabric.master() == OURS, "a master comes back, although only the tie favours it"
    node4.run("rdmactl stop")
    assert fabric.master() == GUID["high"]
    assert not node4.ok(f"systemctl is-active {UNIT} || test -e /sys/module/ib_core")


def test_fat_tree_of_256_hosts(node4, fabric):
    fabric.reset(LARGE)
    node4.run("rdmactl sm start --priority 2")
    fabric.start_plain("spare", 1, "standby")
    assert roles(node4) == [("ours", "master", 2, True), ("spare", "standby", 1, False)]
    lids = fabric.lids()
    assert len(set(lids.values())) == 256

    node4.run(f"systemctl stop {UNIT}")
    assert fabric.master() == GUID["spare"]
    assert fabric.lids() == lids


def test_move_from_the_distribution_then_boot(node4, fabric):
    # LIDs that opensm would never choose by itself.
    wanted = {host: 0x100 + index for index, host in enumerate(GUID)}
    entries = (f"{GUID[host]} {lid:#06x} {lid:#06x}\n\n" for host, lid in wanted.items())
    node4.write("/var/cache/opensm/guid2lid", "".join(entries))
    node4.run(f"systemctl start opensm@{OURS}")
    fabric.await_master("ours")
    error = refusal(node4, "sm start")
    assert error["code"] == "sm_conflict" and f"opensm@{OURS}.service" in error["message"]
    assert roles(node4, code=3) == [("ours", "master", 0, False)]
    (blocker,) = node4.rdmactl("stop", code=1)["blockers"]
    assert f"opensm@{OURS}.service" in blocker["message"]
    assert error["remedy"] == f"systemctl disable --now opensm.service opensm@{OURS}.service"

    fabric.power_cycle()
    node4.run("rdmactl sm start")
    assert wanted.items() <= fabric.lids().items()

    node4.run("rm /var/cache/opensm/*; rdmactl sm enable --port ibsim0/1 --priority 6")
    node4.reboot()
    fabric.await_master("ours")
    assert fabric.sminfo().priority == 6
    assert wanted.items() <= fabric.lids().items()
    assert node4.rdmactl("sm status")["enabled"]
    assert not node4.rdmactl("sm disable")["enabled"]
    assert fabric.master() == OURS
