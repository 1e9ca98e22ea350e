"""What a worker does in a fit. A task gives the same result wherever and whenever it runs."""

import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast
from weakref import WeakKeyDictionary

import numpy as np
from distributed import get_worker
from numpy.typing import NDArray
from sklearn.base import clone

from treeforge.distributed.pieces import JoinedPieces, Piece, assemble
from treeforge.distributed.survey import FrameLayout
from treeforge.estimators.ensemble import Ensemble
from treeforge.estimators.record import FitRecord
from treeforge.learn.builder import Builder
from treeforge.learn.growing import grow_in
from treeforge.learn.metrics import Metric
from treeforge.model.fitted import Model
from treeforge.model.forest import Forest, join
from treeforge.predict.predictor import predictor_of

_Pieces = Sequence[Piece | None]
_BUILDERS: WeakKeyDictionary[JoinedPieces, Builder] = WeakKeyDictionary()
_LOCKS: WeakKeyDictionary[Any, threading.Lock] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Job:
    """All that the tasks of one fit share."""

    estimator: Ensemble
    layout: FrameLayout
    seed: int

    @property
    def walks_trees(self) -> bool:
        """Whether ending the fit sends the training rows through the trees."""
        return bool(self.estimator.oob_score or getattr(self.estimator, "quantiles", None))

    def builder(self, data: JoinedPieces, n_threads: int) -> Builder:
        """Where the estimator's trees grow on these rows."""
        training = data.training(self.layout, n_threads)
        recipe, sampling = self.estimator.plan(training, data.weights)
        return Builder(training, recipe, replace(sampling, seed=self.seed))


class Votes(NamedTuple):
    """For each row, the summed predictions of the trees that never drew it, and their number."""

    totals: NDArray[np.float64]
    counts: NDArray[np.int32]


@contextmanager
def _whole_worker() -> Iterator[int]:
    """The worker's threads. One task has them at a time, as it has the worker's memory."""
    worker = get_worker()
    with _LOCKS.setdefault(worker, threading.Lock()):
        yield worker.state.nthreads


def _kept_builder(job: Job, data: JoinedPieces, n_threads: int) -> Builder:
    """A worker ranks the columns once, and keeps them for as long as Dask keeps the rows."""
    if data not in _BUILDERS:
        _BUILDERS[data] = job.builder(data, n_threads)
    return _BUILDERS[data]


def grow(job: Job, data: JoinedPieces, trees: range) -> Forest:
    """Grow the trees with these numbers."""
    with _whole_worker() as n_threads:
        return grow_in(_kept_builder(job, data, n_threads), trees)


def _for_sample(job: Job, data: JoinedPieces) -> Job:
    """Other rows judge the trees, and a sample may be a few rows short of what they would draw."""
    estimator = clone(job.estimator).set_params(oob_score=False)
    if not estimator.bootstrap and estimator.max_samples is not None:
        n_rows = len(data.ids) if data.weights is None else np.count_nonzero(data.weights)
        estimator.set_params(max_samples=min(estimator.max_samples, n_rows))
    return replace(job, estimator=estimator)


def grow_on_sample(
    job: Job, pieces: _Pieces, trees: range, scored: _Pieces
) -> tuple[Model, Votes | None]:
    """Grow the trees with these numbers, and let them vote on the rows of `scored`, if any."""
    with _whole_worker() as n_threads:
        data = assemble(pieces)
        job = _for_sample(job, data)
        builder = job.builder(data, n_threads)
        forest, sampling = grow_in(builder, trees), builder.sampling
        model = cast(Model, job.estimator.complete(builder.training, sampling, forest).model)
        del builder  # makes room for the scored rows
        if not scored:
            return model, None
        judged = assemble(scored)
        source = judged.training(job.layout, n_threads).source
        places = np.minimum(data.ids.searchsorted(judged.ids), len(data.ids) - 1)
        is_outside = data.ids[places] != judged.ids
        totals, counts = np.zeros((len(places), forest.width)), np.zeros(len(places), np.int32)
        for number, tree in zip(trees, forest.each(), strict=True):
            is_left_out = is_outside | (sampling.counts(number)[places] == 0)
            means = predictor_of(replace(model, forest=tree)).raw_means(source, n_threads)
            totals += means * is_left_out[:, None]
            counts += is_left_out
        return model, Votes(totals, counts)


def complete(job: Job, data: JoinedPieces, grown: Sequence[Forest]) -> tuple[FitRecord, list[Any]]:
    """End a fit on all rows as a local one ends, so that out-of-bag sums keep their order.

    The record lacks the trees, which the client takes from their growers. The warnings go with it.
    """
    with _whole_worker() as n_threads, warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", UserWarning)
        builder = _kept_builder(job, data, n_threads)
        no_trees = grown[0].select(0, 0)
        forest = join(grown) if job.walks_trees else no_trees
        record = job.estimator.complete(builder.training, builder.sampling, forest)
    model = replace(cast(Model, record.model), forest=no_trees)
    return replace(record, model=model), [warning.message for warning in warned]


def judge(job: Job, scored: _Pieces, votes: Votes, model: Model) -> tuple[float, int]:
    """The out-of-bag score of the rows of `scored`, and the number of them that had a vote.

    `model` tells how to finish and decide. Its trees are not used.
    """
    seen, pieces = votes.counts > 0, [piece for piece in scored if piece is not None]
    y = np.concatenate([piece.y for piece in pieces])[seen]
    by_piece = [piece.weights for piece in pieces if piece.weights is not None]
    weights = np.concatenate(by_piece)[seen] if by_piece else None
    metric = Metric(job.estimator.oob_score, model.classes, model.positive_class)
    answers = model.finished(votes.totals[seen] / votes.counts[seen, None])
    return metric(y, answers, weights, model.decision_threshold) if len(y) > 1 else np.nan, len(y)
