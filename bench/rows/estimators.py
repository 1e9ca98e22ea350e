"""Groups, weights, metrics, pruning by a metric and intervals, on a small and a large table."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bench.datasets import scaled
from bench.measure import Job, Row
from treeforge import DecisionTreeClassifier, RandomForestClassifier, RandomForestRegressor

SIZES = {"small": 2_000, "large": 50_000}
_TREES = 30

Prepare = Callable[[Any, Any, int], Callable[[], Any]]
"""From X, the amounts and the threads to the call that is timed."""


def _rare(amounts: Any) -> Any:
    return amounts > np.quantile(amounts, 0.95)


def _forest(is_grouped: bool = False, **parameters: Any) -> Prepare:
    def prepare(X: Any, amounts: Any, threads: int) -> Callable[[], Any]:
        forest = RandomForestClassifier(_TREES, n_jobs=threads, verbose=False, **parameters)
        groups = np.arange(len(X)) // 5 if is_grouped else None
        return partial(forest.fit, X, _rare(amounts), groups=groups)

    return prepare


def _pruned(scoring: str | None) -> Prepare:
    def prepare(X: Any, amounts: Any, threads: int) -> Callable[[], Any]:
        tree = DecisionTreeClassifier(n_jobs=threads, verbose=False)
        return partial(tree.fit_pruned, X, _rare(amounts), cv=5, scoring=scoring)

    return prepare


def _intervals(X: Any, amounts: Any, threads: int) -> Callable[[], Any]:
    forest = RandomForestRegressor(_TREES, max_depth=6, quantiles=True, n_jobs=threads)
    return partial(forest.fit(X, amounts).predict_interval, X)


def _threshold(X: Any, amounts: Any, threads: int) -> Callable[[], Any]:
    forest = RandomForestClassifier(_TREES, decision_threshold=0.1, n_jobs=threads)
    return partial(forest.fit(X, _rare(amounts)).predict, X)


CASES = {
    "fit-groups": _forest(is_grouped=True, oob_score=True),
    "fit-without-replacement": _forest(bootstrap=False, max_samples=0.6, oob_score=True),
    "fit-balanced-oob-auc": _forest(class_weight="balanced", oob_score="roc_auc"),
    "fit_pruned-rare": _pruned(None),
    "fit_pruned-auc": _pruned("roc_auc"),
    "predict-threshold": _threshold,
    "predict_interval-shallow": _intervals,
}


def _row(case: str, size: str) -> Row:
    def job(side: str, threads: int) -> Job:
        random = np.random.default_rng(0)
        X = random.normal(size=(scaled(SIZES[size]), 10))
        amounts = X[:, 0] + X[:, 1] * X[:, 2] + 2 * random.normal(size=len(X))
        return Job(CASES[case](X, amounts, threads))

    return Row(f"own/{case}-{size}", f"{case}, {SIZES[size]:,} × 10", job, [], threads="most")


ROWS = [_row(case, size) for case in CASES for size in SIZES]
