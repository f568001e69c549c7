"""Each fault is injected, named first, replayed on another host, mended by its own remedy, and gone."""

import cases
import pytest
from stack_support import codes, modules, snapshot, start_responder, start_stacks

SLURMD = "/etc/systemd/system/slurmd.service"
UNLOAD = "rdma link del rxe_fab0; rmmod rdma_rxe"
MODULE = "$(modinfo -n rdma_rxe)"


def launcher(settings):
    return (
        f"printf '[Service]\\nExecStart=sleep infinity\\nLimitMEMLOCK=infinity\\n{settings}\\n' >{SLURMD}\n"
        "systemctl daemon-reload; systemctl restart slurmd"
    )


def other_libibverbs(directory):
    """One that looks for the providers of another release."""
    copy = f"{directory}/libibverbs.so.1"
    return f"mkdir -p {directory}; sed s/-rdmav34.so/-rdmav25.so/ /usr/lib/*-gnu/libibverbs.so.1 >{copy}"


# Without its trailer the signature, which no longer fits, is not seen.
BREAK_MODULE = f"sed s/crypto_alloc_shash/crypto_alloc_shusk/g /root/rxe.ko | head -c -28 >{MODULE}"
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
    "rdma_cm closed": ("chmod 600 /dev/infiniband/rdma_cm", "rdmactl doctor --user alice", "device_node_denied", None),
    "rdma_cm moved away": ("mv /dev/infiniband/rdma_cm /dev/cm", "rdmactl doctor", "device_node_missing", None),
    "only uverbs0 allowed": (
        launcher("DevicePolicy=closed\\nDeviceAllow=/dev/infiniband/uverbs0 rw"),
        "rdmactl doctor --unit slurmd", "device_hidden", None,
    ),
    "another libibverbs in /usr/local": (
        f"{other_libibverbs('/usr/local/lib')}; ldconfig",
        "rdmactl doctor", "library_shadowed", "rm /usr/local/lib/libibverbs*; ldconfig",
    ),
    "another libibverbs in a unit's path": (
        f"{other_libibverbs('/opt/ofed')}\n{launcher('Environment=LD_LIBRARY_PATH=/opt/ofed')}",
        "rdmactl doctor --unit slurmd", "library_shadowed", launcher(""),
    ),
    "ulimit in a profile script": (
        "echo 'ulimit -l 64' >/etc/profile.d/site.sh", "rdmactl doctor --user alice", "memlock_low", None,
    ),
    "module needs an unknown symbol": (
        f"{UNLOAD}; cp {MODULE} /root/rxe.ko; {BREAK_MODULE}",
        "rdmactl doctor", "module_failed", f"cp /root/rxe.ko {MODULE}; rdmactl start",
    ),
    "under a bridge": (
        "systemctl stop systemd-networkd.socket systemd-networkd; ip link add br0 up type bridge\n"
        "ip link set fab0 master br0; ip -4 address flush dev fab0; ip address add 192.0.2.1/24 dev br0",
        "rdmactl doctor 192.0.2.2", "netdev_enslaved", None,
    ),
    "under a VRF": (
        "ip link add blue up type vrf table 9; ip link set fab0 master blue",
        "rdmactl doctor node2-mgmt", "netdev_enslaved", "ip link set fab0 nomaster",
    ),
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
# One for each way of looking: as root, as a login, from inside a unit, and towards a peer.
IN_CI = ("blacklist", "limits.d wins", "private devices", "link down")


@pytest.fixture(scope="module", autouse=True)
def stacks(node1, node2):
    start_stacks(node1, node2)
    for node in (node1, node2):
        start_responder(node)
    node1.run("rdmactl memlock set unlimited; mkdir -p /run/modprobe.d")


def diagnose(guest, command, code):
    return guest.run(f"ulimit -l unlimited\n{command} --json", code=code).json


def diagnose_case(name, guest, command, code, judge=None):
    return cases.diagnose(name, guest, f"ulimit -l unlimited\n{command}", code=code, judge=judge)


@pytest.mark.case
def test_a_healthy_host_has_no_finding(node1):
    before = snapshot(node1)
    reply = diagnose_case("healthy", node1, "rdmactl doctor node2", 0)
    assert (reply["ok"], reply["findings"]) == (True, [])
    verdicts = {check["name"]: check["verdict"] for check in reply["checks"]}
    assert [verdicts[name] for name in ("provider", "loopback", "path", "subnet manager")] == ["ok"] * 3 + ["skipped"]
    assert snapshot(node1) == before
    assert node1.login("alice", "rdmactl doctor node2 --brief").out == ""
    node1.run("rdmactl doctor --unit ssh", user="alice", code=4)


@pytest.mark.long
@pytest.mark.case
def test_harmless_oddities_are_no_findings(node1):
    node1.run(
        "ip link add spare0 type dummy; rdma link add rxe_spare0 type rxe netdev spare0\n"
        "ip address add 10.7.0.1/24 dev fab0; ip address del 192.0.2.1/24 dev fab0\n"
        "ip address add 10.8.0.1/24 dev fab0; ip address replace 192.0.2.1/24 dev fab0"
    )
    assert diagnose_case("healthy with a spare device", node1, "rdmactl doctor node2", 0)["findings"] == []


