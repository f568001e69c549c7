"""Measuring on a machine whose speed drifts, and printing the figures."""

from collections.abc import Callable, Iterable, Sequence
from statistics import median


def alternate(ours: Callable[[], float], theirs: Callable[[], float], pairs: int = 9) -> tuple[float, float]:
    """The median of each. They take turns at going first, so that drift favours neither."""
    samples: tuple[list[float], list[float]] = ([], [])
    for pair in range(pairs):
        for side in (pair % 2, 1 - pair % 2):
            samples[side].append((ours, theirs)[side]())
    return median(samples[0]), median(samples[1])


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints Markdown, ready for docs/performance.md."""
    print()
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
