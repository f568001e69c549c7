"""`rdmactl top` on real traffic, and on a real terminal."""

import json
import re

import pytest
from infiniband import start_fabric
from probing import start_soft_roce

# Runs top on a pseudo-terminal, does the steps that it is given, and reports what it saw.
TERMINAL = r"""
import fcntl, json, os, pty, select, signal, struct, subprocess, sys, termios

def resize(rows, columns):
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

def until(text):
    seen = ""
    while text not in seen:
        assert select.select([master], [], [], 60)[0], (text, seen)
        seen += os.read(master, 65536).decode()
    said.append(seen)

def is_restored():
    return termios.tcgetattr(slave) == before

master, slave = pty.openpty()
before, said = termios.tcgetattr(slave), []
resize(24, 80)
top = subprocess.Popen(
    ["rdmactl", "top", "--interval", "0.3"], stdin=slave, stdout=slave, env={**os.environ, "TERM": "xterm"},
    process_group=0)
until("Nothing uses")
assert not is_restored()
exec(sys.argv[1])
until("\033[?1049l")
print(json.dumps({"code": top.wait(60), "restored": is_restored(), "said": said}))
"""
JOB = "/sys/fs/cgroup/system.slice/slurmstepd.scope/job_4711/step_0/user/task_0"
SERVER = "exec ibv_rc_pingpong -g 1 -s 65536"


@pytest.fixture(scope="module")
def started(node1, node2):
    start_soft_roce(node1, node2, netdevs=("fab0", "fab1"))
    node1.write("/root/terminal.py", TERMINAL)


def on_terminal(guest, steps):
    return guest.run('python3 /root/terminal.py "$(cat)"', stdin=steps).json


def rows_drawn(text):
    """Those of the last whole frame."""
    frame = re.split(r"(?=\033\[1H)", text)[-1]
    return [re.sub(r"\033\[[\d;?]*[A-Za-z]", "", row) for row in re.split(r"\033\[\d+H\033\[K", frame)[1:]]


def test_without_a_device_it_loads_nothing(node1):
    assert node1.rdmactl("top --interval 0.1 --once")["ports"] == []
    assert "no RDMA port" in node1.out("rdmactl top | cat")
    node1.run("! grep ib_core /proc/modules")


def test_it_shows_the_busy_port_and_its_user(node1, node2, started):
    modes = node1.out("rdma statistic qp mode")
    flow = "ibv_rc_pingpong -d rxe_fab0 -g 1 -e -n 10000000 -s 4096"
    node2.spawn(flow)
    node2.wait_until("ss -ltn | grep -q :18515")
    job = node1.spawn(f"exec {flow} node2", user="alice")
    node1.wait_until("grep -qvx 0 /sys/class/infiniband/rxe_fab0/ports/1/hw_counters/rdma_recvs")
    reply = node1.rdmactl("top --once")
    busy, idle = reply["ports"]
    assert (busy["device"], idle["device"]) == ("rxe_fab0", "rxe_fab1")
    assert busy["tx_packets_per_second"] > 0 and busy["rx_packets_per_second"] > 0
    assert idle["tx_packets_per_second"] == 0
    assert busy["tx_bytes_per_second"] is None and busy["line_share"] is None
    assert busy["netdev_tx_bytes_per_second"] > 500 * busy["tx_packets_per_second"]
    (user,) = reply["users"]
    assert (user["pid"], user["user"], user["command"], user["device"]) == (job.pid, "alice", "ibv_rc_pingpong", "rxe_fab0")
    assert (user["qps"], user["registered_bytes"], user["unit"], user["job_id"]) == (1, 4096, job.unit, None)
    assert node1.out("rdma statistic qp mode") == modes


