"""Each row's few strongest reasons, as a table that can be written beside its score."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treeforge.data.source import Source, bind
from treeforge.explain.arguments import require_count, target_position, threads_for
from treeforge.explain.shapley import Explainer
from treeforge.model.fitted import Model, model_of
from treeforge.predict.predictor import predictor_of
from treeforge.progress import Verbose

_STRENGTHS: dict[str, Any] = {"up": np.positive, "down": np.negative, "both": np.abs}


def _explained_outputs(model: Model, source: Source, target: Any, n_threads: int) -> NDArray[Any]:
    if target is not None:
        return np.full(source.n_rows, target_position(model, target))
    if model.n_outputs > 1:
        advice = "Choose one with target=." if model.classes is None else "Use shap_values."
        raise ValueError(f"Reasons explain one output; this model has {model.n_outputs}. {advice}")
    if model.classes is None:
        return np.zeros(source.n_rows, np.intp)
    return predictor_of(model).winners(source, n_threads)


def top_reasons(
    model: Any,
    X: Any,
    k: int = 3,
    *,
    target: Any = None,
    direction: str = "auto",
    n_jobs: int | None = None,
    verbose: Verbose = "auto",
) -> pd.DataFrame:
    """The `k` columns that argue most for each row's class, or move its value most, by SHAP.

    Unlike `shap_values`, it keeps only those `k` values for each row.

    Parameters
    ----------
    model : estimator
        A fitted treeforge tree or forest.
    X : frame, array or sparse matrix
        The rows to explain, as for `predict`.
    k : int, default=3
        The number of reasons for each row; no more are given than the model has columns.
    target : class label or int, optional
        The class, or output of a regressor, to explain. By default, each row's predicted class,
        by the decision threshold if there is one.
    direction : {"auto", "up", "down", "both"}, default="auto"
        Whether reasons raise what is explained, lower it, or do either. "auto" is "up" for a
        classifier, and "both" for a regressor.
    n_jobs : int, optional
        The number of threads, by default the estimator's own. The result does not depend on it.
    verbose : bool or "auto", default="auto"
        Whether to show progress; "auto" does so for long work on a terminal or in a notebook.

    Returns
    -------
    pandas.DataFrame
        With the index of `X`, and "reason_1", "shap_1", "reason_2" and so on: a column's name and
        its SHAP value, by falling size. Where a row has fewer reasons, the rest are missing, and 0.

    Examples
    --------
    >>> import pandas as pd
    >>> from treeforge import DecisionTreeRegressor
    >>> from treeforge.explain import top_reasons
    >>> X = pd.DataFrame({"rooms": [1, 2, 1, 2], "view": ["sea", "sea", "yard", "yard"]})
    >>> model = DecisionTreeRegressor().fit(X, [30, 40, 10, 20])
    >>> top_reasons(model, X[:1], k=2)
      reason_1  shap_1 reason_2  shap_2
    0     view    10.0    rooms    -5.0
    """
    fitted, n_threads = model_of(model), threads_for(model, n_jobs)
    require_count(k, "k")
    if direction not in ("auto", *_STRENGTHS):
        raise ValueError(f"direction must be 'auto', 'up', 'down' or 'both', not {direction!r}.")
    if direction == "auto":
        direction = "both" if fitted.classes is None else "up"
    source = bind(fitted.schema, X, type(model).__name__)
    outputs = _explained_outputs(fitted, source, target, n_threads)
    shape = (source.n_rows, min(k, source.n_columns))
    columns, effects = np.empty(shape, np.intp), np.empty(shape)

    def keep(rows: slice, values: NDArray[np.float64]) -> None:
        values = values[np.arange(len(values)), :, outputs[rows]]
        strengths = _STRENGTHS[direction](values)
        values = np.where(strengths > 0, values, 0.0)
        columns[rows] = np.argsort(-strengths, axis=1, kind="stable")[:, :k]
        effects[rows] = np.take_along_axis(values, columns[rows], axis=1)

    if "explainer" not in fitted.derived:  # a file is scored in many batches
        fitted.derived["explainer"] = Explainer(fitted)
    fitted.derived["explainer"].explain_blocks(source, keep, n_threads, verbose)
    columns[effects == 0] = -1
    names, table = pd.Series(map(str, fitted.schema.names)).array, {}
    for place in range(shape[1]):
        table[f"reason_{place + 1}"] = names.take(columns[:, place], allow_fill=True)
        table[f"shap_{place + 1}"] = effects[:, place]
    return pd.DataFrame(table, X.index if isinstance(X, pd.DataFrame) else None)
