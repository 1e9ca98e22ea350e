"""Absolute error. Its cost is not a function of sums, so each side's median is tracked.

For each output the items are placed by value, and a Fenwick tree over the places holds four sums:
weight and weight * value, for all items and for those in the tally. A side's weighted median and
its cost then take one descent.
"""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s
from treeforge._jit.scalars import bit_length, pick
from treeforge._jit.simd import load, splat, store, vector_of
from treeforge.kernels.search.state import ITEM_BITS, ITEM_MASK, Search
from treeforge.kernels.search.tally import right_weight

_HALF_WAY = 1e-12  # a running weight this close to half lies between two medians


@inline
def _output_part(search: Search, output: int) -> tuple[F64s, F64s]:
    """An output's sorted values and its tree. Place 0 of the tree holds the totals."""
    summary, size = search.summary, search.items.count + 1
    values = summary.median_value[output * size : (output + 1) * size - 1]
    return values, summary.median_sums[4 * output * size : 4 * (output + 1) * size]


@inline
def _place_output(search: Search, output: int) -> float:
    """Sort one output, enter its median as the answer, and return its cost."""
    items, summary, targets, order = search.items, search.summary, search.targets, search.order
    n_outputs, low, high = targets.n_outputs, 1 << 32, 0
    for item in range(items.count):
        rank = targets.ranks[output * targets.n_rows + items.row[item]]
        order[item], low, high = rank << ITEM_BITS | item, min(low, rank), max(high, rank)
    search.sort(search, items.count, low, high)
    values, sums = _output_part(search, output)
    running, half, lower, upper = 0.0, summary.weight / 2, 0, 0
    for place in range(items.count):
        item = order[place] & ITEM_MASK
        summary.median_place[item * n_outputs + output] = place
        values[place] = targets.numbers[output * targets.n_rows + items.row[item]]
        lower = pick(running < half * (1 - _HALF_WAY), place, lower)
        upper = pick(running <= half * (1 + _HALF_WAY), place, upper)
        running += items.weight[item]
    median = summary.answer_value[output] = values[lower] / 2 + values[upper] / 2
    cost = balance = 0.0
    for place in range(items.count):
        weight = items.weight[order[place] & ITEM_MASK]
        values[place] -= median
        store(sums, 4 * place + 4, vector_of(weight, weight * values[place], 0.0, 0.0))
        cost, balance = cost + weight * abs(values[place]), balance + weight * values[place]
    store(sums, 0, vector_of(summary.weight, balance, 0.0, 0.0))
    for node in range(1, items.count + 1):
        above = node + (node & -node)
        if above <= items.count:
            store(sums, 4 * above, load(sums, 4 * above, 4) + load(sums, 4 * node, 4))
    return cost


@kernel
def summarise_medians(search: Search) -> None:
    """Summarise by means, which still order levels and bound monotonic splits; then by medians."""
    search.summarise_means(search)
    if not search.summary.is_pure:
        search.summary.cost = 0.0
        for output in range(search.targets.n_outputs):
            search.summary.cost += _place_output(search, output) / search.targets.n_outputs


@kernel
def track_medians(search: Search, item: int, sign: float) -> None:
    """Follow an item into the tally (+1) or out of it (-1). Item -1 empties the tally."""
    n_outputs, count = search.targets.n_outputs, search.items.count
    for output in range(n_outputs):
        values, sums = _output_part(search, output)
        if item < 0:
            for node in range(count + 1):
                store(sums, 4 * node + 2, splat(0.0, 2))
            continue
        place = search.summary.median_place[item * n_outputs + output]
        weight = search.items.weight[item]
        change, node = vector_of(weight, weight * values[place]) * sign, place + 1
        store(sums, 2, load(sums, 2, 2) + change)
        while node <= count:
            store(sums, 4 * node + 2, load(sums, 4 * node + 2, 2) + change)
            node += node & -node


@inline
def _side_sums(sums: F64s, node: int, is_right: bool) -> tuple[float, float]:
    weight, amount = sums[4 * node + 2], sums[4 * node + 3]
    return (sums[4 * node] - weight, sums[4 * node + 1] - amount) if is_right else (weight, amount)


@inline
def _side_cost(values: F64s, sums: F64s, is_right: bool) -> float:
    weight, amount = _side_sums(sums, 0, is_right)
    place, step, weight_below, amount_below = 0, 1 << (bit_length(len(values)) - 1), 0.0, 0.0
    while step:
        more_weight, more_amount = _side_sums(sums, min(place + step, len(values)), is_right)
        fits = (place + step < len(values)) & (weight_below + more_weight <= weight / 2)
        weight_below = pick(fits, weight_below + more_weight, weight_below)
        amount_below = pick(fits, amount_below + more_amount, amount_below)
        place, step = pick(fits, place + step, place), step >> 1
    return amount - 2 * amount_below + values[place] * (2 * weight_below - weight)


@kernel
def absolute_gain(search: Search, sides: int) -> float:
    """Absolute error around the median."""
    cost, weight = 0.0, search.left_weight + (sides - 1) * right_weight(search)
    for output in range(search.targets.n_outputs):
        values, sums = _output_part(search, output)
        cost += _side_cost(values, sums, False) + (sides - 1) * _side_cost(values, sums, True)
    return search.summary.cost * weight / search.summary.weight - cost / search.targets.n_outputs
