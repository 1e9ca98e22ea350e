"""What the tuned classifier and regressor share: from parameters to a search, and back."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from inspect import signature
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from treeforge.data.scalars import plain
from treeforge.estimators.ensemble import Ensemble
from treeforge.estimators.parameters import (
    METRIC,
    NONE,
    RATE,
    TREE_DEFAULTS,
    Rule,
    check_values,
    integer,
    make_recipe,
    number,
    one_of,
)
from treeforge.estimators.record import FitRecord, FittedAttribute, extra
from treeforge.estimators.sampling import row_weights
from treeforge.estimators.setting_aside import encode_times, set_aside
from treeforge.learn.out_of_bag import by_output
from treeforge.learn.recipe import Recipe
from treeforge.learn.resemblance import find_copies, time_column
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training, encode_like
from treeforge.learn.tuning.judging import Judged, deal_blocks, deal_windows, later_rows
from treeforge.learn.tuning.problem import BLOCKS, DEVIANCES, Problem, ResidualForest, seed_for
from treeforge.learn.tuning.results import RECIPE_FIELDS, parameters_of
from treeforge.learn.tuning.search import Outcome, search
from treeforge.model.fitted import Model
from treeforge.model.forest import Forest
from treeforge.progress import Progress, warn_caller

TUNE = "tune"

_LIST_OF_DICTS: Rule = (
    "a list of dicts",
    lambda value: isinstance(value, list | tuple) and all(isinstance(x, Mapping) for x in value),
)
_OF_RESIDUAL_FOREST = {*RECIPE_FIELDS, "shrinkage", "step", "n_estimators"} - {"criterion"}
# An additive model's trees would not keep to these.
_SIZES_OF_TREES = {"n_estimators", "min_samples_split", "min_samples_leaf"}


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
        "additive": (number(1e100),),
        "residual_forests": (one_of(TUNE), _LIST_OF_DICTS),
    }
    tunable = (*RECIPE_FIELDS, "shrinkage", "n_estimators", "additive")
    return own | {name: (one_of(TUNE), *own[name]) for name in tunable}


def _is_tuned(value: Any) -> bool:
    return isinstance(value, str) and value == TUNE


def _unit_weights(table: Training, sample_weight: Any) -> NDArray[np.float64] | None:
    """Weights with a mean of 1, since the shrinkage is measured in rows."""
    weights = row_weights(table, sample_weight, None, True)
    return None if weights is None else weights / weights[weights > 0].mean()


def _reversed(directions: Any) -> Any:
    if isinstance(directions, Mapping):
        return {name: -direction for name, direction in directions.items()}
    return [-direction for direction in directions]


def _validation_rows(training: Training, validation: Any, seed: int) -> Judged:
    X, y, sample_weight = validation
    no_trees = Forest({}, training.source.n_columns, training.n_classes, "")
    try:
        table = encode_like(training.model(no_trees, None), X, y, training.n_threads)
        weights = _unit_weights(table, sample_weight)
    except ValueError as error:
        raise ValueError(f"In validation: {error}") from error
    return Judged(table, weights, True, deal_blocks(table, None, seed))


class TunedForest(Ensemble):
    """A forest whose fit is a search. Once fitted, it is like any other."""

    _criterion: ClassVar[str]
    warm_start = False

    scoring: Any
    max_nodes: int | None
    shrinkage: float | str
    additive: float | str = TUNE  # also for older pickles, which lack it

    oob_loss_ = extra("The Brier score, mean squared error or deviance to expect on new rows.")

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        validation: Any = None,
        time: Any = None,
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
        validation : boolean mask, (X, y) or (X, y, sample_weight), optional
            Rows that judge the candidates in place of the out-of-bag rows, such as those of
            another source. `oob_score_` and `oob_loss_` then refer to them. No tree is grown on
            them. A mask marks them among the rows of `X`, and so works in a pipeline too.
        time : str or array-like of shape (rows,), optional
            Each row's date or other time, or the name of the column that holds them. Each of the
            last four tenths of the rows is then predicted from the rows before it, and these make
            the choices and the scores. The model itself is grown on all rows.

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
        if validation is not None and time is not None:
            raise ValueError("Pass validation or time, not both: each says which rows judge.")
        (X, y, sample_weight, groups), validation = set_aside(
            validation, X, y, sample_weight, groups
        )
        training = self.encode(X, y)
        if groups is validation is time is None and (name := time_column(training)) is not None:
            warn_caller(
                f"The rows are in the order of {name!r}. oob_score_ holds for new rows of the same "
                f"period, and not for later ones. To choose and score for those, pass "
                f"time={name!r} to fit, or --time on the command line."
            )
        with Progress(None, "trees", self.verbose) as progress:
            problem = self._problem(training, sample_weight, groups, validation, time, progress)
            outcome = search(problem)
        return self.adopt(self._record_of(problem, outcome))

    def _problem(
        self,
        training: Training,
        sample_weight: Any,
        groups: Any,
        validation: Any,
        time: Any,
        progress: Progress,
    ) -> Problem:
        given = {name: value for name, value in self.get_params().items() if not _is_tuned(value)}
        if self.max_nodes and given.get("n_estimators", 1) > self.max_nodes:
            raise ValueError(
                f"max_nodes={self.max_nodes} cannot hold n_estimators={self.n_estimators} trees."
            )
        weights = _unit_weights(training, sample_weight)
        groups = find_copies(training) if groups is None else groups
        recipe, sampling = super().plan(training, weights, groups)
        seed, times, windows = seed_for(BLOCKS, sampling.seed), None, None
        if recipe.criterion in DEVIANCES and (
            training.y.shape[1] > 1 or given.get("residual_forests")
        ):
            raise ValueError(
                f"criterion={recipe.criterion!r} needs one output in y, and no residual_forests."
            )
        if time is not None:
            times = encode_times(time, training)
            windows = deal_windows(times, weights)
            judged = later_rows(training, weights, windows)
        elif validation is None:
            block = deal_blocks(training, sampling.groups, seed)
            judged = Judged(training, weights, False, block, sampling.groups)
        else:
            judged = _validation_rows(training, validation, seed)
        metric = None if self.scoring is None else self._fit_metric(self.scoring, training)
        if metric:
            metric.check_weights(judged.weights)
        threshold, positive = self._decision(training).values()
        is_plain = given["max_depth"] or given.get("max_forests") == 1 or _SIZES_OF_TREES & {*given}
        problem = Problem(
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
            additive=given.get("additive", 0.0 if is_plain else None),
            times=times,
            windows=windows,
            metric=metric,
            residual_forests=self._residual_forests(training, recipe, given),
            threshold=threshold,
            positive=positive,
        )
        if metric and problem.chooses_threshold and metric.ignores_some_errors:
            raise ValueError(
                f"scoring={metric.name} has no best threshold, since flagging all rows, or almost "
                "none, serves it best. Use a metric that counts both kinds of error, such as 'f1' "
                "or 'balanced_accuracy', or set decision_threshold."
            )
        return problem

    def _residual_forests(
        self, training: Training, first: Recipe, given: dict[str, Any]
    ) -> tuple[ResidualForest, ...] | None:
        if "residual_forests" not in given:
            return None
        forests = []
        for own in given["residual_forests"]:
            if own.keys() != _OF_RESIDUAL_FOREST or any(map(_is_tuned, own.values())):
                raise ValueError(
                    f"Each of residual_forests must set {sorted(_OF_RESIDUAL_FOREST)}, as those "
                    f"in best_params_ do. Got {own!r} instead."
                )
            check_values(own, {**self._rules, "step": (RATE,)}, "residual_forests")
            recipe = make_recipe(self._starting_parameters() | dict(own), training)
            recipe = replace(recipe, in_ensemble=first.in_ensemble)
            sizes = float(own["shrinkage"]), float(own["step"]), own["n_estimators"]
            forests.append(ResidualForest(recipe, *sizes))
        n_trees = sum(forest.n_trees for forest in forests)
        if len(forests) >= given["max_forests"] or n_trees >= given.get("n_estimators", np.inf):
            raise ValueError(
                f"residual_forests has {len(forests)} forest(s) and {n_trees} trees. max_forests "
                "and n_estimators count them too, and must leave room for the first forest."
            )
        return tuple(forests)

    def _record_of(self, problem: Problem, outcome: Outcome) -> FitRecord:
        first, *later = (parameters_of(each) | {"step": each.step} for each in outcome.choices)
        n_trees = sum(choice.n_trees for choice in outcome.choices)
        chosen = first | {"n_estimators": n_trees, "max_forests": len(outcome.choices)}
        chosen["additive"] = float(outcome.additive)
        if later:
            chosen["residual_forests"] = [
                {name: value for name, value in forest.items() if name in _OF_RESIDUAL_FOREST}
                for forest in later
            ]
        own = self.get_params()
        extras = {
            "best_params_": {name: value for name, value in chosen.items() if name in own},
            "oob_loss_": outcome.loss,
            "_tuning_results": outcome.results,
        }
        if problem.windows is not None:
            extras["_is_forecast"] = True
        is_out_of_bag = not problem.judged.is_validation
        record = self.complete(problem.training, problem.sampling, outcome.forest)
        assert isinstance(record.model, Model)
        is_smoothed = bool(later or outcome.additive or outcome.choices[0].shrinkage)
        model = replace(record.model, smoothed=is_smoothed, finish=outcome.finish)
        if problem.metric and outcome.threshold is not None:
            model = replace(model, positive_class=problem.metric.positive)
        return replace(
            record,
            model=model,
            oob_score=outcome.score,
            oob_predictions=by_output(problem.training, outcome.means) if is_out_of_bag else None,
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
        start = TREE_DEFAULTS | {"criterion": self._criterion, "max_features": "sqrt"}
        own = super().tree_parameters()
        return start | {name: value for name, value in own.items() if not _is_tuned(value)}

    def _recipe(self, training: Training) -> Recipe:
        return replace(make_recipe(self._starting_parameters(), training), in_ensemble=True)

    def tree_parameters(self) -> dict[str, Any]:
        """The parameters of the first forest's trees; before a fit, where the search starts.

        Returns
        -------
        dict
        """
        chosen = {} if self._record is None else self._record.extras.get("best_params_", {})
        return self._starting_parameters() | chosen

    def _forest_sizes(self) -> list[int]:
        """The trees of each forest, and 1 for each additive tree. Edited trees are one forest."""
        results = self.fit_record_.extras["_tuning_results"]
        if self.fit_record_.draws is None:
            return [len(self)]
        return results["n_estimators"][results["chosen"]].tolist() + [1] * self._n_additive_trees

    @property
    def _n_additive_trees(self) -> int:
        """They come last, and drew no rows."""
        chosen = self.fit_record_.extras["best_params_"]
        is_additive = chosen.get("additive") and self.fit_record_.draws is not None
        return len(self) - chosen["n_estimators"] if is_additive else 0

    def _tree_models(self) -> list[Model]:
        """A member gives its own leaves, but a classifier's additive tree holds no shares."""
        models = super()._tree_models()
        count = len(models) - self._is_classifier * self._n_additive_trees
        return [replace(model, finish=None) for model in models[:count]] + models[count:]

    def oob_curve(self, X: Any = None, y: Any = None, metric: Any = None) -> Any:
        """The out-of-bag score of the first 1, 2, ... trees, if the model is a single forest.

        Parameters
        ----------
        X, y, metric
            As for `RandomForestRegressor.oob_curve`.

        Returns
        -------
        Series

        Examples
        --------
        >>> from sklearn.datasets import make_friedman1
        >>> from treeforge import TunedForestRegressor
        >>> X, y = make_friedman1(100, random_state=0)
        >>> len(TunedForestRegressor(n_estimators=20, max_forests=1).fit(X, y).oob_curve(X, y))
        20
        """
        if len(self._forest_sizes()) > 1:
            setting = "additive=0" if self._is_classifier else "max_forests=1"
            raise ValueError(
                "The first trees of a sum of forests are no model by themselves. Read oob_score_, "
                f"or fit with {setting}."
            )
        return super().oob_curve(X, y, metric)

    @FittedAttribute
    def best_params_(self) -> dict[str, Any]:
        """The parameters that fit this model again: those that were chosen, or set."""
        found = deepcopy(self.fit_record_.extras["best_params_"])
        defaults = signature(type(self)).parameters
        for name, value in self.get_params(deep=False).items():
            default = defaults[name].default
            is_default = value is default or (isinstance(value, str | int) and value == default)
            if not (is_default or name in found or name in ("n_jobs", "verbose")):
                found[name] = value
        model = self.model_
        if model.classes and model.decision_threshold is not None:
            position, threshold = model.positive_class, model.decision_threshold
            if position == 0 and "pos_label" not in found and "monotonic_cst" in found:
                found["monotonic_cst"] = _reversed(found["monotonic_cst"])  # it follows pos_label
            label = plain(model.classes[0][model.shown_class])
            found |= {"decision_threshold": threshold, "pos_label": label}
        return found

    @property
    def tuning_results_(self) -> Any:
        """What was tried, as a pandas frame with a row for each forest, candidate and node size."""
        import pandas as pd

        return pd.DataFrame(self.fit_record_.extras["_tuning_results"])
