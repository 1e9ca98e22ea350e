"""Place a tree's cards, edges and legend.

The tree grows from left to right, with a row for each tip and a column for each level. Long names
then cost no height, labels lie flat on their own edge, and nothing can overlap.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from treeforge.export.colours import WHITE, NodeColours, class_colour
from treeforge.export.figures import Figures
from treeforge.export.view import TreeView
from treeforge.export.wording import ShowMissing, Wording
from treeforge.plot.cards import Card, cards_of
from treeforge.plot.shapes import INK, MUTED, RULE, Box, Line, Scene, Text, one_line

Measure = Callable[[str, bool], float]
"""The width of a text, bold or not, at a size of one point."""

_TITLE, _SMALL, _LEADING = 9.5, 8.0, 1.25
_MARGIN, _PAD, _GAP, _BAR, _STEM, _RING = 10.0, 6.0, 6.0, 4.5, 10.0, 6.0
_MIN_CARD, _LEGEND_CLASSES = 52.0, 30


def tree_scene(
    view: TreeView, max_depth: Any, show_missing: ShowMissing, measure: Measure
) -> Scene:
    """The picture of a tree, down to `max_depth`."""
    wording = Wording.of(view.model.schema, show_missing)
    return _Layout(view, cards_of(view, max_depth, wording), wording, measure).scene


class _Layout:
    def __init__(
        self, view: TreeView, cards: list[Card], wording: Wording, measure: Measure
    ) -> None:
        self.view, self.cards, self.wording, self.measure = view, cards, wording, measure
        self.has_bars = view.model.classes is not None and view.model.n_outputs == 1
        self.colours, self.scene = NodeColours(view), Scene()
        self._place_columns()
        self._place_rows()
        for card in cards:
            self._draw_card(card)
            for child in card.children:
                self._draw_edge(card, child)
        self._draw_legend()

    def _height(self, card: Card) -> float:
        text = sum(_TITLE if words.is_title else _SMALL for words in card.words) * _LEADING
        return text + _PAD + (_BAR + 4 if self.has_bars and card.node is not None else 1)

    def _place_columns(self) -> None:
        n_levels = max(card.depth for card in self.cards) + 1
        self.widths, self.label_widths = [_MIN_CARD] * n_levels, [0.0] * n_levels
        for card in self.cards:
            for text, is_title in card.words:
                width = self.measure(text, is_title) * (_TITLE if is_title else _SMALL) + 2 * _PAD
                self.widths[card.depth] = max(self.widths[card.depth], width)
            for text in card.edge:
                width = self.measure(text, False) * _SMALL + 2 * _PAD + _RING / 2
                self.label_widths[card.depth] = max(self.label_widths[card.depth], width)
        self.lefts = [_MARGIN]
        for width, label_width in zip(self.widths, self.label_widths[1:], strict=False):
            self.lefts.append(self.lefts[-1] + width + _STEM + label_width)
        self.scene.width = self.lefts[-1] + self.widths[-1] + _MARGIN

    def _place_rows(self) -> None:
        """Stack the tips, and centre each parent on its children.

        A card keeps inside the rows of its own subtree, since each tip's row is as tall as any
        card or label on the way to it.
        """
        self.middles: dict[int, float] = {}
        reach = {id(self.cards[0]): (0.0, 0.0)}
        bottom = _MARGIN - _GAP
        for card in self.cards:
            half, label = self._height(card) / 2, len(card.edge) * _SMALL * _LEADING + 4
            up, down = max(reach[id(card)][0], half, label), max(reach[id(card)][1], half)
            reach.update({id(child): (up, down) for child in card.children})
            if not card.children:
                self.middles[id(card)] = bottom + _GAP + up
                bottom += _GAP + up + down
        for card in reversed(self.cards):
            if card.children:
                ends = (self.middles[id(card.children[end])] for end in (0, -1))
                self.middles[id(card)] = sum(ends) / 2
        self.scene.height = bottom + _MARGIN

    def _draw_card(self, card: Card) -> None:
        x, width, height = self.lefts[card.depth], self.widths[card.depth], self._height(card)
        y = self.middles[id(card)] - height / 2
        fill = WHITE if card.children or card.node is None else self.colours.fill(card.node)
        self.scene.boxes.append(Box(x, y, width, height, fill, RULE, 4))
        y += _PAD / 2 + 0.5
        for text, is_title in card.words:
            size, colour = (_TITLE, INK) if is_title else (_SMALL, MUTED if fill == WHITE else INK)
            self.scene.texts.append(Text(x + _PAD, y + size, text, size, is_title, colour))
            y += size * _LEADING
        if self.has_bars and card.node is not None:
            self._draw_bar(self.view.shares[0][card.node], x + _PAD, y + 2, width - 2 * _PAD)

    def _draw_bar(self, shares: Any, x: float, y: float, width: float) -> None:
        self.scene.boxes.append(Box(x, y, width, _BAR, RULE))
        starts = np.cumsum(shares) - shares
        for k in np.flatnonzero(shares > 0.002).tolist():
            segment = Box(x + starts[k] * width, y, shares[k] * width, _BAR, class_colour(k))
            self.scene.boxes.append(segment)

    def _draw_edge(self, parent: Card, child: Card) -> None:
        start, end = self.lefts[parent.depth] + self.widths[parent.depth], self.lefts[child.depth]
        y0, y1, bend = self.middles[id(parent)], self.middles[id(child)], start + _STEM
        weight = self.view.tree.weighted_n_node_samples
        share = 0.0 if child.node is None else float(weight[child.node] / weight[0])
        points = ((start, y0), (bend, y0), (bend, y1), (end, y1))
        self.scene.lines.append(Line(points, 0.8 + 3 * share))
        for above, text in enumerate(reversed(child.edge)):
            self.scene.texts.append(
                Text(bend + 5, y1 - 5 - above * _SMALL * _LEADING, text, _SMALL)
            )
        if child.takes_missing:
            self._draw_ring(end - _RING - 1.5, y1)

    def _draw_ring(self, x: float, middle: float) -> None:
        self.scene.boxes.append(Box(x, middle - _RING / 2, _RING, _RING, WHITE, MUTED, _RING / 2))

    def _legend_entries(self) -> list[tuple[str, str]]:
        """Pairs of a swatch's colour, or "ring" or "", and what it means."""
        view, figures, entries = self.view, Figures(self.view), []
        nodes = [card.node for card in self.cards if card.node is not None]
        if self.has_bars and view.model.classes is not None:
            largest = view.shares[0][nodes].max(axis=0)
            for k in sorted(np.argsort(-largest, kind="stable")[:_LEGEND_CLASSES].tolist()):
                entries.append((class_colour(k), one_line(view.model.classes[0][k], 40)))
            if len(largest) > _LEGEND_CLASSES:
                entries.append(("", f"and {len(largest) - _LEGEND_CLASSES:,} more classes"))
        elif view.model.n_outputs == 1 and len(nodes) > 1:
            for end, word in ((min, "lowest"), (max, "highest")):
                node = end(nodes, key=self.colours.position)
                entries.append((self.colours.fill(node), f"{word}: {figures.labels(node)[0]}"))
        if any(card.takes_missing for card in self.cards):
            entries.append(("ring", "missing values go here"))
        if view.is_weighted:
            entries.append(("", f"{'Bars and edges' if self.has_bars else 'Edges'} are weighted."))
        return entries + [("", note) for note in figures.notes(self.wording)]

    def _draw_legend(self) -> None:
        scene, entries = self.scene, self._legend_entries()
        x, y = _MARGIN, scene.height + _SMALL
        for mark, text in entries:
            indent = _SMALL + 3 if mark else 0
            width = indent + self.measure(text, False) * _SMALL
            if x > _MARGIN and x + width > max(scene.width - _MARGIN, 200):
                x, y = _MARGIN, y + _SMALL * 1.7
            if mark == "ring":
                self._draw_ring(x + 1, y - 3)
            elif mark:
                outline = "none" if self.has_bars else RULE
                scene.boxes.append(Box(x, y - 7, _SMALL, _SMALL, mark, outline, 1.5))
            scene.texts.append(Text(x + indent, y, text, _SMALL, colour=MUTED))
            scene.width = max(scene.width, x + width + _MARGIN)
            x += width + 12
        if entries:
            scene.height = y + _MARGIN