@pytest.mark.parametrize("name", [pytest.param(name, marks=() if name in IN_CI else pytest.mark.long) for name in FAULTS])
@pytest.mark.case
def test_fault(node1, node2, name):
    injection, command, code, cure = FAULTS[name]
    node1.run(injection)
    reply = diagnose_case(name, node1, command, 1, judge=node2)
    cause = reply["findings"][0]
    assert (cause["code"], cause["where"], cause["severity"]) == (code, "local", "error"), reply
    assert [f for f in reply["findings"][1:] if f["severity"] == "error"] == []
    node1.run(cure or cause["remedy"])
    node1.run("rdmactl wait")
    assert diagnose(node1, command, 0)["findings"] == []


@pytest.mark.long
@pytest.mark.case
def test_exclusive_devices_are_hidden_from_another_namespace(node1):
    node1.run("rdma system set netns exclusive; ip netns add job")
    for name, enter in (("named", "ip netns exec job"), ("unnamed", "unshare --net")):
        reply = diagnose_case(f"exclusive devices in {name} namespace", node1, f"{enter} rdmactl doctor", 1)
        assert codes(reply) == ["device_hidden"]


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


@pytest.mark.long
@pytest.mark.case
def test_healthy_set_ups_that_look_odd_are_quiet(node1, node2):
    assert node1.login("alice", "unshare -Ur rdmactl doctor --json").json["findings"] == []

    node1.run("rdmactl soft add fab1")
    only_the_first = (
        "mkdir -p /run/given; mount -t tmpfs none /run/given; cp -a /dev/infiniband/{uverbs0,rdma_cm} /run/given\n"
        "mount --bind /run/given /dev/infiniband"
    )
    contained = f"unshare -m sh -ec 'bash -ec \"$0\"; \"$@\"' '{only_the_first}' rdmactl doctor"
    assert diagnose_case("healthy with one device mounted", node1, contained, 0)["findings"] == []
    node1.run(launcher("DevicePolicy=closed\\nDeviceAllow=/dev/infiniband/uverbs0\\nDeviceAllow=/dev/infiniband/rdma_cm"))
    assert diagnose_case("healthy with one device allowed", node1, "rdmactl doctor --unit slurmd", 0)["findings"] == []

    mac = node2.out("cat /sys/class/net/fab0/address")
    node1.run(f"""
        rdmactl soft remove fab1; systemctl stop systemd-networkd.socket systemd-networkd; ip -4 address flush dev fab0
        (printf 'address add 10.9.%s.1/24 dev fab0\\n' {{1..40}}; echo address add {node1.fab0}/24 dev fab0
         printf 'address del 10.9.%s.1/24 dev fab0\\n' {{3..30}}) | ip -batch -
        ip neighbour replace {node2.fab0} dev fab0 lladdr {mac} nud permanent""")
    reply = diagnose_case("healthy with many addresses", node1, "rdmactl doctor node2-mgmt", 0)
    assert reply["findings"] == []
    assert {check["name"]: check["detail"] for check in reply["checks"]}["rdma_cm"].endswith(node2.fab0)


@pytest.mark.long
@pytest.mark.case
def test_few_open_files_are_a_warning(node1):
    node1.write("/etc/security/limits.d/a.conf", "alice - nofile 64\n")
    (finding,) = diagnose_case("few open files", node1, "rdmactl doctor --user alice", 0)["findings"]
    assert finding["code"] == "nofile_low" and node1.login("alice", "ulimit -n").out == "64\n"
    node1.run(finding["remedy"])
    assert node1.login("alice", "ulimit -n").out == "1024\n"


@pytest.mark.long
@pytest.mark.case
def test_rdma_cm_may_be_broken_while_verbs_work(node1, node2):
    node2.run("nft 'table ip t { chain c { type filter hook input priority 0; udp dport 4791 @th,64,8 0x64 drop; }; }'")
    assert codes(diagnose_case("rdma_cm blocked", node1, "rdmactl doctor node2", 1)) == ["cm_unreachable"]
    node2.run("nft flush ruleset; rmmod rdma_ucm; echo 'install rdma_ucm /bin/false' >/etc/modprobe.d/a.conf")
    (finding,) = diagnose_case("module blocked at the peer", node1, "rdmactl doctor node2", 1)["findings"]
    assert (finding["code"], finding["where"]) == ("module_blocked", "peer")
    node2.run(finding["remedy"])
    assert diagnose(node1, "rdmactl doctor node2", 0)["findings"] == []


@pytest.mark.long
@pytest.mark.case
def test_a_responder_that_does_not_answer_is_not_green(node1):
    faults = {"stopped": "stop rdmactl-responder.socket rdmactl-responder", "frozen": "kill --signal=STOP rdmactl-responder"}
    for name, fault in faults.items():
        node1.run(f"systemctl start rdmactl-responder; systemctl {fault}")
        (finding,) = node1.rdmactl("status")["findings"]
        assert finding["code"] == "responder_absent"
        assert diagnose_case(f"responder {name}", node1, "rdmactl doctor", 0)["findings"] == [finding]
        node1.run(finding["remedy"])
        assert node1.rdmactl("status")["findings"] == []
    node1.run("systemctl stop rdmactl-responder; mount --bind /bin/false /usr/libexec/rdmactl/rdmactl-probe")
    assert "responder_absent" in codes(diagnose(node1, "rdmactl doctor", None))
    node1.wait_until("rdmactl status | grep 'responder_absent.* has failed'")
