"""Fill missing cells with forests."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils._set_output import _get_output_config
from sklearn.utils.validation import check_is_fitted

from treeforge.data.cells import Coded, cells_of, is_text, to_list
from treeforge.data.column import UNSEEN, Column
from treeforge.data.containers import is_instance, open_table
from treeforge.data.filling import as_fillable, filled_table, native_kind
from treeforge.data.names import match_columns
from treeforge.data.schema import Schema
from treeforge.data.source import bind, encode_training
from treeforge.estimators.parameters import (
    RULES,
    check_values,
    integer,
    resolve_max_features,
    resolve_seed,
)
from treeforge.learn.imputing import Filler, Floats, Imputation, fill, has_classes
from treeforge.learn.recipe import Recipe
from treeforge.model.pickling import reduce_public
from treeforge.progress import warn_caller
from treeforge.threads import thread_count

_RULES = RULES | {"max_rows": (integer(2),), "min_samples_leaf": (integer(1),)}
_MAX_CHOICES = 10_000
_UNITS = {"datetime": ("RMSE in days", 86_400e6), "duration": ("RMSE in seconds", 1e6)}


def _rounding(column: Column, data: Any, values: Floats) -> tuple[Filler, dict[float, Any]]:
    """How a column's means are rounded; and for text and objects, the cell of each result."""
    kind, cells = native_kind(data), cells_of(data)
    is_coded = isinstance(cells, Coded)
    distinct = cells.distinct if is_coded else cells
    if kind in "fiub" or (column.is_coded and is_text(distinct)):
        return Filler((), is_whole=kind in "iu"), {}
    choices, rows = np.unique(values, return_index=True)
    kept = np.flatnonzero(np.isfinite(choices))
    if len(kept) > _MAX_CHOICES and not column.is_coded:
        kept = kept[np.linspace(0, len(kept) - 1, _MAX_CHOICES, dtype=int)]
    choices, rows = choices[kept], cells.codes[rows[kept]] if is_coded else rows[kept]
    spellings = zip(choices.tolist(), to_list(distinct.take(rows)), strict=True)
    return Filler((), choices=choices), dict(spellings) if kind == "O" else {}


def _decoded(
    column: Column, numbers: list[float], is_whole: bool, spellings: dict[float, Any], kind: str
) -> list[Any]:
    """Encoded values as cells for a column of this `native_kind`."""
    if spellings and (kind in "On" or (kind == "f" and not column.is_numeric)):
        return [spellings[number] for number in numbers]
    is_integer = column.kind == "number" and (is_whole or kind in "iu")
    return list(map(round if is_integer else column.decode_value, numbers))


def _as_asked(table: Any, library: str) -> Any:
    """scikit-learn's own conversion for `set_output` would lose the columns' types."""
    if library == "pandas" and hasattr(table, "to_pandas"):
        return table.to_pandas()
    if library == "polars" and is_instance(table, "pyarrow", "Table", "RecordBatch"):
        import polars

        return polars.from_arrow(table)
    return table


def _error_table(schema: Schema, errors: Floats) -> pd.DataFrame:
    measures, units = zip(
        *(
            ("share wrong", 1) if has_classes(column) else _UNITS.get(column.kind, ("RMSE", 1))
            for column in schema.columns
        ),
        strict=True,
    )
    error, baseline = errors.T / units
    index = pd.Index(schema.names, name="column", tupleize_cols=False)
    return pd.DataFrame({"measure": measures, "error": error, "baseline": baseline}, index)


class ForestImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fill missing numbers, text and dates, each from the rest of its row.

    Every column gets two random forests: one reads the other columns with their holes, and one
    reads them filled. A missing cell gets the mean of both, or their likeliest category.

    Parameters
    ----------
    n_estimators : int, default=50
        The trees in each of a column's two forests.
    max_features : int, float, "sqrt", "log2" or None, default=0.5
        How many columns a node tries; a float is a share. "sqrt" is quicker on a wide table.
    min_samples_leaf : int, default=1
        The fewest rows in a leaf. More makes the imputer smaller.
    max_rows : int, default=20_000
        The most rows that a column learns from, drawn from those in which it is known.
    categorical_features : "from_dtype" or list, default="from_dtype"
        Further columns to treat as categories, by name, by position or as a boolean mask.
    n_jobs : int, optional
        The number of threads. By default, all available cores.
    random_state : int, RandomState or None, default=0
        The seed.

    Attributes
    ----------
    oob_errors_ : DataFrame
        For each column, the out-of-bag `error` of filling its known cells, the `baseline` error
        of its mean or commonest category, and their `measure`.
    n_features_in_ : int
        The number of columns in the fit.
    feature_names_in_ : ndarray
        Their names, if they were a frame's and are all text.

    Examples
    --------
    >>> import pandas as pd
    >>> from treeforge import ForestImputer
    >>> pets = pd.DataFrame({"kind": ["cat", "dog"] * 20, "kg": [4.0, 30.0] * 20})
    >>> new = pd.DataFrame({"kind": [None, "cat"], "kg": [28.0, None]})
    >>> ForestImputer().fit(pets).transform(new)
      kind    kg
    0  dog  28.0
    1  cat   4.0
    """

    def __init__(
        self,
        n_estimators: int = 50,
        *,
        max_features: float | str | None = 0.5,
        min_samples_leaf: int = 1,
        max_rows: int = 20_000,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_estimators, self.max_features = n_estimators, max_features
        self.min_samples_leaf, self.max_rows = min_samples_leaf, max_rows
        self.categorical_features = categorical_features
        self.n_jobs, self.random_state = n_jobs, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn to fill every column, also those that are complete.

        Parameters
        ----------
        X : frame or array
            The table. A frame may hold text and dates.
        y : ignored
            So the target never leaks into the features.

        Returns
        -------
        self

        Examples
        --------
        >>> from treeforge import ForestImputer
        >>> ForestImputer().fit([[1, 5], [2, 5], [3, None]]).oob_errors_["error"]["x1"].item()
        0.0
        """
        check_values(vars(self), _RULES, type(self).__name__)
        X, n_threads = as_fillable(X), thread_count(self.n_jobs)
        schema, source = encode_training(X, self.categorical_features, n_threads=n_threads)
        cells, data = source.dense(), map(open_table(X).column, range(source.n_columns))
        blanks, spellings = zip(*map(_rounding, schema.columns, data, cells.T), strict=True)
        recipe = Recipe(
            "squared_error",
            missing="auto",
            min_samples_leaf=min(int(self.min_samples_leaf), source.n_rows),
            max_features=resolve_max_features(self.max_features, source.n_columns),
            in_ensemble=True,
        )
        seed = resolve_seed(self.random_state)
        imputation = Imputation(schema, cells, recipe, self.n_estimators, self.max_rows, seed)
        fillers, errors = zip(*imputation.fit(blanks, n_threads), strict=True)
        if empty := [
            name for name, own in zip(schema.names, fillers, strict=True) if not own.models
        ]:
            warn_caller(f"The columns {empty} have no values, so they stay empty.")
        self._fit = schema, fillers, spellings, np.array(errors)
        return self

    def transform(self, X: Any) -> Any:
        """A copy of `X` with its missing cells filled. Each row is filled on its own.

        Parameters
        ----------
        X : frame or array
            The columns of the fit. A frame's are matched by name.

        Returns
        -------
        frame or array
            Of the library and types of `X`, with the columns in the order of the fit.

        Examples
        --------
        >>> from treeforge import ForestImputer
        >>> ForestImputer().fit([[1, 10], [2, 20]] * 20).transform([[2, None]]).tolist()
        [[2, 20]]
        """
        (schema, fillers, spellings, _), X = self._fitted, as_fillable(X)
        table, owner = open_table(X), type(self).__name__
        positions = match_columns(schema, table, owner) or list(range(len(fillers)))
        if extra := [name for k, name in enumerate(table.names or ()) if k not in {*positions}]:
            raise ValueError(f"X has columns that {owner} was not fitted on: {extra[:5]}.")
        cells = bind(self._reading_schema(), X, owner).dense()
        holes = np.isnan(cells) & [bool(filler.models) for filler in fillers]
        is_ordered = [column.kind == "ordered" for column in schema.columns]
        cells = np.where((cells == UNSEEN) & is_ordered, np.nan, cells)
        filled = fill(fillers, cells, thread_count(self.n_jobs))

        def values_for(k: int, kind: str) -> list[Any]:
            numbers = filled[holes[:, k], k].tolist()
            return _decoded(schema.columns[k], numbers, fillers[k].is_whole, spellings[k], kind)

        library = _get_output_config("transform", self)["dense"]
        return _as_asked(filled_table(X, positions, holes, values_for), library)

    def _reading_schema(self) -> Schema:
        """An ordered column would read a new category as missing, and so have it replaced."""
        schema = self._fitted[0]
        columns = (
            replace(c, kind="category") if c.kind == "ordered" else c for c in schema.columns
        )
        return replace(schema, columns=tuple(columns))

    @property
    def _fitted(self) -> tuple[Schema, tuple[Filler, ...], tuple[dict[float, Any], ...], Floats]:
        check_is_fitted(self)
        return self._fit

    @property
    def oob_errors_(self) -> pd.DataFrame:
        """Each column's out-of-bag `error`, its `baseline` and their `measure`."""
        return _error_table(self._fitted[0], self._fitted[3])

    @property
    def n_features_in_(self) -> int:
        """The number of columns in the fit."""
        return len(self._fitted[0].columns)

    @property
    def feature_names_in_(self) -> Any:
        """The names of the columns, if they were a frame's and are all text."""
        schema = self._fitted[0]
        if not (schema.named and all(isinstance(name, str) for name in schema.names)):
            raise AttributeError("The columns of the fit had no names, or not all of them text.")
        return np.array(schema.names, object)

    def __sklearn_is_fitted__(self) -> bool:
        return "_fit" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __reduce__(self) -> Any:
        """A pickle names none of our classes but this and `Model`."""
        state = dict(vars(self))
        if "_fit" in state:
            schema, fillers, *rest = state["_fit"]
            state["_fit"] = schema.to_json(), list(map(tuple, fillers)), *rest
        return *reduce_public(self), state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if "_fit" in state:
            schema, fillers, spellings, errors = state["_fit"]
            self._fit = (
                Schema.from_json(schema),
                tuple(map(Filler._make, fillers)),
                spellings,
                errors,
            )
