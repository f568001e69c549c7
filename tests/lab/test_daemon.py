"""The daemon's socket, its sandbox and its package, on Debian 13, which has varlinkctl."""

import json
import re

import pytest
from stack_support import HAS_NO_WORKER, CONF, HOLD_DEVICE, modules, start_stacks

SOCKET = "/run/rdmactl/io.rdmactl"
CLIENT = f"""
import json, os, signal, socket
def connect():
    client = socket.socket(socket.AF_UNIX); client.settimeout(100); client.connect("{SOCKET}"); return client
def answer(client):
    text = b""
    while not text.endswith(b"\\0"):
        text += client.recv(65536) or b"null\\0"
    return json.loads(text[:-1])
def send(text):
    client = connect(); client.sendall(text.encode()); return answer(client)
def call(method, **parameters):
    return send(json.dumps(dict(method="io.rdmactl." + method, parameters=parameters)) + "\\0")
"""


@pytest.fixture(scope="module", autouse=True)
def stack(node3):
    start_stacks(node3)
    node3.write("/run/client.py", CLIENT)


def raw(guest, expression, user="alice"):
    script = f"from client import *\nprint(json.dumps({expression}))"
    return guest.run("PYTHONPATH=/run python3 -B -", stdin=script, user=user).json


def definition(guest):
    """The interface as varlinkctl prints it: the members of each type, and of each method's reply."""
    text = re.sub(r"#.*", "", guest.out(f"varlinkctl introspect {SOCKET} io.rdmactl"))
    blocks = re.findall(r"(?:type (\w+)|method (\w+)\s*\([^)]*\)\s*->)\s*\(([^)]*)\)", text)
    members = [(name, method, dict(re.findall(r"(\w+): ([^,\s]+)", body))) for name, method, body in blocks]
    return {n: m for n, _, m in members if n}, {n: m for _, n, m in members if n}


def conforms(value, kind, types):
    if isinstance(kind, dict):
        return set(value) <= set(kind) and all(conforms(value.get(k), t, types) for k, t in kind.items())
    if kind.startswith("?"):
        return value is None or conforms(value, kind[1:], types)
    if kind.startswith("[]"):
        return isinstance(value, list) and all(conforms(each, kind[2:], types) for each in value)
    if kind.startswith("[string]"):
        return all(conforms(each, kind[8:], types) for each in value.values())
    if kind in types:
        return isinstance(value, dict) and conforms(value, types[kind], types)
    return type(value) in {"bool": [bool], "int": [int], "float": [int, float], "string": [str]}[kind]


def test_varlinkctl_calls_it_and_replies_keep_to_the_definition(node3):
    types, replies = definition(node3)
    calls = {
        "Status": {}, "Wait": {}, "GetConfig": {}, "CheckMemlock": {}, "Metrics": {}, "Doctor": {},
        "Probe": {"hosts": ["localhost"], "histogram": True}, "Restart": {"dry_run": True},
        "SetMemlock": {"bytes": -1, "dry_run": True},
    }  # fmt: skip
    for method, parameters in calls.items():
        reply = node3.run(f"varlinkctl call {SOCKET} io.rdmactl.{method} '{json.dumps(parameters)}'").json
        assert reply and conforms(reply, replies[method], types), method
    assert not conforms({"state": 1}, replies["Status"], types)
    assert '"progress"' in node3.out(f"varlinkctl call --more {SOCKET} io.rdmactl.Restart {{}}")


def test_every_method_but_the_readers_refuses_an_ordinary_user(node3):
    readers = "Status Wait GetFacts GetConfig GetSm GetBaseline GetHistory GetProfile CheckMemlock Metrics ScanFabric"
    methods = set(definition(node3)[1]) - set(readers.split())
    assert {"Start", "Stop", "SetConfig", "StartSm", "SetMemlock"} <= methods
    codes = raw(node3, f"[call(method)['parameters']['code'] for method in {sorted(methods)}]")
    assert codes == ["not_permitted"] * len(methods)


def test_changes_are_journalled_with_their_caller(node3):
    pid = node3.out("rdmactl config set EXPECT_PORTS 1 >/dev/null & wait $!; echo $!")
    node3.wait_until(f"journalctl RDMACTL_METHOD=SetConfig RDMACTL_CALLER_UID=0 RDMACTL_CALLER_PID={pid} | grep done")


