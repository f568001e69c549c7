"""Changes to a guest's interfaces, from what the kernel lists for them."""

from collections.abc import Iterator

from change import Change
from pairs import End, Interface

FILTER = "firewall|filter"
QUEUE = "qdisc|queueing|traffic shaping"


def _readdress(one: Interface) -> str:
    """Also brings back the routes that came with the address."""
    return f"ip -4 address flush dev {one.name}; ip address add {one.address}/24 dev {one.name}"


def sysctls(end: End) -> Iterator[Change]:
    """The judges speak IPv4, so of IPv6's settings there is only the one that takes a GID away."""
    name = end.interfaces[0].name
    listing = f"cd /proc/sys/net; grep -H . $(find ipv4/conf/{name} ipv4/neigh/{name} -type f -perm -u+w | sort)"
    for line in end.guest.out(f"{listing} ipv6/conf/{name}/disable_ipv6").splitlines():
        path, old = line.split(":")
        key = path.rsplit("/", 1)[1]
        # 8 is the highest mode that any of them has.
        for new in ["0"] if old != "0" else ["1", "8"] if key.startswith("arp_") else ["1"]:
            write = f">/proc/sys/net/{path}"
            yield Change(f"sysctl {key}={new}", key, f"echo {new} {write}", f"echo {old} {write}")


def attributes(end: End) -> Iterator[Change]:
    for one in end.interfaces:
        link = f"ip link set dev {one.name}"
        mtu = end.guest.out(f"cat /sys/class/net/{one.name}/mtu")
        for new, old, subject in (
            ("down", None, rf"{one.name}\b.*(down|off)"),
            ("arp off", "arp on", rf"{one.name}\b.*arp (on|off)"),
            ("multicast off", "multicast on", "multicast"),
            ("promisc on", "promisc off", "promisc"),
            ("allmulticast on", "allmulticast off", "multicast"),
            ("txqueuelen 0", "txqueuelen 1000", "queue"),
            ("mtu 576", None, "MTU"),
            ("mtu 1280", None, "MTU"),
            (f"mtu {int(mtu) * 3}", None, "MTU"),
            ("address 52:54:00:99:99:99", None, "MAC|neighbour"),
            ("type ipoib mode connected", None, "connected"),
            ("type ipoib umcast 1", "type ipoib umcast 0", "umcast"),
        ):
            label = "mtu tripled" if new == f"mtu {int(mtu) * 3}" else new
            yield Change(f"link {one.role} {label}", subject, f"{link} {new}", old and f"{link} {old}")
        yield Change(f"link {one.role} renamed", "renamed", f"{link} down; {link} name renamed up")
        yield Change(f"link {one.role} deleted", "interface|VLAN", f"ip link delete {one.name}")
        yield Change(f"link {one.role} in a namespace", "interface|namespace", f"ip netns add n; {link} netns n")
        for kind in ("bridge", "vrf table 9"):
            apply = f"ip link add master0 up type {kind}; {link} master master0"
            yield Change(f"link {one.role} under a {kind.split()[0]}", "master0", apply)


def addresses(end: End) -> Iterator[Change]:
    for one in end.interfaces:
        flush = f"ip -4 address flush dev {one.name}"
        add = "ip address add"
        for label, apply, subject in (
            ("removed", flush, "address"),
            ("as a /32", f"{flush}; {add} {one.address}/32 dev {one.name}", "route|subnet"),
            ("as a /16", f"{flush}; {add} {one.address}/16 dev {one.name}", "route|subnet"),
            ("in another subnet", f"{flush}; {add} 10.99.0.9/24 dev {one.name}", "subnet"),
            ("without its route", f"{flush}; {add} {one.address}/24 dev {one.name} noprefixroute", "route"),
            ("with a second", f"{add} {one.network}.99/24 dev {one.name}", "address"),
            ("with the other end's", f"{add} {one.other}/24 dev {one.name}", one.other),
        ):
            yield Change(f"address {one.role} {label}", subject, apply, _readdress(one))
        for label, apply in (
            ("moved to mgmt0", f"{flush}; {add} {one.address}/24 dev mgmt0"),
            ("on mgmt0 too", f"{add} {one.address}/24 dev mgmt0"),
            ("behind another on mgmt0", f"{add} {one.network}.98/25 dev mgmt0"),
        ):
            undo = f"ip address flush to {one.subnet}; {_readdress(one)}"
            yield Change(f"address {one.role} {label}", "address|mgmt0", apply, undo)


