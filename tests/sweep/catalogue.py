"""Every change that a pair allows, and the choice of those to try."""

import random
from collections.abc import Iterable
from dataclasses import dataclass

import host_changes
import network_changes
import subnet_changes
import unit_changes
from change import Change
from pairs import End

from harness import in_parallel

IDENTITIES = ("root", "alice", "unit")


@dataclass(frozen=True)
class Step:
    end: End
    change: Change

    def __str__(self) -> str:
        return f"{self.change.name} ({self.end.where})"


@dataclass(frozen=True)
class Case:
    steps: tuple[Step, ...]
    identities: tuple[str, ...]

    @property
    def fabric(self) -> str:
        return self.steps[0].end.fabric

    def __str__(self) -> str:
        return f"{self.fabric}: {' and '.join(map(str, self.steps))}"


def read_steps(ends: Iterable[End]) -> list[Step]:
    readers = (*host_changes.ALL, *network_changes.ALL, *unit_changes.ALL, *subnet_changes.ALL)
    lists = in_parallel(lambda end: [Step(end, change) for read in readers for change in read(end)], ends)
    return [step for steps in lists for step in steps]


def case_of(seed: int, *steps: Step) -> Case:
    if any(step.change.unit for step in steps):
        return Case(steps, ("unit",))
    if any(step.change.by_identity for step in steps):
        return Case(steps, IDENTITIES)
    return Case(steps, (random.Random(f"{seed} {steps[0].change.name}").choice(IDENTITIES),))


def choose(steps: list[Step], seed: int, once: bool, pairs: int) -> list[Case]:
    """Each change wherever it can be made, or with `once` in one place, and then some in pairs.

    A choice depends on the seed and the change's name alone, so that a longer list keeps it.
    """
    by_name: dict[str, list[Step]] = {}
    for step in steps:
        by_name.setdefault(step.change.name, []).append(step)
    if once:
        steps = [random.Random(f"{seed} at {name}").choice(places) for name, places in by_name.items()]
    cases = [case_of(seed, step) for step in steps]

    def kind(step: Step) -> str:
        return step.change.name.split()[0]

    chance = random.Random(seed)
    for first in chance.sample(steps, min(pairs, len(steps))):
        others = [step for step in steps if step.end.fabric == first.end.fabric and kind(step) != kind(first)]
        cases += [case_of(seed, first, chance.choice(others))] if others else []
    return cases
