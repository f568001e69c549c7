"""Routes that let verbs through and stop rdma_cm, or that only seem wrong. Stock rping is the judge."""

import pytest

import cases
from probing import start_soft_roce
from stack_support import codes

DOCTOR = "rdmactl doctor node2-mgmt --timeout 60"


@pytest.fixture(scope="module", autouse=True)
def two_rails(node1, node2):
    start_soft_roce(node1, node2, netdevs=("fab0", "fab1"))
    node1.run("rdmactl memlock set unlimited")


def rping(node1, node2, address):
    with node2.spawn(f"exec rping -s -a {address}"):
        node2.wait_until("rdma resource show cm_id | grep -q LISTEN")
        return node1.ok(f"timeout 10 rping -c -C 1 -a {address}")


def readdress(guest, netdev, address):
    guest.run(f"ip -4 address flush dev {netdev}; ip address add {address} dev {netdev}")


def test_rails_are_tried_side_by_side(node1):
    done = node1.run(f"{DOCTOR} --debug")
    assert "programs must connect to 192.0.2.2 or 203.0.113.2" in done.out
    callers = {line.split(":")[0] for line in done.err.splitlines() if ": rdma_cm from " in line}
    assert len(callers) == 2


@pytest.mark.case
def test_the_peer_is_reached_only_by_the_default_route(node1, node2):
    node1.run("rdmactl soft remove fab1")  # beside a rail that works, this one might be a spare
    readdress(node1, "fab0", "192.0.2.17/28")
    node1.run("ip route add default via 198.51.100.2")
    assert not rping(node1, node2, "192.0.2.2")
    finding = cases.diagnose("peer behind the default route", node1, DOCTOR, code=1)["findings"][0]
    assert (finding["code"], finding["where"]) == ("route_mismatch", "local") and "mgmt0" in finding["message"]


def test_the_working_route_has_become_the_second(node1, node2):
    node2.run("sysctl net.ipv4.conf.all.arp_ignore=1")
    node1.run("ip address add 192.0.2.101/24 dev fab1")
    readdress(node1, "fab0", "192.0.2.1/24")
    assert "dev fab1" in node1.out("ip route get 192.0.2.2")
    finding = node1.rdmactl("doctor node2 --timeout 60", code=1)["findings"][0]
    assert finding["code"] == "route_mismatch" and "answers through fab0" in finding["message"]


@pytest.mark.case
def test_second_ports_that_are_for_other_machines(node1, node2):
    readdress(node2, "fab1", "10.9.0.2/24")
    assert rping(node1, node2, "192.0.2.2")
    reply = cases.diagnose("second ports lead elsewhere", node1, DOCTOR, code=0)
    assert (reply["verdict"], codes(reply)) == ("undecided", ["no_address"])
    reply = node1.run(f"UCX_NET_DEVICES=rxe_fab0:1 {DOCTOR} --json").json
    assert (reply["verdict"], reply["findings"]) == ("healthy", [])
