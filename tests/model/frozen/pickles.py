"""Freeze a pickle of each kind of object: `python -m tests.model.frozen.pickles`.

They go to a folder named for the installed release. They hold no object of pandas or scikit-learn,
whose own pickles change between versions. Files that exist are never written again.
"""

import gzip
import json
import pickle

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

import treeforge
from tests.model.frozen.make import (
    FOLDER,
    FOREST,
    KINDS,
    fit,
    further_answers,
    scores,
    table,
    targets,
)

ROWS = table(0, 60)
TARGETS = targets(ROWS)
WEIGHTS = 1.0 + (np.arange(60) % 7) ** 2 / 4


class Average(RegressorMixin, BaseEstimator):
    """A learner from another library."""

    def fit(self, X, y, sample_weight=None):
        self.mean_ = float(np.average(y, weights=sample_weight))
        return self

    def predict(self, X):
        return np.full(len(X), self.mean_)


class Labelled(treeforge.RandomForestClassifier):
    """A user's subclass, with a parameter and a fitted attribute of its own."""

    def __init__(self, label="mine"):
        super().__init__(**FOREST)
        self.label = label

    def fit(self, X, y, sample_weight=None):
        self.n_seen_ = len(y)
        return super().fit(X, y, sample_weight)


def n_misses(y_true, y_pred):
    return float((y_true != y_pred).sum())


def estimators():
    """Each kind's estimator, its target among the columns of `TARGETS`, and its weights."""
    forest, bag = FOREST | {"oob_score": True}, {"n_estimators": 3, "oob_score": True}
    stump = treeforge.DecisionTreeClassifier(max_depth=2, class_weight={"low": 2})
    return {
        "tree-classifier": (stump, "label", None),
        "tree-regressor": (
            treeforge.DecisionTreeRegressor(max_depth=3, monotonic_cst={"size": 1}),
            "amount",
            WEIGHTS,
        ),
        "tree-two-outputs": (
            treeforge.DecisionTreeRegressor(max_depth=2),
            ["amount", "other"],
            None,
        ),
        "id3": (treeforge.ID3Classifier(max_depth=2), "label", None),
        "c45": (treeforge.C45Classifier(), "label", None),
        "forest-balanced": (
            treeforge.RandomForestClassifier(**forest, class_weight="balanced"),
            "label",
            None,
        ),
        "forest-metric": (
            treeforge.RandomForestClassifier(**FOREST, oob_score=n_misses, voting="hard"),
            "label",
            None,
        ),
        "forest-quantiles": (
            treeforge.RandomForestRegressor(**forest, quantiles=True),
            "amount",
            WEIGHTS,
        ),
        "extra-trees-classifier": (treeforge.ExtraTreesClassifier(**FOREST), "label", None),
        "extra-trees-regressor": (treeforge.ExtraTreesRegressor(**FOREST), "amount", None),
        "bagging-columns": (
            treeforge.BaggingClassifier(stump, max_features=3, **bag),
            "label",
            None,
        ),
        "bagging-pasting": (
            treeforge.BaggingRegressor(n_estimators=2, max_samples=20, bootstrap=False),
            "amount",
            WEIGHTS,
        ),
        "bagging-c45": (
            treeforge.BaggingClassifier(treeforge.C45Classifier(), **bag),
            "label",
            None,
        ),
        "bagging-foreign": (treeforge.BaggingRegressor(Average(), **bag), "amount", WEIGHTS),
        "subclass": (Labelled("yours"), "label", None),
    }


# Kinds of the model files, which are also pickled, but not by 0.2.0.
LATER_KINDS = (
    "tuned-classifier",
    "tuned-regressor",
    "tuned-additive",
    "tuned-gamma",
    "forest-honest",
    "survival",
    "causal",
    "isolation",
)

_ATTRIBUTES = (
    "best_params_",
    "classes_",
    "estimators_features_",
    "estimators_samples_",
    "feature_importances_",
    "feature_names_in_",
    "label",
    "max_features_",
    "n_classes_",
    "n_estimators",
    "n_features_in_",
    "n_outputs_",
    "n_seen_",
    "oob_decision_function_",
    "oob_prediction_",
    "oob_score_",
)


def facts(thing):
    """What users can read from it, as JSON data."""
    rows = table(60, 84)
    if hasattr(thing, "predict_one"):
        found = {"predict": list(map(thing.predict_one, rows.to_dict("records")))}
    elif hasattr(thing, "base_values"):
        found = {name: getattr(thing, name) for name in ("values", "base_values", "feature_names")}
    elif hasattr(thing, "children_left"):
        found = {name: getattr(thing, name) for name in ("threshold", "value", "depth", "levels")}
    elif hasattr(thing, "forest"):
        found = {"classes": thing.classes, "threshold": thing.tree(1).threshold}
    elif hasattr(thing, "oob_errors_"):
        filled = thing.transform(rows)
        found = {name: filled[name].tolist() for name in ("size", "colour")}
        found["errors"] = thing.oob_errors_["error"].tolist()
    elif not hasattr(thing, "n_outputs_"):
        found = {"max_depth": thing.get_params()["max_depth"]}
    else:
        found = scores(thing) | further_answers(thing)
        found |= {name: getattr(thing, name) for name in _ATTRIBUTES if hasattr(thing, name)}
        if getattr(thing, "oob_score", False):
            found["oob_curve"] = thing.oob_curve()
    return json.loads(json.dumps(found, default=lambda array: array.tolist()))


def fitted_as_file(kind):
    class_name, parameters, target = KINDS[kind]
    return fit(getattr(treeforge, class_name)(**parameters), ROWS, target)


def things():
    fitted = {
        kind: estimator.fit(ROWS, TARGETS[target], weights)
        for kind, (estimator, target, weights) in estimators().items()
    }
    fitted |= {kind: fitted_as_file(kind) for kind in LATER_KINDS}
    forest = fitted["forest-balanced"]
    return fitted | {
        "imputer": treeforge.ForestImputer(3, min_samples_leaf=5).fit(ROWS),
        "unfitted": treeforge.RandomForestClassifier(max_depth=7),
        "member": forest.estimators_[1],
        "model": forest.model_,
        "scorer": forest.scorer(),
        "shap-values": treeforge.explain.shap_values(forest, ROWS[:3]),
        "tree": fitted["id3"].tree_,
    }


def freeze():
    folder = FOLDER / f"pickles-{treeforge.__version__}"
    folder.mkdir(exist_ok=True)
    for kind, thing in things().items():
        if not (path := folder / f"{kind}.pickle.gz").exists():
            (folder / f"{kind}.json").write_text(json.dumps(facts(thing)) + "\n")
            path.write_bytes(gzip.compress(pickle.dumps(thing), mtime=0))


if __name__ == "__main__":
    from tests.model.frozen import pickles  # so that its classes are not those of `__main__`

    pickles.freeze()
