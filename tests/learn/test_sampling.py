import numpy as np
import pytest

from treeforge.learn import sampling


@pytest.mark.parametrize(("n_rows", "n_draws"), [(1, 256), (3, 30_000), (1000, 1000)])
def test_counts_do_not_depend_on_the_kernel_that_draws_them(n_rows, n_draws, monkeypatch, seed):
    found = []
    for few, many in (np.inf, np.inf), (0, np.inf), (0, 0):
        monkeypatch.setattr(sampling, "_FEW_ROWS", few)
        monkeypatch.setattr(sampling, "_MANY_ROWS", many)
        found.append(sampling.Sampling(seed, n_rows, n_draws).counts(2, np.full(n_rows, np.nan)))
    assert found[0].sum() == n_draws
    np.testing.assert_array_equal(found[1], found[0])
    np.testing.assert_array_equal(found[2], found[0])
