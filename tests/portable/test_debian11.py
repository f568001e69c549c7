"""The main job from the portable package, on the oldest system that the lab can boot."""

from probing import start_soft_roce
from stack_support import HOLD_DEVICE, codes, modules


def test_the_main_job(node5, node3):
    assert node5.out("stat -fc %T /sys/fs/cgroup/rdma") == "cgroupfs"
    assert node5.rdmactl("status", code=3)["state"] == "stopped"
    start_soft_roce(node5, node3)
    # Services of this age get 64 KiB.
    assert codes(node5.rdmactl("probe node3", user="alice", code=1)) == ["memlock_low"]
    for guest, peer in ((node5, "node3"), (node3, "node5")):
        guest.run("rdmactl memlock set unlimited")
        assert guest.login("alice", f"rdmactl probe {peer} -e --timeout 60 --json").json["ok"]
        assert guest.rdmactl(f"doctor {peer} --timeout 60")["findings"] == []
    assert node5.login("alice", "ulimit -l").out == "unlimited\n"
    assert node5.rdmactl("env ucx")["variables"]["UCX_NET_DEVICES"] == "rxe_fab0:1"
    node5.run("rdmactl healthcheck; rdmactl snapshot | rdmactl doctor --from -")

    with node5.spawn(HOLD_DEVICE, user="alice") as job:
        node5.wait_until(f"test -e /proc/{job.pid}/fd/3")
        (blocker,) = node5.rdmactl("stop", code=1)["blockers"]
        assert job.unit in blocker["message"]
    node5.run("rdmactl stop")
    assert modules(node5) == set()

    node5.run("rdmactl enable")
    node5.reboot()
    node5.run("rdmactl wait")
    assert node3.rdmactl("probe node5 -e --timeout 60")["ok"]


def test_cgroup_v1(node5):
    start_soft_roce(node5)
    node5.run("rdmactl memlock set unlimited")
    job = "/sys/fs/cgroup/freezer/slurm/uid_1000/job_77/step_0"
    server = node5.spawn("exec ibv_rc_pingpong -g 1")
    node5.wait_until("ss -ltn | grep -q :18515")
    node5.run(f"mkdir -p {job}; echo {server.pid} >{job}/cgroup.procs")
    (user,) = node5.rdmactl("top")["users"]
    assert (user["job_id"], user["unit"], user["qps"]) == ("77", server.unit, 1)

    limited = "cd /sys/fs/cgroup/rdma; mkdir job; echo 'rxe_fab0 hca_object=3' >job/rdma.max; echo $$ >job/cgroup.procs"
    assert codes(node5.run(f"{limited}; rdmactl doctor --json", code=1).json) == ["cgroup_limit"]


def test_an_interface_that_appears_gets_its_device(node5):
    start_soft_roce(node5)
    node5.run("rdmactl config set SOFT_ROCE 'fab0 late0'; ip link add late0 up type dummy")
    node5.wait_until("test -e /sys/class/infiniband/rxe_late0")


def test_the_units_work_without_the_settings_that_systemd_239_lacks(node5):
    newer = "Type=exec|(LogRateLimit.*|OOMPolicy|Protect(Proc|KernelLogs|Hostname|Clock)|PrivateIPC|RestrictSUIDSGID)=.*"
    node5.run(f"sed -Ei '/^({newer})$/d' /usr/lib/systemd/system/rdmactl*.service")
    node5.run("systemctl daemon-reload; systemctl try-restart rdmactld")
    start_soft_roce(node5)
    assert node5.rdmactl("probe localhost -e --timeout 60")["ok"]
