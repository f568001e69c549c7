"""Real UCX, Open MPI and libfabric programs run on the settings of `rdmactl env`."""

import pytest
from harness import in_parallel
from probing import firewall, start_soft_roce
from stack_support import codes

SENT = "cat /sys/class/infiniband/rxe_fab0/ports/1/hw_counters/sent_pkts"


@pytest.fixture(scope="module", autouse=True)
def beside_a_dead_device(node1, node2):
    """It comes first, both by name and by age, and is active but leads nowhere."""
    dead = "modprobe rdma_rxe; ip link add dead0 up type dummy; rdma link add a_dead type rxe netdev dead0"
    in_parallel(lambda guest: guest.run(dead), (node1, node2))
    start_soft_roce(node1, node2)
    node1.run("rdmactl memlock set unlimited")


def packets_sent_by(node1, node2, library, server, client, port):
    settings = f'ulimit -l unlimited; eval "$(rdmactl env {library})"\n'
    before = [int(guest.out(SENT)) for guest in (node1, node2)]
    if server:
        node2.spawn(settings + server)
        node2.wait_until(f"ss -ltn | grep -q :{port}")
    node1.run(settings + client, timeout=300)
    return min(int(guest.out(SENT)) - start for guest, start in zip((node1, node2), before))


def test_ucx_runs_over_rdma(node1, node2):
    client = "ucx_perftest node2-mgmt -t tag_lat -n 200 -w 10"
    assert packets_sent_by(node1, node2, "ucx", "ucx_perftest", client, 13337) >= 200


def test_open_mpi_runs_over_rdma(node1, node2):
    job = (
        "mpirun --allow-run-as-root --host node1,node2 -x UCX_NET_DEVICES -x UCX_UD_VERBS_ETH_DGID_CHECK "
        "NPopenmpi -n 50 -l 64 -u 64 -p 0 -o /tmp/np.out"
    )
    assert packets_sent_by(node1, node2, "openmpi", None, job, None) >= 100


def test_libfabric_runs_over_rdma(node1, node2):
    command = "fi_pingpong -e msg -I 100 -S 64"
    assert packets_sent_by(node1, node2, "libfabric", command, f"{command} node2-mgmt", 47592) >= 100


def test_it_keeps_the_ports_that_are_healthy_and_reach_the_peer(node1, node2):
    def devices(options=""):
        return node1.rdmactl(f"env {options}", user="alice")["variables"]["UCX_NET_DEVICES"]

    start_soft_roce(node1, node2, netdevs=("fab1",))
    assert devices() == devices("ucx --peer node2") == "rxe_fab0:1,rxe_fab1:1"
    with firewall(node2, "input", "iifname fab1 udp dport 4791 drop"):
        assert devices("ucx --peer node2") == "rxe_fab0:1"
    node1.run("rdmactl config set IGNORE_PORTS fab0; rdmactl config set ROCE_TCLASS 106")
    variables = node1.rdmactl("env nccl")["variables"]
    assert (variables["NCCL_IB_HCA"], variables["NCCL_IB_TC"]) == ("=rxe_fab1:1", "106")
    assert all(name.startswith("NCCL_") for name in variables)

    node1.run("ip link set fab1 down")
    said = node1.run("rdmactl env", code=1)
    assert said.out == "" and "port_down" in said.err


def test_any_name_is_safe_to_eval(node1):
    name = "x'$(touch${IFS}owned)`id`;\"*"
    node1.run('rdma dev set rxe_fab0 name "$(cat)"', stdin=name)
    assert node1.out('eval "$(rdmactl env)"; test ! -e owned; echo "$UCX_NET_DEVICES"') == f"{name}:1"


def test_doctor_checks_the_callers_variables(node1):
    def warnings(variables):
        reply = node1.login("alice", f"{variables} rdmactl doctor --json").json
        assert set(codes(reply)) <= {"job_setting"}
        return [finding["message"] for finding in reply["findings"]]

    wrong = "NCCL_IB_HCA=mlx5 NCCL_IB_GID_INDEX=0 UCX_NET_DEVICES=a_dead:1,rxe_fab0:1 UCX_IB_GID_INDEX=9 FI_VERBS_IFACE=mgmt0"
    missing, dead, empty, interface = warnings(wrong)
    assert "mlx5" in missing and "no IP address" in dead and "empty" in empty and "mgmt0" in interface
    assert warnings(f'export {wrong}; eval "$(rdmactl env)";') == []
