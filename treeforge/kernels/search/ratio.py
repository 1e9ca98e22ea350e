"""Choose between features by gain ratio. Within a feature, the cut is still chosen by gain."""

from treeforge._jit.compile import inline, kernel
from treeforge.kernels.search.features import draw_feature, forget_best, note_constant
from treeforge.kernels.search.state import NO_GAIN, Search
from treeforge.kernels.search.summaries import BITS_PER_NAT, weighted_log
from treeforge.kernels.trees import MULTIWAY

_TIE = 1e-12


@inline
def weight_bits(weight: float) -> float:
    """w log2 w."""
    return weighted_log(weight, weight) * BITS_PER_NAT


@inline
def split_information(search: Search) -> float:
    """The node's weight times the entropy of the best split's branches; gaps count as one more."""
    best, whole = search.best, search.summary.weight
    branches = best.branch_information
    if best.kind != MULTIWAY:
        branches = weight_bits(best.left_weight) + weight_bits(best.known_weight - best.left_weight)
    return weight_bits(whole) - branches - weight_bits(whole - best.known_weight)


@kernel
def choose_by_ratio(search: Search) -> None:
    """Find each drawn feature's best split alone, then find the winner's again."""
    winner, winning_ratio, winning_draws, any_varies = -1, NO_GAIN, 0, False
    for n_drawn in range(len(search.features)):
        feature = draw_feature(search, n_drawn)
        if feature >= 0:
            forget_best(search)
            draws = search.draws
            if search.try_feature(search, feature):
                any_varies = True
            else:
                note_constant(search, feature)
            if search.best.gain > NO_GAIN:
                ratio = search.best.gain / max(split_information(search), search.tolerance)
                if ratio > winning_ratio + _TIE:
                    winner, winning_ratio, winning_draws = feature, ratio, draws
        if any_varies and n_drawn + 1 >= search.max_features:
            break
    forget_best(search)
    if winner >= 0:
        draws, search.draws = search.draws, winning_draws  # a random splitter must draw the same
        search.try_feature(search, winner)
        search.draws = draws
