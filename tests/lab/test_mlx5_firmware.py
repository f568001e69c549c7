"""Adapters that the stock mlx5 driver has given up, and firmware that does not answer it."""

import cases
import pytest
import views
from harness import wait_for
from mlx5 import start_adapters
from stack_support import codes, snapshot

# The driver's own workers do not count.
BLOCKED = "ps -e -o stat=,user=,comm= | awk '/^D/ && /rdmactl/ { print $2 }'"


@pytest.fixture(scope="module")
def four(node4):
    return start_adapters(node4, "ib", "ib", "eth", "eth")


def give_up(function):
    """The driver recovers from one fatal error, and not from a second within a minute."""
    for outcome in ("health recovery succeeded", "Driver is in error state"):
        function.set("health", "1 fatal")
        function.guest.wait_until(f"dmesg | grep -q '{function.address}.*{outcome}'")
    function.guest.wait_until(f"! test -e /sys/bus/pci/devices/{function.address}/infiniband")


def only_error(reply):
    (error,) = [finding for finding in reply["findings"] if finding["severity"] == "error"]
    return error


def mend(guest, finding):
    guest.run(finding["fix"]["command"])
    guest.wait_until("udevadm settle; rdmactl status --json | jq -e '.findings == [] and (.devices | length) == 4'")


@pytest.mark.case
@pytest.mark.parametrize("index", [1, pytest.param(3, marks=pytest.mark.long)])
def test_an_adapter_that_the_driver_has_given_up(node4, four, index):
    dead = four[index]
    give_up(dead)
    assert node4.ok(f"devlink health show pci/{dead.address} reporter fw_fatal | grep 'state error'")
    error = only_error(node4.rdmactl("healthcheck --timeout 60", code=1))
    assert (error["code"], error["where"]) == ("no_device", "local")
    assert dead.address in error["message"] and "fw_fatal" in error["message"]
    assert only_error(node4.rdmactl("status", code=1, user="alice")) == error
    assert only_error(node4.login("alice", "rdmactl doctor --timeout 60 --json", code=1).json) == error
    doctor = cases.diagnose(f"mlx5 {dead.kind} given up", node4, code=1)
    assert doctor["findings"][0] == error and "Driver is in error state" in doctor["findings"][-1]["message"]

    node4.run(f"rdmactl config set IGNORE_PORTS {dead.address}; rdmactl status; rdmactl config unset IGNORE_PORTS")
    assert codes(node4.rdmactl("restart")) == ["no_device"]
    mend(node4, error)


def test_a_function_that_its_driver_has_let_go(node4, four):
    node4.run(f"rdmactl baseline save; echo {four[1].address} >/sys/bus/pci/drivers/mlx5_core/unbind")
    node4.run("echo mlx5_core.rdma.3 >/sys/bus/auxiliary/drivers/mlx5_ib.rdma/unbind")
    findings = node4.rdmactl("status", code=1)["findings"]
    assert [finding["code"] for finding in findings] == ["no_device"] * 2
    assert four[3].address in findings[0]["message"] and four[1].address in findings[1]["message"]
    node4.run(findings[0]["fix"]["command"])
    mend(node4, findings[1])


def test_a_function_without_a_device_on_purpose_can_be_accepted(node4, four):
    for function in (four[1], four[3]):
        handle = f"pci/{function.address}"
        node4.run(f"devlink dev param set {handle} name enable_rdma value false cmode driverinit")
        node4.run(f"devlink dev reload {handle}")
    assert codes(node4.rdmactl("status", code=1)) == ["no_device"] * 2, "they have worked"
    node4.run("rdmactl baseline forget")
    status = node4.rdmactl("status")
    assert (status["findings"], len(status["devices"])) == ([], 2)


