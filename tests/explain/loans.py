"""A small raw table with every kind of column, and a rare label."""

import numpy as np
import pandas as pd


def loans(n_rows=200, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "rate": random.uniform(3, 25, n_rows),
            "term": random.integers(6, 400, n_rows),
            "purpose": random.choice(["car", "home", "debt", "$5 to $9"], n_rows),
            "opened": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(random.integers(900, size=n_rows), "D"),
            "secured": random.random(n_rows) < 0.5,
            "grade": pd.Categorical(random.choice(list("CBA"), n_rows), list("CBA"), ordered=True),
            "waited": pd.to_timedelta(random.integers(10**6, size=n_rows), "s"),
        }
    )
    risk = X["rate"] / 4 + 2 * (X["purpose"] == "debt") + 2 * (X["opened"] > "2021-06-01")
    risk += random.normal(size=n_rows)
    for name in ("rate", "purpose", "opened"):
        X[name] = X[name].mask(random.random(n_rows) < 0.1)
    X.index = [f"loan {number}" for number in range(n_rows)]
    return X, np.where(risk > risk.quantile(0.8), "late", "good"), risk.to_numpy()
