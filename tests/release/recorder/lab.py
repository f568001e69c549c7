"""recorder.lab DIRECTORY [PART...]: has the release's package work in guests, and keeps what comes of it.

Each part leaves PART.json in the directory, with texts by name: "recorded/FILE", "stored/FILE" for the
release's folder in stored/, or "seen/SCENE". If parts are named, the others run only if they have left
nothing yet.
"""

import inspect
import json
import sys
from collections.abc import Callable
from pathlib import Path

import record
import scenes
from harness import Guest, hold, wait_for
from ibsim import GUID
from infiniband import PARTITIONS, install_adapters, set_partitions, start_fabric
from probing import changed, firewall, server, start_soft_roce
from stack_support import CONF, codes, start_stacks

Files = dict[str, str]

BASELINE = "/var/lib/rdmactl/baseline.json"
DROPS = "/var/lib/rdmactl/link-drops.json"
STOPPED = "/run/rdmactl/stack.json /run/modprobe.d/rdmactl-stopped.conf"


def keep(guest: Guest, state: str, paths: str) -> Files:
    return {f"stored/{state}{path}": guest.read(path) for path in guest.out(f"ls -d {paths}").split()}


def snapshot(guest: Guest, name: str, findings: str, options: str = "", first: str = "") -> Files:
    """It must show the findings that it is taken for, or else a healthy host. `first` runs in its shell."""
    text = guest.run(f"{first}\nrdmactl snapshot --timeout 90 {options}").out
    verdict = guest.rdmactl("doctor --from -", stdin=text, code=None)
    assert set(findings.split()) <= set(codes(verdict)) and (findings or verdict["ok"]), (name, verdict["findings"])
    assert verdict["complete"] == ("unknown" not in findings), (name, verdict["findings"])
    return {f"stored/snapshots/{name}.json": text}


def roce_replies(node1: Guest, node2: Guest) -> Files:
    start_stacks(node1, node2)
    return {"seen/roce_hosts": "\n".join(scenes.roce_hosts(node1, node2))}


def fabric_replies(node4: Guest) -> Files:
    return {"seen/simulated_fabric": "\n".join(scenes.simulated_fabric(node4))}


def probes(node1: Guest, node2: Guest) -> Files:
    def overhear(name: str, options: str, code: int) -> Files:
        with server(node2, "python3 /run/replay.py relay 18600", 18600) as relay:
            node1.rdmactl(f"probe node2 -p 18600 {options}", code=code)
            messages = relay.communicate(timeout=120)[0].splitlines()
        return {f"recorded/probe/{name}.txt": "".join(f"{'><'[i % 2]} {line}\n" for i, line in enumerate(messages))}

    start_stacks(node1, node2)
    node2.write("/run/replay.py", (record.DIRECTORY / "replay.py").read_bytes())
    files = overhear("passed", "-n 5 --bandwidth --rdma-cm --timeout 60", 0)
    with firewall(node2, "input", "udp dport 4791 drop"):
        files |= overhear("failed", "-e --timeout 20", 1)
    node2.run("rdmactl config set RESPONDER_ALLOW 198.51.100.9")
    return files | overhear("refused", "-e", 1)


def settings(node1: Guest) -> Files:
    start_stacks(node1)
    node1.write("/etc/rdma/rdma.conf.d/monitor.conf", "MONITOR_PEERS=node2\nMONITOR_INTERVAL=1h\nEXPECT_RATE=400\n")
    node1.run("""
        rdmactl config set ISER_LOAD no; rdmactl config set RESPONDER_PORT 18600; rdmactl reload
        rdmactl memlock set 1G --user alice --group users --services --unit slurmd""")
    ours = "$(find /etc /run/systemd/system -type f -path '*rdmactl*')"
    files = keep(node1, "started", f"{CONF} {CONF}.d/* /run/rdmactl/stack.json {ours}")
    node1.run("systemctl start ibacm.socket; rdmactl stop")
    return files | keep(node1, "stopped", STOPPED) | snapshot(node1, "stopped", "module_not_loaded")


