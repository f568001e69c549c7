"""QoS and the MTU from rdma.conf on the stock mlx5 driver. The stock dcb and ethtool are the judges."""

import pytest
from harness import wait_for
from mlx5 import start_adapters
from rails import KEYS, cm_class, lost, mtu, setup_steps


@pytest.fixture(scope="module")
def ports(node3):
    ports = start_adapters(node3, "eth", "eth")
    node3.run("rm /etc/systemd/networkd.conf.d/lab.conf; systemctl restart systemd-networkd; rdmactl enable")
    return ports


def qos(port):
    name = port.netdev
    return " ".join(port.guest.out(f"dcb pfc show dev {name} prio-pfc; dcb -N app show dev {name} dscp-prio; ethtool -a {name}").split())


def bounces(port):
    return int(port.guest.out(f"ethtool -S {port.netdev} | grep link_down_events").split()[-1])


def assert_set_up(port):
    assert "2:off 3:on 4:off" in qos(port) and " 26:3" in qos(port) and "RX: off TX: off" in qos(port)
    assert (mtu(port.guest, port.netdev), cm_class(port.guest, port.device)) == (9000, 106)
    assert port.guest.ok(f"ip rule | grep -q {port.ip}")


def test_one_reload_sets_up_and_a_second_bounces_nothing(node3, ports):
    before = [qos(port) for port in ports]
    first = bounces(ports[0])
    with node3.spawn("while :; do rdmactl healthcheck --timeout 60; done") as checks:
        node3.run(f"rdmactl config set {KEYS} && rdmactl reload")
        for port in ports:
            assert_set_up(port)
        assert node3.rdmactl("doctor --timeout 60")["findings"] == []
        counts = [bounces(port) for port in ports]
        assert setup_steps(node3.rdmactl("reload")) == [] and [bounces(port) for port in ports] == counts
        assert counts[0] > first
        # Our own bounces are no flap.
        node3.run("for priority in 4 none 3; do rdmactl config set ROCE_PFC $priority; rdmactl reload; done")
        assert checks.running(), checks.output()
    assert node3.rdmactl("status")["findings"] == []
    node3.run("for key in ROCE_PFC ROCE_MTU; do rdmactl config unset $key; done; rdmactl reload")
    assert [qos(port) for port in ports] == before and mtu(node3, ports[0].netdev) == 1500


def test_they_hold_after_a_restart_a_driver_reload_and_a_reboot(node3, ports):
    node3.run(f"rdmactl config set {KEYS} && rdmactl reload")
    for disturb in (
        lambda: node3.run("rdmactl restart"),
        lambda: node3.run("modprobe -r mlx5_ib mlx5_core; modprobe mlx5_core; udevadm settle"),
        node3.reboot,
    ):
        disturb()
        node3.run("rdmactl wait")
        for port in ports:
            assert_set_up(port)
    assert node3.rdmactl("healthcheck --timeout 60")["verdict"] == "healthy"


def test_a_firmware_that_puts_pfc_back_is_not_fought(node3, ports):
    port = ports[0]
    port.set("dcbx", "firmware 10")
    node3.run("rdmactl config set ROCE_TCLASS=106 ROCE_PFC=3")
    node3.wait_until(f"dcb pfc show dev {port.netdev} prio-pfc | grep -q 4:on")
    port.wait_for("ACTIVE")
    count = bounces(port)
    error = node3.rdmactl("reload", code=1)["error"]
    assert error["code"] == "setting_lost" and "most likely the adapter's firmware" in error["message"]
    assert bounces(port) == count + 3 and [one["port"] for one in lost(node3, "doctor --timeout 60", "alice")] == [port.name]
    assert node3.rdmactl("healthcheck --timeout 60")["ok"]

    # Now the driver knows who owns DCBX, so nothing is tried.
    node3.run(f"devlink dev reload pci/{port.address}; udevadm settle")
    port.wait_for("ACTIVE")
    count = bounces(port)
    assert "mlxconfig" in node3.rdmactl("reload", code=1)["error"]["remedy"] and bounces(port) == count


@pytest.mark.long
def test_networkd_is_named_as_the_owner_of_an_mtu(node3, ports):
    port = ports[1]
    node3.run(f"printf '[Link]\\nMTUBytes=2000\\n' >>/etc/systemd/network/20-{port.netdev}.network; networkctl reload")
    wait_for(lambda: mtu(node3, port.netdev) == 2000, "networkd's MTU")
    node3.run("rdmactl config set ROCE_MTU 9000; rdmactl reload", code=None)
    with node3.spawn(f"while :; do networkctl reconfigure {port.netdev}; sleep 3; done"):
        wait_for(lambda: f"systemd-networkd, with /etc/systemd/network/20-{port.netdev}" in str(lost(node3)), "the owner")
