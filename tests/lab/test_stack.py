"""start, stop and their relatives, on one host."""

import json

import pytest
from stack_support import CONF, CORE, HOLD_DEVICE, codes, modules, outcomes, snapshot, start_stacks


@pytest.fixture(scope="module")
def started(node1):
    node1.run(f"dmesg --clear; : >{CONF}")
    start_stacks(node1)


@pytest.fixture
def node(node1, started):
    """A started stack with nothing but fab0, whose kernel must not complain during the test."""
    yield node1
    complaint = node1.out("dmesg | grep -A25 -E 'WARNING:|BUG:'", code=None)
    assert not complaint, complaint


def states(guest):
    """What the CLI and systemd each say."""
    status = guest.rdmactl("status", code=None)["state"]
    return status, guest.out("systemctl is-active rdmactl", code=None)


def test_stop_straight_after_the_first_start_stays_stopped(each_debian):
    guest = each_debian
    guest.run("rdmactl soft add fab0; rdmactl start; rdmactl stop")
    guest.run(
        "udevadm trigger --action=add --subsystem-match=net --settle\n"
        "systemctl restart systemd-modules-load; systemctl start rdma-hw.target\n"
        "! rdma link; ! ibv_devices | grep rxe"
    )
    assert "held down" in guest.run("rdmactl status", code=3).out
    assert modules(guest) == set()
    guest.run("rdmactl start; rdmactl probe localhost")


def test_dry_runs_change_nothing(node):
    before = snapshot(node)
    assert outcomes(node.rdmactl("stop --dry-run"), "unload")["ib_core"] == "planned"
    assert outcomes(node.rdmactl("restart --dry-run"), "add_device") == {"rxe_fab0": "planned"}
    assert outcomes(node.rdmactl("soft add fab1 --dry-run"), "add_device") == {"rxe_fab1": "planned"}
    assert outcomes(node.rdmactl("soft remove fab0 --dry-run"), "remove_device") == {"rxe_fab0": "planned"}
    assert snapshot(node) == before


def test_systemctl_agrees_with_the_cli(node):
    node.run("systemctl stop rdmactl")
    assert states(node) == ("stopped", "inactive")
    node.run("systemctl start rdmactl")
    assert states(node) == ("running", "active")
    node.run(f"echo SRP_LOAD=yes >>{CONF}; systemctl reload rdmactl")
    assert "ib_srp" in modules(node)
    with node.spawn(HOLD_DEVICE) as job:
        node.wait_until(f"test -e /proc/{job.pid}/fd/3")
        node.run("systemctl stop rdmactl", code=1)
        node.wait_until("systemctl is-active rdmactl")
        assert states(node) == ("running", "active")
    node.run("rdmactl stop")
    assert states(node) == ("stopped", "inactive")


def test_force_ends_holders_in_any_namespace(node):
    hidden = "exec unshare --mount --net --pid --fork --kill-child sh -c " + (
        "'mount -t tmpfs x /mnt; cp -a /dev/infiniband/rdma_cm /mnt/n; exec sleep infinity 3<>/mnt/n'"
    )
    with node.spawn(f"trap '' TERM; {HOLD_DEVICE}") as stubborn, node.spawn(hidden) as contained:
        node.wait_until("test $(rdmactl stop --dry-run --json | jq '.blockers | length') = 2")
        assert stubborn.pid in [b["pid"] for b in node.rdmactl("soft remove fab0", code=1)["blockers"]]
        reply = node.rdmactl("stop --force")
        assert list(outcomes(reply, "end_process").values()) == ["done", "done"]
        assert stubborn.wait(code=9) and contained.wait(code=None)
    assert modules(node) == set()


def test_force_ends_a_users_unit_whatever_its_name(node):
    node.run("systemctl start user@$(id -u alice)")
    run = "XDG_RUNTIME_DIR=/run/user/$UID systemd-run --user --unit"
    for unit in ("rdmactl-x", "rdmactl-opensm@x", "rdmactl-responder"):
        node.run(f"{run} {unit} sh -c '{HOLD_DEVICE}'", user="alice")
    node.wait_until("test $(pgrep -c -u alice -x sleep) = 3")
    assert [blocker["kind"] for blocker in node.rdmactl("stop", code=1)["blockers"]] == ["process"] * 3
    assert list(outcomes(node.rdmactl("stop --force"), "end_process").values()) == ["done"] * 3
    assert modules(node) == set()


