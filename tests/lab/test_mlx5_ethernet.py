"""Cables and QoS of RoCE ports on the stock mlx5 driver. The stock ethtool and dcb are the judges."""

import re

import cases
import pytest
import views
from history import wait_until_remembered
from mlx5 import start_adapters
from stack_support import codes


@pytest.fixture(scope="module")
def port(node3):
    return start_adapters(node3, "eth", "eth")[0]


def only_finding(guest, code, exit=0, case=None):
    reply = cases.diagnose(case, guest, code=exit) if case else guest.rdmactl("doctor --timeout 60", code=exit)
    (finding,) = reply["findings"]
    assert finding["code"] == code, finding
    return finding


def is_quiet(guest):
    return guest.rdmactl("doctor --timeout 60")["findings"] == []


def test_each_kind_of_module_reads_as_ethtool_reads_it(node3, port):
    port.set("rx_power", "0 321")
    port.set("temperature", "53")
    for module, lanes in (("qsfp28", 4), ("sfp28", 1), ("qsfp-dd", 4), ("copper", 0)):
        port.set("module", module)
        stock = node3.out(f"ethtool -m {port.netdev}")

        def field(name):
            return re.findall(rf"^\s*{name}[^:\n]*: (.*)$", stock, re.M)

        def dbm(name):
            return [float(re.search(r"(\S+) dBm", text)[1]) for text in field(name)[:lanes]]

        status = node3.rdmactl("status -v", user="alice")
        cable = status["devices"][0]["ports"][0]["cable"]
        assert [[cable["vendor"]], [cable["part"]], [cable["serial"]]] == [field(f"Vendor {n}") for n in ("name", "PN", "SN")]
        assert [lane["rx_dbm"] for lane in cable["lanes"]] == dbm("(?:Rcvr|Receiver) signal"), stock
        assert [lane["tx_dbm"] for lane in cable["lanes"]] == dbm("(?:Transmit avg optical power|Laser output power  )"), stock
        assert status["findings"] == []
        if lanes:
            assert cable["temperature_c"] == float(field("Module temperature  ")[0].split()[0]) == 53
            assert [cable["rx_limits"]["low_alarm"]] == dbm("Laser rx power low alarm threshold"), stock
    assert f"serial number {cable['serial']}" in node3.out("rdmactl status -v")
    assert cable["serial"] in node3.out("rdmactl snapshot --timeout 60 | rdmactl status -v --from -")
    assert cable["serial"] not in node3.out("rdmactl snapshot --timeout 60 --redact")


@pytest.mark.case
@pytest.mark.long
def test_a_module_outside_its_own_limits(node3, port):
    port.set("rx_power", "1 30")
    port.set("rx_power", "3 0")  # a lane that the link does not use
    port.set("temperature", "72")
    assert node3.ok(f"ethtool -m {port.netdev} | grep 'rx power low alarm *(Chan 2).*On'")
    finding = only_finding(node3, "optics_degraded", case="mlx5 weak light and heat")
    assert (finding["port"], finding["severity"]) == (port.name, "warning")
    assert finding["message"].endswith(
        "it is at 72.0 °C, above its warning level of 70.0 °C; lane 2 receives -15.2 dBm, below its alarm level of -13.3 dBm"
    )
    assert node3.rdmactl("status -v")["findings"] == [finding]
    views.start_monitor(node3)
    node3.wait_until("journalctl -u rdmactld RDMACTL_CODE=optics_degraded | grep 'lane 2'")


@pytest.mark.case
def test_why_a_link_is_down(node3, port):
    """networkd takes the address away with the carrier, so only the port's past shows that it is in use."""
    for name, fault, mended, stock, ours in (
        ("cable", "out", "in", "No cable", "has no cable"),
        ("cable", "dark", "in", "No partner detected", "nothing answers at its far end"),
        ("temperature", "90", "40", "Overheat", "overheated"),
    ):
        port.set(name, fault)
        node3.wait_until(f"! ip -4 address show {port.netdev} | grep -q inet")
        assert stock in node3.out(f"ethtool {port.netdev} | grep 'Link detected'")
        node3.run("rdmactl status", code=1)
        node3.run("rdmactl baseline forget")  # as if it had never worked
        (finding,) = node3.rdmactl("status", user="alice")["findings"]
        assert finding["code"] == "port_down" and ours in finding["message"]
        assert cases.diagnose(f"mlx5 link down {name} {fault}", node3, code=0)["findings"][0] == finding
        port.set(name, mended)
        node3.wait_until(f"ip -4 address show {port.netdev} | grep -q inet")
        wait_until_remembered(node3, 2)
    assert node3.out("dmesg | grep -c mcia", code=None) == "0"


