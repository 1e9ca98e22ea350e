"""Columns of text that hold numbers, dates or times: recognise them, and read them whole.

`notation` has the grammar. Arrow's casts read its commonest forms at full speed.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treeforge.data.notation import (
    CURRENCY,
    DATE_ORDERS,
    DAY_NANOSECONDS,
    MEASURE,
    Notation,
    UnreadableText,
    amounts,
    is_datetime,
    is_duration,
    possible_orders,
    read_datetime,
    read_duration,
    read_number,
)
from treeforge.data.spelling import MISSING_MARKERS

MANY_VALUES = 20
"""Up to so many distinct values, a column can be learned as categories whatever they mean."""
UNORDERED_DATE = r"(?:[a-z]+,? )?\d\d?[-/.] ?\d\d?[-/.] ?\d\d.*"
_FEW_STRAYS = 10
_SAMPLE_CELLS = 2_000
_MARKERS = pa.array(MISSING_MARKERS)
_CODE = r"[a-z]+\d[\d.]*[a-z]*|\d+[a-z]+\d*|\d{4,}-\d+"
_ISO_TYPES = [pa.date32()] + [
    pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")
]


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


def blank(cells: Any, where: Any) -> Any:
    """`cells` with nulls where the mask holds."""
    return pc.if_else(where, pa.scalar(None, cells.type), cells) if any_true(where) else cells


def tidy(cells: Any, na_values: tuple[str, ...] = ()) -> Any:
    """Cells without surrounding space, and null if empty or in `na_values`."""
    cells = pc.utf8_trim_whitespace(cells)
    is_missing = pc.is_in(cells, pa.array(["", *na_values])) if na_values else pc.equal(cells, "")
    return blank(cells, is_missing)


def is_marker(cells: Any) -> Any:
    """Which cells are in `MISSING_MARKERS`, in any case."""
    return pc.is_in(pc.utf8_lower(cells), _MARKERS)


def without_markers(cells: Any) -> Any:
    """`cells` with nulls in place of `MISSING_MARKERS`."""
    return blank(cells, is_marker(cells))


def _matching(cells: Any, pattern: str) -> Iterator[str]:
    """The values that match. It goes by slices, as most callers stop early."""
    for part in (cells[:_SAMPLE_CELLS], cells[_SAMPLE_CELLS:]):
        for value in part.filter(matches(part, pattern)).unique():
            yield value.as_py()


def guess_kind(cells: Any) -> str:
    """What tidy text is meant as: "number", "datetime", "duration", "code" (as 007) or "text".

    A column that is mostly of one kind has that kind, so that its stray cells raise an error.
    """
    values = cells.drop_null()
    sample = without_markers(values[:: max(1, len(values) // _SAMPLE_CELLS)]).drop_null()
    if len(sample) < MANY_VALUES:
        sample = without_markers(values).drop_null()
    if not any_true(matches(sample, r".*\d.*|-?inf")):
        return "text"
    if _cast_numbers(sample) is None:
        counts = Counter(sample.to_pylist())
        if _are_mostly(counts, is_datetime):
            return "text" if _are_seasons(counts) else "datetime"
        if _are_mostly(counts, is_duration) and any(":" in text for text in counts):
            return "duration"
        if all(text.endswith("-") for text in counts):  # open ranges, as in 50-, 55-, 60-
            return "text"
        if not (_are_mostly(counts, _is_amount) or _are_measures(counts)):
            return "text"
    return "code" if _are_codes(values, sample) else "number"


def _are_mostly(counts: Mapping[str, int], fits: Callable[[str], bool]) -> bool:
    n_rows, n_strays, n_stray_rows = sum(counts.values()), 0, 0
    for text, count in counts.items():
        if not fits(text):
            n_strays, n_stray_rows = n_strays + 1, n_stray_rows + count
            if n_strays > _FEW_STRAYS and 10 * n_stray_rows >= n_rows:
                return False
    return 2 * n_stray_rows < n_rows or len(counts) > 3 * n_strays


def _unit(text: str) -> str | None:
    return next((unit for _, unit in amounts(text).values()), None)


def _is_amount(text: str) -> bool:
    """Whether it is a bare number, a percentage or a sum of money."""
    return any(not unit or CURRENCY.fullmatch(unit) for _, unit in amounts(text).values())


def _are_measures(counts: Mapping[str, int]) -> bool:
    """Many numbers with one word behind them, or with well-known units."""
    if len(counts) <= MANY_VALUES or not _are_mostly(counts, lambda text: bool(amounts(text))):
        return False
    units = set(filter(None, map(_unit, counts)))
    return len(units) == 1 or all(map(MEASURE.fullmatch, units))


def _are_seasons(texts: Iterable[str]) -> bool:
    """2008-09, 2009-10 and 2010-11 are no months."""
    found = [re.fullmatch(r"\d\d(\d\d)-(\d\d)", text) for text in texts]
    return all(match and (int(match[1]) + 1) % 100 == int(match[2]) for match in found)


def _are_codes(cells: Any, sample: Any) -> bool:
    """Whether numbers stand among values such as 007, 136A or V45.1."""
    are_whole = first_misfit(sample, r"[^.,]*") is None
    if are_whole and any_true(matches(cells, r"0\d+")):
        return True
    codes = (text for text in _matching(cells, _CODE) if not amounts(text))
    return any(are_whole or text[0].isalpha() for text in codes)


def _possible_list(cells: Any) -> str | None:
    """A cell such as 4,6, if each with a comma may be a rising pair of the column's whole numbers.

    Fractions give themselves away: they outnumber the whole numbers, are halves, or fall, as 7,2.
    """
    if not any_true(pc.match_substring(cells, ",")):
        return None
    if not _all_match(cells := without_markers(cells), r"\d{1,9}(?:,[1-9]\d?)?"):
        return None
    texts = cells.drop_null().unique().to_pylist()
    wholes = {int(text) for text in texts if "," not in text}
    pairs = {text: [*map(int, text.split(","))] for text in texts if "," in text}
    are_rising = all(low < high <= 2 * max(wholes, default=0) for low, high in pairs.values())
    are_halves = all(high == 5 for _, high in pairs.values())
    are_among = len(pairs) < len(wholes) or all(map(wholes.issuperset, pairs.values()))
    return next(iter(pairs)) if are_rising and are_among and not are_halves else None


def find_decimal(columns: Iterable[Any]) -> str | None:
    """The first decimal mark that a cell needs: 1.5 and 1,234,567 need ".", 1.234 needs neither."""
    for cells in columns:
        for part in (cells[:_SAMPLE_CELLS], cells[_SAMPLE_CELLS:]):
            telling = part.filter(pc.invert(matches(part, r"-?[1-9]\d?\d?[.,]\d{3}")))
            for text in _matching(telling, ".*[.,].*"):
                if len(found := amounts(text)) == 1:
                    if "," in found and _possible_list(cells):
                        break
                    return next(iter(found))
    return None


def find_date_order(columns: Iterable[Any], remembered: str | None = None) -> str | None:
    """The one order that the dates allow. Failing that, the one that custom and memory suggest."""
    orders, has_dots = set(DATE_ORDERS), False
    for cells in columns:
        days = pc.replace_substring_regex(cells, r"[T, ]+\d\d?:.*", "")
        for text in _matching(days, UNORDERED_DATE):
            orders = orders & possible_orders(text) or orders
            if len(orders) == 1:
                return orders.pop()
            has_dots = has_dots or bool(re.fullmatch(r"\d+\. ?\d+\. ?\d{4}", text))
    if has_dots:  # 01.02.2024 is day first wherever it is written so
        return "dmy" if remembered in (None, "dmy") else None
    return remembered


def learn(cells: Any, kind: str, notation: Notation) -> tuple[Any, Notation]:
    """A training column as a typed array, and `notation` with what is the column's own."""
    if kind == "number":
        if (values := cast_plain(cells, kind, notation)) is not None:
            return values, notation
        if not notation.decimal and (cell := _possible_list(cells)):
            raise UnreadableText(cell, "which may be a fraction or a list", "decimal")
        notation = replace(notation, unit=first_unit(cells))
        is_measure = notation.unit and not CURRENCY.fullmatch(notation.unit)
        if is_measure and any_true(matches(cells, r"[-+]?[\d.,]*[1-9][\d.,]*")):
            notation = replace(notation, unit=None)  # so that 5k among 900 is refused
    elif kind == "duration":
        notation = replace(notation, counts_minutes=_counts_minutes(cells))
    values = parse(cells, kind, notation)
    if kind == "datetime":
        _refuse_split_century(cells, values)
    return values, notation


