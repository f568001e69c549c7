"""How long a simulated fabric goes without a master, as `sminfo` on a third host sees it."""

import time
from itertools import pairwise
from statistics import median

import pytest

from harness import wait_for
from ibsim import LARGE, SMALL, UNIT, Fabric, SmInfo
from measure import table


def gap(fabric, event, lids=("",)):
    """The longest time between two answers from a master, around the event.

    Without LIDs the judge asks the one in its own port, which a new master sets in its first
    sweep. The figure includes one run of sminfo, so it is an upper bound.
    """
    asks = "".join(f'echo "$(sminfo -t 200 {lid} 2>&1 | tail -n 1) $EPOCHREALTIME"; ' for lid in lids)
    ask = asks.replace("sminfo", fabric.on("judge", "sminfo"))

    def answers():
        lines = judge.output().split("\n")[:-1]
        return [float(line.split()[-1]) for line in lines if (s := SmInfo.parse(line)) and s.state == "master"]

    with fabric.guest.spawn(f"until [ -e /run/enough ]; do {ask}done; rm /run/enough") as judge:
        wait_for(answers, "the first answer")
        ended = float(fabric.guest.out(f"{event}\nsleep 0.5; echo $EPOCHREALTIME").split()[-1])
        # Reading the judge's notes takes the guest's one processor, so do it seldom.
        wait_for(lambda: time.sleep(2) or answers()[-1] > ended, "a master")
        fabric.guest.run("touch /run/enough")
        judge.wait()
        return max(later - earlier for earlier, later in pairwise(answers()))


def ours_is_master(fabric, standbys, topology=SMALL):
    fabric.reset(topology)
    fabric.guest.run("rdmactl sm start")
    for host in standbys:
        fabric.start_plain(host, 0, "standby")


def plain_is_master(fabric, standby):
    fabric.reset()
    fabric.start_plain("low", 0, "master")
    if standby == "ours":
        fabric.guest.run("rdmactl config set SM_FAST_TAKEOVER yes; rdmactl sm start")
    else:
        fabric.start_plain(standby, 0, "standby", polls=True)


@pytest.mark.parametrize("part", ["handover", "takeover", "plain"])
def bench_gaps(node4, part):
    fabric = Fabric(node4)
    rows = []

    def measure(name, runs, prepare, event, by_lid=()):
        gaps = []
        for _ in range(runs):
            prepare()
            gaps.append(gap(fabric, event, [fabric.lids()[host] for host in by_lid] or [""]))
        rows.append((name, runs, f"{median(gaps):.2f} s", f"{max(gaps):.2f} s"))
        print(*rows[-1], sep="; ", flush=True)

    def ours(*standbys, topology=SMALL):
        return lambda: ours_is_master(fabric, standbys, topology)

    def plain(standby):
        return lambda: plain_is_master(fabric, standby)

    stop = "rdmactl sm stop"
    if part == "handover":
        measure("nothing happens (the judge's resolution)", 1, ours("high"), "sleep 3")
        measure("`sm stop`, one standby", 3, ours("high"), stop)
        measure("`sm stop`, two standbys", 3, ours("high", "spare"), stop)
        measure("`sm restart`, there and back", 3, ours("high"), "rdmactl sm restart")
        measure("`sm stop`, 256 hosts, until the heir answers", 3, ours("high", topology=LARGE), stop, ("ours", "high"))
        measure("`sm stop`, 256 hosts, until the judge's port knows it", 3, ours("high", topology=LARGE), stop)
    elif part == "takeover":
        measure("the master is killed, our standby", 3, plain("ours"), fabric.crash("low", UNIT))
        measure("our only master is killed, and restarted", 3, ours(), f"systemctl kill --signal KILL --kill-whom main {UNIT}")
    else:
        measure("plain opensm stops, plain standby", 1, plain("high"), "systemctl stop plain-opensm@low")
        measure("the master is killed, plain standby", 1, plain("high"), fabric.crash("low", "plain-opensm@high"))
    table(("Event", "Runs", "Median gap", "Longest"), rows)
