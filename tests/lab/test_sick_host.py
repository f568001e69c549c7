"""A dead directory service, callers that never listen, and files that only root may read."""

import pytest

from stack_support import HAS_NO_WORKER, HOLD_DEVICE, codes, modules, start_stacks

# glibc opens a source's library at the first lookup that needs it, and opening a FIFO never ends.
# Only rdmactl and its daemon get that source, for the tests' own ssh would hang as well.
DEAD_DIRECTORY = r"""
    mkfifo /usr/lib/x86_64-linux-gnu/libnss_dead.so.2
    sed -E 's/^(passwd|group):.*/\1: files dead/' /etc/nsswitch.conf >/etc/dead.conf
    printf '[Service]\nBindPaths=/etc/dead.conf:/etc/nsswitch.conf\n' | systemctl edit --stdin rdmactld
    systemctl restart rdmactld
"""
WRAPPER = """#!/bin/sh
exec unshare -m sh -c 'mount --bind /etc/dead.conf /etc/nsswitch.conf && exec /usr/bin/rdmactl "$@"' - "$@"
"""


@pytest.fixture(scope="module", autouse=True)
def stack(node4):
    start_stacks(node4)
    node4.run("rdmactl memlock set unlimited")


@pytest.mark.long
def test_a_dead_directory_service_costs_only_names(node4):
    node4.spawn(HOLD_DEVICE.replace("exec", "exec setpriv --reuid 54321"))
    node4.wait_until("pgrep -u 54321 sleep")
    node4.write("/etc/security/limits.d/a.conf", "@physics - memlock unlimited\n")
    node4.run(DEAD_DIRECTORY)
    node4.write("/usr/local/bin/rdmactl", WRAPPER, 0o755)
    assert node4.rdmactl("doctor --timeout 40")["ok"]
    assert node4.rdmactl("doctor --user alice --timeout 40")["ok"]
    assert "directory service" in node4.rdmactl("doctor --user carol")["findings"][0]["message"]
    assert node4.rdmactl("probe localhost -e")["ok"] and node4.rdmactl("healthcheck")["ok"]
    assert "54321" in node4.rdmactl("stop", code=1)["blockers"][0]["message"]
    node4.run("rdmactl stop --force")
    assert modules(node4) == set()


def test_calls_that_want_no_answer_leave_no_worker(node4):
    node4.run("ip link set fab0 down")
    call = '{"method":"io.rdmactl.Wait","parameters":{"timeout":86400},"oneway":true}'
    node4.run(
        f"for i in {{1..20}}; do printf '%s\\0' '{call}' | socat -u - UNIX:/run/rdmactl/io.rdmactl; done", user="alice"
    )
    assert codes(node4.rdmactl("status", code=1, user="alice")) == ["port_down"]
    node4.wait_until(HAS_NO_WORKER)


def test_what_only_root_may_read_is_not_quoted_to_others(node4):
    node4.write("/etc/rdma/rdma.conf.d/a.conf", "IGNORE_PORTS=hunter2\nSM_PRIORITY=hunter2\nhunter2=1\n", 0o600)
    node4.write("/etc/security/limits.d/a.conf", "hunter2 - memlock 64G\n", 0o600)
    node4.write("/etc/profile.d/a.sh", "ulimit -l 1234\n", 0o600)
    node4.run("rdmactl config set METRICS_FILE /run/rdmactl/metrics.prom")
    node4.wait_until("test -e /run/rdmactl/metrics.prom")
    commands = ("status", "doctor", "config show", "config check", "check memlock", "metrics", "sm status")
    script = "".join(f"rdmactl {command} --json 2>&1 || true\n" for command in commands)
    assert "hunter2" in node4.out(script)
    said = node4.out(script + "grep -rs hunter2 /run/rdmactl || true", user="alice")
    assert "hunter2" not in said and "1234 KiB" not in said
