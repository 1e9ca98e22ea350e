"""The client's side of a fit: decide who grows which trees on which rows."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from numbers import Integral
from typing import Any, TypeVar

import dask.dataframe as dd
from dask import delayed
from distributed import as_completed, get_client
from sklearn.base import clone

from treeforge.distributed import tasks
from treeforge.distributed.pieces import Draw, assemble, cut_piece
from treeforge.distributed.survey import FrameLayout, survey
from treeforge.estimators.bagging import Bagging
from treeforge.estimators.ensemble import Ensemble
from treeforge.estimators.members import shared_traits
from treeforge.estimators.parameters import resolve_seed
from treeforge.estimators.record import FitRecord
from treeforge.estimators.tuned_base import TunedForest
from treeforge.learn.training import MAX_ROWS
from treeforge.model.decisions import check_threshold
from treeforge.model.fitted import Model
from treeforge.model.forest import join
from treeforge.progress import Progress, warn_caller
from treeforge.threads import shrinking_shares

Estimator = TypeVar("Estimator", bound=Ensemble)

_MAX_SCORED_ROWS = 200_000  # the standard error of an accuracy is then 0.001 at most
_WORKER_WAIT_SECONDS = 120
_SHARES_UNDER_WAY = 2  # for each worker, so that it never waits for the client
_MIN_SHARE_ROWS = 200_000  # over its trees; less would not repay a task


def fit(
    estimator: Estimator,
    frame: Any,
    target: Any,
    *,
    sample_weight: Any = None,
    sample_rows: int | None = None,
    groups: int = 10,
    client: Any = None,
) -> Estimator:
    """Fit a forest on a Dask DataFrame, and return it as an ordinary fitted estimator.

    Parameters
    ----------
    estimator : random forest or extra trees
        It is fitted in place.
    frame : dask.dataframe.DataFrame
        All columns but `target` and `sample_weight` are features.
    target : column name, or a list of them
        What to predict.
    sample_weight : column name, optional
        How much each row counts.
    sample_rows : int, optional
        If the frame has at most this many rows, the forest equals a local one. Otherwise its trees
        grow on samples of all partitions. The default is as many as fit the smallest worker.
    groups : int, default=10
        How many such samples there are. Each serves one group of trees.
    client : distributed.Client, optional
        The default is the current one.

    Returns
    -------
    estimator

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> from distributed import Client
    >>> from treeforge import RandomForestRegressor
    >>> frame = dd.from_dict({"x": range(100), "y": range(100)}, npartitions=2)
    >>> with Client(processes=False, host="tcp://127.0.0.1", dashboard_address=None):
    ...     len(fit(RandomForestRegressor(5), frame, "y"))
    5
    """
    _check(estimator, frame, groups=groups, sample_rows=1 if sample_rows is None else sample_rows)
    client = client or get_client()
    workers = _workers(client)
    targets = target if isinstance(target, list) else [target]
    layout = survey(client, estimator, frame, targets, sample_weight)
    check_threshold(getattr(estimator, "decision_threshold", None), layout.classes)
    seed = resolve_seed(estimator.random_state)
    run = _Run(client, frame, tasks.Job(clone(estimator), layout, seed))
    capacity = sample_rows or rows_that_fit(estimator, layout, workers)
    n_draws = _requested_draws(estimator, layout.n_rows)
    if layout.n_rows <= capacity:
        record = run.on_all_rows()
    else:
        if n_draws is None and sample_rows is None:
            capacity = min(capacity, rows_for_scorable_forest(estimator, workers))
        n_draws = n_draws or capacity
        if n_draws > capacity:
            raise ValueError(
                f"max_samples asks for {n_draws:,} rows for each tree, but a worker holds "
                f"{capacity:,}. Lower it, or give the workers more memory."
            )
        if getattr(estimator, "quantiles", None):
            raise ValueError(
                f"quantiles=True needs all {layout.n_rows:,} rows on one worker, which holds "
                f"{capacity:,}."
            )
        record = run.on_samples(capacity, n_draws, groups)
    rate = (n_draws or layout.n_rows) / layout.n_rows
    return estimator.adopt(replace(record, sampling_rate=rate))


def _check(estimator: Any, frame: Any, **counts: Any) -> None:
    if not isinstance(estimator, Ensemble) or isinstance(estimator, Bagging | TunedForest):
        raise TypeError(
            "Dask fits treeforge's random forests and extra trees, not "
            f"{type(estimator).__name__}. Fit that on frame.compute(), or on a sample."
        )
    if not isinstance(frame, dd.DataFrame):
        raise TypeError(f"Expected a Dask DataFrame, not {type(frame).__name__}.")
    estimator.check_parameters()
    if estimator.warm_start:
        raise ValueError("warm_start=True is not available on Dask.")
    if getattr(estimator, "honest", False):
        raise ValueError(
            "honest=True is not available on Dask: its leaves are filled after all trees have "
            "grown, on one machine. Fit it on frame.compute(), or on a sample."
        )
    for name, count in counts.items():
        if not isinstance(count, Integral) or int(count) < 1:
            raise ValueError(f"{name} must be a whole number >= 1, not {count!r}.")


def _requested_draws(estimator: Ensemble, n_rows: int) -> int | None:
    size = estimator.max_samples
    if size is None:
        return None
    return int(size) if isinstance(size, Integral) else max(1, int(size * n_rows))


def _workers(client: Any) -> dict[str, Any]:
    """The workers, once there is one."""
    while not (workers := client.scheduler_info(n_workers=-1)["workers"]):
        demand = client.submit(int, pure=False)  # an adaptive cluster starts none without work
        client.wait_for_workers(1, timeout=_WORKER_WAIT_SECONDS)
        del demand
    return workers


def _shares(trees: range, n_shares: int) -> list[range]:
    n_shares = min(n_shares, len(trees))
    edges = [len(trees) * share // n_shares for share in range(n_shares + 1)]
    return [trees[start:stop] for start, stop in pairwise(edges)]


class _Run:
    """Everything is a task with its recipe, never scattered, so a lost result is made again."""

    def __init__(self, client: Any, frame: Any, job: tasks.Job) -> None:
        self.job, self._client, self._parts = job, client, frame.to_delayed()
        self._trees = range(job.estimator.n_estimators)
        self._layout = delayed(job.layout, traverse=False)

    def _pieces(self, draws: list[Draw]) -> list[list[Any]]:
        """The futures of each draw's pieces, from one pass over the partitions."""
        cut, n_draws = delayed(cut_piece), len(draws)
        futures = self._client.compute(
            [
                cut(part, partition, self._layout, draw)
                for partition, part in enumerate(self._parts)
                for draw in draws
            ]
        )
        return [futures[number::n_draws] for number in range(n_draws)]

    def _submit(self, worker: str, task: Any, *arguments: Any) -> Any:
        """The worker is only preferred, in case it is lost."""
        return self._client.submit(
            task, *arguments, workers=[worker], allow_other_workers=True, pure=False
        )

    def _progress(self) -> Progress:
        return Progress(len(self._trees), "trees", self.job.estimator.verbose)

    def on_all_rows(self) -> FitRecord:
        """Every worker gets all rows, and then more trees whenever it has grown some."""
        client, workers = self._client, _workers(self._client)
        (pieces,) = self._pieces([Draw(self.job.seed, 0, 1.0)])
        data = client.submit(assemble, pieces, pure=False)
        del pieces  # frees the workers' memory
        n_threads = max(worker["nthreads"] for worker in workers.values())
        fewest = n_threads * max(1, _MIN_SHARE_ROWS // self.job.layout.n_rows)
        shares = shrinking_shares(self._trees, _SHARES_UNDER_WAY * len(workers), fewest)
        grower, parts, finished = {}, {}, as_completed(loop=client.loop)

        def send(worker: str) -> None:
            if trees := next(shares, None):
                future = self._submit(worker, tasks.grow, self.job, data, trees)
                grower[future] = worker
                finished.add(future)

        def employ(present: Iterable[str]) -> None:
            known = set(grower.values())
            for worker in [name for name in present if name not in known] * _SHARES_UNDER_WAY:
                send(worker)

        employ(workers)
        fitted = None if self.job.walks_trees else self._complete(data, [next(iter(grower))])
        with self._progress() as progress:
            for future in finished:
                send(grower[future])
                employ(client.nthreads())  # those that have joined
                parts[future] = future.result()
                progress.advance(len(parts[future]))
        if fitted is None:
            fitted = self._complete(data, list(grower))
        record, warned = fitted.result()
        for warning in warned:
            warn_caller(warning)
        model = replace(record.model, forest=join(map(parts.__getitem__, grower)))
        return replace(record, model=model)

    def _complete(self, data: Any, grown: list[Any]) -> Any:
        return self._client.submit(tasks.complete, self.job, data, grown, pure=False)

    def on_samples(self, capacity: int, n_draws: int, groups: int) -> FitRecord:
        """Each group of trees gets a sample, from which each of its trees draws `n_draws` rows."""
        job = copy.deepcopy(self.job)
        estimator, n_rows = job.estimator, job.layout.n_rows
        is_sampled = estimator.bootstrap or estimator.max_samples is not None
        if is_sampled:
            estimator.set_params(max_samples=n_draws)
        grouped = _shares(self._trees, groups)
        rate = min(capacity, n_draws * len(grouped[0])) / n_rows
        scored = []
        if estimator.oob_score:
            size = min(_MAX_SCORED_ROWS, max(capacity // 4, min(capacity, 10_000)))
            (scored,) = self._pieces([Draw(job.seed, len(grouped), size / n_rows)])
        models, votes = zip(*self._in_waves(job, grouped, rate, scored), strict=True)
        traits = shared_traits(list(models))
        model = replace(models[0], forest=join(model.forest for model in models), **traits)
        if not scored:
            return FitRecord(model)
        total = tasks.Votes(*map(sum, zip(*votes, strict=True)))  # type: ignore[arg-type]
        one_tree = replace(model, forest=model.forest.select(0, 1))
        score, n_judged = self._client.submit(tasks.judge, job, scored, total, one_tree).result()
        return FitRecord(model, oob_score=score, oob_rows=n_judged)

    def _in_waves(
        self, job: tasks.Job, grouped: list[range], rate: float, scored: list[Any]
    ) -> Iterator[tuple[Model, tasks.Votes | None]]:
        """As many samples at a time as there are workers, so that none has to spill."""
        waiting = list(enumerate(grouped))
        with self._progress() as progress:
            while waiting:
                workers = list(_workers(self._client))
                n_workers = len(workers)
                wave, waiting = waiting[:n_workers], waiting[n_workers:]
                samples = self._pieces([Draw(job.seed, number, rate) for number, _ in wave])
                calls = [
                    (job, pieces, share, scored)
                    for (_, trees), pieces in zip(wave, samples, strict=True)
                    for share in _shares(trees, n_workers // len(wave))
                ]
                results = self._client.gather(
                    [
                        self._submit(worker, tasks.grow_on_sample, *call)
                        for worker, call in zip(workers, calls, strict=False)
                    ]
                )
                del samples, calls  # frees the workers' memory before the next wave
                progress.advance(sum(len(trees) for _, trees in wave))
                yield from results


_USABLE_SHARE = 0.7  # Dask pauses a worker at 0.8 of its limit, and kills it at 0.95
_IDLE_BYTES = 400e6  # the interpreter, its libraries, the compiler and a partition being read
_BYTES_PER_CELL = 32  # pieces held and fetched (12), their matrix (8), ranks and values (12)
_BYTES_PER_THREAD = 160  # a grower's arrays, for each row
_BYTES_PER_PREDICTION = 24  # out-of-bag totals and means, for each row and class
_BYTES_PER_LEAF = 66  # two nodes, a record and an entry
_FOREST_COPIES = 3  # while it is scored: as sent, as arrays, and laid out for walking


def usable_bytes(workers: dict[str, Any]) -> float:
    """What the smallest worker has to spare."""
    limit = min(worker["memory_limit"] or float("inf") for worker in workers.values())
    return max(_USABLE_SHARE * limit - _IDLE_BYTES, 0.1 * limit)


def rows_that_fit(estimator: Ensemble, layout: FrameLayout, workers: dict[str, Any]) -> int:
    """The rows of the largest training set that every worker can hold."""
    n_threads = max(worker["nthreads"] for worker in workers.values())
    width = len(layout.targets) if layout.classes is None else sum(map(len, layout.classes))
    row_bytes = _BYTES_PER_CELL * len(layout.schema.columns) + _BYTES_PER_THREAD * n_threads
    row_bytes += _BYTES_PER_PREDICTION * width * bool(estimator.oob_score)
    return max(1, int(min(usable_bytes(workers) / row_bytes, MAX_ROWS)))


def rows_for_scorable_forest(estimator: Ensemble, workers: dict[str, Any]) -> int:
    """The rows a tree may see if the forest is to fit a worker, however noisy the target."""
    parameters = estimator.tree_parameters()
    leaf_bytes = _FOREST_COPIES * _BYTES_PER_LEAF * parameters["n_estimators"]
    n_leaves = min(usable_bytes(workers) / leaf_bytes, MAX_ROWS)
    by_depth = 2 ** min(parameters["max_depth"] or 62, 62)
    if parameters["categorical_split"] == "multiway":
        by_depth = MAX_ROWS
    leaf_size = parameters["min_samples_leaf"]
    most_leaves = min(by_depth, parameters["max_leaf_nodes"] or MAX_ROWS)
    if most_leaves <= n_leaves or not isinstance(leaf_size, Integral):
        return MAX_ROWS
    distinct_share = 0.64 if parameters["bootstrap"] else 1.0
    return max(1, int(n_leaves * int(leaf_size) / distinct_share))
