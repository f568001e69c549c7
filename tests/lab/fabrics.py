"""What the tests and the benchmark of `rdmactl fabric` share."""

import re
from typing import Any

from harness import Guest
from ibsim import Fabric

Socket = tuple[int, int]  # a node's GUID, and a port


def our_links(guest: Guest) -> set[frozenset[Socket]]:
    links: Any = guest.rdmactl("fabric links", timeout=900)["links"]
    return {frozenset((int(end["guid"], 16), end["port"]) for end in link["ends"]) for link in links}


def stock_links(guest: Guest, host: str = "judge") -> set[frozenset[Socket]]:
    links = set()
    for record in guest.out(Fabric.on(host, "ibnetdiscover"), timeout=900).split("\n\n"):
        for own in re.findall(r'^(?:Switch|Ca)\s+\d+ "[SH]-(\w+)"', record, re.M):
            for port, other, far in re.findall(r'^\[(\d+)\]\S*\s+"[SH]-(\w+)"\[(\d+)\]', record, re.M):
                links.add(frozenset({(int(own, 16), int(port)), (int(other, 16), int(far))}))
    return links


def stock_hops(guest: Guest, source: int, target: int, host: str = "judge") -> list[tuple[int, int]]:
    """For each cable between two LIDs, the port that it leaves by and the one that it enters by."""
    trace = guest.out(Fabric.on(host, f"ibtracert {source} {target}"))
    return [(int(out), int(into)) for out, into in re.findall(r"^\[(\d+)\] -> .*?\}\[(\d+)\]", trace, re.M)]


def our_hops(guest: Guest, source: object, target: object) -> list[tuple[int, int]]:
    hops = guest.rdmactl(f"fabric path {source} {target}", timeout=900)["hops"]
    return [(one["out_port"], other["in_port"]) for one, other in zip(hops, hops[1:])]
