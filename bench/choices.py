"""Held-out loss under each `missing` and `categorical_split`: python -m bench.choices"""

import warnings
from collections.abc import Iterable
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1

import treeforge
from bench.accuracy.sides import loss
from bench.accuracy.tables import TABLES, Fold, Table

MODELS = {
    "Forest": ("RandomForest", {"n_estimators": 100}),
    "Tree, depth 10": ("DecisionTree", {"max_depth": 10}),
    "Tree, leaves of 20": ("DecisionTree", {"min_samples_leaf": 20}),
}
TREE_SPLITS = 8  # of each fold's rows; one tree's loss varies by up to 5% from split to split
WITH_MISSING = {
    name: TABLES[name] for name in ("credit_data", "birds", "gss_wages", "txhousing", "Chile")
} | {"TitanicSurvival": Table("carData", "TitanicSurvival", "survived")}
WITH_CATEGORIES = ("ames", "txhousing", "hpc_data", "mlc_churn", "birds", "loans_full_schema")
N_ROWS, N_DRAWS = 4000, 3


def _friedman(seed: int) -> tuple[np.ndarray, np.ndarray]:
    return make_friedman1(2 * N_ROWS, noise=1, random_state=seed)


def _two_classes(seed: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(seed)
    X = random.normal(size=(2 * N_ROWS, 20))
    score = X[:, 0] + X[:, 1] * X[:, 2] + X[:, 3] / 2 + random.normal(size=len(X)) / 2
    return X, (score > 0).astype(int)


GENERATED = {
    "Friedman 1, 10% at random": (_friedman, lambda X, y: 0.1),
    "Friedman 1, 30% at random": (_friedman, lambda X, y: 0.3),
    "Friedman 1, high values censored": (_friedman, lambda X, y: 0.7 * (X > 0.7)),
    "two classes, 20% at random": (_two_classes, lambda X, y: 0.2),
    "two classes, high values censored": (_two_classes, lambda X, y: 0.7 * (X > 1)),
    "two classes, by the target": (_two_classes, lambda X, y: 0.1 + 0.15 * y[:, None]),
}
"""A table, and each cell's chance of being missing."""


def _generated(make: Any, chance: Any) -> Iterable[Fold]:
    for seed in range(N_DRAWS):
        X, y = make(seed)
        frame = pd.DataFrame(X).mask(
            np.random.default_rng(99 + seed).random(X.shape) < chance(X, y)
        )
        yield Fold(frame[:N_ROWS], y[:N_ROWS], frame[N_ROWS:], y[N_ROWS:], y.dtype.kind == "f")


def _reshuffled(fold: Fold, seed: int) -> Fold:
    X, y = pd.concat([fold.X, fold.X_held_out]), np.append(fold.y, fold.y_held_out)
    fitted, held_out = np.split(np.random.default_rng(seed).permutation(len(y)), [len(fold.y)])
    return Fold(X.iloc[fitted], y[fitted], X.iloc[held_out], y[held_out], fold.is_regression)


def _mean_loss(folds: list[Fold], model: str, **choice: str) -> float:
    family, parameters = MODELS[model]
    losses = []
    for fold in (
        map(_reshuffled, folds * TREE_SPLITS, count()) if family == "DecisionTree" else folds
    ):
        kind = getattr(treeforge, family + ("Regressor" if fold.is_regression else "Classifier"))
        fitted = kind(verbose=False, **parameters, **choice).fit(fold.X, fold.y)
        predict = fitted.predict if fold.is_regression else fitted.predict_proba
        losses.append(loss(fold, fold.y_held_out, predict(fold.X_held_out)))
    return float(np.mean(losses))


def _print_ratios(tables: dict[str, Iterable[Fold]], parameter: str, values: list[str]) -> None:
    """Each cell has the loss under each of `values`, over the loss under the default."""
    print(f"| `{parameter}`: {', '.join(values)} | {' | '.join(MODELS)} |\n|---|---|---|---|")
    for name, folds in tables.items():
        folds, cells = list(folds), []
        for model in MODELS:
            default = _mean_loss(folds, model)
            ratios = [_mean_loss(folds, model, **{parameter: value}) / default for value in values]
            cells.append(", ".join(f"{ratio:.3f}" for ratio in ratios))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print()


def main() -> None:
    """Print the tables of docs/choices.md."""
    warnings.simplefilter("ignore")
    tables = {name: table.folds() for name, table in WITH_MISSING.items()}
    generated = {name: _generated(*recipe) for name, recipe in GENERATED.items()}
    _print_ratios({**tables, **generated}, "missing", ["random", "learn"])
    tables = {name: TABLES[name].folds() for name in WITH_CATEGORIES}
    _print_ratios(tables, "categorical_split", ["subset", "multiway"])


if __name__ == "__main__":
    main()
