"""Numbers as people write them: 1,234.5 and 1.234,5 and 1 234,5 and $12 and 45% and (3)."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from treeforge.data.files.text import any_true, first, matches, misfit, without_markers

_SPACE = r"[ \x{a0}\x{202f}\x{2009}]"
_CURRENCY = rf"{_SPACE}?\p{{Sc}}{_SPACE}?"
_SIGN = "[-+−]"


def _pattern(decimal: str, thousands: str) -> str:
    group = rf"(?:[{thousands}'’]|{_SPACE})"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}})"
    digits = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)"
    amount = rf"(?:{_CURRENCY})?{digits}(?:{_CURRENCY})?"
    return (
        rf"{_SIGN}?(?:{amount}|{digits}e[-+]?\d+|{digits}{_SPACE}?%|inf|infinity)"
        rf"|{_CURRENCY}{_SIGN}{digits}|(?:{_CURRENCY})?\({amount}\)|{amount}-"
    )


PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
"""What a number looks like under each decimal mark."""
ANY_NUMBER = "|".join(PATTERNS.values())


def decimal_evidence(cells: Any) -> set[str]:
    """The decimal marks that some cell needs: 1.5 and 1,234,567 need ".", 1.234 needs neither."""
    cells = cells.filter(pc.match_substring_regex(cells, "[.,]"))
    point, comma = (matches(cells, PATTERNS[mark]) for mark in ".,")
    needs = {".": pc.and_not(point, comma), ",": pc.and_not(comma, point)}
    return {mark for mark, mask in needs.items() if any_true(mask)}


def parse_numbers(
    name: str, cells: Any, find_decimal: Callable[[], str | None], is_csv: bool
) -> Any:
    """Tidy text as float64, or as 64-bit integers if it is all plain integers.

    `find_decimal` gives the file's decimal mark, or None if nothing settles it; it may be slow, so
    it is asked only if a cell needs it. `is_csv` says that commas separate the fields, in which
    case 1.234 is a fraction unless the file shows otherwise.
    """
    has_point, has_comma = (any_true(pc.match_substring(cells, mark)) for mark in ".,")
    decimal = find_decimal() if has_point or has_comma else "."
    if decimal is None:
        if has_comma or not is_csv:
            refuse_ambiguous(name, cells)
        decimal = "."
    if decimal == "." and not has_comma:
        with suppress(pa.ArrowInvalid):  # the common case, at full speed
            return _cast(cells, has_point)
    cells = without_markers(cells)
    stray = first(cells, pc.invert(matches(cells, PATTERNS[decimal])))
    if stray is not None:
        if any_true(matches(pa.array([stray]), ANY_NUMBER)):
            raise ValueError(
                f"Column {name!r} holds {stray!r}, but the file's decimal mark is {decimal!r}. "
                f"Set --decimal, or pass --categorical {name!r} if it is no number."
            )
        raise misfit(name, stray, "a number")
    _refuse_mixed_currencies(name, cells)
    cells = pc.replace_substring(cells, "," if decimal == "." else ".", "")
    for pattern, replacement in (
        (rf"{_SPACE}|\p{{Sc}}|['’)]|^\+", ""),
        (",", "."),
        ("[−(]", "-"),
        ("^(.*)-$", r"-\1"),
        ("%", "e-2"),  # exact, where dividing by 100 would round twice
    ):
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return _cast(cells, False)


def _cast(cells: Any, has_point: bool) -> Any:
    numbers = cells.cast(pa.float64())  # first, since Arrow's integers admit 0x1F
    if not has_point:
        for kind in (pa.int64(), pa.uint64()):
            with suppress(pa.ArrowInvalid):
                return cells.cast(kind)
    return numbers


def _refuse_mixed_currencies(name: str, cells: Any) -> None:
    found = pc.struct_field(pc.extract_regex(cells, r"(?P<sign>\p{Sc})"), "sign")
    if len(signs := found.unique().drop_null().to_pylist()) > 1:
        raise ValueError(
            f"Column {name!r} holds amounts in both {signs[0]} and {signs[1]}. Convert them to one "
            "currency, or give the currency a column of its own."
        )


def refuse_ambiguous(name: str, cells: Any) -> None:
    """Raise for the first number with a point or a comma."""
    has_mark = pc.match_substring_regex(cells, "[.,]")
    value = first(cells, pc.and_(has_mark, matches(cells, ANY_NUMBER)))
    if value is not None:
        raise ValueError(
            f"Column {name!r} holds {value!r}, where the mark may be decimal or group thousands. "
            "Say which mark is decimal: --decimal . or --decimal ,"
        )
