"""What a test can do with a guest."""

import hashlib
import itertools
import json
import os
import shlex
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from harness.machine import CACHE, IN_NAMESPACE, SUITES, LabError, Machine, image

# Deadlines only turn a hang into a failure, so they leave room for a busy emulator.
TIMEOUT = 120
BOOT_TIMEOUT = 600
PACKAGES_KEPT = 6
# The snapshot of a test module's set-up. A guest has at most one.
SET_UP = "set-up"
CLOCKSOURCE = "/sys/devices/system/clocksource/clocksource0/current_clocksource"

T = TypeVar("T")


def wait_for(condition: Callable[[], T | None], what: str, timeout: float = TIMEOUT) -> T:
    """Polls until the condition gives a true value, and returns that."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s in vain for {what}")
        time.sleep(0.2)
    return value


@dataclass(frozen=True)
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self) -> Any:
        return json.loads(self.out)


class Guest:
    """A root shell on one guest. Get one from the fixtures node1 to node5, or from hold()."""

    def __init__(self, name: str, package: Path | None) -> None:
        self.name = name
        self.suite = SUITES[name]
        self.machine = Machine(name)
        self.mgmt0 = f"198.51.100.{self.machine.number}"
        self.fab0 = f"192.0.2.{self.machine.number}"
        self.fab1 = f"203.0.113.{self.machine.number}"
        self.package = package
        self._snapshot = "booted"
        if package:
            self._snapshot = "installed-" + hashlib.sha256(package.read_bytes()).hexdigest()[:12]
        self._control = self.machine.directory / f"ssh-{os.getpid()}"
        self._master: subprocess.Popen[bytes] | None = None
        self._jobs = itertools.count(1)

    def __repr__(self) -> str:
        return self.name

    def run(
        self,
        script: str,
        *,
        user: str = "root",
        code: int | None = 0,
        stdin: str | bytes = b"",
        timeout: float = TIMEOUT,
    ) -> Result:
        """Runs a script under `bash -e`, and asserts its exit code unless `code` is None.

        Another user gets that user's ids but no PAM session; for one, see login().
        """
        __tracebackhide__ = True
        command = f"set -e\n{script}"
        if user != "root":
            become = ["setpriv", "--reuid", user, "--regid", user, "--init-groups", "--reset-env"]
            command = "exec " + shlex.join([*become, "bash", "-c", f"cd\n{command}"])
        data = stdin.encode() if isinstance(stdin, str) else stdin
        try:
            done = subprocess.run(
                [*self.ssh(), command], input=data, capture_output=True, timeout=timeout, check=False
            )
        except subprocess.TimeoutExpired as late:
            said = ((late.stdout or b"") + (late.stderr or b"")).decode(errors="replace")
            raise AssertionError(f"{self}: still running after {timeout} s: {script}\n{said}") from None
        result = Result(
            done.returncode, done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
        )
        if code is not None and result.code != code:
            raise AssertionError(
                f"{self}: exit {result.code}, not {code}: {script}\n{result.out}{result.err}"
            )
        return result

    def out(self, script: str, **options: Any) -> str:
        """A script's output, stripped."""
        __tracebackhide__ = True
        return self.run(script, **options).out.strip()

    def ok(self, script: str, **options: Any) -> bool:
        return self.run(script, code=None, **options).code == 0

    def rdmactl(self, arguments: str, **options: Any) -> Any:
        """The parsed reply of `rdmactl ARGUMENTS --json`."""
        __tracebackhide__ = True
        return self.run(f"rdmactl {arguments} --json", **options).json

    def login(self, user: str, script: str, **options: Any) -> Result:
        """Runs a script in a real ssh login, PAM and all."""
        __tracebackhide__ = True
        return self.run(shlex.join(["ssh", f"{user}@localhost", script]), **options)

    def write(self, path: str, content: str | bytes, mode: int = 0o644) -> None:
        self.run(f"install -D -m {mode:o} /dev/stdin {shlex.quote(path)}", stdin=content)

    def read(self, path: str) -> str:
        return self.run(f"cat {shlex.quote(path)}").out

    def wait_until(self, script: str, timeout: float = TIMEOUT) -> None:
        __tracebackhide__ = True
        wait_for(lambda: self.ok(script, timeout=timeout), f"{self}: {script}", timeout)

    def spawn(self, script: str, *, user: str = "root", properties: tuple[str, ...] = ()) -> "Job":
        """Starts a script in the background, as a transient unit with these properties."""
        job = Job(self, f"job-{os.getpid()}-{next(self._jobs)}.service")
        settings = (
            "RemainAfterExit=yes",
            f"User={user}",
            f"StandardOutput=file:/run/{job.unit}.out",
            f"StandardError=file:/run/{job.unit}.err",
            *properties,
        )
        # In a file, the script is out of reach of systemd's $ and % expansion.
        path = f"/run/{job.unit}.sh"
        start = ["systemd-run", "--quiet", "--unit", job.unit, *(f"--property={s}" for s in settings)]
        # systemd-run returns before the unit has opened its output.
        prepare = f"cat >{path}; : >/run/{job.unit}.out >/run/{job.unit}.err"
        self.run(f"{prepare}; {shlex.join(start)} bash -e {path}", stdin=script)
        return job

    def journal(self, since: float, lines: int = 150) -> str:
        return self.out(f"journalctl --no-pager -o short-precise --since @{since:.0f} -n {lines}", timeout=30)

    def kernel_trouble(self, since: float) -> str:
        """The kernel's warnings, and the stack of each task that is blocked in it."""
        script = f"""
            journalctl -qk -p warning -o cat --since @{since:.0f} | grep -v 'speed is unknown' | head -n 60
            ps -e -o pid=,stat=,comm= | while read -r pid state name; do
              [[ $state != D* ]] || {{ echo "$name is blocked:"; head -n 12 /proc/$pid/stack || true; }}
            done"""
        return self.out(script, timeout=30)

    def reboot(self) -> None:
        """Shuts down cleanly, and returns when the next boot has finished. Reboot no other way."""
        self._shut_down()
        self._boot()

    @contextmanager
    def booted_with(self, kernel_options: str, hardware: Sequence[str]) -> Iterator[None]:
        """Reboots into another machine. No snapshot fits that, so QEMU is ended afterwards."""
        self._shut_down()
        try:
            self._boot(kernel_options, hardware)
            yield
        finally:
            self.disconnect()
            self.machine.kill()

    def restore(self) -> None:
        """Returns to the first state: booted, rdmactl installed, nothing started or loaded."""
        disk = image(self.suite)
        is_known = self.machine.is_current(disk) and self.machine.snapshots()
        if is_known and not self.machine.pid():
            self.machine.start()
            self.pause()
        if not is_known:
            self.machine.create(disk)
            self.machine.note("temporary", os.environ.get("RDMACTL_LAB_TEMPORARY", ""))
            self._boot()
            self._keep("booted")
        self.machine.note("visitor", "")
        if self.package and self._snapshot not in self.machine.snapshots():
            self._load("booted")
            self.write("/root/rdmactl.deb", self.package.read_bytes())
            self.run("dpkg --install /root/rdmactl.deb", timeout=BOOT_TIMEOUT)
            for old in self.machine.snapshots()[1:-PACKAGES_KEPT]:
                self.machine.forget(old)
            self._keep(self._snapshot)
        self._load(self._snapshot)

    def visit(self) -> None:
        """Like restore(), but keeps what the last visit with this package left."""
        if not (self.machine.pid() and self.machine.recall("visitor") == self._snapshot and self._connect()):
            self.restore()
            self.machine.note("visitor", self._snapshot)

    def pause(self) -> None:
        """Freezes the guest: to its peers it is a dead host."""
        self.disconnect()
        self.machine.monitor("stop")

    def pause_for_snapshot(self) -> None:
        # The TSC is far cheaper to read, but it leaps forward when a snapshot is loaded.
        self.run(f"echo hpet >{CLOCKSOURCE}")
        self.pause()

    def rewind(self, to_set_up: bool) -> None:
        """Takes a paused guest back to its module's set-up or to the first state. It stays paused."""
        if not self.machine.pid():  # a test has failed in the middle of a reboot
            self.machine.start()
            self.pause()
        self.machine.discard_frames()
        self.machine.load(SET_UP if to_set_up else self._snapshot)

    def resume(self) -> None:
        self.machine.monitor("cont")
        wait_for(self._connect, f"ssh on {self}")
        # The clock stood still meanwhile, and munge and the journal mind.
        self.run(f"echo tsc >{CLOCKSOURCE}; date --set @{time.time():.3f}")

    def ssh(self, *options: str) -> list[str]:
        """The command line that reaches the guest. It can only use the shared connection."""
        return ["ssh", "-F/dev/null", f"-S{self._control}", "-oProxyCommand=false", *options, self.name]

    def disconnect(self) -> None:
        if self._master:
            self._master.terminate()
            self._master.communicate()
            self._master = None
        self._control.unlink(missing_ok=True)

    def _connect(self) -> bool:
        self.disconnect()
        if not self.machine.pid():
            raise LabError(f"{self}: QEMU has gone")
        options = (
            f"IdentityFile={CACHE}/key Port=2222 BatchMode=yes ConnectTimeout=20 LogLevel=QUIET "
            "StrictHostKeyChecking=no UserKnownHostsFile=/dev/null KexAlgorithms=curve25519-sha256 "
            "ServerAliveInterval=5 ServerAliveCountMax=24"
        ).split()
        ssh = ["ssh", "-F/dev/null", "-M", f"-S{self._control}", *(f"-o{o}" for o in options)]
        # The connection lasts as long as our end of this pipe, so it cannot outlive us.
        self._master = subprocess.Popen(
            [*IN_NAMESPACE, *ssh, f"root@{self.mgmt0}", "echo; read -r"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        assert self._master.stdout
        return self._master.stdout.readline() != b""

    def _shut_down(self) -> None:
        self.run("systemctl --no-block reboot", code=None)
        self.disconnect()
        wait_for(lambda: not self.machine.pid(), f"{self} to shut down", BOOT_TIMEOUT)

    def _boot(self, kernel_options: str = "", hardware: Sequence[str] = ()) -> None:
        self.machine.start(kernel_options, hardware)
        try:
            wait_for(self._connect, "ssh", BOOT_TIMEOUT)
        except AssertionError:
            raise LabError(f"{self} did not boot:\n{self.machine.recall('console')[-4000:]}") from None
        self.run("systemctl is-system-running --wait", code=None, timeout=BOOT_TIMEOUT)
        self.wait_until(f"[[ $(ip -brief address) == *{self.fab0}/* && -z $(ip -oneline address show tentative) ]]")

    def _keep(self, snapshot: str) -> None:
        self.pause_for_snapshot()
        self.machine.save(snapshot)
        self.machine.note("snapshots", " ".join([*self.machine.snapshots(), snapshot]))

    def _load(self, snapshot: str) -> None:
        self.disconnect()
        self.machine.discard_frames()
        self.machine.load(snapshot)
        self.resume()


@dataclass(frozen=True)
class Job:
    """A script running in the background. Leaving a `with` block stops it."""

    guest: Guest
    unit: str

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _show(self, name: str) -> str:
        return self.guest.out(f"systemctl show --value --property {name} {self.unit}")

    @property
    def pid(self) -> int:
        """The script's shell, or the program that it ran with `exec`."""
        return int(self._show("ExecMainPID"))

    def running(self) -> bool:
        return self._show("SubState") == "running"

    def output(self) -> str:
        return self.guest.read(f"/run/{self.unit}.out")

    def wait(self, code: int | None = 0, timeout: float = TIMEOUT) -> Result:
        """Waits for the end. A script that a signal killed has the signal's number as its code."""
        __tracebackhide__ = True
        wait_for(lambda: not self.running(), f"{self.unit} on {self.guest} to end", timeout)
        errors = self.guest.read(f"/run/{self.unit}.err")
        result = Result(int(self._show("ExecMainStatus")), self.output(), errors)
        if code is not None and result.code != code:
            raise AssertionError(f"{self.guest}: exit {result.code}, not {code}\n{result.out}{result.err}")
        return result

    def stop(self) -> None:
        self.guest.run(f"systemctl stop {self.unit}; systemctl reset-failed {self.unit}", code=None)
