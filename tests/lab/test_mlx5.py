"""The whole product on a healthy host with the stock mlx5 drivers."""


import cases
import pytest
import views
from harness import in_parallel
from mlx5 import install_adapters, start_adapters
from stack_support import codes, modules, outcomes


@pytest.fixture(scope="module")
def eight(node3):
    return start_adapters(node3, *["ib"] * 4, *["eth"] * 4)


@pytest.fixture(scope="module")
def pair(node3, node4):
    """Two hosts with two RoCE rails, each a cable between them."""
    return in_parallel(lambda guest: start_adapters(guest, "eth", "eth", cables=("fab0", "fab1")), (node3, node4))


def names(guest):
    return {device["pci"]: device["name"] for device in guest.rdmactl("status", code=None)["devices"]}


@pytest.mark.case
def test_every_view_of_eight_functions(node3, eight):
    views.start_monitor(node3)
    status = views.agree(node3, [])
    rates = [port["rate_gbps"] for device in status["devices"] for port in device["ports"]]
    assert rates == [200] * 4 + [100] * 4
    assert {port["master_guid"] for port in status["sm"]} == {"0x0002c90300ff0000"}
    rows = {check["name"]: check for check in cases.diagnose("mlx5 healthy", node3, code=0)["checks"]}
    assert {rows[name]["verdict"] for name in ("cables", "PCIe", "QoS", "firmware", "kernel log")} == {"ok"}
    assert rows["loopback"]["detail"].startswith("8 paths")
    assert node3.login("alice", "rdmactl doctor --timeout 60 --json").json["findings"] == []
    assert node3.rdmactl("env")["ports"] == [function.name for function in eight[:4]]
    scan = node3.rdmactl("fabric scan")
    assert (scan["findings"], scan["counts"]["links"]) == ([], 4)
    assert node3.out("journalctl -qk -p warning -g mlx5_", code=None) == ""


def test_stop_start_and_restart_leave_ethernet_up(node3, eight):
    links = "cat /sys/class/net/enP*/{ifindex,carrier_changes}; ip -4 -brief address | grep ^enP"
    before, loaded = node3.out(links), modules(node3)
    node3.run("rdmactl baseline save")
    assert node3.rdmactl("restart")["findings"] == []
    assert modules(node3) == loaded

    assert outcomes(node3.rdmactl("stop"), "unload")["mlx5_ib"] == "done"
    assert modules(node3) == set() and node3.ok("test -d /sys/module/mlx5_core")
    assert "no_device" not in codes(node3.rdmactl("status", code=3))
    node3.run("rdmactl start")
    assert node3.rdmactl("wait")["findings"] == []
    assert node3.out(links) == before


@pytest.mark.long
def test_a_restart_keeps_the_names(node3, eight):
    """Without udev's rule the kernel numbers the devices, and would close the gap and undo the swap."""
    node3.run("ln -s /dev/null /etc/udev/rules.d/60-rdma-persistent-naming.rules; udevadm control --reload")
    wanted = ["mlx5_1", "mlx5_0", "mlx5_4", "mlx5_5", "mlx5_6", "mlx5_7", "mlx5_8", "storage0"]
    node3.run("".join(f"rdma dev set {function.device} name {name}\n" for function, name in zip(eight, wanted)))
    node3.run("rdmactl config set IGNORE_PORTS storage0")
    before = names(node3)
    reply = node3.rdmactl("restart")
    assert (outcomes(reply, "restore_names"), reply["findings"]) == ({"8 devices": "done"}, [])
    assert names(node3) == before and list(before.values()) == wanted
    assert node3.rdmactl("status")["devices"][-1]["ports"][0]["role"] == "ignored"


def test_it_starts_at_boot_with_opensm(node4):
    ib, eth = install_adapters(node4, "ib", "eth", options="switch_sm=0")
    ib.wait_for("INIT")
    node4.run("rdmactl start; rdmactl sm start; rdmactl sm enable")
    node4.reboot()
    assert node4.rdmactl("wait")["active_ports"] == [ib.name, eth.name]
    assert [port["state"] for port in node4.rdmactl("sm status")["ports"]] == ["master"]
    node4.run("rdmactl restart --force; rdmactl wait; sminfo | grep SMINFO_MASTER")


