"""The subcommands and their arguments. The work is done in the modules beside this one."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Exit, Option, Typer

import treeforge
from treeforge.cli import options as shared
from treeforge.cli.options import Algorithm, Format, Task, columns, read_options

app = Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"treeforge {treeforge.__version__}")
        raise Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Fast, exact decision trees and random forests, from table files."""


@app.command()
def fit(
    data: shared.Data,
    target: Annotated[str, Option("--target", "-t", metavar="COLUMN", help="What to predict.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    algorithm: Annotated[Algorithm, Option("--algorithm", "-a")] = Algorithm.RANDOM_FOREST,
    task: Annotated[Task | None, Option(help="Default: chosen from the target.")] = None,
    trees: Annotated[int | None, Option(min=1, metavar="N", help="The number of trees.")] = None,
    max_depth: Annotated[int | None, Option(min=1, metavar="N", help="The deepest level.")] = None,
    seed: Annotated[int | None, Option(min=0, metavar="N", help="The random seed.")] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Any estimator parameter. Repeatable."),
    ] = None,
    drop: shared.Drop = None,
    categorical: Annotated[list[str] | None, columns("A column to read as categories.")] = None,
    numeric: Annotated[list[str] | None, columns("A column to read as numbers.")] = None,
    skip_unlabelled: Annotated[
        bool, Option("--skip-unlabelled", help="Leave out rows that have no target.")
    ] = False,
    score: Annotated[bool, Option(help="Report an out-of-bag or held-out score.")] = True,
    jobs: shared.Jobs = None,
    scheduler: shared.Scheduler = None,
    separator: shared.Separator = None,
    skip_rows: shared.SkipRows = None,
    no_header: shared.NoHeader = False,
    encoding: shared.Encoding = "utf-8",
    decimal: shared.DecimalMark = None,
    date_order: shared.DateOrder = None,
    na_values: shared.NaValues = None,
) -> None:
    """Fit a model on a table, and save it."""
    options = read_options(locals())
    from treeforge.cli import choices, fitting

    named = {"n_estimators": trees, "max_depth": max_depth, "random_state": seed}
    wish = choices.Wish(algorithm, task, choices.parameters(named, settings or []), score)
    fitter = partial(fitting.fit_here, jobs=jobs)
    if scheduler:
        from treeforge.cli.cluster import fit_on_cluster

        fitter = partial(fit_on_cluster, address=scheduler)
    fitting.fit(fitting.Request(data, target, options, wish, skip_unlabelled), output, fitter)


@app.command()
def predict(
    model: shared.ModelFile,
    data: shared.Data,
    output: Annotated[
        Path,
        Option("--output", "-o", help="A .csv, .tsv or .parquet; with --scheduler, a new folder."),
    ],
    probabilities: Annotated[
        bool, Option("--probabilities", "-p", help="Add a column for each class.")
    ] = False,
    keep: Annotated[list[str] | None, columns("A column to pass through, such as an id.")] = None,
    drop: Annotated[
        list[str] | None, columns("A column to ignore, if the model has no column names.")
    ] = None,
    jobs: shared.Jobs = None,
    scheduler: shared.Scheduler = None,
    separator: shared.Separator = None,
    skip_rows: shared.SkipRows = None,
    no_header: shared.NoHeader = False,
    encoding: shared.Encoding = "utf-8",
    decimal: shared.DecimalMark = None,
    date_order: shared.DateOrder = None,
    na_values: shared.NaValues = None,
) -> None:
    """Score a table of any length, and write a row for each of its rows."""
    options = read_options(locals())
    from treeforge.cli import scoring

    request = scoring.Request(data, options, tuple(dict.fromkeys(keep or ())), probabilities)
    scorer = partial(scoring.predict_here, jobs=jobs)
    if scheduler:
        from treeforge.cli.cluster import predict_on_cluster

        scorer = partial(predict_on_cluster, address=scheduler)
    scoring.predict(model, request, output, scorer)


@app.command()
def evaluate(
    model: shared.ModelFile,
    data: shared.Data,
    target: Annotated[
        str | None,
        Option("--target", "-t", metavar="COLUMN", help="The true values. Default: as in fit."),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
    drop: shared.Drop = None,
    jobs: shared.Jobs = None,
    separator: shared.Separator = None,
    skip_rows: shared.SkipRows = None,
    no_header: shared.NoHeader = False,
    encoding: shared.Encoding = "utf-8",
    decimal: shared.DecimalMark = None,
    date_order: shared.DateOrder = None,
    na_values: shared.NaValues = None,
) -> None:
    """Measure a model on a labelled table."""
    options = read_options(locals())
    from treeforge.cli import evaluating

    evaluating.evaluate(model, data, target, options, as_json, jobs)


@app.command()
def show(
    model: shared.ModelFile,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Draw into this .svg, .png or .pdf.")
    ] = None,
    tree: shared.TreeNumber = None,
    depth: shared.Depth = None,
    importances: Annotated[
        bool, Option("--importances", help="Draw the columns' importances, not a tree.")
    ] = False,
) -> None:
    """Describe a model, or draw it."""
    from treeforge.cli import showing

    if output is None:
        showing.describe(model, tree, depth)
    else:
        showing.draw(model, output, tree, depth, importances)


@app.command()
def export(
    model: shared.ModelFile,
    output: Annotated[
        Path | None, Option("--output", "-o", help="The file to write. Default: print.")
    ] = None,
    form: Annotated[
        Format | None, Option("--format", "-f", help="Default: from the output's suffix.")
    ] = None,
    tree: shared.TreeNumber = None,
    depth: shared.Depth = None,
    dialect: Annotated[
        str | None, Option(metavar="duckdb|sqlite|postgresql", help="SQL: the database.")
    ] = None,
    result: Annotated[
        str | None, Option(metavar="prediction|probability|leaf", help="SQL: what it yields.")
    ] = None,
    label: Annotated[str | None, Option(help="SQL: the class of the probability.")] = None,
    duration_unit: Annotated[
        str | None, Option(metavar="s|ms|us|ns", help="SQL: what a duration counts in SQLite.")
    ] = None,
) -> None:
    """Write a model as SQL, ONNX, Graphviz, text or a table of rules."""
    from treeforge.cli import exporting

    given = {"tree": tree, "depth": depth, "dialect": dialect, "result": result, "label": label}
    exporting.export(model, output, form, given | {"duration_unit": duration_unit})


@app.command()
def warmup() -> None:
    """Compile every kernel now, as when building a container image."""
    from treeforge.cli import compiling

    compiling.warm_up()
