"""Treatment effects, as in Athey, Tibshirani and Wager, "Generalized Random Forests" (2019).

The outcome and the treatment are *centred*: each loses what the features predict of it. The effect
is then the slope of one on the other. A row's *score* is a noisy, doubly robust reading of its own
effect, from which averages and their errors follow.
"""

import math
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treeforge.data.source import Source
from treeforge.kernels.effects import Treatments, effect_gradients
from treeforge.learn.growing import grow_forest
from treeforge.learn.leaves import fill_leaves, variance_of_mean
from treeforge.learn.neighbours import Query
from treeforge.learn.out_of_bag import add_up_trees
from treeforge.learn.recipe import Recipe
from treeforge.learn.sampling import MEMBER, Sampling, derive_seed
from treeforge.learn.training import Response, Training
from treeforge.model.fitted import Model
from treeforge.model.forest import Forest
from treeforge.predict.importances import feature_importances
from treeforge.predict.predictor import predictor_of

if TYPE_CHECKING:
    import pandas as pd

Floats = NDArray[np.float64]

BAG_SIZE = 2

# As shares of the treatment's variance over all rows, what is left of it among similar rows:
_POOR_OVERLAP = 0.1
_LEAST_VARIANCE = 0.02  # in a score, so that no single row decides an average
_NEGLIGIBLE = 1e-9

_LARGEST = 1e50  # fourth powers must stay within float64
_MIN_ARM_ROWS = 10
_IMPORTANCE_TREES = 100
_LEAST_STRETCH, _MOST_STRETCH = 0.1, 2.0  # above zero, so that the rows keep their order


class AverageEffect(NamedTuple):
    """An average treatment effect, its standard error, and the ends of its confidence interval."""

    effect: float
    std: float
    low: float
    high: float


class Qini(NamedTuple):
    """A Qini curve, the area between it and that of a random order, and the area's error."""

    curve: "pd.DataFrame"
    area: float
    std: float


def out_of_bag_means(forest: Forest, training: Training, sampling: Sampling) -> Floats:
    """Each row's mean leaf in the trees that did not draw it; NaN if all did."""
    blank = replace(training, y=np.zeros((training.source.n_rows, forest.width)))
    *_, bag = add_up_trees(blank.model(forest, None), blank, sampling)
    return bag.means()


def _kurtosis(centred: Floats) -> float:
    """Of a treatment of yes or no, this is about one over the share of the rarer."""
    squares = np.square(centred / np.abs(centred).max())
    return float(np.square(squares).mean() / squares.mean() ** 2)


class Units:
    """The independent units behind a weighted mean: rows, or groups of them."""

    def __init__(self, n_rows: int, weights: Floats | None, groups: NDArray[Any] | None) -> None:
        self.shares = np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()
        self._unit = np.arange(n_rows) if groups is None else groups
        self.count = int(np.count_nonzero(np.bincount(self._unit, self.shares)))

    def mean(self, values: Floats) -> float:
        """By the rows' weights."""
        return float((self.shares * values).sum())

    def error(self, values: Floats) -> float:
        """The standard error of their `mean`."""
        by_unit = np.bincount(self._unit, self.shares * (values - self.mean(values)))
        return math.sqrt(np.square(by_unit).sum() * self.count / (self.count - 1))


class Stretch(NamedTuple):
    """A line from the forest's slope to its effect.

    A forest flattens real differences, and finds some in noise. How much shows out of bag.
    """

    centre: float
    factor: float
    factor_variance: float

    def __call__(self, slopes: Any) -> Any:
        return self.centre + self.factor * (slopes - self.centre)

    def variance(self, slopes: Floats, slope_variances: Floats) -> Floats:
        """That of the effects. Flattening them makes them no more certain."""
        own = max(self.factor, 1.0) ** 2 * slope_variances
        return own + self.factor_variance * np.square(slopes - self.centre)


