"""Partial dependence, importance, similar rows and reasons, each on a small and a large input."""

from typing import Any

from sklearn import inspection

from bench.datasets import Split
from bench.measure import OURS, SKLEARN, Job, Row
from bench.models import Spec, forest, shared, with_threads
from bench.rows.calls import REGRESSION, Call, new_axes, split_of
from bench.rows.predicting import FULL, SHALLOW
from treeforge import explain, plot

SMALL = forest("2k-rows", 16)


def _row(
    case: str,
    spec: Spec,
    ours: Call,
    theirs: Call | None = None,
    rows: int = 0,
    floor: float | None = None,
    group: str = "brute-force",
) -> Row:
    def job(side: str, threads: int) -> Job:
        model, split = shared(spec, side, threads).model, split_of(spec, rows)
        call = theirs if theirs and side != OURS else ours
        return Job(lambda: call(with_threads(model, threads), split))

    about = f"{case}, {f'{rows:,} rows, ' * bool(rows)}{spec}"
    if theirs is None:
        return Row(f"own/{case}", about, job, [], threads="most")
    return Row(f"{group}/{case}", about, job, [SKLEARN], threads="most", floor=floor)


def _dependence(
    case: str, spec: Spec, rows: int, columns: list[int], method: str = "brute", **options: Any
) -> Row:
    return _row(
        f"partial_dependence-{case}",
        spec,
        lambda model, split: explain.partial_dependence(model, split.X_test, columns, **options),
        lambda model, split: inspection.partial_dependence(
            model, split.X_test, columns, method=method, **options
        ),
        rows,
        floor=10 if method == "brute" else None,
        group="brute-force" if method == "brute" else "call",
    )


def _importance(model: Any, split: Split) -> Any:
    return explain.oob_permutation_importance(model, split.X, split.y, n_repeats=1)


def _their_importance(model: Any, split: Split) -> Any:
    """On as many rows as a tree leaves out, so that both sides walk the same number of paths."""
    part = split.head(round(0.368 * len(split.y)))
    return inspection.permutation_importance(model, part.X, part.y, scoring="roc_auc", n_repeats=1)


def _similar(model: Any, split: Split) -> Any:
    return explain.similar_rows(model, split.X_test, split.X, 10)


def _reasons(model: Any, split: Split) -> Any:
    return explain.top_reasons(model, split.X_test)


def _plot(model: Any, split: Split) -> Any:
    return plot.plot_partial_dependence(model, split.X_test, 0, kind="both", ax=new_axes())


def _their_plot(model: Any, split: Split) -> Any:
    draw = inspection.PartialDependenceDisplay.from_estimator
    return draw(model, split.X_test, [0], kind="both", subsample=50, ax=new_axes())


ROWS = [
    _dependence("small", SMALL, 200, [0]),
    _dependence("large", REGRESSION, 10_000, [0]),
    _dependence("pair", SMALL, 2_000, [0, 1], grid_resolution=12),
    _dependence("individual", SMALL, 5_000, [0], kind="individual"),
    _dependence("against-recursion", REGRESSION, 2_000, [0], "recursion"),
    _row("plot_partial_dependence-small", SMALL, _plot, _their_plot, 200),
    _row("plot_partial_dependence-large", REGRESSION, _plot, _their_plot, 10_000),
    _row("oob_permutation_importance-small", SMALL, _importance, _their_importance),
    _row("oob_permutation_importance-large", FULL, _importance, _their_importance),
    _row("similar_rows-small", SMALL, _similar, rows=10),
    _row("similar_rows-large", FULL, _similar, rows=20_000),
    _row("top_reasons-small", SHALLOW, _reasons, rows=10),
    _row("top_reasons-large", SHALLOW, _reasons, rows=20_000),
]
