"""Choose the kind of a column of text by its values, for training."""

from typing import Any

import pyarrow.compute as pc

from treeforge.data.files import dates, numbers
from treeforge.data.files.text import first_misfit, is_marker, matches, without_markers
from treeforge.data.quantities import refuse_quantities

_PATTERNS = {
    "boolean": "true|false",
    "datetime": dates.DATETIME,
    "duration": dates.DURATION,
    "number": numbers.ANY_NUMBER,
}
_SAMPLE_CELLS = 2_000
_FEW_STRAYS = 10
_MANY_CATEGORIES = 20


def guess_kind(name: str, cells: Any) -> str:
    """The kind that tidy text is meant to have; "code" for digits like 007, or else "text".

    A column that is mostly of one kind has that kind, so that its stray cells raise an error.
    """
    values = cells.drop_null()
    values = without_markers(values[:: max(1, len(values) // _SAMPLE_CELLS)]).drop_null()
    if len(values) < _MANY_CATEGORIES:
        values = without_markers(cells).drop_null()
    if not len(values):
        return "text"
    for kind, pattern in _PATTERNS.items():
        fits = matches(values, pattern)
        share = pc.mean(fits).as_py()
        n_fitting, n_strays = (len(values.filter(m).unique()) for m in (fits, pc.invert(fits)))
        if kind == "boolean":
            is_kind = share == 1 and first_misfit(without_markers(cells), pattern) is None
        elif n_strays <= _FEW_STRAYS:
            is_kind = share > 0.5 or n_fitting > 2 * n_strays
        else:
            is_kind = share > 0.9
        if is_kind:
            is_code = kind == "number" and pc.any(matches(cells, r"0\d+")).as_py()
            return "code" if is_code and first_misfit(values, r"[^.,]*") is None else kind
    refuse_quantities(name, cells.unique().drop_null().to_pylist(), quantity_remedy(name))
    return "text"


def quantity_remedy(name: str) -> str:
    """What the user of a file can do about numbers or dates that are stored as text."""
    return (
        f"Convert it to plain numbers or dates, or pass --categorical {name!r} or --drop {name!r}."
    )


def markers_in(cells: Any) -> set[str]:
    """The spellings of a missing value that occur in `cells`."""
    return set(cells.filter(is_marker(cells)).unique().to_pylist())


def text_markers(cells: Any, file_markers: set[str]) -> set[str]:
    """Which of the markers seen among a file's numbers and dates are markers in this text too.

    None are if the column leaves missing values empty, or holds two-letter codes, as countries are.
    """
    if not file_markers or cells.null_count:
        return set()
    distinct = cells.unique()
    found = markers_in(distinct) & file_markers
    others = without_markers(distinct).drop_null()
    is_codes = pc.all(pc.match_substring_regex(others, "^[A-Z]{2,4}$")).as_py()
    return found - {"NA"} if is_codes else found
