"""The held-out rows by which a fitted tree's subtrees are judged."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from treeforge.data.source import bind
from treeforge.data.targets import encode_weights
from treeforge.estimators.parameters import resolve_seed
from treeforge.learn.pruning import Path, weakest_links
from treeforge.learn.subtree_choice import HeldOut
from treeforge.learn.training import Training, encode_like, encode_targets
from treeforge.model.fitted import Model
from treeforge.model.truth import encode_truth
from treeforge.predict.predictor import predictor_of

if TYPE_CHECKING:
    from treeforge.estimators.pruning import PrunableTree


def _weighs_classes(tree: "PrunableTree") -> bool:
    return getattr(tree, "class_weight", None) is not None


def validation_set(
    tree: "PrunableTree", path: Path, X: Any, y: Any, sample_weight: Any, is_scored: bool = False
) -> HeldOut:
    """A label that the tree never saw is an error for every subtree. A metric refuses it."""
    model = tree.model_
    if is_scored:
        rows = encode_like(model, X, y)
        truth = rows.y
    else:
        source = bind(model.schema, X, type(tree).__name__)
        targets = encode_targets(y, source.n_rows, model.classes is not None)
        rows = Training(model.schema, source, *targets)
        truth = encode_truth(model, y, source.n_rows)
    ends = predictor_of(model).leaves(rows.source, tree.n_jobs)[:, 0]
    weights = tree._row_weights(rows, sample_weight), encode_weights(sample_weight, len(ends))
    return HeldOut(path, np.arange(len(path.alphas)), ends, truth, *weights, _weighs_classes(tree))


def _splitter(tree: "PrunableTree", cv: Any, rows: Training, is_scored: bool) -> Any:
    from sklearn.model_selection import KFold, StratifiedKFold, check_cv

    if not isinstance(cv, int | np.integer):
        return check_cv(cv)
    # A metric is taken fold by fold, and may need every class in each.
    has_classes = is_scored and rows.classes is not None and len(rows.classes) == 1
    kind = StratifiedKFold if has_classes and np.bincount(rows.y[:, 0]).max() >= cv else KFold
    return kind(cv, shuffle=True, random_state=resolve_seed(tree.random_state) % 2**32)


def cross_validation(
    tree: "PrunableTree",
    path: Path,
    cost: str,
    cv: Any,
    data: tuple[Any, Any, Any],
    is_scored: bool,
) -> tuple[Training, Callable[[], Iterator[HeldOut]]]:
    """The encoded rows, and what grows a tree for each fold in turn. Folds differ only in weights.

    `data` is X, y and the sample weights.
    """
    X, y, sample_weight = data
    rows = tree.encode(X, y)
    recipe, weights = tree._recipe(rows), tree._row_weights(rows, sample_weight)
    given = encode_weights(sample_weight, len(weights))
    splitter = _splitter(tree, cv, rows, is_scored)
    labels = rows.y if isinstance(cv, int | np.integer) else y
    alphas = np.append(np.sqrt(path.alphas[:-1]) * np.sqrt(path.alphas[1:]), np.inf)

    def folds() -> Iterator[HeldOut]:
        for train, test in splitter.split(rows.y, labels):
            trained = weights * np.bincount(train, minlength=len(weights))
            if not trained.any():
                raise ValueError("A fold of cv has no training row of positive weight.")
            if not weights[test].any():
                continue
            model = Model(rows.schema, tree._grow(rows, recipe, trained), rows.classes)
            own = weakest_links(model.tree(), cost).merged()
            ends = predictor_of(model).leaves(rows.source, tree.n_jobs)[test, 0]
            held_out = rows.y[test], weights[test], None if given is None else given[test]
            yield HeldOut(own, own.best_at(alphas), ends, *held_out, _weighs_classes(tree))

    return rows, folds
