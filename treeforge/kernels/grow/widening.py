"""Keep a tree from peeling off a row or a category at a time, with a pass over the rows for each.

Features compete as always. Only then is a lopsided split of a deep node widened, by a rule that
looks at the winning feature alone.
"""

from treeforge._jit.compile import inline, kernel
from treeforge.kernels.grow.state import GrowthLimits
from treeforge.kernels.split.features import forget_best, put_in_lane, search_lanes
from treeforge.kernels.split.state import NO_GAIN, Split, Splitter
from treeforge.kernels.split.sweep import sort_and_search
from treeforge.kernels.trees import SUBSET, THRESHOLD

FIRST_DEPTH = 8  # no split above it is changed
FEW_CATEGORIES = 64  # so few are always taken off singly
MAX_GROUP_SHARE = 0.5
MIN_SIDE_SHARE = 0.25
CUT_DEPTH = 1500  # thresholds are exact down to here, which only contrived targets reach
_THIN_SHARE = 1 / 64


@inline
def _group_share(splitter: Splitter, depth: int) -> float:
    """The most of the node's categories that may leave together. It has no jump in either."""
    n_categories = splitter.columns.n_values[splitter.best.feature] - 1
    return MAX_GROUP_SHARE * min(1.0, depth / FIRST_DEPTH - 1) * (1 - FEW_CATEGORIES / n_categories)


@inline
def _smaller_share(best: Split) -> float:
    return min(best.left_weight, best.known_weight - best.left_weight) / best.known_weight


@inline
def _is_on_plateau(best: Split, limits: GrowthLimits) -> bool:
    gains_nothing = limits.has_plateaus and best.gain <= best.tolerance
    return gains_nothing and _smaller_share(best) < _THIN_SHARE


@inline
def may_widen(splitter: Splitter, limits: GrowthLimits, depth: int) -> bool:
    """Whether the best split is so lopsided and deep that `widen` must see it."""
    best = splitter.best
    if depth < limits.widening_depth or best.gain == NO_GAIN:
        return False
    if _is_on_plateau(best, limits):
        return True
    if best.kind == SUBSET:
        share = _group_share(splitter, depth)
        return share * splitter.samples.count >= 1 and _smaller_share(best) < share
    return depth >= CUT_DEPTH and best.kind == THRESHOLD and _smaller_share(best) < MIN_SIDE_SHARE


@kernel
def widen(splitter: Splitter, limits: GrowthLimits, depth: int) -> None:
    """Replace the best split by a wider one on its feature, or by none."""
    best, options = splitter.best, splitter.options
    put_in_lane(splitter, best.feature)
    splitter.lanes.first_place = best.place
    if _is_on_plateau(best, limits):
        best.gain = NO_GAIN
    elif best.kind == SUBSET:
        options.group_share = _group_share(splitter, depth)
        sort_and_search(splitter, 0)
        options.group_share = 0.0
    else:
        min_rows = options.min_rows
        options.min_rows = max(min_rows, int(MIN_SIDE_SHARE * splitter.samples.count))
        forget_best(splitter)
        search_lanes(splitter)
        options.min_rows = min_rows
        if best.gain == NO_GAIN:
            search_lanes(splitter)
