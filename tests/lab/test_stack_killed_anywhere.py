"""A restart of the host that has the only subnet manager, killed at each of its steps in turn."""

import itertools

import pytest

from killed_restart import LINK, assert_unfinished, host_state, kill_restart, set_up_only_manager

# test_stack_killed.py has the step at which there is most to lose.
pytestmark = pytest.mark.long


@pytest.fixture(scope="module", autouse=True)
def fabric(node3, node4):
    set_up_only_manager(node3, node4)


def test_the_repeat_ends_in_the_state_that_the_host_had(node3):
    before = host_state(node3)
    steps = []
    for number in itertools.count(1):
        step = kill_restart(node3, number)
        if not step:
            break
        print(number, step, flush=True)
        steps.append(step.split()[0])
        # The manager is the first thing to go.
        if "stop_sm" in steps:
            assert_unfinished(node3)
        assert node3.rdmactl("restart --force", timeout=400)["findings"] == [], step
        assert host_state(node3) == before, step
    assert {"hold", "stop_sm", "link_down", "unload", "load", "start_sm", "restore_link", "release"} <= set(steps)
    assert host_state(node3) == before


def test_start_also_mends_a_restart_that_is_killed_again_and_again(node3):
    before = host_state(node3)
    for step in ("unload ib_ipoib", f"restore_link {LINK}", "unload softib"):
        assert kill_restart(node3, step)
    assert node3.rdmactl("start", timeout=400)["findings"] == []
    assert host_state(node3) == before


def test_what_is_changed_after_the_kill_stays_changed(node3):
    assert kill_restart(node3, "release /run/modprobe.d/rdmactl-stopped.conf")
    node3.run("ip link delete storage")
    assert kill_restart(node3, "unload ib_ipoib")
    node3.run(f"ip address del 10.1.0.1/24 dev {LINK}; ip address add 10.77.0.1/24 dev {LINK}")
    node3.run(f"ip link set {LINK} mtu 1900")
    assert node3.rdmactl("restart --force", timeout=400)["findings"] == []
    (link,) = (one for one in node3.run("ip -json address show type ipoib").json if one)
    addresses = {one["local"] for one in link["addr_info"] if one["scope"] == "global"}
    assert (link["mtu"], addresses) == (1900, {"10.77.0.1", "fd00:1::1"})
    assert node3.rdmactl("sm status")["ports"][0]["state"] == "master"
