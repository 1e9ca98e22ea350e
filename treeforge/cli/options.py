"""The arguments that several commands share, and their choices."""

from dataclasses import fields
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from treeforge.data.files import ReadOptions


class Algorithm(StrEnum):
    """What `fit` can fit."""

    RANDOM_FOREST = "random-forest"
    EXTRA_TREES = "extra-trees"
    BAGGING = "bagging"
    CART = "cart"
    C45 = "c45"
    ID3 = "id3"


class Task(StrEnum):
    """What a model predicts: labels or quantities."""

    CLASSIFICATION = "classification"
    REGRESSION = "regression"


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
Depth = Annotated[int | None, Option(min=0, metavar="N", help="The levels to show.")]
Drop = Annotated[list[str] | None, columns("A column that is no feature.")]

Separator = Annotated[str | None, Option(metavar="CHAR", help="The field separator, or 'tab'.")]
SkipRows = Annotated[int | None, Option(metavar="N", help="The lines above the header.")]
NoHeader = Annotated[
    bool, Option("--no-header", help="The first row is data; columns are named x0, x1, ...")
]
Encoding = Annotated[str, Option(metavar="NAME", help="The text encoding.")]
DecimalMark = Annotated[str | None, Option(metavar=".|,", help="The decimal mark.")]
DateOrder = Annotated[str | None, Option(metavar="dmy|mdy|ymd", help="How to read 01/02/03.")]
NaValues = Annotated[
    list[str] | None, Option(metavar="TEXT", help="A further marker of missing values. Repeatable.")
]


def read_options(arguments: dict[str, Any]) -> "ReadOptions":
    """Those of a command's `locals()` that say how to read its table."""
    from treeforge.data.files import ReadOptions

    given: dict[str, Any] = {field.name: arguments.get(field.name) for field in fields(ReadOptions)}
    given = {name: value for name, value in given.items() if value is not None}
    lists: dict[str, Any] = {name: tuple(v) for name, v in given.items() if isinstance(v, list)}
    return ReadOptions(**given | lists)
