"""Whether data to be scored looks like the data that a model was fitted on."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.blocks import FEWEST_JUDGED, Source
from treeforge.data.checks import DataCheck, doubtful_columns, watched_columns
from treeforge.data.describing import as_frame
from treeforge.data.source import bind
from treeforge.model.fitted import Model, model_of
from treeforge.predict.shapes import used_features

if TYPE_CHECKING:
    import pandas as pd

_SHARES = ["unseen", "training_unseen", "missing", "training_missing", "out_of_range"]


def check_data(model: Any, X: Any) -> "pd.DataFrame":
    """Compare each column of `X` with what a model remembers of its training data.

    Parameters
    ----------
    model : fitted estimator
        A treeforge tree or ensemble of trees.
    X : table
        Rows in any form that `predict` takes.

    Returns
    -------
    pandas.DataFrame
        A row for each column of the model. Shares are of all rows, and NaN where the model does
        not remember its training data.

        - `unseen`: the share whose category the model does not know.
        - `training_unseen`: the share of training rows whose category no other row had, which is
          what to expect of new rows from the same source.
        - `missing`, `training_missing`: the share of missing values.
        - `out_of_range`: the share below the lowest training value or above the highest.
        - `examples`: the commonest unseen values, or those farthest out of range.
        - `used`: whether any tree splits on the column.
        - `broken`: whether it is used, and is so far off that `predict` warns.

    Examples
    --------
    >>> import pandas as pd
    >>> from treeforge import DecisionTreeClassifier
    >>> from treeforge.explain import check_data
    >>> X = pd.DataFrame({"plan": ["basic", "pro"] * 2, "age": [30, 40, 50, 60]})
    >>> model = DecisionTreeClassifier().fit(X, [0, 1, 0, 1])
    >>> new = pd.DataFrame({"plan": ["PRO", "team"], "age": [None, 95]})
    >>> check_data(model, new)[["unseen", "missing", "out_of_range", "examples"]]
    ... # doctest: +NORMALIZE_WHITESPACE
            unseen  missing  out_of_range examples
    column
    plan       0.5      0.0           0.0   [team]
    age        0.0      0.5           0.5   [95.0]
    """
    fitted = model_of(model)
    check = DataCheck(fitted.schema)
    check.add(bind(fitted.schema, X, type(model).__name__))
    return as_frame(check_records(fitted, check), _SHARES).astype({"used": bool, "broken": bool})


def check_records(model: Model, check: DataCheck) -> list[dict[str, Any]]:
    """The rows of `check_data` for all the batches that `check` has counted."""
    used, faults = _used_columns(model).tolist(), check.faults()
    return [
        record | {"used": used[position], "broken": used[position] and position in faults}
        for position, record in enumerate(check.records())
    ]


def broken_columns(model: Model, check: DataCheck) -> dict[Any, str]:
    """By name, a sentence on each column that the model uses and that has arrived broken."""
    faults = check.faults().items()
    return {model.schema.names[at]: fault for at, fault in faults if _used_columns(model)[at]}


def warn_if_broken(
    model: Model, source: Source, stacklevel: int = 3, warn: Callable[..., None] = warnings.warn
) -> None:
    """Give one warning for all broken columns of `source`, which has just been predicted."""
    if source.n_rows < FEWEST_JUDGED:
        return
    watched = model.derived.get("watched_columns")
    if watched is None:
        watched = watched_columns(model.schema, _used_columns(model))
        model.derived["watched_columns"] = watched
    if watched and (doubtful := doubtful_columns(model.schema, source, watched)):
        check = DataCheck(model.schema.select(doubtful))
        check.add(source.select(doubtful))
        if faults := list(check.faults().values()):
            more = f" Another {len(faults) - 5} columns are broken." if len(faults) > 5 else ""
            warn(
                f"{' '.join(faults[:5])}{more} The predictions may be poor; "
                "treeforge.explain.check_data(model, X) gives the details.",
                stacklevel=stacklevel,
            )


def _used_columns(model: Model) -> NDArray[np.bool_]:
    if "used_columns" not in model.derived:
        model.derived["used_columns"] = used_features(model.forest)
    return model.derived["used_columns"]
