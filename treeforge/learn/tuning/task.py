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
from treeforge.learn.tuning.panel import Judged, Panel
from treeforge.model.forest import Forest
from treeforge.progress import Progress
from treeforge.threads import ordered_map

Job = TypeVar("Job")
Result = TypeVar("Result")

BLOCKS, PANEL, RACE, TEAMS = range(4)
"""The uses of a search's seeds. Each team has its own, from `TEAMS` on."""

SHRINKAGES = (0.0, 1.0, 3.0, 8.0, 20.0, 50.0, 150.0, 500.0)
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
class Task:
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
    metric: Metric | None = None
    """None stands for the squared error of the values, which is the Brier score of classes."""
    threshold: float | None = None
    positive: int | None = 1
    _has_failed: Event = field(default_factory=Event)
    _counting: Any = field(default_factory=Lock)

    @cached_property
    def chooses_threshold(self) -> bool:
        """Whether the metric is served by a threshold on the best probabilities."""
        is_open = self.threshold is None and self.training.n_classes == (2,)
        return is_open and self.metric is not None and self.metric.judges_labels

    @cached_property
    def panel(self) -> Panel:
        """The rows that judge the candidates."""
        return Panel(self.judged, seed_for(PANEL, self.sampling.seed))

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
