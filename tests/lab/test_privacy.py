"""Marked values in a private rdma.conf must reach neither alice nor a redacted snapshot."""

import json
import re

import pytest
from infiniband import start_fabric
from stack_support import codes

# Each value is nowhere else on the host. None has an effect that the kernel or systemd shows to all.
SETTINGS = """
MONITOR_PEERS='zqvault[1-2].corp.invalid'
MONITOR_INTERVAL=2.125s
MONITOR_FABRIC=yes
METRICS_FILE=/run/zqdirectory/zqfile.prom
RESPONDER_ALLOW=198.18.173.0/24
EXPECT_PORTS=zqport/1
IGNORE_PORTS='zqignored*'
EXPECT_RATE='7.625 zqrate=9'
EXPECT_MTU='zqmtu=8191'
MEMLOCK_NEED=7919M
EXTRA_MODULES=zqmodule
SOFT_IWARP=zqnetdev
SM_PORTS=zqmanager/1
SM_CONFIG=/etc/opensm/zqopensm.conf
"""
BAD_LINES = """
MONITOR_PEERS zqbare[1-4].corp.invalid
RESPONDER_ALLOW=zqlogin1.corp.invalid
RESPONDER_ALLOW=198.19.*
ZQKEY=zqvalue
IB_SL=90210
"""
WORDS = r"zq[a-z]{3}|corp\.invalid|198\.18\.173|198\.19\.\*|\b90210\b"
# The settings' numbers, also as the metrics would give them.
NUMBERS = r"\b(2\.125|7\.625|953125000|7919M|7\.7\d* GiB|8303673344)\b"

COMMANDS = (
    "status -v", "doctor", "healthcheck", "wait --timeout 0.1", "env", "metrics", "snapshot", "baseline show",
    "config show", "config check", "config get MONITOR_PEERS", "check memlock", "check vma", "sm status", "sm logs",
    "fabric scan", "fabric links", "fabric topology --slurm", "probe localhost", "diff /tmp/hers.json",
)  # fmt: skip


@pytest.fixture(scope="module")
def planted(node3, node4):
    (ours,), _ = start_fabric(node3, node4)
    node_guid = node3.out(f"tr -d : </sys/class/infiniband/{ours.device}/node_guid")
    node3.write("/etc/rdma/ib-node-name-map", f'0x{node_guid} "zqadapter"\n', mode=0o600)
    node3.write("/etc/opensm/zqopensm.conf", "")
    node3.run("install -d -m 711 /run/zqdirectory; chmod 600 /etc/rdma/rdma.conf")
    node3.run("cat >/etc/rdma/rdma.conf", stdin=SETTINGS)
    node3.run("rdmactl baseline save; rdmactl fabric save; rdmactl start", code=None)
    node3.run("cat >>/etc/rdma/rdma.conf", stdin=BAD_LINES)
    node3.run("rdmactl reload; rdmactl sm restart", code=None)
    node3.wait_until("grep -c '^rdmactl_probe_success' /run/zqdirectory/zqfile.prom | grep -x 2")
    node3.wait_until("grep ^rdmactl_fabric_ok /run/zqdirectory/zqfile.prom")


def marks(text, pattern=f"{WORDS}|{NUMBERS}"):
    return [text[max(found.start() - 80, 0) : found.end() + 40] for found in re.finditer(pattern, text, re.I)]


def test_nothing_that_alice_can_read_or_ask_for_has_a_marked_value(node3, node4, planted):
    for command in ("status", "baseline show", "metrics", "fabric links"):
        assert marks(node3.out(f"rdmactl {command}", code=None)), f"root sees them in {command}"

    node3.run("rdmactl snapshot -o /tmp/hers.json", user="alice")
    for command in COMMANDS:
        assert not marks(node3.out(f"rdmactl {command} --json --debug 2>&1", user="alice", code=None)), command
    interface = node3.out("/usr/libexec/rdmactl/rdmactld --interface")
    for method in re.findall(r"^method (\w+)", interface, re.M):
        call = f"varlinkctl call /run/rdmactl/io.rdmactl io.rdmactl.{method} '{{\"timeout\": 5}}'"
        call = call if method in ("Wait", "GetFacts") else call.replace('"timeout": 5', "")
        assert not marks(node3.out(f"{call} 2>&1", user="alice", code=None)), method

    everything = """
        find /etc/rdma /etc/modprobe.d /etc/systemd/system /run /tmp /var/lib/rdmactl /var/log /var/cache/opensm \\
            -type f -readable -not -path '/run/udev/*' -not -name '*.journal' -size -1024k -exec grep -IH '' {} +
        systemctl show 'rdmactl*'; systemctl status 'rdmactl*'; journalctl -n 1000; ps axww"""
    found = node3.out(f"set +e; ({everything}) 2>/dev/null", user="alice", code=None)
    found += node3.out("cat /run/zqdirectory/zqfile.prom", user="alice")
    assert "rdmactl_probe_success" in found and "stack.json" in found
    assert not marks(found)

    # The line that Slurm and NHC show to every user.
    assert marks(node3.out("rdmactl healthcheck --json", code=1)) and not marks(node3.out("rdmactl healthcheck", code=1))
    assert [peer["host"] for peer in node3.rdmactl("status", user="alice", code=None)["monitor"]["peers"]] == ["private-1", "private-2"]
    assert node3.rdmactl("baseline show", user="alice")["baseline"]["profile"]["adapters"]


def test_a_redacted_snapshot_has_no_marked_value_and_the_same_verdict(node3, node4, planted):
    node3.run("systemd-run --unit zqpayroll sleep infinity")
    node3.write("/etc/security/limits.d/site_node3.conf", "@zqgroup - memlok 64\nalice - memlock 64\n")
    plain, redacted, again = (
        node3.out(f"rdmactl snapshot node4 --unit zqpayroll --user alice {option}") for option in ("", "--redact", "--redact")
    )
    secrets = f"{WORDS}|node3|node4|alice"
    assert len({found.lower() for found in re.findall(secrets, plain, re.I)}) > 20
    assert not marks(redacted, secrets)
    verdicts = [node4.rdmactl("doctor --from -", stdin=text, code=1) for text in (plain, redacted)]
    assert codes(verdicts[0]) == codes(verdicts[1])

    for name, text in (("plain", plain), ("redacted", redacted), ("again", again)):
        node4.write(name, text)
    for pair in ("redacted again", "plain redacted"):
        assert node4.rdmactl(f"diff {pair}", code=None)["differences"] == [], pair
    assert json.loads(redacted)["redacted"]


def test_an_upgrade_closes_what_the_release_left_open(node3, node4, planted):
    files = "/var/lib/rdmactl/baseline.json /var/lib/rdmactl/fabric.json"
    node3.run(f"chmod 644 {files}; dpkg-reconfigure rdmactl")
    assert node3.out(f"stat -c %a {files}").split() == ["600", "600"]
