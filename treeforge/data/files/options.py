"""What a user can say about a table file."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """Messages name each field by its flag: `date_order` is `--date-order`.

    Attributes:
        separator: One character, or "tab". None finds it among tab, ";", "|" and ",".
        skip_rows: The number of lines above the header. None finds the header.
        encoding: The text encoding.
        decimal: "." or ","; the other then groups thousands. None takes it from the values.
        date_order: "dmy", "mdy" or "ymd", for dates like 01/02/2024. None takes it from the values.
        na_values: Further spellings of a missing value, in every column.
        categorical: Columns to train on as categories, whatever they hold.
        numeric: Columns to train on as numbers, even if they look like codes, such as 007.
        drop: Columns to leave out of training.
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
