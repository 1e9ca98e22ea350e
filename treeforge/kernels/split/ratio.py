"""Choose between features by gain ratio. Within a feature, the cut is still chosen by gain."""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.logarithm import LN_2, log
from treeforge.kernels.split.features import draw_features, forget_best, put_in_lane, search_lanes
from treeforge.kernels.split.state import NO_GAIN, Splitter
from treeforge.kernels.trees import MULTIWAY

BITS_PER_NAT = 1 / LN_2
_TIE = 1e-12


@inline
def weighted_log(weight: float, ratio: float) -> float:
    """`weight * log(ratio)`, and 0 for no weight."""
    return weight * log(ratio) if weight > 0 and ratio > 0 else 0.0


@inline
def weight_bits(weight: float) -> float:
    """w log2 w."""
    return weighted_log(weight, weight) * BITS_PER_NAT


@inline
def split_information(splitter: Splitter) -> float:
    """The node's weight times the entropy of the best split's branches, "missing" among them."""
    best, whole = splitter.best, splitter.totals.weight
    branches = best.branch_information
    if best.kind != MULTIWAY:
        branches = weight_bits(best.left_weight) + weight_bits(best.known_weight - best.left_weight)
    return weight_bits(whole) - branches - weight_bits(whole - best.known_weight)


@kernel
def choose_by_ratio(splitter: Splitter) -> None:
    """Find each drawn feature's best split alone, then find the winner's again."""
    winner, winning_ratio, winning_draws, any_varies = -1, NO_GAIN, 0, False
    best, n_drawn, n_wanted = splitter.best, 0, splitter.options.max_features
    while n_drawn < len(splitter.options.features) and (n_wanted or not any_varies):
        n_drawn, n_wanted = draw_features(splitter, n_drawn, max(n_wanted, 1), 1)
        forget_best(splitter)
        n_draws = splitter.n_draws
        any_varies |= search_lanes(splitter)
        if best.gain > NO_GAIN:
            ratio = best.gain / max(split_information(splitter), best.tolerance)
            if ratio > winning_ratio + _TIE:
                winner, winning_ratio, winning_draws = best.feature, ratio, n_draws
    forget_best(splitter)
    if winner >= 0:
        n_draws, splitter.n_draws = splitter.n_draws, winning_draws  # extra trees draw the same
        put_in_lane(splitter, winner)
        search_lanes(splitter)
        splitter.n_draws = n_draws
