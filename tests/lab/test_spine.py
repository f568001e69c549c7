"""The main job, from a fresh install to a stack that survives a reboot. `./run test` runs only this."""

import pytest
from stack_support import CONF, CORE, HOLD_DEVICE, codes, modules, outcomes, start_stacks


@pytest.fixture(scope="module")
def started(node1, node2):
    start_stacks(node1, node2)


def test_installing_starts_nothing_and_opens_no_port(node1):
    assert modules(node1) == set()
    enabled = node1.out("systemctl list-unit-files --state=enabled --no-legend 'rdmactl*'")
    assert [line.split()[0] for line in enabled.splitlines()] == ["rdmactld.socket"]
    assert "18514" not in node1.out("ss -ltn")


def test_each_command_says_that_there_is_no_adapter(node1):
    status = node1.rdmactl("status", code=3)
    assert status["state"] == "stopped"
    assert codes(status) == ["module_not_loaded", "no_device"]
    assert "rdmactl soft add" in status["findings"][1]["remedy"]
    for command in ("probe node2", "doctor", "sm start", "wait --timeout 0.1", "start --dry-run"):
        said = node1.run(f"rdmactl {command}", code=None)
        assert "rdmactl " in said.out + said.err or command == "start --dry-run"
        assert said.code == (0 if command == "start --dry-run" else 1), command
    assert modules(node1) == set()


def test_start_with_no_adapter_says_what_to_do(node1):
    reply = node1.rdmactl("start")
    assert codes(reply) == ["no_device"]
    assert node1.rdmactl("status", code=1)["state"] == "degraded"


def test_soft_add_and_start(node1, node2):
    for node in (node1, node2):
        node.run("rdmactl soft add fab0; rdmactl start")
        assert CORE | {"rdma_rxe"} <= modules(node)
        assert node.read(CONF).endswith("\nSOFT_ROCE=fab0\n")
    status = node1.rdmactl("status", user="alice")
    assert (status["state"], status["started"], status["responder_port"]) == ("running", True, 18514)
    assert all(module["loaded"] for module in status["modules"])
    (device,) = status["devices"]
    (port,) = device["ports"]
    assert (device["name"], port["port"], port["state"]) == ("rxe_fab0", 1, "active")
    assert port["link_layer"] == "ethernet"
    assert node1.fab0 in [gid["address"] for gid in port["gids"]]
    assert node1.out("systemctl is-active rdmactl") == "active"


def test_start_again_changes_nothing(node1, started):
    reply = node1.rdmactl("start")
    assert {step["outcome"] for step in reply["steps"]} == {"unchanged"}
    assert set(outcomes(reply, "load")) == CORE | {"rdma_rxe"}


def test_check_memlock_names_the_deciding_line(node1):
    node1.write("/etc/security/limits.d/low.conf", "# small\n* - memlock 64\n")
    login = node1.rdmactl("check memlock", user="alice", code=1)["login"]
    assert (login["soft_bytes"], login["source"]) == (65536, "/etc/security/limits.d/low.conf:2")


@pytest.mark.parametrize("user", ["root", "alice"])
def test_probe(node1, node2, user, started):
    reply = node1.rdmactl(f"probe node2 localhost {node2.mgmt0}", user=user)
    assert [path["ok"] for path in reply["paths"]] == [True] * 3
    rtt = reply["paths"][0]["rtt_us"]
    assert 0 < rtt["min"] <= rtt["p50"] <= rtt["p99"] <= rtt["max"]


def test_an_ordinary_user_changes_nothing(node1, started):
    for command in ("start", "stop", "enable", "soft add fab1", "config set RESPONDER no", "sm start"):
        assert node1.rdmactl(command, user="alice", code=4)["error"]["code"] == "not_permitted"


def test_roce_needs_no_subnet_manager(node1, started):
    assert "InfiniBand" in node1.run("rdmactl sm start", code=1).err


def test_stop_refuses_while_a_process_holds_a_device(node1, started):
    with node1.spawn(HOLD_DEVICE, user="alice") as job:
        node1.wait_until(f"test -e /proc/{job.pid}/fd/3")
        (blocker,) = node1.rdmactl("stop", code=1)["blockers"]
        assert (blocker["kind"], blocker["pid"]) == ("process", job.pid)
        assert f"sleep, user alice, unit {job.unit}" in blocker["message"]
    node1.run("rdmactl stop")
    assert modules(node1) == set()
    assert node1.rdmactl("status", code=3)["held_down"]


def test_enabled_stack_is_back_after_a_reboot_under_an_nfs_mount(node1, node2, started):
    node1.run(
        "rdmactl config set SVCRDMA_LOAD yes; rdmactl start; mkdir /srv/x; echo kept >/srv/x/file\n"
        "echo '/srv/x 192.0.2.0/24(rw,no_root_squash,insecure,fsid=1,no_subtree_check)' >/etc/exports\n"
        "systemctl start nfs-server"
    )
    node1.wait_until("grep -x 'rdma 20049' /proc/fs/nfsd/portlist")
    assert "ib_iser" in modules(node2), "rdma-core's loader no longer wants ib_iser"
    node2.run(
        f"echo ISER_LOAD=no >>{CONF}; rdmactl enable; mkdir -p /var/log/journal; journalctl --flush\n"
        "mount -t nfs -o vers=4.2,proto=rdma,port=20049 node1:/srv/x /mnt; grep kept /mnt/file"
    )
    boot = node2.read("/proc/sys/kernel/random/boot_id")
    node2.reboot()
    assert node2.read("/proc/sys/kernel/random/boot_id") != boot

    shutdown = node2.out("journalctl -b -1 -o cat")
    assert "Unmounted mnt.mount" in shutdown and "Stopped rdmactl.service" in shutdown
    assert "timed out" not in shutdown and "not responding" not in shutdown
    node2.run("rdmactl wait; udevadm settle; systemctl start rdma-hw.target")
    assert node2.rdmactl("status")["enabled"]
    assert "rpcrdma" in modules(node2) and "ib_iser" not in modules(node2)
    assert "ordering cycle" not in node2.out("journalctl -b -o cat")
    assert node1.rdmactl("probe node2")["ok"]

    node2.run("rdmactl disable")
    assert node2.out("systemctl is-enabled rdmactl", code=1) == "disabled"
