"""The recorder and `rdmactl history` on two rails of Soft-RoCE, with default settings."""

import json

import pytest

from harness import in_parallel, wait_for
from history import RECORD, clock, events, recorder_pid, set_carrier, wait_for_event, wait_until_remembered
from slurm import start_slurm, wait_for_idle_nodes
from stack_support import codes, start_responder

RAIL = "rxe_fab1/1"
EXAMPLES = "/usr/share/doc/rdmactl/examples"
# It has the second rail open for as long as it waits for a client.
WAITING_SERVER = "exec ibv_rc_pingpong -d rxe_fab1 -g 1 -p 18600"


@pytest.fixture(scope="module", autouse=True)
def started(node1, node2):
    def start(node):
        node.run("rdmactl soft add fab1; rdmactl memlock set unlimited; rdmactl enable")

    in_parallel(start, [node1, node2])
    start_slurm(node1, node2)
    for node in (node1, node2):
        start_responder(node)
        wait_until_remembered(node, 2)


def bounce(node, times=1):
    node.run(f"for i in $(seq {times}); do ip link set fab1 down; ip link set fab1 up; done")


def test_a_drop_is_dated_and_has_its_user(node1):
    with node1.spawn(WAITING_SERVER, user="alice") as server:
        node1.wait_until("ss -Hltn sport 18600 | grep -q .")
        pid = server.pid
        script = "ip link set fab1 down; echo $EPOCHREALTIME; sleep 1; ip link set fab1 up; echo $EPOCHREALTIME"
        down, up = map(float, node1.out(script).split())
        event = wait_for_event(node1, "port_down", ended=True)
    assert event["port"] == RAIL and abs(event["began"] - down) < 1.5 and abs(event["ended"] - up) < 1.5
    assert [(one["pid"], one["user"], one["command"]) for one in event["users"]] == [(pid, "alice", "ibv_rc_pingpong")]
    entries = node1.out("journalctl --sync; journalctl -o json RDMACTL_EVENT=port_down").splitlines()
    assert [(one["RDMACTL_PORT"], one["RDMACTL_USER"]) for one in map(json.loads, entries)] == [(RAIL, "alice")] * 2

    node1.run("rdmactl wait")
    doctor = node1.rdmactl("doctor --timeout 60")
    assert doctor["findings"] == [] and RAIL in {one["name"]: one["detail"] for one in doctor["checks"]}["history"]
    text = node1.out("rdmactl history --since 10min --port fab1", user="alice")
    assert "port_down" in text and f"alice (ibv_rc_pingpong, pid {pid})" in text
    assert events(node1, options="--port rxe_fab0") == []
    assert codes(node1.rdmactl("history --port mlx5_9")) == ["unknown"]


def test_users_see_of_others_what_proc_shows(node1):
    with node1.spawn(WAITING_SERVER), node1.spawn(WAITING_SERVER.replace("18600", "18601"), user="alice"):
        node1.wait_until("[[ $(ss -Hltn sport 18600 or sport 18601 | wc -l) == 2 ]]")
        bounce(node1)
        wait_for_event(node1, "port_down", ended=True)

    def seen(user):
        return sorted(one["user"] for one in events(node1, "port_down", user=user)[0]["users"])

    assert seen("alice") == ["alice", "root"] and not node1.ok(f"cat {RECORD}", user="alice")
    confined = "systemd-run -qP -p User=alice -p ProtectProc=invisible rdmactl history"
    assert "alice (" in node1.out(confined) and "root (" not in node1.out(confined)
    node1.run("mount -o remount,hidepid=2 /proc")
    assert (seen("alice"), seen("root")) == (["alice"], ["alice", "root"])

    node1.run("rdmactl config set EXPECT_MTU 1499")
    wait_for(lambda: "1499" in str(events(node1, "changed")), "the change")
    shown = events(node1, "changed", user="alice")[-1]["message"]
    assert shown.startswith("SetConfig") and "EXPECT_MTU" not in shown


