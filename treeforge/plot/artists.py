"""A `Scene` as Matplotlib artists that grow and shrink with their axes."""

from typing import Any

from matplotlib.collections import LineCollection, PathCollection
from matplotlib.font_manager import FontProperties
from matplotlib.patches import BoxStyle
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from treeforge.plot.canvas import LITERAL
from treeforge.plot.shapes import RULE, Scene

_HINTING = 1.04  # fitting glyphs to pixels can widen them


def measure(text: str, bold: bool) -> float:
    """The width of a text in the current font, at a size of one point."""
    font = FontProperties(size=100, weight="bold" if bold else "normal")
    return text_to_path.get_text_width_height_descent(text, font, False)[0] / 100 * _HINTING


def _scale(ax: Any) -> float:
    """Points on paper for each point of the scene."""
    return ax.bbox.width * 72 / ax.figure.dpi / abs(ax.viewLim.width)


class _ScaledText(Text):
    scene_size: float

    def draw(self, renderer: Any) -> None:
        self.get_fontproperties().set_size(self.scene_size * _scale(self.axes))
        super().draw(renderer)


class _ScaledLines(LineCollection):
    scene_widths: list[float]

    def draw(self, renderer: Any) -> None:
        self.set_linewidth([width * _scale(self.axes) for width in self.scene_widths])
        super().draw(renderer)


def draw_scene(scene: Scene, ax: Any) -> None:
    """Fill `ax` with the scene."""
    ax.set(xlim=(0, scene.width), ylim=(scene.height, 0), aspect="equal")
    ax.set_axis_off()
    if scene.lines:
        lines = _ScaledLines([line.points for line in scene.lines], colors=RULE, zorder=1)
        lines.scene_widths = [line.width for line in scene.lines]
        ax.add_collection(lines, autolim=False)
    boxes = PathCollection(
        [BoxStyle.Round(0, box.radius)(*box[:4], 1) for box in scene.boxes],
        facecolors=[box.fill for box in scene.boxes],
        edgecolors=[box.outline for box in scene.boxes],
        linewidths=0.7,
        zorder=2,
    )
    ax.add_collection(boxes, autolim=False)
    for x, y, words, size, bold, colour in scene.texts:
        text = _ScaledText(
            x, y, words, color=colour, size=size, weight="bold" if bold else "normal", **LITERAL
        )
        text.scene_size = size
        text.set_in_layout(False)
        ax.add_artist(text)
