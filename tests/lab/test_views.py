"""One verdict: whatever is wrong with a host, every command that tells of its health agrees."""

import re

import pytest
from stack_support import codes, start_stacks
from views import agree, errors, start_monitor

FREEZE = "/sys/fs/cgroup/init.scope/cgroup.freeze"

# name: (injection, code)
FAULTS = {
    "driver removed": ("rdma link del rxe_fab0; rmmod rdma_rxe", "module_not_loaded"),
    "driver denied": (
        "rdma link del rxe_fab0; rmmod rdma_rxe; echo 'blacklist rdma_rxe' >/etc/modprobe.d/a.conf",
        "module_blocked",
    ),
    "connection manager removed": ("rmmod rdma_ucm", "module_not_loaded"),
    "device deleted": ("rdma link del rxe_fab0", "no_device"),
    "expected port absent": ("rdmactl config set EXPECT_PORTS 'rxe_fab0 mlx5_0'", "no_device"),
    "node removed": ("rm /dev/infiniband/uverbs0", "device_node_missing"),
    "interface down": ("ip link set fab0 down", "port_down"),
    "no address": ("ip -4 address flush dev fab0", "no_address"),
    "iWARP with no address": (
        "rdmactl soft add fab0 --iwarp; rdma link del rxe_fab0; rdmactl config set SOFT_ROCE ''\n"
        "ip -4 address flush dev fab0",
        "no_address",
    ),
    "slower than expected": ("rdmactl config set EXPECT_RATE 400", "link_degraded"),
    "flapping": (
        "until grep -qs fab0 /run/rdmactl/recorder/ports.json; do sleep 0.2; done\n"
        "for i in 1 2 3; do ip link set fab0 down; ip link set fab0 up; done\n"
        "until grep -q 'port_flapping.* 1' /run/rdmactl.prom; do sleep 0.2; done",
        "link_flapping",
    ),
}  # fmt: skip
# Each of these has a recorded case of doctor's, or shares its code with a fault that CI injects.
LONG = ("driver removed", "driver denied", "device deleted", "node removed", "no address", "slower than expected")


@pytest.fixture(scope="module", autouse=True)
def stack(node1):
    start_stacks(node1)
    node1.run("systemctl stop systemd-networkd.socket systemd-networkd")
    start_monitor(node1)


def test_a_healthy_host(node1):
    agree(node1, [])


@pytest.mark.parametrize("name", [pytest.param(name, marks=pytest.mark.long if name in LONG else ()) for name in FAULTS])
def test_fault(node1, name):
    injection, code = FAULTS[name]
    node1.run(injection)
    agree(node1, [code])


def test_a_second_rail_that_is_down_with_an_address_is_an_error(node1):
    node1.run("ip link set fab1 down; rdmactl soft add fab1")
    assert node1.fab1 in node1.out("ip address show fab1")
    agree(node1, ["port_down"])


def test_a_lost_carrier(node1):
    """On Linux 6.1 the kernel goes on calling the port active."""
    node1.machine.monitor("set_link fab0 off")
    try:
        node1.wait_until("grep -x 0 /sys/class/net/fab0/carrier")
        agree(node1, ["port_down"])
        assert 'rdmactl_port_active{device="rxe_fab0",port="1"} 0' in node1.out("rdmactl metrics")
    finally:
        node1.machine.monitor("set_link fab0 on")
    node1.run("rdmactl wait")


def test_an_unresponsive_systemd_costs_only_its_own_facts(node1):
    node1.run("rdmactl memlock set unlimited --unit ssh; systemctl start rdmactl-responder")
    # With the daemon not yet running, its socket accepts a call that nobody will ever answer.
    node1.run(f"systemctl stop rdmactld; echo 1 >{FREEZE}; ! timeout 2 systemctl is-active ssh")
    try:
        reply = node1.rdmactl("doctor --unit ssh --timeout 60")
        assert reply["ok"] and not reply["complete"]
        assert all("systemd does not answer" in finding["message"] for finding in reply["findings"])
        verdicts = {check["name"]: check["verdict"] for check in reply["checks"]}
        assert [verdicts[name] for name in ("ports", "loopback", "memlock")] == ["ok", "ok", "warning"]

        node1.run("ip link set fab0 down")
        assert errors(node1.rdmactl("doctor", code=1)) == ["port_down"]
    finally:
        node1.run(f"echo 0 >{FREEZE}")


def test_debug_shows_sources_steps_and_children(node1):
    def logged(text, what):
        return re.search(rf"\[\d+\]: {what}.*: [\d.]+ ms", text)

    said = node1.run("rdmactl status --json --debug", user="alice")
    assert said.json["state"] == "running" and logged(said.err, "the read of the devices")
    assert logged(node1.run("rdmactl --debug soft add fab1").err, "step add_device rxe_fab1")
    assert logged(node1.run("RDMACTL_DEBUG=1 rdmactl doctor").err, "child .*rdmactl-verbs")
    assert node1.run("rdmactl doctor").err == ""

    journal = "journalctl --sync; journalctl -u rdmactld -o cat PRIORITY=7"
    assert node1.out(journal) == ""
    node1.run("rdmactl config set LOG_LEVEL debug; rdmactl status")
    node1.wait_until(f"{journal} | grep 'worker Status'")
    assert logged(node1.out(journal), "the read of the modules")


def test_an_access_list_that_cannot_be_read_admits_nobody(node1):
    node1.run("echo RESPONDER_ALLOW=10.0.0.0/8 >/etc/rdma/rdma.conf.d/allow.conf; chmod 750 /etc/rdma/rdma.conf.d")
    assert codes(node1.rdmactl("probe localhost", code=1)) == ["responder_denied", "unknown"]
