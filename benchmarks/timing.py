"""Timing contestants against each other in one run, and printing the result as Markdown."""

import itertools
import math
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

# One repeated input would stay in the cache and train the branch predictor, which helps some contestants far more
# than others.
INPUTS = 16
ROUNDS = 16
TURN_SECONDS = 0.02

Row = list[str]
Feed = dict[str, Any]
Run = Callable[[Feed], Any]


class Contestant:
    """Something to time, and the inputs that it takes in turn.

    `forms` are the ways in which it can do the work, of which the fastest counts. An absent peer has none.
    """

    def __init__(self, forms: Sequence[Run], feeds: Sequence[Feed]) -> None:
        self._forms = [(run, itertools.cycle(feeds), list[float]()) for run in forms]

    def take_turn(self, clock: Callable[[], float], before_each_call: Callable[[], object] | None) -> None:
        for run, feeds, seconds in self._forms:
            turn_ends = clock() + TURN_SECONDS
            while clock() < turn_ends:
                feed = next(feeds)
                if before_each_call:
                    before_each_call()
                start = clock()
                run(feed)
                seconds.append(clock() - start)

    def median_milliseconds(self) -> float:
        return min((1000 * statistics.median(seconds) for _, _, seconds in self._forms), default=math.inf)


def median_times(
    contestants: Sequence[Contestant], threads: int = 1, before_each_call: Callable[[], object] | None = None
) -> list[float]:
    """Each one's median call in milliseconds, or infinity if it is absent. They take turns, to share any noise."""
    # On one thread, processor time is the elapsed time less what other programs took.
    clock = time.process_time if threads == 1 else time.perf_counter
    for _ in range(ROUNDS):
        for contestant in contestants:
            contestant.take_turn(clock, before_each_call)
    return [contestant.median_milliseconds() for contestant in contestants]


def shown(number: float) -> str:
    """To three significant digits."""
    return f"{float(f'{number:.3g}'):,g}" if math.isfinite(number) else "absent"


def ratio(dividend: float, divisor: float) -> str:
    """Of the times as they are shown, so that a reader can work it out from the table."""
    if not math.isfinite(dividend):
        return "absent"
    return shown(float(f"{dividend:.3g}") / float(f"{divisor:.3g}")) + "x"


def print_table(rows: Iterable[Row]) -> None:
    for at, row in enumerate(rows):
        print(f"| {' | '.join(row)} |", flush=True)
        if at == 0:
            print("|---" * len(row) + "|")
    print()