def test_a_flap_drains_without_the_monitor_and_can_be_accepted(node1):
    bounce(node1, 3)
    wait_for(lambda: "link_flapping" in codes(node1.rdmactl("status", code=None)), "the flap")
    wait_for_event(node1, "link_flapping")
    node1.wait_until("rdma link show rxe_fab1/1 | grep -q ACTIVE && ip -4 address show fab1 | grep -q inet")
    (finding,) = node1.rdmactl("healthcheck --timeout 60", code=1)["findings"]
    assert (finding["code"], finding["port"]) == ("link_flapping", RAIL) and "baseline save" in finding["remedy"]
    assert node1.rdmactl("baseline forget")["changed"]
    assert node1.rdmactl("healthcheck --timeout 60")["findings"] == []
    assert not node1.rdmactl("baseline forget")["changed"]

    bounce(node1, 60)
    wait_for(lambda: sum(one["count"] for one in events(node1, "port_down")) == 63, "every drop to be counted")
    assert len(events(node1, "port_down")) == 20


@pytest.mark.long
def test_a_pulled_cable_is_an_error_in_every_view_though_its_address_has_gone(node1, node2):
    set_carrier(node2, "fab1", "off")
    try:
        node2.wait_until("! ip -4 address show fab1 | grep inet")
        (finding,) = node2.rdmactl("healthcheck --timeout 60", code=1)["findings"]
        assert (finding["code"], finding["port"]) == ("port_down", RAIL) and "IGNORE_PORTS" in finding["remedy"]
        env = node2.run("rdmactl env")
        assert f"left out {RAIL}" in env.err and "rxe_fab1" not in env.out
        assert node2.rdmactl("env")["left_out"] == [RAIL]
        for options in ("", "--duration 1"):
            reply = node1.rdmactl(f"mesh 'node[1-2]' {options}", code=1, timeout=300)
            assert reply["suspect_nodeset"] == "node2", reply
        node2.run("rdmactl config set IGNORE_PORTS fab1")
        assert node2.rdmactl("healthcheck --timeout 60")["verdict"] == "healthy"
    finally:
        set_carrier(node2, "fab1", "on")


@pytest.mark.long
def test_a_lost_address_is_recorded_and_drains(node1):
    node1.run(f"ip address delete {node1.fab1}/24 dev fab1")
    assert node1.fab1 in wait_for_event(node1, "no_address")["message"]
    assert codes(node1.rdmactl("healthcheck --timeout 60", code=1)) == ["no_address"]
    node1.run(f"ip address add {node1.fab1}/24 dev fab1")
    wait_for_event(node1, "no_address", ended=True)
    assert node1.rdmactl("healthcheck --timeout 60")["verdict"] == "healthy"


def test_our_restart_and_a_device_made_by_hand_drain_nothing(node1):
    node1.run("ip link add dummy0 type dummy; ip address add 10.7.0.1/24 dev dummy0; ip link set dummy0 up")
    node1.run("rdma link add by_hand type rxe netdev dummy0")
    wait_until_remembered(node1, 3)
    node1.run("rdma link delete by_hand")
    assert wait_for_event(node1, "no_device", ended=True)["port"] == "by_hand/1"
    assert [one["port"] for one in events(node1, "device_added")] == ["by_hand/1"]
    assert node1.rdmactl("healthcheck --timeout 60")["verdict"] == "healthy"

    began = clock(node1)
    with node1.spawn("for i in 1 2 3; do until rdmactl restart; do :; done; done") as restarts:
        while restarts.running():
            node1.rdmactl("healthcheck --timeout 60")
    node1.run("rdmactl wait")
    wait_for(lambda: len([one for one in events(node1, "changed") if "Restart" in one["message"]]) >= 3, "the restarts")
    assert {one["code"] for one in events(node1) if one["began"] > began + 1} == {"changed"}
    assert node1.rdmactl("healthcheck --timeout 60")["findings"] == []


def test_nothing_happened_is_told_from_nothing_was_recorded(node1):
    node1.wait_until("rdmactl history --since 3s | grep 'nothing happened$'")
    stopped = clock(node1, "systemctl stop rdmactld.socket rdmactld.service")
    for state, carrier in (("off", 0), ("on", 1)):
        set_carrier(node1, "fab1", state)
        node1.wait_until(f"grep -qx {carrier} /sys/class/net/fab1/carrier")
    node1.wait_until(f"(( EPOCHSECONDS > {stopped:.0f} + 4 ))")
    span = f"--since @{stopped + 1:.0f} --until @{stopped + 3:.0f}"
    assert node1.out(f"rdmactl history {span}").splitlines()[0].endswith("nothing was recorded")
    assert "rdmactld" in node1.run("rdmactl history", user="alice", code=None).err
    started = clock(node1, "systemctl start rdmactld.socket rdmactld.service")
    # The interface has counted the drop that nobody saw.
    assert "for a moment" in wait_for_event(node1, "port_down", ended=True)["message"]
    (gap,) = node1.rdmactl(f"history --since @{stopped - 2:.0f}")["gaps"]
    assert abs(gap["began"] - stopped) < 2.5 and abs(gap["ended"] - started) < 2.5


