"""Fit a user's names and values into the room that a picture has for them."""

import textwrap
import unicodedata
from itertools import accumulate, pairwise
from typing import Any

from treeforge.data.scalars import plain
from treeforge.export.wording import printable

_WIDTH, _MAX_LINES = 22, 3


def is_wide(char: str) -> bool:
    """Whether a character takes the room of two."""
    return unicodedata.east_asian_width(char) in ("W", "F")


def wrapped(value: Any, width: int = _WIDTH, max_lines: int = _MAX_LINES) -> list[str]:
    """A few short lines. What is too long loses its middle: names often differ only at the end."""
    text = printable(plain(value))
    if sum(map(is_wide, text)) * 2 > len(text):
        width //= 2
    # The hyphen is where textwrap can break, so lend it the underscores' places.
    breakable = textwrap.wrap(text.replace("_", "-"), width, drop_whitespace=False)
    ends = accumulate(map(len, breakable), initial=0)
    lines = [line for start, stop in pairwise(ends) if (line := text[start:stop].strip())]
    if len(lines) > max_lines:
        lines[max_lines - 1 :] = ["…" + text[1 - width :].lstrip()]
    return lines


def one_line(value: Any, width: int = _WIDTH) -> str:
    """The same on a single line."""
    return "".join(wrapped(value, width, 1))
