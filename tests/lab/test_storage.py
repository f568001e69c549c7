"""stop never pulls the stack from under real I/O, and doctor knows what storage needs.

node1 is the client and node2 the server.
"""

import pytest

import cases
from stack_support import modules, snapshot, start_stacks

NQN = "nqn.2026-01.example:lab"
NVME_TARGET = f"""
modprobe -a nvmet-rdma loop; truncate -s 32M /run/disk; disk=$(losetup --find --show /run/disk)
cd /sys/kernel/config/nvmet; mkdir subsystems/{NQN} subsystems/{NQN}/namespaces/1 ports/1
echo 1 >subsystems/{NQN}/attr_allow_any_host
echo $disk >subsystems/{NQN}/namespaces/1/device_path; echo 1 >subsystems/{NQN}/namespaces/1/enable
echo rdma >ports/1/addr_trtype; echo ipv4 >ports/1/addr_adrfam
echo 192.0.2.2 >ports/1/addr_traddr; echo 4420 >ports/1/addr_trsvcid
ln -s $PWD/subsystems/{NQN} ports/1/subsystems/
"""
NFS_SERVER = """
mkdir -p /srv/x; echo '/srv/x 192.0.2.0/24(rw,no_root_squash,insecure,fsid=1,no_subtree_check)' >/etc/exports
systemctl start nfs-server; rdmactl config set SVCRDMA_LOAD yes; rdmactl reload
"""
NFS_MOUNT = "mount -t nfs -o vers=4.2,proto=rdma,port=20049 192.0.2.2:/srv/x"


@pytest.fixture(scope="module", autouse=True)
def stacks(node1, node2):
    start_stacks(node1, node2)
    node1.run("mkdir /mnt/nfs /mnt/nvme")
    node2.run(NFS_SERVER + "grep rdma /proc/fs/nfsd/portlist" + NVME_TARGET)


def refusal(guest, command="stop --force"):
    before = snapshot(guest)
    blockers = guest.rdmactl(command, code=1)["blockers"]
    assert snapshot(guest) == before
    return {blocker["kind"]: blocker for blocker in blockers}


def round_trip(guest, directory):
    guest.run(
        f"head -c 200k /dev/urandom >/run/data; dd if=/run/data of={directory}/data conv=fsync\n"
        f"dd if={directory}/data iflag=direct bs=4k | cmp - /run/data"
    )


def test_a_running_pingpong_survives_a_refusal(node1, node2):
    options = "-d rxe_fab0 -g 1 -e -n 2000000000"
    sent = "cat /sys/class/infiniband/rxe_fab0/ports/1/hw_counters/sent_pkts"
    with node2.spawn(f"exec ibv_rc_pingpong {options}"):
        node2.wait_until("ss -ltn | grep :18515")
        with node1.spawn(f"exec ibv_rc_pingpong {options} node2", user="alice") as client:
            node1.wait_until(f"test $({sent}) -gt 10")
            assert refusal(node1, "stop")["process"]["pid"] == client.pid
            node1.wait_until(f"test $({sent}) -gt {int(node1.out(sent)) + 100}")


def test_every_kind_of_storage_is_listed_at_once_and_works_until_the_remedies_are_run(node1, node2):
    node1.run(f"{NFS_MOUNT} /mnt/nfs; modprobe nvme-rdma")
    node1.run(f"nvme connect -t rdma -a 192.0.2.2 -s 4420 -n {NQN}")
    node1.wait_until("test -b /dev/nvme0n1")
    node1.run("mkfs.ext4 -q -O ^has_journal /dev/nvme0n1; mount /dev/nvme0n1 /mnt/nvme")

    client = refusal(node1)
    assert set(client) == {"nfs_mount", "nvme_host"}
    assert client["nfs_mount"]["remedy"] == "umount /mnt/nfs"
    assert set(refusal(node2)) == {"nfs_listener", "nvme_target"}
    assert set(refusal(node1, "soft remove fab0")) == set(refusal(node1, "restart --force")) == set(client)

    node1.run("rdmactl config set NVME_LOAD no; rdmactl config set XPRTRDMA_LOAD no; rdmactl reload")
    assert {"nvme_rdma", "rpcrdma"} <= modules(node1)
    round_trip(node1, "/mnt/nfs")
    round_trip(node1, "/mnt/nvme")

    node1.run("umount /mnt/nvme /mnt/nfs; nvme disconnect -d nvme0")
    node2.run(f"systemctl stop nfs-server; rm /sys/kernel/config/nvmet/ports/1/subsystems/{NQN}")
    for node in (node1, node2):
        node.run("rdmactl stop")
        assert modules(node) == set()


