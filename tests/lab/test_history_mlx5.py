"""The recorder, and the ports that it expects, on the real mlx5 driver."""

import pytest

from harness import wait_for
from history import clock, events, wait_for_event
from mlx5 import MODPROBE_CONF, start_adapters
from stack_support import codes


@pytest.fixture(scope="module")
def cards(node4):
    """Two InfiniBand rails, and an Ethernet one."""
    functions = start_adapters(node4, "ib", "ib", "eth", options="command_timeout=20000")
    node4.run("rdmactl enable")
    return functions


def cause(guest):
    finding = guest.rdmactl("healthcheck --timeout 60", code=1)["findings"][0]
    assert "IGNORE_PORTS" in finding["remedy"] and "baseline save" in finding["remedy"]
    return finding["code"], finding["port"]


def is_healthy(guest):
    return guest.rdmactl("healthcheck --timeout 60", code=None)["verdict"] == "healthy"


def test_a_rail_that_is_down_slow_or_gone_drains_until_that_is_accepted(node4, cards):
    _, ib, eth = cards
    eth.set("speed", "25G")
    assert "25 Gb/s in place of 100" in wait_for_event(node4, "link_degraded")["message"]
    assert cause(node4) == ("link_degraded", eth.name)
    assert node4.rdmactl("env")["left_out"] == [eth.name]
    node4.run("rdmactl baseline forget")
    assert is_healthy(node4)

    pulled = clock(node4, ib.setting("cable", "out"))
    assert cause(node4) == ("port_down", ib.name)
    (event,) = events(node4, "port_down", f"--port {ib.device}")
    assert abs(event["began"] - pulled) < 2 and event["ended"] is None
    ib.set("cable", "in")
    wait_for(lambda: is_healthy(node4), "the rail to return")

    node4.run(f"echo 1 >/sys/bus/pci/devices/{ib.address}/remove")
    assert wait_for_event(node4, "no_device")["port"] == ib.name
    assert cause(node4) == ("no_device", ib.name)
    assert node4.rdmactl("env")["left_out"] == [ib.name]
    assert f'rdmactl_port_dropped{{device="{ib.device}",port="1"}} 1' in node4.out("rdmactl metrics")
    node4.run("rdmactl baseline save")
    assert is_healthy(node4)


def test_the_subnet_the_counters_and_the_kernel_log_are_recorded(node4, cards):
    first, ib, eth = cards
    node4.wait_until("jq -e '[.ports[].membership] | map(select(.)) | length == 2' /run/rdmactl/recorder/state.json")
    ib.set("lid", "7 9")
    ib.set("pkey", "1 8005")
    ib.set("count", "symbol_error 3")
    ib.set("count", "port_xmit_wait 1000")
    eth.set("count", "rx_pause_ctrl_phy 50")
    eth.set("count", "np_ecn_marked_roce_packets 40")
    eth.set("count", "tx_pause_storm_error_events 1")
    first.set("health", "8")
    wanted = {
        ("lid_changed", ib.name): "LID 7 in place of 3",
        ("master_changed", ib.name): "LID 9 in place of 1",
        ("pkeys_changed", ib.name): "gained the P_Key 0x8005",
        ("link_degraded", ib.name): "symbol_error +3",
        ("pauses", ib.name): "port_xmit_wait +1000",
        ("pauses", eth.name): "rx_pause_ctrl_phy +50",
        ("congestion", eth.name): "np_ecn_marked_roce_packets +40",
        ("pause_storm", eth.name): "tx_pause_storm_error_events +1",
        ("adapter_fault", first.name): "had a firmware fault: mlx5_core",
    }

    def missing():
        seen = events(node4)
        return {
            key: text
            for key, text in wanted.items()
            if not any((one["code"], one["port"]) == key and text in one["message"] for one in seen)
        }

    try:
        wait_for(lambda: not missing(), "every event")
    finally:
        assert missing() == {}
    # The kernel's log is not for everybody.
    assert "mlx5_core" not in str(events(node4, "adapter_fault", user="alice"))
    metrics = node4.out("rdmactl metrics", user="alice")
    for series in (
        f'pauses_total{{device="{eth.device}",port="1",counter="netdev_rx_pause_ctrl_phy"}} 50',
        f'congestion_marks_total{{device="{eth.device}",port="1",counter="np_ecn_marked_roce_packets"}} 40',
        f'pauses_total{{device="{ib.device}",port="1",counter="port_xmit_wait"}} 1000',
    ):
        assert f"rdmactl_port_{series}\n" in metrics


@pytest.mark.long
def test_tuning_an_interface_is_no_flap_and_a_loose_cable_is(node4, cards):
    eth = cards[2]

    def drops():
        return sum(one["count"] for one in events(node4, "port_down") if one["ended"] is not None)

    node4.run(f"for size in 256 512 1024 2048; do ethtool -G {eth.netdev} rx $size; done")
    tuned = wait_for(drops, "the carrier to have gone")
    assert is_healthy(node4)
    for _ in range(3):
        eth.set("cable", "dark")
        eth.wait_for("DOWN")
        eth.set("cable", "in")
        eth.wait_for("ACTIVE")
    wait_for(lambda: "link_flapping" in codes(node4.rdmactl("status", code=None)), "the flap")
    assert tuned >= 1 and "3 times" in node4.rdmactl("status", code=1)["findings"][0]["message"]


def test_stuck_firmware_hides_no_other_port(node4, cards):
    stuck, ib, _ = cards
    stuck.set("firmware", "stuck")
    assert wait_for_event(node4, "firmware_stuck")["port"] == stuck.name
    pulled = clock(node4, ib.setting("cable", "dark"))
    event = wait_for_event(node4, "port_down")
    assert event["port"] == ib.name and abs(event["began"] - pulled) < 4
    assert int(node4.out("ps -C rdmactld -o stat= | grep -c ^D || true")) <= 1
    stuck.set("firmware", "running")
    wait_for_event(node4, "firmware_stuck", ended=True)


def test_our_restart_is_no_drop_and_the_recorder_holds_no_module(node4, cards):
    node4.run("rdmactl restart")
    assert node4.rdmactl("healthcheck --timeout 60")["ok"]
    node4.run("rdmactl wait")
    wait_for(lambda: is_healthy(node4), "the links to return")
    assert {one["code"] for one in events(node4)} == {"changed"}
    node4.run("modprobe -r mlx5_ib")
    wait_for(lambda: len(events(node4, "no_device")) == 3, "the devices to be missed")


def test_after_a_reboot_a_replaced_card_passes_and_a_missing_one_drains(node4, cards):
    """The cards come back with other GUIDs, and one fewer."""
    node4.run(f"sed -i 's/ib,ib,eth/ib,ib/; s/host=4/host=9/' {MODPROBE_CONF}")
    node4.reboot()
    for card in cards[:2]:
        card.wait_for("ACTIVE")
    (finding,) = [one for one in node4.rdmactl("status", code=1)["findings"] if one["severity"] == "error"]
    assert (finding["code"], finding["port"]) == ("no_device", cards[2].name)
    assert node4.rdmactl("healthcheck --timeout 6")["verdict"] == "undecided"
    # Three minutes later it can no longer be training.
    node4.run("systemctl stop rdmactld.socket rdmactld.service")  # its clock is not in the namespace
    later = "unshare --time --fork --boottime 200 rdmactl healthcheck --timeout 60 --json"
    assert codes(node4.run(later, code=1).json)[0] == "no_device"
    node4.run("systemctl start rdmactld.socket")
    node4.run(f"rdmactl config set IGNORE_PORTS {cards[2].address}")
    assert is_healthy(node4)
