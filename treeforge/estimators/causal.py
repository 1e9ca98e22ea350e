"""The causal forest: how much a treatment changes an outcome, and for whom."""

from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from treeforge.data.targets import encode_treatment, encode_weights
from treeforge.estimators.forest_base import BaseForest
from treeforge.estimators.parameters import NONE, REGRESSOR_RULES, integer, make_recipe
from treeforge.estimators.record import FittedAttribute, recorded
from treeforge.estimators.sampling import plan_little_bags
from treeforge.explain.checking import warn_if_broken
from treeforge.learn import effects
from treeforge.learn.draws import Draws
from treeforge.learn.effects import BAG_SIZE, AverageEffect, Centred, Floats, Qini, Stretch, Units
from treeforge.learn.recipe import Recipe
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training
from treeforge.model.fitted import model_of
from treeforge.progress import Verbose, warn_caller
from treeforge.threads import thread_count

_FEWEST_CENTRING_TREES = 50  # so that some tree leaves each row out
_ROWS_SHOWN = 5


def _warn_of_overlap(is_poor: NDArray[np.bool_], n_rows: int, advice: str) -> None:
    if len(rows := np.flatnonzero(is_poor)):
        shown = ", ".join([*map(str, rows[:_ROWS_SHOWN]), *["..."] * (len(rows) > _ROWS_SHOWN)])
        warn_caller(
            f"Poor overlap in {len(rows):,} of {n_rows:,} rows (positions {shown}): rows like them "
            f"nearly all got the same treatment, so their effect is mostly a guess. {advice}"
        )


