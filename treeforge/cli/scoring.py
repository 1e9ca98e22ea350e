"""`treeforge predict`. Only intervals need an estimator, and so scikit-learn."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import treeforge
from treeforge.cli.reading import Reader, Seen, TableFile, parts, write_behind
from treeforge.data.files import Batch, refuse_overwrite, skipped_note, write_table
from treeforge.data.files.writing import to_arrow
from treeforge.data.source import Source
from treeforge.model.fitted import Model
from treeforge.predict.predictor import predictor_of
from treeforge.threads import thread_count


@dataclass(frozen=True)
class ScoringRequest:
    """What to score, and which columns to write beside the prediction."""

    table: TableFile
    keep: tuple[str, ...]
    wants_probabilities: bool
    coverage: float | None
    n_reasons: int
    has_both_ways: bool = False


class Scores:
    """Turns batches into the columns of the output."""

    def __init__(self, model: Model, path: Path, request: ScoringRequest, jobs: int | None) -> None:
        if request.wants_probabilities and model.classes is None:
            raise ValueError("--probabilities needs a classifier, but this model is a regressor.")
        if request.n_reasons and model.n_outputs > 1:
            raise ValueError("--reasons needs a model of one target.")
        self.model, self.request, self._jobs = model, request, jobs
        self._calibration: Any = (
            None if request.coverage is None else _calibration_of(path, request.coverage)
        )
        self._labels = [to_arrow(classes) for classes in model.classes or ()]
        tags = [""] if model.n_outputs == 1 else [f"_{k}" for k in range(model.n_outputs)]
        self._names = [*request.keep, *(f"prediction{tag}" for tag in tags)]
        if request.wants_probabilities:
            outputs = zip(tags, model.classes or (), strict=True)
            self._names += [f"probability{tag}_{c}" for tag, labels in outputs for c in labels]
        if self._calibration is not None:
            self._names += ["lower", "upper"]
        for number in range(1, min(request.n_reasons, len(model.schema.columns)) + 1):
            self._names += [f"reason_{number}", f"shap_{number}"]
        for name, count in Counter(self._names).items():
            if count > 1:
                raise ValueError(f"The output would have two columns named {name!r}; rename one.")

    def of(self, batch: Batch, source: Source) -> Iterator[dict[str, Any]]:
        """The output for a batch, in one or more parts. `source` is its features, encoded."""
        for rows in parts(self.model, source.n_rows):
            columns = [cells[rows] for cells in batch.kept.values()]
            columns += self._predictions(part := source.part(rows.start, rows.stop))
            if self.request.coverage is not None:
                columns += self._interval(part, self.request.coverage)
            if self.request.n_reasons:
                columns += self._reasons(batch.features[rows])
            yield dict(zip(self._names, columns, strict=True))

    def _predictions(self, source: Source) -> list[Any]:
        model, predictor = self.model, predictor_of(self.model)
        if model.classes is None:
            return list(np.ascontiguousarray(predictor.answers(source, self._jobs).T))
        wants_shares, shares = self.request.wants_probabilities, []
        if model.n_outputs == 1 and model.decision_threshold is None and not wants_shares:
            winners: list[Any] = [predictor.winners(source, self._jobs)]
        else:
            means = predictor.answers(source, self._jobs)
            if model.n_outputs == 1:
                winners = [model.winners(means)]
            else:
                winners = [output.argmax(axis=1) for output in model.by_output(means)]
            shares = list(np.ascontiguousarray(means.T)) if wants_shares else []
        return [*map(pa.DictionaryArray.from_arrays, winners, self._labels), *shares]

    def _interval(self, source: Source, coverage: float) -> list[Any]:
        from scipy.special import ndtri

        from treeforge.learn.effects import Stretch, with_errors
        from treeforge.learn.quantiles import interval_ends, predict_quantiles

        shares, n_threads = interval_ends(coverage), thread_count(self._jobs)
        if isinstance(self._calibration, Stretch):
            effect, std = with_errors(self.model, self._calibration, source, n_threads)
            return [effect + std * ndtri(share) for share in shares]
        ends = predict_quantiles(self.model, self._calibration, source, shares, n_threads)
        return list(np.ascontiguousarray(ends.T))

    def _reasons(self, features: Any) -> list[Any]:
        from treeforge.explain import top_reasons

        k, direction = self.request.n_reasons, "both" if self.request.has_both_ways else "auto"
        found = top_reasons(
            self.model, features, k, direction=direction, n_jobs=self._jobs, verbose=False
        )
        return [
            pa.array(
                cells, pa.float64() if name.startswith("shap") else pa.string(), from_pandas=True
            )
            for name, cells in found.items()
        ]


def _calibration_of(path: Path, coverage: float) -> Any:
    if not 0 < coverage <= 1:
        raise ValueError(f"--interval is a share above 0, such as 0.9, not {coverage:g}.")
    record = treeforge.load(path).fit_record_
    if "_stretch" in record.extras:  # a causal forest
        from treeforge.learn.effects import Stretch

        if coverage == 1:
            raise ValueError("--interval must be below 1 for an effect, whose error has no bound.")
        return Stretch(**record.extras["_stretch"])
    if record.calibration is None:
        raise ValueError("--interval needs a regression forest fitted with --set quantiles=True.")
    return record.calibration


def predict_here(scores: Scores, output: Path) -> Seen:
    """Write the scores in this process."""
    model, request = scores.model, scores.request
    with (
        Reader(model, request.table, request.keep) as reader,
        write_table(output) as write_now,
        write_behind(write_now) as write,
    ):
        for batch, source in reader:
            for columns in scores.of(batch, source):
                write(columns)
        reader.seen.refuse_broken(model, request.table)
    return reader.seen


def predict(
    scores: Scores, path: Path, output: Path, writer: Callable[[Scores, Path], Seen]
) -> None:
    """Write the scores of the model at `path` by `writer`, and report."""
    refuse_overwrite(output, [path, scores.request.table.path])
    seen = writer(scores, output)
    wrote = f"Wrote {seen.n_rows:,} prediction{'s' * (seen.n_rows != 1)} to {output}"
    print(*skipped_note(seen.n_skipped), wrote, sep="\n")
