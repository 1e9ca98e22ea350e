"""Write a forest's nodes in the layout of `lowered`."""

import numpy as np

from treeforge._jit.compile import kernel
from treeforge._jit.memory import I32s
from treeforge._jit.scalars import on_stack, pick
from treeforge._jit.simd import load, reinterpret, store
from treeforge.kernels.predict.lowered import COMPARES, FLAG_BITS, Lowered
from treeforge.kernels.predict.rounding import round_to_odd
from treeforge.kernels.trees import KIND, LEAF, MISSING_RIGHT, RECORDED, THRESHOLD, TreeArrays

_RUN = 256


@kernel
def lower(trees: TreeArrays, first_node: int, row_of_node: I32s, lowered: Lowered) -> None:
    """Lower trees that begin at `first_node` of the whole forest, but for their categories.

    With no `row_of_node`, the table of values has a row for each record.
    """
    doubles, singles = on_stack(np.float64, _RUN), on_stack(np.float32, _RUN)
    limits, words, full = on_stack(np.int32, _RUN), lowered.words, lowered.thresholds
    compared = on_stack(np.int32, _RUN)
    step_shift, feature_mask, features = lowered.step_shift, lowered.feature_mask, lowered.features
    for tree in range(len(trees.node_start) - 1):
        root, end, record = trees.node_start[tree], trees.node_start[tree + 1], 0
        for first in range(root, end, _RUN):
            count, node, n_compared = min(_RUN, end - first), first_node + first, 0
            thresholds, all_flags = trees.threshold[first:], trees.flags[first:]
            lefts, own_features = trees.left[first:], trees.feature[first:]
            for index in range(count):
                doubles[index] = thresholds[index]
            round_to_odd(doubles, count, singles)
            for index in range(0, count, 8):
                store(limits, index, reinterpret(load(singles, index, 8), np.int32))
            for index in range(count):
                flags, step = all_flags[index], root + lefts[index] - first - index
                is_leaf, compares = flags & KIND == LEAF, flags & KIND == THRESHOLD
                row = row_of_node[first + index] if len(row_of_node) else record
                record += flags & RECORDED != 0
                link = step << step_shift | (own_features[index] & feature_mask) << FLAG_BITS
                link |= pick(compares, COMPARES | (flags & MISSING_RIGHT != 0), 0)
                words[2 * (node + index)] = pick(compares, limits[index], row)
                words[2 * (node + index) + 1] = pick(is_leaf, 0, link)
                compared[n_compared] = index
                n_compared += compares
            for number in range(n_compared):
                index = compared[number]
                full[first_node + root + lefts[index] >> 1] = doubles[index]
            for index in range(count if len(features) else 0):
                features[node + index] = max(0, own_features[index])
