"""A restart of the host that has the only subnet manager, killed where it has most to lose."""

from killed_restart import assert_unfinished, host_state, kill_restart, set_up_only_manager


def test_a_restart_that_is_killed_without_ib_umad_is_repeated(node3, node4):
    set_up_only_manager(node3, node4)
    before = host_state(node3)
    # The port is still there, but nothing can ask it whether it had a manager.
    assert kill_restart(node3, "unload softib")
    assert_unfinished(node3)
    assert not node3.ok("cat /run/rdmactl/saved.json", user="alice")
    assert node3.rdmactl("restart --force --strict", timeout=400)["findings"] == []
    assert host_state(node3) == before
