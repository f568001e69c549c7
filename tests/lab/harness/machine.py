"""The host's side of a guest: its QEMU process, its snapshots and the network that it sits on."""

import fcntl
import json
import os
import re
import select
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

CACHE = Path(os.environ.get("RDMACTL_LAB_CACHE", "/var/cache/rdmactl-lab"))
SUITES = {"node1": "bookworm", "node2": "bookworm", "node3": "trixie", "node4": "trixie", "node5": "bullseye"}
# Debian 11 stands in for RHEL 8, and takes only the portable package.
OLDEST = "bullseye"
NAMESPACE = "rdmactl-lab"
IN_NAMESPACE = ["ip", "netns", "exec", NAMESPACE]
LINKS = ("mgmt0", "fab0", "fab1")
# Above any MTU that a test gives a guest.
WIRE_MTU = 9216
MONITOR_TIMEOUT = 180


class LabError(Exception):
    """The lab itself failed, rather than the product."""


def call(*command: str | Path, stdin: str = "") -> str:
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise LabError(f"{' '.join(map(str, command))}: {done.stderr.strip()}")
    return done.stdout


@contextmanager
def locked(name: str, quiet: bool = False) -> Iterator[None]:
    """Holds a lock that every checkout on this host shares."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "a+", encoding="utf-8") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.seek(0)
            if not quiet:
                print(f"lab: waiting for {name}, held by {file.read()}", file=sys.stderr, flush=True)
            fcntl.flock(file, fcntl.LOCK_EX)
        file.truncate(0)
        file.write(f"pid {os.getpid()} in {Path.cwd()}")
        file.flush()
        yield


def image(suite: str) -> Path:
    recipe = Path(__file__).resolve().parent.parent / "make-image"
    done = subprocess.run([recipe, suite, CACHE], stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        raise LabError(f"the {suite} image did not build")
    return Path(done.stdout.strip())


def network_exists() -> bool:
    return os.path.ismount(f"/run/netns/{NAMESPACE}")


def remove_network() -> None:
    if Path(f"/run/netns/{NAMESPACE}").exists():
        call("ip", "netns", "delete", NAMESPACE)


def create_network() -> None:
    """One bridge for each link, in a namespace that has no route out."""
    remove_network()
    steps = ["link set lo up"]
    for link in LINKS:
        steps.append(f"link add {link} up type bridge mcast_snooping 0")
        for name in SUITES:
            steps.append(f"tuntap add {link}-{name} mode tap")
            steps.append(f"link set {link}-{name} mtu {WIRE_MTU} master {link} up")
    steps.append("address add 198.51.100.254/24 dev mgmt0")
    call("ip", "netns", "add", NAMESPACE)
    call("ip", "-netns", NAMESPACE, "-batch", "-", stdin="\n".join(steps) + "\n")


def processor() -> list[str]:
    """Without cmpxchg16b, for QEMU 7.2's emulation of it can leak a pointer into the flags.

    When that sets the direction flag, the slab allocator's callers clear the wrong memory.
    """
    # Some sandboxes have a /dev/kvm but no hardware support behind it.
    hardware = re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text(encoding="utf-8"))
    if hardware and os.access("/dev/kvm", os.W_OK) and "RDMACTL_LAB_EMULATE" not in os.environ:
        return ["-accel", "kvm", "-accel", "tcg,thread=multi", "-cpu", "max,cx16=off"]
    # Wide vectors and five-level paging only slow an emulator down.
    return ["-accel", "tcg,thread=multi", "-cpu", "Nehalem,cx16=off"]


class Machine:
    """One QEMU process. It outlives us, so all that is known about it lives in its directory."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.number = int(name.removeprefix("node"))
        self.directory = CACHE / "guests" / name
        self.console = self.directory / "console"
        self.overlay = self.directory / "disk.qcow2"

    def recall(self, key: str) -> str:
        try:
            return (self.directory / key).read_text(encoding="utf-8").strip()
        except FileNotFoundError:
            return ""

    def note(self, key: str, value: str) -> None:
        (self.directory / key).write_text(value, encoding="utf-8")

    def pid(self) -> int | None:
        try:
            pid = int(self.recall("pid"))
            ours = bytes(self.directory) in Path(f"/proc/{pid}/cmdline").read_bytes()
        except (ValueError, OSError):
            return None
        return pid if ours else None

    def create(self, disk: Path) -> None:
        self.stop()
        self.directory.mkdir(parents=True)
        call("qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", disk / "disk.raw", self.overlay)
        self.note("backing", str(disk))
        self.note("command", shlex.join(self.command(disk)))

    def is_current(self, disk: Path) -> bool:
        """True if it was created with this image and today's hardware. No snapshot fits any other."""
        return self.recall("command") == shlex.join(self.command(disk))

    def command(self, disk: Path, more_kernel_options: str = "", hardware: Sequence[str] = ()) -> list[str]:
        """QEMU exits when the guest reboots: an emulator that is reset takes minutes to load a
        kernel over the code that it has already translated."""
        cpus = int(os.environ.get("RDMACTL_LAB_CPUS", "1"))
        kernel_options = (
            "root=/dev/vda rw console=ttyS0 quiet mitigations=off nokaslr no_timer_check "
            # At fixed addresses the emulator starts a program in a third of the time.
            "norandmaps tsc=reliable nowatchdog "
            "cryptomgr.notests init_on_alloc=0 audit=0 apparmor=0 fsck.mode=skip "
            "modprobe.blacklist=lpc_ich systemd.ssh_auto=no "
            f"possible_cpus={cpus} "
            f"systemd.hostname={self.name} systemd.machine_id={self.number:032x}"
        )
        if SUITES[self.name] == OLDEST:
            kernel_options += " systemd.unified_cgroup_hierarchy=0"
        if SUITES[self.name] == "trixie":
            kernel_options += " memmap=32M$0x30000000"  # for the registers of mlx5sim's adapters
        options = {
            "-name": f"{self.name},debug-threads=on",
            "-machine": "q35,sata=off,smbus=off,i8042=off",
            # The emulator keeps a guest's memory barriers only if it could have a second processor.
            # Without them the guest and QEMU's I/O thread can each miss the other's update of a
            # virtqueue, which then stalls for good.
            "-smp": f"{cpus},maxcpus={max(cpus, 2)}",
            "-m": "1024",
            "-display": "none",
            "-kernel": f"{disk}/vmlinuz",
            "-initrd": f"{disk}/initrd",
            "-append": f"{kernel_options} {more_kernel_options}",
            "-drive": f"file={self.overlay},if=virtio,cache=unsafe",
            "-device": "virtio-rng-pci",
            "-serial": f"file:{self.console}",
            "-qmp": f"unix:{self.directory}/monitor,server=on,wait=off",
            "-pidfile": f"{self.directory}/pid",
        }
        command = ["qemu-system-x86_64", "-nodefaults", "-no-reboot", "-daemonize", *processor(), *hardware]
        for option in options.items():
            command += option
        for index, link in enumerate(LINKS):
            mac = f"52:54:00:00:{index:02}:{self.number:02}"
            command += ["-netdev", f"tap,id={link},ifname={link}-{self.name},script=no,downscript=no"]
            # Its filter of VLANs would come back empty from a snapshot.
            command += ["-device", f"virtio-net-pci,netdev={link},mac={mac},romfile=,ctrl_vlan=off"]
        return command

    def start(self, more_kernel_options: str = "", hardware: Sequence[str] = ()) -> None:
        command = self.command(Path(self.recall("backing")), more_kernel_options, hardware)
        with locked("network", quiet=True):
            if not network_exists():
                create_network()
            call(*IN_NAMESPACE, *command)

    def stop(self) -> None:
        self.kill()
        shutil.rmtree(self.directory, ignore_errors=True)

    def kill(self) -> None:
        """Its disk and its snapshots stay."""
        if pid := self.pid():
            process = os.pidfd_open(pid)
            signal.pidfd_send_signal(process, signal.SIGKILL)
            select.select([process], [], [], MONITOR_TIMEOUT)
            os.close(process)

    @contextmanager
    def pinned(self, core: int) -> Iterator[None]:
        """Steadies timings: QEMU keeps to one core, on which a spinning guest yields to its I/O."""
        threads = Path(f"/proc/{self.pid()}/task")

        def arrange(cores: set[int], guest_policy: int) -> None:
            for thread in threads.iterdir():
                with suppress(FileNotFoundError, ProcessLookupError):  # I/O threads come and go
                    os.sched_setaffinity(int(thread.name), cores)
                    if (thread / "comm").read_text(encoding="utf-8").startswith("CPU "):
                        os.sched_setscheduler(int(thread.name), guest_policy, os.sched_param(0))

        arrange({core}, os.SCHED_IDLE)
        try:
            yield
        finally:
            arrange(os.sched_getaffinity(0), os.SCHED_OTHER)

    def monitor(self, line: str, success: str = "") -> None:
        """Runs a command of QEMU's monitor. Most print nothing unless they fail."""
        requests = (
            {"execute": "qmp_capabilities"},
            {"execute": "human-monitor-command", "arguments": {"command-line": line}},
        )
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(MONITOR_TIMEOUT)
            connection.connect(str(self.directory / "monitor"))
            with connection.makefile("rw") as stream:
                replies = (m for m in map(json.loads, stream) if "return" in m or "error" in m)
                for request in requests:
                    print(json.dumps(request), file=stream, flush=True)
                    reply = next(replies, {"error": "QEMU has gone"})
                    problem = reply.get("error") or reply["return"]
                    if problem and not (success and str(problem).startswith(success)):
                        raise LabError(f"{self.name}: {line}: {problem}")

    def discard_frames(self) -> None:
        """Drops what was sent to a paused guest, for it would arrive after a snapshot is loaded."""
        try:
            for link in LINKS:
                self.monitor(f"set_link {link} off")
            # QEMU only reads its tap devices while the guest runs, and does not tell when it is done.
            self.monitor("cont")
            time.sleep(0.1)
            self.monitor("stop")
        finally:
            for link in LINKS:
                self.monitor(f"set_link {link} on")

    def snapshots(self) -> list[str]:
        """Those that outlast a test module, the oldest first."""
        return self.recall("snapshots").split()

    def save(self, snapshot: str) -> None:
        """Replaces any snapshot of that name."""
        self.monitor(f"savevm {snapshot}")

    def load(self, snapshot: str) -> None:
        self.monitor(f"loadvm {snapshot}")

    def forget(self, snapshot: str) -> None:
        self.note("snapshots", " ".join(s for s in self.snapshots() if s != snapshot))
        self.monitor(f"delvm {snapshot}")
