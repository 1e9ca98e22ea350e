"""What the nodes of a tree predict, and how many rows they hold, in words."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from treeforge.data.scalars import plain
from treeforge.export.view import TreeView, finite_range
from treeforge.export.wording import Wording, counted, printable
from treeforge.lazy import cached_property

_FRACTIONAL = "A row with a missing value goes down every branch."
_MONOTONIC = "Figures are the model's predictions: monotonic_cst can move them off the rows' own."
_SMOOTHED = "Figures are the model's predictions: tuning has shrunk or scaled the rows' own."
_FINISHED = "Figures are what the model would answer if this were its only tree."
_WEIGHTED = "Weighted figures count a row by its weight or, in a forest, as often as it was drawn."
_ESTIMATED = "Unweighted shares are estimates: the class weights are divided out of the draws."
_UNKNOWN = "to_rules(model, X, y) gives the unweighted figures."


def percent(share: float) -> str:
    """A share in whole percent. Only all is 100%, and only none is 0%."""
    if 0.99 < share < 1 - 1e-12:
        return ">99%"
    return "<1%" if 0 < share < 0.01 else f"{share:.0%}"


def quantity(value: float, spread: float) -> str:
    """A predicted value, with enough digits to tell it from others that differ by `spread`."""
    if not value or not math.isfinite(value):
        return repr(value).removesuffix(".0")
    size = math.floor(math.log10(abs(value)))
    finest = math.floor(math.log10(spread)) - 2 if 0 < spread < math.inf else size - 5
    digits = min(17, max(4, size - finest + 1, size + 1 if size < 15 else 0))
    return f"{value:.{digits}g}"


class Figures:
    """The figures of one tree's nodes. Each that is weighted says so."""

    def __init__(self, view: TreeView) -> None:
        self._view = view

    @cached_property
    def _outputs(self) -> list[tuple[Callable[[Any], str], list[Any]]]:
        """For each output, how a prediction is spelled, and each node's value or class position."""
        view = self._view
        if view.model.classes is None:
            ranges = zip(view.predictions, map(finite_range, view.predictions), strict=True)
            return [(partial(quantity, spread=high - low), c.tolist()) for c, (low, high) in ranges]
        names = [[printable(plain(label)) for label in labels] for labels in view.model.classes]
        return [(own.__getitem__, w.tolist()) for own, w in zip(names, view.winners, strict=True)]

    def labels(self, node: int) -> list[str]:
        """The node's prediction for each output."""
        return [spell(values[node]) for spell, values in self._outputs]

    def shares(self, node: int, output: int = 0) -> list[str]:
        """The predicted class's share: if that is weighted, then also the plain one, if known."""
        view, winner = self._view, self._outputs[output][1][node]
        words = [percent(view.shares[output].item(node, winner)) + " weighted" * view.is_weighted]
        if view.unweighted is not None:
            share = percent(view.unweighted.shares.item(node, winner))
            is_rough = not view.unweighted.is_exact and share[0].isdigit()
            words.append(f"{'about ' * is_rough}{share} unweighted")
        return words + self.observed(node)

    def observed(self, node: int) -> list[str]:
        """What the node's own rows say, if a monotonic constraint makes it say otherwise."""
        view, (spell, predictions) = self._view, self._outputs[0]
        if view.observed is None:
            return []
        column, spell = (predictions[node], percent) if view.model.classes else (0, spell)
        own, shown = (spell(table.item(node, column)) for table in (view.observed, view.shares[0]))
        return [] if own == shown else [f"observed {own}"]

    def with_shares(self, node: int) -> list[str]:
        """The node's prediction for each output, with its class's share."""
        if self._view.model.classes is None:
            remarks = ", ".join(["weighted"] * self._view.is_weighted + self.observed(node))
            return [label + f" ({remarks})" * bool(remarks) for label in self.labels(node)]
        return [
            f"{spell(winners[node])} ({', '.join(self.shares(node, output))})"
            for output, (spell, winners) in enumerate(self._outputs)
        ]

    def rows(self, node: int) -> str:
        """How many training rows reached the node."""
        return counted(self._view.rows.item(node), "row")

    def hidden(self, node: int) -> str:
        """What lies below a node whose children are not shown."""
        return f"{counted(self._view.leaves_below[node], 'leaf', 'leaves')} below"

    def notes(self, wording: Wording) -> list[str]:
        """What a reader of the whole tree needs to be told."""
        view, model, notes = self._view, self._view.model, []
        if model.forest.fractional and any(map(wording.mentions_missing, view.tested_columns)):
            notes.append(_FRACTIONAL)
        if model.monotonic and view.tree.node_count > 1:
            notes.append(_MONOTONIC)
        if model.smoothed:
            notes.append(_SMOOTHED)
        if model.finish is not None:
            notes.append(_FINISHED)
        if view.is_weighted:
            notes.append(_WEIGHTED)
            if view.unweighted is None:
                notes.append(_UNKNOWN)
            elif not view.unweighted.is_exact:
                notes.append(_ESTIMATED)
        if model.classes and model.decision_threshold is not None and not model.hard_voting:
            label = printable(plain(model.classes[0][model.shown_class]))
            notes.append(
                f"The prediction is {label} from a probability of {model.decision_threshold:.6g} "
                "up (decision_threshold)."
            )
        return notes
