"""Random forests and extremely randomised trees. docs/parameters.md describes the parameters."""

from typing import Any, ClassVar

from treeforge.estimators.forest_base import ForestClassifier, ForestRegressor
from treeforge.progress import Verbose


class RandomForestClassifier(ForestClassifier):
    """Exact classification trees on bootstrap samples, with features drawn at each node."""

    _fixed: ClassVar = {"splitter": "best"}

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity: float = 0.0,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_split: str = "one_vs_rest",
        categorical_features: Any = "from_dtype",
        missing: str = "auto",
        class_weight: Any = None,
        decision_threshold: float | None = None,
        voting: str = "soft",
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = False,
        warm_start: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: Verbose = "auto",
    ) -> None:
        self._store(locals())


class RandomForestRegressor(ForestRegressor):
    """Exact regression trees on bootstrap samples."""

    _fixed: ClassVar = {"splitter": "best"}

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity: float = 0.0,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_split: str = "one_vs_rest",
        categorical_features: Any = "from_dtype",
        missing: str = "auto",
        quantiles: bool = False,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = False,
        warm_start: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: Verbose = "auto",
    ) -> None:
        self._store(locals())


class ExtraTreesClassifier(ForestClassifier):
    """Classification trees that choose among one randomly drawn split for each drawn feature."""

    _fixed: ClassVar = {"splitter": "random"}

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity: float = 0.0,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_split: str = "one_vs_rest",
        categorical_features: Any = "from_dtype",
        missing: str = "auto",
        class_weight: Any = None,
        decision_threshold: float | None = None,
        voting: str = "soft",
        bootstrap: bool = False,
        max_samples: float | None = None,
        oob_score: Any = False,
        warm_start: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: Verbose = "auto",
    ) -> None:
        self._store(locals())


class ExtraTreesRegressor(ForestRegressor):
    """Regression trees that choose among one randomly drawn split for each feature."""

    _fixed: ClassVar = {"splitter": "random"}

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity: float = 0.0,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_split: str = "one_vs_rest",
        categorical_features: Any = "from_dtype",
        missing: str = "auto",
        quantiles: bool = False,
        bootstrap: bool = False,
        max_samples: float | None = None,
        oob_score: Any = False,
        warm_start: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: Verbose = "auto",
    ) -> None:
        self._store(locals())
