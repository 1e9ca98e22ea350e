"""Seeded tables whose truth is known."""

import numpy as np
import pandas as pd

from treeforge import RandomForestClassifier, RandomForestRegressor


def encode(X, y, is_classification):
    return (RandomForestClassifier if is_classification else RandomForestRegressor)().encode(X, y)


def mixed(n_rows, seed=0):
    """A frame with text and missing values, and a smooth signal in it."""
    generator = np.random.default_rng(seed)
    X = pd.DataFrame(generator.normal(size=(n_rows, 5))).add_prefix("x")
    X["kind"] = generator.choice(list("abcdefgh"), n_rows)
    signal = 2 * X["x0"] + X["x1"] ** 2 - X["x2"] + 2 * X["kind"].isin(list("aceg")) - 2
    X["x2"] = X["x2"].mask(generator.random(n_rows) < 0.1)
    return X, signal.to_numpy()


def numbers(n_rows, seed=0, noise=0.5):
    X, signal = mixed(n_rows, seed)
    return X, 100 + signal + np.random.default_rng(seed + 1000).normal(0, noise, n_rows)


def labels(n_rows, seed=0, offset=0.0):
    """Labels, and the true probability of "yes"."""
    X, signal = mixed(n_rows, seed)
    chance = 1 / (1 + np.exp(offset - signal / 2))
    is_yes = np.random.default_rng(seed + 1000).random(n_rows) < chance
    return X, np.where(is_yes, "yes", "no"), chance
