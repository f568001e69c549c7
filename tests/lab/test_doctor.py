"""Each fault is injected, named first, mended by its own remedy, and gone."""

import pytest
from stack_support import codes, modules, snapshot, start_stacks

SLURMD = "/etc/systemd/system/slurmd.service"
UNLOAD = "rdma link del rxe_fab0; rmmod rdma_rxe"
MODULE = "$(modinfo -n rdma_rxe)"


def launcher(settings):
    return (
        f"printf '[Service]\\nExecStart=sleep infinity\\nLimitMEMLOCK=infinity\\n{settings}\\n' >{SLURMD}\n"
        "systemctl daemon-reload; systemctl restart slurmd"
    )


LIMITED = (
    "cd /sys/fs/cgroup; echo +rdma >cgroup.subtree_control; mkdir -p site/job\n"
    "echo +rdma >site/cgroup.subtree_control; echo 'rxe_fab0 hca_object=3' >site/rdma.max"
)

# name: (injection, how doctor is run, code, the cure where the remedy is no command)
FAULTS = {
    "driver removed": (UNLOAD, "rdmactl doctor", "module_not_loaded", None),
    "link deleted": ("rdma link del rxe_fab0", "rdmactl doctor", "no_device", None),
    "blacklist": (
        f"{UNLOAD}; echo 'blacklist rdma-rxe' >/etc/modprobe.d/a.conf",
        "rdmactl doctor", "module_blocked", None,
    ),
    "install false on a dependency": (
        f"{UNLOAD}; rmmod ip6_udp_tunnel; echo 'install ip6_udp_tunnel /bin/false' >/run/modprobe.d/b.conf",
        "rdmactl doctor", "module_blocked", None,
    ),
    "module file gone": (
        f"{UNLOAD}; mv {MODULE} /root/rxe.ko",
        "rdmactl doctor", "module_missing",
        "mv /root/rxe.ko /lib/modules/$(uname -r)/kernel/drivers/infiniband/sw/rxe/rdma_rxe.ko; rdmactl start",
    ),
    "provider removed": ("rm /usr/lib/*/libibverbs/librxe-*", "rdmactl doctor", "provider_missing", None),
    "node removed": ("rm /dev/infiniband/uverbs0", "rdmactl doctor", "device_node_missing", None),
    "node closed": (
        "chmod 600 /dev/infiniband/uverbs0",
        "setpriv --reuid alice --regid alice --init-groups rdmactl doctor", "device_node_denied", None,
    ),
    "directory closed": ("chmod 700 /dev/infiniband", "rdmactl doctor --user alice", "device_node_denied", None),
    "private devices": (launcher("PrivateDevices=yes"), "rdmactl doctor --unit slurmd", "device_hidden", None),
    "device policy": (launcher("DevicePolicy=closed"), "rdmactl doctor --unit slurmd", "device_hidden", None),
    "service limit": (launcher("LimitMEMLOCK=65536"), "rdmactl doctor --unit slurmd", "memlock_low", None),
    "limits.d wins": (
        "echo 'alice - memlock 64' >/etc/security/limits.d/a.conf",
        "rdmactl doctor --user alice", "memlock_low", None,
    ),
    "64G is 64 KiB": (
        "echo 'bob - memlock 64G' >/etc/security/limits.d/a.conf; useradd bob",
        "rdmactl doctor --user bob --need 1G", "memlock_line_misread", None,
    ),
    "sshd without pam_limits": (
        "sed -i /pam_limits/d /etc/pam.d/sshd", "rdmactl doctor --user alice", "pam_limits_missing", None,
    ),
    "ancestor's rdma.max": (
        LIMITED, "echo $$ >/sys/fs/cgroup/site/job/cgroup.procs; rdmactl doctor", "cgroup_limit", None,
    ),
    "link down": ("ip link set fab0 down", "rdmactl doctor node2", "port_down", None),
    "no address": (
        "ip -4 address flush dev fab0", "rdmactl doctor node2-mgmt", "no_address",
        "ip address add 192.0.2.1/24 dev fab0",
    ),
    "slower than expected": (
        "rdmactl config set EXPECT_RATE 400", "rdmactl doctor", "link_degraded",
        "rdmactl config set EXPECT_RATE ''",
    ),
}  # fmt: skip


