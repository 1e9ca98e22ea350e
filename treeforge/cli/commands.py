"""The subcommands and their arguments. The work is done in the modules beside this one."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Exit, Option, Typer

import treeforge
from treeforge.cli import options as shared
from treeforge.cli.options import Algorithm, Format, TaskName, columns, reads_table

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
@reads_table
def fit(
    options: Any,
    data: shared.Data,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    target: Annotated[
        str | None,
        Option("--target", "-t", metavar="COLUMN", help="What to predict, if anything."),
    ] = None,
    algorithm: Annotated[
        Algorithm, Option("--algorithm", "-a", help="Only isolation-forest needs no --target.")
    ] = Algorithm.RANDOM_FOREST,
    task: Annotated[TaskName | None, Option(help="Default: chosen from the target.")] = None,
    event: shared.Event = None,
    treatment: Annotated[
        str | None, Option(metavar="COLUMN", help="Predict this column's effect on the target.")
    ] = None,
    trees: Annotated[int | None, Option(min=1, metavar="N", help="The number of trees.")] = None,
    max_depth: Annotated[int | None, Option(min=1, metavar="N", help="The greatest depth.")] = None,
    seed: Annotated[int | None, Option(min=0, metavar="N", help="The random seed.")] = None,
    threshold: shared.Threshold = None,
    pos_label: shared.PosLabel = None,
    missing: Annotated[
        str | None,
        Option(metavar="auto|random|learn", help="Where missing values go. Default: auto."),
    ] = None,
    scoring: Annotated[
        str | None, Option(metavar="NAME", help="What tuned-forest tunes for, such as roc_auc.")
    ] = None,
    max_nodes: Annotated[
        int | None, Option(min=1, metavar="N", help="The largest size of a tuned-forest.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Any estimator parameter. Repeatable."),
    ] = None,
    drop: shared.Drop = None,
    categorical: Annotated[list[str] | None, columns("A column to read as categories.")] = None,
    numeric: Annotated[list[str] | None, columns("A column to read as numbers.")] = None,
    groups: Annotated[
        str | None, Option(metavar="COLUMN", help="Rows that belong together, as by customer.")
    ] = None,
    time: Annotated[
        str | None, Option(metavar="COLUMN", help="Tune and score for later dates than these.")
    ] = None,
    skip_unlabelled: Annotated[
        bool, Option("--skip-unlabelled", help="Leave out rows that have no target.")
    ] = False,
    score: Annotated[bool, Option(help="Report an out-of-bag or held-out score.")] = True,
    jobs: shared.Jobs = None,
    scheduler: shared.Scheduler = None,
) -> None:
    """Fit a model on a table, and save it."""
    if target is None and algorithm is not Algorithm.ISOLATION_FOREST:
        raise BadParameter("name the column to predict.", param_hint="'--target'")
    from treeforge.cli import choices, fitting

    named: dict[str, Any] = {"n_estimators": trees, "max_depth": max_depth, "random_state": seed}
    named |= {"decision_threshold": threshold, "scoring": scoring, "max_nodes": max_nodes}
    named |= {"missing": missing, "pos_label": pos_label}
    parameters = choices.parameters(named, settings or [])
    wish = choices.Wish(algorithm, task, parameters, score, event, treatment)
    fitter = partial(fitting.fit_here, jobs=jobs)
    if scheduler:
        from treeforge.cli.cluster import fit_on_cluster

        fitter = partial(fit_on_cluster, address=scheduler)
    request = fitting.FitRequest(data, target, options, wish, skip_unlabelled, groups, time)
    fitting.fit(request, output, fitter)


@app.command()
@reads_table
def predict(
    options: Any,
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
    interval: Annotated[
        float | None, Option(metavar="SHARE", help="Add the ends of an interval, such as 0.9.")
    ] = None,
    reasons: Annotated[
        int, Option(min=0, metavar="N", help="Add each row's N strongest reasons.")
    ] = 0,
    both_ways: Annotated[
        bool, Option("--both-ways", help="Let the reasons argue against the decision too.")
    ] = False,
    threshold: shared.Threshold = None,
    pos_label: shared.PosLabel = None,
    allow_broken: shared.AllowBroken = False,
    drop: shared.Ignore = None,
    jobs: shared.Jobs = None,
    scheduler: shared.Scheduler = None,
) -> None:
    """Score a table of any length, and write a row for each of its rows."""
    from treeforge.cli import reading, scoring

    table, kept = reading.TableFile(data, options, allow_broken), tuple(dict.fromkeys(keep or ()))
    request = scoring.ScoringRequest(table, kept, probabilities, interval, reasons, both_ways)
    fitted = reading.open_model(model, threshold, pos_label).model
    writer = scoring.predict_here
    if scheduler:
        from treeforge.cli.cluster import predict_on_cluster

        writer = partial(predict_on_cluster, address=scheduler)
    scores = scoring.Scores(fitted, model, request, 1 if scheduler else jobs)
    scoring.predict(scores, model, output, writer)


@app.command()
@reads_table
def evaluate(
    options: Any,
    model: shared.ModelFile,
    data: shared.Data,
    target: Annotated[
        str | None,
        Option("--target", "-t", metavar="COLUMN", help="The true values. Default: as in fit."),
    ] = None,
    event: shared.Event = None,
    as_json: shared.AsJson = False,
    threshold: shared.Threshold = None,
    pos_label: shared.PosLabel = None,
    allow_broken: shared.AllowBroken = False,
    drop: shared.Ignore = None,
    jobs: shared.Jobs = None,
) -> None:
    """Measure a model on a labelled table."""
    from treeforge.cli import evaluating, reading

    table = reading.TableFile(data, options, allow_broken)
    saved = reading.open_model(model, threshold, pos_label)
    evaluating.evaluate(saved, table, target, event, as_json, jobs)


@app.command()
@reads_table
def check(
    options: Any,
    model: shared.ModelFile,
    data: shared.Data,
    as_json: shared.AsJson = False,
    drop: shared.Ignore = None,
) -> None:
    """Compare each column of a table with the training data. Fail if one is broken."""
    from treeforge.cli import checking, reading

    checking.check(reading.open_model(model, None).model, reading.TableFile(data, options), as_json)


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
        str | None,
        Option(
            metavar="NAME", help="SQL: duckdb, sqlite, postgresql, spark, snowflake or bigquery."
        ),
    ] = None,
    result: Annotated[
        str | None, Option(metavar="prediction|probability|leaf", help="SQL: what it yields.")
    ] = None,
    label: Annotated[str | None, Option(help="SQL: the class of the probability.")] = None,
    threshold: shared.Threshold = None,
    pos_label: shared.PosLabel = None,
    exact_text: Annotated[
        bool, Option("--exact-text", help="SQL: match categories by exact spelling only.")
    ] = False,
    duration_unit: Annotated[
        str | None, Option(metavar="s|ms|us|ns", help="SQL: what a stored duration counts.")
    ] = None,
) -> None:
    """Write a model as SQL, ONNX, Graphviz, text or a table of rules."""
    from treeforge.cli import exporting

    given: dict[str, Any] = {
        "tree": tree,
        "depth": depth,
        "dialect": dialect,
        "result": result,
        "label": label,
    }
    given |= {
        "duration_unit": duration_unit,
        "threshold": threshold,
        "pos_label": pos_label,
        "exact_text": exact_text or None,
    }
    exporting.export(model, output, form, given)


@app.command()
def warmup() -> None:
    """Compile every kernel now, as when building a container image."""
    from treeforge.cli import compiling

    compiling.warm_up()
