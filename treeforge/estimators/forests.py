"""Random forests and extremely randomised trees. docs/parameters.md describes the parameters."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from treeforge.estimators.base import TreeClassifier, TreeRegressor
from treeforge.estimators.ensemble import ForestEstimator
from treeforge.estimators.parameters import BY_CLASS, CLASSIFIER_RULES, NONE, one_of
from treeforge.learn.quantiles import index_targets, keep_targets, predict_quantiles
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training
from treeforge.model.fitted import Model
from treeforge.progress import Verbose
from treeforge.threads import thread_count


class ForestClassifier(ForestEstimator, TreeClassifier):
    """A forest that votes."""

    _rules = CLASSIFIER_RULES | {
        "class_weight": (NONE, one_of("balanced", "balanced_subsample"), BY_CLASS)
    }


class ForestRegressor(ForestEstimator, TreeRegressor):
    """A forest that averages."""

    quantiles: bool
    _kept_targets: Mapping[str, NDArray[Any]]

    def _further_state(self, model: Model, training: Training, sampling: Sampling) -> Any:
        if not self.quantiles:
            return {}
        return {"_kept_targets": keep_targets(model, training, sampling.weights)}

    def predict_quantiles(self, X: Any, quantiles: Any = (0.05, 0.5, 0.95)) -> NDArray[np.float64]:
        """Quantiles of y for each row: a column for each, or a vector for a single number."""
        source, levels = self._bind(X), np.asarray(quantiles, np.float64)
        if "_kept_targets" not in vars(self):
            raise ValueError("Fit the forest with quantiles=True to predict quantiles.")
        if levels.ndim > 1 or not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"quantiles must be numbers from 0 to 1, not {quantiles!r}.")
        model, n_threads = self.model_, thread_count(self.n_jobs)
        neighbours = self._view("neighbours", lambda: index_targets(model, self._kept_targets))
        found = predict_quantiles(model, neighbours, source, levels.ravel(), n_threads)
        return found if levels.ndim else found[:, 0]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> NDArray[np.float64]:
        """The low and the high end of a central range that holds y with chance `coverage`."""
        if not 0 < coverage <= 1:
            raise ValueError(f"coverage must be above 0 and up to 1, not {coverage!r}.")
        return self.predict_quantiles(X, [(1 - coverage) / 2, (1 + coverage) / 2])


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
