"""Permutation importance on the rows that each tree never drew (Breiman, 2001)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Bunch

from treeforge.data.source import Source
from treeforge.kernels.analysis.out_of_bag import Shuffling, add_shuffled_losses
from treeforge.kernels.predict.descent import LOW_HALF
from treeforge.model.fitted import Model, model_of
from treeforge.predict.predictor import Predictor, predictor_of
from treeforge.progress import Progress, Verbose
from treeforge.threads import ordered_map, thread_count


def _predictions(model: Model, predictor: Predictor) -> NDArray[np.float64]:
    """Each answer's class code or number for each output."""
    outputs, lowered = predictor.outputs, predictor.lowered
    n_classes = np.array(model.forest.n_classes)
    last_tree = lowered.words[2 * lowered.start[-2] : 2 * lowered.start[-1] : 2]
    last_answer = outputs.first_row[-1] + (last_tree.max() & LOW_HALF)  # leaves have the top words
    starts = outputs.row_start[: last_answer + 2]
    columns = outputs.column[: starts[-1]]
    output = np.repeat(np.arange(len(n_classes)), n_classes)[columns]
    first_column = np.cumsum(n_classes) - n_classes
    table = np.zeros((len(starts) - 1, len(n_classes)))
    table[np.repeat(np.arange(len(table)), np.diff(starts)), output] = (
        outputs.value[: starts[-1]] if model.classes is None else columns - first_column[output]
    )
    return table


def _table(source: Source) -> dict[str, NDArray[Any]]:
    if not source.is_sparse:
        row_start, columns = np.empty(0, np.int64), np.empty(0, np.int32)
        return {"cells": source.dense(), "row_start": row_start, "columns": columns}
    return {
        "cells": np.ascontiguousarray(source.matrix.data),
        "row_start": np.ascontiguousarray(source.matrix.indptr, np.int64),
        "columns": np.ascontiguousarray(source.matrix.indices, np.int32),
    }


def oob_permutation_importance(
    model: Any,
    X: Any,
    y: Any,
    *,
    n_repeats: int = 1,
    random_state: Any = 0,
    n_jobs: int | None = None,
    verbose: Verbose = "auto",
) -> Bunch:
    """How much worse a tree gets on its out-of-bag rows when one feature is shuffled among them.

    `model` is a forest or a bag of treeforge trees, and `X` and `y` are the rows it was fitted on,
    in the same order. The measure is the rise in the error rate or the mean squared error.

    The result has `importances`, with a row for each feature and a column for each tree that left
    out two rows or more; their `importances_mean` and `importances_std`; and `feature_names`.
    `n_jobs` defaults to the estimator's own.
    """
    n_jobs = getattr(model, "n_jobs", None) if n_jobs is None else n_jobs
    fitted = model_of(model)
    if not hasattr(model, "_own_training"):
        raise TypeError(
            f"A {type(model).__name__} has no out-of-bag rows; pass a forest or bagged trees."
        )
    if not isinstance(n_repeats, int | np.integer) or n_repeats < 1:
        raise ValueError(f"n_repeats must be an integer from 1, not {n_repeats!r}.")
    training, sampling = model._own_training(X, y)
    n_trees, n_features = len(fitted.forest), training.source.n_columns
    predictor = predictor_of(fitted) if fitted.classes is None else Predictor(fitted.forest, True)
    table = Shuffling(
        n_columns=n_features,
        n_outputs=fitted.n_outputs,
        is_classification=int(fitted.classes is not None),
        y=np.ascontiguousarray(training.y, np.float64),
        predictions=_predictions(fitted, predictor),
        first_answer=predictor.outputs.first_row,
        **_table(training.source),
    )
    seeds = np.random.default_rng(random_state).integers(2**63, size=n_trees)

    def measure(tree: int) -> NDArray[np.float64] | None:
        rows, generator = sampling.left_out(tree), np.random.default_rng(seeds[tree])
        if len(rows) < 2:
            return None
        increases = np.zeros(n_features)
        for _ in range(n_repeats):
            generator.shuffle(rows)
            shifts, unmarked = generator.integers(1, len(rows), n_features), np.full(n_features, -1)
            add_shuffled_losses(table, predictor.lowered, tree, rows, shifts, unmarked, increases)
        return increases / (len(rows) * n_repeats)

    columns = []
    with Progress(n_trees, "trees", verbose) as progress:
        for column in ordered_map(measure, range(n_trees), thread_count(n_jobs)):
            progress.advance(1)
            if column is not None:
                columns.append(column)
    if not columns:
        raise ValueError("No tree left out two rows or more, so there is nothing to shuffle.")
    importances = np.stack(columns, axis=1)
    return Bunch(
        importances_mean=importances.mean(axis=1),
        importances_std=importances.std(axis=1),
        importances=importances,
        feature_names=list(fitted.schema.names),
    )
