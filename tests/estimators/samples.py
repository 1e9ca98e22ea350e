"""Small seeded data for the estimators' tests."""

import numpy as np
from sklearn.base import is_classifier


def numbers(seed=0, n_rows=400):
    """Features that float32 holds exactly, positive amounts, three uneven classes, and weights."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((n_rows, 5), np.float32).astype(float)
    signal = X[:, 0] - 0.7 * X[:, 1] + np.sin(2 * X[:, 2]) + 0.6 * random.standard_normal(n_rows)
    return X, np.exp(signal / 2), np.digitize(signal, [-0.2, 1.2]), random.uniform(0.5, 2, n_rows)


def target_for(estimator):
    return numbers()[2 if is_classifier(estimator) else 1]
