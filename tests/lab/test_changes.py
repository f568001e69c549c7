"""Changes that never surprise a running job, an administrator or a configuration tool."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from stack_support import CONF, codes, modules, outcomes, snapshot, start_stacks

PLAYBOOK = Path(__file__).parents[2] / "etc/examples/ansible/rdma.yml"

HOLD_IN_A_THREAD = """
import ctypes, os, signal, threading
libc = ctypes.CDLL(None)
def hold():
    {before}
    os.open("/dev/infiniband/uverbs0", os.O_RDWR); print("open", flush=True); signal.pause()
threading.Thread(target=hold).start()
{after}
"""
# Each takes SIGTERM as a call to wait for all the others, as the ranks of a job do.
RANK = """
trap 'touch /run/ranks/$BASHPID; until set -- /run/ranks/*; (($# == 32)); do read -t 0.5 <&4; done; echo clean; exit' TERM
while :; do read -t 1 <&4; done
"""


@pytest.mark.long
def test_every_thread_is_a_holder(node1):
    start_stacks(node1)
    node1.run("rdmactl soft add fab1")
    other = node1.spawn("exec sleep infinity 3<>/dev/infiniband/uverbs1")
    node1.wait_until(f"test -e /proc/{other.pid}/fd/3")
    for before, after in (("pass", "libc.pthread_exit(0)"), ("libc.unshare(0x400)", "")):
        node1.write("/run/hold.py", HOLD_IN_A_THREAD.format(before=before, after=after))
        with node1.spawn("exec python3 /run/hold.py") as job:
            node1.wait_until(f"grep -q open /run/{job.unit}.out")
            for command in ("soft remove fab0", "stop"):
                assert job.pid in [blocker["pid"] for blocker in node1.rdmactl(command, code=1)["blockers"]]


def test_a_forced_stop_signals_all_ranks_together(node1):
    start_stacks(node1)
    script = f"set +e; mkdir /run/ranks; mkfifo /run/idle\nfor i in {{1..32}}; do ( echo up; {RANK} ) 3<>/dev/infiniband/uverbs0 4<>/run/idle & done; wait"
    job = node1.spawn(script)
    node1.wait_until(f"[[ $(grep -c up /run/{job.unit}.out) == 32 ]]")
    assert list(outcomes(node1.rdmactl("stop --force"), "end_process").values()) == ["done"] * 32
    assert len(node1.out("ls /run/ranks").split()) == 32 and modules(node1) == set()


@pytest.mark.long
def test_only_our_own_metrics_file_is_replaced_or_removed(node1):
    node1.write("/srv/theirs.prom", "their_metric 1\n")
    node1.run("rdmactl config set METRICS_FILE /srv/theirs.prom")
    node1.wait_until("journalctl -u rdmactld | grep 'left alone'")
    node1.run("rdmactl config set METRICS_FILE /srv/ours.prom")
    node1.wait_until("test -s /srv/ours.prom")
    node1.run("dpkg --purge rdmactl")
    assert node1.out("grep -r '' /srv/*.prom") == "their_metric 1"


def test_a_bad_value_or_state_file_costs_only_its_own_feature(node1):
    node1.write(CONF, "SOFT_ROCE=fab0\nISER_LOAD=no\nMONITOR_INTERVAL=6o\n")
    node1.run("systemctl start rdmactl; rdmactl wait; rdmactl probe localhost -e")
    assert codes(node1.rdmactl("status")) == ["bad_config"]
    node1.run("rdmactl status --strict", code=1)

    node1.write(CONF, "SOFT_ROCE=fab0\nISER_LOAD=noo\nRESPONDER=noo\n")
    node1.run("rdmactl reload; grep 'blacklist ib_iser' /etc/modprobe.d/rdmactl.conf")
    assert node1.rdmactl("status")["responder_port"] is None

    node1.write("/run/rdmactl/stack.json", '{"started": tr')
    assert node1.rdmactl("status")["started"]
    node1.run("systemctl stop rdmactl")
    assert modules(node1) == set()


@pytest.mark.long
def test_start_takes_up_what_its_own_modules_bring(node1):
    node1.write("/etc/modprobe.d/zz.conf", "options dummy numdummies=1\n")
    node1.write(CONF, "EXTRA_MODULES=dummy\nSOFT_ROCE='dummy0 late0'\n")
    assert outcomes(node1.rdmactl("start"), "add_device") == {"rxe_dummy0": "done", "rxe_late0": "waiting"}

    # An interface arrives while a change waits for a unit.
    node1.write("/etc/systemd/system/rdmactl-responder.socket.d/a.conf", "[Socket]\nExecStartPre=flock /run/gate true\n")
    node1.run("systemctl daemon-reload; systemctl stop rdmactl-responder.socket")
    with node1.spawn("exec flock /run/gate sleep infinity"):
        node1.wait_until("! flock -n /run/gate true")
        node1.spawn("rdmactl reload")
        node1.wait_until("systemctl list-jobs | grep responder")
        node1.run("ip link add late0 type dummy; udevadm settle")
    node1.wait_until("test -e /sys/class/infiniband/rxe_late0")


@pytest.mark.long
def test_a_restart_that_systemd_cannot_refuse_is_made_plain(each_debian):
    node = each_debian
    start_stacks(node)
    with node.spawn("exec sleep infinity 3<>/dev/infiniband/uverbs0") as job:
        node.wait_until(f"test -e /proc/{job.pid}/fd/3")
        node.run("systemctl restart rdmactl")
        assert job.running()
    assert "was refused" in node.out("systemctl show --value --property StatusText rdmactl")
    node.wait_until("journalctl -p warning -t rdmactl | grep 'was refused'")
    assert codes(node.rdmactl("status")) == ["refused"]
    node.run("systemctl restart rdmactl")
    assert codes(node.rdmactl("status")) == [] and node.out("systemctl show --value --property StatusText rdmactl") == ""


def test_every_change_has_a_dry_run_and_a_second_run_changes_nothing(node1):
    def state():
        return snapshot(node1) + node1.out("find /etc/systemd /etc/security /etc/modprobe.d -name '*rdmactl*'")

    for command in (
        "config set ISER_LOAD no", "config unset ISER_LOAD", "enable", "disable", "sm enable --priority 3", "sm disable",
        "memlock set 1G", "memlock reset", "soft add fab0", "start", "soft remove fab0", "stop",
    ):  # fmt: skip
        node1.run("udevadm settle; systemctl list-jobs --no-legend | grep -q . && systemctl start rdma-hw.target; :")
        before = state()
        assert node1.rdmactl(f"{command} --dry-run")["changed"] and state() == before, command
        twice = node1.run(f"for run in 1 2; do rdmactl {command} --json; done | jq -s 'map(.changed)'").json
        assert twice == [True, False], command


def test_an_image_is_edited_and_never_this_host(node1):
    edits = ("enable", "config set ISER_LOAD no", "sm enable --port 0x0002c90300001234 --priority 5", "memlock set unlimited")
    listing = "find {}/etc -name '*rdmactl*' -o -name rdma.conf -newer /run/before | sed 's|.*/etc/||' | sort"
    node1.run("""
        mkdir /run/{image,upper,work,chroot}; touch /run/before; chown alice /run/image
        mount -t overlay overlay -o lowerdir=/,upperdir=/run/upper,workdir=/run/work /run/chroot
        mount --bind /proc /run/chroot/proc; mount --bind /run /run/chroot/run""")
    own = node1.out(listing.format(""))
    for edit in edits:
        node1.run(f"rdmactl {edit} --root /run/image", user="alice")
        node1.run(f"chroot /run/chroot rdmactl {edit}")
    assert node1.out(listing.format("/run/image")).split() == [
        "modprobe.d/rdmactl.conf", "rdma/rdma.conf", "security/limits.d/zz-rdmactl.conf",
        "systemd/system/multi-user.target.wants/rdmactl.service",
    ]  # fmt: skip
    assert node1.out("systemctl --root /run/chroot is-enabled rdmactl; chroot /run/chroot rdmactl config get SM_PRIORITY").split() == ["enabled", "5"]
    assert "chroot" in node1.run("chroot /run/chroot rdmactl soft add fab0", code=1).err
    assert node1.out(listing.format("")) == own and modules(node1) == set()
    node1.run("rdmactl enable --root /run/absent", code=2)


@pytest.mark.long
def test_the_playbook_changes_nothing_the_second_time(node1, tmp_path):
    node1.run("rdmactl soft add fab0")
    variables = {"ansible_ssh_args": " ".join(node1.ssh()[1:-1]), "ansible_python_interpreter": "/usr/bin/python3", "ansible_become": False}
    environment = {**os.environ, "ANSIBLE_HOME": str(tmp_path), "ANSIBLE_PIPELINING": "1", "LC_ALL": "C.UTF-8"}

    def changed_tasks():
        command = ["ansible-playbook", "-i", f"{node1},", "-e", json.dumps(variables), PLAYBOOK]
        done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return int(re.findall(r"changed=(\d+)", done.stdout)[-1])

    assert [changed_tasks(), changed_tasks()] == [2, 0]
    assert "ib_ipoib" in modules(node1) and node1.out("cat /sys/class/net/fab0/mtu") == "9000"


@pytest.mark.long
def test_values_as_people_type_them(node1):
    start_stacks(node1)
    (path,) = node1.rdmactl("probe 'node[1]' -e -n 1 -s 4K -m 1k --pkey 0XFFFF")["paths"]
    assert (path["host"], path["size"], path["mtu"]) == ("node1", 4096, 1024)
    assert "sent_pkts" not in node1.out("rdmactl probe node1 -e -n 1")
    assert node1.out("rdmactl version") == node1.out("rdmactl --version")
    assert node1.out("rdmactl help sm start") == node1.out("rdmactl sm start --help")
