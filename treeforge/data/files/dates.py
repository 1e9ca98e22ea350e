"""Dates, times and durations as people write them."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from treeforge.data.files.text import (
    any_true,
    first,
    first_misfit,
    map_distinct,
    matches,
    misfit,
    without_markers,
)

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DAY_OR_MONTH_FIRST = r"\d\d?[-/.] ?\d\d?[-/.] ?\d{4}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d"
_DATE = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|{_DAY_OR_MONTH_FIRST}"
    rf"|{_WEEKDAY}(?:{_DAY}[-/. ]*{_MONTH}[-/., ]*|{_MONTH}[-. ]*{_DAY}[-, ]+)(?:\d{{4}}|\d\d)"
)
_TIME = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)"
    r"[ \x{202f}]?(?P<half>[ap]m)? ?(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?"
)
DATETIME = f"(?:{_DATE}){_TIME}"
DURATION = r"-?\d+ days?,?(?: \+?\d+:\d\d:\d\d(?:\.\d+)?)?|-?\d+:\d\d:\d\d(?:\.\d+)?"
_ISO_TYPES = [pa.date32()] + [
    pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")
]


def order_evidence(cells: Any) -> set[str]:
    """The orders that some cell needs: 31/01/2024 needs "dmy"."""
    over_12 = r"(?:1[3-9]|2\d|3[01])"
    needs = {
        "dmy": rf"{over_12}[-/.] ?\d\d?[-/.] ?\d{{4}}\b.*",
        "mdy": rf"\d\d?[-/.] ?{over_12}[-/.] ?\d{{4}}\b.*",
    }
    return {order for order, pattern in needs.items() if any_true(matches(cells, pattern))}


def customary_order(cells: Any) -> set[str]:
    """The order that the cells suggest: with dots, as in 01.02.2024, the day comes first."""
    return {"dmy"} if any_true(matches(cells, r"\d\d?\. ?\d\d?\. ?\d{4}\b.*")) else set()


def parse_datetimes(name: str, cells: Any, find_order: Callable[[], str | None]) -> Any:
    """Tidy text as dates or timestamps. `find_order` is asked only if a cell needs it."""
    cells = without_markers(cells)
    parsed = _cast_iso(cells)
    if parsed is not None:
        return parsed
    pattern = rf"(?P<date>{_DATE}|\d{{8}}){_TIME}"
    stray = first_misfit(cells, pattern)
    if stray is not None:
        if re.fullmatch(r"[2-6]\d{4}([.,]\d+)?", stray):
            raise ValueError(
                f"Column {name!r} holds {stray!r}, which looks like a spreadsheet's number for a "
                "date. Format the column as dates, and save it again."
            )
        raise misfit(name, stray, "a date")
    parts = pc.extract_regex(cells, f"(?i)^{pattern}$")
    day, hour, rest, half, zone = (part.cast(pa.string()) for part in parts.flatten())
    days = map_distinct(day, lambda text: _parse_date(name, text, find_order), pa.date32())
    if not any_true(pc.not_equal(hour, "")):
        return days
    has_zone = pc.not_equal(zone, "")
    if any_true(has_zone) and any_true(pc.invert(has_zone)):
        raise ValueError(
            f"Column {name!r} mixes times with a zone, as in {first(cells, has_zone)!r}, and "
            f"without, as in {first(cells, pc.invert(has_zone))!r}."
        )
    hours = map_distinct(pc.binary_join_element_wise(hour, half, ""), _hour_of_day, pa.string())
    zone = pc.replace_substring_regex(zone, "(?i)utc|gmt|z", "Z")
    rest = pc.replace_substring(rest, ",", ".")
    iso = pc.binary_join_element_wise(days.cast(pa.string()), hours, rest, zone, "")
    parsed = _cast_iso(iso)
    if parsed is None:
        while len(iso) > 1:  # Arrow does not say which cell it refused
            middle = len(iso) // 2
            bad = slice(middle) if _cast_iso(iso[:middle]) is None else slice(middle, None)
            iso, cells = iso[bad], cells[bad]
        raise misfit(name, cells[0].as_py() or "", "a date and time")
    return parsed


def refuse_split_century(name: str, cells: Any, values: Any) -> None:
    """Births in "67" and "70" would be read as 2067 and 1970, which turns their order round."""
    ends = pc.min_max(values)
    if ends["min"].is_valid and pc.year(ends["min"]).as_py() < 1980:
        latest = pc.year(ends["max"]).as_py()
        cell = first(cells, pc.equal(values, ends["max"])) or ""
        if 2050 <= latest <= 2068 and str(latest) not in cell:
            raise ValueError(
                f"Column {name!r} holds {cell!r}, which may be in {latest - 100} or {latest}. "
                "Save the file with four-digit years."
            )


def parse_durations(name: str, cells: Any) -> Any:
    """Tidy text such as "1 days 02:00:00" or "02:30:00" as durations."""
    cells = without_markers(cells)
    stray = first_misfit(cells, DURATION)
    if stray is not None:
        raise misfit(name, stray, "a duration such as 02:30:00")
    try:
        return pa.array(pd.to_timedelta(cells.to_pylist()).as_unit("ns"))
    except (OverflowError, ValueError) as error:
        raise ValueError(f"Column {name!r} holds a duration out of range: {error}") from None


def _cast_iso(cells: Any) -> Any:
    for kind in _ISO_TYPES:
        with suppress(pa.ArrowInvalid):
            cells[:8].cast(kind)  # a failing cast is slow, so try a few cells first
            return cells.cast(kind)
    return None


def _hour_of_day(text: str) -> str:
    half = text[-2:].lower()
    if half in ("am", "pm"):
        return f"T{int(text[:-2]) % 12 + 12 * (half == 'pm'):02}"
    return f"T{int(text or 0):02}"


def _parse_date(name: str, text: str, find_order: Callable[[], str | None]) -> date:
    order = None
    if re.fullmatch(_DAY_OR_MONTH_FIRST, text):
        order = find_order()
        if order is None:
            raise ValueError(
                f"Column {name!r} holds {text!r}, where the order of day, month and year is "
                "unclear. Pass --date-order dmy, mdy or ymd."
            )
    elif text[:4].isdigit():
        order = "ymd"
    try:
        if order is None:  # the month is a word
            return _PARSER.parse(text, dayfirst=True).date()
        numbers = [text[:4], text[4:6], text[6:]] if text.isdigit() else re.findall(r"\d+", text)
        year, month, day = (numbers[order.index(part)] for part in "ymd")
        return date(_full_year(int(year)) if len(year) <= 2 else int(year), int(month), int(day))
    except ValueError:
        expected = f"a date in the order {order}" if order else "a date"
        raise misfit(name, text, expected, "; else set --date-order" if order else "") from None


def _full_year(year: int) -> int:
    """Two-digit years run from 1969 to 2068, as in POSIX."""
    return year if year > 99 else year + (1900 if year >= 69 else 2000)


class _FixedCentury(parser.parserinfo):
    """dateutil's own century moves with today's date; a model must read a file alike for good."""

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        return year if century_specified else _full_year(year)


_PARSER = parser.parser(_FixedCentury())
