"""Check and encode a survival target: for each row a time, and whether its event was seen then."""

import re
from typing import Any

import numpy as np

from treeforge.data.containers import as_array, is_frame, open_table
from treeforge.data.targets import encode_numbers

_FORMS = "a frame or a structured array with two columns, time and event"


def _columns(y: Any) -> list[tuple[Any, Any]]:
    if is_frame(y):
        table = open_table(y)
        return [(name, table.column(position)) for position, name in enumerate(table.names or ())]
    if (y := as_array(y, "y")).dtype.names:
        return [(name, y[name]) for name in y.dtype.names]
    return list(enumerate(y.T)) if y.ndim == 2 else []


def _numbers(name: Any, cells: Any, n_rows: int | None) -> np.ndarray:
    try:
        return encode_numbers(cells, n_rows)[:, 0]
    except ValueError as error:
        reason = str(error).removesuffix(" To predict labels, use a classifier.")
        raise ValueError(f"Column {name!r} of the survival target: {reason}") from None


def encode_survival(y: Any, n_rows: int | None = None, is_ordered: bool = False) -> np.ndarray:
    """A C-ordered float64 array of time and event. Unless `is_ordered`, either may come first."""
    columns = _columns(y)
    if len(columns) != 2:
        raise ValueError(f"A survival forest needs y as {_FORMS}.")
    names, values = [name for name, _ in columns], [_numbers(*pair, n_rows) for pair in columns]
    strays = [own[(own != 0) & (own != 1)] for own in values]
    events = [at for at in range(is_ordered, 2) if not len(strays[at])]
    if not events:
        at = 1 if is_ordered else int(np.argmin([len(np.unique(own)) for own in values]))
        raise ValueError(
            f"The events must be True or 1, and the censored rows False or 0, but column "
            f"{names[at]!r} holds {strays[at][0]:g}. Compare it with the code of your event."
        )
    if len(events) == 2:
        events = [at for at in events if np.asarray(columns[at][1]).dtype == bool]
    if len(events) != 1:
        raise ValueError(
            f"Columns {names[0]!r} and {names[1]!r} of y both hold only 0 and 1, so it is unclear "
            "which is the event. Make the event boolean, and the time a number."
        )
    event, time = events[0], 1 - events[0]
    if re.fullmatch(r"(is.?)?(right.?)?(censored|alive|survived)", str(names[event]).lower()):
        raise ValueError(
            f"Column {names[event]!r} would be read as True where the event happened, but its name "
            "says the opposite. Negate it if need be, and call it 'event'."
        )
    if values[time][row := int(values[time].argmin())] < 0:
        raise ValueError(
            f"Times cannot be negative, but column {names[time]!r} has {values[time][row]:g} in "
            f"row {row}."
        )
    return np.column_stack([values[time], values[event]])
