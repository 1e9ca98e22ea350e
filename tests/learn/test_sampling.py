import tracemalloc
import zlib
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from treeforge.estimators.sampling import plan_little_bags
from treeforge.learn import sampling
from treeforge.learn.draws import Draws

N_ROWS = 90
Y = np.zeros((N_ROWS, 1))
GROUPS = np.arange(N_ROWS, dtype=np.int32) % 22
WEIGHTS = np.where(GROUPS == 3, 0.0, np.arange(N_ROWS) % 4 * 1.5)


def little_bags(max_samples=None, weights=None, groups=None, n_rows=N_ROWS):
    parameters = SimpleNamespace(max_samples=max_samples, random_state=0)
    return plan_little_bags(parameters, n_rows, weights, groups, bag_size=3)


@pytest.mark.parametrize("max_samples", [None, 7])
@pytest.mark.parametrize("groups", [None, GROUPS], ids=["rows", "groups"])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_honest_halves_of_little_bags(weights, groups, max_samples):
    rule, trees = little_bags(max_samples, weights, groups), range(600)
    units = np.arange(N_ROWS) if groups is None else groups
    weights = np.ones(N_ROWS) if weights is None else weights
    usable = np.unique(units[weights > 0])
    size = max_samples or len(usable) // 2
    drawn = np.array([rule.counts(tree) for tree in trees])
    shaping = np.array([rule.row_weights(tree, Y) for tree in trees])
    filling = np.array([rule.filling_weights(tree, Y) for tree in trees])
    np.testing.assert_array_equal(shaping + filling, drawn * weights)
    for shapes, fills in zip(shaping, filling, strict=True):
        first, second = set(units[shapes > 0]), set(units[fills > 0])
        assert not first & second
        assert (len(first), len(second)) == ((size + 1) // 2, size // 2)
    for bag in drawn.reshape(-1, 3, N_ROWS):
        assert len(set(units[bag.any(axis=0)])) <= len(usable) // 2
    for half, count in (shaping, (size + 1) // 2), (filling, size // 2):
        shares = (half > 0).mean(axis=0)[weights > 0]
        np.testing.assert_allclose(shares, count / len(usable), atol=0.09)
    assert (shaping[0] != shaping[1]).any()


@pytest.mark.parametrize("n_draws", [None, N_ROWS])
def test_any_draw_can_be_halved_and_keeps_a_rows_copies_together(n_draws):
    rule = sampling.Sampling(0, N_ROWS, n_draws, WEIGHTS, is_honest=True)
    shaping, filling = rule.row_weights(1, Y), rule.filling_weights(1, Y)
    np.testing.assert_array_equal(shaping + filling, replace(rule, is_honest=False).counts(1))
    assert not (shaping * filling).any()
    assert np.count_nonzero(shaping) - np.count_nonzero(filling) in (0, 1)


def test_little_bags_refuse_sizes_that_they_cannot_draw():
    with pytest.raises(ValueError, match="asks for 54 rows, but an honest tree draws from 2 to 45"):
        little_bags(0.6)
    with pytest.raises(ValueError, match="at least 4 groups"):
        little_bags(groups=GROUPS % 3)


def test_the_record_of_little_bags_draws_the_same_rows():
    rule = little_bags(7, WEIGHTS, GROUPS)
    again = Draws.from_state(Draws(rule, True, True, 0, 0).to_state(True)).sampling
    np.testing.assert_array_equal(again.filling_weights(4, Y), rule.filling_weights(4, Y))


@pytest.mark.parametrize(
    "fields",
    [{}, {"repeats_rows": True}, {"weights": WEIGHTS}, {"factors": WEIGHTS + 1, "groups": GROUPS}],
    ids=lambda fields: " ".join(fields),
)
@pytest.mark.parametrize("n_trees", [1, 5])
def test_a_table_of_only_the_drawn_rows_gives_the_same_samples(fields, n_trees):
    rule = sampling.Sampling(0, N_ROWS, 6, **{"repeats_rows": False} | fields)
    rows, narrowed = rule.on_drawn_rows(n_trees)
    assert narrowed.n_rows == len(rows) < N_ROWS
    for tree in range(n_trees):
        weights = np.zeros(N_ROWS)
        weights[rows] = narrowed.row_weights(tree, Y[rows])
        np.testing.assert_array_equal(weights, rule.row_weights(tree, Y))


def test_a_few_rows_are_drawn_without_a_pass_over_the_table():
    tracemalloc.start()
    rows, _ = sampling.Sampling(0, 10**8, 256, repeats_rows=False).on_drawn_rows(10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 2500 < len(rows) <= 2560
    assert peak < 10**7


@pytest.mark.parametrize(
    ("n_rows", "n_draws", "fields", "checksum"),
    [
        (90, 90, {}, 1844270771),
        (30_000, 30_000, {}, 26198848),
        (400_000, 400_000, {}, 1975981731),
        (90, 90, {"weights": np.arange(90) % 4 * 1.5}, 3315985394),
        (90, 22, {"groups": GROUPS}, 3187895910),
        (90, 30, {"repeats_rows": False}, 874703367),
    ],
)
def test_a_seed_draws_the_rows_that_it_drew_in_release_0_3(n_rows, n_draws, fields, checksum):
    rows = sampling.Sampling(7, n_rows, n_draws, **fields).drawn(3)
    assert zlib.crc32(rows.astype("<i4")) == checksum
