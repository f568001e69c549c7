"""A mesh that the release leads can use this build's agent."""

import json
import subprocess

import record
from programs import BIN, TIMEOUT

PREFIX = "rdmactl-mesh-report "


def parse(line):
    assert line.startswith(PREFIX), line
    return json.loads(line.removeprefix(PREFIX))


def test_the_agent_follows_the_orders_of_the_release():
    (setup, *orders), said = record.conversation("mesh-agent.txt")
    old_greeting, *old_reports = map(parse, said)
    argv = ["timeout", str(TIMEOUT), BIN / "rdmactl", "mesh-agent"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as agent:

        def tell(line):
            print(line, file=agent.stdin, flush=True)

        greeting = parse(agent.stdout.readline())
        assert greeting["protocol"] == old_greeting["protocol"]
        assert record.lost_keys(old_greeting, greeting) == []
        tell(setup.replace(str(old_greeting["token"]), str(greeting["token"])))
        for order, old_report in zip(orders, old_reports, strict=True):
            tell(order)
            report = parse(agent.stdout.readline())
            assert report["order"] == old_report["order"] and not report["outcome"]["ok"]
            assert record.lost_keys(old_report, report) == []
    assert agent.returncode == 0