def roce_faults(node1: Guest, node2: Guest) -> Files:
    start_stacks(node1, node2)
    for node in (node1, node2):
        node.run("rdmactl soft add fab1")
    files = snapshot(node1, "roce-memlock-low", "memlock_low", "--user alice --need 1G")
    node1.run("rdmactl memlock set unlimited; rdmactl baseline save")
    files |= keep(node1, "baseline-roce", f"{BASELINE} {CONF} /etc/security/limits.d/zz-rdmactl.conf")
    files |= snapshot(node1, "roce-healthy", "", "node2")
    with firewall(node2, "input", "udp dport 4791 drop"):
        files |= snapshot(node1, "roce-blocked-redacted", "rdma_traffic_blocked", "node2 --redact")
    with changed(node1, f"echo SM_PRIORITY=high >>{CONF}", f"sed -i '$d' {CONF}"):
        files |= snapshot(node1, "roce-bad-config", "bad_config")
    with changed(node1, "ip link set fab0 mtu 4200; ip link set fab1 down", "ip link set fab0 mtu 1500"):
        files |= snapshot(node1, "roce-port-down-and-drift", "port_down")

    node1.run("ip link set fab1 up; rdmactl config set MONITOR_PEERS node2; rdmactl config set MONITOR_INTERVAL 2s")
    node1.wait_until("rdmactl metrics | grep 'probe_success.* 1'")
    for drops in (1, 2, 3):
        node1.run("ip link set fab0 down; ip link set fab0 up")
        node1.wait_until(f"rdmactl metrics | grep 'port_drops_total.*rxe_fab0.* {drops}$'")
    node1.run("rdmactl config set MONITOR_INTERVAL 1h")
    files |= keep(node1, "link-drops", DROPS) | snapshot(node1, "roce-flapping", "link_flapping")
    node1.run("rdmactl config unset MONITOR_PEERS; rdmactl stop; systemctl stop rdmactld")
    node1.run("rm -rf /run/rdmactl/monitor; rdmactl start; rdmactl wait")
    files |= snapshot(node1, "roce-flapped-earlier", "link_flapping")
    node1.run("rdma link del rxe_fab1")
    return files | snapshot(node1, "roce-adapter-lost", "no_device")


def access_faults(node2: Guest) -> Files:
    start_stacks(node2)
    node2.run("rdmactl memlock set unlimited")
    with changed(node2, "chmod 600 /dev/infiniband/uverbs0", "chmod 666 /dev/infiniband/uverbs0"):
        files = snapshot(node2, "roce-node-denied", "device_node_denied", "--user alice")
    enter_cgroup = """
        cd /sys/fs/cgroup; echo +rdma >cgroup.subtree_control; mkdir job
        echo 'rxe_fab0 hca_object=3' >job/rdma.max; echo $$ >job/cgroup.procs"""
    files |= snapshot(node2, "roce-cgroup-limit", "cgroup_limit", first=enter_cgroup)
    node2.run("rm /usr/lib/*/libibverbs/librxe-*")
    files |= snapshot(node2, "roce-provider-missing", "provider_missing")
    # Without its trailer the module's signature, which no longer fits, is not seen.
    node2.run("""
        rdma link del rxe_fab0; rmmod rdma_rxe; module=$(modinfo -n rdma_rxe)
        sed -i s/crypto_alloc_shash/crypto_alloc_shusk/g $module; truncate -s -28 $module""")
    files |= snapshot(node2, "roce-module-failed", "module_failed")
    node2.run("echo 'blacklist rdma_rxe' >/etc/modprobe.d/site.conf")
    node2.write(BASELINE, "damaged")
    return files | snapshot(node2, "roce-module-blocked-and-unread", "module_blocked unknown")


def readiness_faults(node3: Guest) -> Files:
    start_soft_roce(node3, netdevs=("fab0", "fab1"))
    node3.run("""
        rdmactl memlock set unlimited; rdmactl config set ROCE_TCLASS 106
        ip address flush dev fab1; ip address add 192.0.2.103/24 dev fab1
        modprobe softdcb; dcb app add dev fab0 dscp-prio 26:5
        echo "mlx5_core 0000:00:03.0: device's health compromised - reached miss count" >/dev/kmsg""")
    findings = "arp_flux qos_mismatch adapter_fault job_setting"
    return snapshot(node3, "roce-badly-set-up", findings, first="export UCX_NET_DEVICES=mlx5_9:1")


