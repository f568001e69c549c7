"""Asks every view of a host's health for its findings and its verdict."""

import json
import re
from collections.abc import Sequence
from typing import Any

from harness import Guest, wait_for
from stack_support import start_responder

# Each finding as its severity and its code, sorted.
Summary = list[tuple[str, str]]

COMMANDS = (
    "status",
    "wait --timeout 0.1",
    "doctor --timeout 60",
    "doctor --from /tmp/views.json",
    "healthcheck --timeout 60",
    "probe --loopback -e --timeout 60",
    "env",
)
WITH_A_VERDICT = ("status", "doctor", "healthcheck")


def errors(reply: Any) -> list[str]:
    return [finding["code"] for finding in reply["findings"] if finding["severity"] == "error"]


def summary(findings: Any) -> Summary:
    return sorted((finding["severity"], finding["code"]) for finding in findings)


def summary_of_metrics(text: str) -> Summary:
    series = re.findall(r'^rdmactl_stack_findings\{code="(\w+)",severity="(\w+)"\} (\d+)$', text, re.M)
    return sorted((severity, code) for code, severity, count in series for _ in range(int(count)))


def summary_of_monitor(guest: Guest) -> Summary:
    """What it has announced in the journal, and not yet withdrawn."""
    return summary(json.loads(guest.out("cat /run/rdmactl/monitor/health.json || echo {}")).get("announced", []))


def start_monitor(guest: Guest) -> None:
    """Also lifts the memlock limit, which only doctor would find."""
    guest.write("/etc/rdma/rdma.conf.d/monitor.conf", "MONITOR_INTERVAL=2s\nMETRICS_FILE=/run/rdmactl.prom\n")
    guest.run("rdmactl memlock set unlimited")
    start_responder(guest)


def wait_for_monitor(guest: Guest, expected: Summary) -> None:
    __tracebackhide__ = True
    seen: dict[str, Summary] = {}

    def has_caught_up() -> bool:
        seen["monitor"] = summary_of_monitor(guest)
        seen["METRICS_FILE"] = summary_of_metrics(guest.out("cat /run/rdmactl.prom", code=None))
        return all(one == expected for one in seen.values())

    try:
        wait_for(has_caught_up, f"the monitor to find {expected}")
    except AssertionError as late:
        raise AssertionError(f"{late}: {seen}") from None
    for severity, code in expected:
        guest.wait_until(f"journalctl -u rdmactld RDMACTL_CODE={code} RDMACTL_HEALTH={severity} | grep -v '^--'")


def agree(guest: Guest, expected: Sequence[str], warnings: Sequence[str] = (), user: str = "root") -> Any:
    """Asserts that each view has exactly these errors and warnings, and gives the reply of `status`.

    It needs start_monitor().
    """
    __tracebackhide__ = True
    wanted = sorted([("error", code) for code in expected] + [("warning", code) for code in warnings])
    verdict, code = ("unhealthy", 1) if expected else ("healthy", 0)
    # The other views show the monitor's history, which must not change between two of them.
    wait_for_monitor(guest, wanted)

    guest.run("rdmactl snapshot --timeout 60 >/tmp/views.json", user=user)
    results = {command: guest.run(f"rdmactl {command} --json", code=None, user=user) for command in COMMANDS}
    status = results["status"].json
    assert summary(status["findings"]) == wanted, status["findings"]

    differences = []
    for command, result in results.items():
        reply = result.json
        due = {"exit": code, "findings": status["findings"]}
        if command.startswith(WITH_A_VERDICT):
            due["verdict"] = verdict
        if command == "env" and reply["ports"]:
            # A job can still run on those ports.
            due = {"exit": 0, "findings": [{**finding, "severity": "warning"} for finding in status["findings"]]}
        given = {**reply, "exit": result.code}
        differences += [f"{command}: {key} is {given.get(key)}, not {due[key]}" for key in due if given.get(key) != due[key]]
    assert not differences, "\n".join(differences)

    metrics = guest.out("rdmactl metrics", user=user)
    assert summary_of_metrics(metrics) == wanted, metrics
    assert f'rdmactl_stack_state{{state="degraded"}} {code}' in metrics, metrics
    assert re.findall(r'^rdmactl_stack_verdict\{\w+="(\w+)"\} 1$', metrics, re.M) == [verdict], metrics
    return status
