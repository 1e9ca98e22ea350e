"""Predict each column of an encoded table from its other columns.

A column has two forests. The first reads the other columns with their holes. The second reads them
as their own first forests fill them, and the two answers are averaged. While a column's training
rows are filled it is itself hidden, as it is in a row that needs it. So no cell helps to predict
itself, and out-of-bag errors are those of new cells.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import nan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treeforge.data.blocks import MatrixSource
from treeforge.data.column import Column
from treeforge.data.schema import Schema, numeric_schema
from treeforge.learn.growing import grow_forest
from treeforge.learn.out_of_bag import add_up_trees
from treeforge.learn.recipe import Recipe
from treeforge.learn.sampling import MEMBER, ROWS, Sampling, derive_seed
from treeforge.learn.training import Training
from treeforge.model.fitted import Model
from treeforge.predict.predictor import predictor_of
from treeforge.threads import ordered_map, run_all

Floats = NDArray[np.float64]

_CLASSES = 32, 1000  # the commonest categories are predicted; between these, those that repeat
_BLOCK_CELLS = 1 << 21
_FINEST = 1000  # splitting nodes of under a thousandth of the rows adds size, but no accuracy


def has_classes(column: Column) -> bool:
    """Whether the column is filled by a vote, and not by a mean."""
    return column.is_coded or column.kind == "boolean"


class Filler(NamedTuple):
    """What fills one column. It has no models if the column had no values."""

    models: tuple[Model, ...]
    is_whole: bool = False
    choices: Floats | None = None
    """The sorted values to the nearest of which a mean is moved."""

    def decide(self, answers: Floats) -> Floats:
        """The encoded cells that the models' answers stand for."""
        if classes := self.models[0].classes:
            return classes[0].take(answers.argmax(axis=1))
        if (choices := self.choices) is not None:
            return choices.take((choices[:-1] / 2 + choices[1:] / 2).searchsorted(answers[:, 0]))
        return np.rint(answers[:, 0]) if self.is_whole else answers[:, 0]


class Errors(NamedTuple):
    """Root mean squared errors, or shares of wrong classes."""

    out_of_bag: float = nan
    baseline: float = nan
    """That of the column's mean or commonest class."""


def _answers(model: Model, rows: Floats) -> Floats:
    return predictor_of(model).answers(MatrixSource(rows), 1)


def _first_guesses(fillers: Sequence[Filler], cells: Floats, hidden: int = -1) -> Floats:
    """`cells` as the first forests fill them, but for the column `hidden`."""
    filled, is_hole = cells.copy(), np.isnan(cells)
    for position in np.flatnonzero(is_hole.any(axis=0)).tolist():
        filler, holes = fillers[position], is_hole[:, position]
        if filler.models and position != hidden:
            filled[holes, position] = filler.decide(_answers(filler.models[0], cells[holes]))
    return filled


