"""SHAP values as the `shap` package's plots take them. Importing this module imports shap."""

from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import shap

from treeforge.data.schema import Column
from treeforge.explain.grids import Floats

if TYPE_CHECKING:
    from treeforge.explain.shapley import ShapValues

_DAY = 86_400e6  # in microseconds
_EPOCH_YEAR, _YEAR_DAYS = 1970, 365.2425
_EPOCH = np.datetime64("1970-01-01")


class _Years(np.ndarray):
    """Dates as numbers of years. shap plots only floats; by this type they get an axis of dates."""


@cache
def _register_years() -> None:
    from matplotlib import dates, ticker, units

    def as_days(years: Any) -> Any:
        return (np.asarray(years) - _EPOCH_YEAR) * _YEAR_DAYS + dates.date2num(_EPOCH)

    class Ticks(ticker.Locator):
        def __call__(self) -> Any:
            first, last = dates.num2date(as_days(sorted(self.axis.get_view_interval())))  # type: ignore[union-attr]
            days = dates.AutoDateLocator(minticks=3, maxticks=7).tick_values(first, last)
            return _EPOCH_YEAR + (days - dates.date2num(_EPOCH)) / _YEAR_DAYS

    class Labels(dates.ConciseDateFormatter):
        def format_ticks(self, values: Any) -> list[str]:
            return super().format_ticks(np.round(as_days(values) * 86_400) / 86_400)

    class Converter(units.ConversionInterface):
        @staticmethod
        def axisinfo(unit: Any, axis: Any) -> Any:
            return units.AxisInfo(majloc=Ticks(), majfmt=Labels(dates.AutoDateLocator()))

    units.registry[_Years] = Converter()


class _DatedExplanation(shap.Explanation):
    date_names: frozenset[str] = frozenset()

    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        if isinstance(part, shap.Explanation):
            part.__class__ = _DatedExplanation  # shap's copies are of its own class
            part.date_names, name = self.date_names, part.feature_names
            if isinstance(name, str) and name in self.date_names and np.ndim(part.data) == 1:
                with suppress(ImportError):  # shap works without Matplotlib
                    _register_years()
                part.data = part.data.view(_Years)
        return part


def _displayed(column: Column, number: float, has_times: bool) -> Any:
    """shap gives each text a tick of its own, so dates must not be text."""
    value = column.decode_value(number)
    if column.kind in ("datetime", "duration"):
        if value is None:
            return np.nan
        return value.date() if not has_times and hasattr(value, "date") else value
    if value is None:
        return "missing" if np.isnan(number) else "unseen"
    return str(value)


def _display_column(column: Column, cells: Floats) -> Any:
    numbers, inverse = np.unique(cells, return_inverse=True)
    has_times = bool(column.time_zone) or bool((numbers[np.isfinite(numbers)] % _DAY).any())
    return np.array([_displayed(column, number, has_times) for number in numbers], object)[inverse]


def as_explanation(result: "ShapValues") -> shap.Explanation:
    """See `ShapValues.to_explanation`."""
    data, shown, date_names = result.data.copy(), result.data.astype(object), set()
    for position, column in enumerate(result.schema.columns):
        cells = result.data[:, position]
        if column.kind != "number":
            shown[:, position] = _display_column(column, cells)
        if column.kind == "duration":
            data[:, position] = cells / _DAY
        elif column.kind == "datetime":
            data[:, position] = _EPOCH_YEAR + cells / _DAY / _YEAR_DAYS
            date_names.add(str(column.name))
    explanation = (_DatedExplanation if date_names else shap.Explanation)(
        result.values,
        result.base_values,
        data,
        display_data=shown,
        feature_names=result.feature_names,
        output_names=result.output_names,
    )
    if date_names:
        explanation.date_names = frozenset(date_names)
    return explanation
