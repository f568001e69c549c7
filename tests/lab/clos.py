"""A routed RoCE fabric of two leaves and four spines. Each is a network namespace of one guest.

A host's cable is a gretap tunnel to its leaf, since the lab's bridges would swallow LLDP.

    fabric = Clos(node4, {node1: [1], node2: [2]})    # the leaf of each of a host's rails
    fabric.break_link(leaf=1, spine=3, fault="dead")
"""

from collections.abc import Mapping, Sequence

from harness import Guest, in_parallel
from probing import start_soft_roce

LEAVES = (1, 2)
SPINES = (1, 2, 3, 4)
ROUTER_SETTINGS = (
    "net.ipv4.ip_forward=1 net.ipv4.fib_multipath_hash_policy=1 net.ipv4.icmp_ratemask=0"
    " net.ipv4.icmp_errors_use_inbound_ifaddr=1 net.ipv4.conf.{all,default}.rp_filter=0"
    " net.ipv6.conf.{all,default}.disable_ipv6=1"
)
# What each end of a link does to the packets that it sends. The link stays in the routes.
FAULTS = {
    "dead": "tc qdisc add dev {} root netem loss 100%",
    "lossy": "tc qdisc add dev {} root netem loss 5%",
    "slow": "tc qdisc add dev {} root netem delay 10ms",
    "drops_large": "ip link set {} mtu 900",
}


def link_addresses(leaf: int, spine: int) -> tuple[str, str]:
    """The leaf's, and the spine's."""
    return f"10.10{leaf}.{spine}.1", f"10.10{leaf}.{spine}.2"


def gateway(leaf: int) -> str:
    return f"10.{leaf}.0.254"


def switch_port(host: Guest, rail: int) -> str:
    return f"swp{host.machine.number}{rail}"


