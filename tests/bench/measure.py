"""Measuring on a machine whose speed drifts, and printing the figures."""

import random
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from statistics import median, quantiles

Pair = tuple[float, float]


def alternate(ours: Callable[[], float], theirs: Callable[[], float], count: int) -> list[Pair]:
    """They take turns at going first, so that drift favours neither."""
    pairs = []
    for number in range(count):
        results = {side: (ours, theirs)[side]() for side in (number % 2, 1 - number % 2)}
        pairs.append((results[0], results[1]))
    return pairs


def ratio(pairs: Sequence[Pair]) -> float:
    return median(ours for ours, _ in pairs) / median(theirs for _, theirs in pairs)


def compared(pairs: Sequence[Pair]) -> list[str]:
    """Both medians, their ratio, and its 90% interval from resampling the pairs."""
    chance = random.Random(0)
    cuts = quantiles((ratio(chance.choices(pairs, k=len(pairs))) for _ in range(2000)), n=20)
    medians = (f"{median(side):.0f}" for side in zip(*pairs))
    return [*medians, f"{ratio(pairs):.2f}", f"{cuts[0]:.2f} to {cuts[-1]:.2f}"]


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints Markdown, ready for docs/performance.md."""
    print()
    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
