"""The responder's access rule and bounds, each tried one past its limit."""

import re
from collections import Counter

import pytest

from harness import Guest
from probing import CALLER, RESPONDER, cause, changed, healthy, start_soft_roce, wait_until_responder_is_idle

MIB = 1 << 20


@pytest.fixture(scope="module", autouse=True)
def fabric(node1: Guest, node2: Guest) -> None:
    start_soft_roce(node1, node2)
    node2.run("ip route add local 10.99.0.0/24 dev lo")


def answers(guest: Guest, script: str) -> list[str]:
    said = guest.out("python3 -", stdin=CALLER + script).splitlines()
    wait_until_responder_is_idle(guest)
    return said


def test_the_sandbox_is_tight(node2: Guest) -> None:
    report = node2.out(f"systemd-analyze security {RESPONDER}")
    assert float(re.findall(r"level for \S+ ([\d.]+)", report)[0]) <= 2.0


def test_answers_private_addresses_and_its_own_subnets(node1: Guest, node2: Guest) -> None:
    def public(guest: Guest, netdev: str) -> tuple[Guest, str, str]:
        """A block that counts as global, on a link that leads nowhere but to the other guest."""
        address = f"192.88.99.{guest.name[-1]}/24 dev {netdev}"
        return guest, f"ip address add {address}", f"ip address del {address}"

    with changed(*public(node1, "fab1")), changed(*public(node2, "fab1")):
        cause(node1, "192.88.99.2", "responder_denied", "peer")
    with changed(*public(node1, "fab0")), changed(*public(node2, "fab0")):
        node1.wait_until("rdmactl probe 192.88.99.2 -e -n 1")


def test_the_access_list_replaces_the_default_at_once(node1: Guest, node2: Guest) -> None:
    drop_in = "/etc/rdma/rdma.conf.d/allow.conf"
    node2.write(drop_in, f"RESPONDER_ALLOW={node1.mgmt0}\n")
    assert node1.fab0 in cause(node1, "node2", "responder_denied", "peer")["message"]
    healthy(node1, "node2-mgmt -e -n 1")
    assert "closed the connection" in node1.run("rdmactl pingpong -p 18514 node2", code=1).err
    node2.write(drop_in, "RESPONDER_ALLOW=198.51.100.1/99\n")
    assert cause(node1, "node2-mgmt", "responder_denied", "peer")["remedy"] == "rdmactl config check"
    node2.run(f"rm {drop_in}")


def test_sessions_are_bounded(node2: Guest) -> None:
    sources = "[1] * 5 + [2 + i // 4 for i in range(17)] + list(range(7, 19))"
    said = answers(node2, f"for source in {sources}: show(hello(source))")
    busy = "responder_busy: the responder is busy: it allows "
    assert said == [
        *["ok"] * 4, busy + "4 sessions for one address",
        *["ok"] * 28, busy + "32 sessions",
    ]  # fmt: skip


def test_a_few_addresses_cannot_take_every_session(node1: Guest, node2: Guest) -> None:
    node2.write("/run/hog.py", CALLER + "for i in range(40): show(hello(1 + i // 4))\nprint('full', flush=True); time.sleep(600)")
    with node2.spawn("python3 /run/hog.py") as hog:
        node2.wait_until(f"grep -q full /run/{hog.unit}.out")
        assert "one session for each address" in hog.output()
        healthy(node1, "node2 -e -n 1")


def test_a_busy_responder_is_tried_again(node2: Guest) -> None:
    script = CALLER + """
import subprocess
for i in range(4):
    held.append(socket.create_connection(("127.0.0.1", 18514), 100, (f"127.0.1.{i + 1}", 0)))
    ask(held[-1], verb="hello", timeout=1000)
probe = subprocess.Popen("rdmactl probe localhost -e -n 1 --timeout 60 >&2", shell=True)
subprocess.run("until journalctl -u rdmactl-responder | grep -q 'one address'; do sleep 0.1; done", shell=True)
held.clear()
print(probe.wait())
"""
    assert node2.out("python3 -", stdin=script) == "0"


