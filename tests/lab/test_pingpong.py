"""rdmactl pingpong in both roles, against the stock ibv_rc_pingpong. node2 is the server."""

import json
import re
import subprocess
import time
from collections import Counter

import pytest

import preload
import turnaround
from harness import Guest
from probing import (
    cause,
    changed,
    firewall,
    gid_index,
    server,
    start_soft_roce,
    system_calls,
    wait_until_responder_is_idle,
)

OURS = "rdmactl pingpong"
STOCK = "ibv_rc_pingpong"
ADDRESS = r"LID 0x0000, QPN 0x[0-9a-f]{6}, PSN 0x[0-9a-f]{6}, GID ::ffff:192\.0\.2\.\d"
OUTPUT = re.compile(
    rf"  local address:  {ADDRESS}\n  remote address: {ADDRESS}\n"
    r"(\d+) bytes in \d+\.\d\d seconds = \d+\.\d\d Mbit/sec\n"
    r"(\d+) iters in \d+\.\d\d seconds = \d+\.\d\d usec/iter\n"
)


@pytest.fixture(scope="module", autouse=True)
def fabric(node1: Guest, node2: Guest) -> None:
    start_soft_roce(node1, node2)
    assert gid_index(node1) == gid_index(node2) == 1


def ending(process: "subprocess.Popen[str]", code: int = 0) -> str:
    out = process.communicate(timeout=120)[0]
    assert process.returncode == code, out
    return out


def totals(out: str) -> tuple[int, ...]:
    match = OUTPUT.fullmatch(out)
    assert match, out
    return tuple(map(int, match.groups()))


@pytest.mark.parametrize("roles", [(OURS, STOCK), (STOCK, OURS)], ids=["client", "server"])
@pytest.mark.parametrize(
    ("options", "size"),
    [
        ("-p 18600 -d rxe_fab0 -i 1 -s 9000 -m 512 -r 3 -n 40 -l 2 -e -g 1 -c", 9000),
        pytest.param(
            "--port=18600 --ib-dev rxe_fab0 --ib-port 1 --size 0x400 --mtu 256 --rx-depth 2 --iters 40 --sl 1 "
            "--events --gid-idx 1 --chk --new_send", 1024, marks=pytest.mark.long,
        ),
        pytest.param("-p18600 -g1 -n 7 --it 40 -cN", 4096, marks=pytest.mark.long),
    ],
    ids=["short", "long", "abbreviated"],
)
def test_works_with_the_stock_tool(node1: Guest, node2: Guest, roles: tuple[str, str], options: str, size: int) -> None:
    with server(node2, f"{roles[1]} {options}", 18600) as process:
        client = node1.run(f"{roles[0]} node2 {options}", user="alice").out
        assert totals(client) == totals(ending(process)) == (size * 40 * 2, 40)


def test_needs_no_flags_and_outlasts_a_stray_connection(node1: Guest, node2: Guest) -> None:
    with server(node2, OURS) as process:
        node1.run("echo hello >/dev/tcp/node2/18515")
        reply = node1.rdmactl("pingpong node2-mgmt")
        assert (reply["bytes"], reply["iterations"]) == totals(ending(process)) == (8192000, 1000)


@pytest.mark.long
def test_names_what_is_missing(node1: Guest) -> None:
    for options, reason in [
        ("-o", "rxe_fab0 does not support on-demand paging"),
        ("--odp --prefetch", "rxe_fab0 does not support on-demand paging"),
        ("--iodp", "rxe_fab0 does not support implicit on-demand paging"),
        ("--ts", "rxe_fab0 does not support completion timestamps"),
        ("--dm", "rxe_fab0 does not support device memory"),
        ("--allow-cc-unprotected", "unprotected memory|rdma-core 64"),
        ("-P", "--prefetch needs on-demand paging"),
        ("-j -O", "cannot be paged on demand"),
        ("-m 4096", "the MTU of rxe_fab0/1 is 1024"),
        ("-g 9", "no GID at index 9"),
        ("-d mlx5_0", "device mlx5_0 not found; this host has rxe_fab0/1"),
        ("-x", "-x is not an option"),
        ("", "Connection refused"),
    ]:
        assert re.search(reason, node1.run(f"{OURS} node2 {options}", code=1).err), options


def test_fails_on_corrupt_data(node1: Guest, node2: Guest) -> None:
    flip = "udp dport 4791 udp length > 1000 @th,320,64 set @th,320,64 ^ 0x410671db01000000"
    with firewall(node2, "prerouting", flip), server(node2, f"{OURS} -e -n 1 -c") as process:
        assert "invalid data in page 0" in node1.run(f"{OURS} node2 -e -n 1 -c", code=1).err
        assert "invalid data in page 0" in ending(process, code=1)