class Centred:
    """The outcome `training.y` and the treatment, less what out-of-bag forests expect of them.

    Each forest has `n_trees` trees, which draw rows and groups as `sampling` does.
    """

    def __init__(
        self, training: Training, treatment: Floats, sampling: Sampling, n_trees: int
    ) -> None:
        self._training, self._sampling, self._trees = training, sampling, range(n_trees)
        self.units = Units(len(treatment), sampling.sample_weight, sampling.groups)
        mean, outcome = self.units.mean, training.y[:, 0]
        levels = np.unique(treatment[self.units.shares > 0])
        if len(levels) == 1:
            raise ValueError(
                f"The treatment is {levels[0]:g} in every row that has weight. An effect shows "
                "only where rows were treated differently."
            )
        for name, values in ("y", outcome), ("treatment", treatment):
            if (size := np.abs(values).max()) and not 1 / _LARGEST <= size <= _LARGEST:
                raise ValueError(
                    f"The largest magnitude in {name} is {size:g}, outside the range from "
                    f"{1 / _LARGEST:g} to {_LARGEST:g}. Rescale it."
                )
        # Leaves grow with the table, so that the noise in them fades. Scores divide by the
        # treatment's variance, so that needs the larger ones.
        n_rows = np.count_nonzero(self.units.shares)
        small, large = round(0.8 * n_rows ** (1 / 3)), math.isqrt(n_rows) // 2
        propensities = self._expect(treatment, large, number=0)
        self.propensity = propensities[1]
        self.treatment = treatment - self.propensity
        overall, squares = mean(np.square(treatment - mean(treatment))), np.square(self.treatment)
        if mean(squares) <= _NEGLIGIBLE * overall:
            raise ValueError(
                "The columns of X determine the treatment, so no similar rows were treated "
                "differently. Drop the treatment itself, and what follows from it, from X."
            )
        # The second forest does without the treatment's part in the outcome, as the first found it.
        # That part would be noise to it, which it would hand on to each row's neighbours.
        self.slope = 0.0
        for number in 1, 2:
            rest = outcome - self.slope * treatment
            self.outcome = rest - self._expect(rest, small, number)[1] + self.slope * self.treatment
            self.slope = mean(self.outcome * self.treatment) / mean(squares)
        if len(levels) == 2:
            raw, variance = (propensities - levels[0]) * (levels[1] - propensities)
        else:
            raw, variance = self._expect(squares, large, number=3)
        # Flattening lifts a variance of zero too. So the forest's own counts, where enough rows
        # bear it out.
        least = _POOR_OVERLAP * overall
        is_low = raw < least
        is_borne_out = mean(is_low * (squares - least)) < 0
        is_borne_out &= is_low.sum() >= _MIN_ARM_ROWS * _kurtosis(treatment - mean(treatment))
        self.has_poor_overlap = (variance < least) | (is_low & is_borne_out)
        self._variance = np.maximum(variance, _LEAST_VARIANCE * mean(squares))

    def _expect(self, values: Floats, leaf_rows: int, number: int) -> Floats:
        """What forest `number` expects out of bag: raw, and stretched as the values bear out.

        No row moves more than halfway to the lowest or highest value, so a chance stays a chance.
        """
        seed, mean = derive_seed(self._sampling.seed, number, MEMBER), self.units.mean
        sampling = replace(self._sampling, seed=seed, is_honest=False, bag_size=1)
        recipe = Recipe(
            "squared_error", missing="auto", min_samples_leaf=leaf_rows, in_ensemble=True
        )
        training = self._training.with_targets(np.ascontiguousarray(values[:, None]))
        forest = grow_forest(training, recipe, sampling, self._trees)
        expected = out_of_bag_means(forest, training, sampling)[:, 0]
        spread, known = expected - mean(expected), values[self.units.shares > 0]
        factor = mean(spread * (values - mean(values))) / (mean(spread * spread) or 1.0)
        line = mean(values) + spread * np.clip(factor, 0.0, _MOST_STRETCH)
        halfway = (expected + known.min()) / 2, (expected + known.max()) / 2
        return np.array([expected, line.clip(*halfway)])

    def stretch(self, slopes: Floats) -> Stretch:
        """The line that best explains the outcomes, from each row's out-of-bag slope."""
        mean, squares = self.units.mean, np.square(self.treatment)
        centre = mean(slopes * squares) / mean(squares)
        promised = self.treatment * (slopes - centre)
        if not (size := mean(promised * promised)):
            return Stretch(centre, 1.0, 0.0)
        found = self.outcome - self.slope * self.treatment
        factor = mean(promised * found) / size
        # Each row's slope comes from the other rows, which doubles the variance.
        noise = 2 * (self.units.error(promised * (found - factor * promised)) / size) ** 2
        factor = (factor + noise) / (1 + noise)  # the prior is 1, give or take 1
        return Stretch(centre, min(max(factor, _LEAST_STRETCH), _MOST_STRETCH), noise / (1 + noise))

    def scores(self, effects: Floats | float) -> Floats:
        """Each row's score, from an estimate of its effect that did not see the row."""
        return effects + self.treatment / self._variance * (self.outcome - effects * self.treatment)