def first_unit(cells: Any) -> str | None:
    """The first currency or unit beside a number."""
    return next(filter(None, map(_unit, _matching(cells, r".*[^-+\d.,e %].*"))), None)


def _counts_minutes(cells: Any) -> bool:
    """Whether times of two parts are minutes and seconds, as 3:59.4 and 45:10 show."""
    short = first(cells, matches(cells, r"\d+:\d\d"))
    if any_true(matches(cells, r"\d+:\d\d[.,]\d+|(?:2[5-9]|[3-9]\d|\d{3,}):\d\d")):
        return True
    if short and any_true(matches(cells, r"\d+:\d\d:[\d.,]+")):
        raise UnreadableText(short, "which may be hours and minutes, or minutes and seconds")
    return False


def _refuse_split_century(cells: Any, values: Any) -> None:
    """Births in "67" and "70" would be read as 2067 and 1970, which turns their order round."""
    ends = pc.min_max(values)
    if ends["min"].is_valid:
        # Through NumPy, since Arrow's `year` needs a zone database, which Windows lacks.
        both = pa.array([ends["min"], ends["max"]]).to_numpy(zero_copy_only=False)
        earliest, latest = (both.astype("M8[Y]").astype(np.int64) + 1970).tolist()
        cell = first(cells, pc.equal(values, ends["max"])) or ""
        if earliest < 1980 and 2050 <= latest <= 2068 and str(latest) not in cell:
            reason = f"which may be in {latest - 100} or {latest}. Write years with four digits"
            raise UnreadableText(cell, reason)


