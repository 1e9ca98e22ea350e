"""The grammar of numbers, dates and times written as text, one cell at a time.

Files, frames and single rows all read text by it. It needs nothing but the standard library.
"""

import re
from dataclasses import dataclass
from datetime import date, datetime
from functools import lru_cache

from treeforge.data.scalars import family, whole_microseconds
from treeforge.data.spelling import untypeset

DATE_ORDERS = ("dmy", "mdy", "ymd")
DAY_NANOSECONDS = 86_400 * 10**9
_LONGEST = 64
_EPOCH_DAY = date(1970, 1, 1).toordinal()


@dataclass(frozen=True)
class Notation:
    """How a column's text is read. Where `decimal` or `date_order` is None, each cell must show it.

    `unit` is the currency or unit beside its numbers. With `counts_minutes`, 12:30 is twelve and a
    half minutes. `example` is a training cell, if the column reached the fit as text.
    """

    decimal: str | None = None
    date_order: str | None = None
    unit: str | None = None
    counts_minutes: bool = False
    example: str | None = None

    def __post_init__(self) -> None:
        if (
            self.decimal not in (None, ".", ",")
            or self.date_order not in (None, *DATE_ORDERS)
            or not isinstance(self.counts_minutes, bool)
            or not all(isinstance(text, str | None) for text in (self.unit, self.example))
        ):
            raise ValueError(f"no text is read by {self}")


class UnreadableText(ValueError):
    """A cell that is not what its column holds, or can be read in two ways.

    `cause` is "stray", "decimal", "date_order" or "other"; files and frames have their own advice
    for each. Whoever knows the `column` sets it.
    """

    column: object = None

    def __init__(self, text: str, reason: str, cause: str = "other") -> None:
        super().__init__(text, reason, cause)
        self.text, self.reason, self.cause, self.advice = text, reason, cause, ""

    def __str__(self) -> str:
        problem = f"Column {self.column!r} holds {self.text[:_LONGEST]!r}, {self.reason}."
        return f"{problem} {self.advice}".replace(" \n", "\n").strip()


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.ASCII | re.IGNORECASE)


CURRENCY = _pattern(
    "[a-z]{0,2}[$¢-¥֏؋৳฿៛\u20a0-\u20c0﷼＄￠￡￥￦]"
    "|(?:usd|eur|gbp|chf|jpy|cny|cad|aud|inr|brl|sek|nok|dkk|pln)(?= |$)"
)
MEASURE = _pattern(
    "[kcm]?m[2²3³]?|[km]?g|lbs?|oz|ft|in|mi|sq ?ft|m?l|cc|h|hrs?|mins?|m?s|secs?|k|bn|[kmgt]b"
    "|hp|kwh?|mph|km/h|°[cf]?|(?:year|yr|month|week|day|hour|minute|second|mile)s?"
)
"""Units that may touch their number. Any other word needs a space, or 1982FAIL would be 1982."""


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    group = f"[{thousands}' ]"
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    return _pattern(
        rf"([-+(]?)(?:({CURRENCY.pattern}) ?)?([-+(]?)"
        rf"((?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+|inf|infinity)(e[-+]?\d+)?"
        rf"(?: ?(%|{CURRENCY.pattern}|{MEASURE.pattern})| ([a-z][a-z/]{{0,11}}))?([-)]?)"
    )


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_DIGITS_ONLY = {
    ".": str.maketrans("", "", ",' "),
    ",": str.maketrans(",", ".", ".' "),
}
_SIGNS = {"": "", "+": "", "-": "-", "()": "-"}


def _amount(text: str, decimal: str) -> tuple[str, str | None] | None:
    """The number as Python spells it, and its unit; None if `text` is no number by this mark."""
    match = _NUMBERS[decimal].fullmatch(text)
    if not match:
        return None
    first, before, second, digits, exponent, after, word, last = match.groups("")
    sign, unit = _SIGNS.get(first + second + last), (before or after or word).lower()
    if sign is None or (before and (after or word)) or (exponent and unit):
        return None
    if digits[0] in "iI" and (unit or exponent):
        return None
    if unit == "%":  # as an exponent, since dividing by 100 would round twice
        exponent, unit = "e-2", ""
    singular = unit.removesuffix("s") if len(unit) > 2 else unit
    return sign + digits.translate(_DIGITS_ONLY[decimal]) + exponent, singular or None


def amounts(text: str) -> dict[str, tuple[str, str | None]]:
    """The number and unit that `text` spells, by each decimal mark under which it is a number."""
    text = untypeset(text)
    found = {mark: amount for mark in ".," if (amount := _amount(text, mark))}
    if len(found) == 2 and "," in text and text.lstrip("-(").startswith(("$", "£")):
        del found[","]  # $1,234
    return found


