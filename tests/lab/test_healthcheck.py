"""`rdmactl healthcheck`, alone and run by the real slurmd."""

import pytest

from harness import in_parallel, wait_for
from slurm import start_slurm, wait_for_idle_nodes
from stack_support import codes, start_stacks

EXAMPLES = "/usr/share/doc/rdmactl/examples"


@pytest.fixture(scope="module")
def slurm(node1, node2):
    """Only node2 has the check, and it counts its runs."""
    node1.write("/etc/slurm/healthcheck", "#!/bin/sh\n", 0o755)
    node2.write("/etc/slurm/healthcheck", f"#!/bin/sh\nsh {EXAMPLES}/slurm/healthcheck; echo >>/run/checks\n", 0o755)
    node2.write("/run/checks", "")
    start_slurm(node1, node2, "HealthCheckProgram=/etc/slurm/healthcheck\nHealthCheckInterval=8\n")


def state(node1):
    return node1.out("sinfo -h -N -n node2 -o '%T|%E'")


def wait_for_a_whole_check(node2):
    node2.run(": >/run/checks")
    node2.wait_until("[[ $(wc -l </run/checks) -ge 2 ]]")


def test_a_dead_link_drains_the_node_and_mending_it_resumes(node1, node2, slurm):
    node2.run("ip link set fab0 down")
    wait_for(lambda: state(node1).startswith("drained|rdmactl: port_down: rxe_fab0/1 is down"), "the drain")
    nhc = f'die() {{ echo "$2"; }}; eval "$(sed -n "s/^[*] || //p" {EXAMPLES}/nhc/nhc.conf)"'
    assert node2.out(nhc, code=1).startswith("rdmactl: port_down: ")
    node2.run("ip link set fab0 up")
    wait_for_idle_nodes(node1)


def test_an_administrators_drain_stays(node1, node2, slurm):
    node1.run("scontrol update nodename=node2 state=drain reason='new DIMM'")
    node2.run("ip link set fab0 down")
    assert node2.rdmactl("healthcheck --slurm", code=1)["slurm"] == "unchanged"
    node2.run("ip link set fab0 up; rdmactl wait")
    wait_for_a_whole_check(node2)
    assert state(node1) == "drained|new DIMM"


def test_a_node_is_drained_again_after_a_resume(node1, node2, slurm):
    node1.run("scontrol update nodename=node2 state=drain reason='new DIMM'")
    node2.run("ip link set fab0 down")
    for whose in ("an administrator's", "our own"):
        node1.run("scontrol update nodename=node2 state=resume")
        wait_for(lambda: state(node1).startswith("drained|rdmactl: port_down: "), f"a drain after {whose}")


def test_only_the_limit_that_jobs_get_counts(node1, node2, slurm):
    def limit_of_a_job():
        return node1.out("srun --propagate=NONE -w node2 bash -c 'ulimit -l'", user="alice")

    node2.write("/etc/security/limits.d/a.conf", "* - memlock 64\n")
    node2.write("/etc/systemd/system/docker.service", "[Service]\nExecStart=sleep infinity\nLimitMEMLOCK=64K\n")
    node2.run("systemctl start docker")
    assert node2.rdmactl("healthcheck --slurm")["decided"] and limit_of_a_job() == "unlimited"

    node2.write("/etc/pam.d/slurm", "auth required pam_permit.so\nsession required pam_limits.so\n")
    for node in (node1, node2):
        node.run("sed -i /^HealthCheck/d /etc/slurm/slurm.conf; echo UsePAM=1 >>/etc/slurm/slurm.conf")
    node1.run("systemctl restart slurmctld")
    node2.run("systemctl restart slurmd")
    assert limit_of_a_job() == "64"
    cause = node2.rdmactl("healthcheck --unit slurmd", code=1)["findings"][0]
    assert cause["code"] == "memlock_low"
    node2.run(cause["remedy"])
    assert limit_of_a_job() == "unlimited" and node2.rdmactl("healthcheck --unit slurmd")["ok"]


def test_a_check_that_cannot_run_fails_nothing(node1):
    start_stacks(node1)
    reply = node1.rdmactl("healthcheck --unit no-such-unit")
    assert reply["ok"] and not reply["decided"]
    # No slurm.conf, and so no controller.
    assert node1.rdmactl("healthcheck --slurm --unit ssh", code=None)["slurm"] is None


def test_a_host_that_reaches_no_peer_is_at_fault_if_they_reach_each_other(node1, node2, node3):
    guests = (node1, node2, node3)
    start_stacks(*guests)
    block = "nft 'table ip t { chain c { type filter hook input priority 0; udp dport 4791 drop; }; }'"
    node1.run(block)

    def watch(guest):
        peers = " ".join(other.name for other in guests if other is not guest)
        guest.write("/etc/rdma/rdma.conf.d/monitor.conf", f"MONITOR_INTERVAL=5s\nMONITOR_PEERS='{peers}'\n")
        guest.run("rdmactl reload")

    in_parallel(watch, guests)
    node1.wait_until("! rdmactl status", timeout=300)
    assert codes(node1.rdmactl("healthcheck --timeout 60", code=1)) == ["rdma_traffic_blocked"]
    assert node2.rdmactl("healthcheck --timeout 60")["ok"]
    node1.run("nft flush ruleset")
    assert node1.rdmactl("healthcheck --timeout 60")["ok"]
