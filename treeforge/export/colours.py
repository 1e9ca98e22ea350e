"""The colours of classes and values, the same in every picture."""

import colorsys
import math

from treeforge.export.view import TreeView, finite_range

# Okabe and Ito's colours, which stay distinct under colour blindness.
_FEW = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")
_GOLDEN = 0.381966  # steps of this share of the colour wheel keep neighbours far apart
ACCENT, SECOND, WHITE, GREY = _FEW[0], _FEW[5], "#ffffff", "#9aa3ad"


def _hex(channels: list[float]) -> str:
    return "#" + bytes(map(round, channels)).hex()


def class_colour(index: int) -> str:
    """The colour of class number `index`."""
    if index < len(_FEW):
        return _FEW[index]
    lightness = (0.36, 0.52, 0.68)[index % 3]
    return _hex([255 * c for c in colorsys.hls_to_rgb(index * _GOLDEN % 1, lightness, 0.6)])


def tint(colour: str, strength: float) -> str:
    """`colour` thinned with white: all white at a strength of 0."""
    return _hex([255 + (channel - 255) * strength for channel in bytes.fromhex(colour[1:])])


class NodeColours:
    """Fills for the nodes of one tree, light enough to write on."""

    def __init__(self, view: TreeView) -> None:
        self._view = view
        self._low, self._high = finite_range(view.shares[0])

    def position(self, node: int) -> float:
        """Where a regression node's value lies among the tree's, from 0 to 1."""
        span = self._high / 2 - self._low / 2  # halves cannot overflow
        value = self._view.shares[0].item(node, 0)
        return (value / 2 - self._low / 2) / span if span and math.isfinite(value) else 0.5

    def fill(self, node: int) -> str:
        """The winning class's colour, stronger when it is surer; in regression, when larger."""
        if self._view.model.n_outputs > 1:
            return tint(GREY, 0.2)
        if self._view.model.classes is None:
            return tint(ACCENT, 0.04 + 0.4 * self.position(node))
        winner = int(self._view.winners[0][node])
        return tint(class_colour(winner), 0.04 + 0.2 * self._view.shares[0].item(node, winner) ** 2)
