"""What stop and start make of the kernel's RDMA settings, and of an adapter that has no driver."""

from stack_support import outcomes, start_stacks

CONFIGFS = "/sys/kernel/config/rdma_cm"


def test_rdma_cm_defaults_outlast_a_restart(each_debian):
    node = each_debian
    start_stacks(node)
    directory = f"{CONFIGFS}/rxe_fab0"
    tos = f"{directory}/ports/1/default_roce_tos"
    node.run(f"mkdir {directory}; echo 106 >{tos}")

    (blocker,) = node.rdmactl("stop", code=1)["blockers"]
    assert (blocker["kind"], blocker["remedy"]) == ("configfs", f"rmdir {directory}")
    assert outcomes(node.rdmactl("restart --force"), "unload")["rdma_cm"] == "done"
    assert node.out(f"cat {tos}") == "106"

    # The value stays in force without its directory.
    node.run(blocker["remedy"])
    with node.spawn("exec strace -f -e trace=mkdir,mkdirat -p $(systemctl show --value -p MainPID rdmactld)") as trace:
        node.wait_until(f"grep -q attached /run/{trace.unit}.err")
        node.run("rdmactl restart --dry-run")
        assert CONFIGFS not in node.read(f"/run/{trace.unit}.err")
    assert outcomes(node.rdmactl("restart"), "restore_defaults") == {"rxe_fab0": "done"}
    assert node.out(f"ls {CONFIGFS}; mkdir {directory}; cat {tos}") == "106"


def test_devices_stay_exclusive_to_their_namespace(node1):
    # The kernel takes this only while there is no other namespace, and start must not need that.
    node1.run("modprobe ib_core; rdma system set netns exclusive")
    start_stacks(node1)
    node1.run("ip netns add tenant; rdmactl restart --strict; rdmactl stop; rdmactl start --strict")
    assert "netns exclusive" in node1.out("rdma system")

    node1.run("rdmactl stop; modprobe ib_core")
    (finding,) = node1.rdmactl("start")["findings"]
    assert finding["code"] == "not_restored" and "exclusive" in finding["message"]


def test_an_adapter_without_its_driver_is_not_taken_for_no_adapter(node1):
    # fab1's function loses its driver, and an alias says that it is one for bnxt_en.
    function = node1.out("basename $(realpath /sys/class/net/fab1/device/..)")
    modalias = node1.out(f"cat /sys/bus/pci/devices/{function}/modalias")
    node1.write("/etc/modprobe.d/site.conf", f"blacklist bnxt_en\nalias {modalias} bnxt_en\n")
    node1.run(f"echo {function} >/sys/bus/pci/drivers/virtio-pci/unbind; rdmactl start")

    def cause(command):
        reply = node1.rdmactl(command, code=1)
        assert not any("soft add" in finding["remedy"] for finding in reply["findings"]), command
        assert "bnxt_en" in reply["findings"][0]["message"], reply["findings"]
        return reply["findings"][0]

    assert cause("status")["code"] == cause("doctor")["code"] == "module_blocked"

    # Once it may load, the driver turns the function down.
    node1.run(cause("status")["remedy"])
    for command in ("status", "doctor"):
        assert f"has not taken the adapter {function}" in cause(command)["message"]

    node1.run("rdmactl stop; test -e /sys/module/bnxt_en")