def with_gradients(training: Training, min_samples_leaf: int) -> Training:
    """From rows whose `y` is the centred outcome and treatment, those that causal trees split."""
    outcome, treatment = training.y.T.copy()
    state = partial(
        Treatments, centred=treatment, min_arm_rows=min(_MIN_ARM_ROWS, min_samples_leaf)
    )
    return training.with_targets(outcome[:, None]).with_response(Response(effect_gradients, state))


def leaf_size(treatment: Floats) -> int:
    """Rows for a leaf, from the centred treatment: enough for a few of a rare one."""
    n_rows = len(treatment)
    return round(max(15, n_rows ** (1 / 3), min(4 * _kurtosis(treatment), n_rows / 32)))


def moments(outcome: Floats, treatment: Floats) -> Floats:
    """The columns whose means give a slope.

    A trace of the overall sums is added, so that rows all treated alike give the overall slope.
    """
    products, squares = outcome * treatment, treatment * treatment
    traced = (column + _NEGLIGIBLE * column.mean() for column in (products, squares))
    return np.column_stack([outcome, treatment, *traced])


def slope_of(mean: Any) -> Any:
    """The outcome's slope on the treatment, from the means of the `moments`."""
    return (mean[2] - mean[0] * mean[1]) / (mean[3] - mean[1] * mean[1])


def slope_gradient(means: Floats) -> Floats:
    """How each row's slope changes with its `means[row, :]`."""
    (outcome, treatment, _, squares), effect = means.T, slope_of(means.T)
    changes = -treatment, 2 * effect * treatment - outcome, np.ones(len(means)), -effect
    return np.column_stack(changes) / (squares - treatment * treatment)[:, None]


def with_errors(
    model: Model, stretch: Stretch, source: Source, n_threads: int
) -> tuple[Floats, Floats]:
    """Each row's effect, and its standard error."""
    means, query = predictor_of(model).raw_means(source, n_threads), Query.of(model, source)
    variances = variance_of_mean(model, query, BAG_SIZE, slope_gradient(means), n_threads)
    return model.finished(means)[:, 0], np.sqrt(stretch.variance(slope_of(means.T), variances))


def importances(forest: Forest, training: Training, slopes: Floats, units: Units) -> Floats:
    """Each feature's share of the variance of the rows' slopes that the splits remove."""
    some = forest.select(0, min(len(forest), _IMPORTANCE_TREES))
    n_threads = training.n_threads
    filled = fill_leaves(some, training.source, slopes[:, None], lambda _: units.shares, n_threads)
    return feature_importances(filled, n_threads)


def average_of(scores: Floats, units: Units, confidence_level: float) -> AverageEffect:
    """The scores' weighted mean. It takes two units or more."""
    from scipy.special import stdtrit

    effect, std = units.mean(scores), units.error(scores)
    # Rounded, since the last digits differ between versions of SciPy.
    margin = std * round(float(stdtrit(units.count - 1, (1 + confidence_level) / 2)), 7)
    return AverageEffect(effect, std, effect - margin, effect + margin)


def qini_of(priorities: Floats, scores: Floats, units: Units) -> Qini:
    """What treating rows by falling priority gains. Tied rows are each treated in part."""
    import pandas as pd

    rank = np.unique(-priorities, return_inverse=True)[1]
    tied = np.bincount(rank, units.shares)
    before, width = (tied.cumsum() - tied)[rank], np.where(tied > 0, tied, 1.0)[rank]
    average = units.mean(scores)
    excess, points = scores - average, []
    for share in (shares := np.arange(101) / 100):
        lead = excess * (np.clip((share - before) / width, 0, 1) - share)
        points.append((share * average + units.mean(lead), share * average, units.error(lead)))
    curve = pd.DataFrame(points, pd.Index(shares, name="share"), ["gain", "random", "std"])
    lead = excess * (0.5 - before - width / 2)
    return Qini(curve, units.mean(lead), units.error(lead))