def test_the_record_outlives_kills_and_damage(node1):
    node1.run("ip link set fab1 down")
    first = wait_for_event(node1, "port_down")
    node1.run(f"kill -KILL {recorder_pid(node1)}")
    node1.wait_until("journalctl -u rdmactld | grep 'the recorder died'")
    node1.run("systemctl kill --signal KILL rdmactld; ip link set fab1 up")
    assert wait_for_event(node1, "port_down", ended=True)["began"] == first["began"]
    assert len(events(node1, "port_down")) == 1

    node1.run(f"jq -e . {RECORD} >/dev/null; head -c 2100 /dev/urandom | dd of={RECORD} conv=notrunc")
    assert len(events(node1, "port_down")) == 1
    node1.run("systemctl stop rdmactld; for file in /run/rdmactl/recorder/*; do echo '{\"ports\": [' >$file; done")
    assert node1.rdmactl("wait")["ok"]
    node1.run(f"rm {RECORD}")
    node1.wait_until("jq -e .has_looked /run/rdmactl/recorder/state.json")
    bounce(node1)
    wait_for_event(node1, "port_down", ended=True)


@pytest.mark.parametrize("disk", ["full", pytest.param("full from the start", marks=pytest.mark.long), "read-only"])
def test_a_disk_that_takes_nothing(node1, disk):
    fill = "cat /dev/zero >/var/lib/rdmactl/filler || true"
    node1.run("systemctl stop rdmactld; mount -t tmpfs -o size=2m tmpfs /var/lib/rdmactl")
    node1.run({"full": ":", "full from the start": fill, "read-only": "mount -o remount,ro /var/lib/rdmactl"}[disk])
    node1.run("rdmactl config set EXPECT_MTU 1500")
    wait_for_event(node1, "changed")
    if disk == "full":
        node1.run(fill)
    node1.run("ip link set fab1 down")
    wait_for_event(node1, "port_down")
    assert node1.ok(f"grep port_down {RECORD}") == (disk == "full")
    assert codes(node1.rdmactl("history")) == ([] if disk == "full" else ["unknown"])
    assert codes(node1.rdmactl("healthcheck --timeout 60", code=1)) == ["port_down"]

    node1.run("mount -o remount,rw /var/lib/rdmactl; rm -f /var/lib/rdmactl/filler")
    if disk == "read-only":
        node1.run("systemctl restart rdmactld")  # it has mounts of its own
    node1.run("ip link set fab1 up")
    wait_for_event(node1, "port_down", ended=True)
    assert node1.out(f"grep -c -e port_down -e SetConfig {RECORD}") == "2"
    assert codes(node1.rdmactl("history")) == []


def test_the_monitor_is_recorded_and_never_probes_its_own_host(node1, node2):
    node1.write("/etc/rdma/rdma.conf.d/monitor.conf", "MONITOR_INTERVAL=2s\nMONITOR_PEERS='node[1-2]-mgmt 127.0.0.1'\n")
    peers = wait_for(lambda: (node1.rdmactl("status")["monitor"] or {}).get("peers"), "the first probe")
    assert [one["host"] for one in peers] == ["node2-mgmt"]
    node2.run("systemctl stop rdmactl-responder.socket rdmactl-responder.service")
    assert "node2-mgmt" in wait_for_event(node1, "responder_absent")["message"]
    node2.run("systemctl start rdmactl-responder.socket")
    wait_for_event(node1, "responder_absent", ended=True)


def test_hosts_are_merged_and_a_silent_one_is_a_gap(node1, node2):
    for node in (node2, node1):
        bounce(node)
        wait_for_event(node, "port_down", ended=True)
    reply = node1.rdmactl("history --hosts 'node[1-2]' --port fab1", user="alice")
    assert sorted(one["host"] for one in reply["events"]) == ["node1", "node2"]
    assert [one["began"] for one in reply["events"]] == sorted(one["began"] for one in reply["events"])
    assert len(node1.rdmactl("history --hosts node2 --via srun --port fab1")["events"]) == 1
    node2.pause()
    reply = node1.rdmactl("history --hosts 'node[1-2]' --timeout 15", code=1)
    assert codes(reply) == ["peer_unreachable"] and {one["host"] for one in reply["events"]} == {"node1"}
    assert [(one["began"], one["ended"]) for one in reply["gaps"] if one["host"] == "node2"] == [(reply["since"], reply["until"])]