def test_memory_is_bounded(node2: Guest) -> None:
    """A session is charged its buffer and 128 KiB for its queues."""
    sizes = [16 * MIB + 1, *[16 * MIB] * 15, 14 * MIB + 1, 14 * MIB]
    assert answers(node2, f"for source, size in enumerate({sizes}, 1): show(pin(source, size))") == [
        "too_large: a responder takes messages of at most 16 MiB",
        *["ok"] * 15,
        "responder_busy: the responder is busy: it allows 256 MiB of pinned memory",
        "ok",
    ]


def test_bad_requests_are_refused(node2: Guest) -> None:
    script = """
show(ask(dial(1), verb="hello", padding="x" * 4096))
show(ask(dial(2), verb="close"))
hello(3); show(ask(held[-1], verb="open", open={"port": 7, "mtu": 1024, "size": 64}))
link = dial(4); link.sendall(b"GET / HTTP/1.0\\r\\n\\r\\n"); show(hear(link))
"""
    assert [line.split(":")[0] for line in answers(node2, script)] == ["too_large", *["protocol"] * 3]


def test_time_is_bounded_and_a_crowd_is_served_or_told(node1: Guest, node2: Guest) -> None:
    """The crowd arrives while the minute of one session runs out."""
    node2.write("/run/linger.py", CALLER + """
start = time.monotonic()
slow = dial(1); slow.sendall(b"RDMA")
hello(2)
show(hear(slow)); print(time.monotonic() - start)
try:
    while time.monotonic() - start < 90:
        ask(held[0], verb="ping"); time.sleep(0.5)
except (OSError, struct.error):
    print(time.monotonic() - start)
""")
    with node2.spawn("python3 /run/linger.py") as linger:
        probes = f"rdmactl probe $(yes {node2} | head -100) -n 1 --timeout 600 --json"
        crowd = f"{probes} >crowd.1 & {probes} >crowd.2 & wait; jq -s 'map(.hosts) | add' crowd.*"
        replies = node1.run(crowd, user="alice", timeout=600).json
        refusal, handshake, session = linger.wait().out.splitlines()
    outcomes = Counter("ok" if reply["ok"] else reply["findings"][0]["code"] for reply in replies)
    assert outcomes.total() == 200 and "ok" in outcomes and set(outcomes) <= {"ok", "responder_busy"}, outcomes
    assert "only 5 s for the handshake" in refusal and 5 <= float(handshake) < 59 < float(session) < 90
    wait_until_responder_is_idle(node2)


def test_sleeps_in_the_read_and_still_hears_the_caller(node1: Guest, node2: Guest) -> None:
    """Late messages make it sleep. With its timer held still, only the caller's request ends the last sleep."""
    pid = node2.out(f"systemctl show --value -p MainPID {RESPONDER}")
    trace = f"exec strace -f -p {pid} -o /run/calls -e trace=poll,read,timer_settime -e inject=timer_settime:retval=0"
    with changed(node1, "tc qdisc add dev fab0 root netem delay 10ms", "tc qdisc del dev fab0 root"):
        with node2.spawn(trace):
            node2.wait_until(f"grep -q 'TracerPid:.[1-9]' /proc/{pid}/status")
            healthy(node1, "node2 --flows 1 -e -n 300")
            wait_until_responder_is_idle(node2)
    traced = node2.read("/run/calls")
    assert "--- SIGIO" in traced and "SIGALRM" not in traced, traced[-1000:]
    calls = Counter(re.findall(r"^\d+ +(\w+)\(", traced, re.M))
    assert calls["timer_settime"] > 0 and calls["read"] > 300 and calls["poll"] < 100, calls


def test_frees_everything_when_the_caller_is_killed(node1: Guest, node2: Guest) -> None:
    with node1.spawn("exec rdmactl probe node2 -e -n 100000000 --timeout 600", user="alice"):
        node2.wait_until("rdma resource show qp | grep -q 'RC state RTS'")
    wait_until_responder_is_idle(node2)
