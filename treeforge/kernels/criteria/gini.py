"""Gini impurity, which is the squared error of classes written as zeros and ones."""

import numpy as np

from treeforge._jit.compile import inline
from treeforge._jit.memory import U32s
from treeforge._jit.scalars import lowest_bit
from treeforge._jit.simd import convert, gather, load, splat, store, total, where
from treeforge.kernels.criteria.base import ClassCriterion, Floats, Task
from treeforge.kernels.split.block import (
    LANES,
    WEIGHT_BITS,
    BlockSums,
    Counts,
    Ranks,
    Sums,
    extract_samples,
    goes_left,
    members_at,
)
from treeforge.kernels.split.left import spread_gain
from treeforge.kernels.split.moments import add_up_classes, set_two_classes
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
def open_two_classes(splitter: Splitter) -> None:
    """One int32 holds a sample's weight, its weight in the second class, and its row."""
    block, labels = splitter.block, splitter.targets.labels
    for lane in range(block.start, block.start + LANES * block.width, LANES):
        weight = convert(load(block.weight, lane, LANES), np.int32)
        is_second = gather(labels, load(block.row, lane, LANES), np.uint32) & 1 == 1
        store(block.counts, lane, where(is_second, weight << WEIGHT_BITS, 0) + weight + _ROW)


@inline
def add_up_block_labels(splitter: Splitter) -> None:
    block, totals, sums = splitter.block, splitter.totals, splat(np.int32(0), LANES)
    for first in range(0, LANES * block.width, LANES):
        counts = load(block.counts, block.start + first, LANES)
        sums = where(members_at(block.members, first), sums + counts, sums)
    packed = total(sums)
    second = packed >> WEIGHT_BITS & _WEIGHT
    set_two_classes(totals, (packed & _WEIGHT) - second, second)
    totals.value_column[0], totals.value_column[1], totals.n_components = 0, 1, 0
    measure_gini(splitter)


@inline
def score_labels(
    splitter: Splitter, ranks: U32s, cuts: Ranks, reach: int
) -> tuple[Sums, Counts, Sums]:
    block, totals, sums = splitter.block, splitter.totals, splat(np.int32(0), LANES)
    members, counts = block.members, block.counts[block.start :]
    while members:
        lane, members = lowest_bit(members), members & members - 1
        sums = where(goes_left(ranks[lane], cuts, reach), sums + counts[lane], sums)
    weight, second = sums & _WEIGHT, sums >> WEIGHT_BITS & _WEIGHT
    scaled = convert(
        second * int(totals.weight) - weight * int(totals.component_total[1]), np.float64
    )
    return (
        convert(weight, np.float64),
        sums >> 2 * WEIGHT_BITS,
        scaled * scaled * (2 / totals.weight),
    )


@inline
def open_classes(splitter: Splitter) -> None:
    pass


@inline
def add_up_block_classes(splitter: Splitter) -> None:
    """List the samples class by class: the lane, and what `score_classes` adds for each."""
    block, samples, totals = splitter.block, splitter.samples, splitter.totals
    extract_samples(splitter)
    add_up_classes(splitter)
    if totals.is_pure:
        return
    measure_gini(splitter)
    places, squares, members = block.wide_sums, 0.0, block.members
    for index in range(totals.n_values + 1):
        places[index] = 0
    for sample in range(samples.count):
        places[samples.component[sample] + 1] += 1
    for index in range(totals.n_values):
        squares += totals.component_total[index] * totals.component_total[index]
        places[index + 1] += places[index]
    for sample in range(samples.count):
        component, weight = samples.component[sample], int(samples.weight[sample])
        listed = block.counts[4 * places[component] :]
        listed[0], listed[1], listed[3] = lowest_bit(members), weight, component
        listed[2] = weight * (1 + (int(totals.component_total[component]) << WEIGHT_BITS))
        places[component] += 1
        members &= members - 1
    block.unit, block.is_summarised = squares, True


@inline
def score_classes(
    splitter: Splitter, ranks: U32s, cuts: Ranks, reach: int
) -> tuple[Sums, Counts, Sums]:
    """With l and t the left and the total weight of a class, add up Σ l² and Σ l t."""
    block, whole, previous = splitter.block, splitter.totals.weight, -1
    listed, in_class = block.counts, splat(np.int32(0), LANES)
    squares = products = in_class
    for at in range(0, 4 * splitter.samples.count, 4):
        is_left, weight = goes_left(ranks[listed[at]], cuts, reach), listed[at + 1]
        in_class, previous = in_class & -int(listed[at + 3] == previous), listed[at + 3]
        added = in_class * (2 * weight) + (weight * weight + _ROW)
        squares = where(is_left, squares + added, squares)
        products = where(is_left, products + listed[at + 2], products)
        in_class = where(is_left, in_class + weight, in_class)
    left, left_squares = convert(products & _WEIGHT, np.float64), squares & _SQUARE
    change = convert(left_squares - (products >> WEIGHT_BITS << 1), np.float64)
    sides = convert(left_squares, np.float64) * (whole - left) + change * left
    product = (sides * whole + left * left * block.unit) * (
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
            return BlockSums(open_two_classes, add_up_block_labels, score_labels)
        if len(task.n_classes) == 1:
            return BlockSums(open_classes, add_up_block_classes, score_classes)
        return None
