"""Permutation importance, on each row's prediction by the trees that never drew it."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import Bunch

from treeforge.data.schema import Schema
from treeforge.explain.arguments import column_position, require_count, threads_for
from treeforge.explain.judging import ByConcordance, ByInfluence, Judge, Scored, margin
from treeforge.explain.shuffling import Shuffler
from treeforge.model.fitted import model_of
from treeforge.progress import Progress, Verbose


def _grouped(schema: Schema, column_groups: Any) -> tuple[list[Any], NDArray[np.intp]]:
    """The groups' names and each column's group. A group stands where its first column does."""
    if not isinstance(column_groups, Mapping | None):
        raise TypeError("column_groups must be a dict from a name to a list of columns.")
    named: dict[int, Any] = {}
    for name, columns in (column_groups or {}).items():
        if not pd.api.types.is_list_like(columns) or not (columns := list(columns)):
            raise ValueError(f"column_groups needs a list of columns for {name!r}.")
        for column in columns:
            position = column_position(schema, column, "column_groups")
            if named.setdefault(position, name) != name:
                raise ValueError(f"column_groups has the column {column!r} in two groups.")
    numbers: dict[Any, int] = {}
    groups = []
    for position, name in enumerate(schema.names):
        if position not in named and name in (column_groups or ()):
            raise ValueError(f"column_groups has a group {name!r}, but so is a column outside it.")
        groups.append(numbers.setdefault(named.get(position, name), len(numbers)))
    return list(numbers), np.array(groups)


def oob_permutation_importance(
    model: Any,
    X: Any,
    y: Any,
    *,
    scoring: Any = None,
    column_groups: Mapping[Any, Any] | None = None,
    n_repeats: int = 5,
    confidence_level: float = 0.95,
    random_state: Any = 0,
    n_jobs: int | None = None,
    verbose: Verbose = "auto",
) -> Bunch:
    """How much worse the forest's out-of-bag predictions get when a column is shuffled.

    Each row is predicted by all the trees that left it out, so no rows need to be held back. In
    each of them, it takes the column's value from a random row that is also out of bag.

    Parameters
    ----------
    model : estimator
        A fitted forest, or bag of treeforge trees, that left rows out.
    X, y : as for `fit`
        The rows of the fit, in the same order.
    scoring : str or callable, optional
        A scikit-learn scorer's name, a scorer or a metric function, judged as for `oob_score`.
        By default, the area under the ROC curve (of more than two classes, the mean of each
        against the rest) or the mean squared error; of a survival forest, always the concordance.
        Of a causal forest, always the effect's mean squared error. Rows count by the fit's
        `sample_weight`.
    column_groups : dict, optional
        From a name to columns that are shuffled together, and reported under that name. The other
        columns are shuffled one by one.
    n_repeats : int, default=5
        The number of shuffles.
    confidence_level : float, default=0.95
        That of the intervals.
    random_state : int, Generator or None, default=0
        Seeds the shuffles.
    n_jobs : int, optional
        The number of threads, by default the estimator's own. The result does not depend on it.
    verbose : bool or "auto", default="auto"
        Whether to show progress; "auto" does so for long work on a terminal or in a notebook.

    Returns
    -------
    sklearn.utils.Bunch
        table : pandas.DataFrame
            A row for each column or group, most important first: its "importance", the interval
            from "low" to "high", and "above_noise", which is whether "low" is above zero.
        measure : str
            What an importance is, such as "fall in AUC". More always means more important.
        baseline : float
            The metric's out-of-bag value with nothing shuffled.
        confidence_level : float
            As given.
        feature_names : list
            The columns and groups, in the order of `X` and of the arrays below.
        importances : ndarray of shape (features, n_repeats)
            The result of each shuffle.
        importances_mean, importances_std : ndarray of shape (features,)
            Their mean and standard deviation, as in scikit-learn's `permutation_importance`.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from treeforge import RandomForestClassifier
    >>> from treeforge.explain import oob_permutation_importance
    >>> X = pd.DataFrame(np.random.default_rng(0).random((300, 2)), columns=["noise", "debt"])
    >>> y = X["debt"] > 0.9
    >>> forest = RandomForestClassifier(30).fit(X, y)
    >>> found = oob_permutation_importance(forest, X, y)
    >>> found.measure
    'fall in AUC'
    >>> found.table["above_noise"].to_dict()
    {'debt': True, 'noise': False}
    """
    fitted, n_threads = model_of(model), threads_for(model, n_jobs)
    if not hasattr(model, "drawn_rows"):
        raise TypeError(
            f"A {type(model).__name__} has no out-of-bag rows; pass a forest or bagged trees."
        )
    is_survival = hasattr(model, "predict_survival_function")
    if is_survival and scoring is not None:
        raise ValueError("A survival forest is judged by its concordance: leave scoring out.")
    is_causal = hasattr(model, "average_effect")  # its `drawn_rows` have targets for the effect
    if is_causal and scoring is not None:
        raise ValueError("A causal forest is judged by its squared error: leave scoring out.")
    if not (is_classifier(model) or is_regressor(model) or is_survival or is_causal):
        raise TypeError(
            f"A {type(model).__name__} does not predict y itself, so its errors cannot be "
            "measured here. Use its feature_importances_, or partial dependence."
        )
    require_count(n_repeats, "n_repeats")
    if not (isinstance(confidence_level, Real) and 0 < float(confidence_level) < 1):
        raise ValueError(f"confidence_level must lie between 0 and 1, not {confidence_level!r}.")
    names, group_of_column = _grouped(fitted.schema, column_groups)
    training, sampling = model.drawn_rows(X, y)
    random = np.random.default_rng(random_state)
    seeds = random.integers(2**63, size=n_repeats)
    n_additive = getattr(model, "_n_additive_trees", 0)
    shuffler = Shuffler(fitted, training.source, sampling, seeds, n_threads, n_additive)
    if len(rows := shuffler.rows) < 2:
        raise ValueError("The trees left out fewer than two rows, so there is nothing to judge.")

    units = rows if sampling.groups is None else sampling.groups[rows]
    judged = fitted, training.y[rows], shuffler.plain(), np.unique(units, return_inverse=True)[1]
    weights = None if sampling.sample_weight is None else sampling.sample_weight[rows]
    if scoring is None:
        judge: Judge = (ByConcordance if is_survival else ByInfluence)(*judged, weights)
    else:
        judge = Scored(*judged, weights, scoring, random)
    importances, errors = np.zeros((len(names), n_repeats)), np.zeros(len(names))
    used = shuffler.used(group_of_column)
    with Progress(len(used), "columns", verbose) as progress:
        for group, shuffled in zip(used, shuffler.shuffled(group_of_column, used), strict=True):
            importances[group], errors[group] = judge.judge(shuffled)
            progress.advance(1)

    means, half = importances.mean(axis=1), margin(errors, judge.n_parts, confidence_level)
    table = pd.DataFrame(
        {
            "importance": means,
            "low": means - half,
            "high": means + half,
            "above_noise": means > half,
        },
        pd.Index(names, name="feature", tupleize_cols=False),
    )
    return Bunch(
        table=table.sort_values("importance", ascending=False, kind="stable"),
        measure=judge.measure,
        baseline=judge.baseline,
        confidence_level=confidence_level,
        feature_names=names,
        importances=importances,
        importances_mean=means,
        importances_std=importances.std(axis=1),
    )
