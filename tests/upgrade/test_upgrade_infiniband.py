"""An upgrade of InfiniBand hosts. node3 has the fabric's only subnet manager."""

import pytest

from harness import in_parallel
from infiniband import start_fabric
from probing import healthy
from scenes import IPOIB_LINK, IPOIB_SETTINGS
from stack_support import codes
from upgrading import upgrade


@pytest.fixture(scope="module", autouse=True)
def master(node3, node4):
    (port,), _ = start_fabric(node3, node4)
    script = f"modprobe ib_ipoib; udevadm settle; ip link set {IPOIB_LINK} up; ip address add 10.1.0.{{}}/24 dev {IPOIB_LINK}"
    in_parallel(lambda guest: guest.run(script.format(guest.machine.number)), (node3, node4))
    node4.wait_until("ping -c 1 -W 2 10.1.0.3")
    return port


def test_the_subnet_manager_runs_on_and_obeys_the_new_build(node3, node4, master):
    node3.run("rdmactl fabric save")
    pid = node3.out("pidof opensm")
    upgrade(node3)
    assert node3.out("pidof opensm") == pid
    assert node3.rdmactl("sm status")["ports"][0]["state"] == "master"
    assert node3.rdmactl("fabric scan")["findings"] == []
    assert node3.rdmactl("fabric forget")["changed"]

    lid = master.lid
    node3.run("rdmactl sm restart")
    assert node3.out("pidof opensm") != pid and master.lid == lid
    assert "priority 10 state 3 SMINFO_MASTER" in node4.out("sminfo")
    for caller, peer in ((node3, node4), (node4, node3)):
        healthy(caller, f"{peer} -e -n 5")


def test_the_new_build_brings_back_what_the_release_has_stopped(node3, node4):
    before = node4.out(IPOIB_SETTINGS)
    node4.run("rdmactl stop --force")
    upgrade(node4)
    assert "not_restored" not in codes(node4.rdmactl("start", timeout=300))
    assert node4.out(IPOIB_SETTINGS) == before
    node4.wait_until("ping -c 1 -W 2 10.1.0.3")
