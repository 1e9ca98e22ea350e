"""What the tuned classifier and regressor share: from parameters to a search, and back."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from treeforge.estimators.forest_base import ForestEstimator
from treeforge.estimators.parameters import (
    METRIC,
    NONE,
    Rule,
    integer,
    make_recipe,
    number,
    one_of,
)
from treeforge.estimators.record import FitRecord, extra
from treeforge.estimators.weights import row_weights
from treeforge.learn.metrics import Metric
from treeforge.learn.out_of_bag import by_output
from treeforge.learn.recipe import Recipe
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training, encode_like
from treeforge.learn.tuning.panel import Judged, deal_blocks
from treeforge.learn.tuning.results import RECIPE_FIELDS, parameters_of
from treeforge.learn.tuning.search import Outcome, search
from treeforge.learn.tuning.task import BLOCKS, Task, seed_for
from treeforge.model.fitted import Model
from treeforge.model.forest import Forest
from treeforge.progress import Progress

TUNE = "tune"

_STARTING_POINT = {
    "splitter": "best",
    "max_features": "sqrt",
    "categorical_split": "one_vs_rest",
    "missing": "auto",
    "min_samples_leaf": 1,
    "min_samples_split": 2,
}
_NEVER_SET = {
    "min_weight_fraction_leaf": 0.0,
    "max_leaf_nodes": None,
    "min_impurity": 0.0,
    "min_impurity_decrease": 0.0,
    "ccp_alpha": 0.0,
}


def tuned_rules(rules: Mapping[str, tuple[Rule, ...]], *criteria: str) -> dict[str, Any]:
    """A plain forest's rules, with "tune" allowed where the search can choose."""
    own = {
        **rules,
        "criterion": (one_of(*criteria),),
        "categorical_split": (one_of("one_vs_rest", "subset"),),
        "shrinkage": (number(1e100),),
        "scoring": (NONE, METRIC),
        "max_nodes": (NONE, integer(1)),
        "max_forests": (integer(1),),
    }
    tunable = (*RECIPE_FIELDS, "shrinkage", "n_estimators")
    return own | {name: (one_of(TUNE), *own[name]) for name in tunable}


def _is_tuned(value: Any) -> bool:
    return isinstance(value, str) and value == TUNE


def _unit_weights(table: Training, sample_weight: Any) -> NDArray[np.float64] | None:
    """Weights with a mean of 1, since the shrinkage is measured in rows."""
    weights = row_weights(table, sample_weight, None, True)
    return None if weights is None else weights / weights[weights > 0].mean()


def _validation_rows(training: Training, validation: Any, seed: int) -> Judged:
    if not isinstance(validation, (tuple, list)) or len(validation) not in (2, 3):
        raise ValueError("validation must be (X, y) or (X, y, sample_weight).")
    X, y = validation[:2]
    sample_weight = validation[2] if len(validation) == 3 else None
    no_trees = Forest({}, training.source.n_columns, training.n_classes, "")
    try:
        table = encode_like(training.model(no_trees, None), X, y, training.n_threads)
        weights = _unit_weights(table, sample_weight)
    except ValueError as error:
        raise ValueError(f"In validation: {error}") from error
    return Judged(table, weights, True, deal_blocks(table, None, seed))


