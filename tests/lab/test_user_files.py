"""Files that a user names, and paths that another user can influence."""

import json

import pytest
from probing import start_soft_roce

# Each writes a document that starts with this text to FILE.
WRITERS = {"rdmactl snapshot -o FILE": "{", "rdmactl mesh node1,node2 --html FILE": "<!"}


@pytest.fixture(scope="module")
def started(node1, node2):
    start_soft_roce(node1, node2)
    node1.run("sysctl -q fs.protected_symlinks=1 fs.protected_fifos=1 fs.protected_regular=2; echo kept >/etc/precious")


def test_root_writes_nothing_where_alice_points_it(node1, started):
    node1.run(
        "ln -s /etc/precious /tmp/link; ln -s /etc/absent /tmp/dangling; ln -s /etc /tmp/directory; mkfifo /tmp/pipe",
        user="alice",
    )
    node1.run("ln -s /tmp/link /root/chain")
    for command in (*WRITERS, "rdmactl fabric scan --html FILE", "rdmactl fabric topology --slurm -o FILE"):
        for name in ("/tmp/link", "/tmp/dangling", "/tmp/directory/precious", "/tmp/pipe", "/root/chain"):
            refused = node1.run(command.replace("FILE", name), code=None)
            assert refused.code != 0 and f"cannot write {name}" in refused.err, (command, name, refused.err)
    assert node1.out("cat /etc/precious; test ! -e /etc/absent") == "kept"


def test_a_private_document_is_private_whatever_was_there(node1, started):
    node1.run("umask 0; echo old >/tmp/hers; echo old >~/hers", user="alice")
    node1.run("rdmactl snapshot --redact -o /tmp/mine; ln -s /tmp/mine /root/link")
    assert node1.out("stat -c '%U %a' /tmp/mine") == "root 644"
    for name in ("/root/link", "/tmp/hers", "/home/alice/hers"):
        assert node1.out(f"rdmactl snapshot -o {name} >/dev/null; stat -Lc '%U %a' {name}") == "root 600"
    assert node1.out("readlink /root/link; ls -A /tmp | grep rdmactl-new || true") == "/tmp/mine"


def test_standard_output_and_pipes_are_streams(node1, node2, started):
    for command, start in WRITERS.items():
        node1.run(f"echo first >log; {command.replace('FILE', '/dev/stdout')} >>log; echo last >>log")
        first, *document, last = node1.read("log").splitlines()
        assert (first, last) == ("first", "last") and document[0].startswith(start) and "Wrote" not in document[-1]
    for script in (
        "rdmactl snapshot -o /dev/stdout | cat",
        "runuser -u alice -- rdmactl snapshot -o /dev/stdout | cat",
        "mkfifo pipe; cat pipe & rdmactl snapshot -o pipe >/dev/null; wait",
        "script -qec 'rdmactl snapshot -o /dev/tty >/dev/null 2>&1' /dev/null",
    ):
        assert json.loads(node1.out(script))["format"] == 2, script


def test_the_daemon_follows_no_link_in_another_users_directory(node1, started):
    node1.run("mkdir -p collector /tmp/text; ln -s /etc collector/text; ln -s /etc/precious /tmp/text/rdma.conf", user="alice")
    node1.run("rdmactl config set METRICS_FILE /home/alice/collector/text/ours.prom")
    node1.wait_until("rdmactl status | grep -F 'a link that another user may have made'")
    node1.run("test ! -e /etc/ours.prom; ln -sf /tmp/text/rdma.conf /etc/rdma/rdma.conf")
    assert node1.rdmactl("config set IB_SL 3", code=1)["error"]["code"] == "refused"
    assert node1.read("/etc/precious") == "kept\n"


def test_a_users_scripts_are_read_with_her_rights(node1, started):
    node1.run("rdmactl memlock set unlimited; echo 'ulimit -l 64' >/root/script")
    node1.run("ln -sf /root/script .profile", user="alice")
    assert "/home/alice/.profile" not in node1.out("rdmactl doctor --user alice")
    node1.run("rm .profile; echo 'ulimit -l 64' >.profile; chmod 600 .profile", user="alice")
    assert "/home/alice/.profile:1" in node1.out("rdmactl doctor --user alice", code=1)


def test_masks_in_an_image_are_refused_and_nothing_is_changed(node1, started):
    node1.run("""
        mkdir -p image/etc/{modprobe.d,systemd/system}
        ln -s /dev/null image/etc/modprobe.d/rdmactl.conf
        ln -s /dev/null image/etc/systemd/system/rdmactl.service""")
    before = node1.out("find image")
    for command in ("config set IPOIB_LOAD no", "enable", "sm enable"):
        assert "is masked" in node1.rdmactl(f"{command} --root image", code=1)["error"]["message"], command
    assert node1.out("find image") == before


def test_the_remedy_for_utf16_loses_nothing(node1, started):
    node1.run("(seq -f '# line %g' 8000; echo IB_SL=3) >plain; iconv -t UTF-16 plain >/etc/rdma/rdma.conf")
    node1.run(node1.rdmactl("config check", code=6)["findings"][0]["remedy"])
    assert node1.out("cmp plain /etc/rdma/rdma.conf; rdmactl config get IB_SL") == "3"


def test_a_snapshot_that_takes_all_the_memory_is_no_verdict(node1, started):
    for content in ("[" + "0," * 4_000_000 + "0]", "[" + '"",' * 590_000 + "0]"):
        node1.write("large.json", content)
        assert "cannot use large.json" in node1.run("ulimit -v 40000; rdmactl doctor --from large.json", code=2).err
