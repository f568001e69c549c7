"""What is particular to InfiniBand in probe and pingpong."""

import re

import pytest

import preload
from infiniband import set_partitions, start_fabric
from probing import RESPONDER, cause, healthy, server

QUICK = "--events --iters 10"
# With this, a program's port is one that requires a GRH.
VF = f"env LD_PRELOAD={preload.REQUIRE_GRH}"


@pytest.fixture(scope="module", autouse=True)
def fabric(node3, node4):
    (ours,), (theirs,) = start_fabric(node3, node4)
    preload.install(preload.REQUIRE_GRH, node3, node4)
    return ours, theirs


def test_a_loss_names_the_errors_of_the_receiving_port(node3, node4, fabric):
    node3.run("rdmactl config set IB_SL 3")
    fabric[1].corrupt_every(50)
    loss = cause(node3, f"node4 {QUICK} --timeout 60", "packet_loss", "path")
    assert re.search(r"outbound.*the peer's port counted .*port_rcv_errors \+\d+.*service level was 3$", loss["message"])
    assert "cable" in loss["remedy"] and "PFC" not in loss["remedy"]


def test_both_ends_use_a_grh_if_either_requires_one(node3, node4):
    node3.run(f"{VF} rdmactl probe node4 {QUICK} --timeout 60", user="alice")
    node4.write(f"/run/systemd/system/{RESPONDER}.d/vf.conf", f"[Service]\nEnvironment=LD_PRELOAD={preload.REQUIRE_GRH}\n")
    node4.run(f"systemctl daemon-reload; systemctl restart {RESPONDER}")
    healthy(node3, f"node4 {QUICK}")
    node4.run(f"grep -q require-grh /proc/$(systemctl show --value -p MainPID {RESPONDER})/maps")


def test_pingpong_sends_a_gid_if_its_port_requires_a_grh(node3, node4):
    ours, stock = f"rdmactl pingpong {QUICK}", f"ibv_rc_pingpong {QUICK}"
    for at_server, client in (
        (ours, f"{VF} {ours}"),
        (f"{stock} -g 0", f"{VF} {ours}"),
        (f"{VF} {ours}", f"{stock} -g 0"),
    ):
        with server(node4, at_server) as process:
            assert node3.out(f"{client} node4").count("GID fe80::") == 2
            assert process.wait(60) == 0
    # The stock handshake cannot ask for a GID.
    with server(node4, f"{VF} {ours}") as process:
        assert not node3.ok(f"{stock} node4")
        assert "Start the other end with -g" in process.communicate(timeout=60)[0]


def test_only_a_bandwidth_test_moves_to_the_adapter_and_relaxes_ordering(node3, node4, fabric):
    """The kernels report the flags of each memory region, and the result of each move."""
    relaxed_ordering = 1 << 20
    for port in fabric:
        port.guest.run(f"""
            echo 0 >/sys/class/infiniband/{port.device}/device/numa_node
            cd /sys/kernel/tracing
            echo 'p:register rxe_reg_user_mr access=$arg5:u32' >kprobe_events
            echo 1 | tee events/kprobes/register/enable events/syscalls/sys_exit_sched_setaffinity/enable""")
    for options, tuned in (("", False), ("--bandwidth", True)):
        healthy(node3, f"node4 {QUICK} {options}")
        for guest in (node3, node4):
            trace = guest.out("cat /sys/kernel/tracing/trace; : >/sys/kernel/tracing/trace")
            before, access = re.search(r"(.*?)access=(\d+)", trace, re.S).groups()
            assert bool(int(access) & relaxed_ordering) == tuned, trace
            assert ("sys_sched_setaffinity -> 0x0" in before) == tuned, trace


def test_rdma_cm_is_tried_in_the_partition_that_was_named(node3, node4, fabric):
    set_partitions(node3, "Default=0x7fff, ipoib: ALL=full;", "tenant=0x0010, ipoib: ALL=full;")
    for number, port in enumerate(fabric, 1):
        port.guest.run("modprobe ib_ipoib")
        parent = port.ipoib_interface()
        port.guest.run(f"""
            ip link add link {parent} name tenant type ipoib pkey 0x8010
            ip address add 10.1.0.{number}/24 dev {parent}; ip link set {parent} up
            ip address add 10.16.0.{number}/24 dev tenant; ip link set tenant up""")
    for address in ("10.1.0.2", "10.16.0.2"):
        node3.wait_until(f"ping -c 1 -W 2 {address}")

    def reached_at(options):
        return healthy(node3, f"node4 {QUICK} --rdma-cm {options}")["paths"][0]["rdma_cm_address"]

    assert (reached_at(""), reached_at("--pkey 0x8010")) == ("10.1.0.2", "10.16.0.2")
    node4.run("ip link set tenant down")
    fault = cause(node3, f"node4 {QUICK} --rdma-cm --pkey 0x8010 --timeout 60", "ipoib_down", "peer")
    node4.run(fault["remedy"])
    node3.wait_until("ping -c 1 -W 2 10.16.0.2")
    assert reached_at("--pkey 0x8010") == "10.16.0.2"