def read_number(text: str, notation: Notation) -> str:
    """A number such as 1.234,5 or $12 or 45% or (3), as `float` reads it."""
    amount = _amount(untypeset(text), notation.decimal) if notation.decimal else None
    if amount is None:
        found = amounts(text)
        if not found:
            raise UnreadableText(text, "which is not a number", "stray")
        if notation.decimal:
            raise UnreadableText(text, f"but the decimal mark is {notation.decimal!r}", "decimal")
        amount = found.get(".") or found[","]
        # 1.234 is a fraction, as pandas reads it, but prices are not written as 1.234 €.
        is_price = amount[1] and CURRENCY.fullmatch(amount[1]) and not text[-1].isdigit()
        if len(set(found.values())) > 1 and ("," in text or is_price):
            raise unclear_mark(text)
    number, unit = amount
    if unit and unit != notation.unit:
        if notation.unit:
            raise UnreadableText(text, f"but its other amounts are in {notation.unit}")
        if not CURRENCY.fullmatch(unit):
            raise UnreadableText(text, "which has a unit that its other numbers lack")
    return number


def unclear_mark(text: str) -> UnreadableText:
    """The error for a number such as 1,234."""
    return UnreadableText(text, "where the mark may be decimal or group thousands", "decimal")


_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_MONTH_OF = {name[:n]: k for k, name in enumerate(_MONTHS, 1) for n in (3, 9)} | {"sept": 9}
_MONTH = rf"(?P<m>{'|'.join(_MONTH_OF)})\.?"
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_YEAR, _RECENT_YEAR = r"(?P<y>\d{4}|\d\d)", r"(?P<y>(?:1[6-9]|2[01])\d\d)"
_DATES = [
    _pattern(form)
    for form in (
        r"(?P<y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)",
        rf"(?P<y>\d{{4}})[-/ ]{_MONTH}[-/ ]{_DAY}",
        rf"{_WEEKDAY}{_DAY}[-/. ]*{_MONTH}[-/, ]*{_YEAR}",
        rf"{_WEEKDAY}{_MONTH}[- ]*{_DAY}[-, ]+{_YEAR}",
        # Months, quarters and weeks count as their first day.
        rf"{_RECENT_YEAR}(?:-|[- ]?m)(?P<m>0[1-9]|1[0-2])",
        rf"{_RECENT_YEAR}[- ]?(?:{_MONTH}|q(?P<quarter>[1-4])|w(?P<week>[0-5]\d))",
        rf"(?:{_MONTH},?|q(?P<quarter>[1-4]))[- ]?{_RECENT_YEAR}",
    )
]
_UNORDERED_DATE = _pattern(
    _WEEKDAY + r"(\d\d?[-/.] ?\d\d?[-/.] ?\d{4}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d)"
)
_MONTH_AND_NUMBER = _pattern(rf"{_MONTH}-\d\d")
_MOMENT = _pattern(
    r"(.*?)(?:(?:T|,? +)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?(?:([ap])\.?m\.?)?"
    r" ?(Z|UTC|GMT|[-+]\d\d(?::?\d\d)?|[a-z]{2,4}T)?)?"
)
_DURATION = _pattern(
    r"(?:(-?\d+) days?,? ?)?(?:([-+]?)(\d+):(\d\d)(?::(\d\d))?(?:[.,](\d+))? ?(?:([ap])\.?m\.?)?)?"
)
_NANOSECOND_DIGITS = _pattern(r"[.,]\d{7}")


def _date_part(text: str) -> str:
    match = _MOMENT.fullmatch(untypeset(text)) if len(text) <= _LONGEST else None
    return match[1] if match else ""


def is_datetime(text: str) -> bool:
    """Whether `text` has the form of a date, with or without a time."""
    day = _date_part(text)
    return any(form.fullmatch(day) for form in (*_DATES, _UNORDERED_DATE, _MONTH_AND_NUMBER))


def is_duration(text: str) -> bool:
    """Whether `text` has the form of a duration or a time of day."""
    return bool(text and _DURATION.fullmatch(untypeset(text)))


def possible_orders(text: str) -> set[str]:
    """The orders of day, month and year that a date allows: 31/01/2024 allows only "dmy"."""
    match = _UNORDERED_DATE.fullmatch(_date_part(text))
    return set(_by_order(match[1]) if match else DATE_ORDERS)


def _by_order(text: str) -> dict[str, dict[str, str]]:
    numbers = re.findall(r"\d+", text)
    readings = {order: dict(zip(order, numbers, strict=True)) for order in DATE_ORDERS}
    return {
        order: parts
        for order, parts in readings.items()
        if len(parts["y"]) > 1 and 0 < int(parts["m"]) <= 12 and 0 < int(parts["d"]) <= 31
    }


