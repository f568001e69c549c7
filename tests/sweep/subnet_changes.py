"""Changes to the subnet manager, from its own list of options."""

import re
import shlex
from collections.abc import Iterator

import infiniband
from change import Change
from pairs import PARTITIONS, End

MANAGER = "'rdmactl-opensm@*'"
# opensm keeps a multicast group as it is until it starts again. Ports rejoin when they are told to.
RESTART = f"""
    systemctl restart {MANAGER} || true
    timeout 12 sh -c 'until saquery -t 200 -c || systemctl is-failed -q "$0"; do :; done' {MANAGER} || true"""
VALUES = {
    "m_key": "0x1234",
    "sm_key": "0x1234",
    "sa_key": "0x1234",
    "subnet_prefix": "0xfe80000000000009",
    "lmc": "2",
    "sm_sl": "3",
    "subnet_timeout": "4",
    "max_op_vls": "1",
    "force_link_width": "1",
    "routing_engine": "ftree",
}


def partitions(end: End) -> Iterator[Change]:
    local = infiniband.ports(end.other)[0].guid
    for index, line in enumerate(PARTITIONS):
        head = line.split(",")[0]
        flags = ("mtu=1", "mtu=5", "rate=2", "rate=21", "sl=3", "scope=5", "Q_Key=0x1234", "TClass=8", "indx0")
        variants = {
            "left out": "",
            "without ipoib": f"{head}: ALL=full;",
            "all limited": f"{head}, ipoib: ALL=limited;",
            "all both": f"{head}, ipoib: ALL=both;",
            "this host limited": f"{head}, ipoib: ALL=limited, SELF=full;",
            "the peer limited": f"{head}, ipoib: SELF=limited, {local}=full;",
            "without this host": f"{head}, ipoib: SELF=full;",
            "without the peer": f"{head}, ipoib: {local}=full;",
            "misspelt": f"{head}, ipoib ALL=full",
            **{flag: f"{head}, ipoib, {flag}: ALL=full;" for flag in flags},
        }
        for label, changed in variants.items():
            text = "\n".join(changed if at == index else old for at, old in enumerate(PARTITIONS))
            apply = f"echo {shlex.quote(text)} >{infiniband.PARTITIONS}{RESTART}"
            yield Change(f"partitions {head.split('=')[0]} {label}", "partition", apply, is_shared=True)


def options(end: End) -> Iterator[Change]:
    defaults = end.guest.out("opensm --config /dev/null --create-config /dev/stdout")
    flipped = {
        key: "FALSE" if value == "TRUE" else "TRUE"
        for key, value in re.findall(r"^(\w+) (TRUE|FALSE)$", defaults, re.MULTILINE)
    }
    for key, value in {**flipped, **VALUES}.items():
        apply = f"echo {key} {value} >/etc/opensm/opensm.conf{RESTART}"
        yield Change(f"opensm {key} {value}", f"{key}|opensm|subnet (manager|administrator)", apply, is_shared=True)
    for verb in ("stop", "kill --signal STOP"):
        yield Change(f"opensm {verb}", "opensm|subnet manager", f"systemctl {verb} {MANAGER}", is_shared=True)


def only_at_the_manager(end: End) -> Iterator[Change]:
    if end.fabric == "infiniband" and end.where == "peer":
        yield from partitions(end)
        yield from options(end)


ALL = (only_at_the_manager,)
