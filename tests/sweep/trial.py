"""Makes one case's changes, and asks the stock programs and rdmactl what they make of them."""

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from catalogue import IDENTITIES, Case, Step
from pairs import JUDGE, Pair, configure_again

from harness import Result, in_parallel

UNIT = "sweep.service"
# As after a login, with the limit that the set-up has written.
AS_ALICE = "prlimit --memlock=unlimited setpriv --reuid alice --regid alice --init-groups --reset-env"
FORGET_NEIGHBOURS = "ip neighbour flush to 10.0.0.0/8; ip neighbour flush to 192.0.2.0/24"


@dataclass
class Opinion:
    """What was found for one identity."""

    identity: str
    failures: list[str]  # of the stock programs
    verdict: str
    findings: list[dict[str, Any]]
    fix_mends: bool | None = None


@dataclass
class Outcome:
    case: Case
    opinions: list[Opinion] = field(default_factory=list)  # none if the kernel refused the change
    drains: bool = False  # asked only if all stock programs pass

    @property
    def breaks(self) -> bool:
        return any(opinion.failures for opinion in self.opinions)

    @property
    def is_missed(self) -> bool:
        """Against the first rule."""
        return any(opinion.failures and opinion.verdict == "healthy" for opinion in self.opinions)

    @property
    def is_false_alarm(self) -> bool:
        """Against the second rule."""
        errors = [one for opinion in self.opinions for one in opinion.findings if one["severity"] == "error"]
        is_asked_for = any(re.match("[A-Z_]+ names ", one["message"]) for one in errors)  # by a key of rdma.conf
        return not self.breaks and not is_asked_for and (self.drains or bool(errors))

    @property
    def is_named(self) -> bool:
        """By the third rule."""
        broken = [opinion for opinion in self.opinions if opinion.failures]
        return bool(broken) and all(self._points(one) and one.fix_mends is not False for one in broken)

    def _points(self, opinion: Opinion) -> bool:
        def words(finding: dict[str, Any]) -> str:
            """The message of `unknown` lists what was ruled out."""
            return f"{finding['message'] if finding['code'] != 'unknown' else ''} {finding['remedy']}"

        return any(
            re.search(step.change.subject, words(first), re.IGNORECASE)
            and (step.change.is_shared or first["where"] in (step.end.where, "path"))
            for first in opinion.findings[:1]
            for step in self.case.steps
        )


