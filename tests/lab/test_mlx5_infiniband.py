"""InfiniBand ports on the stock mlx5 driver."""

import re

import cases
import pytest
import views
from mlx5 import install_adapters, start_adapters
from stack_support import codes


@pytest.fixture(scope="module")
def four(node4):
    return start_adapters(node4, "ib", "ib", "eth", "eth")


@pytest.mark.case
def test_ethernet_does_not_stand_in_for_infiniband(node4, four):
    first, second = four[:2]
    first.set("cable", "out")
    first.wait_for("DOWN")
    assert node4.rdmactl("env")["ports"] == [second.name]

    second.set("cable", "dark")
    second.wait_for("DOWN")
    findings = cases.diagnose("mlx5 InfiniBand dead beside Ethernet", node4, code=1)["findings"]
    assert [(finding["code"], finding["severity"]) for finding in findings] == [("port_down", "error")] * 2
    assert "has no cable" in findings[0]["message"] and "Polling" in findings[1]["message"]
    assert views.errors(node4.rdmactl("healthcheck --timeout 60", code=1)) == ["port_down"] * 2
    assert node4.rdmactl("env", code=1)["ports"] == []


def test_the_remedy_enables_a_disabled_port(node4, four):
    port = four[1]
    node4.run(f"ibportstate -C {port.device} -P 1 -D 0 1 disable")
    port.wait_for("DOWN")
    command = re.search("`(.*?)`", node4.rdmactl("status", code=1)["findings"][0]["remedy"])[1]
    node4.run(command, user="alice", code=4)
    assert node4.run(f"{command} --dry-run --json").json["changed"]
    assert node4.out(f"cat {port.sysfs}/phys_state") == "3: Disabled"
    node4.run(command)
    port.wait_for("ACTIVE")
    assert not node4.run(f"{command} --json").json["changed"]
    assert node4.rdmactl(f"fabric enable {four[2].name}", code=1)["error"]["code"] == "not_infiniband"


def test_a_scan_counts_uncorrectable_blocks(node4, four):
    port = four[1]
    port.set("fec", "1 500000 0")
    assert node4.rdmactl("fabric scan")["findings"] == []
    port.set("fec", "1 500000 37")
    assert re.search(r"PortFECUncorrectableBlockCtr:\.*37\n", node4.out("perfquery --extended_speeds 3 1"))
    (finding,) = node4.rdmactl("fabric scan", code=1)["findings"]
    assert finding["code"] == "link_degraded" and "fec_uncorrectable_blocks +37 " in finding["message"]


def test_the_master_is_found_where_smps_do_not_go_by_lid(node4, four):
    node4.run("echo 0 >/sys/module/mlx5sim/parameters/smps_by_lid; ! sminfo -t 100")
    status = node4.rdmactl("status")
    assert status["findings"] == [] and [port["master_guid"] for port in status["sm"]] == ["0x0002c90300ff0000"] * 2


def test_the_second_half_of_a_socket_direct_card_is_left_alone(node4):
    half, whole = install_adapters(node4, "ib-nosmi", "ib")
    node4.run("rdmactl start; rdmactl memlock set unlimited")
    whole.wait_for("ACTIVE")
    half.wait_for("ACTIVE")
    assert [port["name"] for port in node4.rdmactl("sm status", code=3)["ports"]] == [whole.name]
    assert node4.rdmactl("doctor --timeout 60")["findings"] == []
    assert node4.rdmactl("fabric scan")["findings"] == []
    assert node4.rdmactl("fabric save")["changed"]
    assert whole.name in node4.rdmactl("sm start --dry-run")["actions"][0]
    error = node4.rdmactl(f"sm start --port {half.name}", code=1)["error"]
    assert error["code"] == "unsupported" and "Socket Direct" in error["remedy"]
    assert codes(node4.rdmactl("status")) == []
    assert node4.out("dmesg | grep -c 'Send SMP MADs is not allowed'") == "1"
