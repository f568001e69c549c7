"""What goes wrong with a real InfiniBand link, and what each view then says."""

import pytest

from harness import wait_for
from history import wait_for_event, wait_until_remembered
from infiniband import ports, set_partitions, start_fabric, wait_for_all
from probing import healthy
from stack_support import codes
from views import agree, start_monitor

QUICK = "--events --iters 10"


@pytest.fixture(scope="module")
def rails(node3, node4):
    """node4's two ports. Their masters are on node3, and its monitor is running."""
    _, theirs = start_fabric(node3, node4, rails=2)
    start_monitor(node4)
    wait_until_remembered(node4, 2)
    return theirs


def until_active(master, port):
    port.wait_for("INIT", "ACTIVE")
    master.run("rdmactl sm sweep")
    port.wait_for("ACTIVE")


def only_finding(guest, code=0):
    (finding,) = guest.rdmactl("status", code=code)["findings"]
    return finding


def test_a_link_below_what_both_ends_enable(node3, node4, rails):
    port = rails[0]
    node4.run("rdmactl config set MEMLOCK_NEED 8M")  # alice has no login session here
    port.set_width("1X")
    until_active(node3, port)
    (finding,) = agree(node4, ["link_degraded"], user="alice")["findings"]
    assert "1X EDR (25 Gb/s)" in finding["message"] and "4X EDR (100 Gb/s)" in finding["message"]

    port.set_width("4X")
    port.set_speed("QDR")
    node4.run("rdmactl config set MONITOR_INTERVAL 1h; rm /run/rdmactl/monitor/health.json")
    until_active(node3, port)

    def severity():
        (slow,) = (one for one in node4.rdmactl("status", code=None)["findings"] if "4X QDR" in one["message"])
        return slow["severity"]

    assert severity() == "error", "it has been faster"
    node4.run("rdmactl baseline forget")
    assert severity() == "warning", "a whole site may have such cables"
    node4.run(f"rdmactl config set EXPECT_RATE 'EDR {port.device}=QDR'")
    assert "link_degraded" not in codes(node4.rdmactl("status", code=None))


@pytest.mark.long
def test_a_link_that_cannot_be_judged_is_not_healthy(node3, node4, rails):
    rails[0].set_width("1X")
    until_active(node3, rails[0])
    node4.run("rdmactl baseline forget")  # or its past would judge it
    node4.run("echo 'install ib_umad /bin/false' >/etc/modprobe.d/umad.conf; systemctl stop rdmactld; rmmod ib_umad")
    node4.run("sed -i /METRICS/d /etc/rdma/rdma.conf.d/monitor.conf; rm -f /run/rdmactl/monitor/health.json")
    for view in ("status", "doctor", "healthcheck"):
        assert node4.rdmactl(view)["verdict"] == "undecided", view
    assert {check["name"]: check["verdict"] for check in node4.rdmactl("doctor")["checks"]}["subnet manager"] == "warning"


def test_counters_that_are_full_or_rising(node4, rails):
    port = rails[0]
    node4.run("rdmactl config set MONITOR_INTERVAL 1h")
    port.add_to_counter("symbol_error", 65535)
    full = [one for one in node4.rdmactl("status")["findings"] if "symbol_error at 65535" in one["message"]]
    assert [(one["code"], one["severity"]) for one in full] == [("link_degraded", "warning")]
    node4.run(full[0]["remedy"])
    assert port.counter("symbol_error") == 0

    knob = f"/sys/class/infiniband/{port.device}/lab_count"
    with node4.spawn(f"while echo 'port_rcv_errors 20' >{knob}; do sleep 0.3; done"):
        wait_for(lambda: port.counter("port_rcv_errors") > 0, "errors")
        first = node4.rdmactl("doctor --timeout 90", code=1)["findings"][0]
    assert (first["code"], first["port"]) == ("link_degraded", port.name) and "port_rcv_errors +" in first["message"]


def test_one_of_two_rails_dies(node3, node4, rails):
    dead = rails[1]
    dead.pull_cable()
    dead.wait_for("DOWN")
    assert agree(node4, ["port_down"])["findings"][0]["port"] == dead.name

    node4.run("rdmactl baseline forget")
    finding = only_finding(node4)
    assert (finding["code"], finding["severity"], finding["port"]) == ("port_down", "warning", dead.name)
    assert "IGNORE_PORTS" in finding["remedy"]

    node4.run("rdmactl config set EXPECT_PORTS 2")
    agree(node4, ["port_down"])

    node4.run(f"rdmactl config set EXPECT_PORTS 1; rdmactl config set IGNORE_PORTS {dead.device}")
    assert agree(node4, [])["findings"] == []
    assert len(healthy(node4, f"{QUICK} node3")["paths"]) == 1
    assert "not checked (ignored)" in node4.out("rdmactl status")


