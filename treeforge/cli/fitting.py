"""`treeforge fit`."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Number
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier

from treeforge.cli import report
from treeforge.cli.choices import Wish, choose_task, make_estimator
from treeforge.cli.options import Algorithm
from treeforge.data.atomic import write_atomically
from treeforge.data.files import ReadOptions, read_training, refuse_overwrite
from treeforge.data.schema import Conventions
from treeforge.data.source import bind
from treeforge.data.survival import encode_survival
from treeforge.data.targets import encode_classes, encode_numbers, find_labels
from treeforge.estimators.persistence import prepare_to_ship
from treeforge.estimators.survival import RandomSurvivalForest
from treeforge.learn.metrics import Metric
from treeforge.model.fitted import Model
from treeforge.predict.predictor import predictor_of

_HELD_OUT_SHARE = 0.2
_MIN_TO_HOLD_OUT = 10


@dataclass(frozen=True)
class FitRequest:
    """What to fit, and on what."""

    data: Path
    target: str | None
    options: ReadOptions
    wish: Wish
    skips_unlabelled: bool
    groups: str | None
    time: str | None = None

    def __post_init__(self) -> None:
        if self.time is not None and self.wish.algorithm is not Algorithm.TUNED_FOREST:
            raise ValueError(f"--time needs --algorithm {Algorithm.TUNED_FOREST}.")
        is_isolation = self.wish.algorithm is Algorithm.ISOLATION_FOREST
        if is_isolation and (self.target or self.groups or self.wish.task):
            raise ValueError(
                f"{self.wish.algorithm} takes no --target, --task or --groups. Leave out labels "
                "and ids with --drop."
            )

    def note_unlabelled(self, count: int, n_rows: int) -> list[str]:
        """The note on `count` rows without a target, unless they are an error."""
        name = repr(self.target) + (f" or {self.wish.event!r}" if self.wish.event else "")
        if count == n_rows:
            raise ValueError(f"The target {name} has no value in any row.")
        if count and not self.skips_unlabelled:
            raise ValueError(
                f"The target {name} is missing in {count:,} of {n_rows:,} rows. Fill "
                "them, or leave them out with --skip-unlabelled."
            )
        return [f"Left out {count:,} row(s) with no target."] if count else []


class Fitted(NamedTuple):
    """An estimator, and what there is to say of its fit."""

    estimator: Any
    n_rows: int
    task: str
    notes: list[str]
    conventions: Conventions
    markers: dict[str, list[Any]]


def fit(request: FitRequest, output: Path, fitter: Callable[[FitRequest], Fitted]) -> None:
    """Fit by `fitter`, save and report."""
    _check_output(output, request.data)
    fitted = fitter(request)
    estimator, notes = fitted.estimator, fitted.notes
    schema = estimator.model_.schema.with_conventions(fitted.conventions, fitted.markers)
    event = request.wish.event
    prepare_to_ship(estimator, request.target if event is None else [request.target, event], schema)
    estimator.save(output)
    notes += report.near_duplicates(estimator.model_, request.target)
    notes += report.choices(estimator) + report.out_of_bag(estimator)
    subject = "No target" if request.target is None else f"Target {request.target!r}"
    print(f"{subject}, {fitted.n_rows:,} rows: {fitted.task}.")
    print(report.columns(estimator.model_), *notes, sep="\n")
    print(f"Saved {type(estimator).__name__} ({report.size(estimator.model_)}) to {output}")


class _TrialWrite(Exception):
    """Abandons a write that was only begun to see whether it can be."""


def _check_output(output: Path, data: Path) -> None:
    """Fail now, not after a long fit."""
    refuse_overwrite(output, [data])
    if output.suffix.lower() in (".csv", ".tsv", ".parquet", ".pq"):
        raise ValueError(f"{output} is named like a table. Name the model like model.tforge.")
    with suppress(_TrialWrite), write_atomically(output):
        raise _TrialWrite


def fit_here(request: FitRequest, jobs: int | None) -> Fitted:
    """Fit in this process."""
    data = read_training(request.data, request.target, _reading(request))
    features, target, notes = data.features, data.target, data.notes
    if request.target is None:
        forest = make_estimator(request.wish, None, jobs).fit(features).set_params(n_jobs=None)
        share = report.share(np.mean(forest.predict(features) < 0))
        notes.append(
            f"Outliers, which score below 0: {share} of rows; see --set contamination=0.01"
        )
        return Fitted(forest, len(features), "odd rows", notes, data.conventions, data.markers)
    is_missing = pc.is_null(target, nan_is_null=True)
    if (event := request.wish.event) is not None:
        if event not in features.column_names or event == request.groups:
            raise ValueError(f"--event needs a column of its own in {request.data}, not {event!r}.")
        is_missing = pc.or_(is_missing, pc.is_null(features[event], nan_is_null=True))
    if unlabelled := request.note_unlabelled(pc.sum(is_missing).as_py(), len(target)):
        is_labelled = pc.invert(is_missing)
        features, target = features.filter(is_labelled), target.filter(is_labelled)
    if event is not None:
        y = encode_survival(pa.table({request.target: target, event: features[event]}), None, True)
        target = pa.table({"time": y[:, 0], "event": y[:, 1] > 0})
        features = features.drop_columns([event])
    groups = None
    if request.groups is not None:
        groups = _group_numbers(request.groups, features[request.groups])
        features = features.drop_columns([request.groups])
        notes.append(f"Column {request.groups!r} makes {groups.max() + 1:,} groups of rows.")
    task, reason = choose_task(request.wish, request.target, target, len(target))
    estimator = make_estimator(request.wish, task, jobs)
    if request.wish.treatment is not None:
        notes += _fit_effects(request, estimator, features, target, groups)
    elif request.time is None:
        _fit(estimator, features, target, groups)
    else:
        if request.time not in features.column_names:
            raise ValueError(f"--time needs a column of {request.data}, not {request.time!r}.")
        times = features[request.time]
        features = features.drop_columns({request.time}.intersection(request.options.drop))
        estimator.fit(features, target, groups=groups, time=times)
    notes += unlabelled
    is_scored = hasattr(estimator, "oob_score_") or request.wish.treatment is not None
    if request.wish.wants_score and not is_scored:
        notes.append(_held_out_score(estimator, features, target, groups))
    if jobs and "n_jobs" in estimator.get_params():  # it is about this run, not about the model
        estimator.set_params(n_jobs=None)
    return Fitted(
        estimator, len(target), f"{task} ({reason})", notes, data.conventions, data.markers
    )


def _reading(request: FitRequest) -> ReadOptions:
    """The options, by which groups and times are read even if dropped, and groups as codes."""
    name = request.groups
    drop = tuple(other for other in request.options.drop if other not in (name, request.time))
    options = replace(request.options, drop=drop)
    if name is None:
        return options
    if name == request.target:
        raise ValueError(f"Column {name!r} is both the target and in --groups.")
    return replace(options, categorical=(*options.categorical, name))


def _group_numbers(name: str, cells: Any) -> NDArray[np.intp]:
    if cells.null_count:
        raise ValueError(f"Column {name!r} of --groups is missing in {cells.null_count:,} row(s).")
    return np.unique(cells.combine_chunks().indices.to_numpy(), return_inverse=True)[1]


def _fit(estimator: Any, features: Any, target: Any, groups: NDArray[np.intp] | None) -> Any:
    """A single tree draws no rows, so only its score depends on the groups."""
    if groups is not None and "n_estimators" in estimator.get_params(deep=False):
        return estimator.fit(features, target, groups=groups)
    return estimator.fit(features, target)


def _fit_effects(
    request: FitRequest, estimator: Any, features: Any, target: Any, groups: Any
) -> list[str]:
    """Fit a causal forest, and return the lines on its average effect."""
    if (name := request.wish.treatment) not in features.column_names:
        raise ValueError(f"--treatment needs a column of its own in {request.data}, not {name!r}.")
    for column, cells in (request.target, target), (name, features[name]):
        first = cells.drop_null().slice(0, 1).to_pylist()
        if first and not isinstance(first[0], Number):
            raise ValueError(
                f"An effect needs numbers, but {column!r} holds {first[0]!r}. Write yes and no "
                "as 1 and 0."
            )
    estimator.fit(features.drop_columns([name]), target, groups=groups, treatment=features[name])
    is_poor = estimator.poor_overlap_
    with warnings.catch_warnings(action="ignore"):  # the fit has warned of poor overlap
        lines = [report.average_effect("Average effect", estimator.average_effect())]
    if is_poor.any():
        with suppress(ValueError):  # too few rows are left
            title = f"Without the {is_poor.sum():,} rows of poor overlap"
            lines.append(report.average_effect(title, estimator.average_effect(~is_poor)))
    return lines


def _twin_of(estimator: Any) -> Any:
    """Fewer rows must not change which class a threshold refers to."""
    twin = clone(estimator)
    if estimator.model_.decision_threshold is not None:
        twin.set_params(pos_label=estimator.pos_label_)
    return twin


def _truth(model: Model, target: Any) -> NDArray[Any]:
    """A class that only the held-out rows have is -1, and so counts as wrong."""
    if model.classes is None:
        return encode_numbers(target)
    codes, (labels,) = encode_classes(target)
    return find_labels(labels, model.classes[0])[codes]


def _held_out_score(
    estimator: Any, features: Any, target: Any, groups: NDArray[np.intp] | None
) -> str:
    """The score of a second fit, on most of the rows or groups; the saved model has seen all."""
    units = np.arange(len(target)) if groups is None else groups
    n_units = units.max() + 1
    if n_units < _MIN_TO_HOLD_OUT:
        return f"Too few {'rows' if groups is None else 'groups'} to hold some out for a score."
    is_held = (np.random.default_rng(0).permutation(n_units) < _HELD_OUT_SHARE * n_units)[units]
    rest = None if groups is None else groups[~is_held]
    twin = _fit(_twin_of(estimator), features.filter(~is_held), target.filter(~is_held), rest)
    if isinstance(twin, RandomSurvivalForest):
        score = twin.score(features.filter(is_held), target.filter(is_held))
        return f"Held-out concordance: {score:.4f}, on {is_held.sum():,} rows"
    model, source = twin.model_, bind(twin.model_.schema, features.filter(is_held))
    truth = _truth(model, target.filter(is_held))
    metric = Metric(None, model.classes, model.positive_class)
    score = metric(truth, predictor_of(model).answers(source), None, model.decision_threshold)
    return f"Held-out {report.score(is_classifier(estimator), score)}, on {len(truth):,} rows"
