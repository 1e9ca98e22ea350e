"""The public calls that scikit-learn lacks: times without a ratio, each as a model's first call."""

from operator import attrgetter, methodcaller
from typing import Any

import numpy as np

import treeforge
from bench.datasets import scaled
from bench.measure import SKLEARN, Job, Row
from bench.models import Spec, forest, shared
from bench.rows.calls import SMALL_TREE, TREE, Call, first_job, new_axes, on_model, on_rows
from bench.rows.predicting import FULL, SHALLOW

QUANTILES = forest("regression", 16, max_features=5, quantiles=True)
OUT_OF_BAG = forest("adult", 12, oob_score=True)


def _row(case: str, spec: Spec, call: Call) -> Row:
    return Row(f"own/{case}", f"{case}, {spec}", first_job(spec, call), [], threads="most")


def _method(name: str, spec: Spec = TREE) -> Row:
    """A method that takes the training rows."""
    return _row(name, spec, lambda model, split: getattr(model, name)(split.X, split.y))


def _function(
    path: str, spec: Spec, arguments: Any = lambda split: (), draws: bool = False, **options: Any
) -> Row:
    """A function that takes the model, and then `arguments(split)`."""

    def call(model: Any, split: Any) -> Any:
        axes = {"ax": new_axes()} if draws else {}
        return attrgetter(path)(treeforge)(model, *arguments(split), **axes, **options)

    return _row(path.partition(".")[2], spec, call)


def _information(name: str, n_variables: int) -> Row:
    def job(side: str, threads: int) -> Job:
        variables = np.random.default_rng(0).integers(20, size=(n_variables, scaled(1_000_000)))
        return Job(lambda: getattr(treeforge.information, name)(*variables))

    return Row(f"own/{name}", f"{name} of a million rows", job, [], threads="most")


def _from_sklearn(side: str, threads: int) -> Job:
    source = shared(FULL, SKLEARN, threads).model
    return Job(lambda: treeforge.from_sklearn(source))


def _training(split: Any) -> tuple[Any, Any]:
    return split.X, split.y


ROWS = [
    _row("tree_", TREE, on_model(attrgetter("tree_"))),
    _row("estimators_", FULL, on_model(attrgetter("estimators_"))),
    _row("scorer", FULL, on_model(methodcaller("scorer"))),
    _row("tree_cost", TREE, on_model(methodcaller("tree_cost"))),
    _row("prune", TREE, on_model(methodcaller("prune", alpha=1e-4))),
    *map(_method, ("fit_pruned", "pruning_path", "prune_reduced_error")),
    _row("oob_curve", OUT_OF_BAG, on_model(methodcaller("oob_curve"))),
    _row("predict_quantiles", QUANTILES, on_rows("predict_quantiles")),
    _row("predict_interval", QUANTILES, on_rows("predict_interval")),
    Row("own/from_sklearn", f"from_sklearn, {FULL}", _from_sklearn, [], threads="most"),
    _function("export.to_rules", TREE),
    _function("export.conditions_for", TREE, lambda split: (split.X[0],)),
    _function("export.to_sql", SHALLOW),
    _function("export.to_onnx", SHALLOW),
    _function("export.onnx_inputs", SHALLOW, lambda split: (split.X,)),
    _function("explain.split_table", TREE, _training),
    _function("plot.tree_svg", SMALL_TREE),
    _function("plot.plot_importances", FULL, draws=True),
    _function("plot.plot_pruning_path", TREE, _training, draws=True),
    _function("plot.plot_oob_curve", OUT_OF_BAG, draws=True),
    _function("plot.plot_regions", FULL, _training, draws=True, features=[0, 3]),
    *(_information(name, 1) for name in ("entropy", "gini")),
    *(_information(name, 2) for name in ("joint_entropy", "conditional_entropy", "gain_ratio")),
    *(_information(name, 2) for name in ("information_gain", "cross_entropy", "kl_divergence")),
]
