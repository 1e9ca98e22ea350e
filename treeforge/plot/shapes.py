"""What a picture of a tree is made of. Lengths are in points, and y grows downwards."""

from dataclasses import dataclass, field
from typing import NamedTuple

INK, MUTED, RULE = "#1c2329", "#5b6670", "#b9c1c9"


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
