"""The other forms that a value takes on its way through pandas, a file or JSON."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, time
from decimal import Decimal
from typing import Any

import numpy as np

from treeforge.data.scalars import EXACT_INTEGERS, is_period

_END = r"(-?(?:inf|\d+(?:\.\d+)?))"
_INTERVAL = re.compile(rf"([(\[]){_END}, {_END}([)\]])")


def as_datetime(value: Any) -> Any:
    """ISO text as its datetime, and a period as its start. All else stays as it is."""
    if isinstance(value, str):
        text = value.strip()
        with suppress(ValueError):
            return datetime.fromisoformat(f"{text}-01" if text[4:-2] == "-" else text)
    return value.start_time if is_period(value) else value


def as_time(value: Any) -> Any:
    """ISO text as its time of day. All else stays as it is."""
    if isinstance(value, str) and ":" in value:
        with suppress(ValueError):
            return time.fromisoformat(value.strip())
    return value


def with_float32_forms(numbers: list[float]) -> list[float]:
    """`numbers`, and what float32 makes of them, unless that is just another whole number."""
    with np.errstate(over="ignore"):
        narrow = np.array(numbers, np.float32).tolist()
    return numbers + [
        rounded
        for number, rounded in zip(numbers, narrow, strict=True)
        if 0 < abs(rounded - number) < abs(number) and (number % 1 or abs(number) > EXACT_INTEGERS)
    ]


def interval_spellings(text: str) -> Iterator[str]:
    """A bin of `pd.cut` is "(0, 18]", or "(0.0, 18.0]" once a missing value stands beside it."""
    if match := _INTERVAL.fullmatch(text):
        opening, low, high, closing = match.groups()
        yield f"{opening}{float(low)}, {float(high)}{closing}"
        yield f"{opening}{low.removesuffix('.0')}, {high.removesuffix('.0')}{closing}"


def float_aliases(categories: Sequence[Any]) -> dict[float, float]:
    """The code of each float that stands for a category: 0.1 for its float32 or its Decimal."""
    codes = [k for k, value in enumerate(categories) if isinstance(value, float | Decimal)]
    wide = np.array([categories[code] for code in codes], np.float64)
    with np.errstate(over="ignore"):
        narrow = wide.astype(np.float32)
    printed = narrow.astype(str).astype(np.float64)
    were_narrow = bool((narrow == wide).all())
    aliases = {}
    for code, *forms in zip(codes, wide.tolist(), narrow.tolist(), printed.tolist(), strict=True):
        value = forms[0]
        # A whole number that float32 rounds may be another identifier.
        is_safe = value in forms[1:] and (were_narrow or not value.is_integer())
        aliases.update(dict.fromkeys(forms if is_safe else [value], float(code)))
    return aliases
