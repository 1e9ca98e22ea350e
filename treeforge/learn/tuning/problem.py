"""What a search is asked for, and what all its steps share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from threading import Event, Lock
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.tuning.grid import N_SHRINKAGES
from treeforge.lazy import cached_property
from treeforge.learn.growing import grow_forest
from treeforge.learn.metrics import Metric
from treeforge.learn.recipe import Recipe
from treeforge.learn.sampling import MEMBER, Sampling, derive_seed
from treeforge.learn.training import Training
from treeforge.learn.tuning.additive import Additive
from treeforge.learn.tuning.judging import Judged, JudgedSample, deal_blocks, left_out, only_rows
from treeforge.learn.tuning.wild import cap_weights
from treeforge.model.fitted import Model
from treeforge.model.forest import Forest
from treeforge.predict.predictor import predictor_of
from treeforge.progress import Progress
from treeforge.threads import ordered_map

Job = TypeVar("Job")
Result = TypeVar("Result")

BLOCKS, SAMPLE, RACE, FOLDS = range(4)
"""The uses of a search's seeds. Each fold has its own, from `FOLDS` on."""

SHRINKAGES = (0.0, 1.0, 3.0, 8.0, 20.0, 50.0, 150.0, 500.0)
DEVIANCES = {"poisson": 1, "gamma": 2}
"""For each criterion, the power of the mean that the variance grows with."""
_LEAST_MEAN = 1e-6  # of the mean target
_BATCH_CELLS = 1 << 21  # rows × columns of the target × trees that are held at once
_TREE_CELLS = 1 << 24  # nodes × columns of the target


def seed_for(use: int, seed: int) -> int:
    """A seed that is independent of those of the final trees."""
    return derive_seed(seed, -1 - use, MEMBER)


class ResidualForest(NamedTuple):
    """A forest on the residuals that the user has settled."""

    recipe: Recipe
    shrinkage: float
    step: float
    n_trees: int


