"""Whether data to be scored looks like the data that a model was fitted on."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.blocks import FEWEST_JUDGED, Source
from treeforge.data.checks import DataCheck, Watch
from treeforge.data.describing import as_frame
from treeforge.data.shift import Shift
from treeforge.data.source import bind
from treeforge.model.fitted import Model, model_of
from treeforge.predict.shapes import used_features
from treeforge.progress import warn_caller

if TYPE_CHECKING:
    import pandas as pd

_SHARES = ["unseen", "training_unseen", "missing", "training_missing", "out_of_range", "shift"]
_HARMLESS_SHARE = 0.02  # of what the trees have learnt
_CHANCE_GAIN = 10  # times the node's impurity for each row: the best cut of noise gains about that
_FEWEST_TREES, _MOST_TREES, _EXAMINED_NODES = 3, 32, 1 << 20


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
        - `shift`: the population stability index. Under 0.1 is commonly read as stable, and over
          0.25 as a large move. NaN where the model lacks the training deciles.
        - `examples`: the commonest unseen values, or those farthest out of range.
        - `used`: whether any tree splits on the column.
        - `broken`: whether it matters to the model, and is so far off that `predict` warns.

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
    check, shift = DataCheck(fitted.schema), Shift(fitted.schema)
    shift.add(check.add(bind(fitted.schema, X, type(model).__name__)))
    records = check_records(fitted, check, shift)
    return as_frame(records, _SHARES).astype({"used": bool, "broken": bool})


def check_records(model: Model, check: DataCheck, shift: Shift) -> list[dict[str, Any]]:
    """The rows of `check_data` for all the batches that `check` and `shift` have counted."""
    used, broken = _used_columns(model).tolist(), _harmful(model, check.faults())
    return [
        record | {"shift": shift.index(at), "used": used[at], "broken": at in broken}
        for at, record in enumerate(check.records())
    ]


def broken_columns(model: Model, check: DataCheck) -> dict[Any, str]:
    """By name, a sentence on each column that matters to the model and has arrived broken."""
    return {model.schema.names[at]: fault for at, fault in _harmful(model, check.faults()).items()}


def _harmful(model: Model, faults: dict[int, str]) -> dict[int, str]:
    """The faults, less those of the least important columns while they hardly matter together."""
    faults = {at: fault for at, fault in faults.items() if _used_columns(model)[at]}
    if not faults:
        return faults
    if "influence" not in model.derived:
        model.derived["influence"] = _influence(model)
    shares = model.derived["influence"]
    rising = sorted(faults, key=lambda at: shares[at])
    harmless = set(rising[: np.count_nonzero(shares[rising].cumsum() < _HARMLESS_SHARE)])
    return {at: fault for at, fault in faults.items() if at not in harmless}


def _influence(model: Model) -> NDArray[np.float64]:
    """Each column's share of the impurity that splits remove beyond what chance would.

    Plain importances will not do: deep trees give a column of noise several per cent.
    """
    forest = model.forest
    n_trees = np.clip(
        _EXAMINED_NODES * len(forest) // forest.node_count, _FEWEST_TREES, _MOST_TREES
    )
    plain, clear = np.zeros((2, forest.n_features))
    for number in range(0, len(forest), -(-len(forest) // n_trees)):
        tree = model.tree(number)
        costs, splits = tree.weighted_n_node_samples * tree.impurity, ~tree.is_leaf
        gains = costs - np.bincount(tree.parent[1:], costs[1:], len(costs))
        by_chance = _CHANCE_GAIN * costs / np.maximum(tree.n_node_samples, 1)
        for total, own in (plain, gains), (clear, gains - by_chance):
            total += np.bincount(tree.feature[splits], own[splits].clip(min=0), len(total))
    # Where little rises above chance, as in a small table, the plain gains must tell.
    total = clear if clear.sum() > _HARMLESS_SHARE * plain.sum() else plain
    return total / (total.sum() or 1.0)


def warn_if_broken(model: Model, source: Source, warn: Callable[..., None] = warn_caller) -> None:
    """Give one warning for all broken columns of `source`, which has just been predicted."""
    if source.n_rows < FEWEST_JUDGED:
        return
    if (watch := model.derived.get("watch")) is None:
        watch = model.derived["watch"] = Watch(model.schema, _used_columns(model))
    if doubtful := watch.doubtful(source):
        check = DataCheck(model.schema.select(doubtful))
        check.add(source.select(doubtful))
        found = {doubtful[at]: fault for at, fault in check.faults().items()}
        if faults := list(_harmful(model, found).values()):
            more = f" Another {len(faults) - 5} columns are broken." if len(faults) > 5 else ""
            warn(
                f"{' '.join(faults[:5])}{more} The predictions may be poor; "
                "treeforge.explain.check_data(model, X) gives the details."
            )


def _used_columns(model: Model) -> NDArray[np.bool_]:
    if "used_columns" not in model.derived:
        model.derived["used_columns"] = used_features(model.forest)
    return model.derived["used_columns"]