@pytest.mark.case
def test_one_stuck_firmware_costs_only_its_own_adapter(node4, four):
    stuck, good = four[:2]
    node4.run(f"rdmactl baseline save; {stuck.setting('firmware', 'stuck')}")
    error = only_error(node4.rdmactl("healthcheck --timeout 60", code=1))
    assert (error["code"], error["port"]) == ("firmware_stuck", stuck.name) and stuck.address in error["message"]

    status = node4.rdmactl("status -v", code=1, user="alice")
    assert status["findings"] == [error]
    assert [device["ports"][0]["state"] for device in status["devices"]] == ["unknown", "active", "active", "active"]
    assert only_error(cases.diagnose("mlx5 firmware stuck", node4, code=1)) == error
    assert node4.rdmactl("env")["ports"] == [good.name]
    probe = node4.rdmactl(f"probe --loopback -e -d {good.device} --timeout 60")
    assert [path["ok"] for path in probe["paths"]] == [True]
    top = node4.rdmactl("top --once")
    assert codes(top) == ["firmware_stuck"] and top["ports"][1]["tx_bytes_per_second"] == 0
    assert len(node4.out(BLOCKED).split()) <= 1

    stuck.set("firmware", "running")
    node4.wait_until(f"[[ -z $({BLOCKED}) ]]")
    assert node4.rdmactl("healthcheck --timeout 60")["verdict"] == "healthy"


def test_changes_refuse_a_stuck_firmware_and_a_scan_goes_round_it(node4, four):
    stuck = four[0]
    stuck.set("firmware", "stuck")
    before = snapshot(node4)
    for command in ("stop --force", "restart", "stop --dry-run", f"sm start --port {four[1].name}"):
        error = node4.rdmactl(command, code=1)["error"]
        assert error["code"] == "firmware_stuck" and stuck.device in error["message"], command
    assert snapshot(node4) == before
    scan = node4.rdmactl("fabric scan", code=1)
    assert scan["complete"] and sorted(codes(scan)) == ["firmware_stuck", "node_silent"]
    node4.run("rdmactl start; rdmactl config set SRP_LOAD yes")
    assert node4.rdmactl("reload", code=1)["error"]["code"] == "firmware_stuck"
    assert len(node4.out(BLOCKED).split()) <= 1


def test_another_program_that_hangs_in_ethtool_hides_nothing(node4, four):
    """It holds the lock of all network settings meanwhile."""
    stuck = four[2]
    stuck.set("firmware", "stuck")
    node4.spawn(f"ethtool -S {stuck.netdev}")
    node4.wait_until("ps -C ethtool -o stat= | grep -q D")
    error = only_error(node4.rdmactl("healthcheck --timeout 60", code=1))
    assert (error["code"], error["port"]) == ("firmware_stuck", stuck.name)
    stuck.set("firmware", "running")


def test_a_user_cannot_make_an_adapter_look_stuck(node4, four):
    """She locks root's range of the file, and then blocks as a pending read does."""
    script = f"""
import fcntl, os
file = open("/sys/class/infiniband/{four[0].device}/uevent")
fcntl.lockf(file, fcntl.LOCK_SH, 1, 1)
os.mkfifo("fifo")
os.posix_spawn("/bin/true", ["true"], {{}}, file_actions=[(os.POSIX_SPAWN_OPEN, 9, "fifo", os.O_RDONLY, 0)])"""
    node4.write("/tmp/pretend.py", script)
    job = node4.spawn("cd; exec python3 /tmp/pretend.py", user="alice")
    node4.wait_until(f"ps -p {job.pid} -o stat= | grep -q D")
    assert node4.rdmactl("status")["findings"] == []


@pytest.mark.long
def test_a_driver_that_times_out_quickly(node3):
    stuck, _ = start_adapters(node3, "ib", "eth", options="command_timeout=1000")
    views.start_monitor(node3)
    stuck.set("firmware", "stuck")
    assert only_error(node3.rdmactl("healthcheck --timeout 60", code=1))["code"] == "firmware_stuck"
    doctor = node3.rdmactl("doctor --timeout 60", code=1)
    assert codes(doctor) == ["firmware_stuck", "adapter_fault"] and "timeout" in doctor["findings"][1]["message"]
    wait_for(lambda: views.summary_of_monitor(node3) == [("error", "firmware_stuck")], "the monitor")