@pytest.mark.long
def test_tells_a_stock_client_that_it_needs_a_gid(node1: Guest, node2: Guest) -> None:
    with server(node2, OURS) as process:
        node1.run(f"{STOCK} node2", code=1)
        assert "sent no GID" in ending(process, code=1)


@pytest.mark.long
def test_gives_up_when_packets_are_dropped(node1: Guest, node2: Guest) -> None:
    with firewall(node1, "output", "udp dport 4791 drop"), server(node2, OURS) as process:
        assert "the firewall drops outbound RoCE" in node1.run(f"{OURS} node2", code=1).err
        assert "no progress for 10 s" in ending(process, code=1)


@pytest.mark.parametrize(
    "deaf", ["env --block-signal=POLL --ignore-signal=POLL", "prlimit --sigpending=0"], ids=["blocked", "no-timer"]
)
@pytest.mark.long
def test_gives_up_when_the_other_end_dies(node1: Guest, node2: Guest, deaf: str) -> None:
    """A timer's signal ends the sleep, but the caller may have denied us either."""
    with server(node2, f"{STOCK} -g 1 -e -n 5"):
        assert "went silent after 5 messages" in node1.run(f"{deaf} {OURS} node2 -e -n 6", code=1).err


@pytest.mark.long
def test_outlasts_a_pause_of_the_other_end(node1: Guest, node2: Guest) -> None:
    pause = "strace -o /dev/null -e inject=write:delay_enter=1s:when=40"
    with server(node2, f"{pause} {STOCK} -g 1 -e -n 50") as process:
        reply = node1.rdmactl("pingpong node2 -e -n 50")
        assert reply["seconds"] > 0.9 and totals(ending(process)) == (reply["bytes"], 50)


@pytest.mark.parametrize("mode", ["", "-e"])
@pytest.mark.long
def test_the_clock_starts_after_the_first_post(node1: Guest, node2: Guest, mode: str) -> None:
    """As the stock tool's does. So a delay in that post and the time reported cannot overlap."""
    delay = 3
    held_up = f"strace -o /dev/null -e inject=write:delay_exit={delay}s:when=1"
    with server(node2, f"{STOCK} -g 1 -e -n 1"):
        start = time.monotonic()
        reply = json.loads(node1.out(f"{held_up} {OURS} node2 -n 1 --json {mode}"))
        in_all = time.monotonic() - start
    assert reply["seconds"] + delay < in_all


def calls_in_the_loop(client: Guest, peer: Guest, mode: str) -> set[str]:
    def calls(iterations: int) -> Counter[str]:
        options = f"-g 1 -s 2 -n {iterations}"
        with server(peer, f"{STOCK} {options} -e"):
            return system_calls(client, f"{OURS} {peer} {options} {mode}")

    return {name for name, count in (calls(210) - calls(10)).items() if count > 100}


@pytest.mark.long
def test_polling_makes_no_system_call(node1: Guest, node2: Guest) -> None:
    """Soft-RoCE's doorbell is a write."""
    assert calls_in_the_loop(node1, node2, "") == {"write"}


@pytest.mark.long
def test_sleeping_only_asks_for_an_event_and_reads_it(node1: Guest, node2: Guest) -> None:
    """A late reply makes the client sleep, however slow strace makes it."""
    with changed(node2, "tc qdisc add dev fab0 root netem delay 10ms", "tc qdisc del dev fab0 root"):
        calls = calls_in_the_loop(node1, node2, "-e")
    assert "read" in calls and calls <= {"write", "ioctl", "read"}


@pytest.mark.long
def test_answers_in_fewer_instructions_than_the_stock_tool(node1: Guest, node2: Guest) -> None:
    preload.install(preload.COUNT_TURNAROUND, node2)
    ours, stock = (turnaround.of_server(node1, node2, f"{program} -g 1") for program in (OURS, STOCK))
    assert min(ours) < min(stock)


def test_a_stock_client_works_against_the_responder(node1: Guest, node2: Guest) -> None:
    """More often in a row than one address may have sessions."""
    for size in (1, 64, 1024, 4096, 100000, 2):
        assert totals(node1.run(f"{STOCK} node2 -p 18514 -g 1 -e -n 3 -s {size}").out) == (size * 6, 3)
    wait_until_responder_is_idle(node2)


def test_probe_falls_back_to_a_stock_server(node1: Guest, node2: Guest) -> None:
    responder = "systemctl {} rdmactl-responder.socket"
    with changed(node2, responder.format("stop"), responder.format("start")):
        with server(node2, f"{STOCK} -g 1 -e -c -n 20") as process:
            cause(node1, "node2 --no-fallback", "responder_absent", "peer")
            reply = node1.rdmactl("probe node2 -n 20 --timeout 60")
            assert totals(ending(process)) == (4096 * 40, 20)
    assert [finding["code"] for finding in reply["findings"]] == ["fallback"]
    assert (reply["paths"][0]["iterations"], reply["paths"][0]["peer"]["address"]) == (20, node2.fab0)
