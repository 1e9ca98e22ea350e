"""The kernels that follow from a criterion's divergence.

Every cost here is the gain of parting all samples from each other, and every gain is the sum of
the sides' divergences from the node's mean. With classes, that sum runs over the classes too.
"""

import functools
from typing import Any

import numpy as np

from treeforge._jit.compile import Kernel, inline, kernel
from treeforge._jit.generic import generic
from treeforge._jit.simd import (
    lane_numbers,
    load,
    minimum,
    smallest,
    splat,
    store,
    total,
    vector_of,
    where,
)
from treeforge.kernels.split.lanes import NO_SUM
from treeforge.kernels.split.left import right_weight
from treeforge.kernels.split.state import NO_GAIN, Splitter


@functools.cache
def vector_gain(divergence: Any, for_classes: bool) -> Any:
    """`gain_of(deviation, left, right, mean)` for one number, or the second of two classes."""
    n_terms = 1.0 + for_classes

    @generic
    def spread(deviation: Any, left: Any, right: Any, mean: Any) -> Any:
        return deviation * deviation * ((left + right) * n_terms / (left * right))

    @generic
    def gain_of(deviation: Any, left: Any, right: Any, mean: Any) -> Any:
        gain = divergence(deviation, left, mean) + divergence(0.0 - deviation, right, mean)
        if for_classes:
            gain += divergence(0.0 - deviation, left, 1.0 - mean)
            gain += divergence(deviation, right, 1.0 - mean)
        return gain

    return gain_of if divergence else spread


@kernel
def spread_gain(splitter: Splitter, sides: int) -> float:
    """The gain of the squared error, which is the scaled spread."""
    totals, left = splitter.totals, splitter.left
    squares = left.residual * left.residual
    if totals.n_components:
        sums = splat(0.0, 8)
        for component in range(0, totals.n_components, 8):
            expected = load(totals.component_mean, component, 8) * left.weight
            deviation = load(left.components, component, 8) - expected
            sums += deviation * deviation
        squares = total(sums)
    return totals.scale * squares * (1 / left.weight + (sides - 1) / right_weight(splitter))


@functools.cache
def scalar_gain(divergence: Any, for_classes: bool, needs_positive_sums: bool) -> Kernel:
    """`gain(splitter, sides)`: that of the left sums on their own side (1), or on both (2)."""

    @kernel
    def gain(splitter: Splitter, sides: int) -> float:
        totals, left, right = splitter.totals, splitter.left.weight, right_weight(splitter)
        lanes, gains, least = lane_numbers(np.int64, 4), splat(0.0, 4), splat(totals.weight, 4)
        if totals.n_components == 0:  # the lanes are the two sides, of each of two classes
            mean, own = totals.origin + totals.offset, splitter.left.residual
            other, weights = 1 - mean if for_classes else mean, vector_of(left, right, left, right)
            means, deviations = vector_of(mean, mean, other, other), vector_of(own, -own, -own, own)
            is_counted = (lanes & 1 < sides) & (lanes < 2 + 2 * for_classes)
            gains = where(is_counted, divergence(deviations, weights, means), 0.0)
            least = where(lanes < 2, (weights * means + deviations) / mean, least)
        for at in range(0, totals.n_components, 4):
            means, is_counted = load(totals.value, at, 4), lanes < totals.n_components - at
            deviations = load(splitter.left.components, at, 4)
            deviations -= load(totals.component_mean, at, 4) * left
            terms = divergence(deviations, splat(left, 4), means)
            if sides == 2:
                terms += divergence(0.0 - deviations, splat(right, 4), means)
            gains += where(is_counted, terms, 0.0)
            if needs_positive_sums:
                sums = minimum(left + deviations / means, right - deviations / means)
                least = where(is_counted, minimum(where(means > 0.0, sums, 0.0), least), least)
        if needs_positive_sums and not smallest(least) > totals.weight * NO_SUM:
            return NO_GAIN
        return total(gains) / splitter.targets.n_outputs

    return gain


@functools.cache
def cost_measure(divergence: Any, for_classes: bool) -> Any:
    """The inline function that sets a node's cost."""

    @inline
    def measure_classes(splitter: Splitter) -> None:
        totals, costs = splitter.totals, splat(0.0, 4)
        for at in range(0, totals.n_values, 4):
            share, own = load(totals.value, at, 4), load(totals.component_total, at, 4)
            others = totals.weight - own
            terms = divergence(own - own * share, own, share)
            terms += divergence(0.0 - others * share, others, share)
            is_class = (lane_numbers(np.int64, 4) < totals.n_values - at) & (others > 0.0)
            costs += where(is_class, terms, 0.0)
        totals.cost = total(costs) / splitter.targets.n_outputs

    @inline
    def measure_numbers(splitter: Splitter) -> None:
        samples, totals, costs = splitter.samples, splitter.totals, splat(0.0, 4)
        n_outputs, lanes = splitter.targets.n_outputs, lane_numbers(np.int64, 4)
        for first in range(0, samples.count * (n_outputs == 1), 4):
            weight, mean = load(samples.weight, first, 4), splat(totals.value[0], 4)
            residual = load(samples.response, first, 4) - totals.origin - totals.offset
            terms = divergence(weight * residual, weight, mean)
            costs += where(lanes < samples.count - first, terms, 0.0)
        for sample in range(samples.count * (n_outputs > 1)):
            for at in range(0, n_outputs, 4):
                amounts = load(samples.amount, sample * n_outputs + at, 4)
                weight = splat(samples.weight[sample], 4)
                terms = divergence(amounts, weight, load(totals.value, at, 4))
                costs += where(lanes < n_outputs - at, terms, 0.0)
        totals.cost = max(total(costs), 0.0) / n_outputs

    return measure_classes if for_classes else measure_numbers


@functools.cache
def gain_bounder(curvature: Any, for_classes: bool) -> Any:
    """The inline function that sets the totals' scale and factors."""

    @inline
    def bound_gain(splitter: Splitter) -> None:
        totals = splitter.totals
        if totals.n_components == 0:
            mean = totals.origin + totals.offset
            factors = curvature(vector_of(mean, 1 - mean if for_classes else mean))
            totals.scale = total(factors) * (1.0 if for_classes else 0.5)
            return
        totals.scale = 1 / splitter.targets.n_outputs
        for at in range(0, totals.n_components, 8):
            is_component = lane_numbers(np.int64, 8) < totals.n_components - at
            own = where(is_component, curvature(load(totals.value, at, 8)), 0.0)
            store(totals.component_factor, at, own)

    return bound_gain


@functools.cache
def node_kernels(add_up: Any, measure: Any, bound: Any) -> dict[str, Kernel]:
    """The kernel that sets a node's totals, and one that bounds the gain anew."""

    @kernel
    def summarise(splitter: Splitter) -> None:
        add_up(splitter)
        if not splitter.totals.is_pure:
            measure(splitter)
            bound(splitter)

    @kernel
    def bound_gain(splitter: Splitter) -> None:
        bound(splitter)

    return {"summarise": summarise, "bound_gain": bound_gain}


@inline
def keep_squared_error(splitter: Splitter) -> None:
    """The measure of a criterion whose cost is the one that adding up has left."""