def test_mounts_that_the_host_cannot_see_still_block(node1):
    with node1.spawn(f"exec unshare --mount sh -c '{NFS_MOUNT} /mnt/nfs && exec sleep infinity'") as job:
        node1.wait_until(f"grep proto=rdma /proc/{job.pid}/mounts")
        node1.run(refusal(node1)["nfs_mount"]["remedy"])
    node1.run(f"{NFS_MOUNT} /mnt/nfs; touch /mnt/nfs/data")
    with node1.spawn("exec sleep infinity 3</mnt/nfs/data") as job:
        node1.wait_until(f"test -L /proc/{job.pid}/fd/3")
        node1.run("umount --lazy /mnt/nfs")
        assert "rpcrdma has a connection" in refusal(node1)["module"]["message"]


def storage_row(guest):
    reply = guest.rdmactl("doctor --timeout 60", code=None)
    print(reply["findings"])
    return next((check["verdict"], check["detail"]) for check in reply["checks"] if check["name"] == "storage")


def storage_findings(reply):
    return [finding for finding in reply["findings"] if finding["code"] == "storage_transport"]


@pytest.mark.case
def test_an_nfs_server_that_has_lost_its_listener(node1, node2):
    node1.run("echo 'node2:/srv/x /mnt/nfs nfs vers=4.2,proto=rdma,port=20049,retry=0 0 0' >>/etc/fstab")
    assert storage_row(node1) == ("ok", "node2 listens on port 20049")

    node2.run("rpc.nfsd 0; rpc.nfsd 2; ! grep rdma /proc/fs/nfsd/portlist")
    assert not node1.ok("timeout 20 mount /mnt/nfs")
    (finding,) = storage_findings(cases.diagnose("nfs server without its listener", node1, code=1))
    assert finding["severity"] == "error" and "nothing listens for RDMA at 192.0.2.2" in finding["message"]
    assert node1.rdmactl("healthcheck")["verdict"] == "healthy"

    (finding,) = storage_findings(node2.rdmactl("doctor --timeout 60", code=1))
    node2.run(finding["fix"]["command"])
    node1.run("mount /mnt/nfs")
    assert storage_row(node1) == ("ok", "192.0.2.2 listens on port 20049")


def test_a_mount_that_cannot_have_rdma(node1):
    for server, change, reason in (
        ("node2-mgmt", "true", "leaves by mgmt0"),
        ("node2", "mount -o vers=4.2 192.0.2.2:/srv/x /mnt/nfs", "mounted over tcp"),
        ("node2", "modprobe -r rpcrdma; echo install rpcrdma /bin/false >/etc/modprobe.d/a.conf", "a.conf:1"),
    ):
        node1.run(f"echo '{server}:/srv/x /mnt/nfs nfs rdma' >/etc/fstab; {change}")
        (finding,) = storage_findings(node1.rdmactl("doctor --timeout 60", code=1))
        assert reason in finding["message"]


def test_an_nvme_target_is_knocked_at_from_both_hosts(node1, node2):
    node1.write("/etc/nvme/discovery.conf", "-t rdma -a 192.0.2.2 -s 4420\n")
    assert storage_row(node1) == ("ok", "192.0.2.2 listens on port 4420")
    assert storage_row(node2) == ("ok", "192.0.2.2 listens on port 4420, the NFS server listens")
    node2.run(f"rm /sys/kernel/config/nvmet/ports/1/subsystems/{NQN}")
    assert not node1.ok("modprobe nvme-rdma; nvme discover -t rdma -a 192.0.2.2 -s 4420")
    assert storage_row(node1) == ("failed", "storage_transport")


def test_a_mount_keeps_its_links_mtu_and_an_idle_listener_does_not(node1, node2):
    node2.run("rdmactl config set ROCE_MTU 1400; rdmactl reload; rdmactl config unset ROCE_MTU; rdmactl reload")
    node1.run(f"{NFS_MOUNT} /mnt/nfs; rdmactl config set ROCE_MTU 1400")
    assert list(refusal(node1, "reload")) == ["nfs_mount"]
    round_trip(node1, "/mnt/nfs")
