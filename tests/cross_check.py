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
from treeforge.explain import shap_values

N_ROWS = 3000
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

CASES = {
    "tree": (tf.DecisionTreeClassifier(), NUMBERS, TWO),
    "entropy tree": (tf.DecisionTreeClassifier(criterion="entropy"), MIXED, MANY),
    "weighted entropy": (tf.DecisionTreeClassifier(criterion="entropy"), NUMBERS, TWO, WEIGHTS),
    "pruned tree": (tf.DecisionTreeClassifier(criterion="entropy", ccp_alpha=0.003), MIXED, TWO),
    "best first": (tf.DecisionTreeRegressor(max_leaf_nodes=40), MIXED, AMOUNT, WEIGHTS),
    "poisson": (tf.DecisionTreeRegressor(criterion="poisson"), MIXED, COUNT),
    "medians": (tf.DecisionTreeRegressor(criterion="absolute_error", max_depth=6), MISSING, AMOUNT),
    "monotonic": (tf.DecisionTreeRegressor(monotonic_cst=[1, 0, 0, 0, 0, 0]), NUMBERS, AMOUNT),
    "long tree": (tf.DecisionTreeRegressor(max_depth=5), LONG, LONG_AMOUNT),
    "ID3": (tf.ID3Classifier(), MIXED, MANY),
    "C4.5": (tf.C45Classifier(), MIXED, MANY),
    "forest": (tf.RandomForestClassifier(30, max_samples=0.5, oob_score=True), NUMBERS, TWO),
    "long forest": (tf.RandomForestClassifier(2), LONG, LONG_AMOUNT > 0),
    "mixed forest": (tf.RandomForestClassifier(6), MIXED, MANY),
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
    "bagging": (tf.BaggingClassifier(n_estimators=4), MIXED, TWO),
    "bagged regression": (tf.BaggingRegressor(n_estimators=4, max_features=0.7), NUMBERS, AMOUNT),
}


def first_rows(X, count):
    """As many rows as asked for, repeating the table if it is shorter."""
    rows = np.arange(count) % X.shape[0]
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]


def scores(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def single_scores(model, X):
    scorer = model.scorer()
    score = scorer.predict_proba_one if hasattr(model, "classes_") else scorer.predict_one
    rows = X.toarray() if scipy.sparse.issparse(X) else X
    return [score(row) for row in (rows.to_dict("records") if hasattr(X, "iloc") else rows)]


def results(model, X, folder):
    """Each step's name and the arrays that it gives."""
    trees = [member.tree_ for member in getattr(model, "estimators_", [model])]
    fields = ("feature", "threshold", "impurity", "weighted_n_node_samples", "value")
    yield "fit", [getattr(tree, field) for tree in trees for field in fields]
    yield "importances", [model.feature_importances_, getattr(model, "oob_score_", 0)]
    few = first_rows(X, 37)
    yield "small batch", [scores(model, few), model.apply(few)]
    yield "large batch", [scores(model, first_rows(X, 20_001))]
    yield "scorer", single_scores(model, few)
    yield "SHAP", [shap_values(model, first_rows(X, 9)).values]
    model.save(folder / "model")
    yield "save and load", [scores(tf.load(folder / "model"), X)]
    if getattr(model, "quantiles", False):
        yield "quantiles", [model.predict_quantiles(few, [0.1, 0.5])]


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
        for name, (model, X, y, *weights) in CASES.items():
            if "random_state" in model.get_params():
                model.set_params(random_state=0)
            model.fit(X, y, *weights)
            for step, arrays in results(model, X, Path(folder)):
                print(f"{name}, {step}: {digest(arrays)}")


if __name__ == "__main__":
    main()
