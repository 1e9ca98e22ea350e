"""Print a digest of all that each kind of model computes, to be compared between platforms.

It uses the public interface alone, and data that whole numbers and exact operations make.
"""

import hashlib
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse

import treeforge as tf
from treeforge.estimators.forest_base import BaseForest
from treeforge.explain import shap_values

N_ROWS = 3000  # enough for both methods of the split search
rng = np.random.default_rng(0)

NUMBERS = rng.integers(0, [9, 1 << 30, 400, 3, 40, 2], (N_ROWS, 6)) / 7
SIGNAL = NUMBERS[:, 0] * NUMBERS[:, 3] + NUMBERS[:, 1] / (1 << 27) + NUMBERS[:, 4] / 9
AMOUNT = SIGNAL + rng.integers(0, 50, N_ROWS) / 50
TWO, MANY, COUNT = AMOUNT > 1.5, AMOUNT // 0.5, AMOUNT // 0.3
OUTPUTS = np.column_stack([AMOUNT, NUMBERS[:, 2]])
WEIGHTS = rng.integers(1, 30, N_ROWS) / 11
SPARSE = scipy.sparse.csr_matrix(NUMBERS * (rng.integers(0, 3, NUMBERS.shape) == 0))
MISSING = np.where(rng.integers(0, 10, NUMBERS.shape) == 0, np.nan, NUMBERS)
MIXED = pd.DataFrame(MISSING, columns=list("abcdef"))
MIXED[["d", "e"]] = MIXED[["d", "e"]].map(lambda x: f"is {7 * x:.0f}", na_action="ignore")
# More distinct values than 16 bits can rank.
LONG = rng.integers(0, 1 << 30, (70_000, 2)) / 7
LONG_AMOUNT = LONG[:, 0] - LONG[:, 1] + rng.integers(0, 1 << 25, len(LONG))
DOZENS = AMOUNT * 20 // 1
SURVIVAL = np.column_stack([AMOUNT, rng.integers(0, 4, N_ROWS) > 0])
TREATED = rng.integers(0, 9, N_ROWS) / 7 + NUMBERS[:, 3] > 0.7
DOSE = rng.integers(0, 50, N_ROWS) / 50 + NUMBERS[:, 3]
GROUPS = np.arange(N_ROWS) // 5


class Finished(BaseForest):
    """Its finish takes the steps whose last bits differ between maths libraries."""

    def _finish(self, mean):
        return np.exp(-mean[0]) + np.log(1 + mean[1]) * np.sqrt(mean[0]) + mean[0] ** 0.3


# The estimator, X, y, and any other arguments of its fit.
WEIGHTED = {"sample_weight": WEIGHTS}
CASES = {
    "tree": (tf.DecisionTreeClassifier(), NUMBERS, TWO),
    "entropy tree": (tf.DecisionTreeClassifier(criterion="entropy"), MIXED, MANY),
    "weighted entropy": (tf.DecisionTreeClassifier(criterion="entropy"), NUMBERS, TWO, WEIGHTED),
    "pruned tree": (tf.DecisionTreeClassifier(criterion="entropy", ccp_alpha=0.003), MIXED, TWO),
    "best first": (tf.DecisionTreeRegressor(max_leaf_nodes=40), MIXED, AMOUNT, WEIGHTED),
    "poisson": (tf.DecisionTreeRegressor(criterion="poisson"), MIXED, COUNT),
    "gamma": (tf.DecisionTreeRegressor(criterion="gamma"), MISSING, AMOUNT, WEIGHTED),
    "dozens of classes": (tf.DecisionTreeClassifier(missing="learn"), MISSING, DOZENS, WEIGHTED),
    "medians": (tf.DecisionTreeRegressor(criterion="absolute_error", max_depth=6), MISSING, AMOUNT),
    "monotonic": (tf.DecisionTreeRegressor(monotonic_cst=[1, 0, 0, 0, 0, 0]), NUMBERS, AMOUNT),
    "long tree": (tf.DecisionTreeRegressor(max_depth=5), LONG, LONG_AMOUNT),
    "ID3": (tf.ID3Classifier(), MIXED, MANY),
    "C4.5": (tf.C45Classifier(), MIXED, MANY),
    "forest": (tf.RandomForestClassifier(30, max_samples=0.5, oob_score=True), NUMBERS, TWO),
    "long forest": (tf.RandomForestClassifier(2), LONG, LONG_AMOUNT > 0),
    "mixed forest": (tf.RandomForestClassifier(6), MIXED, MANY),
    "entropy forest": (tf.RandomForestClassifier(2, criterion="entropy"), MISSING, DOZENS),
    "honest forest": (tf.RandomForestRegressor(8, honest=True), MIXED, AMOUNT, WEIGHTED),
    "finished forest": (Finished(3), MIXED, OUTPUTS),
    "shallow forest": (tf.RandomForestRegressor(12, max_depth=6), MISSING, AMOUNT),
    "regression forest": (tf.RandomForestRegressor(8, quantiles=True), MIXED, AMOUNT),
    "two outputs": (tf.RandomForestRegressor(3), NUMBERS, OUTPUTS),
    "sparse forest": (tf.RandomForestClassifier(4), SPARSE, TWO),
    "extra trees": (tf.ExtraTreesClassifier(5), MIXED, MANY),
    "extra regression": (tf.ExtraTreesRegressor(5), NUMBERS, AMOUNT),
    "tuned forest": (tf.TunedForestClassifier(n_estimators=6), MIXED[:600], MANY[:600] % 3),
    "tuned regression": (
        tf.TunedForestRegressor(n_estimators=6, additive=0.5),
        MIXED[:600],
        AMOUNT[:600],
    ),
    "tuned two classes": (tf.TunedForestClassifier(max_nodes=4000), MIXED[:300], TWO[:300]),
    "tuned gamma": (
        tf.TunedForestRegressor(n_estimators=6, criterion="gamma", quantiles=True),
        MIXED[:300],
        AMOUNT[:300],
        {"time": np.arange(300)},
    ),
    "bagging": (tf.BaggingClassifier(n_estimators=4), MIXED, TWO),
    "bagged regression": (tf.BaggingRegressor(n_estimators=4, max_features=0.7), NUMBERS, AMOUNT),
    "survival": (tf.RandomSurvivalForest(24, oob_score=True), MIXED, SURVIVAL, WEIGHTED),
    "causal": (tf.CausalForest(8), MIXED, AMOUNT + TREATED * SIGNAL, {"treatment": TREATED}),
    "dose": (
        tf.CausalForest(8),
        MIXED[:400],
        (AMOUNT + DOSE)[:400],
        {"treatment": DOSE[:400], "groups": GROUPS[:400]},
    ),
    "isolation": (tf.IsolationForest(8, contamination=0.05), MIXED, None),
}


