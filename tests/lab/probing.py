"""What the tests of probe and pingpong share."""

import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from harness import Guest, in_parallel
from history import of_the_present

RESPONDER = "rdmactl-responder.service"
# Runs in the guest, and speaks the protocol as docs/probing.md describes it.
CALLER = """
import json, socket, struct, time

def dial(source):
    return socket.create_connection(("127.0.0.1", 18514), 100, (f"10.99.0.{source}", 0))

def hear(link):
    header = link.recv(12, socket.MSG_WAITALL)
    body = b""
    while len(body) < struct.unpack(">I", header[8:])[0]:
        body += link.recv(4096)
    return json.loads(body)

def ask(link, **message):
    body = json.dumps(message).encode()
    link.sendall(b"RDMACTL\\1" + struct.pack(">I", len(body)) + body)
    return hear(link)

held = []

def hello(source):
    held.append(dial(source))
    return ask(held[-1], verb="hello", timeout=1000)

def pin(source, size):
    addresses = hello(source)["survey"]["ports"][0]["addresses"]
    index = [address["text"] for address in addresses].index("192.0.2.2")
    caller = {"qpn": 99, "psn": 1, "gid": "192.0.2.2"}
    return ask(held[-1], verb="open", open={"address": index, "caller": caller, "mtu": 1024, "size": size})

def show(answer):
    error = answer.get("error")
    print(f"{error['code']}: {error['message']}" if error else "ok", flush=True)
"""


def start_soft_roce(*guests: Guest, netdevs: tuple[str, ...] = ("fab0",)) -> None:
    """Also takes the addresses out of networkd's hands, so that a test may change them."""
    script = "systemctl stop systemd-networkd.socket systemd-networkd\n"
    script += "".join(f"rdmactl soft add {netdev}\n" for netdev in netdevs)
    script += f"rdmactl start; systemctl start {RESPONDER}"
    in_parallel(lambda guest: guest.run(script), guests)


def gid_index(guest: Guest) -> int:
    """Where the GID of fab0's IPv4 address is at present."""
    path = guest.out("grep -l :ffff:c000:02 /sys/class/infiniband/rxe_fab0/ports/1/gids/? 2>/dev/null || true")
    return int(path.rsplit("/", 1)[1])


@contextmanager
def changed(guest: Guest, change: str, undo: str) -> Iterator[None]:
    try:
        guest.run(change)
        yield
    finally:
        guest.run(undo)


@contextmanager
def firewall(guest: Guest, hook: str, rule: str) -> Iterator[None]:
    chain = f"chain c {{ type filter hook {hook} priority 0; {rule}; }}"
    with changed(guest, f"nft 'table inet fault {{ {chain}; }}'", "nft flush ruleset"):
        yield


@contextmanager
def server(guest: Guest, command: str, port: int = 18515) -> Iterator["subprocess.Popen[str]"]:
    """Straight over ssh, which is far quicker than a unit."""
    ssh = [*guest.ssh(), f"echo $$ >/run/server.pid; exec {command} 2>&1"]
    with subprocess.Popen(ssh, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as process:
        try:
            guest.run(f"until ss -Hltn | grep -q :{port}; do sleep 0.05; done")
            yield process
        finally:
            if process.poll() is None:
                guest.run("kill $(cat /run/server.pid)", code=None)


def system_calls(guest: Guest, command: str) -> Counter[str]:
    """How often a command and its children make each call."""
    table = guest.run(f"strace -f -c -U name,calls {command}", user="alice").err
    return Counter({name: int(count) for name, count in re.findall(r"^(?!total)(\w+) +(\d+)$", table, re.M)})


def healthy(guest: Guest, arguments: str, user: str = "root") -> Any:
    """The reply of a probe that must have nothing to remark."""
    reply = guest.rdmactl(f"probe --timeout 60 {arguments}", user=user)
    assert reply["ok"] and of_the_present(reply["findings"]) == [], reply["findings"]
    return reply


def cause(guest: Guest, arguments: str, code: str, where: str, user: str = "root") -> Any:
    """The one error of a probe that must fail."""
    reply = guest.rdmactl(f"probe {arguments}", code=1, user=user)
    errors = [finding for finding in reply["findings"] if finding["severity"] == "error"]
    assert [(error["code"], error["where"]) for error in errors] == [(code, where)], reply["findings"]
    assert not reply["ok"] and reply["findings"][0] == errors[0] and errors[0]["remedy"]
    return errors[0]


def wait_until_responder_is_idle(guest: Guest) -> None:
    """One process, with no device open and nothing pinned."""
    guest.wait_until(f"[[ $(wc -l </sys/fs/cgroup/system.slice/{RESPONDER}/cgroup.procs) == 1 ]]")
    guest.wait_until("! rdma resource show qp | grep -q 'type RC' && [[ -z $(rdma resource show mr) ]]")
    pid = guest.out(f"systemctl show --value -p MainPID {RESPONDER}")
    assert "infiniband" not in guest.out(f"ls -l /proc/{pid}/fd")
    assert guest.out(f"awk '/VmPin/ {{ print $2 }}' /proc/{pid}/status") == "0"