def cast_plain(cells: Any, kind: str, notation: Notation) -> Any:
    """Text as a typed array if all of it has one of the commonest forms; else None."""
    if kind == "datetime":
        values = _first_cast(cells, _ISO_TYPES)
        if values is None and notation.date_order in ("dmy", "mdy"):
            if not _all_match(cells, r"\d\d?[-/.]\d\d?[-/.]\d{4}(?: \d\d?(?::\d\d){1,2})?"):
                return None
            padded = pc.replace_substring_regex(cells, r"\b(\d)([-/.:])", r"0\1\2")
            iso = r"\3-\2-\1" if notation.date_order == "dmy" else r"\3-\1-\2"
            cells = pc.replace_substring_regex(padded, r"^(\d\d).(\d\d).(\d{4})", iso)
            values = _first_cast(cells, _ISO_TYPES)
        return values
    if kind != "number":
        return None
    decimal, thousands = (",", ".") if notation.decimal == "," else (".", ",")
    if decimal == "." and (values := _cast_numbers(cells)) is not None:
        return values
    sign = notation.unit if notation.unit in ("$", "£", "€") else ""
    whole = rf"\d+|[1-9]\d?\d?(?:[{thousands}]\d{{3}})+" if notation.decimal else r"\d+"
    if not _all_match(cells, rf"-?(?:{re.escape(sign)})?(?:{whole})(?:[{decimal}]\d+)?"):
        return None
    for old, new in (sign, ""), (thousands, ""), (decimal, "."):
        cells = pc.replace_substring(cells, old, new) if old else cells
    return _cast_numbers(cells)


def _all_match(cells: Any, pattern: str) -> bool:
    return all(first_misfit(part, pattern) is None for part in (cells[:8], cells))


def _first_cast(cells: Any, types: Iterable[pa.DataType]) -> Any:
    for kind in types:
        with suppress(pa.ArrowInvalid):
            cells[:8].cast(kind)  # a failing cast is slow, so try a few cells first
            return cells.cast(kind)
    return None


def _cast_numbers(cells: Any) -> Any:
    numbers = _first_cast(cells, [pa.float64()])  # first, since Arrow's integers admit 0x1F
    if numbers is None or any_true(pc.match_substring(cells, ".")):
        return numbers
    integers = _first_cast(cells, [pa.int64(), pa.uint64()])
    return numbers if integers is None else integers


