"""Has guests give every kind of reply and metric.

The recorder plays each scene with the release, and tests/lab/test_release.py with this build. A
scene also asserts the exit codes, so it may only do what the release's manual shows.
"""

import json

import shapes
from harness import Guest
from ibsim import GUID, KEEP_LINK_MODES, Fabric, fat_tree
from probing import server

TREE = fat_tree(leaves=3, spines=2, hosts_per_leaf=4)
IPOIB_LINK = "ibp0s3"
IPOIB_SETTINGS = """
    ip -json -details address show type ipoib | jq -cS 'map(select(.ifname)) | sort_by(.ifname)[] |
      [.ifname, .mtu, .linkinfo.info_data, [.addr_info[] | select(.family == "inet") | .local, .prefixlen]]'
    ip -4 route show table all | grep 'via 10[.]' | sed 's/ linkdown//' | sort"""
MESH = "'node[1-2]' -e -n 5 --timeout 40"


class Witness:
    """Collects, in the form of shapes.py, all that one guest shows."""

    def __init__(self, guest: Guest) -> None:
        self.guest = guest
        self.seen: set[str] = set()

    def ask(self, command: str, arguments: str = "", code: int = 0) -> None:
        """The command is named as in the table of docs/interface.md."""
        reply = self.guest.rdmactl(f"{command} {arguments}", code=code)
        self.seen |= shapes.reply_keys(command, reply)

    def fail(self, arguments: str, code: int, user: str = "root") -> None:
        self.seen |= shapes.reply_keys("error", self.guest.rdmactl(arguments, code=code, user=user))

    def await_metrics(self, *patterns: str) -> None:
        greps = "".join(f"; grep -q '{pattern}' /run/metrics" for pattern in patterns)
        self.guest.wait_until(f"rdmactl metrics >/run/metrics{greps}")
        self.seen |= shapes.series(self.guest.read("/run/metrics"))

    def await_journal(self, match: str) -> None:
        self.guest.wait_until(f"journalctl -q {match} | grep .")
        for entry in self.guest.out(f"journalctl -o json {match}").splitlines():
            self.seen |= {f"journal | {field}" for field in json.loads(entry)}


def roce_hosts(node1: Guest, node2: Guest) -> set[str]:
    """Both stacks are started, on fab0."""
    host = Witness(node1)
    host.ask("memlock", "set unlimited")
    host.ask("memlock", "set 1G --unit slurmd")
    host.ask("check memlock", "--unit slurmd", code=1)
    host.ask("config", "set MEMLOCK_NEED 64M")
    host.ask("config", "show")
    host.ask("explain", "port_down")
    host.fail("stop", code=4, user="alice")
    host.ask("packages", "install qperf --dry-run")
    host.ask("wait")
    host.ask("probe", "node2 -e -n 2 --timeout 60")
    host.ask("doctor", "--timeout 60")
    host.ask("healthcheck", "--timeout 60")
    host.ask("env")
    # A burn-in passes only on hosts that are alike.
    node2.run("rdmactl memlock set unlimited; rdmactl config set MEMLOCK_NEED 64M")
    host.ask("mesh", f"{MESH} --duration 1s --min-bandwidth 0.00001 --max-rtt 1s")
    host.ask("baseline", "save")
    host.seen |= shapes.reply_keys("snapshot", node1.run("rdmactl snapshot | tee before.json").json)
    with server(node1, "ibv_rc_pingpong -g 1"):
        host.ask("top", "--once")
        host.ask("stop", code=1)

    node1.run("ip link set fab0 mtu 1400")
    host.ask("diff", "before.json", code=1)
    host.ask("baseline", "show")
    host.ask("compare", "'node[1-2]' --timeout 60", code=1)
    node1.run("ip link set fab0 mtu 1500")

    settings = "MONITOR_PEERS='node2 nowhere'\nMONITOR_INTERVAL=2s\nEXPECT_RATE=400\n"
    node1.write("/etc/rdma/rdma.conf.d/monitor.conf", settings)
    host.ask("reload")
    host.await_metrics("probe_success.*node2.* 1", "probe_failure_info.*nowhere")
    host.await_journal("RDMACTL_PEER=nowhere")
    host.await_journal("RDMACTL_PORT=rxe_fab0/1")
    host.await_journal("RDMACTL_CALLER_UID=0")
    host.ask("status", code=1)
    node1.run("rm /etc/rdma/rdma.conf.d/monitor.conf")

    node2.run("systemctl stop rdmactl-responder.socket rdmactl-responder; ip link set fab0 down")
    host.ask("mesh", "'node[1-2]-mgmt' -e -n 5", code=1)
    for command in ("start", "stop", "restart", "enable", "disable"):
        host.ask(command, "--dry-run")
    host.ask("soft", "add fab1 --dry-run")
    return host.seen


def manage_simulated_fabric(guest: Guest) -> Fabric:
    """Makes our opensm the master. It sweeps only when it is told to, so it hides no fault."""
    fabric = Fabric(guest)
    fabric.reset(TREE)
    guest.write("/etc/opensm/opensm.conf", KEEP_LINK_MODES + "sweep_interval 0\nsweep_on_trap FALSE\n")
    guest.write("/etc/opensm/partitions.conf", f"Default=0x7fff: ALL=full;\nblue=5: {GUID['low']}=full;\n")
    guest.run("rdmactl sm start")
    return fabric


def tell(fabric: Fabric, command: str) -> None:
    fabric.console(command)
    fabric.sminfo()  # the simulator reads its console and its clients in one loop


def simulated_fabric(node4: Guest) -> set[str]:
    host = Witness(node4)
    fabric = manage_simulated_fabric(node4)
    host.ask("sm", "status")
    host.ask("sm partitions")
    host.ask("fabric links")
    host.ask("fabric path", "low host11")
    host.ask("fabric save")
    host.ask("fabric scan")
    tell(fabric, 'Unlink "leaf2"[5]')
    host.ask("fabric scan", code=1)
    node4.run("printf 'MONITOR_FABRIC=yes\\nMONITOR_INTERVAL=2s\\n' >/etc/rdma/rdma.conf; rdmactl start")
    host.await_metrics("^rdmactl_fabric_findings", "^rdmactl_sm_state")
    host.ask("fabric forget")
    return host.seen
