"""The readiness rules, on what a guest's kernel really reports."""

import cases
import pytest
from harness import wait_for
from probing import start_soft_roce
from stack_support import codes

# An emulated card has one lane of 2.5 GT/s, and its port claims far more.
BEHIND_A_PORT = (
    "-global", "ICH9-LPC.acpi-pci-hotplug-with-bridge-support=off",
    "-device", "intel-iommu",
    "-device", "pcie-root-port,id=slot1,chassis=1,addr=0x10,hotplug=off",
    "-device", "virtio-net-pci,id=card,bus=slot1,aer=on,speed=100000,duplex=full,mac=52:54:00:00:09:09,romfile=",
)  # fmt: skip
CARD = "0000:01:00.0"


@pytest.fixture(scope="module")
def started(node3, node4):
    start_soft_roce(node3, node4, netdevs=("fab0", "fab1"))
    node3.run("rdmactl memlock set unlimited")


def only_warning(case, guest, code):
    (finding,) = cases.diagnose(case, guest, code=0)["findings"]
    assert (finding["code"], finding["severity"]) == (code, "warning"), finding
    return finding


@pytest.mark.long
@pytest.mark.case
def test_rails_in_one_subnet(node3, started):
    node3.run("ip address flush dev fab1; ip address add 192.0.2.103/24 dev fab1")
    node3.run(only_warning("rails in one subnet", node3, "arp_flux")["remedy"])
    assert node3.rdmactl("doctor --timeout 60")["findings"] == []


@pytest.mark.case
def test_a_firmware_that_refuses_dcb_gets_no_command(node3, started):
    node3.run("modprobe softdcb; rdmactl config set ROCE_TCLASS=106 IGNORE_PORTS=fab1; rdmactl reload")
    node3.run("dcb app add dev fab0 dscp-prio 26:5; ! dcb pfc set dev fab0 prio-pfc 5:on")
    finding = only_warning("another vendor's firmware owns DCBX", node3, "qos_mismatch")
    assert finding["fix"] is None and "by DCBX" in finding["remedy"]


def test_probes_carry_the_traffic_class(node3, node4, started):
    node3.run("rdmactl config set ROCE_TCLASS 106")
    capture = node4.spawn("tcpdump -c 40 -nvi fab0 udp port 4791")
    node4.wait_until(f"grep -q listening /run/{capture.unit}.err")
    node3.run("rdmactl probe node4 -e -d rxe_fab0")
    packets = capture.wait().out
    assert packets.count("tos 0x6a") == 40
    assert f"> {node3.fab0}.4791" in packets and f"> {node4.fab0}.4791" in packets


@pytest.mark.case
def test_expect_mtu(node3, started):
    node3.run("rdmactl config set EXPECT_MTU 4200")
    findings = node3.rdmactl("status", code=1)["findings"]
    assert [finding["code"] for finding in findings] == ["mtu_mismatch"] * 2
    assert cases.diagnose("MTU below the expected", node3, code=1)["findings"] == findings
    node3.run("\n".join(finding["remedy"] for finding in findings))
    assert [port["mtu"] for port in node3.rdmactl("status -v")["details"]] == [4096, 4096]
    node3.run("ibv_devinfo -d rxe_fab0 | grep 'active_mtu:.*4096'")


@pytest.mark.long
@pytest.mark.case
def test_the_kernel_log_is_read_by_root_alone(node3, started):
    address = node3.rdmactl("status -v")["details"][0]["pci"]
    for line in ("Port module event: module 0, Cable unplugged", "device's health compromised - reached miss count"):
        node3.run("cat >/dev/kmsg", stdin=f"mlx5_core {address}: {line}\n")
    assert "health compromised" in only_warning("adapter fault in the kernel log", node3, "adapter_fault")["message"]
    checks = {check["name"]: check for check in node3.login("alice", "rdmactl doctor --timeout 60 --json").json["checks"]}
    assert checks["kernel log"]["verdict"] == "skipped" and "not checked" in checks["kernel log"]["detail"]


@pytest.mark.long
@pytest.mark.case
def test_flaps_are_remembered_across_a_restart(node3, started):
    node3.wait_until("grep -q rxe_fab1 /run/rdmactl/recorder/ports.json")
    for _ in range(3):
        for state, carrier in (("off", 0), ("on", 1)):
            node3.machine.monitor(f"set_link fab1 {state}")
            node3.wait_until(f"grep -qx {carrier} /sys/class/net/fab1/carrier")
    wait_for(lambda: "link_flapping" in codes(node3.rdmactl("status", code=None)), "the drops to be seen")
    node3.run("rdmactl stop; systemctl stop rdmactld; rm -r /run/rdmactl/recorder; rdmactl start; rdmactl wait")
    only_warning("flapped before a restart", node3, "link_flapping")


@pytest.mark.parametrize("options, mode", [("intel_iommu=on iommu=nopt", "DMA"), ("intel_iommu=on iommu=pt", "identity")])
@pytest.mark.long
@pytest.mark.case
def test_pcie_and_the_iommu(node4, options, mode):
    with node4.booted_with(f"pcie_ports=native {options}", BEHIND_A_PORT):
        netdev = node4.out(f"ls /sys/bus/pci/devices/{CARD}/virtio*/net")
        node4.run(f"""
            ip address add 10.9.0.4/24 dev {netdev}; ip link set {netdev} up
            rdmactl memlock set unlimited; rdmactl soft add {netdev}; rdmactl start; rdmactl wait""")
        (details,) = node4.rdmactl("status -v")["details"]
        assert (details["pci"], details["pcie_link"]) == (CARD, {"speed_gts": 2.5, "width": 1})
        assert details["iommu"].startswith(mode)
        assert "100 Gb/s" in only_warning(f"narrow PCIe, IOMMU {mode}", node4, "pcie_degraded")["message"]

        # The daemon may not read ACS, so root's own process does.
        (adapter,) = node4.rdmactl("baseline save")["baseline"]["profile"]["adapters"]
        assert adapter["traits"]["ACS redirect"] == "on" and node4.rdmactl("baseline show")["ok"]
        assert "ACS" in node4.rdmactl("baseline show", user="alice")["findings"][0]["message"]
        node4.run("setpci -s 00:10.0 ECAP_ACS+6.w=0")
        assert [one["to"] for one in node4.rdmactl("baseline show")["differences"]] == ["off"]
        node4.run("rdmactl baseline forget")

        # The port's higher maximum is no fault.
        node4.run(f"ethtool -s {netdev} speed 1000 duplex full autoneg off")
        assert node4.rdmactl("doctor --timeout 60")["findings"] == []
        # QEMU 7.2 passes on only uncorrected errors, and only as system errors.
        node4.run(f"setpci -s {CARD} COMMAND=100:100; setpci -s 00:10.0 COMMAND=100:100 BRIDGE_CONTROL=2:2")
        node4.machine.monitor("pcie_aer_inject_error card POISON_TLP", success="OK")
        node4.wait_until(f"grep -q 'TOTAL_ERR_NONFATAL 1' /sys/bus/pci/devices/{CARD}/aer_dev_nonfatal", timeout=30)
        assert CARD in only_warning(f"PCIe errors, IOMMU {mode}", node4, "pcie_errors")["message"]