def test_probes_between_two_hosts(node3, node4, pair):
    ours, theirs = pair
    reply = node3.rdmactl("probe node4 -e --timeout 60", user="alice")
    assert [(path["local"]["address"], path["peer"]["address"], path["ok"]) for path in reply["paths"]] == [
        (one.ip, other.ip, True) for one, other in zip(ours, theirs)
    ]
    assert node3.rdmactl("doctor node4 --timeout 60")["findings"] == []
    assert node3.rdmactl("mesh 'node[3-4]' -e --timeout 60")["ok"]

    ours[1].set("cable", "dark")
    ours[1].wait_for("DOWN")
    (finding,) = node4.rdmactl("probe node3 -e --timeout 60", code=1)["findings"]
    assert (finding["code"], finding["where"], finding["port"]) == ("port_down", "peer", ours[1].name)


@pytest.mark.parametrize(
    "server, client",
    [("ibv_rc_pingpong", "rdmactl pingpong"), pytest.param("rdmactl pingpong", "ibv_rc_pingpong", marks=pytest.mark.long)],
)
def test_pingpong_with_the_stock_tool_shows_in_top(node3, node4, pair, server, client):
    device = pair[0][0].device
    options = f"-d {device} -g 3 -n 200 -c -e"
    job = node4.spawn(f"exec {server} {options}", user="alice")
    node4.wait_until("ss -Hltn sport 18515 | grep .")
    assert [(user["user"], user["device"]) for user in node4.rdmactl("top --once")["users"] if user["pid"]] == [
        ("alice", device)
    ]
    top = node4.spawn("exec rdmactl top --json --interval 0.5")
    node4.wait_until(f"test -s /run/{top.unit}.out")
    assert "200 iters in" in node3.out(f"{client} {options} node4")
    assert "200 iters in" in job.wait().out
    node4.wait_until(f"jq -se 'any(.[].ports[0]; .rx_bytes_per_second > 0)' /run/{top.unit}.out")


@pytest.mark.long
def test_the_acceptance_record_has_the_serial_numbers(node3, node4, pair):
    reply = node3.rdmactl("mesh 'node[3-4]' -e -n 5 --timeout 60 --duration 1s --html page.html", timeout=600)
    page = node3.read("page.html")
    for guest, host in zip((node3, node4), reply["acceptance"]["hosts"]):
        for function, rail in zip(pair[guest is node4], host["rails"], strict=True):
            (cable,) = rail["cables"]
            assert f"[SN] Serial number: {rail['adapter']['serial']}\n" in guest.run(f"lspci -vvs {function.address}").out
            assert f": {cable['serial']}" in guest.out(f"ethtool -m {function.netdev} | grep 'Vendor SN'")
            assert all(text and text in page for text in (rail["adapter"]["part"], rail["adapter"]["serial"], cable["part"], cable["serial"]))


def test_the_monitor_compare_and_a_baseline(node3, node4, pair):
    rail = pair[0][1]
    node3.run("rdmactl baseline save; rdmactl config set MONITOR_INTERVAL 2s; rdmactl config set MONITOR_PEERS node4")
    node4.run("rdmactl config set MONITOR_INTERVAL 2s")
    node3.wait_until("rdmactl status --json | jq -e '.monitor.peers[0].ok'")
    assert node3.rdmactl("compare 'node[3-4]' --timeout 60")["outliers"] == []

    rail.set("speed", "25G")
    node3.wait_until(f"grep -q '^25 ' {rail.sysfs}/rate && grep -q ACTIVE {rail.sysfs}/state")
    node3.run(f"dcb pfc set dev {pair[0][0].netdev} prio-pfc 3:on")
    pair[0][0].wait_for("ACTIVE")
    facts = {one["fact"] for one in node4.rdmactl("compare 'node[3-4]' --timeout 60", code=1)["outliers"]}
    assert facts == {f"{rail.device} rate", *(f"{pair[0][0].device} {fact}" for fact in ("PFC", "global pause"))}
    assert views.errors(node3.rdmactl("healthcheck --timeout 60", code=1)) == ["link_degraded"]
    node3.wait_until("journalctl -u rdmactld RDMACTL_CODE=link_degraded | grep 'runs at 25 Gb/s'")


@pytest.mark.long
def test_a_link_that_our_restart_takes_down_has_not_dropped(node3, node4, pair):
    """As bnxt_re does on Linux 6.1."""
    rail = pair[0][0]
    drops = "rdmactl metrics | awk '/^rdmactl_port_drops_total/ {print $2}' | xargs"
    bounce = f"{rail.setting('cable', 'dark')}; sleep 0.5; {rail.setting('cable', 'in')}"
    node3.run(f"rdmactl stop; {bounce}; rdmactl start; rdmactl wait")
    node3.wait_until("jq -e '[.recording.ports[].has_worked] == [true, true]' /run/rdmactl/recorder/recording.json")
    node3.wait_until(f"[[ $({drops}) == '0 0' ]]")
    node3.run(bounce)
    node3.wait_until(f"[[ $({drops}) == '1 0' ]]")