@dataclass(frozen=True, eq=False)
class Problem:
    """The data of a search, and what the user has settled."""

    training: Training
    sampling: Sampling
    """Draws the rows of the final trees."""
    judged: Judged
    recipe: Recipe
    tuned: frozenset[str]
    """The fields of `recipe` that the search may change."""
    progress: Progress
    shrinkage: float | None = None
    n_trees: int | None = None
    max_nodes: int | None = None
    max_forests: int = 1
    residual_forests: tuple[ResidualForest, ...] | None = None
    """None leaves them to the search."""
    additive: float | None = 0.0
    """The factor of the additive model. None leaves it to the search."""
    additive_nodes: int = 0
    """The part of `max_nodes` that is kept for it."""
    times: NDArray[np.float64] | None = None
    windows: NDArray[np.int32] | None = None
    """With a time, the block of `judged` that each row of `training` is in; -1 for early rows."""
    window: int | None = None
    """In one of the `origins`, the window that its trees predict."""
    metric: Metric | None = None
    """None stands for the squared error of the values, which is the Brier score of classes."""
    threshold: float | None = None
    positive: int | None = 1
    _shared: dict[Any, Any] = field(default_factory=dict)  # what copies need not work out again
    _has_failed: Event = field(default_factory=Event)
    _counting: Any = field(default_factory=Lock)

    @cached_property
    def chooses_threshold(self) -> bool:
        """Whether the metric is served by a threshold on the best probabilities."""
        is_open = self.threshold is None and self.training.n_classes == (2,)
        return is_open and self.metric is not None and self.metric.judges_labels

    @cached_property
    def deviance(self) -> Metric | None:
        """The loss, if it is not the squared error."""
        name = self.recipe.criterion
        return Metric(f"neg_mean_{name}_deviance", None) if name in DEVIANCES else None

    def for_judging(self, means: NDArray[np.float64]) -> NDArray[np.float64]:
        """A few trees may have seen no event at all, and a mean of 0 has no deviance."""
        return np.maximum(means, _LEAST_MEAN * self.training.y.mean()) if self.deviance else means

    @property
    def sample(self) -> JudgedSample:
        """The rows that judge the candidates."""
        if "sample" not in self._shared:
            self._shared["sample"] = JudgedSample(self.judged, seed_for(SAMPLE, self.sampling.seed))
        return self._shared["sample"]

    @cached_property
    def origins(self) -> list["Problem"]:
        """For each window of time, the problem of predicting it from earlier rows; else itself."""
        if self.windows is None:
            return [self]
        return [
            replace(self, sampling=only_rows(self.sampling, self.windows < k), window=int(k))
            for k in np.unique(self.judged.block)
        ]

    @cached_property
    def is_judge(self) -> NDArray[np.bool_]:
        """Which of the judging rows are for its trees."""
        return (self.judged.block == self.window) | (self.window is None)

    def unseen_by(self, sampling: Sampling, trees: range) -> NDArray[np.bool_]:
        """For each of the trees, the rows of the sample that it may be judged on."""
        if self.judged.is_validation:
            return np.tile(self.is_judge[self.sample.rows], (len(trees), 1))
        return left_out(sampling, trees)[:, self.sample.rows].copy()

    def predict_apart(self, forest_of: Callable[["Problem"], Forest]) -> NDArray[np.float64]:
        """The means for rows that are set apart, each by the forest of its own origin."""
        table, means = self.judged.table, np.zeros(1)
        for origin in self.origins:
            forest = forest_of(origin)
            classes = table.classes if forest.width == self.width else None
            predictor = predictor_of(Model(table.schema, forest, classes))
            own = predictor.answers(table.source, table.n_threads)
            means = np.where(origin.is_judge[:, None], own, means)
        return means

    @property
    def free_columns(self) -> list[int]:
        """Those that an additive model may use, as they have no monotonic constraint."""
        directions = self.recipe.monotonic_cst or (0,) * self.training.source.n_columns
        return [column for column, direction in enumerate(directions) if not direction]

    @property
    def additive_model(self) -> Additive:
        """It depends on no choice, and not on how the choices are judged."""
        if ("additive", self.window) not in self._shared:
            training, sampling = self.training, self.sampling
            block = deal_blocks(training, sampling.groups, seed_for(BLOCKS, sampling.seed))
            weights = cap_weights(sampling.given_weights)
            weights = np.ones(sampling.n_rows) if weights is None else weights
            model = Additive(training, self.free_columns, weights, block)
            self._shared["additive", self.window] = model
        return self._shared["additive", self.window]

    def additive_scores(self) -> NDArray[np.float64]:
        """The additive model's score for each judging row, fitted without that row."""
        if not self.judged.is_validation:
            return self.additive_model.held_out
        means = self.predict_apart(lambda origin: origin.additive_model.forest)
        return means * len(self.free_columns)

    @property
    def head_start(self) -> float:
        """The part of the additive model that a regressor's forests build on."""
        return (self.additive or 0.0) if self.training.classes is None else 0.0

    @cached_property
    def offset(self) -> NDArray[np.float64]:
        """What the forests' predictions for the judging rows are added to."""
        if self.head_start:
            return self.head_start * self.additive_scores()
        return np.zeros((len(self.judged.block), 1))

    @cached_property
    def targets(self) -> NDArray[Any]:
        """Those of the first forest."""
        if self.head_start:
            return self.training.y - self.head_start * self.additive_model.held_out
        return self.training.y

    @property
    def forest_nodes(self) -> float:
        """The most that all forests together may have."""
        return (self.max_nodes or np.inf) - self.additive_nodes

    @property
    def width(self) -> int:
        """The columns of a prediction."""
        return sum(self.training.n_classes)

    @cached_property
    def sizes(self) -> NDArray[np.int64]:
        """The values of `min_samples_split` to try, in falling order."""
        if "min_samples_split" not in self.tuned:
            return np.array([self.recipe.min_samples_split])
        n_rows = self.sampling.n_rows
        smallest = max(1, (n_rows * self.width // _TREE_CELLS).bit_length())
        largest = n_rows.bit_length() - (2 if self.max_nodes else 4)
        return 1 << np.arange(max(smallest, largest), smallest - 1, -1)

    @cached_property
    def shrinkages(self) -> NDArray[np.float64]:
        """The values of the shrinkage to try."""
        values = SHRINKAGES if self.shrinkage is None else self.shrinkage
        return np.full(N_SHRINKAGES, values, np.float64)

    def sampling_for(self, use: int) -> Sampling:
        """Draws like the final ones, but independent of them."""
        return replace(self.sampling, seed=seed_for(use, self.sampling.seed))

    def grow(
        self, training: Training, recipe: Recipe, sampling: Sampling, trees: range
    ) -> Iterator[tuple[range, Forest]]:
        """The trees in batches that are small in memory. Results must not depend on the batches."""
        size = max(training.n_threads, _BATCH_CELLS // (sampling.n_rows * self.width))
        for start in range(0, len(trees), size):
            batch = trees[start : start + size]
            if self._has_failed.is_set():
                raise InterruptedError
            yield batch, grow_forest(training, recipe, sampling, batch)
            with self._counting:
                self.progress.advance(len(batch))

    def side_by_side(
        self, work: Callable[[Job, Training], Result], jobs: Sequence[Job]
    ) -> Iterator[Result]:
        """`work(job, training)` for each job, where each training has a share of the threads.

        One job's few trees would not keep all threads busy.
        """
        n_threads = self.training.n_threads
        training = self.training.with_threads(max(1, n_threads // max(1, len(jobs))))
        try:
            yield from ordered_map(lambda job: work(job, training), jobs, n_threads)
        except BaseException:  # such as Ctrl-C, which only the main thread hears
            self._has_failed.set()
            raise