@pytest.mark.case
@pytest.mark.long
def test_only_uncorrectable_blocks_convict_the_cable(node3, port):
    port.set("fec", "0 0 5")  # long ago
    with port.keep_adding("fec", "2 100000 0"):
        assert is_quiet(node3)
    with port.keep_adding("fec", "2 1000 50"), port.keep_adding("count", "rx_crc_errors_phy 50"):
        assert re.search(r"uncorrectable_blocks: [1-9]", node3.out(f"ethtool -I --show-fec {port.netdev}"))
        finding = only_finding(node3, "link_degraded", exit=1)
        assert "fec_uncorrectable_blocks +" in finding["message"] and "rx_crc_errors +" in finding["message"]
        assert views.errors(node3.rdmactl("healthcheck --timeout 60", code=1)) == ["link_degraded"]
        rising = node3.rdmactl("top --once")["ports"][0]["rising"]
        assert set(rising) == {"netdev_fec_uncorrectable_blocks", "netdev_rx_crc_errors_phy"}
    node3.run("rdmactl baseline forget")
    assert is_quiet(node3)
    cases.diagnose("mlx5 old errors", node3, code=0)


def test_frames_that_came_damaged_drain_nothing(node3, port):
    with port.keep_adding("count", "rx_crc_errors_phy 50"):
        assert only_finding(node3, "link_degraded", exit=1)["where"] == "path"
        assert node3.rdmactl("healthcheck --timeout 60")["ok"]


@pytest.mark.parametrize(
    "counter, code, total",
    [("tx_pause_storm_error_events", "pause_storm", "pauses"), ("rx_pci_signal_integrity", "pcie_errors", "errors")],
)
@pytest.mark.long
def test_the_adapters_own_counts(node3, port, counter, code, total):
    with port.keep_adding("count", f"{counter} 100"):
        assert f"{counter} +" in only_finding(node3, code)["message"]
        assert node3.rdmactl("top --once")["ports"][0][total] > 0
        views.start_monitor(node3)
        node3.wait_until(f"journalctl -u rdmactld RDMACTL_CODE={code} | grep {counter}")


def test_a_slow_pcie_link_is_not_blamed_on_the_slot(node3, port):
    port.set("pcie", "gen3 x8")
    finding = only_finding(node3, "pcie_degraded")
    assert "supports 16 GT/s x16" in finding["message"] and finding["remedy"].startswith("Reseat")


@pytest.mark.case
def test_the_audit_follows_the_class_to_pfc(node3, port):
    node3.run("rdmactl config set ROCE_TCLASS=106 IGNORE_PORTS=roceP1p2s0; rdmactl reload")
    node3.run(f"ethtool -A {port.netdev} rx off tx off; dcb app add dev {port.netdev} dscp-prio 26:5")
    drops = f"ethtool -S {port.netdev} | grep link_down_events"
    before = node3.out(drops)
    node3.run(f"dcb pfc set dev {port.netdev} prio-pfc 3:on")
    assert node3.out(drops) != before
    node3.run("rdmactl wait")
    finding = only_finding(node3, "qos_mismatch", case="class without PFC")
    assert "class 106 is DSCP 26, which has priority 5, but PFC is on only for priority 3" in finding["message"]
    assert "takes the link down" in finding["remedy"]
    node3.run(f"dcb app replace dev {port.netdev} dscp-prio 26:3")
    assert is_quiet(node3)
    assert "PFC on priority 3, trusts DSCP" in node3.out("rdmactl status -v", user="alice")

    node3.run(f"rdmactl config set ROCE_PORTS roceP1p2s0; rdmactl reload; mkdir /sys/kernel/config/rdma_cm/{port.device}")
    assert "ROCE_PORTS" in only_finding(node3, "qos_mismatch", case="rdma_cm without the class")["remedy"]
    node3.run("rdmactl config unset ROCE_PORTS; rdmactl reload")
    assert is_quiet(node3)


def test_a_firmware_that_owns_dcbx_gets_no_command(node3, port):
    port.set("dcbx", "firmware 08")
    node3.run(f"rdmactl config set IGNORE_PORTS roceP1p2s0; devlink dev reload pci/{port.address}")
    node3.run("udevadm settle; rdmactl wait")
    assert "host" not in node3.out(f"dcb dcbx show dev {port.netdev}")
    finding = only_finding(node3, "qos_mismatch")
    assert finding["fix"] is None and "by DCBX" in finding["remedy"]


@pytest.mark.long
def test_neither_pfc_nor_ecn(node3, port):
    node3.run(f"rdmactl config set IGNORE_PORTS roceP1p2s0; ethtool -A {port.netdev} rx off tx off; rdmactl wait")
    assert is_quiet(node3) and "ECN not reported" in node3.out("rdmactl status -v")
    port.set("count", "rp_cnp_ignored 9")
    assert "neither PFC nor ECN" in only_finding(node3, "qos_mismatch")["message"]
    port.set("count", "rp_cnp_handled 1")
    assert codes(node3.rdmactl("doctor --timeout 60")) == []
