"""The arguments that several commands share, and their choices."""

from collections.abc import Callable
from dataclasses import fields
from enum import StrEnum
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


class Algorithm(StrEnum):
    """What `fit` can fit."""

    RANDOM_FOREST = "random-forest"
    EXTRA_TREES = "extra-trees"
    TUNED_FOREST = "tuned-forest"
    BAGGING = "bagging"
    CART = "cart"
    C45 = "c45"
    ID3 = "id3"
    ISOLATION_FOREST = "isolation-forest"


class TaskName(StrEnum):
    """What a model predicts: labels, quantities, or times until an event."""

    CLASSIFICATION = "classification"
    REGRESSION = "regression"
    SURVIVAL = "survival"


class Format(StrEnum):
    """What `export` can write."""

    SQL = "sql"
    ONNX = "onnx"
    DOT = "dot"
    TEXT = "text"
    RULES = "rules"


def columns(description: str) -> Any:
    """An option that names a column, and may be given several times."""
    return Option(metavar="COLUMN", help=f"{description} Repeatable.")


Data = Annotated[Path, Argument(metavar="DATA", help="CSV, TSV, Parquet or a folder of Parquet.")]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
Jobs = Annotated[int | None, Option(min=1, metavar="N", help="Threads. Default: all cores.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Work on this Dask cluster. Needs Parquet.")
]
TreeNumber = Annotated[int | None, Option(min=0, metavar="N", help="One tree of a forest, from 0.")]
Depth = Annotated[int | None, Option(min=0, metavar="N", help="The depth to show.")]
Drop = Annotated[list[str] | None, columns("A column that is no feature.")]
Ignore = Annotated[list[str] | None, columns("A column to ignore, if columns match by position.")]
Event = Annotated[
    str | None,
    Option(metavar="COLUMN", help="For survival: 1 if the event happened at the target's time."),
]
AsJson = Annotated[bool, Option("--json", help="Print the figures as JSON.")]
AllowBroken = Annotated[
    bool, Option("--allow-broken", help="Go on even if a column that matters is broken.")
]
Threshold = Annotated[
    float | None,
    Option(
        "--decision-threshold",
        "--threshold",
        min=0,
        max=1,
        metavar="P",
        help="Predict the positive class from this probability up.",
    ),
]
PosLabel = Annotated[
    str | None, Option(metavar="CLASS", help="The one of two classes to find, such as fraud.")
]

_FILE_OPTIONS: dict[str, tuple[Any, Any, Any]] = {
    "separator": (str | None, None, Option(metavar="CHAR", help="The field separator, or 'tab'.")),
    "skip_rows": (int | None, None, Option(metavar="N", help="The lines above the header.")),
    "no_header": (bool, False, Option("--no-header", help="Name the columns x0, x1, and so on.")),
    "encoding": (str, "utf-8", Option(metavar="NAME", help="The text encoding.")),
    "decimal": (str | None, None, Option(metavar=".|,", help="The decimal mark.")),
    "date_order": (str | None, None, Option(metavar="dmy|mdy|ymd", help="How to read 01/02/03.")),
    "na_values": (
        list[str] | None,
        None,
        Option(metavar="TEXT", help="A further marker of missing values. Repeatable."),
    ),
}


def reads_table(command: Callable[..., None]) -> Callable[..., None]:
    """Put the options for table files in place of a command's first parameter, a `ReadOptions`."""
    _, *own = signature(command).parameters.values()
    added = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])
        for name, (kind, default, option) in _FILE_OPTIONS.items()
    ]

    @wraps(command)
    def run(**arguments: Any) -> None:
        from treeforge.data.files import ReadOptions

        given: dict[str, Any] = {
            field.name: tuple(value) if isinstance(value, list) else value
            for field in fields(ReadOptions)
            if (value := arguments.get(field.name)) is not None
        }
        command(ReadOptions(**given), **{part.name: arguments[part.name] for part in own})

    run.__signature__ = Signature(own + added)  # type: ignore[attr-defined]
    run.__annotations__ = {part.name: part.annotation for part in own + added}
    return run
