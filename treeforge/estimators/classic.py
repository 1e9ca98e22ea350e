"""Quinlan's trees: ID3 and C4.5."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from treeforge.estimators.base import TreeClassifier, warn_if_column
from treeforge.estimators.parameters import CLASSIFIER_RULES, FLAG, RATE, SHARE, integer
from treeforge.estimators.trees import DecisionTreeClassifier, SingleTree
from treeforge.learn.c45.growing import counted_weights
from treeforge.learn.c45.pruning import prune_grown
from treeforge.learn.growing import grow_tree
from treeforge.learn.pruning import prune_forest
from treeforge.learn.recipe import C45Rules, Recipe
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training
from treeforge.model.forest import Forest
from treeforge.progress import Verbose


def _other_parameters(constructor: Any, **chosen: Any) -> dict[str, Any]:
    """The values of the tree parameters that `constructor` does not take."""
    defaults = vars(DecisionTreeClassifier(categorical_split="multiway", **chosen))
    return {name: defaults[name] for name in defaults.keys() - constructor.__kwdefaults__.keys()}


class ID3Classifier(SingleTree, TreeClassifier):
    """A tree by information gain, with a branch for each category. See docs/classic.md."""

    def __init__(
        self,
        *,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_leaf_nodes: int | None = None,
        min_impurity: float = 0.0,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        categorical_features: Any = "from_dtype",
        missing: str = "auto",
        class_weight: Any = None,
        decision_threshold: float | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: Verbose = "auto",
    ) -> None:
        self._store(locals())

    _fixed: ClassVar[Mapping[str, Any]] = _other_parameters(__init__, criterion="entropy")


class C45Classifier(SingleTree, TreeClassifier):
    """A pruned tree by gain ratio, with fractional rows for missing values. See docs/classic.md."""

    def __init__(
        self,
        *,
        min_samples_branch: float = 2,
        pruning: bool = True,
        confidence: float = 0.25,
        subtree_raising: bool = True,
        extra_rules: bool = True,
        max_depth: int | None = None,
        ccp_alpha: float = 0.0,
        categorical_features: Any = "from_dtype",
        class_weight: Any = None,
        decision_threshold: float | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: Verbose = "auto",
    ) -> None:
        self._store(locals())

    _fixed: ClassVar[Mapping[str, Any]] = _other_parameters(
        __init__, criterion="gain_ratio", missing="random"
    )
    _rules = CLASSIFIER_RULES | {
        **dict.fromkeys(("pruning", "subtree_raising", "extra_rules"), (FLAG,)),
        "min_samples_branch": (integer(1), RATE),
        "confidence": (("above 0 and up to 0.5", lambda x: SHARE[1](x) and x <= 0.5),),
    }

    def _c45_rules(self, weights: NDArray[np.float64]) -> C45Rules:
        return C45Rules(
            min_weight=float(self.min_samples_branch),
            has_extra_rules=bool(self.extra_rules),
            confidence=float(self.confidence) if self.pruning else None,
            raises_subtrees=bool(self.subtree_raising),
            training_weight=weights.sum(),
        )

    def _as_grown(
        self, recipe: Recipe, weights: NDArray[np.float64]
    ) -> tuple[Recipe, NDArray[np.float64]]:
        weights = counted_weights(weights, len(weights))
        return replace(recipe, c45=self._c45_rules(weights)), weights

    def encode(self, X: Any, y: Any) -> Training:
        warn_if_column(y)
        return super().encode(X, y)

    encode.__doc__ = SingleTree.encode.__doc__

    def _grow(
        self, training: Training, recipe: Recipe, weights: NDArray[np.float64] | None
    ) -> Forest:
        if len(training.n_classes) > 1:
            raise ValueError(f"C4.5 predicts one output, but y has {len(training.n_classes)}.")
        weights = counted_weights(weights, training.source.n_rows)
        rules = self._c45_rules(weights)
        sampling = Sampling(0, len(weights), None, weights)
        grown = grow_tree(training, replace(recipe, c45=rules, ccp_alpha=0), sampling, self.verbose)
        return prune_forest(prune_grown(grown, training, weights, rules), recipe.ccp_alpha)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = False
        return tags
