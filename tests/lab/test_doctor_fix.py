"""`doctor --fix` and `doctor --hosts`, through the real clush. node5 is never up."""

import pytest
from probing import start_soft_roce
from rails import cm_class
from stack_support import codes


@pytest.fixture(scope="module")
def started(node1, node2, node4):
    start_soft_roce(node1, node2, node4, netdevs=("fab0", "fab1"))
    for guest in (node1, node2, node4):
        guest.run("rdmactl memlock set unlimited; rdmactl enable")


def by_nodeset(findings):
    return sorted((one["nodeset"], one["code"]) for one in findings)


def test_three_hosts_with_different_faults_are_mended_by_one_command(node1, node2, node4, started):
    node1.run("rdmactl memlock reset; rdmactl config set ROCE_TCLASS 106")
    node2.run("rdmactl stop")
    node4.run("ip address add 192.0.2.104/24 dev fab1")
    for guest in (node2, node4):
        guest.write("/etc/rdma/rdma.conf.d/odd.conf", "SOME_KEY=1\n")
    doctor = "doctor --hosts 'node[1-2,4-5]' --timeout 60"
    mendable = {("node1", "memlock_low"), ("node1", "setting_lost"), ("node2", "module_not_loaded"), ("node4", "arp_flux")}

    planned = node1.rdmactl(f"{doctor} --fix --dry-run", code=1)
    assert set(by_nodeset(planned["fixed"])) == mendable < set(by_nodeset(planned["findings"]))
    assert planned["verdict"] == "unhealthy" and cm_class(node1, "rxe_fab0") == 0

    reply = node1.rdmactl(f"{doctor} --fix", code=1)
    assert reply["changed"] and set(by_nodeset(reply["fixed"])) == mendable
    assert by_nodeset(reply["findings"]) == [("node5", "peer_unreachable"), ("node[2,4]", "unknown_key")]
    assert (reply["silent_nodeset"], reply["healthy_nodeset"], reply["verdict"]) == ("node5", "node[1-2,4]", "undecided")
    text = node1.out("rdmactl doctor --hosts 'node[1-2,4]' --fix --timeout 60")
    assert "of 3 hosts: healthy" in text and text.count("SOME_KEY") == 1 and "FIXED" not in text


def test_what_may_disturb_a_job_or_is_not_ours_is_left(node1, started):
    node1.run("rdmactl config set EXPECT_MTU=4200 ROCE_MTU=4200 ROCE_TCLASS=106; ip link set fab1 down")
    reply = node1.rdmactl("doctor --fix --timeout 60", code=1)
    assert not reply["changed"] and reply["fixed"] == [] and {"mtu_mismatch", "port_down", "setting_lost"} <= set(codes(reply))
    node1.run("rdmactl doctor --fix", user="alice", code=4)
    node1.run("rdmactl snapshot -o s.json; rdmactl doctor --fix --from s.json", code=2)


def test_compare_with_a_host_that_is_known_to_be_right(node1, node2, started):
    node2.run("ip link set fab0 mtu 4200")
    (tie,) = node1.rdmactl("compare 'node[1-2]' --timeout 120", code=1)["outliers"]
    assert (tie["nodeset"], tie["value"], tie["tied_nodeset"]) == ("node2", "4200", "node1")
    (outlier,) = node1.rdmactl("compare node1 --like node2 --timeout 120", code=1)["outliers"]
    assert (outlier["nodeset"], outlier["value"], outlier["usual"]) == ("node1", "1500", "4200")