class TunedForest(ForestEstimator):
    """A forest whose fit is a search. Once fitted, it is like any other."""

    _fixed: ClassVar = _NEVER_SET
    _criterion: ClassVar[str]
    bootstrap, max_samples, oob_score, warm_start = True, None, False, False

    scoring: Any
    max_nodes: int | None
    shrinkage: float | str

    best_params_ = extra("The chosen parameters, with those that were set, as a dict.")
    oob_loss_ = extra("The Brier score or mean squared error to expect on new rows.")

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, validation: Any = None
    ) -> Self:
        """Search for the best forest, and grow it.

        Parameters
        ----------
        X : frame, array or sparse matrix
            The features. A frame may hold text, dates and missing values.
        y : array-like of shape (rows,) or (rows, outputs)
            The labels or values.
        sample_weight : array-like of shape (rows,), optional
            How much each row counts, in the trees and in the scores.
        groups : array-like of shape (rows,), optional
            A label for each row, such as its customer. Trees then draw whole groups, so that the
            choices and the scores hold for new groups.
        validation : (X, y) or (X, y, sample_weight), optional
            Rows that judge the candidates in place of the out-of-bag rows, such as the latest of
            a time series. `oob_score_` and `oob_loss_` then refer to them. No tree is grown on
            them.

        Returns
        -------
        self

        Examples
        --------
        >>> import numpy as np
        >>> from treeforge import TunedForestRegressor
        >>> X = np.random.default_rng(0).normal(size=(600, 3))
        >>> y = X[:, 0] + X[:, 1] ** 2
        >>> model = TunedForestRegressor().fit(X[:450], y[:450], validation=(X[450:], y[450:]))
        >>> model.oob_score_ > 0.8
        True
        """
        training = self.encode(X, y)
        with Progress(None, "trees", self.verbose) as progress:
            task = self._task(training, sample_weight, groups, validation, progress)
            outcome = search(task)
        return self.adopt(self._record_of(task, outcome))

    def _task(
        self,
        training: Training,
        sample_weight: Any,
        groups: Any,
        validation: Any,
        progress: Progress,
    ) -> Task:
        given = {name: value for name, value in self.get_params().items() if not _is_tuned(value)}
        if self.max_nodes and given.get("n_estimators", 1) > self.max_nodes:
            raise ValueError(
                f"max_nodes={self.max_nodes} cannot hold n_estimators={self.n_estimators} trees."
            )
        weights = _unit_weights(training, sample_weight)
        recipe, sampling = self._plan(training, weights, groups)
        seed = seed_for(BLOCKS, sampling.seed)
        if validation is None:
            judged = Judged(training, weights, False, deal_blocks(training, sampling.groups, seed))
        else:
            judged = _validation_rows(training, validation, seed)
        metric = None if self.scoring is None else Metric(self.scoring, training.classes)
        if metric and judged.weights is not None and not metric.takes_weights:
            raise ValueError(f"The rows have weights, but {metric.name} takes no sample_weight.")
        return Task(
            training,
            sampling,
            judged,
            recipe,
            tuned=frozenset(name for name in RECIPE_FIELDS if _is_tuned(vars(self).get(name))),
            progress=progress,
            shrinkage=given.get("shrinkage"),
            n_trees=given.get("n_estimators"),
            max_nodes=self.max_nodes,
            max_forests=given.get("max_forests", 1),
            metric=metric,
            threshold=self._given_threshold(training),
        )

    def _record_of(self, task: Task, outcome: Outcome) -> FitRecord:
        chosen = parameters_of(outcome.choices[0])
        chosen |= {"n_estimators": len(outcome.forest), "max_forests": len(outcome.choices)}
        own = self.get_params()
        extras = {
            "best_params_": {name: value for name, value in chosen.items() if name in own},
            "oob_loss_": outcome.loss,
            "_tuning_results": outcome.results,
        }
        is_out_of_bag = not task.judged.is_validation
        record = self.complete(task.training, task.sampling, outcome.forest)
        assert isinstance(record.model, Model)
        is_smoothed = len(outcome.choices) > 1 or outcome.choices[0].shrinkage > 0
        return replace(
            record,
            model=replace(record.model, smoothed=is_smoothed),
            oob_score=outcome.score,
            oob_predictions=by_output(task.training, outcome.means) if is_out_of_bag else None,
            chosen_threshold=outcome.threshold,
            extras=extras,
        )

    def plan(
        self, training: Training, sample_weight: Any = None, groups: Any = None
    ) -> tuple[Recipe, Sampling]:
        """Raise a TypeError, since only the search in `fit` can tell how the trees grow.

        Parameters
        ----------
        training, sample_weight, groups
            As for `RandomForestClassifier.plan`.

        Raises
        ------
        TypeError
        """
        raise TypeError(
            f"{type(self).__name__} searches on one machine, so only its own fit can grow it."
        )

    def _starting_parameters(self) -> dict[str, Any]:
        start = _STARTING_POINT | {"criterion": self._criterion}
        own = super().tree_parameters()
        return start | {name: value for name, value in own.items() if not _is_tuned(value)}

    def _recipe(self, training: Training) -> Recipe:
        n_rows, n_classes = training.source.n_rows, training.n_classes
        return make_recipe(self._starting_parameters(), training.schema, n_rows, n_classes)

    def tree_parameters(self) -> dict[str, Any]:
        """The parameters of the first forest's trees; before a fit, where the search starts.

        Returns
        -------
        dict
        """
        chosen = {} if self._record is None else self._record.extras.get("best_params_", {})
        return self._starting_parameters() | chosen

    @property
    def tuning_results_(self) -> Any:
        """What was tried, as a pandas frame with a row for each forest, candidate and node size."""
        import pandas as pd

        return pd.DataFrame(self.fit_record_.extras["_tuning_results"])