@pytest.fixture(scope="module", autouse=True)
def stacks(node1, node2):
    start_stacks(node1, node2)
    node1.run("rdmactl memlock set unlimited; mkdir -p /run/modprobe.d")


def diagnose(guest, command, code):
    return guest.run(f"ulimit -l unlimited\n{command} --json", code=code).json


def test_a_healthy_host_has_no_finding(node1):
    before = snapshot(node1)
    reply = diagnose(node1, "rdmactl doctor node2", 0)
    assert (reply["ok"], reply["findings"]) == (True, [])
    verdicts = {check["name"]: check["verdict"] for check in reply["checks"]}
    assert [verdicts[name] for name in ("provider", "loopback", "path", "subnet manager")] == ["ok"] * 3 + ["skipped"]
    assert snapshot(node1) == before
    assert node1.login("alice", "rdmactl doctor node2 --brief").out == ""
    node1.run("rdmactl doctor --unit ssh", user="alice", code=4)


def test_harmless_oddities_are_no_findings(node1):
    node1.run(
        "ip link add spare0 type dummy; rdmactl soft add spare0\n"
        "ip address add 10.7.0.1/24 dev fab0; ip address del 192.0.2.1/24 dev fab0\n"
        "ip address add 10.8.0.1/24 dev fab0; ip address replace 192.0.2.1/24 dev fab0"
    )
    assert diagnose(node1, "rdmactl doctor node2", 0)["findings"] == []
    node1.run(
        "rdmactl soft remove spare0; ip link del spare0\n"
        "ip address del 10.7.0.1/24 dev fab0; ip address del 10.8.0.1/24 dev fab0"
    )


@pytest.mark.parametrize("name", FAULTS)
def test_fault(node1, name):
    injection, command, code, cure = FAULTS[name]
    node1.run(injection)
    reply = diagnose(node1, command, 1)
    cause = reply["findings"][0]
    assert (cause["code"], cause["where"], cause["severity"]) == (code, "local", "error"), reply
    assert [f for f in reply["findings"][1:] if f["severity"] == "error"] == []
    node1.run(cure or cause["remedy"])
    node1.run("rdmactl wait")
    assert diagnose(node1, command, 0)["findings"] == []


def test_exclusive_devices_are_hidden_from_another_namespace(node1):
    node1.run("rdma system set netns exclusive; ip netns add job")
    for enter in ("ip netns exec job", "unshare --net"):
        assert codes(diagnose(node1, f"{enter} rdmactl doctor", 1)) == ["device_hidden"]


def test_the_cause_may_lie_at_the_peer_or_on_the_path(node1, node2):
    node2.run("nft 'table ip t { chain c { type filter hook input priority 0; udp dport 4791 drop; }; }'")
    assert codes(diagnose(node1, "rdmactl doctor node2", 1)) == ["rdma_traffic_blocked"]
    node2.run("nft flush ruleset; rdmactl soft remove fab0")
    text = node1.run("rdmactl doctor node2", code=1).out
    assert "Cause: no_device" in text and "Where: on node2" in text


def test_a_dead_or_hung_daemon_does_not_stop_it(node1):
    node1.run("systemctl kill --signal=STOP rdmactld")
    assert diagnose(node1, "rdmactl doctor --timeout 40", 0)["findings"] == []
    node1.run("systemctl kill --signal=CONT rdmactld; rdmactl stop; rm /run/modprobe.d/*")
    node1.run("systemctl stop rdmactld.socket rdmactld")
    assert codes(diagnose(node1, "rdmactl doctor node2", 1)) == ["module_not_loaded"]
    assert modules(node1) == set()


def test_the_health_check_example_drains_a_bad_node(node1):
    node1.run("rdmactl stop; rm /run/modprobe.d/*")
    node1.write("/usr/local/bin/scontrol", '#!/bin/sh\necho "$@" >>/run/scontrol\n', 0o755)
    node1.run("SLURMD_NODENAME=node1 sh /usr/share/doc/rdmactl/examples/slurm/healthcheck")
    assert "update nodename=node1 state=drain reason=rdmactl: module_not_loaded" in node1.read("/run/scontrol")
