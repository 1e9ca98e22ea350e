"""The phrases and tables that the commands print."""

from collections.abc import Sequence
from typing import Any

from treeforge.data.describing import describe_columns
from treeforge.data.schema import Column, Conventions, Schema
from treeforge.data.spelling import fold
from treeforge.export.wording import printable
from treeforge.learn.metrics import Metric
from treeforge.model.fitted import Model

HEADINGS = ["missing", "kind", "values"]
_VALUES_SHOWN = 4
_VALUE_LENGTH = 24


def table(rows: Sequence[Sequence[Any]]) -> str:
    """Indented lines with aligned cells."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    return "\n".join(f"  {line}" for line in lines)


def examples(values: Sequence[Any]) -> str:
    """The first few of `values`."""
    shown = [
        repr(v[:_VALUE_LENGTH]) if isinstance(v, str) else str(v) for v in values[:_VALUES_SHOWN]
    ]
    return ", ".join(shown + ["..."] * (len(values) > _VALUES_SHOWN))


def share(value: float) -> str:
    """A share in per cent, which reads as none or all only if it is."""
    if value != value:
        return "-"
    return f"{value:.0%}" if value in (0, 1) else f"{min(max(value, 0.001), 0.999):.1%}"


def _kind(column: Column) -> str:
    if column.is_coded:
        return f"{column.kind} ({len(column.categories):,})" if column.categories else "empty"
    return "date" if column.date_only else column.kind


def _values(record: dict[str, Any]) -> str:
    if record["categories"] or record["low"] is None:
        return examples(record["categories"])
    ends = record["low"], record["high"]
    return " to ".join(f"{end:.8g}" if isinstance(end, float) else str(end) for end in ends)


def column_rows(schema: Schema) -> list[list[Any]]:
    """For each feature, its name and the cells under `HEADINGS`."""
    return [
        [column.name, share(record["missing"]), _kind(column), _values(record)]
        for column, record in zip(schema.columns, describe_columns(schema), strict=True)
    ]


def columns(model: Model) -> str:
    """A line for each feature."""
    return "Columns:\n" + table([["column", *HEADINGS], *column_rows(model.schema)])


def near_duplicates(model: Model, target: str | None) -> list[str]:
    """A line for each column, the target included, with values that may be meant as one."""
    found = [(column.name, column.categories) for column in model.schema.columns]
    lines = []
    for name, values in [*found, *((target, labels.tolist()) for labels in model.classes or ())]:
        first: dict[str, str] = {}
        for text in (value for value in values if isinstance(value, str)):
            if (other := first.setdefault(fold(text), text)) != text:
                lines.append(f"Column {name!r} has both {other!r} and {text!r}; they stay apart.")
                break
    return lines


def conventions(read: Conventions | None) -> list[str]:
    """A line on how the training file was read, if there is something to remember."""
    if read is None:
        return []
    said = [f'--na-values "{printable(text)}"' for text in read.na_values]
    said += [f'--decimal "{read.decimal}"'] * bool(read.decimal)
    said += [f"--date-order {read.date_order}"] * bool(read.date_order)
    said += ["--no-header"] * bool(read.headerless_width)
    return [f"Training file read as with {' '.join(said)}"] if said else []


def choices(estimator: Any) -> list[str]:
    """Lines on what tuning chose, and on the decision threshold."""
    lines, threshold = [], estimator.model_.decision_threshold
    if chosen := estimator.fit_record_.extras.get("best_params_"):
        said = (
            f"{name}={v:.4g}" if isinstance(v, float) else f"{name}={v}"
            for name, v in chosen.items()
            if name != "residual_forests"
        )
        lines.append(f"Tuned: {', '.join(said)}")
    if threshold is not None:
        label = examples([estimator.pos_label_])
        lines.append(f"Decision threshold: {label} from a probability of {threshold:.4g}")
    return lines


def out_of_bag(estimator: Any) -> list[str]:
    """A line with the out-of-bag score, if there is one."""
    value = getattr(estimator, "oob_score_", None)
    if not isinstance(value, float):
        return []
    rows = "Later-window" if "_is_forecast" in estimator.fit_record_.extras else "Out-of-bag"
    parameters = estimator.get_params(deep=False)
    metric = parameters.get("scoring", parameters.get("oob_score"))
    if hasattr(estimator, "predict_survival_function"):
        return [f"Out-of-bag concordance: {value:.4f}"]
    if metric is True or metric is None:
        lines = [f"{rows} {score(estimator.model_.classes is not None, value)}"]
        criterion, loss = parameters.get("criterion"), getattr(estimator, "oob_loss_", None)
        if criterion in ("poisson", "gamma") and loss is not None:
            lines.append(f"{rows} {criterion} deviance: {loss:.6g}")
        return lines
    if not isinstance(metric, str):
        return [f"{rows} score: {value:.4f}"]
    model = estimator.model_
    return [f"{rows} {Metric(metric, model.classes, model.positive_class).title}: {value:.4f}"]


def average_effect(title: str, found: Any) -> str:
    """A line with an average effect and its interval."""
    return f"{title}: {found.effect:.4g} (95% interval {found.low:.4g} to {found.high:.4g})"


def size(model: Model) -> str:
    """Its trees and nodes."""
    n_trees = len(model.forest)
    return f"{n_trees:,} tree{'s' * (n_trees != 1)}, {model.forest.node_count:,} nodes"


def score(is_classifier: bool, value: float) -> str:
    """A score with its name."""
    return f"{'accuracy' if is_classifier else 'R2'}: {value:.4f}"
