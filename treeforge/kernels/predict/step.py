"""One step down lowered trees, for a vector of walks. Batches and single rows both take it."""

from typing import Annotated, Any

import numpy as np

from treeforge._jit.compile import inline
from treeforge._jit.memory import F32s, I32s
from treeforge._jit.scalars import lowest_bit
from treeforge._jit.simd import (
    lane_numbers,
    load,
    load_groups,
    mask_bits,
    reinterpret,
    splat,
    vector_type,
    where,
)
from treeforge.kernels.predict.lowered import (
    COMPARES,
    MISSING_GOES_RIGHT,
    Cells,
    Lowered,
    cell_in_full,
    feature_of,
    step_of,
)
from treeforge.kernels.predict.rounding import LANES

Nodes = Annotated[Any, vector_type(np.int32, LANES)]


@inline
def _exceeds_in_full(lowered: Lowered, cells: Cells, node: int, walk_id: int) -> int:
    link = lowered.words[2 * node + 1]
    value = cell_in_full(cells, walk_id, feature_of(lowered, node, link))
    return value > lowered.thresholds[node + step_of(lowered, link) >> 1]


@inline
def next_nodes(
    lowered: Lowered,
    cells: Cells,
    nodes: I32s,
    walk_ids: I32s,
    fetched: I32s,
    values: F32s,
    first: int,
) -> Nodes:
    """Where the walks from number `first` on go, given their nodes' words and their values.

    A leaf stays. At a categorical node, `follow_categories` must have added the branch to `nodes`.
    """
    limit, link = load_groups(fetched, 2 * first, 2)
    value, threshold = load(values, first, LANES), reinterpret(limit, np.float32)
    if_missing = where(value == value, 0, splat(np.int32(MISSING_GOES_RIGHT), LANES))
    goes_left = link & where(value > threshold, COMPARES, if_missing) == 0
    left = load(nodes, first, LANES) + (link >> lowered.step_shift)
    child = where(goes_left, left, left + 1)
    unsettled = mask_bits((value == threshold) & (limit << 1 & link & COMPARES == COMPARES))
    while unsettled:
        lane = lowest_bit(unsettled)
        unsettled &= unsettled - 1
        goes_right = _exceeds_in_full(lowered, cells, nodes[first + lane], walk_ids[first + lane])
        child = where(lane_numbers(np.int32, LANES) == lane, child + goes_right, child)
    return child