def test_a_request_past_each_bound_is_refused(node3):
    request = '{"method":"io.rdmactl.GetConfig"}'
    answers = raw(
        node3,
        f"[send(text) for text in ({request!r}.ljust(65536) + '\\0', {request!r}.ljust(65537),"
        "'[' * 17 + '\\0', 'nonsense\\0', '{\"method\":')]",
    )
    assert answers[0]["parameters"]["ok"]
    assert [each["parameters"]["code"] for each in answers[1:]] == ["too_large", "too_large", "protocol", "timeout"]


def test_root_gets_through_when_users_hold_all_that_they_can(node3):
    # A call that waits for long keeps its connection, where an idle one would be dropped.
    node3.run("rdmactl config set EXPECT_PORTS 9")
    script = f"""
from client import *
held = []
def crowd(uid):
    os.seteuid(uid)
    for _ in range(16):
        held.append(connect()); held[-1].sendall(b'{{"method":"io.rdmactl.Wait","parameters":{{"timeout":600}}}}\\0')
    refusal = answer(connect())["parameters"]["message"]; os.seteuid(0)
    return refusal
print(crowd(2000))
for uid in range(2001, 2006):
    os.seteuid(uid); held += [connect() for _ in range(16)]; os.seteuid(0)
os.seteuid(2006); print(answer(connect())["parameters"]["message"]); os.seteuid(0)
print(call("Status")["parameters"]["state"], call("Stop")["parameters"]["ok"])
"""
    lines = node3.out("PYTHONPATH=/run python3 -B -", stdin=script).splitlines()
    assert "16 connections for one user" in lines[0] and "96 connections" in lines[1]
    assert lines[2] == "degraded True"
    node3.wait_until(HAS_NO_WORKER)
    node3.run("rdmactl config set EXPECT_PORTS ''; rdmactl start")


def test_a_wait_seldom_asks_systemd(node3):
    """systemd runs no job while it has questions to answer, so eager waits would hold up root's stop."""
    node3.run("rdmactl config set EXPECT_PORTS 9")
    log = node3.run("rdmactl wait --timeout 6 --debug", code=1).err
    assert 2 <= log.count("the read of the responder's units") <= 10


def test_sandbox_and_watchdog(node3):
    node3.run("systemd-analyze security --threshold=50 rdmactld.service")
    assert node3.out("systemctl show --value -p WatchdogTimestampMonotonic rdmactld") != "0"


def test_completion_knows_devices(node3):
    script = (
        "source /usr/share/bash-completion/completions/rdmactl\n"
        'try() { COMP_WORDS=(rdmactl "$@"); COMP_CWORD=$#; _rdmactl || true; echo "${COMPREPLY[*]}"; }\n'
        "try sta; try probe -d ''; try soft add fa; try stop --f; try doctor --user ali; try config set ISERT"
    )
    assert node3.out(script).splitlines() == ["start status", "rxe_fab0", "fab0 fab1", "--force", "alice", "ISERT_LOAD"]
    zsh = "words=(rdmactl probe -d ''); CURRENT=4; compadd() { print $found }; . /usr/share/zsh/vendor-completions/_rdmactl"
    assert node3.out("zsh", stdin=zsh) == "rxe_fab0"


def test_an_upgrade_disturbs_nothing(node3):
    node3.run(f"echo '# edited' >>{CONF}; rdmactl config set ISER_LOAD no; rdmactl enable")
    conf, device = node3.read(CONF), node3.out("rdma dev")
    daemon = "systemctl show --value -p MainPID rdmactld"
    with node3.spawn(HOLD_DEVICE) as job:
        node3.wait_until(f"test -e /proc/{job.pid}/fd/3")
        before = node3.out(daemon)
        node3.run("dpkg --install /root/rdmactl.deb")
        assert node3.out(daemon) != before and job.running()
    assert (node3.read(CONF), node3.out("rdma dev")) == (conf, device)
    node3.run("systemctl is-active rdmactl; rdmactl probe localhost")


def test_purging_leaves_nothing_of_ours(node3):
    node3.run("rdmactl config set ISER_LOAD no; rdmactl enable; rdmactl reload; rdmactl stop; dpkg --purge rdmactl")
    assert node3.out("find /etc /run/modprobe.d /run/systemd/system /usr /var/lib/systemd -iname '*rdmactl*'") == ""
    assert node3.out("systemctl list-units --no-legend 'rdmactl*'") == ""
    node3.run("rdma link")
    assert "ib_core" in modules(node3)
