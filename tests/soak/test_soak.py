"""./run soak: many cycles, probes and kills, and then a search for anything that leaked; and
many health checks on a node that is healthy and hard pressed."""

import random

from harness import in_parallel
from probing import CALLER, wait_until_responder_is_idle
from slurm import start_slurm
from stack_support import CONF, HAS_NO_WORKER, start_stacks

CYCLES, PROBES, KILLS, CHECKS = 100, 2000, 50, 200
UNITS = ("rdmactld", "rdmactl-responder")
VICTIMS = {
    "daemon": "$(systemctl show --value -p MainPID rdmactld)",
    "worker": "$(pgrep -P $(systemctl show --value -p MainPID rdmactld))",
    "responder": "$(cat /sys/fs/cgroup/system.slice/rdmactl-responder.service/cgroup.procs)",
}


def footprint(guest):
    """For each unit: processes, descriptors and pinned memory. Then the device's resources."""
    lines = []
    for unit in UNITS:
        procs = f"/sys/fs/cgroup/system.slice/{unit}.service/cgroup.procs"
        lines.append(f"for pid in $(cat {procs}); do ls /proc/$pid/fd | wc -l; grep VmPin /proc/$pid/status; done")
    return guest.out("\n".join([*lines, "rdma resource | cut -d: -f2-"]))


def resident_kib(guest):
    return int(guest.out(f"awk '/VmRSS/ {{ print $2 }}' /proc/{VICTIMS['daemon']}/status"))


def settle(guests):
    for guest in guests:
        guest.run("rdmactl start; rdmactl probe localhost; udevadm settle")
        guest.wait_until(HAS_NO_WORKER)
        wait_until_responder_is_idle(guest)


def test_soak(node1, node2):
    guests = (node1, node2)
    start_stacks(*guests)
    settle(guests)
    before = [footprint(guest) for guest in guests]
    conf = node1.read(CONF)

    def cycle(guest):
        guest.run(f"for i in $(seq {CYCLES // 2}); do rdmactl stop; rdmactl start; done >/dev/null", timeout=3600)

    def probe(guest):
        peer = node2 if guest is node1 else node1
        command = f"rdmactl probe -e -n 5 --timeout 60 {f'{peer.name} {peer.mgmt0} {peer.fab0} {peer.fab1}'}"
        guest.run(f"for i in $(seq {PROBES // 8}); do {command} >/run/last || {{ cat /run/last; exit 1; }}; done", timeout=7200)

    in_parallel(cycle, guests)
    print(f"{CYCLES} start and stop cycles", flush=True)
    in_parallel(probe, guests)
    print(f"{PROBES} probes", flush=True)
    # Measured now as well, because the kills give each unit a fresh process.
    settle(guests)
    assert [footprint(guest) for guest in guests] == before
    resident = [resident_kib(guest) for guest in guests]

    chance = random.Random(1)
    load = "rdmactl start; rdmactl probe -e localhost; rdmactl config set SM_PRIORITY $((RANDOM % 16)); rdmactl restart"
    with node1.spawn(f"set +e; while :; do {load}; done"):
        for _ in range(KILLS):
            victim = VICTIMS[chance.choice(sorted(VICTIMS))]
            node1.run(
                f"sleep {chance.random():.2f}\n"
                f'until pids={victim} && [[ $pids =~ ^[1-9] ]] && kill -KILL $pids; do sleep 0.05; done 2>/dev/null'
            )
    print(f"{KILLS} kills", flush=True)

    settle(guests)
    assert [footprint(guest) for guest in guests] == before
    node1.run("rdmactl config check; jq . /run/rdmactl/stack.json; rdmactl probe node2")
    assert node1.read(CONF).rpartition("SM_PRIORITY=")[0] == conf
    for guest in guests:
        assert guest.out("dmesg | grep -E 'WARNING:|BUG:|segfault|blocked for'", code=1) == ""
    resident += [resident_kib(guest) for guest in guests]
    print(f"The daemon's resident memory was at most {max(resident)} KiB")
    assert max(resident) < 10 * 1024


# Each session is renewed when the responder ends it, after a minute.
FILL_RESPONDER = """
import threading

def hold(source):
    while True:
        with dial(source) as link:
            if "error" in ask(link, verb="hello", timeout=1000):
                print("full", flush=True)
                time.sleep(20)
            while link.recv(4096):
                pass

for source in range(1, 34):
    threading.Thread(target=hold, args=[source]).start()
    time.sleep(0.3)
"""


def test_a_healthy_node_under_stress_is_never_drained(node1, node2):
    node1.write("/etc/slurm/healthcheck", "#!/bin/sh\n", 0o755)
    check = "PATH=/usr/bin rdmactl healthcheck --slurm --json >>/run/checks"
    # slurmd starts a check at each interval, even while the last one runs.
    node2.write("/etc/slurm/healthcheck", f"#!/bin/sh\nflock -n /run/checking -c '{check}'\n", 0o755)
    start_slurm(node1, node2, "HealthCheckProgram=/etc/slurm/healthcheck\nHealthCheckInterval=1\n")
    node1.run("tc qdisc add dev fab0 root netem loss 5% rate 2mbit")
    node2.run("ip route add local 10.99.0.0/24 dev lo; : >/run/checks")
    node2.write("/run/fill.py", CALLER + FILL_RESPONDER)
    fill = node2.spawn("exec python3 /run/fill.py")
    node2.wait_until(f"grep -q full /run/{fill.unit}.out")
    stream = "ib_send_bw --events --size 16384 --tx-depth 4 --iters 100000"
    node2.spawn(f"while :; do {stream} || true; done")
    node1.spawn(f"while :; do {stream} node2 || sleep 1; done")
    node2.spawn("exec yes >/dev/null")
    node2.wait_until(f"sleep 10; [[ $(grep -c '^}}' /run/checks) -ge {CHECKS} ]]", timeout=7200)

    replies = node2.run("flock /run/checking jq -s . /run/checks").json
    assert [reply for reply in replies if not reply["ok"] or reply["slurm"] == "drained"] == []
    assert node1.out("sinfo -h -N -n node2 -o %E") == "none"
    losses = int(node2.out("cat /sys/class/infiniband/rxe_fab0/ports/1/hw_counters/out_of_seq_request"))
    assert losses > CHECKS and "Traceback" not in fill.output()
    decided = sum(reply["decided"] for reply in replies)
    print(f"{len(replies)} checks, {decided} of them complete, among {losses} sequence errors: no drain")