def test_the_responder_takes_up_rdma_cm_whenever_that_comes(node):
    node.run("rdmactl stop; echo 'blacklist rdma_ucm' >/etc/modprobe.d/site.conf")
    node.run("rdmactl start; rdmactl probe localhost -e -n 1; test ! -e /dev/infiniband/rdma_cm")
    node.run("rm /etc/modprobe.d/site.conf; rdmactl start; rdmactl probe localhost -e -n 1 --rdma-cm")
    assert "device_hidden" not in codes(node.rdmactl("doctor", code=None))


def test_helpers_are_paused_and_resumed(node):
    # iwpmd runs only while a unit wants it, and ibacm itself only on InfiniBand.
    active = "systemctl is-active ibacm.socket iwpmd srp_daemon"
    with node.spawn("exec sleep infinity", properties=("Wants=iwpmd.service", "After=iwpmd.service")):
        node.run("systemctl start ibacm.socket srp_daemon")
        assert node.out(active).split() == ["active"] * 3
        node.run("rdmactl stop")
        assert node.out(active, code=3).split() == ["inactive"] * 3
        assert modules(node) == set()
        node.run("rdmactl stop; rdmactl start")
        assert node.out(active).split() == ["active"] * 3


def test_a_failed_step_is_rolled_back(node):
    # A descriptor in flight on a socket pins rdma_ucm, and no process shows it.
    pin = (
        "import os, signal, socket; a, b = socket.socketpair()\n"
        "fd = os.open('/dev/infiniband/rdma_cm', os.O_RDWR); socket.send_fds(a, [b'x'], [fd])\n"
        "os.close(fd); print('pinned', flush=True); signal.pause()"
    )
    node.run("modprobe ib_srp; systemctl start ibacm.socket")
    with node.spawn(f'exec python3 -c "{pin}"') as job:
        node.wait_until(f"grep pinned /run/{job.unit}.out")
        before = snapshot(node)
        reply = node.rdmactl("stop", code=1)
        assert reply["error"]["code"] == "module_in_use"
        unloads = outcomes(reply, "unload")
        assert [unloads[name] for name in ("ib_srp", "rdma_ucm", "ib_core")] == ["undone", "failed", "skipped"]
        assert snapshot(node) == before
    node.run("systemctl stop ibacm.socket; rdmactl probe localhost")


def test_a_foreign_module_blocks_even_force(node):
    node.run("modprobe 9pnet_rdma")
    before = snapshot(node)
    (blocker,) = node.rdmactl("stop --force", code=1)["blockers"]
    assert blocker["kind"] == "module" and "9pnet_rdma" in blocker["message"]
    assert snapshot(node) == before
    node.run("rdmactl config set EXTRA_MODULES '9pnet-rdma virtio_net'")
    reply = node.rdmactl("stop")
    assert outcomes(reply, "unload")["virtio_net"] == "kept"
    assert modules(node) == set()


def test_restart_brings_back_what_was_there(node):
    node.run("modprobe ib_isert; rdma link add byhand type rxe netdev fab1; rdmactl soft add fab0 --iwarp")
    before = modules(node), node.out("ls /sys/class/infiniband")
    assert outcomes(node.rdmactl("restart"), "unload")["ib_core"] == "done"
    assert (modules(node), node.out("ls /sys/class/infiniband")) == before
    node.run("rdmactl soft remove fab1; rdmactl soft remove fab0 --iwarp")
    assert node.out("ls /sys/class/infiniband") == "rxe_fab0"


def test_a_stack_that_is_already_up_is_adopted(node):
    node.run("rdmactl stop; rm /run/modprobe.d/*; modprobe rdma_rxe; rdma link add mine type rxe netdev fab0")
    assert not node.rdmactl("status")["started"]
    assert outcomes(node.rdmactl("start"), "add_device") == {"mine": "unchanged"}
    node.run("rdmactl stop")


def test_an_interface_that_appears_later_gets_its_device(node):
    node.run("rdmactl config set SOFT_ROCE 'fab0 late0'; rdmactl config set EXPECT_PORTS rxe_late0/1")
    assert outcomes(node.rdmactl("start"), "add_device")["rxe_late0"] == "waiting"
    assert set(codes(node.rdmactl("wait --timeout 0.2", code=1))) == {"no_device"}
    with node.spawn("exec rdmactl status --watch --json") as watch, node.spawn("rdmactl wait") as waiting:
        node.wait_until(f"test -s /run/{watch.unit}.out")
        node.run("ip link add late0 type dummy; ip address add 10.9.9.1/24 dev late0; ip link set late0 up")
        assert "rxe_late0/1" in waiting.wait().out
        node.wait_until(f"grep '\"running\"' /run/{watch.unit}.out")
        assert json.loads(watch.output().splitlines()[0])["state"] == "degraded"


