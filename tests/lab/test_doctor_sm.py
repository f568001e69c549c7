"""doctor on a simulated InfiniBand fabric."""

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
    assert cause["code"] == "no_subnet_manager" and "looks active" in cause["message"]
