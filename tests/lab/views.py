"""Asks every view of a host's health for its verdict."""

import json
import re
from typing import Any

from harness import Guest, wait_for


def errors(reply: Any) -> list[str]:
    return [finding["code"] for finding in reply["findings"] if finding["severity"] == "error"]


def errors_in_metrics(text: str) -> list[str]:
    series = re.findall(r'^rdmactl_stack_findings\{code="(\w+)",severity="error"\} (\d+)$', text, re.M)
    return [code for code, count in series for _ in range(int(count))]


def errors_of_monitor(guest: Guest) -> list[str]:
    """Those that it has announced in the journal, and not yet withdrawn."""
    history = json.loads(guest.out("cat /run/rdmactl/monitor/health.json || echo {}"))
    return errors({"findings": history.get("announced", [])})


def start_monitor(guest: Guest) -> None:
    """Also lifts the memlock limit, which only doctor would find."""
    guest.write("/etc/rdma/rdma.conf.d/monitor.conf", "MONITOR_INTERVAL=2s\nMETRICS_FILE=/run/rdmactl.prom\n")
    guest.run("rdmactl memlock set unlimited")


def agree(guest: Guest, expected: list[str], user: str = "root") -> Any:
    """Asserts that each view has exactly these errors, and gives the reply of `status`.

    It needs start_monitor().
    """
    __tracebackhide__ = True
    code = 1 if expected else 0
    commands = ("status", "wait --timeout 0.1", "doctor --timeout 60", "probe --loopback -e --timeout 60")
    replies = {command: guest.rdmactl(command, code=code, user=user) for command in commands}
    causes = [finding for finding in replies["status"]["findings"] if finding["severity"] == "error"]
    assert errors(replies["status"]) == expected, causes
    for command, reply in replies.items():
        assert [finding for finding in reply["findings"] if finding["severity"] == "error"] == causes, (command, reply)

    metrics = guest.out("rdmactl metrics", user=user)
    assert errors_in_metrics(metrics) == expected
    assert f'rdmactl_stack_state{{state="degraded"}} {code}' in metrics
    wait_for(lambda: errors_of_monitor(guest) == expected, f"the monitor to find {expected}")
    wait_for(lambda: errors_in_metrics(guest.out("cat /run/rdmactl.prom", code=None)) == expected, "METRICS_FILE")
    for name in expected:
        guest.wait_until(f"journalctl -u rdmactld RDMACTL_CODE={name} RDMACTL_HEALTH=error | grep -v '^--'")
    return replies["status"]
