"""Which features a node tries."""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.scalars import below, lowest_bit, random_bits
from treeforge._jit.simd import splat, store
from treeforge.kernels.split.lanes import SINGLE_TIE
from treeforge.kernels.split.state import LANES, NO_GAIN, Splitter

REMEMBERED_FEATURES = 63
_FEW_SAMPLES = 32
TIE = 1e-12  # as a share of the node's cost


@inline
def forget_best(splitter: Splitter) -> None:
    """Start the search for the node's best split afresh."""
    splitter.best.gain, splitter.best.tolerance = NO_GAIN, splitter.totals.cost * TIE
    splitter.best.has_missing = splitter.lanes.has_pairs = False
    splitter.missing.variance = -1.0


@inline
def note_constant(splitter: Splitter, feature: int) -> None:
    """Remember for the node's descendants that a feature no longer varies."""
    splitter.node.constant_features |= int(feature < REMEMBERED_FEATURES) << (feature & 63)


@inline
def draw_features(splitter: Splitter, n_drawn: int, n_wanted: int, n_lanes: int) -> tuple[int, int]:
    """Fill up to `n_lanes` lanes. Return how many features are drawn, and how many still wanted.

    A feature that is known to be constant counts, but takes no lane. One that may not interact
    with those above the node does neither.
    """
    options, lanes, constant = splitter.options, splitter.lanes, splitter.node.constant_features
    features, chosen, count = options.features, lanes.feature, 0
    interactions = options.interactions[splitter.node.interaction_row :]
    seed, n_draws = splitter.seed, splitter.n_draws
    n_shuffled = len(features) * options.shuffles_features
    if (options.max_features >= len(features)) & (splitter.samples.count < _FEW_SAMPLES):
        n_shuffled = min(n_shuffled, 1)  # the order only settles ties, and larger nodes renew it
    lanes.first_place = n_drawn
    store(chosen, 0, splat(np.int32(features[0]), LANES))
    while (count < n_lanes) & (n_wanted > 0) & (n_drawn < len(features)):
        other = n_drawn
        if n_drawn < n_shuffled:
            n_draws += 1
            other += below(random_bits(seed, n_draws), len(features) - n_drawn)
        feature, features[other] = features[other], features[n_drawn]
        features[n_drawn], n_drawn = feature, n_drawn + 1
        if len(interactions) == 0 or interactions[feature] >= 0:
            chosen[count], n_wanted = feature, n_wanted - 1
            count += ~constant >> min(feature, REMEMBERED_FEATURES) & 1
    lanes.count, splitter.n_draws = count, n_draws
    return n_drawn, n_wanted


@inline
def search_lanes(splitter: Splitter) -> bool:
    """Offer the best splits of the features in the lanes; say whether any varies."""
    lanes, methods = splitter.lanes, splitter.methods
    if lanes.count == 0:
        return False
    is_small = splitter.samples.count <= lanes.max_samples
    varying = methods.search_small(splitter) if is_small else methods.search_large(splitter)
    constant = ~varying & (1 << lanes.count) - 1
    while constant:
        note_constant(splitter, lanes.feature[lowest_bit(constant)])
        constant &= constant - 1
    return varying != 0


@inline
def put_in_lane(splitter: Splitter, feature: int) -> None:
    """Make this feature the only one in the lanes."""
    store(splitter.lanes.feature, 0, splat(np.int32(feature), LANES))
    splitter.lanes.count = 1


@kernel
def choose_by_gain(splitter: Splitter) -> None:
    """Find the split of highest gain among `max_features` features; draw on until one varies."""
    forget_best(splitter)
    n_drawn, n_wanted, any_varies = 0, splitter.options.max_features, False
    perfect = splitter.totals.cost * (1 - SINGLE_TIE)
    while n_drawn < len(splitter.options.features) and (n_wanted or not any_varies):
        n_drawn, n_wanted = draw_features(splitter, n_drawn, max(n_wanted, 1), LANES)
        any_varies |= search_lanes(splitter)
        if splitter.best.gain >= perfect:
            return
