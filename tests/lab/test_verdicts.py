"""What could not be read is undecided in every view: it neither drains a node nor resumes it."""

import pytest
from probing import start_soft_roce

CONF = "/etc/rdma/rdma.conf.d/site.conf"


@pytest.fixture(scope="module")
def one_dead_rail(node1):
    start_soft_roce(node1, netdevs=("fab0", "fab1"))
    node1.run("rdmactl memlock set unlimited; rdmactl baseline save; mv /var/lib/rdmactl/baseline.json saved.json")
    # Without an address or a past, only a setting or the baseline says that the rail should work.
    node1.run("rdmactl config set SOFT_ROCE fab0; ip address flush dev fab1; ip link set fab1 down; rdmactl baseline forget")


def verdicts(node):
    node.run("rdmactl snapshot -o host.json")
    views = ("status", "doctor", "healthcheck --timeout 60", "doctor --from host.json")
    return {node.rdmactl(view, code=None)["verdict"] for view in views}


def test_a_damaged_expectation_is_undecided(node1, one_dead_rail):
    assert verdicts(node1) == {"healthy"}
    node1.write(CONF, "EXPECT_PORTS=2\n")
    assert verdicts(node1) == {"unhealthy"}
    for damaged in ("EXPECT_PORTS=\u201c2\u201d\n".encode(), "EXPECT_PORTS=2\n".encode("utf-16"), b"EXPECT_PORT=2\n"):
        node1.write(CONF, damaged)
        assert verdicts(node1) == {"undecided"}, damaged


def test_a_lost_excuse_drains_nothing(node1, one_dead_rail):
    node1.run("cp saved.json /var/lib/rdmactl/baseline.json")
    node1.write(CONF, "IGNORE_PORTS=fab1\n")
    assert verdicts(node1) == {"healthy"}
    node1.write(CONF, "IGNORE_PORTS=\u201cfab1\u201d\n")
    assert verdicts(node1) == {"undecided"} and node1.ok("rdmactl healthcheck")
    assert not node1.rdmactl("baseline show")["ok"]


def test_a_baseline_without_content_is_undecided(node1, one_dead_rail):
    node1.write("/var/lib/rdmactl/baseline.json", '{"format":1}')
    assert verdicts(node1) == {"undecided"}


def test_a_misspelt_unit_hides_no_fault(node1, one_dead_rail):
    assert node1.rdmactl("healthcheck --unit slurmdd")["verdict"] == "undecided"
    node1.run("ip link set fab0 down")
    assert node1.out("rdmactl healthcheck --unit slurmdd --timeout 60", code=1).startswith("port_down: ")


def test_the_views_find_the_same_drift(node1, one_dead_rail):
    node1.run("ip address add 203.0.113.1/24 dev fab1; ip link set fab1 up")
    node1.run("rdmactl config set EXPECT_PORTS 2; rdmactl wait; rdmactl baseline save")
    node1.run("rdmactl memlock set 64G; rdmactl snapshot -o host.json")
    drifts = [
        [one["message"] for one in node1.rdmactl(view, code=None)["findings"] if one["code"] == "drift"]
        for view in ("status", "doctor", "doctor --from host.json")
    ]
    assert drifts == [["memlock limit of a login is 64 GiB, and the baseline has unlimited"]] * 3
