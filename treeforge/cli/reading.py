"""The table that `predict`, `evaluate` and `check` read for a model, and what is seen in it."""

import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from treeforge.data.checks import DataCheck
from treeforge.data.files import Batch, ReadOptions, stream
from treeforge.data.files.parquet import ParquetFiles
from treeforge.data.schema import Column
from treeforge.data.source import Source, bind
from treeforge.explain.checking import broken_columns
from treeforge.export.wording import printable
from treeforge.model.decisions import positive_class
from treeforge.model.file import Saved, read_model
from treeforge.model.fitted import Model
from treeforge.progress import Progress

_MAX_PREDICTED_CELLS = 1 << 22


@dataclass(frozen=True)
class TableFile:
    """A file to score, and how to read it."""

    path: Path
    options: ReadOptions
    allows_broken: bool = False


@dataclass
class Seen:
    """What a table, or a part of one, has held so far."""

    check: DataCheck
    n_rows: int = 0
    n_skipped: int = 0

    def merge(self, other: "Seen") -> None:
        """Count another part too."""
        self.check.merge(other.check)
        self.n_rows += other.n_rows
        self.n_skipped += other.n_skipped

    def refuse_broken(self, model: Model, table: TableFile) -> None:
        """Judge the whole table: the first rows of a sorted one may look broken."""
        problems = [printable(text) for text in broken_columns(model, self.check).values()]
        if problems and not table.allows_broken:
            more = f" `treeforge check` shows all {len(problems)} broken columns." * (
                len(problems) > 1
            )
            raise ValueError(f"{problems[0]}\nPass --allow-broken to score it all the same.{more}")
        for problem in problems:
            print(f"treeforge: warning: {problem}", file=sys.stderr)


class Reader:
    """Each batch of a table with its encoded rows. Use it in a `with` block."""

    def __init__(
        self,
        model: Model,
        table: TableFile,
        keep: Sequence[str] = (),
        target: Column | None = None,
        only: ParquetFiles | None = None,
    ) -> None:
        self._schema, self.seen = model.schema, Seen(DataCheck(model.schema))
        batches = stream(table.path, model.schema, table.options, keep, target, only)
        self._batches = read_ahead(batches, shows_progress=only is None)

    def __enter__(self) -> "Reader":
        return self

    def __exit__(self, *_: object) -> None:
        self._batches.close()

    def __iter__(self) -> Iterator[tuple[Batch, Source]]:
        for batch in self._batches:
            source = self.seen.check.add(bind(self._schema, batch.features))
            self.seen.n_rows += source.n_rows
            self.seen.n_skipped = batch.n_skipped
            yield batch, source


def open_model(path: Path, threshold: float | None, pos_label: str | None = None) -> Saved:
    """The content of a model file, with another threshold or positive class if one is given."""
    saved = read_model(path)
    if threshold is None and pos_label is None:
        return saved
    model = saved.model
    positive = (
        model.positive_class if pos_label is None else positive_class(pos_label, model.classes)
    )
    if (
        threshold is None
        and model.decision_threshold is not None
        and positive != model.positive_class
    ):
        raise ValueError(
            f"This model's decision threshold is for the other class than {pos_label!r}. Pass "
            "--threshold too."
        )
    threshold = model.decision_threshold if threshold is None else threshold
    return saved._replace(model=model.with_decision(threshold, positive))


def parts(model: Model, n_rows: int) -> Iterator[slice]:
    """The rows of a batch, in several runs if the classes are so many that they would be large."""
    size = max(1, _MAX_PREDICTED_CELLS // max(model.width, model.forest.width))
    return (slice(start, min(start + size, n_rows)) for start in range(0, max(1, n_rows), size))


def read_ahead(
    batches: Generator[Batch, None, None], shows_progress: bool
) -> Generator[Batch, None, None]:
    """The same batches; each is read while the one before is in use."""
    with (
        closing(batches),
        ThreadPoolExecutor(1) as reader,
        Progress(100, "%", "auto" if shows_progress else False) as progress,
    ):
        coming, shown = reader.submit(next, batches, None), 0
        while (batch := coming.result()) is not None:
            coming = reader.submit(next, batches, None)
            yield batch
            progress.advance(int(100 * batch.progress) - shown)
            shown = int(100 * batch.progress)
        progress.advance(100 - shown)


@contextmanager
def write_behind(write: Callable[[Any], None]) -> Iterator[Callable[[Any], None]]:
    """A `write` that waits only for the call before. The block ends when all is written."""
    pending: list[Future[None]] = []

    def finish() -> None:
        if pending:
            pending.pop().result()

    def submit(columns: Any) -> None:
        finish()
        pending.append(writer.submit(write, columns))

    with ThreadPoolExecutor(1) as writer:
        yield submit
        finish()