class Trial:
    def __init__(self, pair: Pair, patience: int = 5) -> None:
        self.pair = pair
        self.local = pair.local.guest
        self.peer = pair.peer.guest
        self.patience = patience
        self._port = 20000

    def judge(self, identity: str, settings: tuple[str, ...] = (), again: bool = False) -> list[str]:
        """The stock programs that fail. With `again`, the unit keeps what a fix has done to it."""
        if not again:
            self._port += 2
        interfaces = self.pair.local.interfaces
        addresses = " ".join(one.other for one in interfaces)
        variables = f"env JUDGE_LIMIT={self.patience}" + (" JUDGE_PING=1" if self.pair.fabric != "roce" else "")
        variables += " JUDGE_MEMORY=1" if settings else ""
        prefix = "" if identity == "root" else AS_ALICE
        self.peer.run(f"{prefix} {variables} {JUDGE} serve {self._port} {addresses}")
        script = f"{variables} {JUDGE} try {self._port} {self.peer.mgmt0} {interfaces[0].address} {addresses}"
        said = self._in_unit(script, settings, again) if identity == "unit" else self.local.out(f"{prefix} {script}")
        failures = [line for line in said.splitlines() if line.startswith(("failed", "late"))]
        return failures if "finished" in said else ["failed to start"]

    def _in_unit(self, script: str, settings: tuple[str, ...], again: bool) -> str:
        """The unit stays, so that `doctor` can be asked about it."""
        every = ("User=alice", "LimitMEMLOCK=infinity", "StandardOutput=append:/run/judged", *settings)
        start = ["systemd-run", "--quiet", "--unit", UNIT, *(f"--property={one}" for one in every)]
        start += ["env", "JUDGE_STAY=1", *script.split()]
        anew = f"systemctl stop {UNIT} || true; systemctl reset-failed; {shlex.join(start)}"
        return self.local.out(f"""
            set +e; : >/run/judged; {f"systemctl restart {UNIT}" if again else anew}
            group=/sys/fs/cgroup$(systemctl show --value --property ControlGroup {UNIT})/cgroup.procs
            until [[ $(</run/judged) == *finished* || $group != *{UNIT}* || -z $(cat $group) ]] || ((SECONDS > 40)); do
              sleep 0.3
            done
            cat /run/judged""")

    def ask(self, verb: str, identity: str) -> Result:
        command = f"rdmactl {verb} {self.peer.name}-mgmt"
        command = {"root": command, "alice": f"{AS_ALICE} {command}", "unit": f"{command} --unit {UNIT}"}[identity]
        return self.local.run(command, code=None)

    def _opinion(self, identity: str, settings: tuple[str, ...]) -> Opinion:
        failures = self.judge(identity, settings)
        said = self.ask("doctor --json", identity)
        reply = said.json if said.out.startswith("{") else {}
        error = {"severity": "error", "where": "local", "message": said.err, "remedy": "", "code": "none"}
        error.update(reply.get("error") or {})
        # A change may break things only at times, and a busy emulator can make a program late.
        if reply.get("verdict") == ("healthy" if failures else "unhealthy"):
            self._settle()
            failures = self.judge(identity, settings)
        return Opinion(identity, failures, reply.get("verdict", "none"), reply.get("findings", [error]))

    def _try_fix(self, opinion: Opinion, step: Step) -> None:
        fix = opinion.findings[0]["fix"]
        guest = self.peer if fix["host"] else self.local
        if fix["command"].startswith("apt-get") and not guest.ok("test -d /srv/apt"):
            return  # this image has no packages to install
        guest.run(fix["command"], code=None)
        if step.change.takes_interfaces:
            configure_again(step.end)
        self._settle()
        opinion.fix_mends = any(not self.judge(opinion.identity, step.change.unit, again=True) for _ in range(2))

    def _settle(self) -> None:
        """An entry that was learnt before a change would hide it for a minute."""
        in_parallel(lambda end: end.guest.run(FORGET_NEIGHBOURS, code=None), self.pair.ends)

    def begin(self) -> None:
        """Proves that the pair is healthy, and saves that state."""
        for identity in IDENTITIES:
            # The first start of a program is slow in an emulator.
            failures = self.judge(identity, ("Nice=0",)) and self.judge(identity, ("Nice=0",))
            assert not failures, f"on the healthy {self.pair.fabric} pair, as {identity}: {failures}"
        self.pair.restore()

    def run(self, case: Case, observe: Callable[["Trial", Opinion], None] = lambda *_: None) -> Outcome:
        """Leaves the pair healthy. `observe` is called while the changes are in effect."""
        outcome = Outcome(case)
        made = [step for step in case.steps if step.end.guest.ok(step.change.apply or "true")]
        settings = tuple(setting for step in case.steps for setting in step.change.unit)
        is_spoilt = any(step.change.undo is None for step in made)
        if len(made) == len(case.steps):
            self._settle()
            for identity in case.identities:
                outcome.opinions.append(self._opinion(identity, settings))
                observe(self, outcome.opinions[-1])
            if not outcome.breaks:
                check = "rdmactl healthcheck" + (f" --unit {UNIT}" if settings else "")
                outcome.drains = not all(guest.ok(check) for guest in {step.end.guest for step in made})
            for opinion in [one for one in outcome.opinions if one.failures][-1:]:
                # The first finding of two faults cannot mend both.
                if len(made) == 1 and opinion.findings and opinion.findings[0].get("fix"):
                    self._try_fix(opinion, made[0])
                    is_spoilt = True
        is_spoilt = is_spoilt or not all(step.end.guest.ok(step.change.undo or "true") for step in reversed(made))
        if not is_spoilt and outcome.breaks and not settings:
            self._settle()
            is_spoilt = bool(self.judge("root"))
        if is_spoilt:
            self.pair.restore()
        return outcome
