"""`doctor HOST` beside that of the last release, which proves less."""

import subprocess
from functools import partial
from pathlib import Path

import pytest

from harness import Guest
from measure import alternate, compared, on_cores_of_their_own, table, wall_time
from pairs import prepare

RELEASE = Path(__file__).resolve().parent.parent / "release"


def install_release(guest: Guest) -> str:
    """Its programs find each other in one directory. Returns its version."""
    version, commit = (RELEASE / "recorded/release.txt").read_text().split()
    tree = subprocess.run([RELEASE / "build-release", commit], stdout=subprocess.PIPE, text=True, check=True).stdout
    guest.write("/root/old.deb", Path(tree.strip(), "build/lab/rdmactl.deb").read_bytes())
    guest.run("dpkg-deb -x /root/old.deb /opt; mkdir /opt/old; cp /opt/usr/{bin/*,libexec/rdmactl/*} /opt/old")
    return version


@pytest.mark.parametrize("fabric, local, peer", [("roce", "node1", "node2"), ("infiniband", "node3", "node4")])
def bench_doctor(fabric: str, local: str, peer: str, guests: dict[str, Guest]) -> None:
    """The rail has two interfaces, of which the release tries one."""
    prepare(fabric, [guests[local], guests[peer]])
    version = install_release(guests[local])
    now, then = (partial(wall_time, guests[local], f"{old}rdmactl doctor {peer}-mgmt") for old in ("", "/opt/old/"))
    with on_cores_of_their_own(guests[local], guests[peer]):
        pairs = alternate(now, then, 21)
    table(("Measure", "Now", version, "Ratio", "90% interval"), [(f"`doctor HOST` on {fabric}, ms", *compared(pairs))])