def routes(end: End) -> Iterator[Change]:
    for one in end.interfaces:
        for route in end.guest.out(f"ip -4 route show table all dev {one.name}").splitlines():
            kind = route.split()[0] if route[0].isalpha() else "subnet"
            apply = f"ip route delete {route.replace('linkdown', '')} dev {one.name}"
            yield Change(f"route {one.role} {kind} deleted", "route", apply, _readdress(one))
        for label, route in (
            *((kind, f"{kind} {one.other}") for kind in ("blackhole", "unreachable", "prohibit", "throw")),
            ("by mgmt0", f"{one.other} dev mgmt0"),
            ("through the other end's mgmt0", f"{one.other} via {end.other.mgmt0}"),
            ("through nobody", f"{one.other} via {one.network}.77"),
            ("with a small MTU", f"{one.other} dev {one.name} mtu lock 600"),
            ("from mgmt0's address", f"{one.other} dev {one.name} src {end.guest.mgmt0}"),
        ):
            yield Change(f"route {one.role} {label}", "route", f"ip route add {route}", f"ip route delete {route}")


def rules(end: End) -> Iterator[Change]:
    one = end.interfaces[0]
    for label, selector in (
        ("to the other end", f"to {one.other}"),
        ("from us", f"from {one.address}"),
        ("from the other end", f"from {one.other}"),
        ("inbound", f"iif {one.name}"),
        ("outbound", f"oif {one.name}"),
        ("for alice", f"to {one.subnet} uidrange 1000-1000"),
    ):
        for action in ("blackhole", "prohibit", "table 9"):
            rule = f"{selector} {action} priority 9"
            yield Change(
                f"rule {label} {action}",
                "route|rule",
                f"ip rule add {rule}",
                f"ip rule delete {rule}",
                by_identity="uidrange" in rule,
            )


def neighbours(end: End) -> Iterator[Change]:
    for one in end.interfaces:
        right = end.other.out(f"cat /sys/class/net/{one.name}/address")
        entry = f"{one.other} dev {one.name}"
        for label, mac in (("right", right), ("wrong", right[:-5] + "99:99")):
            for state in ("permanent", "noarp"):
                apply = f"ip neighbour replace {entry} lladdr {mac} nud {state}"
                yield Change(f"neighbour {one.role} {label} {state}", "neighbour", apply, f"ip neighbour delete {entry}")


def filters(end: End) -> Iterator[Change]:
    """None of them touches mgmt0."""
    name = end.interfaces[0].name
    hooks = {
        "ingress": ("netdev", f"ingress device {name}", ""),
        "egress": ("netdev", f"egress device {name}", ""),
        **{hook: ("inet", hook, f"iifname {name}") for hook in ("prerouting", "input", "forward")},
        **{hook: ("inet", hook, f"oifname {name}") for hook in ("output", "postrouting")},
        "arp input": ("arp", "input", f"iifname {name}"),
        "arp output": ("arp", "output", f"oifname {name}"),
    }
    matches = {
        "all": "",
        "UDP": "meta l4proto udp",
        "TCP": "meta l4proto tcp",
        "ICMP": "meta l4proto icmp",
        "long packets": "meta length gt 600",
    }
    for label, (family, hook, device) in hooks.items():
        for what, match in matches.items() if family != "arp" else [("all", "")]:
            chain = f"chain c {{ type filter hook {hook} priority 0; {device} {match} drop; }}"
            yield Change(f"filter {label} {what}", FILTER, f"nft 'table {family} t {{ {chain}; }}'", "nft flush ruleset")
    for hook in ("ingress", "egress"):
        apply = f"tc qdisc add dev {name} clsact; tc filter add dev {name} {hook} matchall action drop"
        yield Change(f"filter tc {hook}", f"{FILTER}|{QUEUE}", apply, f"tc qdisc delete dev {name} clsact")


def queueing(end: End) -> Iterator[Change]:
    name = end.interfaces[0].name
    listing = "ls /lib/modules/$(uname -r)/kernel/net/sched | sed -n 's/^sch_\\(.*\\)\\.ko.*/\\1/p'"
    netem = ("loss 100%", "loss 50%", "corrupt 100%", "duplicate 5%", "delay 10ms", "delay 5s", "rate 8kbit")
    more = ("pfifo limit 0", "tbf rate 1gbit burst 600 limit 9000", *(f"netem {how}" for how in netem))
    for qdisc in (*end.guest.out(listing).split(), *more):
        root = f"dev {name} root"
        yield Change(f"queue {qdisc}", QUEUE, f"tc qdisc add {root} {qdisc}", f"tc qdisc delete {root}")


ALL = (sysctls, attributes, addresses, routes, rules, neighbours, filters, queueing)
