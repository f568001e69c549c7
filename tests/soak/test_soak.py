"""./run soak: many cycles, probes and kills, and then a search for anything that leaked."""

import random

from harness import in_parallel
from stack_support import CONF, start_stacks

CYCLES, PROBES, KILLS = 100, 2000, 50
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
        for unit in UNITS:
            guest.wait_until(f"test $(wc -l </sys/fs/cgroup/system.slice/{unit}.service/cgroup.procs) = 1")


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