def fill(fillers: Sequence[Filler], cells: Floats, n_threads: int) -> Floats:
    """A copy of `cells` with a prediction in place of each NaN."""
    filled, rows = cells.copy(), np.flatnonzero(np.isnan(cells).any(axis=1))
    width = max([len(fillers), *(model.width for filler in fillers for model in filler.models)])
    size = max(256, min(_BLOCK_CELLS // width, -(-len(rows) // n_threads)))

    def fill_block(start: int) -> None:
        own = rows[start : start + size]
        block = cells[own]
        views = block, _first_guesses(fillers, block)
        for position, filler in enumerate(fillers):
            if filler.models and (holes := np.isnan(block[:, position])).any():
                first, second = map(_answers, filler.models, (view[holes] for view in views))
                filled[own[holes], position] = filler.decide((first + second) / 2)

    run_all(fill_block, range(0, len(rows), size), n_threads)
    return filled


def _error(guesses: Any, truth: Floats, is_class: bool) -> float:
    if not len(truth):
        return nan
    return float(np.mean(guesses != truth) if is_class else np.mean((guesses - truth) ** 2) ** 0.5)


@dataclass(frozen=True, eq=False)
class Imputation:
    """The fit of all columns of `cells`. Each learns from up to `max_rows` of its known rows."""

    schema: Schema
    cells: Floats
    recipe: Recipe
    n_trees: int
    max_rows: int
    seed: int

    def fit(self, fillers: Sequence[Filler], n_threads: int) -> list[tuple[Filler, Errors]]:
        """`fillers`, which say how each column is rounded, with their models and errors."""
        positions = range(len(fillers))
        firsts = list(ordered_map(lambda k: self._grow(k, fillers, 0), positions, n_threads))
        fillers = [filler for filler, _ in firsts]

        def complete(position: int) -> tuple[Filler, Errors]:
            filler, answers = self._grow(position, fillers, 1)
            return filler, self._errors(position, filler, np.array([firsts[position][1], answers]))

        return list(ordered_map(complete, positions, n_threads))

    def _rows(self, position: int) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """The rows that judge a column, and which of them it learns from."""
        rows = np.flatnonzero(np.isfinite(self.cells[:, position]))
        if len(rows) > self.max_rows:
            generator = np.random.default_rng(derive_seed(self.seed, position, ROWS))
            rows = np.sort(generator.choice(rows, self.max_rows, replace=False))
        if not has_classes(self.schema.columns[position]):
            return rows, np.ones(len(rows), bool)
        codes = self.cells[rows, position].astype(np.intp)
        counts = np.bincount(codes)
        n_classes = np.clip(np.count_nonzero(counts > 1), *_CLASSES)
        return rows, np.isin(codes, np.argsort(-counts, kind="stable")[:n_classes])

    def _grow(self, position: int, fillers: Sequence[Filler], stage: int) -> tuple[Filler, Floats]:
        """The column's filler with one more forest, and that forest's out-of-bag answers."""
        column, filler = self.schema.columns[position], fillers[position]
        rows, is_learnt = self._rows(position)
        if not len(rows):
            return filler, np.empty(0)
        X = self.cells[rows[is_learnt]]
        y: NDArray[Any] = X[:, [position]]
        classes, criterion = None, "squared_error"
        X[:, position] = nan
        if stage:
            X = _first_guesses(fillers, X, hidden=position)
        if has_classes(column):
            labels, codes = np.unique(y, return_inverse=True)
            y, classes, criterion = codes.astype(np.int32).reshape(-1, 1), (labels,), "gini"
        try:
            training = Training(self.schema, MatrixSource(X), y, classes)
        except ValueError as error:
            raise ValueError(f"With column {column.name!r} as y: {error}") from None
        sampling = Sampling(derive_seed(self.seed, 2 * position + stage, MEMBER), len(X), len(X))
        smallest = max(2, len(X) // _FINEST)
        recipe = replace(self.recipe, criterion=criterion, min_samples_split=smallest)
        forest = grow_forest(training, recipe, sampling, range(self.n_trees))
        # It reads encoded cells, so a pickle need not repeat all categories for each model.
        model = Model(numeric_schema(range(len(fillers)), False), forest, classes)
        *_, bag = add_up_trees(model, training, sampling)
        return filler._replace(models=(*filler.models, model)), bag.means()

    def _errors(self, position: int, filler: Filler, answers: Floats) -> Errors:
        """From `answers[forest, row, :]`, which are NaN where no tree left the row out."""
        if not filler.models:
            return Errors()
        rows, is_learnt = self._rows(position)
        truth, is_class = self.cells[rows, position], has_classes(self.schema.columns[position])
        means = np.where(np.isnan(answers), answers[::-1], answers).mean(axis=0)
        guesses = np.full(len(rows), -1.0)  # a class that was not learnt is always missed
        guesses[is_learnt] = np.where(np.isnan(means[:, 0]), nan, filler.decide(means))
        is_judged = ~np.isnan(guesses)
        usual = np.bincount(truth.astype(np.intp)).argmax() if is_class else truth.mean()
        return Errors(
            _error(guesses[is_judged], truth[is_judged], is_class), _error(usual, truth, is_class)
        )
