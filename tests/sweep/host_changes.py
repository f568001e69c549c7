"""Changes to a guest's software, from what it has loaded and installed."""

import re
from collections.abc import Iterator
from pathlib import PurePath

from change import Change
from pairs import End

ASIDE = "/var/tmp/aside"


def modules(end: End) -> Iterator[Change]:
    holders = end.guest.out("ls /sys/module/ib_core/holders").split()
    # Without the lab's own adapter there would be no cable to plug in again.
    for name in sorted({*holders, "ib_core"} - {"softib"}):
        unload = f"""
            unload() {{ for holder in $(ls /sys/module/$1/holders); do unload $holder; done; rmmod $1 || true; }}
            unload {name} 2>/dev/null; test ! -e /sys/module/{name}"""
        gone = "|".join([name, *end.guest.out(f"ls /sys/module/{name}/holders").split()])
        yield Change(f"module {name} unloaded", gone, unload, takes_interfaces=True)
        block = f"echo install {name} /bin/false >/etc/modprobe.d/a.conf"
        yield Change(f"module {name} blocked", name, block + unload, takes_interfaces=True)


def _moved(kind: str, path: str, subject: str) -> Change:
    name = re.sub(r"-rdmav\d+|\.so.*", "", PurePath(path).name)
    return Change(f"{kind} {name} removed", subject, f"mv {path} {ASIDE}", f"mv {ASIDE} {path}")


def _closed(end: End, kind: str, path: str, subject: str, mode: str) -> Change:
    name = re.sub(r"-rdmav\d+|\.so.*", "", PurePath(path).name)
    undo = f"chmod {end.guest.out(f'stat -Lc %a {path}')} {path}"
    return Change(f"{kind} {name} mode {mode}", subject, f"chmod {mode} {path}", undo, by_identity=True)


def device_nodes(end: End) -> Iterator[Change]:
    yield _closed(end, "node", "/dev/infiniband", "/dev/infiniband", "700")
    for path in end.guest.out("find /dev/infiniband -type c | sort").split():
        name = PurePath(path).name
        yield _moved("node", path, path)
        undo = f"rm {path}; mv {ASIDE} {path}"
        yield Change(f"node {name} a file", path, f"mv {path} {ASIDE}; install -m 666 /dev/null {path}", undo)
        yield Change(f"node {name} another device", path, f"mv {path} {ASIDE}; mknod -m 666 {path} c 1 3", undo)
        for mode in ("600", "644"):
            yield _closed(end, "node", path, path, mode)


def provider_files(end: End) -> Iterator[Change]:
    listing = "ls /etc/libibverbs.d/* /usr/lib/*/libibverbs/*.so"
    for path in end.guest.out(listing).split():
        yield _moved("provider", path, "provider")
        if "rxe" in path:
            yield _closed(end, "provider", path, "provider", "600")
            name = PurePath(path).name.split("-")[0]
            apply = f"mv {path} {ASIDE}; touch {path}"
            yield Change(f"provider {name} empty", "provider", apply, f"mv {ASIDE} {path}")
    yield _closed(end, "provider", "/etc/libibverbs.d", "provider", "700")
    for path in end.guest.out("ldd /usr/bin/rping | grep -oE '/[^ ]*lib(ibverbs|rdmacm|nl)[^ ]*'").split():
        yield _moved("library", end.guest.out(f"realpath {path}"), PurePath(path).name.split(".")[0])


def helper_services(end: End) -> Iterator[Change]:
    listing = r"dpkg -L rdma-core ibacm srptools | grep -oE '[^/@]+\.(service|socket)$' | sort -u"
    for unit in end.guest.out(listing).split():
        subject = unit.split(".")[0]
        yield Change(f"service {unit} started", subject, f"systemctl start --no-block {unit}; systemctl list-jobs")
        yield Change(f"service {unit} masked", subject, f"systemctl mask --now {unit}")


ALL = (modules, device_nodes, provider_files, helper_services)
