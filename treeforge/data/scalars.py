"""Single values: what counts as missing, their plain Python form, and their JSON form.

pandas' scalars are recognised by type name, so that scoring a row never imports pandas.
"""

import math
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from typing import Any
from uuid import UUID

import numpy as np

EPOCH = datetime(1970, 1, 1)
EPOCH_UTC = EPOCH.replace(tzinfo=UTC)
EXACT_INTEGERS = 2**53
"""Up to here, float64 tells all integers apart."""
NUMBER_TYPES = (float, int, np.floating, np.integer, np.bool_, Decimal, Fraction)
_MICROSECOND = timedelta(microseconds=1)
_MISSING_TYPES = frozenset({"NoneType", "NAType", "NaTType", "MaskedConstant"})
_TICKS_PER_MICROSECOND = {"ns": 10**3, "ps": 10**6, "fs": 10**9, "as": 10**12}
_FAMILIES = {
    str: "text",
    bool: "number",
    int: "number",
    float: "number",
    Decimal: "number",
    Fraction: "number",
    date: "datetime",
    datetime: "datetime",
    timedelta: "duration",
    time: "time",
    bytes: "bytes",
    UUID: "uuid",
}


def is_missing(value: Any) -> bool:
    """Whether `value` is None, NaN, NaT, pandas' NA or a masked cell."""
    if isinstance(value, (float, np.floating, np.datetime64, np.timedelta64)):
        return bool(value != value)
    if isinstance(value, Decimal):
        return value.is_nan()
    return type(value).__name__ in _MISSING_TYPES


def plain(value: Any) -> Any:
    """The built-in Python form of a scalar; None if missing. Intervals and periods become text."""
    if is_missing(value):
        return None
    if type(value) in _FAMILIES:
        return value
    if isinstance(value, (complex, np.complexfloating)):
        raise ValueError(f"Complex data not supported, got {value!r}")
    if isinstance(value, (np.datetime64, np.timedelta64)):
        if np.datetime_data(value.dtype)[0] in _TICKS_PER_MICROSECOND:
            return value.astype(f"{value.dtype.kind}8[us]").item()
        return value.item()
    if isinstance(value, np.floating):
        return float(value)
    if isinstance(value, np.generic):
        return plain(value.item())
    if isinstance(value, Enum):
        return plain(value.value)
    if isinstance(value, tuple):
        return tuple(plain(part) for part in value)
    name = type(value).__name__
    if name == "Timestamp":
        return value.to_pydatetime(warn=False)
    if name == "Timedelta":
        return value.to_pytimedelta()
    if name in ("Interval", "Period"):
        return str(value)
    for base in (str, int, float):
        if isinstance(value, base):
            return base(value)
    raise TypeError(f"argument must be a string, a date or a number, not {name!r}")


def family(value: Any) -> str:
    """The sort of a plain value, such as "text" or "number". Values of one sort compare."""
    if is_zoned(value):
        return "zoned datetime"
    return _FAMILIES.get(type(value), "tuple")


def is_zoned(value: Any) -> bool:
    """Whether `value` is a datetime with a time zone."""
    return isinstance(value, datetime) and value.tzinfo is not None


def is_period(value: Any) -> bool:
    """Whether `value` is a pandas `Period`."""
    return type(value).__name__ == "Period"


def match_key(value: Any) -> Any:
    """What a plain value is looked up by: a date is its midnight, a zoned time its instant."""
    if type(value) is date:
        return datetime(value.year, value.month, value.day)
    return value.astimezone(UTC) if is_zoned(value) else value


def sort_key(value: Any) -> tuple[str, Any]:
    """A total order over plain values of any mix of types."""
    sort = family(value)
    return sort, repr(value) if sort in ("tuple", "time") else match_key(value)


def ticks_to_microseconds(values: Any) -> Any:
    """Microseconds, as float64, of a datetime64 or timedelta64 array. NaT becomes NaN."""
    unit, step = np.datetime_data(values.dtype)
    if unit in ("Y", "M") and values.dtype.kind == "m":
        raise ValueError("durations in months or years have no fixed length")
    if unit in ("Y", "M", "generic") or step != 1:
        unit = "D" if unit in ("Y", "M", "generic") else unit
        values = values.astype(f"{values.dtype.kind}8[{unit}]")
    ticks = values.astype(np.int64)
    if unit in _TICKS_PER_MICROSECOND:
        # Whole microseconds first, so that an instant rounds alike from every unit.
        per_microsecond = _TICKS_PER_MICROSECOND[unit]
        whole = ticks // per_microsecond
        result = whole + (ticks - whole * per_microsecond) / per_microsecond
    else:
        result = ticks * (np.timedelta64(1, unit) / np.timedelta64(1, "us"))  # type: ignore[call-overload]
    result[np.isnat(values)] = np.nan
    return result


def to_microseconds(value: Any) -> float:
    """Microseconds of a duration, of a time since midnight, or of a date since the epoch."""
    if isinstance(value, time):
        value = datetime.combine(EPOCH, value)
    if hasattr(value, "asm8"):  # pandas' scalars carry nanoseconds
        value = value.asm8
    if isinstance(value, np.generic):
        return float(ticks_to_microseconds(np.array([value]))[0])
    return float(whole_microseconds(value))


def whole_microseconds(value: Any) -> int:
    """`to_microseconds` of a plain duration or date, without the rounding of a float."""
    if not isinstance(value, timedelta):
        value = match_key(value) - (EPOCH_UTC if is_zoned(value) else EPOCH)
    return value // _MICROSECOND


def _parse_fraction(text: str) -> Fraction:
    """Read "1/3" or "2" only: `Fraction(text)` would spend minutes on expanding "1e99999999"."""
    return Fraction(*map(int, text.split("/")))


_CODECS: dict[str, tuple[Callable[[Any], str], Callable[[Any], Any]]] = {
    "float": (repr, float),
    "Decimal": (str, Decimal),
    "Fraction": (str, _parse_fraction),
    "UUID": (str, UUID),
    "bytes": (bytes.hex, bytes.fromhex),
    "date": (date.isoformat, date.fromisoformat),
    "datetime": (datetime.isoformat, datetime.fromisoformat),
    "time": (time.isoformat, time.fromisoformat),
    "timedelta": (lambda value: str(value // _MICROSECOND), lambda text: int(text) * _MICROSECOND),
}


def scalar_to_json(value: Any) -> Any:
    """A scalar as strict JSON data: itself where JSON has its type, else `{type: text}`."""
    value = plain(value)
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, tuple):
        return [scalar_to_json(part) for part in value]
    name = type(value).__name__
    return {name: _CODECS[name][0](value)}


def scalar_from_json(data: Any) -> Any:
    """The inverse of `scalar_to_json`. Raises ValueError on anything else."""
    if data is None or isinstance(data, (str, int, float)):
        return data
    if isinstance(data, list):
        return tuple(scalar_from_json(part) for part in data)
    try:
        ((name, text),) = data.items()
        return _CODECS[name][1](text.strip())
    except (ArithmeticError, AttributeError, KeyError, TypeError, ValueError):
        raise ValueError(f"not a stored value: {data!r}") from None
