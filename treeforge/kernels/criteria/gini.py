"""Gini impurity, which is the squared error of classes written as zeros and ones."""

import numpy as np

from treeforge._jit.compile import inline
from treeforge._jit.memory import U32s
from treeforge._jit.scalars import on_stack, pick
from treeforge._jit.simd import (
    convert,
    gather,
    lane,
    lane_numbers,
    load,
    look_up,
    splat,
    store,
    total,
    where,
)
from treeforge.kernels.criteria.base import ClassCriterion, Floats, Task
from treeforge.kernels.split.block import (
    N_SLOTS,
    WEIGHT_BITS,
    BlockSums,
    Counts,
    are_samples,
)
from treeforge.kernels.split.left import spread_gain
from treeforge.kernels.split.moments import set_two_classes
from treeforge.kernels.split.pairs import LANES, Ranks, Sums, goes_left
from treeforge.kernels.split.state import Splitter

_WEIGHT = (1 << WEIGHT_BITS) - 1
_SQUARE = (1 << 2 * WEIGHT_BITS) - 1
_ROW = 1 << 2 * WEIGHT_BITS


@inline
def measure_gini(splitter: Splitter) -> None:
    totals, cost = splitter.totals, 0.0
    if totals.n_components == 0:
        totals.cost, totals.scale = 2 * totals.component_total[0] * totals.value[1], 2.0
        return
    for component in range(totals.n_components):
        cost -= totals.component_total[component] * (totals.value[component] - 1)
    totals.scale = 1.0 / splitter.targets.n_outputs
    totals.cost = cost * totals.scale


@inline
def open_labels(splitter: Splitter) -> None:
    """One int32 holds a sample's weight, its weight in the second class, and its row."""
    block, labels = splitter.block, splitter.targets.labels
    for slot in range(0, block.size, LANES):
        weight = load(block.weight, slot, LANES)
        is_second = gather(labels, load(block.row, slot, LANES), np.uint32) & 1 == 1
        store(block.by_slot, slot, where(is_second, weight << WEIGHT_BITS, 0) + weight + _ROW)
    splitter.totals.value_column[0], splitter.totals.value_column[1] = 0, 1
    splitter.totals.n_components = 0


@inline
def add_up_labels(splitter: Splitter) -> None:
    block, count, sums = splitter.block, splitter.samples.count, splat(np.int32(0), LANES)
    for first in range(0, count, LANES):
        sums += where(
            are_samples(first, count), look_up(block.by_slot, load(block.slots, first, LANES)), 0
        )
    packed = total(sums)
    second = packed >> WEIGHT_BITS & _WEIGHT
    set_two_classes(splitter.totals, (packed & _WEIGHT) - second, second)
    measure_gini(splitter)


@inline
def sum_labels(splitter: Splitter, ranks: U32s, cuts: Ranks, reach: int, at: int) -> None:
    slots, counts, sums = splitter.block.slots, splitter.block.by_slot, splat(np.int32(0), LANES)
    for sample in range(splitter.samples.count):
        sums = where(
            goes_left(ranks[slots[sample]], cuts, reach), sums + counts[slots[sample]], sums
        )
    store(splitter.block.left_sums, at, sums)


@inline
def score_labels(splitter: Splitter, at: int) -> tuple[Sums, Counts, Sums]:
    sums = load(splitter.block.left_sums, at, LANES)
    whole, seconds = splitter.totals.weight, splitter.totals.component_total[1]
    weight, second = sums & _WEIGHT, sums >> WEIGHT_BITS & _WEIGHT
    deviation = convert(second * int(whole) - weight * int(seconds), np.float64)  # times `whole`
    return convert(weight, np.float64), sums >> 2 * WEIGHT_BITS, deviation * deviation * (2 / whole)


@inline
def open_classes(splitter: Splitter) -> None:
    """Note each slot's class, and list the slots class by class."""
    block, keys = splitter.block, on_stack(np.int32, N_SLOTS)
    for slot in range(0, block.size, LANES):
        classes = gather(splitter.targets.classes, load(block.row, slot, LANES), np.int32)
        store(block.by_slot, slot, classes)
        store(keys, slot, classes * N_SLOTS + lane_numbers(np.int32, LANES) + slot)
    for first in range(0, block.size, LANES):
        mine, places = load(keys, first, LANES), splat(np.int32(0), LANES)
        for slot in range(block.size):
            places = where(mine > keys[slot], places + 1, places)
        for slot in range(first, min(first + LANES, block.size)):
            block.slots[np.int64(lane(places, slot - first))] = slot


