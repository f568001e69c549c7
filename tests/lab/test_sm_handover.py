"""What a change of master does to the partitions, between two hosts with real InfiniBand ports."""

from pathlib import Path

import pytest

from infiniband import PARTITIONS, set_partitions, start_fabric, start_manager, wait_for_all
from stack_support import codes

DEFAULT = "Default=0x7fff: ALL=limited, SELF=full;"
TENANTS = f"{DEFAULT}\nblue=0x10: ALL=full;\n"
DROPPED = "P_Key 0x8010 removed from 2 ports"
RPM_PREUN = Path(__file__).parents[2] / "units/packaging/rpm/preun"


@pytest.fixture(scope="module")
def fabric(node3, node4):
    """The ports of one rail. Only node3, its master, has the partitions.conf with a tenant."""
    (master,), (other,) = start_fabric(node3, node4)
    set_partitions(node3, TENANTS)
    return master, other


def failure(guest, command):
    error = guest.rdmactl(command, code=1)["error"]
    assert error["code"] == "partition_config", error
    return error["message"]


def about_partitions(reply):
    return [one for one in reply["findings"] if one["code"] == "partition_config"]


def test_a_standby_needs_the_masters_partitions(node3, node4, fabric):
    master, other = fabric
    for priority in (5, 15):
        message = failure(node4, f"sm start --priority {priority}")
        assert "no partitions.conf" in message and DROPPED in message
    assert not node4.ok(f"systemctl start rdmactl-opensm@{other.guid}")

    node4.write(PARTITIONS, TENANTS)
    node4.run("rdmactl sm start --priority 5 --strict; rdmactl sm status --strict")
    assert about_partitions(node4.rdmactl("status", code=None)) == []
    node4.run(f"rm {PARTITIONS}")
    (warning,) = node4.rdmactl("sm status --strict", code=1)["findings"]
    assert DROPPED in warning["message"]
    for command in ("sm status", "status"):
        (warning,) = about_partitions(node4.rdmactl(command, code=None, user="alice"))
        assert "would change the partitions" in warning["message"] and "0x8010" not in warning["message"]

    assert DROPPED in failure(node4, "sm restart --priority 15")
    node4.run("rdmactl config set SM_PRIORITY 15")
    assert DROPPED in failure(node4, "reload")
    assert 0x8010 in master.pkeys() and node4.rdmactl("sm status")["ports"][0]["state"] == "standby"
    assert not node4.ok(f"systemctl restart rdmactl-opensm@{other.guid}") and 0x8010 in master.pkeys()


def test_a_handover_says_what_it_changed_and_is_not_repeated(node3, node4, fabric):
    master, other = fabric
    assert codes(node4.rdmactl("sm start --priority 5 --force")) == ["partition_config"]
    (change,) = node3.rdmactl("sm stop", code=1)["findings"]
    assert DROPPED in change["message"] and 0x8010 not in other.pkeys()
    node3.run(change["remedy"].rpartition(": ")[2])
    assert 0x8010 in other.pkeys()

    for command in ("sm stop", "sm restart"):
        assert DROPPED in failure(node3, command)
    (blocker,) = node3.rdmactl("stop", code=1)["blockers"]
    assert DROPPED in blocker["message"]
    node3.run("rdmactl config set SM_PRIORITY 1")
    assert DROPPED in failure(node3, "reload")

    # As at a reboot: nothing can refuse the stop, and the start brings the tenant back.
    node3.run("rdmactl sm enable --priority 10; systemctl stop 'rdmactl-opensm@*'")
    node3.wait_until(f"journalctl -p err -u 'rdmactl-opensm@*' | grep -c '{DROPPED}' | grep -qx 2")
    (restored,) = about_partitions(node3.rdmactl("start"))
    assert "P_Key 0x8010 added" in restored["message"] and 0x8010 in other.pkeys()

    node4.write(PARTITIONS, TENANTS)
    assert node3.rdmactl("sm stop --force")["findings"] == []
    assert 0x8010 in master.pkeys()
    assert node3.out("find /var/lib/rdmactl -name 'pkeys-of-*'") == ""


def test_the_partitions_can_be_changed_on_purpose(node3, node4, fabric):
    master, other = fabric
    node3.run(f"rdmactl sm stop; sed -i s/blue=0x10/blue=0x11/ {PARTITIONS}")
    (change,) = node3.rdmactl("sm start --priority 10")["findings"]
    assert DROPPED in change["message"] and 0x8011 in other.pkeys()

    node4.write(PARTITIONS, node3.read(PARTITIONS))
    start_manager(other, priority=5)
    for guest in (node3, node4):
        guest.write(PARTITIONS, TENANTS)
    assert node3.rdmactl("sm restart")["ports"][0]["state"] == "master"
    assert 0x8010 in other.pkeys()

    # A standby that differs still comes back from a restart of the stack.
    node4.run(f"rm {PARTITIONS}")
    node4.run("rdmactl restart; rdmactl sm status")
    wait_for_all("ACTIVE", fabric)
    node3.run("rdmactl config set SM_PRIORITY 1")
    assert "has changed the partitions" in failure(node3, "reload")


def test_a_private_file_is_quoted_to_root_alone(node4, fabric):
    node4.write(PARTITIONS, "blue=0x10: m4rked;\n", 0o600)
    unit = f"rdmactl-opensm@{fabric[1].guid}"
    assert not node4.ok(f"systemctl start {unit}")
    node4.wait_until(f"systemctl is-failed {unit}")
    assert "m4rked" in node4.out("rdmactl sm status", code=1)
    everything = "rdmactl sm status --json; rdmactl status --json; grep -rs '' /run/rdmactl /var/lib/rdmactl"
    seen = node4.out(f"set +e; {everything}", code=None, user="alice")
    assert "only root may read why" in seen and "m4rked" not in seen


def test_removing_the_package_spares_the_only_manager(node3, node4, fabric):
    master, other = fabric
    node3.write("/root/preun", RPM_PREUN.read_text())
    for removal in ("dpkg --purge rdmactl", "sh /root/preun 0"):
        assert "the fabric's only subnet manager" in node3.run(removal, code=1).err
    assert node3.rdmactl("sm status")["ports"][0]["state"] == "master"

    node4.write(PARTITIONS, TENANTS)
    start_manager(other, priority=5)
    assert f"is {other.guid}" in node3.out("dpkg --purge rdmactl")
    assert not node3.ok("pgrep -x opensm") and 0x8010 in master.pkeys()
