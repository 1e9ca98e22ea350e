"""Fitted scikit-learn trees and forests as treeforge estimators."""

from copy import deepcopy
from typing import Any

from sklearn.utils.validation import check_is_fitted

from treeforge.estimators import forests, trees
from treeforge.estimators.record import FitRecord
from treeforge.model.foreign import sklearn_model

_SHARED_STATE = ("max_features_", "oob_score_", "oob_prediction_", "oob_decision_function_")
# The first two belong to the run that trained the original; the last reads dtypes differently.
_OWN_PARAMETERS = ("verbose", "warm_start", "categorical_features")


def _counterpart(estimator: Any) -> Any:
    """Our class for `estimator`. A subclass that predicts in its own way has none."""
    from sklearn import ensemble, tree

    given = type(estimator)
    for theirs, ours in (
        (tree.DecisionTreeClassifier, trees.DecisionTreeClassifier),
        (tree.DecisionTreeRegressor, trees.DecisionTreeRegressor),
        (ensemble.RandomForestClassifier, forests.RandomForestClassifier),
        (ensemble.RandomForestRegressor, forests.RandomForestRegressor),
        (ensemble.ExtraTreesClassifier, forests.ExtraTreesClassifier),
        (ensemble.ExtraTreesRegressor, forests.ExtraTreesRegressor),
    ):
        if issubclass(given, theirs) and all(
            getattr(given, method, None) is getattr(theirs, method, None)
            for method in ("predict", "predict_proba")
        ):
            return ours
    raise TypeError(
        "from_sklearn takes one of scikit-learn's own DecisionTree, ExtraTree, RandomForest or "
        f"ExtraTrees classifiers and regressors, not {given.__module__}.{given.__name__}. From a "
        "pipeline or a search, pass the last step or best_estimator_."
    )


def from_sklearn(estimator: Any) -> Any:
    """A treeforge estimator that predicts the same bits as a fitted scikit-learn tree or forest.

    Parameters
    ----------
    estimator : scikit-learn estimator
        A fitted DecisionTree, ExtraTree, RandomForest or ExtraTrees classifier or regressor, with
        or without categorical features.

    Returns
    -------
    estimator
        A fitted treeforge estimator with the same parameters, which can be saved, exported and
        explained like any other.

    Raises
    ------
    TypeError
        For any other estimator, or a subclass that predicts in its own way.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> original = DecisionTreeRegressor().fit([[1], [2], [6]], [10, 10, 30])
    >>> from_sklearn(original).predict([[5]])
    array([30.])
    """
    converted = _counterpart(estimator)(missing="learn")  # a refit keeps scikit-learn's rule
    check_is_fitted(estimator)
    try:
        model = sklearn_model(estimator)
    except ValueError as error:
        raise ValueError(f"This {type(estimator).__name__} cannot be converted: {error}.") from None
    theirs = estimator.get_params(deep=False)
    shared = set(theirs).intersection(converted.get_params()).difference(_OWN_PARAMETERS)
    converted.set_params(**{name: deepcopy(theirs[name]) for name in shared})
    if coded := [k for k, column in enumerate(model.schema.columns) if column.is_coded]:
        names = [model.schema.names[k] for k in coded] if model.schema.named else coded
        converted.set_params(categorical_features=names, categorical_split="subset")
    if "n_estimators" in shared:
        converted.n_estimators = len(model.forest)
    state = {name: vars(estimator)[name] for name in _SHARED_STATE if name in vars(estimator)}
    converted.adopt(FitRecord.from_state(model, deepcopy(state)))
    return converted
