"""`treeforge show`."""

from pathlib import Path
from typing import Any

import treeforge
from treeforge.cli import report
from treeforge.data.atomic import write_atomically
from treeforge.data.files import refuse_overwrite
from treeforge.export import to_text
from treeforge.lazy import require

_NODES_SHOWN_WHOLE = 100
_DEFAULT_DEPTH = 4
_DOTS_PER_INCH = 150


def describe(path: Path, tree: int | None, depth: int | None) -> None:
    """Print what the model is, its columns by importance and, if there is just one, its tree."""
    estimator = treeforge.load(path)
    model = estimator.model_
    lines = [f"{estimator!r}: {report.size(model)}"]
    if (target := getattr(estimator, "target_name_", None)) is not None:
        lines.append(f"Target: {target!r}")
    lines += [f"Classes ({len(c):,}): {report.examples(c.tolist())}" for c in model.classes or ()]
    lines += report.choices(estimator) + report.out_of_bag(estimator)
    lines += report.conventions(model.schema.conventions)
    lines.append(_columns(estimator))
    if tree is not None or depth is not None or len(model.forest) == 1:
        if depth is None and model.forest.node_count > _NODES_SHOWN_WHOLE * len(model.forest):
            depth = _DEFAULT_DEPTH
        lines += ["", to_text(estimator, tree=chosen_tree(model, tree), max_depth=depth)]
    print("\n".join(lines))


def _columns(estimator: Any) -> str:
    importances = getattr(estimator, "feature_importances_", None)
    if importances is None:
        return report.columns(estimator.model_)
    rows = report.column_rows(estimator.model_.schema)
    rows = [
        [rows[k][0], f"{importances[k]:.3f}", *rows[k][1:]]
        for k in (-importances).argsort(kind="stable")
    ]
    headings = ["column", "importance", *report.HEADINGS]
    return "Columns, by importance:\n" + report.table([headings, *rows])


def chosen_tree(model: Any, tree: int | None) -> int:
    """The number of the tree that the user means."""
    n_trees = len(model.forest)
    if (tree is None and n_trees > 1) or (tree or 0) >= n_trees:
        raise ValueError(f"This model has {n_trees} tree(s). Pick one: --tree 0 to {n_trees - 1}.")
    return tree or 0


def draw(path: Path, output: Path, tree: int | None, depth: int | None, importances: bool) -> None:
    """Draw one tree or, if asked or for a whole forest, the importances."""
    from treeforge import plot

    form = output.suffix.lower().removeprefix(".")
    if form not in ("svg", "png", "pdf"):
        raise ValueError(f"The picture {output} must end in .svg, .png or .pdf.")
    refuse_overwrite(output, [path])
    estimator = treeforge.load(path)
    is_whole_forest = len(estimator.model_.forest) > 1 and tree is None and depth is None
    view: dict[str, Any] = {}
    if not (importances or is_whole_forest):
        view["tree"] = chosen_tree(estimator.model_, tree)
        view["max_depth"] = "auto" if depth is None else depth
    elif not hasattr(estimator, "feature_importances_"):
        raise ValueError(f"{type(estimator).__name__} has no importances. Draw a tree: --tree 0.")
    with write_atomically(output) as file:
        if view and form == "svg":
            file.write(plot.tree_svg(estimator, **view).encode())
        else:
            require("matplotlib", "plot").use("agg")
            axes = plot.plot_tree(estimator, **view) if view else plot.plot_importances(estimator)
            axes.figure.savefig(file, format=form, dpi=_DOTS_PER_INCH)
            require("matplotlib.pyplot", "plot").close(axes.figure)
    print(f"Drew {'the tree' if view else 'the importances'} in {output}")
