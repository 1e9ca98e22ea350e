"""The one rule that keeps numbers and dates, written as text, from becoming categories.

A column is refused if nearly all of its many distinct values are dates or times, or are one
number each with the same few units around it. Codes differ from quantities by being nothing but
digits, by leading zeros, by a fixed width, or by letters in front.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

from treeforge.data.column import Column
from treeforge.data.spelling import MISSING_MARKERS, fold

_MANY_VALUES = 20  # up to here, each value has rows enough to be learned as a category
_FEW_VALUES = 5  # the same, for bare numbers that only a missing marker keeps from being numbers
_FEW_ODD = 10
_SAMPLE_VALUES = 300
_MOST_UNITS = 4
_CODE_WIDTH = 4
_PADDED_SHARE = 0.02
_LONGEST = 64
_NO_VALUE = frozenset({"", ".", "..", "-", "--", *MISSING_MARKERS})

_DIGITS = (
    r"\d{1,3}(?:[, ']\d{2,3})*[, ']\d{3}(?:\.\d+)?|\d{1,3}(?:[. ']\d{3})+(?:,\d+)?"
    r"|\d+(?:[.,]\d*)?|[.,]\d+"
)
_AMOUNT = re.compile(rf"[-+(<>~]?(\D{{0,5}}?)((?:{_DIGITS})(?:e[-+]?\d+)?)(\D{{0,12}}[23]?)")
_DAY, _MONTH, _YEAR = r"(?:[0-2]?\d|3[01])", r"(?:0?[1-9]|1[0-2])", r"(?:1[6-9]|2[01])\d\d"
_MONTH_NAME = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DATE = (
    rf"{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}|{_DAY}[-/.]{_DAY}[-/.]{_YEAR}|{_DAY}/{_DAY}/\d\d"
    rf"|(?:{_DAY}[- ]?{_MONTH_NAME}|{_MONTH_NAME}(?: +{_DAY})?),?[- ]?(?:{_YEAR}|\d\d)"
)
_PERIOD = rf"{_YEAR}(?:-0[1-9]|-1[0-2]|[- ]?(?:q[1-4]|w[0-5]\d|{_MONTH_NAME}))"
_TIME = r"\d{1,3}:[0-5]\d(?::[0-5]\d)?(?:\.\d+)?[ a-z]{0,5}"
_MOMENT = re.compile(rf"(?:[a-z]{{3,9}},? )?(?:{_DATE})(?:[t, ].*)?|{_PERIOD}|{_TIME}")
_DIGIT = re.compile(r"\d")


class QuantityError(ValueError):
    """Text that is meant as numbers or dates. `problem` is the message without its remedy."""

    column: Any
    examples: list[str]
    odd: list[str]
    problem: str


def refuse_text_column(column: Column) -> None:
    """Refuse a column that became categories for its text, if that is meant as quantities."""
    if len(column.categories) > _FEW_VALUES and "text" in column.families:
        values = column.categories
        refuse_quantities(column.name, values if column.is_text else [*map(str, values)])


def refuse_quantities(name: Any, texts: Sequence[str], remedy: str | None = None) -> None:
    """Raise a `QuantityError` if the distinct `texts` of a column are numbers or dates."""
    if len(texts) <= _FEW_VALUES or all(map(str.isdigit, texts)):  # as `codes.astype(str)` gives
        return
    texts = sorted(texts)  # so that the verdict does not depend on the order of the rows
    spread = texts[:: max(1, len(texts) // _SAMPLE_VALUES)]
    if not _DIGIT.search("".join(spread)):
        return
    sample = set(map(fold, spread))
    units = Counter(map(_unit, sample - _NO_VALUE))
    n_values = units.total()
    if units.pop(None, 0) == n_values:
        return
    common = dict(sorted(units.items(), key=lambda pair: (-pair[1], pair[0]))[:_MOST_UNITS])
    n_fitting = sum(common.values())
    n_odd = n_values - n_fitting
    if n_fitting > _MANY_VALUES:
        is_meant = n_odd <= max(n_values / 10, _FEW_ODD)
    else:
        is_meant = n_fitting >= _FEW_VALUES and units.get("#") == n_values < len(sample)
    if is_meant:
        has_stray = any(text and not _DIGIT.search(text) for text in texts)
        if not _are_codes([text for text in sample if _unit(text) in common], has_stray):
            raise _refusal(name, texts, set(common), remedy)


def _unit(text: str) -> str | None:
    """What stands around the number, as in "#kg"; "date" for a date or a time; else None."""
    if len(text) > _LONGEST:
        return None
    if _MOMENT.fullmatch(text):
        return "date"
    match = _AMOUNT.fullmatch(text)
    if not match:
        return None
    before, digits, after = match.groups()
    is_currency = any(unicodedata.category(letter) == "Sc" for letter in before)
    is_fraction = before.endswith(" ") and not digits.rstrip(".").isdigit()  # as in "USD 9.50"
    if (before.strip() and not (is_currency or is_fraction)) or re.match("[-_].", after):
        return None
    return f"{before.strip(' -')}#{after.strip(' )')}"


def _are_codes(fitting: list[str], has_stray: bool) -> bool:
    """`has_stray` says that a word or marker is among them, which may be why they are text."""
    n_padded = sum(bool(re.fullmatch(r"0\d[\d. ]*[a-z]?", text)) for text in fitting)
    if n_padded > len(fitting) * _PADDED_SHARE or {"#a", "#b"} <= set(map(_unit, fitting)):
        return True
    numbers = [re.fullmatch(r"(\d+(?: \d+)?)[a-z]?", text) for text in fitting]
    widths = {len(match[1]) if match else 0 for match in numbers}
    return len(widths) == 1 and widths.pop() >= _CODE_WIDTH and not has_stray


def _refusal(name: Any, texts: list[str], units: set[Any], remedy: str | None) -> QuantityError:
    fitting: list[str] = []
    odd: list[str] = []
    for text in texts:
        (fitting if _unit(fold(text)) in units else odd).append(text)
    examples = fitting[len(fitting) // 4 :: len(fitting) // 4 + 1]
    are_dates = _unit(fold(examples[0])) == "date"
    problem = (
        f"Column {name!r} holds {'dates or times' if are_dates else 'numbers'} as text, such as "
        f"{examples[0]!r}, and would become {len(texts):,} unordered categories."
    )
    if odd:
        shown = ", ".join(repr(text[:_LONGEST]) for text in odd[:5])
        problem += f" The odd values are {shown}{' and more' * (len(odd) > 5)}."
    if remedy is None:
        convert = f"pd.to_{'datetime' if are_dates else 'numeric'}(X[{name!r}]"
        convert += ", errors='coerce'), which makes the odd values missing" if odd else ")"
        first = "" if units <= {"#", "date"} else "Remove the units. "
        remedy = (
            f"{first}Convert it, as with {convert}. Or, if the values are codes, name the column "
            "in categorical_features."
        )
    error = QuantityError(f"{problem} {remedy}")
    error.column, error.examples, error.odd, error.problem = name, examples, odd, problem
    return error
