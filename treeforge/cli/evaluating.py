"""`treeforge evaluate`: running totals, so that a table of any length can be measured."""

import json
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.cli import report
from treeforge.cli.pipeline import read_ahead
from treeforge.data.cells import cells_of
from treeforge.data.encoding import encode_cells
from treeforge.data.files import ReadOptions, stream
from treeforge.data.scalars import plain
from treeforge.data.schema import Column
from treeforge.data.source import bind
from treeforge.model.file import read_model
from treeforge.predict.predictor import predictor_of

_TITLES = {
    "rows": "Rows",
    "unlabelled_rows": "Rows left out, for having no target",
    "unknown_class_rows": "Rows counted wrong, for a class that the model lacks",
    "accuracy": "Accuracy",
    "r2": "R2",
    "rmse": "Root mean squared error",
    "mae": "Mean absolute error",
}


class _ClassTotals:
    def __init__(self, labels: tuple[Any, ...]) -> None:
        self._labels, self.n_rows = labels, 0
        self._counts = np.zeros((3, len(labels)), np.int64)

    def add(self, truth: NDArray[Any], predicted: NDArray[Any]) -> None:
        self.n_rows += len(truth)
        chosen = truth[truth >= 0], predicted, predicted[truth == predicted]
        for counts, codes in zip(self._counts, chosen, strict=True):
            counts += np.bincount(codes.astype(np.intp), minlength=len(counts))

    def figures(self) -> dict[str, Any]:
        actual, predicted, right = self._counts.tolist()
        classes = [
            {
                "class": str(label),
                "rows": n,
                "precision": _ratio(hits, m),
                "recall": _ratio(hits, n),
            }
            for label, n, m, hits in zip(self._labels, actual, predicted, right, strict=True)
        ]
        unknown = self.n_rows - sum(actual)
        accuracy = sum(right) / self.n_rows
        return {"unknown_class_rows": unknown, "accuracy": accuracy, "classes": classes}


class _ErrorTotals:
    def __init__(self) -> None:
        self.n_rows, self._origin, self._sums = 0, 0.0, np.zeros(4)

    def add(self, truth: NDArray[Any], predicted: NDArray[Any]) -> None:
        if not np.isfinite(truth).all():
            raise ValueError("The target holds an infinity.")
        if len(truth) and not self.n_rows:
            self._origin = float(np.median(truth))  # near the mean, so that squares keep digits
        self.n_rows += len(truth)
        errors, offsets = predicted - truth, truth.astype(np.float64) - self._origin
        self._sums += [np.sum(part) for part in (errors**2, abs(errors), offsets, offsets**2)]

    def figures(self) -> dict[str, Any]:
        squared, absolute, offset, squared_offset = (self._sums / self.n_rows).tolist()
        variance = squared_offset - offset**2
        r2 = 1 - squared / variance if variance > 0 else None
        return {"r2": r2, "rmse": squared**0.5, "mae": absolute}


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def evaluate(
    path: Path, data: Path, name: str | None, options: ReadOptions, as_json: bool, jobs: int | None
) -> None:
    """Print how well the model at `path` predicts the column `name`."""
    model, description = read_model(path)
    if model.n_outputs > 1:
        raise ValueError(f"{path} predicts {model.n_outputs} targets; evaluate measures only one.")
    name = name or (description or {}).get("state", {}).get("target_name_")
    if name is None:
        raise ValueError(f"{path} does not record the name of its target. Pass --target.")
    totals: _ClassTotals | _ErrorTotals
    if model.classes is None:
        target, totals = Column(name, "number"), _ErrorTotals()
    else:
        target = Column(name, "category", tuple(map(plain, model.classes[0])))
        totals = _ClassTotals(target.categories)
    n_rows, predict = (
        0,
        predictor_of(model).winners if target.is_coded else predictor_of(model).means,
    )
    with closing(read_ahead(stream(data, model.schema, options, target=target))) as batches:
        for batch in batches:
            truth = encode_cells(target, cells_of(batch.target))
            source = bind(model.schema, batch.features)
            is_known = ~np.isnan(truth)
            totals.add(truth[is_known], predict(source, jobs).ravel()[is_known])
            n_rows += len(truth)
    if not totals.n_rows:
        raise ValueError(f"{data} has no row with a value in {name!r}.")
    figures = {"rows": totals.n_rows, "unlabelled_rows": n_rows - totals.n_rows, **totals.figures()}
    print(json.dumps(figures) if as_json else _as_text(figures))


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
