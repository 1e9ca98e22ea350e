"""The less-travelled parameters and methods, each against scikit-learn."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from bench.datasets import Split, load, scaled, sparse_split, varied_rows
from bench.measure import SKLEARN, Job, Row
from bench.models import Fitted, Spec, build, fit, fit_job, forest

ADULT, WORDS = forest("adult", 8), forest("sparse 10,000 × 20,000", 16)


def _as_is(split: Split) -> Split:
    return split


def _counts(split: Split) -> Split:
    return replace(split, y=np.floor(np.abs(split.y)), y_test=np.floor(np.abs(split.y_test)))


def _three_outputs(split: Split) -> Split:
    def outputs(X: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.column_stack([y, y * X[:, 1], y + X[:, 2] ** 2])

    return replace(split, y=outputs(split.X, split.y), y_test=outputs(split.X_test, split.y_test))


def _many_outputs(split: Split) -> Split:
    def outputs(X: np.ndarray, y: np.ndarray) -> np.ndarray:
        return y[:, None] + X @ np.random.default_rng(0).standard_normal((X.shape[1], 24))

    return replace(split, y=outputs(split.X, split.y), y_test=outputs(split.X_test, split.y_test))


def _mostly_zeros(split: Split) -> Split:
    return split.converted(lambda X: sparse.csr_matrix(np.where(X > 1.65, X, 0)))  # 5% remain


def _row(case: str, about: object, job: Callable[[str, int], Job]) -> Row:
    return Row(f"parity/{case}", str(about), job, [SKLEARN], quick=case in ("oob", "apply"))


def _fit(case: str, spec: Spec, change: Callable[[Split], Split] = _as_is) -> Row:
    return _row(case, spec, fit_job(spec, lambda: change(load(spec.data).split())))


def _method(case: str, spec: Spec, method: str, change: Callable[[Split], Split] = _as_is) -> Row:
    def job(side: str, threads: int) -> Job:
        split = load(spec.data).split()
        rows = varied_rows(spec.data, scaled(10_000 if spec.data == "wide" else 100_000), "float32")
        fitted, X = fit(spec, side, change(split), threads), change(replace(split, X=rows)).X
        return Job(lambda: fitted.call(method, X), lambda output: fitted.facts(change(split)))

    return _row(case, f"{method}, {spec}", job)


def _predict_words(side: str, threads: int) -> Job:
    split = sparse_split()
    fitted = fit(WORDS, side, split, threads)
    return Job(lambda: fitted.call("predict_proba", split.X_test), lambda _: fitted.facts(split))


def _warm_start(side: str, threads: int) -> Job:
    split = load("adult").split()

    def run() -> Any:
        model = build(forest("adult", 4, warm_start=True), side, split.regression, threads)
        for trees in (4, 8, 12):
            model.set_params(n_estimators=trees).fit(split.X, split.y)
        return model

    return Job(run, lambda model: Fitted(model).facts(split))


ROWS = [
    _fit("max_leaf_nodes", forest("adult", 8, max_leaf_nodes=256)),
    _fit("min_weight_fraction_leaf", forest("weights", 8, min_weight_fraction_leaf=0.002)),
    _fit("class_weight", forest("adult", 8, class_weight="balanced_subsample")),
    _fit("monotonic_cst", forest("20k-rows", 8, monotonic_cst=[0, 1, 1] + [0] * 7)),
    _row("warm_start", "a forest on adult grown to 4, 8, then 12 trees", _warm_start),
    _fit("oob", forest("adult", 24, oob_score=True)),
    _fit("log_loss", forest("adult", 8, criterion="log_loss")),
    _fit("poisson", forest("regression", 8, criterion="poisson", max_features=5), _counts),
    _fit("absolute_error", forest("regression", 8, criterion="absolute_error", max_features=3)),
    _fit("multi-output", forest("regression", 8, max_features=5), _three_outputs),
    _fit("24-outputs", forest("regression", 4, max_features=5), _many_outputs),
    _row("sparse-20k-columns-fit", WORDS, fit_job(WORDS, sparse_split)),
    _row("sparse-20k-columns-predict", f"predict_proba, {WORDS}", _predict_words),
    _fit("sparse-fit", forest("wide", 16), _mostly_zeros),
    _method("sparse-predict", forest("wide", 16), "predict_proba", _mostly_zeros),
    _method("apply", ADULT, "apply"),
    _method("decision_path", ADULT, "decision_path"),
]