class CausalForest(BaseForest):
    """Honest trees that estimate how much a treatment changes the outcome, for each row.

    The estimates are effects only if `X` holds all that drives both the treatment and the outcome,
    and nothing that the treatment changed. docs/causal.md is the guide.

    Parameters
    ----------
    n_estimators : int, default=1000
        The number of trees, at least 4. With fewer, the standard errors are larger.
    max_depth : int or None, default=None
        The greatest depth of a tree.
    min_samples_leaf : int, float or None, default=None
        The fewest rows that shape a leaf. None is 15, and more in a large table or if few rows are
        treated, or few are not.
    max_features : int, float, {"sqrt", "log2"} or None, default=1.0
        The features that a node draws, or their share.
    max_samples : int, float or None, default=None
        The rows or groups that a tree draws, at most half of them, which None is. Half of those
        shape the tree, and the others fill its leaves.
    categorical_features, random_state, n_jobs, verbose
        As for `RandomForestRegressor`.

    Attributes
    ----------
    oob_prediction_ : ndarray of shape (rows,)
        The effect of each row of the fit, from the trees that left it out.
    propensity_ : ndarray of shape (rows,)
        The treatment that each row of the fit could expect: if it is 0 or 1, its chance.
    poor_overlap_ : ndarray of bool, of shape (rows,)
        Whether under a tenth of the treatment's variance is left among rows like this one.
    feature_importances_ : ndarray of shape (features,)
        Each feature's share of the differences between the rows' estimated effects.

    Examples
    --------
    >>> import numpy as np
    >>> from treeforge import CausalForest
    >>> rng = np.random.default_rng(0)
    >>> X, treated = rng.random((2000, 2)), rng.random(2000) < 0.5
    >>> y = X[:, 1] + 4 * treated * (X[:, 0] > 0.5) + rng.normal(0, 0.5, 2000)
    >>> forest = CausalForest(200).fit(X, y, treatment=treated)
    >>> [round(effect) for effect in forest.predict([[0.2, 0.5], [0.8, 0.5]])]
    [0, 4]
    >>> round(forest.average_effect().effect)
    2
    """

    _rules = REGRESSOR_RULES | {
        "n_estimators": (integer(2 * BAG_SIZE),),
        "min_samples_leaf": (NONE, *REGRESSOR_RULES["min_samples_leaf"]),
    }
    __metadata_request__fit: ClassVar = {"groups": False, "treatment": True}

    min_samples_leaf: float | None

    oob_prediction_ = recorded(
        "oob_predictions", "Each row's effect in the trees that left it out."
    )

    def __init__(
        self,
        n_estimators: int = 1000,
        *,
        max_depth: int | None = None,
        min_samples_leaf: float | None = None,
        max_features: float | str | None = 1.0,
        max_samples: float | None = None,
        categorical_features: Any = "from_dtype",
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: Verbose = "auto",
    ) -> None:
        self._store(locals())

    @property
    def _rows(self) -> dict[str, Any]:
        if "_scored_rows" not in (extras := self.fit_record_.extras):
            raise AttributeError(
                "This needs the rows of the fit, which a model from the command line does not "
                "hold. Fit it in Python."
            )
        return extras["_scored_rows"]

    @FittedAttribute
    def propensity_(self) -> Any:
        """The treatment that each row of the fit could expect: if it is 0 or 1, its chance."""
        return self._rows["propensity"]

    @FittedAttribute
    def poor_overlap_(self) -> Any:
        """For each row of the fit, whether rows like it nearly all got the same treatment."""
        return self._rows["is_poor"]

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        treatment: Any = None,
    ) -> Self:
        """Centre the outcome and the treatment, and grow trees on how they vary together.

        Parameters
        ----------
        X : frame, array or sparse matrix
            What was known of each row before the treatment. A frame may hold text, dates and
            missing values.
        y : array-like of shape (rows,)
            The outcome: numbers or booleans.
        sample_weight : array-like of shape (rows,), optional
            How much each row counts, as in a survey. Weights do not add to the evidence.
        groups : array-like of shape (rows,), optional
            A label for each row, such as its school. Standard errors then allow for the rows of a
            group being alike.
        treatment : array-like of shape (rows,)
            Required: whether each row was treated, or its dose. An effect is per unit of it.

        Returns
        -------
        self

        Examples
        --------
        >>> from treeforge import CausalForest
        >>> X, y, dose = [[0]] * 300, [10, 12, 14] * 100, [0, 1, 2] * 100
        >>> CausalForest(20).fit(X, y, treatment=dose).predict([[0]]).round().tolist()
        [2.0]
        """
        given = self.encode(X, y)
        treatment = encode_treatment(treatment, given.source.n_rows)
        sampling = self._sampling(given, sample_weight, groups)
        centred = self._centre(given, treatment, sampling)
        training = given.with_targets(np.column_stack([centred.outcome, centred.treatment]))
        forest = self._grow(training, self._recipe(training), sampling, range(self.n_estimators))
        record = self.complete(training, sampling, forest)
        model = model_of(record.model)
        means = effects.out_of_bag_means(model.forest, training, sampling)
        slopes = np.nan_to_num(effects.slope_of(means.T), nan=centred.slope)
        stretch = centred.stretch(slopes)
        rows = {
            "treatment": treatment,
            "propensity": centred.propensity,
            "is_poor": centred.has_poor_overlap,
            "score": centred.scores(stretch(slopes)),
            "weight": sampling.sample_weight,
            "group": sampling.groups,
        }
        _warn_of_overlap(rows["is_poor"], len(treatment), "poor_overlap_ marks them.")
        record = replace(
            record,
            model=model.with_finish(lambda mean: stretch(effects.slope_of(mean))),
            draws=Draws.of(given, sampling),
            importances=effects.importances(forest, training, slopes, centred.units),
            oob_predictions=np.where(np.isnan(means[:, 0]), np.nan, stretch(slopes)),
            extras={"_scored_rows": rows, "_stretch": stretch._asdict()},
        )
        return self.adopt(record)

    def _targets(self, y: Any, n_rows: int) -> Floats:
        outcome = super()._targets(y, n_rows)
        if outcome.shape[1] > 1:
            raise ValueError(f"y must be one outcome, but has {outcome.shape[1]} columns.")
        return outcome

    def _centre(self, given: Training, treatment: Floats, sampling: Sampling) -> Centred:
        n_trees = max(_FEWEST_CENTRING_TREES, self.n_estimators // 5)
        return Centred(given, treatment, sampling, n_trees)

    def _sampling(self, training: Training, sample_weight: Any, groups: Any) -> Sampling:
        n_rows = training.source.n_rows
        weights = encode_weights(sample_weight, n_rows)
        return plan_little_bags(self, n_rows, weights, groups, BAG_SIZE)

    def _recipe(self, training: Training) -> Recipe:
        parameters = self.tree_parameters()
        if self.min_samples_leaf is None:
            parameters["min_samples_leaf"] = effects.leaf_size(training.y[:, -1])
        return replace(make_recipe(parameters, training), in_ensemble=True)

    def _response(self, training: Training) -> Training:
        return effects.with_gradients(training, self._recipe(training).min_samples_leaf)

    def _leaf_values(self, training: Training) -> Floats:
        return effects.moments(*training.y.T)

    def predict(self, X: Any, check_input: bool = True, *, return_std: bool = False) -> Any:
        """The effect of one unit of treatment on the outcome, on average over rows like each.

        Parameters
        ----------
        X : frame, array or sparse matrix
            The columns of the fit. For the rows of the fit, see `oob_prediction_`.
        check_input : bool, default=True
            Accepted as in scikit-learn. The input is always checked.
        return_std : bool, default=False
            Whether to give the standard errors too.

        Returns
        -------
        effect : ndarray of shape (rows,)
        std : ndarray of shape (rows,)
            With `return_std`. It measures the luck of the training rows, not the forest's bias.

        Examples
        --------
        >>> from treeforge import CausalForest
        >>> forest = CausalForest(20).fit([[0]] * 40, range(40), treatment=[0, 1] * 20)
        >>> effect, std = forest.predict([[0]], return_std=True)
        >>> bool(abs(effect[0]) < std[0])
        True
        """
        if not return_std:
            return super().predict(X)
        source, model = self._bind(X), self.model_
        stretch = Stretch(**self.fit_record_.extras["_stretch"])
        found = effects.with_errors(model, stretch, source, thread_count(self.n_jobs))
        warn_if_broken(model, source)
        return found

    def average_effect(self, subset: Any = None, confidence_level: float = 0.95) -> AverageEffect:
        """The doubly robust average effect over the rows of the fit, by their weights.

        Parameters
        ----------
        subset : array-like of bool, of shape (rows of the fit,), optional
            The rows to average over. Choose them by their features, not by their treatment,
            outcome or estimated effect.
        confidence_level : float, default=0.95
            That of the interval.

        Returns
        -------
        AverageEffect
            A named tuple of the `effect`, its standard error `std`, and the interval from `low` to
            `high`.

        Examples
        --------
        >>> import numpy as np
        >>> from treeforge import CausalForest
        >>> age, treated = np.arange(400) // 8, np.arange(400) % 2
        >>> forest = CausalForest(20).fit(age[:, None], 3 * treated, treatment=treated)
        >>> round(forest.average_effect(age >= 30).effect, 1)
        3.0
        """
        rows = self._rows
        if not (isinstance(confidence_level, Real) and 0 < float(confidence_level) < 1):
            raise ValueError(
                f"confidence_level must lie between 0 and 1, not {confidence_level!r}."
            )
        scores, weights, groups = rows["score"], rows["weight"], rows["group"]
        is_chosen = np.ones(len(scores), bool) if subset is None else np.asarray(subset)
        if is_chosen.dtype != bool or is_chosen.shape != scores.shape:
            raise ValueError(
                f"subset must be True or False for each of the {len(scores):,} rows of the fit, "
                f"but has the shape {is_chosen.shape} and the type {is_chosen.dtype}."
            )
        weights = is_chosen * (1.0 if weights is None else weights)
        for name, values in ("treatments", rows["treatment"]), ("groups", groups):
            if values is not None and len(np.unique(values[weights > 0])) < 2:
                raise ValueError(
                    f"An average effect needs rows of at least two {name}, but subset has "
                    f"{np.count_nonzero(weights):,} row(s) with weight, and fewer {name} than that."
                )
        advice = "Leave them out with subset=~forest.poor_overlap_."
        _warn_of_overlap(rows["is_poor"] & (weights > 0), np.count_nonzero(weights), advice)
        return effects.average_of(scores, Units(len(scores), weights, groups), confidence_level)

    def qini_curve(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        treatment: Any = None,
    ) -> Qini:
        """What treating the rows with the highest predicted effects first gains, on held-out rows.

        These rows are centred by forests of their own, so they need not come from an experiment.

        Parameters
        ----------
        X, y, sample_weight, groups, treatment
            As for `fit`, but of rows and groups that the forest has not seen.

        Returns
        -------
        Qini
            A named tuple. Its `curve` is a frame, by the share of rows that are treated: the `gain`
            in the mean outcome of all rows, that of treating as many at `random`, and the standard
            error `std` of their difference. `area` is the mean of that difference over the shares,
            and `std` its standard error. The ranking helps if `area` is well above twice `std`.

        Examples
        --------
        >>> import numpy as np
        >>> from treeforge import CausalForest
        >>> rng = np.random.default_rng(0)
        >>> X, treated = rng.random((2000, 1)), rng.random(2000) < 0.5
        >>> y = 3 * treated * X[:, 0] + rng.normal(size=2000)
        >>> forest = CausalForest(50).fit(X[:1000], y[:1000], treatment=treated[:1000])
        >>> qini = forest.qini_curve(X[1000:], y[1000:], treatment=treated[1000:])
        >>> qini.area > 2 * qini.std
        True
        """
        held, draws = self._encode_again(X, y, thread_count(self.n_jobs)), self.fit_record_.draws
        if draws and draws.fits(held, draws.sampling):
            raise ValueError(
                "These are the rows of the fit, on which any ranking looks good. Hold some rows "
                "out of the fit, and pass those."
            )
        treatment = encode_treatment(treatment, held.source.n_rows)
        sampling = self._sampling(held, sample_weight, groups)
        centred = self._centre(held, treatment, sampling)
        _warn_of_overlap(centred.has_poor_overlap, len(treatment), "Leave such rows out.")
        # Scores made from the forest's own effects would lean towards them.
        return effects.qini_of(self.predict(X), centred.scores(centred.slope), centred.units)

    def drawn_rows(self, X: Any, y: Any, n_jobs: int | None = None) -> tuple[Training, Sampling]:
        """The rows of the fit, and how the trees drew them. Their targets are the rows' scores.

        A score is a noisy reading of the row's effect. So a rise in the squared error against the
        scores, as permutation importance measures it, is one against the true effects.

        Parameters
        ----------
        X, y
            The rows of the fit, in the same order. Other rows raise a ValueError.
        n_jobs : int, optional
            The threads for work on the result.

        Returns
        -------
        training : Training
        sampling : Sampling
        """
        training, sampling = super().drawn_rows(X, y, n_jobs)
        return replace(training, y=self._rows["score"][:, None]), sampling
