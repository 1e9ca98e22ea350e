"""`treeforge check`."""

import json
from typing import Any

from treeforge.cli import report
from treeforge.cli.reading import Reader, TableFile
from treeforge.data.files import skipped_note
from treeforge.data.shift import Shift
from treeforge.explain.checking import broken_columns, check_records
from treeforge.export.wording import printable
from treeforge.model.fitted import Model

_SHARES = {
    "unseen": "unseen",
    "training_unseen": "(training)",
    "missing": "missing",
    "training_missing": "(training)",
    "out_of_range": "out of range",
}


def check(model: Model, table: TableFile, as_json: bool) -> None:
    """Print each column's shares beside those of the training data, and raise if one is broken."""
    shift = Shift(model.schema)
    with Reader(model, table) as reader:
        for _, source in reader:
            shift.add(source)
    seen = reader.seen
    records = check_records(model, seen.check, shift)
    if as_json:
        columns = [{key: _as_json(value) for key, value in record.items()} for record in records]
        print(json.dumps({"rows": seen.n_rows, "skipped_rows": seen.n_skipped, "columns": columns}))
    else:
        rows = [
            ["column", *_SHARES.values(), "shift", "verdict", "examples"],
            *map(_as_row, records),
        ]
        print(*skipped_note(seen.n_skipped), f"Rows: {seen.n_rows:,}", report.table(rows), sep="\n")
        if model.schema.summary is None:
            print("This model does not remember its training data. Fit it again for a verdict.")
    if problems := list(broken_columns(model, seen.check).values()):
        more = f" Another {len(problems) - 1} column(s) are broken." * (len(problems) > 1)
        raise ValueError(printable(problems[0]) + more)


def _as_row(record: dict[str, Any]) -> list[Any]:
    verdict = "BROKEN" if record["broken"] else "" if record["used"] else "unused"
    shares = [report.share(record[key]) for key in _SHARES]
    shift = f"{record['shift']:.2f}" if record["shift"] == record["shift"] else "-"
    return [record["column"], *shares, shift, verdict, report.examples(record["examples"])]


def _as_json(value: Any) -> Any:
    """JSON has no NaN, infinity or date."""
    if isinstance(value, list):
        return list(map(_as_json, value))
    if value != value:
        return None
    return value if isinstance(value, (int, float)) and abs(value) < float("inf") else str(value)
