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
    "tuned-additive": ("TunedForestClassifier", FOREST | {"additive": 0.5}, "is_top"),
    "tuned-gamma": (
        "TunedForestRegressor",
        FOREST | {"criterion": "gamma", "quantiles": True},
        "cost",
    ),
    "forest-honest": ("RandomForestRegressor", {"n_estimators": 8, "honest": True}, "amount"),
    "forest-first-class": (
        "RandomForestClassifier",
        FOREST | {"pos_label": False, "decision_threshold": 0.8},
        "is_top",
    ),
    "tree-text": ("DecisionTreeRegressor", {"max_depth": 4}, "amount"),
    "survival": ("RandomSurvivalForest", FOREST | {"min_samples_leaf": 5}, ["cost", "event"]),
    "causal": ("CausalForest", {"n_estimators": 8, "min_samples_leaf": 3}, "amount"),
    "isolation": ("IsolationForest", {"n_estimators": 3, "contamination": 0.1}, "amount"),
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


def table_for(kind, start, stop):
    """The table, with its sizes and dates as text for the kind that reads them so."""
    rows = table(start, stop)
    if kind == "tree-text":
        rows["size"] = rows["size"].map("${:,.2f}".format, na_action="ignore")
        rows["joined"] = rows["joined"].dt.strftime("%d/%m/%Y")
    return rows


def targets(rows):
    k = np.arange(len(rows))
    amount = rows["size"].fillna(6) + 3 * (k % 5 < 2) + k % 3 + k * 11 % 7 / 3
    label = np.array(["low", "mid", "top"])[np.digitize(amount, [5, 8])]
    return pd.DataFrame(
        {"amount": amount, "other": k % 4 / 8, "label": label, "is_top": label == "top"}
    ).assign(cost=amount + 1, event=k % 4 > 0, treated=k * 7 % 13 < 6)


def fit(estimator, rows, target, weights=None):
    known = targets(table(0, len(rows)))
    if type(estimator).__name__ == "CausalForest":
        return estimator.fit(rows, known[target], treatment=known["treated"])
    return estimator.fit(rows, known[target], weights)


def scores(model, kind=None):
    rows = table_for(kind, 60, 84)
    shares = model.predict_proba(rows).tolist() if hasattr(model, "predict_proba") else None
    return {"predict": model.predict(rows).tolist(), "predict_proba": shares}


def further_answers(model):
    """What only some kinds give, from the state that they keep beside the trees."""
    rows, found = table(60, 84), {}
    if getattr(model, "quantiles", False):
        found["quantiles"] = model.predict_quantiles(rows)
    if getattr(model, "honest", False) or hasattr(model, "average_effect"):
        found["std"] = model.predict(rows, return_std=True)[1]
    if hasattr(model, "average_effect"):
        found |= {"average": model.average_effect(), "propensity": model.propensity_}
    if hasattr(model, "unique_times_"):
        found["survival"] = model.predict_survival_function(rows, times=[4, 7, 10])
    if hasattr(model, "score_samples"):
        found |= {"odd": model.score_samples(rows), "decision": model.decision_function(rows)}
    return {name: np.asarray(values).tolist() for name, values in found.items()}


def freeze(kind):
    path = FOLDER / f"v{VERSION}" / f"{kind}.tforge"
    if not path.exists():
        class_name, parameters, target = KINDS[kind]
        model = fit(getattr(treeforge, class_name)(**parameters), table_for(kind, 0, 60), target)
        if kind == "forest-threshold":  # as the command line saves it
            from treeforge.data.schema import Conventions  # here, since 0.2.0 lacks both
            from treeforge.estimators.persistence import prepare_to_ship

            schema = model.model_.schema.with_conventions(Conventions(("-999",), ",", "dmy"))
            prepare_to_ship(model, target, schema)
        path.parent.mkdir(exist_ok=True)
        answers = scores(model, kind) | further_answers(model)
        path.with_suffix(".json").write_text(json.dumps(answers) + "\n")
        model.save(path)


if __name__ == "__main__":
    for kind in KINDS:
        freeze(kind)
