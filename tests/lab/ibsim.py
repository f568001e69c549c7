"""A simulated InfiniBand fabric in a guest, with the real opensm on it.

Use Debian 13: Debian 12's ibsim sometimes wedges when a standby joins. rdmactl is attached by
drop-ins alone, and sees itself on the host "ours". `sminfo` on the host "judge" is the witness.
"""

import re
import shlex
from collections import defaultdict
from dataclasses import dataclass

from harness import Guest, wait_for

# In order of GUID, so "low" beats "ours" on a tie and "high" loses.
NAMED_HOSTS = ("low", "ours", "high", "spare", "judge")
PRELOAD = "/usr/lib/x86_64-linux-gnu/umad2sim/libumad2sim.so"


def node_guid(index: int) -> int:
    return 0x0002C90300000000 + 16 * (index + 1)


GUID = {name: f"{node_guid(index) + 1:#018x}" for index, name in enumerate(NAMED_HOSTS)}
UNIT = f"rdmactl-opensm@{GUID['ours']}.service"


def fat_tree(leaves: int, spines: int, hosts_per_leaf: int, modes: dict[str, str] | None = None) -> str:
    """A two-level tree in ibsim's format. The named hosts are spread over the leaves.

    Links are 4xQDR, unless `modes` has another for a host or for "LEAF SPINE".
    """
    count = leaves * hosts_per_leaf
    hosts = [*NAMED_HOSTS, *(f"host{i}" for i in range(len(NAMED_HOSTS), count))]
    ports: dict[str, list[str]] = defaultdict(list)

    def plug(one: str, other: str, label: str) -> None:
        numbers = {node: len(ports[node]) + 1 for node in (one, other)}
        for here, there in ((one, other), (other, one)):
            own_lid = "" if here.startswith(("leaf", "spine")) else "lid 0 lmc 0 "
            remark = f'{own_lid}"{there}" lid 0 {(modes or {}).get(label, "4xQDR")}'
            ports[here].append(f'[{numbers[here]}] "{there}"[{numbers[there]}] # {remark}')

    for index, host in enumerate(hosts):
        plug(host, f"leaf{index % leaves}", host)
    for leaf in range(leaves):
        for spine in range(spines):
            plug(f"leaf{leaf}", f"spine{spine}", f"leaf{leaf} spine{spine}")
    nodes = [[f"caguid={node_guid(index):#x}", f'Hca 1 "{host}"', *ports.pop(host)] for index, host in enumerate(hosts)]
    nodes += [[f'Switch {len(links) + 1} "{switch}"', *links] for switch, links in ports.items()]
    return "".join("\n".join(node) + "\n\n" for node in nodes)


SMALL = fat_tree(leaves=2, spines=1, hosts_per_leaf=3)
LARGE = fat_tree(leaves=16, spines=4, hosts_per_leaf=16)


# Without these, opensm enables every width and speed that ibsim claims to support.
KEEP_LINK_MODES = "force_link_speed 0\nforce_link_speed_ext 0\nforce_link_width 0\n"


def attachment(host: str) -> str:
    return f"[Service]\nEnvironment=LD_PRELOAD={PRELOAD} SIM_HOST={host}\nWorkingDirectory=/run/ibsim\n"


FILES = {
    "tmpfiles.d/ibsim.conf": "d /run/ibsim 1777\np /run/ibsim/console 0600\n",
    "systemd/system/ibsim.service": (
        "[Unit]\nBefore=rdmactld.service rdmactl.service\n"
        "[Service]\nExecStart=sh -c 'exec ibsim $$IBSIM_SIZES --start /etc/ibsim.net <>/run/ibsim/console'\n"
        "ExecStartPost=sh -c 'until grep -q sim:out9 /proc/net/unix; do sleep 0.05; done'\n"
        "EnvironmentFile=-/etc/ibsim.env\nTimeoutStartSec=900\nStandardOutput=null\nStandardError=append:/var/log/ibsim.log\n"
        "[Install]\nWantedBy=multi-user.target\n"
    ),
    "systemd/system/plain-opensm@.service": (
        attachment("%i") + "Environment=OSM_CACHE_DIR=/run/ibsim/%i OSM_TMP_DIR=/run/ibsim/%i\n"
        "ExecStart=/usr/sbin/opensm --config /run/ibsim/%i/conf --log_file /run/ibsim/%i/log\n"
    ),
    "systemd/system/rdmactld.service.d/ibsim.conf": attachment("ours"),
    "systemd/system/rdmactl-opensm@.service.d/ibsim.conf": attachment("ours"),
    "systemd/system/opensm@.service.d/ibsim.conf": "[Unit]\nConditionPathExists=\n" + attachment("ours"),
}