@inline
def add_up_block_classes(splitter: Splitter) -> None:
    block, totals, count = splitter.block, splitter.totals, splitter.samples.count
    slots, weights, classes, added = block.slots, block.weight, block.by_slot, block.by_sample
    sums, columns, index, previous = totals.component_total, totals.value_column, -1, -1
    whole = in_class = squares = 0
    for sample in range(count):
        column, weight = classes[slots[sample]], weights[slots[sample]]
        goes_on, previous = column == previous, column
        index, in_class = index + 1 - goes_on, in_class * goes_on
        squares += weight * (2 * in_class + weight)
        whole, in_class = whole + weight, in_class + weight
        sums[index], columns[index] = in_class, column
        added[4 * sample] = -int(goes_on)
        added[4 * sample + 1] = 2 * weight
        added[4 * sample + 2] = index
    totals.weight = whole
    totals.n_values = index + 1
    totals.is_pure = index == 0
    block.factor = squares
    totals.value[0], totals.cost, totals.n_components = 1.0, 0.0, pick(index == 1, 0, index + 1)
    if totals.is_pure:
        return
    for first in range(0, index + 1, 8):
        store(totals.value, first, load(sums, first, 8) / totals.weight)
    measure_gini(splitter)
    for sample in range(count):
        weight, in_class = weights[slots[sample]], int(sums[added[4 * sample + 2]])
        added[4 * sample + 2] = weight + (weight * in_class << WEIGHT_BITS)
        added[4 * sample + 3] = weight * weight + _ROW


@inline
def sum_classes(splitter: Splitter, ranks: U32s, cuts: Ranks, reach: int, at: int) -> None:
    """With l and t the left and the total weight of a class, add up Σ l² and Σ l t.

    A sample of weight w raises l² by 2 w l + w². Its four words in `by_sample` are a mask that
    clears l where a class begins, 2 w, w beside w t, and w² beside its row.
    """
    block = splitter.block
    in_class = squares = products = splat(np.int32(0), LANES)
    for sample in range(splitter.samples.count):
        slot, added = block.slots[sample], block.by_sample[4 * sample :]
        is_left, in_class = goes_left(ranks[slot], cuts, reach), in_class & added[0]
        squares = where(is_left, squares + (in_class * added[1] + added[3]), squares)
        products = where(is_left, products + added[2], products)
        in_class = where(is_left, in_class + block.weight[slot], in_class)
    store(block.left_sums, 2 * at, squares)
    store(block.left_sums, 2 * at + LANES, products)


@inline
def score_classes(splitter: Splitter, at: int) -> tuple[Sums, Counts, Sums]:
    block, whole = splitter.block, splitter.totals.weight
    squares = load(block.left_sums, 2 * at, LANES)
    products = load(block.left_sums, 2 * at + LANES, LANES)
    left, left_squares = convert(products & _WEIGHT, np.float64), squares & _SQUARE
    change = convert(left_squares - (products >> WEIGHT_BITS << 1), np.float64)
    sides = convert(left_squares, np.float64) * (whole - left) + change * left
    product = (sides * whole + left * left * block.factor) * (
        1 / whole
    )  # exact but for the last step
    return left, squares >> 2 * WEIGHT_BITS, product


class Gini(ClassCriterion):
    """The chance that two rows, drawn by weight, differ in class."""

    name = "gini"
    measure, gain, scaled_spread = measure_gini, spread_gain, "is the gain"

    def impurity(self, shares: Floats) -> Floats:
        return (shares * (1 - shares)).sum(axis=-1)

    def block_sums(self, task: Task) -> BlockSums | None:
        if not task.has_components:
            return BlockSums(open_labels, add_up_labels, sum_labels, score_labels)
        if len(task.n_classes) == 1:
            return BlockSums(open_classes, add_up_block_classes, sum_classes, score_classes)
        return None
