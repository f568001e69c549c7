"""Changes to the unit that the judges run in, from the settings that systemd lists."""

import re
from collections.abc import Iterator

from change import Change
from pairs import End

# Small enough to be felt, and large enough for a shell to start.
LIMITS = {
    "MEMLOCK": ("0", "64K", "8M", "16M", "4G"),
    "AS": ("24M", "4G"),
    "DATA": ("8M", "4G"),
    "NOFILE": ("12", "256"),
    "NPROC": ("12", "512"),
    "STACK": ("256K",),
    "CPU": ("600",),
    "FSIZE": ("1M",),
}


def _setting(setting: str, subject: str = "") -> Change:
    return Change(f"unit {setting}", subject or setting.split("=")[0], undo="", unit=(setting,))


def limits(end: End) -> Iterator[Change]:
    for name in re.findall(r"^Limit([A-Z]+)=", end.guest.out("systemctl show lab-control"), re.MULTILINE):
        for value in LIMITS.get(name, ("0",)):
            yield _setting(f"Limit{name}={value}", f"Limit{name}|{name.lower()}")
    for setting in ("MemoryMax=24M", "MemoryMax=512M", "TasksMax=12", "TasksMax=512", "CPUQuota=50%"):
        yield _setting(setting)
    device = end.guest.out("ls /sys/class/infiniband")
    for limit in ("hca_handle=0", "hca_handle=1", "hca_handle=64", "hca_object=2", "hca_object=40", "hca_object=9999"):
        group = "/sys/fs/cgroup/sweep.slice"
        apply = f"systemctl start sweep.slice; echo +rdma >{group}/../cgroup.subtree_control\n"
        apply += f"echo {device} {limit} >{group}/rdma.max"
        undo = f"echo {device} hca_handle=max hca_object=max >{group}/rdma.max"
        yield Change(f"unit rdma.max {limit}", "rdma.max", apply, undo, unit=("Slice=sweep.slice",))


def sandbox(end: End) -> Iterator[Change]:
    switches = r"^((?:Private|Protect|Restrict|NoNew|MemoryDeny|Lock|Remove)\w+)=no$"
    for name in re.findall(switches, end.guest.out("systemctl show lab-control"), re.MULTILINE):
        yield _setting(f"{name}=yes")
    for group in re.findall(r"^@[\w-]+", end.guest.out("systemd-analyze syscall-filter"), re.MULTILINE):
        yield _setting(f"SystemCallFilter=~{group}")
    for family in ("UNIX", "INET", "INET6", "NETLINK", "IB"):
        yield _setting(f"RestrictAddressFamilies=~AF_{family}")
    for path in ("/dev/infiniband", "/sys/class/infiniband", "/sys/class/infiniband_verbs", "/etc/libibverbs.d"):
        yield _setting(f"InaccessiblePaths={path}", f"InaccessiblePaths|{path}")
        yield _setting(f"ReadOnlyPaths={path}")
    for setting in (
        "SystemCallFilter=@system-service",
        "DevicePolicy=closed",
        "CapabilityBoundingSet=",
        "ProtectSystem=strict",
        "ProcSubset=pid",
        "IPAddressDeny=any",
        "SocketBindDeny=any",
        "RestrictNetworkInterfaces=mgmt0",
    ):
        yield _setting(setting, "device policy" if setting.startswith("Device") else "")


def only_here(end: End) -> Iterator[Change]:
    """`doctor` is never asked about a unit of the peer."""
    if end.where == "local":
        yield from limits(end)
        yield from sandbox(end)


ALL = (only_here,)
