"""doctor on a simulated InfiniBand fabric."""

from harness import wait_for
from ibsim import GUID, Fabric


def test_no_subnet_manager_and_a_hung_one(node3):
    fabric = Fabric(node3)
    fabric.reset()
    node3.run("rdmactl memlock set unlimited; rdmactl start")
    cause = node3.rdmactl("doctor", code=1)["findings"][0]
    assert cause["code"] == "no_subnet_manager"
    node3.run(cause["remedy"])
    assert node3.rdmactl("status")["sm"][0]["master_guid"] == GUID["ours"]

    node3.run("systemctl kill --signal=STOP 'rdmactl-opensm@*'")
    cause = node3.rdmactl("doctor --timeout 60", code=1)["findings"][0]
    assert cause["code"] == "no_subnet_manager" and "looks active" in cause["message"] and cause["where"] == "fabric"


def test_a_port_in_init_finds_the_manager_behind_the_switches(node3):
    fabric = Fabric(node3)
    fabric.reset()
    node3.run("rdmactl start")
    fabric.start_plain("low", 5, "master", options="sweep_interval 0\nsweep_on_trap FALSE\n")
    fabric.console('Unlink "ours"')
    fabric.console('ReLink "ours"')
    wait_for(lambda: node3.rdmactl("status", code=None)["devices"][0]["ports"][0]["state"] == "init", "Init")
    cause = node3.rdmactl("status", code=1)["findings"][0]
    assert cause["code"] == "port_initializing" and GUID["low"] in cause["message"]
