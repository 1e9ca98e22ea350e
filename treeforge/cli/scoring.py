"""`treeforge predict`. It needs no estimator, and so no scikit-learn."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from treeforge.cli.pipeline import read_ahead, write_behind
from treeforge.data.files import Batch, ReadOptions, refuse_overwrite, stream, write_table
from treeforge.data.files.parquet import ParquetFiles
from treeforge.data.files.writing import to_arrow
from treeforge.data.source import bind
from treeforge.model.file import read_model
from treeforge.model.fitted import Model
from treeforge.predict.predictor import predictor_of

_MAX_ANSWER_CELLS = 1 << 22


@dataclass(frozen=True)
class Request:
    """What to score, and which columns to write beside the prediction."""

    data: Path
    options: ReadOptions
    keep: tuple[str, ...]
    wants_probabilities: bool

    def batches(self, model: Model, only: ParquetFiles | None = None) -> Iterator[Batch]:
        """The rows to score; with `only`, those of one file of a folder."""
        return stream(self.data, model.schema, self.options, self.keep, only=only)


class Answers:
    """Turns batches into the columns of the output."""

    def __init__(self, model: Model, request: Request, jobs: int | None) -> None:
        if request.wants_probabilities and model.classes is None:
            raise ValueError("--probabilities needs a classifier, but this model is a regressor.")
        self._model, self._jobs, self._wants_shares = model, jobs, request.wants_probabilities
        self._labels = [to_arrow(classes) for classes in model.classes or ()]
        tags = [""] if model.n_outputs == 1 else [f"_{k}" for k in range(model.n_outputs)]
        self._names = [*request.keep, *(f"prediction{tag}" for tag in tags)]
        if request.wants_probabilities:
            outputs = zip(tags, model.classes or (), strict=True)
            self._names += [f"probability{tag}_{c}" for tag, labels in outputs for c in labels]
        for name, count in Counter(self._names).items():
            if count > 1:
                raise ValueError(f"The output would have two columns named {name!r}; rename one.")

    def of(self, batch: Batch) -> Iterator[dict[str, Any]]:
        """The output for a batch, in parts if the classes are so many that it would be large."""
        size = max(1, _MAX_ANSWER_CELLS // self._model.forest.width)
        for start in range(0, max(1, len(batch.features)), size):
            rows = slice(start, start + size)
            kept = [cells[rows] for cells in batch.kept.values()]
            yield dict(zip(self._names, kept + self._answer(batch.features[rows]), strict=True))

    def _answer(self, features: Any) -> list[Any]:
        model, shares = self._model, []
        source = bind(model.schema, features)
        if model.classes is None:
            return list(np.ascontiguousarray(predictor_of(model).means(source, self._jobs).T))
        if model.n_outputs == 1 and not self._wants_shares:
            winners: list[Any] = [predictor_of(model).winners(source, self._jobs)]
        else:
            means = predictor_of(model).means(source, self._jobs)
            outputs = [means] if model.n_outputs == 1 else model.by_output(means)
            winners = [output.argmax(axis=1) for output in outputs]
            shares = list(np.ascontiguousarray(means.T)) if self._wants_shares else []
        return [*map(pa.DictionaryArray.from_arrays, winners, self._labels), *shares]


def predict_here(model: Model, request: Request, output: Path, jobs: int | None) -> int:
    """Write the scores in this process, and count them."""
    answers, batches, n_rows = Answers(model, request, jobs), request.batches(model), 0
    with (
        write_table(output) as write_now,
        write_behind(write_now) as write,
        closing(read_ahead(batches)) as arriving,
    ):
        for batch in arriving:
            n_rows += len(batch.features)
            for columns in answers.of(batch):
                write(columns)
    return n_rows


def predict(
    path: Path, request: Request, output: Path, scorer: Callable[[Model, Request, Path], int]
) -> None:
    """Score the table by `scorer`, with the model at `path`."""
    refuse_overwrite(output, [path, request.data])
    n_rows = scorer(read_model(path).model, request, output)
    print(f"Wrote {n_rows:,} prediction{'s' * (n_rows != 1)} to {output}")
