"""Fast, exact decision trees and random forests. Names are imported on first use."""

from typing import TYPE_CHECKING

from treeforge.lazy import lazy_names

if TYPE_CHECKING:
    from treeforge import distributed as distributed
    from treeforge import explain as explain
    from treeforge import export as export
    from treeforge import information as information
    from treeforge import plot as plot
    from treeforge.estimators.bagging import BaggingClassifier, BaggingRegressor
    from treeforge.estimators.causal import CausalForest
    from treeforge.estimators.classic import C45Classifier, ID3Classifier
    from treeforge.estimators.forests import (
        ExtraTreesClassifier,
        ExtraTreesRegressor,
        RandomForestClassifier,
        RandomForestRegressor,
    )
    from treeforge.estimators.importing import from_sklearn
    from treeforge.estimators.imputer import ForestImputer
    from treeforge.estimators.isolation import IsolationForest
    from treeforge.estimators.persistence import load
    from treeforge.estimators.survival import RandomSurvivalForest
    from treeforge.estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor
    from treeforge.estimators.tuned import TunedForestClassifier, TunedForestRegressor
    from treeforge.predict.scorer import Scorer

__version__ = "0.4.0"

_HOMES = {
    "BaggingClassifier": "estimators.bagging",
    "BaggingRegressor": "estimators.bagging",
    "C45Classifier": "estimators.classic",
    "CausalForest": "estimators.causal",
    "DecisionTreeClassifier": "estimators.trees",
    "DecisionTreeRegressor": "estimators.trees",
    "ExtraTreesClassifier": "estimators.forests",
    "ExtraTreesRegressor": "estimators.forests",
    "ForestImputer": "estimators.imputer",
    "ID3Classifier": "estimators.classic",
    "IsolationForest": "estimators.isolation",
    "RandomForestClassifier": "estimators.forests",
    "RandomForestRegressor": "estimators.forests",
    "RandomSurvivalForest": "estimators.survival",
    "Scorer": "predict.scorer",
    "TunedForestClassifier": "estimators.tuned",
    "TunedForestRegressor": "estimators.tuned",
    "from_sklearn": "estimators.importing",
    "load": "estimators.persistence",
}
_MODULES = ("distributed", "explain", "export", "information", "plot")

__all__ = [
    "BaggingClassifier",
    "BaggingRegressor",
    "C45Classifier",
    "CausalForest",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "ForestImputer",
    "ID3Classifier",
    "IsolationForest",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "RandomSurvivalForest",
    "Scorer",
    "TunedForestClassifier",
    "TunedForestRegressor",
    "from_sklearn",
    "load",
]

if not TYPE_CHECKING:  # which would otherwise take any misspelt name for a lazy one
    __getattr__, __dir__ = lazy_names(__name__, _HOMES, _MODULES)
