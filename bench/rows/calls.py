"""The public methods and functions that have no rows elsewhere, and a model's first calls."""

import pickle
from collections.abc import Callable
from functools import cache
from operator import attrgetter, methodcaller
from typing import Any

import joblib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from sklearn import inspection, metrics
from sklearn import tree as sklearn_tree

import treeforge
from bench.datasets import Split, load, scaled, varied_rows
from bench.measure import OURS, SKLEARN, Job, Row, timed
from bench.models import Spec, forest, shared, tree, with_threads
from bench.processes import scratch
from bench.rows.predicting import FULL, LARGE, SERVED

TREE, SMALL_TREE = tree("adult"), tree("adult", max_depth=4)
REGRESSION = forest("regression", 16, max_features=5)

Call = Callable[[Any, Split], Any]


def call_row(case: str, spec: Spec, ours: Call, theirs: Call | None = None, rows: int = 0) -> Row:
    """A call on a model in use. With `rows`, the split's `X_test` is so many varied rows."""

    def job(side: str, threads: int) -> Job:
        model, split = shared(spec, side, threads).model, split_of(spec, rows)
        call = theirs if theirs and side != OURS else ours
        return Job(lambda: call(with_threads(model, threads), split))

    return Row(f"call/{case}", f"{case}, {f'{rows:,} rows, ' * bool(rows)}{spec}", job, [SKLEARN])


def split_of(spec: Spec, rows: int = 0) -> Split:
    """The spec's data; with `rows`, that many varied rows in place of the held-out ones."""
    split = load(spec.data).split()
    if not rows:
        return split
    X = varied_rows(spec.data, scaled(rows), "float32")
    return Split(split.X, split.y, X, np.resize(split.y, len(X)))


@cache
def _pickled(spec: Spec, side: str) -> bytes:
    return pickle.dumps(shared(spec, side, 1).model, pickle.HIGHEST_PROTOCOL)


def first_job(spec: Spec, call: Call, rows: int = 0) -> Callable[[str, int], Job]:
    """A call on a model that has just been unpickled, so that nothing derived from it exists."""

    def job(side: str, threads: int) -> Job:
        content, split = _pickled(spec, side), split_of(spec, rows)

        def run() -> Any:
            model = with_threads(pickle.loads(content), threads)
            return timed(lambda: call(model, split))

        return Job(run)

    return job


def _first_row(case: str, spec: Spec, call: Call, rows: int = 0) -> Row:
    about = f"the first {case}, {spec}"
    return Row(f"first-call/{case}", about, first_job(spec, call, rows), [SKLEARN])


def on_rows(method: str) -> Call:
    """A method that takes the rows."""
    return lambda model, split: getattr(model, method)(split.X_test)


def on_model(function: Callable[[Any], Any]) -> Call:
    """A function of the model alone."""
    return lambda model, split: function(model)


def new_axes() -> Any:
    """Axes to draw on, which no window shows."""
    return FigureCanvasAgg(Figure()).figure.subplots()


def _save(model: Any) -> None:
    model.save(scratch() / "saved.tforge")


def _dump(model: Any) -> None:
    joblib.dump(model, scratch() / "saved.joblib", compress=3)


def _load(side: str, threads: int) -> Job:
    (_save if side == OURS else _dump)(shared(FULL, side, threads).model)
    if side == OURS:
        return Job(lambda: treeforge.load(scratch() / "saved.tforge"))
    return Job(lambda: joblib.load(scratch() / "saved.joblib"))


def _unpickle(side: str, threads: int) -> Job:
    content = _pickled(FULL, side)
    return Job(lambda: pickle.loads(content))


def _partial_dependence(model: Any, split: Split) -> Any:
    return inspection.partial_dependence(model, split.X_test, [0])


def _permutation_importance(model: Any, split: Split) -> Any:
    return inspection.permutation_importance(model, split.X_test, split.y_test, n_repeats=1)


def _mutual_information(side: str, threads: int) -> Job:
    first, second = np.random.default_rng(0).integers(20, size=(2, scaled(1_000_000)))
    call = treeforge.information.mutual_information if side == OURS else metrics.mutual_info_score
    return Job(lambda: call(first, second))


ROWS = [
    _first_row("predict-10", LARGE, on_rows("predict"), 10),
    _first_row("predict-10k", LARGE, on_rows("predict"), 10_000),
    _first_row("predict_proba-1k", FULL, on_rows("predict_proba"), 1_000),
    _first_row("apply-1k", FULL, on_rows("apply"), 1_000),
    _first_row("decision_path-1k", FULL, on_rows("decision_path"), 1_000),
    _first_row(
        "feature_importances_", SERVED["full"], on_model(attrgetter("feature_importances_"))
    ),
    _first_row("tree-feature_importances_", TREE, on_model(attrgetter("feature_importances_"))),
    _first_row("get_depth", TREE, on_model(methodcaller("get_depth"))),
    _first_row("get_n_leaves", TREE, on_model(methodcaller("get_n_leaves"))),
    _first_row("estimators_samples_", FULL, on_model(attrgetter("estimators_samples_"))),
    call_row("predict-labels", SERVED["full"], on_rows("predict"), rows=20_000),
    call_row("predict_log_proba", FULL, on_rows("predict_log_proba"), rows=100_000),
    call_row("score", FULL, lambda model, split: model.score(split.X_test, split.y_test)),
    call_row("tree-apply", TREE, on_rows("apply"), rows=100_000),
    call_row("tree-decision_path", TREE, on_rows("decision_path"), rows=100_000),
    call_row("bagging-predict", forest("adult", 12, "Bagging"), on_rows("predict"), rows=50_000),
    call_row("sklearn-partial_dependence", REGRESSION, _partial_dependence),
    call_row("sklearn-permutation_importance", REGRESSION, _permutation_importance),
    call_row("save", FULL, on_model(_save), on_model(_dump)),
    Row("call/load", f"against a compressed pickle, {FULL}", _load, [SKLEARN], threads="most"),
    call_row("pickle", FULL, on_model(pickle.dumps)),
    Row("call/unpickle", f"pickle.loads, {FULL}", _unpickle, [SKLEARN], threads="most"),
    call_row(
        "to_text",
        TREE,
        lambda model, split: treeforge.export.to_text(model, max_depth=10),
        on_model(sklearn_tree.export_text),
    ),
    call_row(
        "to_dot",
        TREE,
        lambda model, split: treeforge.export.to_dot(model, max_depth=10),
        lambda model, split: sklearn_tree.export_graphviz(model, max_depth=10),
    ),
    call_row(
        "plot_tree",
        SMALL_TREE,
        lambda model, split: treeforge.plot.plot_tree(model, ax=new_axes()),
        lambda model, split: sklearn_tree.plot_tree(model, ax=new_axes()),
    ),
    Row("call/mutual_information", "of a million pairs", _mutual_information, [SKLEARN]),
]