def test_a_job_suffers_the_nodes_reboot_and_a_dead_rail_keeps_its_node_drained(node1, node2):
    def state():
        return node1.out("sinfo -h -N -n node2 -o '%T|%E'")

    in_parallel(lambda node: node.run("systemctl add-wants multi-user.target munge slurmd"), [node1, node2])
    node1.run("systemctl add-wants multi-user.target slurmctld; echo MinJobAge=3600 >>/etc/slurm/slurm.conf; systemctl restart slurmctld")
    stream = "ib_send_bw --events -d rxe_fab1 --size 8192 --tx-depth 2 --iters 1000000 --qp-timeout 16"
    script = f"if [ $SLURM_PROCID = 1 ]; then exec {stream}; fi; until {stream} node2; do sleep 1; done"
    node1.write("/home/alice/job", f"#!/bin/sh\nsrun sh -c '{script}'\n", 0o755)
    wait_for_idle_nodes(node1)
    job = node1.out("sbatch --parsable -N 2 -o /dev/null job", user="alice")
    node2.wait_until("(( $(cat /sys/class/infiniband/rxe_fab1/ports/1/hw_counters/sent_pkts) > 500 ))")

    lossy = clock(node2, "nft 'table ip t { chain c { type filter hook input priority 0; udp dport 4791 numgen inc mod 50 0 drop; }; }'")
    node2.wait_until(f"sleep 5; (( EPOCHSECONDS >= {lossy:.0f} + 60 ))")
    mended = clock(node2, "nft flush ruleset")
    wait_for_event(node2, "packet_loss", ended=True)
    down = clock(node2, "ip link set fab1 down")
    up = clock(node2, "sleep 4; ip link set fab1 up")
    wait_for_event(node2, "port_down", ended=True)
    node1.run(f"scancel {job}")
    wait_for_idle_nodes(node1)

    # From now on the rail is dead, and no interface keeps an address for it.
    node2.run(f"install -D {EXAMPLES}/slurm/healthcheck /etc/slurm/healthcheck")
    node2.write("/etc/systemd/network/00-dead.network", "[Match]\nName=fab1\n[Link]\nActivationPolicy=always-down\n")
    node2.wait_until(f"(( EPOCHSECONDS > $(SLURM_TIME_FORMAT=%s squeue -h -t all -j {job} -o %e) + 3 ))")
    node2.run("networkctl reload; ip link set fab1 down; ip address flush dev fab1")
    node2.run("/etc/slurm/healthcheck", code=1)
    assert state().startswith(f"drained|rdmactl: port_down: {RAIL}")
    wait_for_event(node2, "drained")

    in_parallel(lambda node: node.reboot(), [node1, node2])
    node1.wait_until(f"squeue -t all -j {job}")
    reply = node1.rdmactl(f"history --job {job}", user="alice")
    assert (reply["nodeset"], reply["gaps"], reply["findings"]) == ("node[1-2]", [], [])
    (flap,) = [one for one in reply["events"] if one["code"] == "port_down"]
    assert (flap["host"], flap["port"]) == ("node2", RAIL)
    assert abs(flap["began"] - down) < 1.5 and abs(flap["ended"] - up) < 1.5
    loss = max((one for one in reply["events"] if one["code"] == "packet_loss" and one["host"] == "node2"), key=lambda one: one["ended"] - one["began"])
    assert loss["port"] == RAIL and abs(loss["began"] - lossy) < 8 and abs(loss["ended"] - mended) < 8
    for event in (flap, loss):
        assert {(one["user"], one["command"], one["job_id"]) for one in event["users"]} == {("alice", "ib_send_bw", job)}
    print(node1.out(f"rdmactl history --job {job}", user="alice"))

    # It might still be training, so for three minutes the node is neither failed nor resumed.
    assert node2.rdmactl("healthcheck --slurm --timeout 8")["verdict"] == "undecided" and state().startswith("drained")
    assert codes(node2.rdmactl("status", code=1)) == ["port_down"]
    assert events(node2, "port_down")[-1]["ended"] is None

    # Once Slurm has forgotten the job, the events still name it.
    node1.run("systemctl stop slurmctld")
    reply = node1.rdmactl(f"history --job {job} --hosts 'node[1-2]'")
    assert flap in reply["events"] and codes(reply) == ["unknown"]
