"""Which nodes a picture shows, and the words on each."""

import heapq
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from treeforge.export.conditions import Condition
from treeforge.export.figures import Figures, percent
from treeforge.export.view import TreeView
from treeforge.export.wording import Wording, counted, name_of
from treeforge.kernels.criteria import CRITERIA, NumberCriterion
from treeforge.plot.shapes import one_line, wrapped

MAX_CARDS, MAX_DEPTH = 1000, 100
FEW_CLASSES = 7  # more cannot be told apart by colour alone
_AUTO_TIPS, _AUTO_DEPTH, _WHOLE_DEPTH = 24, 5, 8
_MAX_OUTPUTS = 4


class Words(NamedTuple):
    """A line on a card."""

    text: str
    is_title: bool = False


@dataclass
class Card:
    """A node as it is drawn. With a `node` of None, it stands for branches that are left out."""

    node: int | None
    depth: int
    words: list[Words]
    edge: list[str] = field(default_factory=list)
    takes_missing: bool = False
    children: list["Card"] = field(default_factory=list)


def _automatic_depth(view: TreeView) -> int:
    if view.tree.n_leaves <= _AUTO_TIPS and view.tree.max_depth <= _WHOLE_DEPTH:
        return view.tree.max_depth
    depth, is_leaf = view.tree.depth, view.tree.is_leaf
    for level in range(2, _AUTO_DEPTH + 1):
        if ((depth == level) | (is_leaf & (depth < level))).sum() > _AUTO_TIPS:
            return level - 1
    return _AUTO_DEPTH


def _edge(condition: Condition) -> list[str]:
    text = Wording(show_missing=False, abridge=True).condition(condition, with_name=False)
    is_range = condition.column.kind == "ordered" and text.startswith(("<= ", ">= "))
    if is_range or not condition.column.is_coded:
        text = text.replace("<=", "≤", 1).replace(">=", "≥", 1)
    return wrapped(text)


def _average(view: TreeView) -> str:
    """What a regression node's value is."""
    criterion = CRITERIA.get(view.model.forest.criterion)  # a user's own may be absent
    if not (view.shows_own_figures and isinstance(criterion, NumberCriterion)):
        return "predicted"
    return "weighted " * view.is_weighted + criterion.centre_name


def _leaf_words(view: TreeView, figures: Figures, node: int) -> list[Words]:
    if view.model.n_outputs > 1:
        lines = [one_line(text, 44) for text in figures.with_shares(node)]
        lines[_MAX_OUTPUTS:] = ["…"] * (len(lines) > _MAX_OUTPUTS)
        return [*(Words(line, True) for line in lines), Words(figures.rows(node))]
    words = [Words(line, True) for line in wrapped(figures.labels(node)[0])]
    if view.model.classes is None:
        words += map(Words, figures.observed(node))
        return [*words, Words(f"{_average(view)} · " * view.is_weighted + figures.rows(node))]
    shares, classes = view.shares[0][node], view.model.classes[0]
    *weighted, last = figures.shares(node)
    # Not "of the rows": weights and monotonic bounds both set the share apart from a count.
    words += [*map(Words, weighted), Words(f"{last} · {figures.rows(node)}")]
    others = [k for k in np.argsort(-shares, kind="stable")[1:3] if shares[k] >= 0.01]
    if len(classes) > FEW_CLASSES and others:
        names = (one_line(classes[k], 12) for k in others)
        listed = (f"{name} {percent(shares[k])}" for name, k in zip(names, others, strict=True))
        words.append(Words("then " + ", ".join(listed) + " weighted" * view.is_weighted))
    return words


def _split_words(view: TreeView, figures: Figures, node: int) -> list[Words]:
    name = name_of(view.model.schema.columns[view.tree.feature[node]])
    facts = figures.rows(node)
    if view.model.classes is None and view.model.n_outputs == 1:
        facts = f"{_average(view)} {figures.labels(node)[0]} · {facts}"
    return [*(Words(line, True) for line in wrapped(name)), Words(facts)]


def cards_of(view: TreeView, max_depth: Any, wording: Wording) -> list[Card]:
    """The cards down to `max_depth`, each before its children. "auto" keeps them to a page."""
    is_automatic = isinstance(max_depth, str) and max_depth == "auto"
    max_depth = _automatic_depth(view) if is_automatic else max_depth
    tree, figures = view.tree, Figures(view)
    cards: dict[int, Card] = {}
    left_out: set[int] = set()
    if is_automatic and len(branches := tree.children_of(0)) > _AUTO_TIPS:
        left_out = set(branches) - set(heapq.nlargest(_AUTO_TIPS - 1, branches, view.rows.item))
    for node, depth, condition, _ in view.walk(max_depth):
        if node in left_out:
            continue
        if len(cards) == MAX_CARDS or depth > MAX_DEPTH:
            raise ValueError(
                f"A picture holds {MAX_CARDS:,} nodes and {MAX_DEPTH} levels; this tree has "
                f"{tree.node_count:,} and {tree.max_depth:,}. Set a smaller max_depth, or use "
                "treeforge.export.to_text or to_dot."
            )
        if tree.is_leaf[node]:
            words = _leaf_words(view, figures, node)
        elif depth == max_depth:
            words = [*_leaf_words(view, figures, node), Words(figures.hidden(node))]
        else:
            words = _split_words(view, figures, node)
        cards[node] = card = Card(node, depth, words)
        if condition is not None:
            card.edge = _edge(condition)
            card.takes_missing = condition.missing and wording.mentions_missing(condition.column)
            cards[int(tree.parent[node])].children.append(card)
    if not left_out:
        return list(cards.values())
    rows = counted(view.rows[list(left_out)].sum(), "row")
    rest = Card(None, 1, [Words(f"{len(left_out):,} more branches", True), Words(rows)])
    rest.takes_missing = any(
        child in left_out and test.missing and wording.mentions_missing(test.column)
        for child, test in view.branches(0)
    )
    cards[0].children.append(rest)
    return [*cards.values(), rest]