@lru_cache(maxsize=1 << 14)
def _read_day(text: str, order: str | None) -> int | None:
    """Days since 1970; None if `text` is no date."""
    if match := _UNORDERED_DATE.fullmatch(text):
        readings = _by_order(match[1])
        if order and readings and order not in readings:
            raise UnreadableText(text, f"which is not a date in the order {order}", "date_order")
        days = {_day(parts) for own, parts in readings.items() if order in (None, own)}
        if len(days) > 1:
            reason = "where the order of day, month and year is unclear"
            raise UnreadableText(text, reason, "date_order")
        return days.pop() if days else None
    if _MONTH_AND_NUMBER.fullmatch(text):
        raise UnreadableText(text, "where the number may be a day or a year")
    match = next(filter(None, (form.fullmatch(text) for form in _DATES)), None)
    return _day(match.groupdict("")) if match else None


def _day(parts: dict[str, str]) -> int | None:
    year = int(parts["y"])
    if len(parts["y"]) == 2:  # from 1969 to 2068, as in POSIX
        year += 1900 if year >= 69 else 2000
    try:
        if parts.get("week"):
            return date.fromisocalendar(year, int(parts["week"]), 1).toordinal() - _EPOCH_DAY
        if parts.get("quarter"):
            month = 3 * int(parts["quarter"]) - 2
        else:
            month = _MONTH_OF.get(parts["m"].lower()) or int(parts["m"])
        return date(year, month, int(parts.get("d", 1))).toordinal() - _EPOCH_DAY
    except ValueError:
        return None


def _clock(hours: str, minutes: str, seconds: str, fraction: str, half: str) -> int | None:
    """Nanoseconds since midnight; None if no clock shows this."""
    hour, minute, second = int(hours or 0), int(minutes or 0), int(seconds or 0)
    if minute > 59 or second > 59 or (half and hour > 12):
        return None
    if half:
        hour = hour % 12 + 12 * (half in "pP")
    return (hour * 3600 + minute * 60 + second) * 10**9 + int(fraction[:9].ljust(9, "0"))


def read_datetime(text: str, notation: Notation) -> tuple[int, str]:
    """Nanoseconds since 1970, and whether it is a "date", a "datetime" or a "zoned datetime"."""
    plain = untypeset(text)
    if not _NANOSECOND_DIGITS.search(plain):
        try:
            moment = datetime.fromisoformat(plain)
            return whole_microseconds(moment) * 1000, family(moment) if len(plain) > 10 else "date"
        except (OverflowError, ValueError):
            pass
    if len(plain) <= _LONGEST and (match := _MOMENT.fullmatch(plain)):
        written_day, hours, minutes, seconds, fraction, half, zone = match.groups("")
        day = _read_day(written_day, notation.date_order)
        clock = _clock(hours, minutes, seconds, fraction, half)
        if day is not None and clock is not None and clock < DAY_NANOSECONDS:
            sort = "zoned datetime" if zone else "datetime" if hours else "date"
            return day * DAY_NANOSECONDS + clock - _offset(text, zone), sort
    if re.fullmatch(r"[2-6]\d{4}([.,]\d+)?", plain):
        reason = "a spreadsheet's number for a date. Format the column as dates, and save it again"
        raise UnreadableText(text, f"which looks like {reason}")
    raise UnreadableText(text, "which is not a date", "stray")


def _offset(text: str, zone: str) -> int:
    if zone.upper() in ("", "Z", "UTC", "GMT"):
        return 0
    if zone[0] not in "+-":
        raise UnreadableText(text, "whose zone is an abbreviation, not an offset such as -05:00")
    minutes = int(zone[1:3]) * 60 + int(zone[3:].lstrip(":") or 0)
    return minutes * 60 * 10**9 * (-1 if zone[0] == "-" else 1)


def read_duration(text: str, notation: Notation) -> tuple[int, str]:
    """The nanoseconds in "1 days 02:00:00" or "1:15 PM", and whether it can be a "time" of day."""
    plain = untypeset(text)
    if 0 < len(plain) <= _LONGEST and (match := _DURATION.fullmatch(plain)):
        days, sign, hours, minutes, seconds, fraction, half = match.groups("")
        if not (seconds or half or days) and (fraction or notation.counts_minutes):
            hours, minutes, seconds = *map(str, divmod(int(hours), 60)), minutes
        clock = _clock(hours, minutes, seconds, fraction, half)
        if clock is not None:
            is_time = clock < DAY_NANOSECONDS and not (days or sign or notation.counts_minutes)
            length = int(days or 0) * DAY_NANOSECONDS + (-clock if sign == "-" else clock)
            return length, "time" if is_time else "duration"
    raise UnreadableText(text, "which is not a time or a duration such as 02:30:00", "stray")
