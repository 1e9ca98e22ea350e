import numpy as np
import pytest

from treeforge.explain import shapley
from treeforge.explain.shapley import gauss_legendre


@pytest.mark.parametrize("n_points", [1, 2, 7, 200])
def test_it_integrates_polynomials_whatever_lapacks_last_bits(n_points, monkeypatch):
    x, weights = gauss_legendre(n_points)
    powers = np.arange(2 * n_points)
    integrals = np.where(powers % 2, 0, 2 / (powers + 1))
    np.testing.assert_allclose(x ** powers[:, None] @ weights, integrals, atol=1e-14)

    nodes = shapley.leggauss(n_points)[0]
    monkeypatch.setattr(shapley, "leggauss", lambda n: (nodes * (1 + 2**-51), None))
    np.testing.assert_array_equal(gauss_legendre.__wrapped__(n_points), (x, weights))
