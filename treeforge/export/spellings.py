"""The other spellings of text categories, listed for targets that cannot fold text themselves."""

import unicodedata
from collections.abc import Set
from math import isnan

from treeforge.data.schema import Column
from treeforge.data.spelling import fold, untypeset

_CASES = (str, str.lower, str.upper, str.title, str.capitalize, str.casefold)


def folding_into(column: Column, codes: Set[int]) -> list[str]:
    """The text categories whose other spellings are read as one of `codes`."""
    texts = (value for value in column.categories if type(value) is str)
    return [text for text in texts if column.folded_codes[fold(text)] in codes]


def _variants(text: str) -> list[str]:
    plain = untypeset(text)
    cased = [case(form) for form in (text, plain, plain.replace("'", "’")) for case in _CASES]
    return [*cased, *(unicodedata.normalize("NFD", form) for form in cased)]


def usual_spellings(column: Column, codes: Set[int]) -> dict[str, float]:
    """The usual spellings of the categories `codes` and of a missing value, with their codes.

    These are lower, upper, title and sentence case, with plain or typeset punctuation, and with
    accents joined or apart. A missing value has the code NaN.
    """
    markers = (marker for marker in column.markers if isinstance(marker, str))
    folded = [text for text, code in column.folded_codes.items() if isnan(code) or code in codes]
    found = {}
    for text in (*markers, *folding_into(column, codes), *folded):
        for variant in dict.fromkeys(_variants(text)):
            code = column.folded_codes.get(fold(variant))
            if code is not None and (isnan(code) or code in codes):
                found[variant] = code
    return found