@dataclass(frozen=True)
class SmInfo:
    guid: str
    lid: int
    priority: int
    state: str

    @staticmethod
    def parse(line: str) -> "SmInfo | None":
        found = re.search(r"sm lid (\d+) sm guid (\w+), .* priority (\d+) state \d SMINFO_(\w+)", line)
        if not found:
            return None
        return SmInfo(f"{int(found[2], 16):#018x}", int(found[1]), int(found[3]), found[4].lower())


class Fabric:
    def __init__(self, guest: Guest) -> None:
        self.guest = guest
        writes = (f"install -D -m 644 /dev/stdin /etc/{path} <<'END'\n{text}END\n" for path, text in FILES.items())
        guest.run(
            "".join(writes) + "systemd-tmpfiles --create ibsim.conf\n"
            "systemctl enable ibsim.service\nsystemctl try-restart rdmactld.service"
        )

    def power_cycle(self, topology: str = SMALL, then: str = "") -> None:
        """Ends every subnet manager, and starts a fabric in which no port has a LID."""
        self.guest.run(
            "cat >/etc/ibsim.net\n"
            "systemctl stop 'plain-opensm@*'\n"
            "systemctl stop '*opensm@*'\n"
            "systemctl reset-failed\n"
            f"{then}\n"
            "systemctl restart ibsim.service",
            stdin=topology,
        )

    def reset(self, topology: str = SMALL) -> None:
        """A power cycle that also forgets caches, logs and settings."""
        state = "/run/ibsim/*/ /var/lib/rdmactl/opensm /var/log/rdmactl /var/cache/opensm/* /etc/opensm/opensm.conf"
        self.power_cycle(topology, then=f"rm -rf {state}; : >/etc/rdma/rdma.conf")

    def console(self, command: str) -> None:
        self.guest.run(f"echo {shlex.quote(command)} >/run/ibsim/console")

    @staticmethod
    def on(host: str, command: str) -> str:
        """A script that runs a stock tool on a simulated host."""
        return f"cd /run/ibsim; LD_PRELOAD={PRELOAD} SIM_HOST={host} {command}"

    def sminfo(self, lid: int | None = None) -> SmInfo | None:
        """What the judge hears from this LID, or from the one that its port was given."""
        return SmInfo.parse(self.guest.out(self.on("judge", f"sminfo {lid or ''}"), code=None))

    def master(self) -> str | None:
        heard = self.sminfo()
        return heard.guid if heard and heard.state == "master" else None

    def await_master(self, host: str) -> None:
        wait_for(lambda: self.master() == GUID[host], f"{host} to be master")

    def lids(self) -> dict[str, int]:
        """The LID of each host that has one."""
        listing = self.guest.out(self.on("judge", "ibnetdiscover"))
        return {name: int(lid) for name, lid in re.findall(r'"H-\w+"\[1\].*# "(\w+)" lid ([1-9]\d*)', listing)}

    def start_plain(self, host: str, priority: int, role: str, polls: bool = False, options: str = "", timeout: float = 120) -> None:
        """Starts an opensm that rdmactl knows nothing of, and waits for it to settle.

        Unless it polls, a standby never notices a dead master: only a handover can promote it.
        """
        options += "" if polls else "sminfo_polling_timeout 3600000"
        directory = f"/run/ibsim/{host}"
        settled = "SUBNET UP" if role == "master" else "Entering STANDBY"
        self.guest.run(
            f"mkdir -p {directory}; cat >{directory}/conf; : >{directory}/log\n"
            f"systemctl start plain-opensm@{host}\n"
            f"until grep -q '{settled}' {directory}/log; do sleep 0.2; done",
            stdin=f"sm_priority {priority}\nforce_log_flush TRUE\n{options}\n",
            timeout=timeout,
        )

    def crash(self, host: str, watcher: str) -> str:
        """A script that kills a plain master, between two polls by the standby in this unit.

        ibsim reports no timeout for a packet that dies with its receiver, and opensm would wait
        for one for ever.
        """
        return (
            f"standby=$(systemctl show --value --property MainPID {watcher})\n"
            f"master=$(systemctl show --value --property MainPID plain-opensm@{host})\n"
            f"kill -STOP $standby; {self.on('judge', 'sminfo')}; kill -KILL $master\n"
            "while [ -e /proc/$master ]; do sleep 0.02; done; kill -CONT $standby"
        )
