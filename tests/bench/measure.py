"""Measuring on a machine whose speed drifts, and printing the figures."""

import os
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from statistics import median, quantiles

from harness import Guest

Pair = tuple[float, float]
FIGURES = ("rdmactl", "Stock", "Ratio", "90% interval")


@contextmanager
def on_cores_of_their_own(first: Guest, second: Guest) -> Iterator[None]:
    cores = sorted(os.sched_getaffinity(0))
    with first.machine.pinned(cores[0]), second.machine.pinned(cores[-1]):
        yield


def wall_time(client: Guest, script: str) -> float:
    """Milliseconds, measured inside the guest."""
    out = client.out(f"start=$EPOCHREALTIME; {{ {script}; }} >/dev/null; echo $start $EPOCHREALTIME", timeout=3600)
    start, end = map(float, out.split())
    return (end - start) * 1000


def alternate(ours: Callable[[], float], theirs: Callable[[], float], count: int) -> list[Pair]:
    """They take turns at going first, so that drift favours neither."""
    pairs = []
    for number in range(count):
        results = {side: (ours, theirs)[side]() for side in (number % 2, 1 - number % 2)}
        pairs.append((results[0], results[1]))
    return pairs


def ratio(pairs: Sequence[Pair]) -> float:
    """Taken within each pair, where the drift cancels."""
    return median(ours / theirs for ours, theirs in pairs)


def compared(pairs: Sequence[Pair]) -> list[str]:
    """Both medians, the median ratio, and its 90% interval from resampling the pairs."""
    chance = random.Random(0)
    cuts = quantiles((ratio(chance.choices(pairs, k=len(pairs))) for _ in range(2000)), n=20)
    medians = (f"{median(side):.0f}" for side in zip(*pairs))
    return [*medians, f"{ratio(pairs):.3f}", f"{cuts[0]:.3f} to {cuts[-1]:.3f}"]


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints Markdown, ready for docs/performance.md."""
    print()
    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
