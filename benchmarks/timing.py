"""Timing contestants against each other in one run, and printing the result as Markdown."""

import time
from collections.abc import Callable, Iterable

import numpy as np

ROUNDS = 10
TURN_SECONDS = 0.03
Row = list[str]


def best_times(contestants: list[list[Callable[[], object]]]) -> list[float]:
    """Each one's fastest call in milliseconds, or infinity if it is absent. They take turns, to share any noise."""
    best = [np.inf] * len(contestants)
    for _ in range(ROUNDS):
        for at, forms in enumerate(contestants):
            for run in forms:
                turn_ends = time.perf_counter() + TURN_SECONDS
                while (start := time.perf_counter()) < turn_ends:
                    run()
                    best[at] = min(best[at], 1000 * (time.perf_counter() - start))
    return best


def shown(milliseconds: float) -> str:
    return f"{milliseconds:.3g}" if np.isfinite(milliseconds) else "absent"


def ratio(slower: float, faster: float) -> str:
    return f"{slower / faster:.1f}x" if np.isfinite(slower) else "absent"


def print_table(rows: Iterable[Row]) -> None:
    for at, row in enumerate(rows):
        print(f"| {' | '.join(row)} |", flush=True)
        if at == 0:
            print("|---" * len(row) + "|")
    print()
