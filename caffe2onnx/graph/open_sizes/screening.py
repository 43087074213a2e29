"""Tries the requirements on many sizes, to find the smallest input and the few that the model has to check.

Every formula is a line plus a pattern that repeats with the net's stride, so thousands of sizes in a row show it all.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from caffe2onnx.graph.open_sizes.derivation import Axis
from caffe2onnx.graph.size_formulas import OPERATORS, Evaluator, Requirement
from caffe2onnx.tensor import Array

_FEWEST_IN_A_ROW, _MOST_IN_A_ROW = 2**12, 2**20
_FAR_SIZES = 2 ** np.arange(21, 31)
_COMBINATIONS = 2048


@dataclass(frozen=True)
class AxisLimits:
    """What the requirements that speak of this axis alone come to."""

    axis: Axis
    fitting: Array
    """The sizes that meet them, of those that were tried."""
    smallest: int
    reason: Requirement | None
    """One that fails just below `smallest`."""
    further: list[Requirement]
    """Those that some larger size fails."""


@dataclass(frozen=True)
class Limits:
    axes: list[AxisLimits]
    joint: list[Requirement]
    """Those that relate several axes, and can fail where each axis fits on its own."""


def screen(axes: Sequence[Axis], requirements: Sequence[Requirement]) -> Limits:
    limits = [_limits_of(axis, [x for x in requirements if x.condition.names == {axis.name}]) for axis in axes]
    joint = [x for x in requirements if len(x.condition.names) > 1]
    if joint and all(limit.fitting.size for limit in limits):
        evaluate = _evaluator(_combinations(limits))
        joint = [x for x in joint if evaluate(x.condition).any()]
    return Limits(limits, joint)


def smallest_sizes(limits: Limits) -> dict[str, int]:
    """Sizes that fit, and of which none can be lowered on its own. Empty if none are found."""
    if not all(limit.fitting.size for limit in limits.axes):
        return {}
    starts = (_first_that_fits(limits, candidates) for candidates in _starting_points(limits))
    sizes: dict[str, int] = next(filter(None, starts), {})
    before: dict[str, int] = {}
    while sizes != before:
        before = sizes
        for limit in limits.axes:
            others = {name: np.full_like(limit.fitting, size) for name, size in sizes.items()}
            sizes = _first_that_fits(limits, {**others, limit.axis.name: limit.fitting}) or sizes
    return sizes


def _starting_points(limits: Limits) -> Iterator[dict[str, Array]]:
    """Axes that must be equal can only move together: first all but the batch, then all. Last, the declared sizes."""
    sides = np.arange(1, _FEWEST_IN_A_ROW + 1)
    for batches in (np.ones_like(sides), sides):
        yield {x.axis.name: _rounded_up(sides if x.axis.index else batches, x.fitting) for x in limits.axes}
    yield {x.axis.name: _rounded_up(np.array([x.axis.declared]), x.fitting) for x in limits.axes}


def _rounded_up(sizes: Array, fitting: Array) -> Array:
    return fitting.take(np.searchsorted(fitting, sizes), mode="clip")


def _first_that_fits(limits: Limits, candidates: Mapping[str, Array]) -> dict[str, int]:
    evaluate = _evaluator(candidates)
    fits = np.all([evaluate(x.condition) == 0 for x in limits.joint], axis=0)
    return {name: int(sizes[fits.argmax()]) for name, sizes in candidates.items()} if fits.any() else {}


def _evaluator(sizes: Mapping[str, Array]) -> Evaluator:
    return Evaluator(sizes.__getitem__, {**OPERATORS, "Max": np.maximum, "Min": np.minimum})


def _limits_of(axis: Axis, requirements: Sequence[Requirement]) -> AxisLimits:
    in_a_row = int(np.clip(2 * axis.declared, _FEWEST_IN_A_ROW, _MOST_IN_A_ROW))
    sizes = np.concatenate([np.arange(1, in_a_row + 1), _FAR_SIZES])
    evaluate = _evaluator({axis.name: sizes})
    failures = {x: fails for x in requirements if (fails := evaluate(x.condition) != 0).any()}
    fitting = sizes[~np.any([sizes < 0, *failures.values()], axis=0)]
    fitting = fitting[fitting <= in_a_row]
    if not fitting.size:
        return AxisLimits(axis, fitting, 1, None, list(failures))
    smallest = int(fitting[0])
    reason = next((x for x, fails in failures.items() if fails[sizes == smallest - 1].any()), None)
    further, accepted = [], sizes >= smallest
    for requirement, fails in failures.items():
        if (fails & accepted).any():
            further.append(requirement)
            accepted &= ~fails
    return AxisLimits(axis, fitting, smallest, reason, further)


def _combinations(limits: Sequence[AxisLimits]) -> dict[str, Array]:
    """Small sizes are drawn most often, since a layer runs out of room there. The first row has the smallest."""
    random, sizes = np.random.default_rng(0), {}
    for limit in limits:
        places = np.geomspace(1, limit.fitting.size, _COMBINATIONS).astype(int) - 1
        random.shuffle(places[1:])
        sizes[limit.axis.name] = limit.fitting[places]
    return sizes
