"""Squared error."""

import math

import numpy as np

from treeforge._jit.compile import inline
from treeforge._jit.memory import U32s
from treeforge._jit.simd import (
    as_floats,
    convert,
    load,
    load_groups,
    look_up,
    reinterpret,
    splat,
    store,
    where,
)
from treeforge.kernels.criteria.base import Floats, NumberCriterion, Task
from treeforge.kernels.split.block import (
    WEIGHT_BITS,
    BlockSums,
    Counts,
)
from treeforge.kernels.split.left import spread_gain
from treeforge.kernels.split.moments import add_up_number
from treeforge.kernels.split.pairs import LANES, Ranks, Sums, goes_left
from treeforge.kernels.split.state import Splitter
from treeforge.kernels.whole_numbers import WHOLE, WHOLE_BITS, nearest_integers

# In a block one int64 holds a sample's weighted residual in fixed point, its weight and its row.
# The rounding moves a gain by about a tenth of the tolerance for ties.
_RESIDUAL_BITS = 47
_ROWS_SHIFT = _RESIDUAL_BITS + WEIGHT_BITS
_HALF = 1 << _RESIDUAL_BITS - 1
_HALF_LANES = 2 * LANES  # of int32, in a vector of sums


@inline
def measure_squared_error(splitter: Splitter) -> None:
    splitter.totals.scale = 1 / splitter.targets.n_outputs


@inline
def open_numbers(splitter: Splitter) -> None:
    splitter.totals.n_values, splitter.totals.value_column[0] = 1, 0


@inline
def add_up_block_numbers(splitter: Splitter) -> None:
    block, samples, totals = splitter.block, splitter.samples, splitter.totals
    if samples.count == 1:
        totals.weight, totals.cost, totals.is_pure = block.weight[block.slots[0]], 0.0, True
        totals.value[0] = splitter.targets.numbers[block.row[block.slots[0]]]
        return
    for first in range(0, samples.count, LANES):
        slots = load(block.slots, first, LANES)
        store(samples.row, first, look_up(block.row, slots))
        store(samples.weight, first, convert(look_up(block.weight, slots), np.float64))
    add_up_number(splitter)
    totals.scale, block.is_summarised = 1.0, True
    # No side's residuals add up to more than half of this.
    block.factor = math.sqrt(max(totals.weight * totals.cost, 1e-300)) / _HALF
    for first in range(0, 0 if totals.is_pure else samples.count, 8):
        weight, residual, _, _ = load_groups(samples.moments, 4 * first, 4)
        fixed = nearest_integers(residual * (1 / block.factor))
        packed = fixed + (nearest_integers(weight) << _RESIDUAL_BITS) + (1 << _ROWS_SHIFT)
        store(block.by_sample, first, packed)


@inline
def sum_numbers(splitter: Splitter, ranks: U32s, cuts: Ranks, reach: int, at: int) -> None:
    block, sums = splitter.block, splat(np.int64(_HALF), LANES)
    slots, packed = block.slots, block.by_sample
    for sample in range(splitter.samples.count):
        sums = where(goes_left(ranks[slots[sample]], cuts, reach), sums + packed[sample], sums)
    store(block.left_sums, 2 * at, reinterpret(sums, np.int32))


@inline
def score_numbers(splitter: Splitter, at: int) -> tuple[Sums, Counts, Sums]:
    block = splitter.block
    sums = reinterpret(load(block.left_sums, 2 * at, _HALF_LANES), np.int64)
    residual = as_floats(sums & 2 * _HALF - 1 | WHOLE_BITS) - (WHOLE + _HALF)
    counts = convert(sums >> _RESIDUAL_BITS, np.int32)
    weight = convert(counts & (1 << WEIGHT_BITS) - 1, np.float64)
    factor = block.factor * block.factor * splitter.totals.weight
    return weight, counts >> WEIGHT_BITS, residual * residual * factor


class SquaredError(NumberCriterion):
    """The variance."""

    name, aliases, is_summable = "squared_error", ("friedman_mse",), True
    measure, gain, scaled_spread = measure_squared_error, spread_gain, "is the gain"

    def loss(self, y: Floats, prediction: Floats) -> Floats:
        return np.square(y - prediction)

    def block_sums(self, task: Task) -> BlockSums | None:
        if task.has_components:
            return None
        return BlockSums(open_numbers, add_up_block_numbers, sum_numbers, score_numbers)