def test_it_names_jobs_and_containers_as_far_as_proc_does(node1, started):
    container = "/sys/fs/cgroup/system.slice/docker-" + "0123456789abcdef" * 4 + ".scope"
    pids = [node1.spawn(f"{SERVER} -p {port}").pid for port in (5001, 5002)]
    node1.wait_until("[[ $(ss -Hltn '( sport = 5001 or sport = 5002 )' | wc -l) -ge 2 ]]")
    for pid, group in zip(pids, (JOB, container)):
        node1.run(f"mkdir -p {group}; echo {pid} >{group}/cgroup.procs")
    users = {user["pid"]: (user["job_id"], user["container"]) for user in node1.rdmactl("top", user="alice")["users"]}
    assert users == {pids[0]: ("4711", None), pids[1]: (None, "0123456789ab")}

    node1.run("mount -o remount,hidepid=2 /proc")
    (hidden,) = node1.rdmactl("top", user="alice")["users"]
    assert (hidden["pid"], hidden["user"], hidden["command"], hidden["job_id"], hidden["qps"]) == (None, None, None, None, 2)
    assert len(node1.rdmactl("top")["users"]) == 2


def test_it_follows_the_terminal_and_the_devices(node1, started):
    seen = on_terminal(node1, """
resize(6, 40); top.send_signal(signal.SIGWINCH); until("and 2 more")
resize(24, 80); subprocess.run("rdma link del rxe_fab0; rdma link del rxe_fab1", shell=True); until("no RDMA port")
subprocess.run("rdma link add new type rxe netdev fab0", shell=True); until("new/1")
os.write(master, b"q")""")
    assert (seen["code"], seen["restored"]) == (0, True)
    large, small = (rows_drawn(text) for text in seen["said"][:2])
    assert [row.split()[0] for row in large[3:5]] == ["rxe_fab0/1", "rxe_fab1/1"] and max(map(len, large)) <= 80
    assert len(small) <= 6 and max(map(len, small)) == 40


def test_signals_give_the_terminal_back(node1, started):
    for number in (1, 2, 15):
        seen = on_terminal(node1, f"top.send_signal({number})")
        assert (seen["code"], seen["restored"]) == (-number, True)
    seen = on_terminal(node1, """
top.send_signal(signal.SIGTSTP); os.waitid(os.P_PID, top.pid, os.WSTOPPED); assert is_restored()
top.send_signal(signal.SIGCONT); until("\\033[?1049h"); os.write(master, b"q")""")
    assert (seen["code"], seen["restored"]) == (0, True)
    node1.wait_until("! pgrep -x rdmactl")


def test_a_pipe_gets_plain_text(node1, started):
    assert node1.out("rdmactl top | cat").count("PORT") == 1
    series = node1.out("rdmactl top --interval 0.1 | head -n 30")
    assert series.count("PORT") > 1 and "\033" not in series
    lines = node1.out("rdmactl top --interval 0.1 --json | head -n 2").splitlines()
    assert [len(json.loads(line)["ports"]) for line in lines] == [2, 2]


def test_infiniband_has_bytes_errors_and_kernel_users(node3, node4):
    (ours,), _ = start_fabric(node3, node4)
    node3.run("modprobe ib_ipoib")
    node3.run(f"ip link set {ours.ipoib_interface()} up")
    node4.spawn("ibv_rc_pingpong -e -n 10000000 -s 4096")
    node4.wait_until("ss -ltn | grep -q :18515")
    node3.spawn("ibv_rc_pingpong -e -n 10000000 -s 4096 node4-mgmt")
    node3.wait_until("rdma resource show qp | grep -q 'RC state RTS'")
    top = node3.spawn("rdmactl top --json --interval 1")
    node3.wait_until(f"test -s /run/{top.unit}.out")
    ours.add_to_counter("symbol_error", 7)
    node3.wait_until(f"grep -q '\"symbol_error\":7' /run/{top.unit}.out")
    reading = next(json.loads(line) for line in top.output().splitlines() if "symbol_error" in line)
    (port,) = reading["ports"]
    assert port["errors"] == 7 and port["line_share"] > 0
    # Each message is four packets of 1,024 bytes, and one that acknowledges them.
    assert 500 < port["tx_bytes_per_second"] / port["tx_packets_per_second"] < 1200
    assert any(user["kernel"] and user["qps"] > 0 and user["pid"] is None for user in reading["users"])