def parse(cells: Any, kind: str, notation: Notation) -> Any:
    """Tidy text as 64-bit integers or floats, as dates or timestamps, or as times or durations."""
    values = cast_plain(cells, kind, notation)
    if values is None:
        cells = without_markers(cells)
        values = cast_plain(cells, kind, notation)
    if values is not None:
        return values
    coded = pc.dictionary_encode(cells)
    texts = coded.dictionary.to_pylist()
    if kind == "number":
        values = _cast_numbers(pa.array([read_number(t, notation) for t in texts], pa.string()))
    else:
        read = read_datetime if kind == "datetime" else read_duration
        values = _times(texts, [read(text, notation) for text in texts])
    return values.take(coded.indices)


def _times(texts: list[str], readings: list[tuple[int, str]]) -> Any:
    """Nanoseconds, each with its sort, as an array of the one type that holds them all."""
    ticks = [nanoseconds for nanoseconds, _ in readings]
    text_of = {sort: text for text, (_, sort) in zip(texts, readings, strict=True)}
    zoned = text_of.pop("zoned datetime", None)
    if zoned and text_of:
        reason = f"which has no time zone, while {zoned!r} has one"
        raise UnreadableText(text_of.popitem()[1], reason)
    if set(text_of) == {"date"}:
        return pa.array([tick // DAY_NANOSECONDS for tick in ticks], pa.date32())
    unit = "ns" if any(tick % 1000 for tick in ticks) else "us"
    if zoned or "datetime" in text_of:
        kind = pa.timestamp(unit, "UTC" if zoned else None)
    else:
        kind = pa.time64(unit) if (set(text_of), unit) == ({"time"}, "us") else pa.duration(unit)
    try:
        return pa.array(ticks if unit == "ns" else [tick // 1000 for tick in ticks], kind)
    except OverflowError:
        farthest = texts[ticks.index(max(ticks, key=abs))]
        raise UnreadableText(farthest, "which is out of range") from None


def _is_meant_as_categories(cells: Any) -> bool:
    """Whether a frame's text is postcodes, or numbers made text on purpose, as by `astype(str)`.

    `cells` are its distinct values, as written.
    """
    if first_misfit(cells, r"\d*") is None:
        widths = set(pc.utf8_length(cells).unique().to_pylist())
        return 0 not in widths or (len(widths) == 2 and max(widths) >= 4)  # postcodes and ""
    if any_true(matches(cells, r"0\d+")) or first_misfit(cells, r"\d{3} \d{3}") is None:
        return True
    return len(cells) <= MANY_VALUES and _cast_numbers(cells) is not None


def learn_typed_text(
    columns: Mapping[Any, Any], given: Notation
) -> dict[Any, tuple[Any, Notation]]:
    """Read the quantities in columns whose type is text, as a frame's or a Parquet file's.

    `columns` has the distinct values of each. A column that does not show its decimal mark or
    date order has the `given` one, or else the one on which the others agree. One of few values
    that cannot be read is left out, to be categories.
    """
    texts = {name: tidy(cells) for name, cells in columns.items()}
    kinds = {name: guess_kind(cells) for name, cells in texts.items()}
    names = [
        name
        for name, kind in kinds.items()
        if kind not in ("text", "code") and not _is_meant_as_categories(columns[name])
    ]
    marks = {name: find_decimal([texts[name]]) for name in names if kinds[name] == "number"}
    orders = {name: find_date_order([texts[name]]) for name in names if kinds[name] == "datetime"}
    found = {}
    for name in names:
        cells = texts[name]
        notation = Notation(
            _choice(name, marks, given.decimal),
            _choice(name, orders, given.date_order),
            example=first(cells, matches(cells, r".*\d.*")),
        )
        try:
            found[name] = learn(cells, kinds[name], notation)
        except UnreadableText as error:
            error.column = name
            if len(without_markers(cells).drop_null()) > MANY_VALUES:
                raise
    return found


def _choice(name: Any, shown: dict[Any, str | None], given: str | None) -> str | None:
    if name not in shown:
        return None
    others = set(filter(None, shown.values()))
    return shown[name] or given or (others.pop() if len(others) == 1 else None)