def test_reload_unloads_what_is_turned_off_and_start_does_not(node):
    node.run(f"modprobe ib_iser; printf 'ISER_LOAD=no\\nRESPONDER_PORT=18600\\n' >>{CONF}; rdmactl start")
    assert "ib_iser" in modules(node)
    assert outcomes(node.rdmactl("reload"), "unload") == {"ib_iser": "done"}
    assert ":18600" in node.out("ss -ltn") and ":18514" not in node.out("ss -ltn")
    node.run("rdmactl probe localhost; rdmactl config set RESPONDER no; rdmactl reload")
    assert ":18600" not in node.out("ss -ltn")


def test_modprobe_d_is_honoured(node):
    node.run("rdmactl stop")
    node.write("/etc/modprobe.d/site.conf", "options ib_srp cmd_sg_entries=17\nblacklist ib_iser\n")
    node.run(f"printf 'SRP_LOAD=yes\\nISER_LOAD=yes\\n' >>{CONF}")
    reply = node.rdmactl("start")
    assert outcomes(reply, "load")["ib_iser"] == "denied"
    assert "/etc/modprobe.d/site.conf:2" in reply["findings"][0]["message"]
    assert node.out("cat /sys/module/ib_srp/parameters/cmd_sg_entries") == "17"

    node.write("/etc/modprobe.d/site.conf", "install rdma_rxe /bin/false\n")
    assert "nothing was stopped" in node.run("rdmactl restart", code=1).err
    node.run("rdmactl stop")
    assert node.rdmactl("start", code=1)["error"]["code"] == "module_blocked"
    node.run("rm /etc/modprobe.d/site.conf; rdmactl config set EXTRA_MODULES no_such_module")
    assert node.rdmactl("start", code=5)["error"]["code"] == "module_missing"


def test_a_red_hat_file_as_windows_saves_it(node):
    keys = ("IPOIB", "SRP", "SRPT", "ISER", "ISERT", "RDS", "XPRTRDMA", "NVME", "NVMET")
    text = "\ufeffSOFT_ROCE = 'fab0'\r\n" + "".join(f"export {key}_LOAD=Yes # on\r\n" for key in keys)
    node.write(CONF, text + "SVCRDMA_LOAD=no\r\nTECH_PREVIEW_LOAD=no")
    assert codes(node.rdmactl("start")) == ["obsolete_key"]
    wanted = {"ib_ipoib", "ib_srp", "ib_srpt", "ib_iser", "ib_isert", "rds_rdma", "rpcrdma", "nvme_rdma"}
    assert CORE | wanted | {"nvmet_rdma"} <= modules(node)
    node.run("rdmactl stop")
    assert modules(node) == set()


def test_a_broken_line_is_named_and_never_executed(node):
    node.run(f"echo 'IPOIB_LOAD=$(touch /run/executed)' >>{CONF}")
    for command, code in (("start", 0), ("restart", 0), ("reload --strict", 1), ("config check", 6)):
        said = node.run(f"rdmactl {command}", code=code)
        assert f"{CONF}:2" in said.out + said.err
    node.run("rdmactl status; rdmactl stop; rdmactl config set ipoib_load off; rdmactl config check")
    assert node.read(CONF) == "SOFT_ROCE=fab0\nIPOIB_LOAD=no\n"
    assert not node.ok("test -e /run/executed")


@pytest.mark.parametrize("following, state", [("start", "running"), ("stop", "stopped")])
def test_the_next_command_converges_after_a_kill_in_mid_change(node, following, state):
    # The stop waits for this holder, which is when the daemon dies.
    with node.spawn(f"trap '' TERM; {HOLD_DEVICE}") as holder:
        node.wait_until(f"test -e /proc/{holder.pid}/fd/3")
        node.run("systemctl start srp_daemon")
        stop = node.spawn("rdmactl stop --force")
        node.run(
            "while systemctl -q is-active rdmactl-responder.socket; do :; done\n"
            "systemctl kill --kill-whom=main --signal=KILL rdmactld"
        )
        assert "repeating the command is safe" in stop.wait(code=1).err
        node.run(f"kill -KILL {holder.pid}")
    node.run(f"rdmactl {following}")
    assert states(node) == (state, "active" if following == "start" else "inactive")
    node.run("rdmactl start; systemctl is-active srp_daemon")


def test_ten_concurrent_starts_and_stops(node):
    calls = "for i in 1 2 3 4 5; do for verb in start stop; do rdmactl $verb >/dev/null & pids+=($!); done; done"
    node.run(f'{calls}\nfor pid in "${{pids[@]}}"; do wait $pid; done', timeout=300)
    assert states(node) in (("running", "active"), ("stopped", "inactive"))
    start_stacks(node)
    node.run("rdmactl probe localhost")
