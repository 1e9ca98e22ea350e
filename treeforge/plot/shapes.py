"""The shapes and text of a picture. Lengths are in points, and y grows downwards."""

import textwrap
import unicodedata
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from treeforge.data.scalars import plain
from treeforge.export.wording import printable

_WIDTH, _MAX_LINES = 22, 3
INK, MUTED, RULE = "#1c2329", "#5b6670", "#b9c1c9"


def is_wide(char: str) -> bool:
    """Whether a character takes the room of two."""
    return unicodedata.east_asian_width(char) in ("W", "F")


def wrapped(value: Any, width: int = _WIDTH, max_lines: int = _MAX_LINES) -> list[str]:
    """A few short lines. What is too long loses its middle: names often differ only at the end."""
    text = printable(plain(value))
    if sum(map(is_wide, text)) * 2 > len(text):
        width //= 2
    # textwrap breaks at hyphens only, so underscores pass for hyphens while it runs.
    breakable = textwrap.wrap(text.replace("_", "-"), width, drop_whitespace=False)
    ends = accumulate(map(len, breakable), initial=0)
    lines = [line for start, stop in pairwise(ends) if (line := text[start:stop].strip())]
    if len(lines) > max_lines:
        lines[max_lines - 1 :] = ["…" + text[1 - width :].lstrip()]
    return lines


def one_line(value: Any, width: int = _WIDTH) -> str:
    """The same on a single line."""
    return "".join(wrapped(value, width, 1))


class Box(NamedTuple):
    """A rectangle with corners of the given radius."""

    x: float
    y: float
    width: float
    height: float
    fill: str
    outline: str = "none"
    radius: float = 0.0


class Line(NamedTuple):
    """Straight strokes through `points`."""

    points: tuple[tuple[float, float], ...]
    width: float


class Text(NamedTuple):
    """One line of text whose baseline starts at (x, y)."""

    x: float
    y: float
    text: str
    size: float
    bold: bool = False
    colour: str = INK


@dataclass
class Scene:
    """A picture. Lines lie under boxes, and boxes under texts."""

    width: float = 0.0
    height: float = 0.0
    lines: list[Line] = field(default_factory=list)
    boxes: list[Box] = field(default_factory=list)
    texts: list[Text] = field(default_factory=list)
