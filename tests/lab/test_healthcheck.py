"""`rdmactl healthcheck`, alone and run by the real slurmd."""

import pytest

from harness import in_parallel, wait_for
from slurm import SLURM_CONF, start_slurm, wait_for_idle_nodes
from stack_support import codes, start_stacks

EXAMPLES = "/usr/share/doc/rdmactl/examples"
# Runs a line of nhc.conf as NHC does. Its `die` hands the message on between single quotes, through eval.
NHC = f"""
    offline() {{ printf '%s\\n' "$#" "$@"; }}
    die() {{ shift; eval offline "'$HOSTNAME'" "'$*'"; exit 1; }}
    set +e; eval "$(sed -n 's/^[*] || //p' {EXAMPLES}/nhc/nhc.conf)"
"""


@pytest.fixture(scope="module")
def slurm(node1, node2):
    """Only node2 has the check, and it counts its runs."""
    node1.write("/etc/slurm/healthcheck", "#!/bin/sh\n", 0o755)
    node2.write("/etc/slurm/healthcheck", f"#!/bin/sh\nsh {EXAMPLES}/slurm/healthcheck; echo >>/run/checks\n", 0o755)
    node2.write("/run/checks", "")
    for node in (node1, node2):
        node.write("/etc/slurm/epilog", "#!/bin/sh\n", 0o755)
    programs = "HealthCheckProgram=/etc/slurm/healthcheck\nEpilog=/etc/slurm/epilog\nRebootProgram=/bin/true\n"
    start_slurm(node1, node2, programs + "HealthCheckInterval=8\n")


def state(node1):
    return node1.out("sinfo -h -N -n node2 -o '%T|%E'")


def wait_for_a_whole_check(node2):
    node2.run(": >/run/checks")
    node2.wait_until("[[ $(wc -l </run/checks) -ge 2 ]]")


def test_a_dead_link_drains_the_node_and_mending_it_resumes(node1, node2, slurm):
    node2.run("ip link set fab0 down")
    wait_for(lambda: state(node1).startswith("drained|rdmactl: port_down: rxe_fab0/1 is down"), "the drain")
    node2.run("ip link set fab0 up")
    wait_for_idle_nodes(node1)


def drain_during_a_job(node1, node2):
    node1.run("sbatch -w node2 -o /dev/null --wrap 'sleep infinity'")
    node1.wait_until("[[ $(squeue -h -o %T) == RUNNING ]]")
    node2.run("ip link set fab0 down")
    wait_for(lambda: state(node1).startswith("draining|rdmactl: port_down: "), "the drain")


@pytest.mark.long
def test_the_drain_that_a_reboot_waits_for_stays(node1, node2, slurm):
    drain_during_a_job(node1, node2)
    node1.run("scontrol reboot ASAP node2")
    node2.run("ip link set fab0 up; rdmactl wait")
    reply = node2.rdmactl("healthcheck --slurm")
    assert (reply["decided"], reply["slurm"]) == (True, "unchanged")
    assert state(node1).startswith("draining@|rdmactl: port_down: ")
    node1.run("scontrol cancel_reboot node2")
    wait_for(lambda: state(node1).startswith("allocated|"), "the resume")


@pytest.mark.long
def test_an_epilog_that_fails_during_our_drain_must_give_its_own_reason(node1, node2, slurm):
    """As the manual says. Slurm itself changes nothing on a node that is already drained."""
    for epilog, outcome in (
        ("", "idle|"),
        ("scontrol update nodename=$SLURMD_NODENAME state=drain reason='epilog failed'", "drained|epilog failed"),
    ):
        node2.write("/etc/slurm/epilog", f"#!/bin/sh\n{epilog}\ntouch /run/failed; exit 1\n", 0o755)
        drain_during_a_job(node1, node2)
        node1.run("scancel --me")
        node2.wait_until("rm /run/failed")
        wait_for(lambda: state(node1).startswith("drained|"), "the end of the job")
        node2.run("ip link set fab0 up; rdmactl wait")
        assert node2.rdmactl("healthcheck --slurm")["decided"]
        wait_for(lambda: state(node1).startswith(outcome), outcome)


def test_a_later_drain_does_not_inherit_our_reason(node3):
    """Debian 13's Slurm keeps the reason of a resumed node until its next job, even through a failed epilog."""
    alone = SLURM_CONF.replace("node1(198.51.100.1)", "node3(198.51.100.3)").replace(" State=DOWN Reason=spare", "")
    node3.write("/etc/slurm/slurm.conf", alone + "Epilog=/bin/false\n")
    start_stacks(node3)
    node3.run("systemctl start munge slurmctld slurmd")
    its_state = "$(sinfo -h -N -n node3 -o %T)"
    node3.wait_until(f"[[ {its_state} == idle ]]")
    node3.run("sbatch -w node3 -o /dev/null --wrap 'sleep infinity'")
    node3.wait_until("[[ $(squeue -h -o %T) == RUNNING ]]")
    node3.run("scontrol update nodename=node3 state=drain reason='rdmactl: port_down: rxe_fab0/1 is down'")
    assert node3.rdmactl("healthcheck --slurm")["slurm"] == "resumed"
    node3.run("scancel --me")
    node3.wait_until(f"[[ {its_state} == drained ]]")
    reply = node3.rdmactl("healthcheck --slurm")
    assert (reply["decided"], reply["slurm"]) == (True, "unchanged")


def test_nhc_and_slurm_get_the_cause_whatever_it_quotes(node1, node2, slurm):
    node2.write("/etc/systemd/system/slurmd.service.d/a'$(cd;touch ran)'\"b|é.conf", "[Service]\nLimitMEMLOCK=64K\n")
    node2.run("systemctl daemon-reload; systemctl restart slurmd")
    assert "a'$(cd;touch ran)'" in node2.rdmactl("healthcheck --unit slurmd", code=1)["findings"][0]["message"]
    count, host, note = node2.out(NHC, code=1).splitlines()
    assert (count, host) == ("2", "node2") and not node2.ok("test -e /root/ran")
    assert note.startswith("rdmactl: memlock_low: ") and "a?(cd;touch ran)b?.conf" in note
    assert "rdmactl: " + node2.out("rdmactl doctor --unit slurmd --brief", code=1).splitlines()[0] == note
    wait_for(lambda: state(node1) == f"drained|{note}", "the same words as the reason")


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
