"""Made-up models with every kind of node, rows for them, and a naive walk to compare with."""

import numpy as np

from treeforge.data.schema import Column, Schema
from treeforge.kernels.trees import LEAF, MULTIWAY, SUBSET, THRESHOLD
from treeforge.model.fitted import Model
from treeforge.model.packing import pack
from treeforge.model.tree import Tree

LEVELS = ("a", "b", "c", "d", "e", "f", "O'Brien")
SCHEMA = Schema(
    (
        Column("x", "number"),
        Column("y", "number"),
        Column("colour", "category", LEVELS),
        Column("shape", "category", LEVELS),
    ),
    named=True,
)
NUMBERS = np.array([-np.inf, -2.5, -1.0, 0.0, 0.1, 0.1 + 1e-16, 0.7, 3.0, np.inf])


def random_tree(rng, n_splits, width):
    nodes = [{"kind": LEAF}]
    for _ in range(n_splits):
        node = nodes[rng.choice([i for i, node in enumerate(nodes) if node["kind"] == LEAF])]
        kind = rng.choice([THRESHOLD, THRESHOLD, SUBSET, MULTIWAY])
        node.update(kind=kind, left=len(nodes), feature=rng.integers(2), threshold=np.nan)
        if kind == THRESHOLD:
            node["threshold"] = rng.choice(NUMBERS)
        else:
            count = rng.integers(1 + (kind == MULTIWAY), len(LEVELS))
            node["feature"] += 2
            node["levels"] = sorted(rng.choice(len(LEVELS), count, replace=False))
        n_children = len(node["levels"]) if kind == MULTIWAY else 2
        node.update(
            right=len(nodes) + n_children - 1, missing_child=len(nodes) + rng.integers(n_children)
        )
        nodes += [{"kind": LEAF} for _ in range(n_children)]
    counts = rng.integers(0, 3, (len(nodes), width)).astype(float)
    counts[np.arange(len(nodes)), rng.integers(width, size=len(nodes))] += 1
    value = rng.normal(size=(len(nodes), 1)) * counts
    for index, node in reversed(list(enumerate(nodes))):
        if node["kind"] != LEAF:
            counts[index] = counts[node["left"] : node["right"] + 1].sum(axis=0)
            value[index] = value[node["left"] : node["right"] + 1].sum(axis=0)
    weight = counts.sum(axis=1)
    value = (value if width == 1 else counts) / weight[:, None]

    def column(name, default, dtype):
        return np.array([node.get(name, default) for node in nodes], dtype)

    return Tree(
        feature=column("feature", -2, np.int32),
        threshold=column("threshold", -2, float),
        left=column("left", -1, np.int32),
        right=column("right", -1, np.int32),
        flat_value=value,
        kind=column("kind", LEAF, np.uint8),
        missing_child=column("missing_child", -1, np.int32),
        level_start=np.cumsum([0] + [len(node.get("levels", ())) for node in nodes]),
        levels=np.array([code for node in nodes for code in node.get("levels", ())], np.int32),
        n_node_samples=weight.astype(np.int32),
        weighted_n_node_samples=weight,
        impurity=1 - (value**2).sum(axis=1) if width > 1 else np.ones(len(nodes)),
        n_classes=np.array([width]),
        n_features=len(SCHEMA.columns),
    )


def random_model(seed, n_trees=1, n_splits=12, n_classes=3, hard_voting=False, fractional=False):
    """A classifier, or with `n_classes=None` a regressor."""
    rng = np.random.default_rng(seed)
    trees = [random_tree(rng, n_splits, n_classes or 1) for _ in range(n_trees)]
    forest = pack(trees, "gini" if n_classes else "squared_error", fractional)
    return Model(SCHEMA, forest, n_classes and (np.arange(n_classes),), hard_voting)


def random_rows(seed, n_rows):
    """Encoded rows, with missing values and unseen categories."""
    rng = np.random.default_rng(seed)
    numbers = rng.choice([*NUMBERS, *np.nextafter(NUMBERS, np.inf), np.nan], (n_rows, 2))
    return np.hstack([numbers, rng.choice([-1, *range(len(LEVELS)), np.nan], (n_rows, 2))])


def as_frame(rows):
    import pandas as pd

    frame = pd.DataFrame(rows, columns=list(SCHEMA.names))
    for name in ("colour", "shape"):
        frame[name] = frame[name].map(dict(enumerate(LEVELS)) | {-1: "never seen"})
    return frame


def naive_child(tree, node, value):
    levels = list(tree.levels_at(node))
    if np.isnan(value):
        return tree.missing_child[node]
    if tree.kind[node] == THRESHOLD:
        return tree.left[node] if value <= tree.threshold[node] else tree.right[node]
    if tree.kind[node] == SUBSET:
        return tree.left[node] if value in levels else tree.right[node]
    return tree.left[node] + levels.index(value) if value in levels else node


def naive_leaf(tree, row):
    node, previous = 0, None
    while node != previous and tree.kind[node] != LEAF:
        node, previous = naive_child(tree, node, row[tree.feature[node]]), node
    return node