def infiniband_faults(node3: Guest, node4: Guest) -> Files:
    _, (first, second) = start_fabric(node3, node4, rails=2)
    set_partitions(node3, "Default=0x7fff, ipoib: ALL=full;", "storage=5, ipoib: ALL=full;")
    node3.run("rdmactl memlock set unlimited")
    node4.run("rdmactl memlock set unlimited; rdmactl config set EXPECT_PORTS 2; rdmactl baseline save")
    files = keep(node4, "baseline-infiniband", BASELINE)
    files |= snapshot(node4, "infiniband-healthy", "", "node3")
    files |= snapshot(node3, "infiniband-master-redacted", "", "--redact")
    with changed(node3, f"echo 'blue=6: Ox1;' >>{PARTITIONS}", f"sed -i '$d' {PARTITIONS}"):
        files |= snapshot(node3, "infiniband-bad-partitions", "partition_config")
    knob = f"/sys/class/infiniband/{first.device}/lab_count"
    with node4.spawn(f"while echo 'port_rcv_errors 20' >{knob}; do sleep 0.3; done"):
        wait_for(lambda: first.counter("port_rcv_errors"), "errors")
        files |= snapshot(node4, "infiniband-rising-errors", "link_degraded")
    set_partitions(node3, "Default=0x7fff, ipoib: ALL=full;")
    wait_for(lambda: 0x8005 not in first.pkeys() + second.pkeys(), "the partition to go")
    files |= snapshot(node4, "infiniband-partition-lost", "drift")
    second.add_to_counter("symbol_error", 65535)
    files |= snapshot(node4, "infiniband-full-counter", "link_degraded")
    first.set_width("1X")
    first.wait_for("INIT", "ACTIVE")
    node3.run("rdmactl sm sweep")
    first.wait_for("ACTIVE")
    files |= snapshot(node4, "infiniband-slow-link", "link_degraded")
    second.pull_cable()
    second.wait_for("DOWN")
    files |= snapshot(node4, "infiniband-cable-out", "port_down")
    node3.run("rdmactl sm stop")
    return files | snapshot(node4, "infiniband-no-manager", "no_subnet_manager")


def stopped_ipoib(node4: Guest) -> Files:
    install_adapters(node4)
    link = scenes.IPOIB_LINK
    node4.run(f"""
        rdmactl start; modprobe ib_ipoib; udevadm settle
        ip link set {link} type ipoib mode connected; ip link set {link} mtu 9000 up
        ip link add link {link} name storage type ipoib pkey 0x8005; ip link set storage mtu 1500 up
        ip address add 10.1.0.2/24 dev {link}; ip address add 10.5.0.2/24 dev storage
        ip route add 10.6.0.0/16 via 10.1.0.1 metric 7; ip route add default via 10.5.0.1 table 5""")
    before = node4.out(scenes.IPOIB_SETTINGS)
    node4.run("rdmactl stop --force")
    return keep(node4, "stopped-ipoib", STOPPED) | {"stored/stopped-ipoib.txt": before + "\n"}


def subnet_manager(node4: Guest) -> Files:
    fabric = scenes.manage_simulated_fabric(node4)
    # opensm keeps a LID that it finds, so its cache gets one that it would never choose.
    node4.run("rdmactl sm stop; rm -r /var/lib/rdmactl/opensm")
    scenes.tell(fabric, 'Baselid "host7"[1] 77')
    node4.run("rdmactl sm start --priority 7; rdmactl fabric save")
    cache = f"/var/lib/rdmactl/opensm/{GUID['ours']}/guid2lid"
    node4.wait_until(f"grep 0x004d {cache}")
    files = keep(node4, "opensm", f"{cache} $(ls -d /run/rdmactl/opensm/*/* | grep -v opensm.conf)")
    return files | keep(node4, "fabric", "/var/lib/rdmactl/fabric.json")


# Their parameters name their guests.
PARTS: list[Callable[..., Files]] = [
    roce_replies,
    probes,
    settings,
    roce_faults,
    access_faults,
    readiness_faults,
    fabric_replies,
    subnet_manager,
    stopped_ipoib,
    infiniband_faults,
]


def main(directory: str, *wanted: str) -> None:
    parts = {part.__name__: part for part in PARTS}
    if unknown := set(wanted) - set(parts):
        sys.exit(f"there is no part {min(unknown)}; there are: {' '.join(parts)}")
    for name, part in parts.items():
        kept = Path(directory, f"{name}.json")
        if not wanted or name in wanted or not kept.exists():
            print(f"Recording {name}", file=sys.stderr)
            with hold(*inspect.signature(part).parameters) as guests:
                kept.write_text(json.dumps(part(*guests)), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
