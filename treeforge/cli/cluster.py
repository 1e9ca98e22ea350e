"""`--scheduler`: the workers of a Dask cluster read the Parquet files, by the same paths."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from treeforge import distributed as on_dask
from treeforge.cli import fitting, scoring
from treeforge.cli.choices import MAX_NUMBERED_CLASSES, choose_task, make_estimator
from treeforge.cli.options import Algorithm
from treeforge.cli.reading import Reader, Seen
from treeforge.data.checks import DataCheck
from treeforge.data.files import write_table
from treeforge.data.files.opening import open_file
from treeforge.data.files.parquet import ParquetFiles
from treeforge.data.files.slices import Slice, require_parquet, slice_training
from treeforge.data.notation import UnreadableText
from treeforge.distributed.scoring import share
from treeforge.progress import Progress


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    from distributed import Client, KilledWorker

    try:
        client = Client(address)
    except OSError:
        raise OSError(f"No Dask scheduler responds at {address}.") from None
    with client:
        try:
            yield client
        except KilledWorker:
            raise OSError(
                "Workers kept dying, likely for lack of memory. See their logs."
            ) from None


def _read(piece: Slice, names: list[str], columns: list[str] | None = None) -> pd.DataFrame:
    """Dask passes `columns` if it needs only some. Arrow's types keep dates and big integers."""
    return piece.read(columns or names).to_pandas(
        types_mapper=lambda kind: None if pa.types.is_dictionary(kind) else pd.ArrowDtype(kind)
    )


def _glance(cells: pd.Series) -> tuple[int, Any]:
    """The number of missing values, and enough distinct values to choose the task."""
    values = pa.array(cells.dropna().drop_duplicates().head(MAX_NUMBERED_CLASSES + 1))
    return int(cells.isna().sum()), values


def fit_on_cluster(request: fitting.FitRequest, address: str) -> fitting.Fitted:
    """Fit a forest with `treeforge.distributed.fit`."""
    import dask
    import dask.dataframe as dd

    target, wish = request.target, request.wish
    if target is None or wish.algorithm not in (Algorithm.RANDOM_FOREST, Algorithm.EXTRA_TREES):
        raise ValueError(f"--scheduler fits random-forest and extra-trees, not {wish.algorithm}.")
    local = {"--groups": request.groups, "--event": wish.event, "--treatment": wish.treatment}
    for option, column in local.items():
        if column is not None:
            raise ValueError(f"{option} is not available with --scheduler.")
    data = slice_training(request.data, target, request.options)
    slices, names, n_rows, notes = data.slices, data.names, data.n_rows, data.notes
    meta = dd.utils.clear_known_categories(_read(slices[0]._replace(row_groups=[]), names))
    frame = dd.from_map(partial(_read, names=names), slices, meta=meta, enforce_metadata=False)
    with _connected(address) as client:
        glances = list(map(dask.delayed(_glance), frame[target].to_delayed()))
        counts, values = zip(*client.compute(glances, sync=True), strict=True)
        if unlabelled := request.note_unlabelled(sum(counts), n_rows):
            frame, n_rows = frame.dropna(subset=[target]), n_rows - sum(counts)
        seen = pa.concat_tables(
            [pa.table({target: part}) for part in values if len(part)], promote_options="permissive"
        )
        task, reason = choose_task(wish, target, seen[target], n_rows)
        estimator = make_estimator(wish, task, None)
        try:
            on_dask.fit(estimator, frame, target, client=client)
        except UnreadableText as error:
            error.advice = f'Store it as numbers or dates, or pass --categorical "{error.column}".'
            raise
    notes += unlabelled
    if estimator.sampling_rate_ < 1:
        notes.append(f"Each tree drew {estimator.sampling_rate_ * n_rows:,.0f} of the rows.")
    if wish.wants_score and not estimator.oob_score:
        notes.append("No score: without a bootstrap, no row is out of bag. Use evaluate.")
    return fitting.Fitted(
        estimator, n_rows, f"{task} ({reason})", notes, data.conventions, data.markers
    )


def _score_file(scores: scoring.Scores, path: Path, file: ParquetFiles, output: Path) -> Seen:
    table, keep = replace(scores.request.table, path=path), scores.request.keep
    with Reader(scores.model, table, keep, only=file) as reader, write_table(output) as write:
        for batch, source in reader:
            for columns in scores.of(batch, source):
                write(columns)
    return reader.seen


def predict_on_cluster(scores: scoring.Scores, output: Path, address: str) -> Seen:
    """Write a file for each of the input's, in a folder that appears once all are done."""
    from distributed import as_completed

    if output.exists():
        raise ValueError(f"{output} exists. With --scheduler, the output is a new folder.")
    if output.suffix.lower() in (".csv", ".tsv"):
        raise ValueError(f"With --scheduler, the output is a folder of Parquet, not {output}.")
    if not output.resolve().parent.is_dir():
        raise FileNotFoundError(f"Cannot write {output}: the folder above it does not exist.")
    model, table = scores.model, scores.request.table
    path = table.path.resolve()
    folder = require_parquet(path, open_file(path, table.options, ()))
    files = list(map(folder.only, folder.files))
    seen = Seen(DataCheck(model.schema))
    draft = output.resolve().with_name(f".{secrets.token_hex(8)}.part")
    draft.mkdir()
    try:
        with _connected(address) as client, Progress(len(files), "files", "auto") as progress:
            shared, digits = share(scores, client), len(str(len(files)))
            parts = [draft / f"part-{number:0{digits}}.parquet" for number in range(len(files))]
            tasks = client.map(
                _score_file, [shared] * len(files), [path] * len(files), files, parts
            )
            for task in as_completed(tasks):
                seen.merge(task.result())
                progress.advance(1)
        seen.refuse_broken(model, table)
        for leftover in draft.glob(".*"):  # of a worker that died while writing
            leftover.unlink()
        draft.rename(output)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return seen
