"""Spellings that mean the same: the one place that says which differences in text do not count."""

import unicodedata

TYPOGRAPHY = {
    **dict.fromkeys("‘’", "'"),
    **dict.fromkeys("“”", '"'),
    **dict.fromkeys("‐‑–—−", "-"),
    **dict.fromkeys("\u00a0\u2009\u202f", " "),
    **dict.fromkeys("\u200b\ufeff", ""),
}
"""The characters that editors put in unasked, each with its plain form."""
MISSING_MARKERS = (
    *("na", "n/a", "nan", "-nan", "nat", "<na>", "null", "none", "\\n", "?", "."),
    *("#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#null!"),
)
"""Common spellings of a missing value, folded. Among numbers and dates they mean nothing else."""
_PLAIN = str.maketrans(TYPOGRAPHY)


def untypeset(text: str) -> str:
    """Text without surrounding space, curly quotes, long dashes, hard spaces or split accents."""
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFC", text).translate(_PLAIN).strip()


def fold(text: str) -> str:
    """Text without regard to case, surrounding space and typography."""
    return untypeset(text).casefold()
