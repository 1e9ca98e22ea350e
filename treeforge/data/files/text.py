"""Small helpers over Arrow arrays of text."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from treeforge.data.spelling import MISSING_MARKERS, untypeset

_MARKERS = pa.array(MISSING_MARKERS)


class Block(NamedTuple):
    """Rows as a file holds them, the share of it read so far, and the rows skipped so far."""

    table: pa.Table
    progress: float
    n_skipped: int = 0


def skipped_note(n_skipped: int) -> list[str]:
    """What to tell the user of rows that were skipped, if any were."""
    return [f"Skipped {n_skipped:,} row(s), empty or above the table."] if n_skipped else []


def blank(cells: Any, where: Any) -> Any:
    """`cells` with nulls where the mask holds."""
    return pc.if_else(where, pa.scalar(None, cells.type), cells) if any_true(where) else cells


def tidy(cells: Any, na_values: tuple[str, ...]) -> Any:
    """Cells without surrounding space, and null if empty or in `na_values`."""
    cells = pc.utf8_trim_whitespace(cells)
    is_missing = pc.is_in(cells, pa.array(["", *na_values])) if na_values else pc.equal(cells, "")
    return blank(cells, is_missing)


def respelled(written: Any, tidied: Any) -> Any:
    """`tidied` text, with each value in the commonest of its `written` spellings.

    Spellings differ only in typography and outer space. Other readers hand the model "WD " as it
    is written, so it keeps its space, unless most of the column has some: that is layout.
    """
    is_ascii = pc.all(pc.string_is_ascii(tidied), min_count=0).as_py()
    if is_ascii and not any_true(pc.not_equal(written, tidied)):
        return tidied
    counts = pc.value_counts(written.filter(pc.is_valid(tidied))).to_pylist()
    counts.sort(key=lambda c: (c["counts"], c["values"] == untypeset(c["values"]), c["values"]))
    commonest = {untypeset(count["values"]): count["values"] for count in counts}
    if 2 * sum(text != text.strip() for text in commonest.values()) >= len(commonest):
        commonest = {key: text.strip() for key, text in commonest.items()}
    return map_distinct(tidied, lambda text: commonest[untypeset(text)], tidied.type)


def is_marker(cells: Any) -> Any:
    """Which cells are in `MISSING_MARKERS`, in any case."""
    return pc.is_in(pc.utf8_lower(cells), _MARKERS)


def without_markers(cells: Any) -> Any:
    """`cells` with nulls in place of `MISSING_MARKERS`."""
    return blank(cells, is_marker(cells))


def matches(cells: Any, pattern: str) -> Any:
    """Which cells match `pattern` from end to end, in any case; null for nulls."""
    return pc.match_substring_regex(cells, f"(?i)^(?:{pattern})$")


def any_true(mask: Any) -> bool:
    """Whether a boolean array holds a true."""
    return bool(pc.any(mask).as_py())


def first(cells: Any, where: Any) -> str | None:
    """The first cell where the mask holds, if there is one."""
    return cells.filter(where)[0].as_py() if any_true(where) else None


def first_misfit(cells: Any, pattern: str) -> str | None:
    """The first cell that does not match `pattern`, if there is one."""
    return first(cells, pc.invert(matches(cells, pattern)))


def map_distinct(cells: Any, convert: Callable[[str], Any], result_type: Any = None) -> Any:
    """Apply a Python function once to each distinct value."""
    encoded = pc.dictionary_encode(cells)
    results = [convert(value) for value in encoded.dictionary.to_pylist()]
    return pa.array(results, result_type).take(encoded.indices)


def misfit(name: str, value: Any, expected: str, remedy: str = "") -> ValueError:
    """The error for a cell that does not belong in its column."""
    return ValueError(
        f"Column {name!r} holds {value[:60]!r}, which is not {expected}. If it means missing, pass "
        f"--na-values {value[:60]!r}{remedy}."
    )
