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
