"""The lab's own promise: no test sees what another did, and each finds its own set-up."""

import pytest


@pytest.fixture(scope="module")
def prepared(node1):
    node1.run("echo set-up >>/root/trace")


def leave_trace(guest):
    return guest.out("echo test >>/root/trace; cat /root/trace").split()


@pytest.mark.parametrize("turn", [1, 2])
def test_starts_from_its_set_up(node1, prepared, turn):
    assert leave_trace(node1) == ["set-up", "test"]


@pytest.mark.parametrize("turn", [1, 2])
def test_starts_without_the_set_up_of_others(node1, turn):
    assert leave_trace(node1) == ["test"]


@pytest.mark.parametrize("turn", [1, 2])
def test_frames_that_another_test_sent_never_arrive(node1, node2, turn):
    assert node2.out("nstat -asz UdpNoPorts | awk '/Udp/ { print $2 }'") == "0"
    mac = node2.out("cat /sys/class/net/fab0/address")
    node2.pause()
    node1.run(f"ip neighbour replace {node2.fab0} lladdr {mac} dev fab0")
    node1.run("for i in $(seq 50); do echo late >/dev/udp/node2/9; done")
