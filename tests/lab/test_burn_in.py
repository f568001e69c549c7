"""`mesh --duration` on three guests with two rails."""

import pytest
from harness import wait_for
from probing import start_soft_roce

MESH = "rdmactl mesh 'node[1-3]' --events --iters 5 --timeout 40 --slow-factor 20"
# Emulated guests that share two cores differ by more than adapters do.
ANY_BANDWIDTH = "--min-bandwidth 0.00001"


@pytest.fixture(scope="module", autouse=True)
def cluster(node1, node2, node3):
    start_soft_roce(node1, node2, node3, netdevs=("fab0", "fab1"))
    node1.write("/root/.ssh/config", "ControlMaster auto\nControlPath /run/ssh-%h\nControlPersist 10m\n")
    node1.run("for n in 1 2 3; do ssh node$n true </dev/null &>/dev/null; done")


class BurnIn:
    """It would last an hour, and is interrupted once the test has seen enough rounds."""

    def __init__(self, guest, options):
        self.job = guest.spawn(f"exec {MESH} --duration 1h --json --debug --html /root/page.html {options}")

    def rounds(self):
        return self.job.guest.read(f"/run/{self.job.unit}.err").count("Round ")

    def wait_for_rounds(self, count):
        goal = self.rounds() + count
        wait_for(lambda: self.rounds() >= goal, f"round {goal}", timeout=300)

    def interrupt(self):
        self.job.guest.run(f"kill -INT {self.job.pid}")
        return self.job.wait(code=1).json


def suspects(reply):
    return [(one["host"], one["port"], one["finding"]["code"]) for one in reply["suspects"]]


def rails(reply):
    return {(host["host"], rail["port"]): rail for host in reply["acceptance"]["hosts"] for rail in host["rails"]}


@pytest.mark.long
def test_a_user_can_run_it_on_hosts_with_a_baseline(node1, node2):
    for node in (node1, node2):
        node.run("rdmactl memlock set unlimited; rdmactl baseline save")
    command = MESH.removeprefix("rdmactl ").replace("1-3", "1-2")
    assert node1.rdmactl(f"{command} --duration 1s {ANY_BANDWIDTH}", user="alice", timeout=300)["ok"]


def checks(reply):
    return {one["name"]: one["verdict"] for one in reply["acceptance"]["checks"]}


def test_a_healthy_cluster_is_accepted_with_a_record(node1, node2):
    command = f"{MESH.replace('1-3', '1-2')} --duration 5s {ANY_BANDWIDTH} --max-rtt 1s --html page.html --json"
    reply = node1.run(command).json
    record = reply["acceptance"]
    assert reply["ok"] and not record["interrupted"] and record["elapsed_s"] >= record["duration_s"] == 5
    assert record["thresholds"] == {"min_bandwidth_gbps": 0.00001, "min_bandwidth_percent": None, "max_rtt_us": 1e6}
    assert (record["command"], record["hosts"][1]["kernel"]) == (command, node2.out("uname -r"))
    assert checks(reply) == {"doctor": "ok", "compare": "ok", "cables": "ok"}
    assert (record["doctor"]["healthy_nodeset"], record["compare"]["hosts"], record["fabric"]) == ("node[1-2]", 2, None)
    assert len(rails(reply)) == 4
    assert all(rail["ok"] and rail["worst_bandwidth_gbps"] > 0 for rail in rails(reply).values())
    page = node1.read("page.html")
    assert all(text in page for text in (node2.out("uname -r"), "rxe_fab1/1", "at least 1e-05 Gb/s", "--duration 5s"))


@pytest.mark.long
def test_good_rails_are_not_accepted_on_hosts_that_are_ill_or_unlike(node1, node2):
    node2.run("rdmactl config set MEMLOCK_NEED 1T")
    reply = node1.run(f"{MESH} --duration 1s {ANY_BANDWIDTH} --html page.html --json", code=1).json
    assert checks(reply) == {"doctor": "failed", "compare": "failed", "cables": "ok"}
    assert [one["code"] for one in reply["findings"]] == ["memlock_low", "drift"] and reply["suspects"] == []
    assert "kernel is 6.12" in node1.read("page.html")


@pytest.mark.long
def test_an_interrupt_during_the_last_checks_leaves_the_record(node1, node2):
    run = node1.spawn(f"exec {MESH} --duration 1s {ANY_BANDWIDTH} --json")
    node2.wait_until("pgrep -f 'rdmactl doctor-agen[t]'", timeout=300)
    node1.run(f"kill -INT {run.pid}")
    reply = run.wait(code=1).json
    assert len(rails(reply)) == 6 and checks(reply)["compare"] == "failed"


def test_a_cluster_that_is_slow_everywhere_fails_and_blames_nobody(node1):
    reply = node1.run(f"{MESH} --min-bandwidth 90% --json", code=1).json
    (cause,) = [finding for finding in reply["findings"] if finding["severity"] == "error"]
    assert (cause["code"], cause["where"], reply["suspects"]) == ("link_degraded", "fabric", [])
    assert not any(rail["ok"] for rail in rails(reply).values())


@pytest.mark.long
def test_a_link_that_drops_once_is_blamed_alone(node1, node2):
    run = BurnIn(node1, ANY_BANDWIDTH)
    run.wait_for_rounds(1)
    node2.machine.monitor("set_link fab1 off")
    node2.wait_until("grep -qx 0 /sys/class/net/fab1/carrier")
    run.wait_for_rounds(1)
    node2.machine.monitor("set_link fab1 on")
    run.wait_for_rounds(4)
    reply = run.interrupt()
    assert suspects(reply) == [("node2", "rxe_fab1/1", "link_flapping")], reply
    assert reply["acceptance"]["interrupted"] and reply["rounds"] >= 6
    assert [end for end, rail in rails(reply).items() if not rail["ok"]] == [("node2", "rxe_fab1/1")]
    assert rails(reply)["node2", "rxe_fab1/1"]["link_drops"] == 1
    assert "until it was interrupted" in node1.read("/root/page.html")


@pytest.mark.long
def test_a_rail_that_is_slow_for_a_while_is_blamed_alone(node1, node2):
    run = BurnIn(node1, f"{ANY_BANDWIDTH} --max-rtt 25ms")
    run.wait_for_rounds(1)
    node2.run("tc qdisc add dev fab1 root netem delay 30ms")
    run.wait_for_rounds(4)
    node2.run("tc qdisc change dev fab1 root netem delay 0ms")
    run.wait_for_rounds(3)
    reply = run.interrupt()
    assert suspects(reply) == [("node2", "rxe_fab1/1", "high_latency")], reply
    assert rails(reply)["node2", "rxe_fab1/1"]["worst_rtt_us"] > 30000
    assert all(pair["ok"] for pair in reply["pairs"])
