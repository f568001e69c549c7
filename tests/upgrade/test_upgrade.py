"""An upgrade of a running host from the release. `./run test upgrade` runs this, and CI does not.

Both guests start with the release. node1 is upgraded to RDMACTL_NEW_PACKAGE, and node2 stays.
"""

import pytest

import record
import shapes
from harness import wait_for
from probing import cause, firewall, healthy, server
from stack_support import CONF, HOLD_DEVICE, codes, modules, start_stacks
from upgrading import upgrade

TEXTFILE = "/var/lib/prometheus/node-exporter/rdmactl.prom"
DAEMON = "systemctl show --value --property MainPID rdmactld"


@pytest.fixture(scope="module", autouse=True)
def in_service(node1, node2):
    start_stacks(node1, node2)
    node1.run(f"""
        echo '# edited' >>{CONF}; rdmactl config set ISER_LOAD no; rdmactl enable; rdmactl reload
        rdmactl memlock set unlimited; rdmactl memlock set 1G --user alice --unit slurmd --services""")


def host_state(guest):
    return {
        "modules": modules(guest),
        "devices": guest.out("rdma dev"),
        "files": guest.out(f"tail -n +1 {CONF} $(find /etc -ipath '*rdmactl*' -type f | sort) /etc/rdma/rdma.conf.d/*"),
        "links": guest.out("find /etc -iname '*rdmactl*' -type l | sort"),
        "units": guest.out("systemctl show --property ActiveState,InvocationID rdmactl rdmactl-responder.socket"),
        "memlock": guest.login("alice", "ulimit -l").out,
    }


def settings(guest):
    return {(each["key"], each["value"], each["source"]) for each in guest.rdmactl("config show")["settings"]}


def probes(guest):
    return int(guest.out(f"grep -s '^rdmactl_probes_total' {TEXTFILE} | cut -d' ' -f2") or 0)


def test_a_running_host_is_not_disturbed_and_loses_nothing(node1, node2):
    node1.write(
        "/etc/rdma/rdma.conf.d/monitor.conf", f"MONITOR_PEERS=node2\nMONITOR_INTERVAL=2s\nMETRICS_FILE={TEXTFILE}\n"
    )
    wait_for(lambda: probes(node1), "the first probe")
    node1.wait_until("rdmactl probe node2 -e -n 1")

    pingpong = "ibv_rc_pingpong -d rxe_fab0 -g 1 -e -n 2000000000"
    with server(node2, pingpong), node1.spawn(f"exec {pingpong} node2", user="alice") as job:
        # The delay leaves the emulated processors time for the upgrade.
        node1.run("tc qdisc add dev fab0 root netem delay 20ms")
        state, keys, daemon = host_state(node1), settings(node1), node1.out(DAEMON)
        metrics = shapes.series(node1.read(TEXTFILE)) & set(record.lines("scenes/roce_hosts.txt"))

        upgrade(node1)

        # On Soft-RoCE each message that the job sends is a write.
        sent = f"awk '/^syscw/ {{ print $2 }}' /proc/{job.pid}/io"
        node1.wait_until(f"test $({sent}) -gt {int(node1.out(sent)) + 20}")
    assert node1.out(DAEMON) != daemon
    assert host_state(node1) == state and keys <= settings(node1)
    probed = probes(node1)
    wait_for(lambda: probes(node1) > probed + 2, "the monitor to go on")
    after = node1.rdmactl("status", code=None)
    assert (after["started"], after["enabled"], after["responder_port"]) == (True, True, 18514)
    lasting = {line for line in metrics if "_findings" not in line and "_failure_info" not in line}
    assert lasting and lasting <= shapes.series(node1.read(TEXTFILE))


def test_the_baseline_a_snapshot_and_link_drops_outlast_it(node1):
    node1.write("/etc/rdma/rdma.conf.d/monitor.conf", f"MONITOR_INTERVAL=2s\nMETRICS_FILE={TEXTFILE}\n")
    node1.run("rdmactl baseline save; rdmactl snapshot -o before.json")
    node1.wait_until(f"grep '^rdmactl_port_drops_total' {TEXTFILE}")
    for drops in (1, 2, 3):
        node1.run("ip link set fab0 down; ip link set fab0 up")
        node1.wait_until(f"grep '^rdmactl_port_drops_total.* {drops}$' {TEXTFILE}")
    version = node1.rdmactl("version")["version"]

    upgrade(node1)
    node1.run("rdmactl status --from before.json; rdmactl restart")
    for command in ("baseline show", "diff before.json"):
        assert {one["from"] for one in node1.rdmactl(command, code=None)["differences"]} <= {version}
    assert "link_flapping" in codes(node1.rdmactl("doctor --timeout 60", code=None))


def test_the_new_build_undoes_what_the_release_did(node1):
    node1.run("systemctl start ibacm.socket; rdmactl stop")
    upgrade(node1)
    assert node1.rdmactl("status", code=3)["held_down"] and modules(node1) == set()
    node1.run("rdmactl start; systemctl is-active ibacm.socket; rdmactl probe node2")
    with node1.spawn(HOLD_DEVICE) as job:
        node1.wait_until(f"test -e /proc/{job.pid}/fd/3")
        assert node1.rdmactl("stop", code=1)["blockers"][0]["pid"] == job.pid
    node1.run("rdmactl memlock reset; rdmactl disable; rdmactl config set ISER_LOAD ''; rdmactl reload")
    assert node1.out("find /etc -iname '*rdmactl*' ! -name rdmactld.socket") == ""


def test_old_and_new_probe_each_other(node1, node2):
    upgrade(node1)
    for caller, peer in ((node1, node2), (node2, node1)):
        (path,) = healthy(caller, f"{peer} -n 10 --bandwidth --rdma-cm")["paths"]
        assert path["bandwidth_gbps"] > 0
        assert caller is node2 or (path["flows"]["tried"], path["flows"]["pinned"], path["connections"]) == (1, False, 1)
        with firewall(peer, "output", "udp dport 4791 drop"):
            cause(caller, f"{peer} -e", "rdma_traffic_blocked", "peer")
        with server(peer, "rdmactl pingpong -e -n 5 -c"):
            assert caller.rdmactl(f"pingpong {peer} -e -n 5 -c")["iterations"] == 5

    for guest in (node1, node2):
        guest.run("rdmactl config set RESPONDER_ALLOW 198.51.100.9")
    for caller, peer in ((node1, node2), (node2, node1)):
        assert codes(caller.rdmactl(f"probe {peer}", code=1)) == ["responder_denied"]
