"""What a worker does in a fit. A task gives the same result wherever and whenever it runs."""

import copy
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from distributed import get_worker
from numpy.typing import NDArray

from treeforge.distributed.pieces import Assembly, Piece, assemble
from treeforge.distributed.survey import Layout
from treeforge.estimators.ensemble import ForestEstimator
from treeforge.learn.growing import grow_in
from treeforge.learn.nursery import Nursery
from treeforge.model.fitted import Model
from treeforge.model.forest import Forest, join
from treeforge.predict.predictor import predictor_of

_Pieces = Sequence[Piece | None]
_NURSERIES: WeakKeyDictionary[Assembly, Nursery] = WeakKeyDictionary()
_LOCKS: WeakKeyDictionary[Any, threading.Lock] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Job:
    """All that the tasks of one fit share."""

    estimator: ForestEstimator
    layout: Layout
    seed: int

    @property
    def walks_trees(self) -> bool:
        """Whether ending the fit sends the training rows through the trees."""
        return bool(self.estimator.oob_score or vars(self.estimator).get("quantiles"))

    def nursery(self, data: Assembly, n_threads: int) -> Nursery:
        """Where the estimator's trees grow on these rows."""
        training = data.training(self.layout, n_threads)
        recipe, sampling = self.estimator._plan(training, data.weights)
        return Nursery(training, recipe, replace(sampling, seed=self.seed))

    def model(self, forest: Forest) -> Model:
        """The model that these trees make."""
        is_hard = vars(self.estimator).get("voting") == "hard"
        return Model(self.layout.schema, forest, self.layout.classes, is_hard)


class Votes(NamedTuple):
    """For each row, the summed answers of the trees that never drew it, and their number."""

    totals: NDArray[np.float64]
    counts: NDArray[np.int32]


@contextmanager
def _whole_worker() -> Iterator[int]:
    """The worker's threads. One task has them at a time, as it has the worker's memory."""
    worker = get_worker()
    with _LOCKS.setdefault(worker, threading.Lock()):
        yield worker.state.nthreads


def _kept_nursery(job: Job, data: Assembly, n_threads: int) -> Nursery:
    """A worker ranks the columns once, and keeps them for as long as Dask keeps the rows."""
    if data not in _NURSERIES:
        _NURSERIES[data] = job.nursery(data, n_threads)
    return _NURSERIES[data]


def grow(job: Job, data: Assembly, trees: range) -> Forest:
    """Grow the trees with these numbers."""
    with _whole_worker() as n_threads:
        return grow_in(_kept_nursery(job, data, n_threads), trees)


def grow_on_sample(
    job: Job, pieces: _Pieces, trees: range, judges: _Pieces
) -> tuple[Forest, Votes | None]:
    """Grow the trees with these numbers, and let them vote on the rows of `judges`, if any."""
    with _whole_worker() as n_threads:
        data = assemble(pieces)
        nursery = job.nursery(data, n_threads)
        forest, sampling = grow_in(nursery, trees), nursery.sampling
        del nursery  # makes room for the judges
        if not judges:
            return forest, None
        judged = assemble(judges)
        source = judged.training(job.layout, n_threads).source
        places = np.minimum(data.ids.searchsorted(judged.ids), len(data.ids) - 1)
        is_outside = data.ids[places] != judged.ids
        totals, counts = np.zeros((len(places), forest.width)), np.zeros(len(places), np.int32)
        for number, tree in zip(trees, forest.each(), strict=True):
            is_left_out = is_outside | (sampling.counts(number)[places] == 0)
            answers = predictor_of(job.model(tree)).means(source, n_threads)
            totals += answers * is_left_out[:, None]
            counts += is_left_out
        return forest, Votes(totals, counts)


def complete(job: Job, data: Assembly, grown: Sequence[Forest]) -> ForestEstimator:
    """End a fit on all rows as a local one ends, so that out-of-bag sums keep their order.

    The result has all fitted state but the trees, which the client takes from their growers.
    """
    with _whole_worker() as n_threads:
        nursery = _kept_nursery(job, data, n_threads)
        no_trees = grown[0].select(0, 0)
        forest = join(grown) if job.walks_trees else no_trees
        fitted = copy.copy(job.estimator)._complete(nursery.plan.training, nursery.sampling, forest)
        fitted.model_ = job.model(no_trees)
        return fitted


def judge(job: Job, judges: _Pieces, votes: Votes, any_tree: Forest) -> dict[str, Any]:
    """The out-of-bag score of the rows of `judges`, and the number of them that had a vote."""
    from sklearn.metrics import r2_score

    seen, model = votes.counts > 0, job.model(any_tree)
    y = np.concatenate([piece.y for piece in judges if piece is not None])[seen]
    means = votes.totals[seen] / votes.counts[seen, None]
    if model.classes is not None:  # as codes, which every metric takes
        model = replace(model, classes=tuple(np.arange(len(labels)) for labels in model.classes))
    metric = vars(job.estimator)["oob_score"]
    if not callable(metric):
        metric = r2_score if model.classes is None else _accuracy
    truth = y[:, 0] if model.n_outputs == 1 else y
    score = float(metric(truth, model.decide(means))) if seen.sum() > 1 else np.nan
    return {"oob_score_": score, "oob_rows_": int(seen.sum())}


def _accuracy(truth: NDArray[Any], predicted: NDArray[Any]) -> float:
    return float((truth == predicted).reshape(len(truth), -1).all(axis=1).mean())
