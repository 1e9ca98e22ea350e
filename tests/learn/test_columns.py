import numpy as np
import pytest
from scipy import sparse

from treeforge.data.source import encode_training
from treeforge.kernels.split.data import NO_RANK
from treeforge.learn.columns import rank_columns


def columns_of_every_sort(rng, n_rows):
    specials = [-np.inf, np.inf, np.nan, -np.nan, 0.0, -0.0, 5e-324, -1.7e308, 2.0**53]
    return np.column_stack(
        [
            rng.normal(size=n_rows),
            rng.choice(specials, n_rows),
            rng.choice([-3, 0, 2, np.nan], n_rows),
            rng.permutation(n_rows) - 40.0,
            rng.integers(0, 255, n_rows),
            rng.integers(0, 256, n_rows),
            2.0**52 + rng.integers(0, 9, n_rows),
            1 + rng.integers(0, 3, n_rows) * 2.0**-52 + rng.integers(0, n_rows, n_rows),
            1 + rng.permutation(n_rows) * 2.0**-52,  # differ only in their last bits
            np.full(n_rows, np.nan),
        ]
    )


@pytest.mark.parametrize("n_rows", [1, 7, 8, 300, 70_000])
def test_the_ranks_of_distinct_values(n_rows, seed):
    X = columns_of_every_sort(np.random.default_rng(seed), n_rows)
    columns = rank_columns(*encode_training(X), n_threads=2)
    for feature, x in enumerate(X.T):
        distinct, ranks = np.unique(x, return_inverse=True)
        stored = columns.ranks.reshape(n_rows, -1)[:, columns.rank_start[feature] :][:, :4]
        found = stored.copy().view("<u4")[:, 0] & 2**32 - 1 >> columns.spare_bits[feature]
        bins = columns.bins.reshape(n_rows, -1)[:, feature]
        edges = columns.edges[feature, : columns.n_bins[feature]]
        expected = edges.searchsorted(found, "right") - 1 if len(distinct) > 255 else found
        np.testing.assert_array_equal(bins, expected)
        values = columns.values[columns.value_start[feature] :][: columns.n_values[feature]]
        np.testing.assert_array_equal(found, ranks + 1)
        np.testing.assert_array_equal(values[1:], distinct)
        assert columns.missing_rank[feature] == (len(distinct) if np.isnan(x).any() else NO_RANK)


@pytest.mark.parametrize("density", [0, 0.002, 0.1, 0.25])
def test_sparse_columns_are_ranked_in_blocks(density, monkeypatch, seed):
    monkeypatch.setattr("treeforge.learn.columns._BLOCK_CELLS", (1, 100))
    rng = np.random.default_rng(seed)
    X = columns_of_every_sort(rng, 1200).reshape(300, 40)
    X[rng.random(X.shape) >= density] = X[:, [0, 7, 8, 39]] = 0
    columns = rank_columns(*encode_training(sparse.csr_array(X)), n_threads=2)
    for feature, x in enumerate(X.T):
        distinct, ranks = np.unique(np.append(x, 0), return_inverse=True)
        found = np.full(len(x) + 1, columns.zero_rank[feature])
        stored = slice(*columns.rank_start[feature : feature + 2])
        found[columns.stored_row[stored]] = columns.stored_rank[stored]
        values = columns.values[columns.value_start[feature] :][: columns.n_values[feature]]
        np.testing.assert_array_equal(found, ranks + 1)
        np.testing.assert_array_equal(values[1:], distinct)
