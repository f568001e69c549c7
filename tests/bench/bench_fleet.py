"""Scheduling and blame on simulated clusters, and what the monitor costs in the lab."""

import json
import os
import subprocess
import time
from pathlib import Path

from harness import in_parallel, wait_for
from measure import table

BUILD = Path(__file__).parents[2] / "build"
# Hosts, the peers of each (0 for all), and runs.
CLUSTERS = [(64, 0, 100), (512, 0, 40), (4096, 0, 3), (4096, 8, 20)]
TURNS = 15


def simulate(*arguments, program="simulate-mesh", code=0):
    """The score of one run, its CPU seconds, and its peak memory in MiB, which is at least ours."""
    command = [BUILD / "bin" / program, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        score = json.load(process.stdout)
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == code
    return score, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def bench_blame_on_simulated_results():
    subprocess.run(["cmake", "--build", BUILD, "--target", "simulate-mesh"], check=True, stdout=subprocess.DEVNULL)
    rows, mistakes = [], []
    for hosts, sample, runs in CLUSTERS:
        most = hosts * 2 // 100
        # From 2% down to none.
        counts = [round(most * (1 - run / (runs - 1))) for run in range(runs)]
        scores, seconds, mib = zip(*(simulate(hosts, bad, seed, sample) for seed, bad in enumerate(counts)))
        missed = [name for score in scores for name in score["missed"]]
        wronged = [name for score in scores for name in score["wronged"]]
        mistakes += missed + wronged
        found = f"{sum(counts) - len(missed)} of {sum(counts)}"
        rounds = max(score["rounds"] for score in scores)
        rows.append(
            [hosts, sample or "all", runs, found, len(wronged), rounds, f"{max(seconds):.2f} s", f"{max(mib):.0f} MiB"]
        )
    header = ["Simulated hosts", "Peers", "Runs", "Bad ones found", "Healthy ones blamed"]
    table([*header, "Most rounds", "Most CPU", "Most memory"], rows)
    assert not mistakes


def bench_bad_links_of_a_simulated_fabric():
    subprocess.run(["cmake", "--build", BUILD, "--target", "simulate-fabric"], check=True, stdout=subprocess.DEVNULL)
    rows = []
    for sample, runs in ((0, 10), (8, 10)):
        counts = [1 + run % 5 for run in range(runs)]
        results = (simulate(bad, 100 + run, sample, program="simulate-fabric") for run, bad in enumerate(counts))
        scores, seconds, mib = zip(*results)
        found = sum(score["found"] for score in scores)
        named = found + sum(len(score["wrong"]) for score in scores)
        print(*(line for score in scores for line in score["missed"] + score["wrong"]), sep="\n")
        rows.append([sample or "all", runs, f"{found} of {sum(counts)}", f"{found} of {named}", f"{max(seconds):.1f} s", f"{max(mib):.0f} MiB"])
    table(["Peers", "Runs", "Bad links named", "Named links that are bad", "Most CPU", "Most memory"], rows)


def bench_compare_on_simulated_hosts():
    subprocess.run(["cmake", "--build", BUILD, "--target", "simulate-compare"], check=True, stdout=subprocess.DEVNULL)
    reply, seconds, mib = simulate(program="simulate-compare")
    assert [(one["nodeset"], one["fact"]) for one in reply["outliers"]] == [("gpu[7,1507,3007]", "mlx5_3 firmware")]
    table(["Simulated hosts", "CPU", "Memory"], [[reply["hosts"], f"{seconds:.1f} s", f"{mib:.0f} MiB"]])


def bench_doctor_on_simulated_hosts(tmp_path, monkeypatch):
    """The real CLI, behind a clush that prints what 4,096 hosts would. Each has 24 findings, and one in 500 is dead."""
    hosts = range(4096)
    with open(tmp_path / "output", "w", encoding="utf-8") as output:
        for host in hosts:
            if host % 500 == 7:
                print(f"clush: gpu{host}: exited with exit code 255", file=output)
                continue
            findings = [
                {
                    "code": code,
                    "severity": "warning",
                    "message": f"mlx5_{port}/1 with 10.{port}.{host // 256}.{host % 256} has counted {host * port} errors " * 3,
                    "remedy": "Check the cable and the switch port.",
                    "port": f"mlx5_{port}/1",
                }
                for code in ("link_degraded", "pcie_errors", "pause_storm")
                for port in range(8)
            ]
            answer = json.dumps({"verdict": "healthy", "findings": findings})
            print(f"gpu{host}: rdmactl-mesh-alive", file=output)
            for at in range(0, len(answer), 900):
                print(f"gpu{host}: rdmactl-mesh-{'piece' if at + 900 < len(answer) else 'report'} {answer[at:at + 900]}", file=output)
    for name, script in (("nodeset", "seq -f gpu%g 0 4095"), ("clush", f'[ "$1" = --version ] && echo clush 1.9 || cat {tmp_path}/output')):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    began = time.monotonic()
    reply, _, mib = simulate("doctor", "--hosts", "gpu[0-4095]", "--via", "clush", "--json", program="rdmactl", code=1)
    seconds = time.monotonic() - began
    assert [one["hosts"] for one in reply["findings"]] == [9] + [4087] * 24
    table(["Simulated hosts", "Time", "Memory"], [[reply["hosts"], f"{seconds:.1f} s", f"{mib:.0f} MiB"]])


def bench_monitor(node1, node2):
    in_parallel(lambda node: node.run("rdmactl soft add fab0; rdmactl start; rdmactl wait"), [node1, node2])
    cgroup = "/sys/fs/cgroup/system.slice/rdmactld.service"
    history = "/run/rdmactl/monitor/health.json"

    def cpu_ms(node, unit):
        return int(node.out(f"systemctl show --value --property CPUUsageNSec {unit}")) / 1e6

    def memory():
        rss = node1.out("awk '/^VmRSS/ { print $2 }' /proc/$(systemctl show --value -p MainPID rdmactld)/status")
        return [f"{int(rss) / 1024:.1f} MiB", f"{int(node1.out(f'cat {cgroup}/memory.peak')) / 2**20:.1f} MiB"]

    def configure(text):
        node1.write("/etc/rdma/rdma.conf.d/monitor.conf", text)
        node1.run(f"systemctl stop rdmactld; rm -f {history}; systemctl start rdmactld")

    def after_probes(count):
        def probes():
            return json.loads(node1.out(f"cat {history} || echo {{}}")).get("peers", {}).get("node2", {}).get("probes", 0)

        seen = wait_for(lambda: (now := probes()) >= count and now, f"{count} probes", timeout=600)
        return seen, cpu_ms(node1, "rdmactld"), cpu_ms(node2, "rdmactl-responder")

    configure("")
    time.sleep(5)  # for the one turn that finds no key
    before = cpu_ms(node1, "rdmactld")
    time.sleep(20)
    rows = [["no key set", f"{cpu_ms(node1, 'rdmactld') - before:.0f} ms in 20 s", "-", *memory()]]

    peer = "MONITOR_PEERS=node2\nMONITOR_INTERVAL=2s\n"
    for name, text in [("one peer", peer), ("one peer and METRICS_FILE", peer + "METRICS_FILE=/run/rdmactl.prom\n")]:
        configure(text)
        first = after_probes(2)
        probes, here, there = (end - start for start, end in zip(first, after_probes(first[0] + TURNS)))
        rows.append([name, f"{here / probes:.0f} ms a probe", f"{there / probes:.0f} ms a probe", *memory()])
    table(["Monitor", "CPU of rdmactld.service", "CPU of the peer's responder", "Daemon's RSS", "Unit's peak memory"], rows)