class Clos:
    def __init__(self, switches: Guest, cabling: Mapping[Guest, Sequence[int]]) -> None:
        self.switches = switches
        self.cabling = cabling
        switches.run(self._routers() + self._host_ports(), timeout=300)
        in_parallel(self._plug_in, cabling)

    def _routers(self) -> str:
        script = "modprobe sch_netem\n"
        for name in [f"leaf{n}" for n in LEAVES] + [f"spine{n}" for n in SPINES]:
            script += f"ip netns add {name}; ip netns exec {name} sysctl -q {ROUTER_SETTINGS}\n"
        for leaf in LEAVES:
            steps = ["link set lo up", "link add br0 up type bridge", f"address add {gateway(leaf)}/24 dev br0"]
            for spine in SPINES:
                steps += [
                    f"link add to-spine{spine} up type veth peer to-leaf{leaf} netns spine{spine}",
                    f"address add {link_addresses(leaf, spine)[0]}/30 dev to-spine{spine}",
                ]
            script += self._batch(f"leaf{leaf}", steps)
        for spine in SPINES:
            steps = ["link set lo up"]
            for leaf in LEAVES:
                far, own = link_addresses(leaf, spine)
                steps += [f"link set to-leaf{leaf} up", f"address add {own}/30 dev to-leaf{leaf}"]
                steps.append(f"route add 10.{leaf}.0.0/24 via {far}")
            script += self._batch(f"spine{spine}", steps)
        for leaf in LEAVES:
            next_hops = " ".join(f"nexthop via {link_addresses(leaf, spine)[1]}" for spine in SPINES)
            script += f"ip -n leaf{leaf} route add default {next_hops}\n"
        return script

    @staticmethod
    def _batch(namespace: str, steps: Sequence[str]) -> str:
        return f"ip -n {namespace} -batch - <<END\n" + "\n".join(steps) + "\nEND\n"

    def _host_ports(self) -> str:
        return "".join(
            f"ip link add {switch_port(host, rail)} {self._tunnel(self.switches, host, rail)}\n"
            f"ip link set {switch_port(host, rail)} netns leaf{leaf}\n"
            f"ip -n leaf{leaf} link set {switch_port(host, rail)} master br0 up\n"
            for host, leaves in self.cabling.items()
            for rail, leaf in enumerate(leaves)
        )

    @staticmethod
    def _tunnel(near: Guest, far: Guest, rail: int) -> str:
        return f"type gretap local 192.0.2.{near.machine.number} remote 192.0.2.{far.machine.number} key {rail}"

    def _plug_in(self, host: Guest) -> None:
        leaves = self.cabling[host]
        script = ""
        for rail, leaf in enumerate(leaves):
            script += f"ip link add rail{rail} up {self._tunnel(host, self.switches, rail)}\n"
            script += f"ip address add 10.{leaf}.0.{host.machine.number}/24 dev rail{rail}\n"
        host.run(f"{script}ip route add 10.0.0.0/8 via {gateway(leaves[0])}")
        start_soft_roce(host, netdevs=tuple(f"rail{rail}" for rail in range(len(leaves))))

    def start_lldp(self) -> None:
        """Returns once each host has heard its leaves."""
        ports = ",".join(switch_port(host, rail) for host, leaves in self.cabling.items() for rail in range(len(leaves)))
        settings = ("tx-interval 2", "tx-hold 60", "portidsubtype ifname")
        self.switches.write("/etc/lldpd.d/lab.conf", "".join(f"configure lldp {one}\n" for one in settings))
        for leaf in LEAVES:
            daemon = f"lldpd -u /run/leaf{leaf}.socket -p /run/leaf{leaf}.pid -I {ports}"
            self.switches.run(f"ip netns exec leaf{leaf} unshare --uts sh -c 'hostname leaf{leaf}; {daemon}'")

        def listen(host: Guest) -> None:
            # Left to itself, lldpd takes no tunnel for a cable.
            host.run("echo 'DAEMON_ARGS=\"-I rail0,rail1\"' >/etc/default/lldpd; systemctl start lldpd")
            for rail, leaf in enumerate(self.cabling[host]):
                self.wait_until_heard(host, rail, f"leaf{leaf}", switch_port(host, rail))

        in_parallel(listen, self.cabling)

    @staticmethod
    def lldpcli(leaf: int, command: str) -> str:
        return f"lldpcli -u /run/leaf{leaf}.socket {command}"

    @staticmethod
    def wait_until_heard(host: Guest, rail: int, *texts: str) -> None:
        host.wait_until(" && ".join(f"lldpcli show neighbors ports rail{rail} details | grep -q '{text}'" for text in texts))

    def move_cable(self, host: Guest, rail: int, old_leaf: int, new_leaf: int) -> None:
        port = switch_port(host, rail)
        self.switches.run(f"ip -n leaf{old_leaf} link set {port} netns leaf{new_leaf}; ip -n leaf{new_leaf} link set {port} master br0 up")
        # A real cable takes the link down, which makes lldpd forget the old neighbour.
        host.run("systemctl restart lldpd")
        self.wait_until_heard(host, rail, f"leaf{new_leaf}")

    def _at_both_ends(self, leaf: int, spine: int, command: str) -> None:
        ends = {f"leaf{leaf}": f"to-spine{spine}", f"spine{spine}": f"to-leaf{leaf}"}
        self.switches.run("\n".join(f"ip netns exec {name} sh -c '{command.format(port)}'" for name, port in ends.items()))

    def break_link(self, leaf: int, spine: int, fault: str) -> None:
        self._at_both_ends(leaf, spine, FAULTS[fault])

    def mend_link(self, leaf: int, spine: int) -> None:
        self._at_both_ends(leaf, spine, "tc qdisc del dev {0} root 2>/dev/null; ip link set {0} mtu 1500")

    def hash_directions_apart(self) -> None:
        """Linux gives both directions of a flow one hash, so its leaves choose the same spine."""
        for leaf in LEAVES:
            self.switches.run(f"ip netns exec leaf{leaf} sysctl -q net.ipv4.fib_multipath_hash_seed=$RANDOM")

    def silence_routers(self, icmp_type: str) -> None:
        rule = f"table ip silent {{ chain out {{ type filter hook output priority 0; icmp type {icmp_type} drop; }}; }}"
        self.switches.run(f"ip -all netns exec nft '{rule}'")
