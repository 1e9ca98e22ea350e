"""`treeforge fit`."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
from sklearn.base import clone, is_classifier

from treeforge.cli import report
from treeforge.cli.choices import Wish, choose_task, make_estimator
from treeforge.data.atomic import write_atomically
from treeforge.data.files import ReadOptions, read_training, refuse_overwrite

_HELD_OUT_SHARE = 0.2
_MIN_ROWS_TO_HOLD_OUT = 10
_BY_ROW = ("oob_decision_function_", "oob_prediction_")


@dataclass(frozen=True)
class Request:
    """What to fit, and on what."""

    data: Path
    target: str
    options: ReadOptions
    wish: Wish
    skips_unlabelled: bool

    def note_unlabelled(self, count: int, n_rows: int) -> list[str]:
        """The note on `count` rows without a target, unless they are an error."""
        if count == n_rows:
            raise ValueError(f"The target {self.target!r} has no value in any row.")
        if count and not self.skips_unlabelled:
            raise ValueError(
                f"The target {self.target!r} is missing in {count:,} of {n_rows:,} rows. Fill "
                "them, or leave them out with --skip-unlabelled."
            )
        return [f"Left out {count:,} row(s) with no target."] if count else []


class Fitted(NamedTuple):
    """An estimator, and what there is to say of its fit."""

    estimator: Any
    n_rows: int
    task: str
    notes: list[str]


def fit(request: Request, output: Path, fitter: Callable[[Request], Fitted]) -> None:
    """Fit by `fitter`, save and report."""
    _check_output(output, request.data)
    fitted = fitter(request)
    estimator, notes = fitted.estimator, fitted.notes
    # A file that is shipped should say nothing of single training rows.
    state = {name: value for name, value in estimator._saved_state().items() if name not in _BY_ROW}
    estimator._restore(estimator.model_, state | {"target_name_": request.target})
    estimator.save(output)
    if "oob_score_" in state:
        notes.append(f"Out-of-bag {report.score(is_classifier(estimator), state['oob_score_'])}")
    print(f"Target {request.target!r}, {fitted.n_rows:,} rows: {fitted.task}.")
    print(report.columns(estimator.model_), *notes, sep="\n")
    print(f"Saved {type(estimator).__name__} ({report.size(estimator.model_)}) to {output}")


class _Rehearsal(Exception):
    """Abandons a write that was only begun to see whether it can be."""


def _check_output(output: Path, data: Path) -> None:
    """Fail now, not after a long fit."""
    refuse_overwrite(output, [data])
    if output.suffix.lower() in (".csv", ".tsv", ".parquet", ".pq"):
        raise ValueError(f"{output} is named like a table. Name the model like model.tforge.")
    with suppress(_Rehearsal), write_atomically(output):
        raise _Rehearsal


def fit_here(request: Request, jobs: int | None) -> Fitted:
    """Fit in this process."""
    features, target, notes = read_training(request.data, request.target, request.options)
    is_gap = pc.is_null(target, nan_is_null=True)
    if unlabelled := request.note_unlabelled(pc.sum(is_gap).as_py(), len(target)):
        features, target = features.filter(pc.invert(is_gap)), target.filter(pc.invert(is_gap))
    task, reason = choose_task(request.wish, request.target, target, len(target))
    estimator = make_estimator(request.wish, task, jobs).fit(features, target)
    notes += unlabelled
    if request.wish.wants_score and not hasattr(estimator, "oob_score_"):
        notes.append(_held_out_score(estimator, features, target))
    if jobs and "n_jobs" in estimator.get_params():  # it is about this run, not about the model
        estimator.set_params(n_jobs=None)
    return Fitted(estimator, len(target), f"{task} ({reason})", notes)


def _held_out_score(estimator: Any, features: Any, target: Any) -> str:
    """The score of a second fit, on most of the rows; the saved model has seen them all."""
    n_rows = len(target)
    if n_rows < _MIN_ROWS_TO_HOLD_OUT:
        return "Too few rows to hold some out for a score."
    is_held = np.random.default_rng(0).permutation(n_rows) < _HELD_OUT_SHARE * n_rows
    twin = clone(estimator).fit(features.filter(~is_held), target.filter(~is_held))
    truth, predicted = target.filter(is_held), twin.predict(features.filter(is_held))
    if is_classifier(estimator):
        score = float(np.mean(truth.to_numpy() == predicted))
    else:
        from sklearn.metrics import r2_score

        score = r2_score(truth.to_numpy().astype(np.float64), predicted)
    return f"Held-out {report.score(is_classifier(estimator), score)}, on {len(truth):,} rows"