@pytest.mark.long
def test_a_link_that_keeps_dropping(node3, node4, rails):
    port = rails[0]
    for drop in range(3):
        port.pull_cable()
        wait_for_event(node4, "port_down", after=drop)
        port.plug_cable()
        until_active(node3, port)
        wait_for_event(node4, "port_down", ended=True, after=drop)
    node4.wait_until("grep -q 'port_flapping.* 1' /run/rdmactl.prom")
    agree(node4, ["link_flapping"])


@pytest.mark.long
def test_a_port_that_waits_for_a_manager_is_not_told_to_start_one(node3, node4, rails):
    # Such a manager answers, and sweeps only when it is told to.
    node3.write("/etc/opensm/opensm.conf", "sweep_interval 0\nsweep_on_trap FALSE\n")
    node3.run("rdmactl sm restart")
    wait_for_all("ACTIVE", rails)
    node4.run("rdmactl config set MONITOR_INTERVAL 2s")

    reply = node4.rdmactl("restart")
    assert "no_subnet_manager" not in codes(reply)
    wait_for_all("INIT", rails)
    # Until three minutes after the boot, healthcheck takes such a port for one that is still coming up.
    node4.wait_until("(($(cut -d. -f1 /proc/uptime) >= 180))", timeout=300)
    status = agree(node4, ["port_initializing"] * 2)
    assert "sm start" not in str(status) and all(port["master_guid"] for port in status["sm"])
    assert "0 of 2" not in node4.out("rdmactl doctor --timeout 60", code=1)

    node3.run("rdmactl sm sweep")
    assert node4.rdmactl("wait")["ok"]


@pytest.mark.long
def test_each_port_has_its_own_opensm_conf(node3, node4, rails):
    first, second = ports(node3)
    assert codes(node3.rdmactl("sm status")) == ["subnet_prefix"]
    node3.write("/etc/opensm/opensm.conf.1", f"guid {second.guid}\nsubnet_prefix 0xfe80000000000001\n")
    node3.run("rdmactl sm stop")
    assert [port["guid"] for port in node3.rdmactl("sm start")["ports"]] == [second.guid]
    node4.wait_until(f"grep ^fe80:0000:0000:0001: {rails[1].sysfs}/gids/0")
    node3.write("/etc/opensm/opensm.conf", f"guid {first.guid}\n")
    reply = node3.rdmactl("sm start")
    assert [port["state"] for port in reply["ports"]] == ["master"] * 2 and reply["findings"] == []


def test_doctor_and_a_scan_name_the_link_that_loses_packets(node3, node4, rails):
    assert node4.rdmactl("fabric scan")["counts"] == {"switches": 0, "adapters": 4, "links": 2}
    rails[1].corrupt_every(20)
    cause = node4.rdmactl("doctor node3 --timeout 90", code=1)["findings"][0]
    assert (cause["code"], cause["where"]) == ("link_degraded", "path")
    assert f'"node3 {rails[1].device}" port 1' in cause["message"] and "port_rcv_errors +" in cause["message"]
    (finding,) = node4.rdmactl("fabric scan", code=1)["findings"]
    assert {end["name"] for end in finding["ends"]} == {f"{node} {rails[1].device}" for node in ("node3", "node4")}


@pytest.mark.long
def test_a_new_m_key_can_be_installed(node3, node4, rails):
    node3.run(f"rdmactl sm stop --port {ports(node3)[1].guid}")
    query = f"smpquery -C {rails[0].device} -t 300 -D portinfo 0 -y"
    for key, command in (("0x1111", "restart"), ("0x2222", "sweep"), ("0x3333", "restart")):
        node3.write("/etc/opensm/opensm.conf", f"m_key {key}\nm_key_protection_level 2\n")
        assert node3.rdmactl(f"sm {command}")["ports"][0]["state"] == "master"
        node4.wait_until(f"{query} {key} && ! {query} 0x9")


@pytest.mark.long
def test_a_scan_reads_counters_in_the_default_partition(node3, node4, rails):
    """Only the scanning port is in the partition at its index 0."""
    set_partitions(node3, "Default=0x7fff: ALL=full;", "own=0x5,indx0: SELF=full;")
    ours = ports(node3)[0]
    wait_for(lambda: ours.pkeys()[0] == 0x8005, "the new P_Key")
    assert not node3.ok(f"perfquery -C {ours.device} -t 200 {rails[0].lid} 1")
    assert node3.rdmactl(f"fabric scan --port {ours.name}")["findings"] == []
