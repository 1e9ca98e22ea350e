"""Reading, scoring and writing at the same time, with one batch waiting between each two."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any

from treeforge.data.files import Batch
from treeforge.progress import Progress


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