def first_rows(X, count):
    """As many rows as asked for, repeating the table if it is shorter."""
    rows = np.arange(count) % X.shape[0]
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]


def scores(model, X):
    if isinstance(model, tf.IsolationForest):
        return model.decision_function(X)
    return getattr(model, "predict_proba", model.predict)(X)


def single_scores(model, X):
    scorer = model.scorer()
    score = scorer.predict_proba_one if hasattr(model, "classes_") else scorer.predict_one
    rows = X.toarray() if scipy.sparse.issparse(X) else X
    return [score(row) for row in (rows.to_dict("records") if hasattr(X, "iloc") else rows)]


def results(model, X, folder):
    """Each step's name and the arrays that it gives."""
    if hasattr(model, "estimators_"):
        trees = [member.tree_ for member in model.estimators_]
    else:
        trees = list(map(model.model_.tree, range(getattr(model, "n_estimators", 1))))
    fields = ("feature", "threshold", "impurity", "weighted_n_node_samples", "value")
    yield "fit", [getattr(tree, field) for tree in trees for field in fields]
    yield (
        "importances",
        [getattr(model, name, 0) for name in ("feature_importances_", "oob_score_")],
    )
    few = first_rows(X, 37)
    yield "small batch", [scores(model, few), model.apply(few)]
    yield "large batch", [scores(model, first_rows(X, 20_001))]
    yield "scorer", single_scores(model, few)
    yield "SHAP", [shap_values(model, first_rows(X, 9)).values]
    model.save(folder / "model")
    yield "save and load", [scores(tf.load(folder / "model", type(model)), X)]
    if getattr(model, "quantiles", False):
        yield "quantiles", [model.predict_quantiles(few, [0.1, 0.5])]
    if getattr(model, "honest", False) or isinstance(model, tf.CausalForest):
        yield "standard errors", model.predict(few, return_std=True)
    if isinstance(model, tf.CausalForest):
        yield "average effect", model.average_effect()[:2]
    if isinstance(model, tf.RandomSurvivalForest):
        curves = model.predict_survival_function, model.predict_cumulative_hazard_function
        yield "curves", [curve(few, times=[0.5, 1, 2]) for curve in curves]


def as_number(cell):
    return float(cell.removeprefix("is ")) if isinstance(cell, str) else cell


def digest(arrays):
    hashed = hashlib.sha256()
    for array in arrays:
        array = np.asarray(array, np.float64)
        hashed.update(
            np.where(np.isnan(array), np.nan, array).tobytes()
        )  # a NaN's sign is the CPU's
    return hashed.hexdigest()[:16]


def main():
    with tempfile.TemporaryDirectory() as folder:
        for name, (model, X, y, *arguments) in CASES.items():
            if "random_state" in model.get_params():
                model.set_params(random_state=0)
            model.fit(X, y, **dict(*arguments))
            for step, arrays in results(model, X, Path(folder)):
                print(f"{name}, {step}: {digest(arrays)}")
    imputer = tf.ForestImputer(4).fit(MIXED[:400])
    filled = imputer.transform(MIXED[400:500]).apply(lambda column: column.map(as_number))
    print(f"imputer: {digest([filled, imputer.oob_errors_['error']])}")


if __name__ == "__main__":
    main()
