"""`treeforge evaluate`."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from treeforge.cli import report
from treeforge.cli.reading import Reader, TableFile, parts
from treeforge.data.cells import cells_of, distinct_values, factorize
from treeforge.data.encoding import encode_cells
from treeforge.data.scalars import plain
from treeforge.data.schema import Column
from treeforge.data.spelling import fold
from treeforge.data.survival import encode_survival
from treeforge.learn.metrics import ClassTotals, ErrorTotals
from treeforge.learn.survival import concordance
from treeforge.model.file import Saved
from treeforge.predict.predictor import predictor_of

_TITLES = {
    "rows": "Rows",
    "skipped_rows": "Rows skipped, empty or above the table",
    "unlabelled_rows": "Rows left out, for having no target",
    "unknown_class_rows": "Rows counted wrong, for a class that the model lacks",
    "pos_label": "Positive class",
    "decision_threshold": "Decision threshold",
    "accuracy": "Accuracy",
    "auc": "AUC",
    "log_loss": "Log-loss",
    "brier": "Brier score",
    "concordance": "Concordance",
    "r2": "R2",
    "mse": "Mean squared error",
    "rmse": "Root mean squared error",
    "mae": "Mean absolute error",
}
_STRAY_MARKS = " .,;:'\""


def evaluate(
    saved: Saved, table: TableFile, name: Any, event: str | None, as_json: bool, jobs: int | None
) -> None:
    """Print how well the model predicts the column `name`."""
    if "is_event_time_" in saved.state:
        _evaluate_survival(saved, table, [name, event], as_json, jobs)
        return
    if "_stretch" in saved.state:
        raise ValueError(
            "A causal forest predicts effects, which no column holds. Load it in Python, and "
            "judge it by its qini_curve."
        )
    if "offset_" in saved.state:
        raise ValueError(
            "An isolation forest has no target to be judged by. `treeforge predict` writes its "
            "scores, which are negative for outliers."
        )
    if event is not None:
        raise ValueError("--event is for a survival forest, and this model is none.")
    model, name = saved.model, name or saved.target_name
    if model.n_outputs > 1:
        raise ValueError(f"This model predicts {model.n_outputs} targets; evaluate measures one.")
    if name is None:
        raise ValueError("This model does not record the name of its target. Pass --target.")
    totals: ClassTotals | ErrorTotals
    if model.classes is None:
        target, totals = Column(name, "number"), ErrorTotals()
    else:
        target = Column(name, "category", tuple(map(plain, model.classes[0])))
        totals = ClassTotals(len(target.categories))
    unknown: list[Any] = []
    with Reader(model, table, target=target) as reader:
        for batch, source in reader:
            truth = encode_cells(target, cells_of(batch.target))
            if target.is_coded and (truth < 0).any():
                unknown = _unknown_labels(target, batch.target, truth)
            for rows in parts(model, source.n_rows):
                is_known = ~np.isnan(truth[rows])
                means = predictor_of(model).answers(source.part(rows.start, rows.stop), jobs)
                labels, means = truth[rows][is_known], means[is_known]
                if isinstance(totals, ClassTotals):
                    totals.add(labels, model.winners(means), means)
                else:
                    totals.add(labels, means.ravel())
    if not totals.n_rows:
        raise ValueError(f"{table.path} has no row with a value in {name!r}.")
    reader.seen.refuse_broken(model, table)
    figures: dict[str, Any] = {
        "rows": totals.n_rows,
        "skipped_rows": reader.seen.n_skipped,
        "unlabelled_rows": reader.seen.n_rows - totals.n_rows,
    }
    if isinstance(totals, ClassTotals):
        figures["unknown_class_rows"] = totals.n_rows - int(totals.actual.sum())
        figures |= _defined(totals.figures())
        figures["classes"] = [
            {"class": str(label), "rows": int(totals.actual[at]), **_defined(totals.figures_of(at))}
            for at, label in enumerate(target.categories)
        ]
    else:
        figures |= _defined(totals.figures())
    if 2 * figures.get("unknown_class_rows", 0) > totals.n_rows:
        raise _other_labels(target, unknown, target.categories)
    if model.decision_threshold is not None:
        figures["decision_threshold"] = model.decision_threshold
        figures["pos_label"] = str(target.categories[model.shown_class])
    print(json.dumps(figures) if as_json else _as_text(figures))


def _evaluate_survival(
    saved: Saved, table: TableFile, names: list[str | None], as_json: bool, jobs: int | None
) -> None:
    """Print the concordance with the columns of time and event. It holds three numbers a row."""
    model, recorded = saved.model, saved.target_name or (None, None)
    time, event = (given or own for given, own in zip(names, recorded, strict=True))
    if time is None or event is None:
        raise ValueError("This model does not record its columns. Pass --target and --event.")
    risks, truth = [], {}
    for target in Column(time, "number"), Column(event, "boolean"):
        name, cells = target.name, []
        with Reader(model, table, target=target) as reader:
            for batch, source in reader:
                cells.append(encode_cells(Column(name, "number"), cells_of(batch.target)))
                if target.kind == "number":
                    risks.append(predictor_of(model).answers(source, jobs).ravel())
        truth[name] = np.concatenate(cells)
    is_known = ~np.isnan(truth[time] + truth[event])
    if not is_known.any():
        raise ValueError(f"{table.path} has no row with values in {time!r} and {event!r}.")
    reader.seen.refuse_broken(model, table)
    y = encode_survival(pa.table(truth).filter(is_known), is_ordered=True)
    figures = {"rows": len(y), "skipped_rows": reader.seen.n_skipped}
    figures["unlabelled_rows"] = len(is_known) - len(y)
    found = figures | _defined({"concordance": concordance(y, np.concatenate(risks)[is_known])[0]})
    print(json.dumps(found) if as_json else _as_text(found))


def _defined(figures: dict[str, float]) -> dict[str, float | None]:
    return {name: value if value == value else None for name, value in figures.items()}


def _unknown_labels(target: Column, cells: Any, truth: NDArray[Any]) -> list[Any]:
    """The labels that the model lacks. One that is a known label but for punctuation raises."""
    labels = distinct_values(
        factorize(cells_of(cells.take(np.flatnonzero(truth < 0)))), "The target"
    )
    known = {fold(str(label)).strip(_STRAY_MARKS): label for label in target.categories}
    for label in labels:
        if (bare := fold(str(label)).strip(_STRAY_MARKS)) in known:
            raise _other_labels(target, [label], [known[bare]])
    return labels


def _other_labels(target: Column, found: Any, known: Any) -> ValueError:
    return ValueError(
        f"The target {target.name!r} holds {report.examples(found)} where the model knows "
        f"{report.examples(known)}. Spell the labels as in training."
    )


def _as_text(figures: dict[str, Any]) -> str:
    lines = [
        f"{title}: {_number(figures[key])}"
        for key, title in _TITLES.items()
        if key in figures and (figures[key] or not key.endswith("_rows"))
    ]
    if "classes" in figures:
        rows = [list(map(_number, row.values())) for row in figures["classes"]]
        lines.append(report.table([list(figures["classes"][0]), *rows]))
    return "\n".join(lines)


def _number(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}" if 0.01 <= abs(value) < 1e9 or not value else f"{value:.3e}"
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else value
