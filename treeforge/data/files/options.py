"""What the reader of any table file is told, and what it gives back."""

from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table file. Messages name each field by its flag, such as `--date-order`.

    Parameters
    ----------
    separator : str, optional
        One character, or "tab". By default it is found among tab, ";", "|" and ",".
    skip_rows : int, optional
        The number of lines above the header. By default the header is searched for.
    encoding : str, default="utf-8"
        The text encoding.
    decimal : {".", ","}, optional
        The decimal mark; the other then groups thousands. By default the values show it.
    date_order : {"dmy", "mdy", "ymd"}, optional
        How to read dates like 01/02/2024. By default the values show it.
    na_values : tuple of str
        Further markers of a missing value, in every column. Numbers and dates match by value.
    categorical : tuple of str
        Columns to train on as categories, whatever they hold.
    numeric : tuple of str
        Columns to train on as numbers, even if they look like codes, such as 007.
    drop : tuple of str
        Columns to leave out of training.
    no_header : bool, default=False
        Whether the first row is data. The columns are then named x0, x1, and so on.

    Examples
    --------
    >>> ReadOptions(separator="tab", na_values=("-999",)).separator
    '\\t'
    """

    separator: str | None = None
    skip_rows: int | None = None
    encoding: str = "utf-8"
    decimal: str | None = None
    date_order: str | None = None
    na_values: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    no_header: bool = False

    def __post_init__(self) -> None:
        if self.separator in ("tab", "\\t"):
            object.__setattr__(self, "separator", "\t")
        separator = self.separator
        if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
            raise ValueError(f"--separator must be one ASCII character or tab, not {separator!r}.")
        if self.skip_rows is not None and self.skip_rows < 0:
            raise ValueError(f"--skip-rows must be 0 or more, not {self.skip_rows}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise ValueError(f"--date-order must be dmy, mdy or ymd, not {self.date_order!r}.")
        for name in set(self.categorical) & set(self.numeric):
            raise ValueError(f"Column {name!r} is in both --categorical and --numeric.")
        try:
            "a".encode(self.encoding)
        except LookupError:
            raise ValueError(f"--encoding {self.encoding!r} is not a text encoding.") from None


DEFAULTS = ReadOptions()


class RawRows(NamedTuple):
    """Rows as a file holds them, the share of it read so far, and the rows skipped so far."""

    table: Any
    progress: float
    n_skipped: int = 0


def skipped_note(n_skipped: int) -> list[str]:
    """What to tell the user of rows that were skipped.

    Parameters
    ----------
    n_skipped : int
        As the last `Batch` of a file has it.

    Returns
    -------
    list of str
        One sentence, or none.

    Examples
    --------
    >>> skipped_note(2)
    ['Skipped 2 row(s), empty or above the table.']
    """
    return [f"Skipped {n_skipped:,} row(s), empty or above the table."] if n_skipped else []
