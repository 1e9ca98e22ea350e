"""Freeze a file of each kind of model: `python -m tests.model.frozen.make`.

Files that exist are never written again: they stand for what users have saved.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import treeforge
from treeforge.model.file import VERSION

FOLDER = Path(__file__).parent
FOREST = {"n_estimators": 3, "max_depth": 3}

# The class, its parameters, and its target among the columns of `targets`.
KINDS = {
    "tree-classifier": ("DecisionTreeClassifier", {"class_weight": {"low": 2}}, "label"),
    "tree-regressor": ("DecisionTreeRegressor", {"max_depth": 4, "missing": "learn"}, "amount"),
    "tree-subsets": ("DecisionTreeClassifier", {"categorical_split": "subset"}, "label"),
    "tree-two-outputs": ("DecisionTreeRegressor", {"max_depth": 3}, ["amount", "other"]),
    "id3": ("ID3Classifier", {}, "label"),
    "c45": ("C45Classifier", {}, "label"),
    "forest-classifier": ("RandomForestClassifier", FOREST | {"oob_score": True}, "label"),
    "forest-hard-voting": ("RandomForestClassifier", FOREST | {"voting": "hard"}, "label"),
    "forest-regressor": ("RandomForestRegressor", FOREST, "amount"),
    "extra-trees-classifier": ("ExtraTreesClassifier", FOREST, "label"),
    "extra-trees-regressor": ("ExtraTreesRegressor", FOREST, "amount"),
    "bagging-classifier": ("BaggingClassifier", {"n_estimators": 2}, "label"),
    "bagging-regressor": ("BaggingRegressor", {"n_estimators": 2}, "amount"),
    "forest-out-of-bag": ("RandomForestRegressor", FOREST | {"oob_score": True}, "amount"),
    "forest-balanced": (
        "RandomForestClassifier",
        FOREST | {"oob_score": True, "class_weight": "balanced"},
        "label",
    ),
    "forest-threshold": (
        "RandomForestClassifier",
        FOREST | {"decision_threshold": 0.2, "class_weight": "balanced", "oob_score": "roc_auc"},
        "is_top",
    ),
    "forest-quantiles": ("RandomForestRegressor", FOREST | {"quantiles": True}, "amount"),
    "tree-monotonic": (
        "DecisionTreeRegressor",
        {"monotonic_cst": {"size": 1}, "max_depth": 3},
        "amount",
    ),
    "tuned-classifier": ("TunedForestClassifier", FOREST | {"scoring": "f1"}, "is_top"),
    "tuned-regressor": ("TunedForestRegressor", FOREST, "amount"),
}


def table(start, stop):
    """Rows made by arithmetic alone, so that no library's update changes them."""
    k = np.arange(start, stop)
    colours = np.array(["red", "green", "O'Brien", "年齡", None, "new"], object)
    return pd.DataFrame(
        {
            "size": np.where(k % 9 == 0, np.nan, k * 37 % 23 / 4),
            "colour": colours[np.where(k < 60, k % 5, k % 6)],
            "grade": pd.Categorical.from_codes(k % 3, ["C", "B", "A"], ordered=True),
            "member": k % 4 == 0,
            "joined": np.datetime64("2020-01-01") + k * 11 % 7 * np.timedelta64(30, "D"),
        }
    )


def targets(rows):
    k = np.arange(len(rows))
    amount = rows["size"].fillna(6) + 3 * (k % 5 < 2) + k % 3 + k * 11 % 7 / 3
    label = np.array(["low", "mid", "top"])[np.digitize(amount, [5, 8])]
    return pd.DataFrame(
        {"amount": amount, "other": k % 4 / 8, "label": label, "is_top": label == "top"}
    )


def scores(model):
    rows = table(60, 84)
    shares = model.predict_proba(rows).tolist() if hasattr(model, "predict_proba") else None
    return {"predict": model.predict(rows).tolist(), "predict_proba": shares}


def freeze(kind):
    path = FOLDER / f"v{VERSION}" / f"{kind}.tforge"
    if not path.exists():
        class_name, parameters, target = KINDS[kind]
        rows = table(0, 60)
        model = getattr(treeforge, class_name)(**parameters).fit(rows, targets(rows)[target])
        if kind == "forest-threshold":  # as the command line saves it
            from treeforge.data.schema import Conventions  # here, since 0.2.0 lacks both
            from treeforge.estimators.persistence import prepare_to_ship

            schema = model.model_.schema.with_conventions(Conventions(("-999",), ",", "dmy"))
            prepare_to_ship(model, target, schema)
        path.parent.mkdir(exist_ok=True)
        path.with_suffix(".json").write_text(json.dumps(scores(model)) + "\n")
        model.save(path)


if __name__ == "__main__":
    for kind in KINDS:
        freeze(kind)
