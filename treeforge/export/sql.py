"""A tree or a forest as one SQL expression."""

import math
from collections.abc import Callable, Mapping
from datetime import timedelta
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.scalars import EPOCH, EPOCH_UTC, family, is_zoned, match_key, plain
from treeforge.data.schema import Column
from treeforge.export.conditions import Condition, Interval
from treeforge.export.dialects import DIALECTS, DURATION_UNITS, Dialect
from treeforge.export.stored import TIMES, stored_as
from treeforge.export.view import TreeView, is_index, require_single_paths
from treeforge.model.fitted import Model, model_of

MAX_NODES = 2_000_000
_FREE_CLASSES = 20  # each class needs its own copy of the trees, so more lower the limit
MAX_CHARACTERS = 200_000_000
_MAX_ARGUMENTS = 100  # of one function call
_RESULTS = ("prediction", "probability", "leaf")


def to_sql(
    model: Any,
    dialect: str = "duckdb",
    *,
    result: str = "prediction",
    label: Any = None,
    output: int | None = None,
    tree: int | None = None,
    columns: Mapping[Any, str] | None = None,
    duration_unit: str | None = None,
) -> str:
    """An expression for "sqlite", "duckdb" or "postgresql" that equals the model on every row.

    `result` is "prediction", "probability" (of the class `label`; of two classes, by default the
    second) or "leaf" (as `apply` numbers it). `output` picks one of several targets, and `tree`
    one tree of a forest. `columns` gives the table's names for the model's columns, where they
    differ. `duration_unit` says what a duration counts in SQLite: "s", "ms", "us" or "ns".
    """
    model = model_of(model)
    _require_one_of("dialect", dialect, tuple(DIALECTS))
    _require_one_of("result", result, _RESULTS)
    _require_one_of("duration_unit", duration_unit, (None, *DURATION_UNITS))
    if label is not None and result != "probability":
        raise ValueError("label picks the class for result='probability'; set both or neither.")
    require_single_paths(model, "SQL")
    writer = _Writer(
        model, DIALECTS[dialect](model.forest.node_count, duration_unit), columns or {}
    )
    if result == "leaf":
        view = TreeView(model, tree)
        return writer.cases(view, np.arange(view.tree.node_count), str)
    if output is None and model.n_outputs == 1:
        output = 0
    if output is None or not is_index(output, model.n_outputs):
        raise ValueError(
            f"An expression gives one value, and this model has {model.n_outputs} output(s): "
            f"output must be a number from 0 to {model.n_outputs - 1}, not {output!r}."
        )
    views = writer.views(tree)
    first = sum(model.forest.n_classes[:output])
    if model.classes is None:
        if result == "probability":
            raise ValueError("A regressor has no probabilities; use result='prediction'.")
        return writer.mean(views, first)
    classes = [plain(value) for value in model.classes[output]]
    if result == "probability":
        return writer.mean(views, first + _position(label, classes))
    if len(set(map(family, classes))) > 1:
        raise ValueError("The classes are of mixed types, and an SQL expression has one type.")
    labels = [writer.dialect.literal(value) for value in classes]
    if len(views) == 1 or len(labels) == 1:
        return writer.cases(views[0], views[0].shares[output].argmax(axis=1), labels.__getitem__)
    return writer.winner([writer.mean(views, first + k) for k in range(len(labels))], labels)


def _require_one_of(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, not {value!r}.")


def _position(label: Any, classes: list[Any]) -> int:
    if label is None and len(classes) <= 2:
        return len(classes) - 1
    keys, key = list(map(match_key, classes)), match_key(plain(label))
    if key not in keys:
        shown = ", ".join(map(repr, classes[:10])) + ", ..." * (len(classes) > 10)
        raise ValueError(f"label must be one of the classes ({shown}), not {label!r}.")
    return keys.index(key)


def _last_microsecond(cut: float) -> int:
    """The largest whole number that is at most `cut` once it is rounded to a float."""
    if abs(cut) < 2**53:
        return math.floor(cut)
    halfway = (int(cut) + int(math.nextafter(cut, math.inf))) // 2
    return halfway if float(halfway) <= cut else halfway - 1


def _whole_microseconds(value: Any) -> int:
    if not isinstance(value, timedelta):
        value = match_key(value) - (EPOCH_UTC if is_zoned(value) else EPOCH)
    return value // timedelta(microseconds=1)


class _Writer:
    def __init__(self, model: Model, dialect: Dialect, renamed: Mapping[Any, str]) -> None:
        self.model, self.dialect, self.size = model, dialect, 0
        for name in renamed:
            if name not in model.schema.names:
                raise ValueError(f"columns holds {name!r}, which is no column of the model.")
        self.names = [str(renamed.get(name, name)) for name in model.schema.names]
        self.readers: dict[bytes, Any] = {}
        self.cell = cache(self._cell)
        self.number = cache(dialect.number)
        self.tests = cache(self._tests)

    def views(self, tree: int | None) -> list[TreeView]:
        if tree is not None:
            return [TreeView(self.model, tree)]
        forest = self.model.forest
        if len(forest) > self.dialect.max_trees:
            raise ValueError(
                f"A sum of {len(forest):,} trees is nested too deeply for {self.dialect.name}; "
                f"the limit is {self.dialect.max_trees}. Fit fewer trees, or use to_onnx."
            )
        limit = MAX_NODES * _FREE_CLASSES // max(_FREE_CLASSES, forest.width)
        if forest.node_count > limit:
            raise ValueError(
                f"The model has {forest.node_count:,} nodes; its limit in SQL is {limit:,}. "
                "Fit fewer or shallower trees, or use to_onnx."
            )
        return [TreeView(self.model, index) for index in range(len(forest))]

    def mean(self, views: list[TreeView], column: int) -> str:
        """Added in tree order and then divided, as `predict` does, so that ties stay ties."""
        terms = [self.cases(view, view.votes[:, column], self.number) for view in views]
        if len(terms) == 1:
            return terms[0]
        return f"({self.dialect.total(terms)} / {self.number(float(len(terms)))})"

    def winner(self, means: list[str], labels: list[str]) -> str:
        """The label of the first largest mean."""
        if len(means) == 2:
            return f"CASE WHEN {means[0]}\n>= {means[1]}\nTHEN {labels[0]} ELSE {labels[1]} END"
        self._count(sum(map(len, means)))
        largest = means
        while len(largest) > 1:
            groups = (
                largest[i : i + _MAX_ARGUMENTS] for i in range(0, len(largest), _MAX_ARGUMENTS)
            )
            largest = [
                f"{self.dialect.greatest}({', '.join(group)})" if len(group) > 1 else group[0]
                for group in groups
            ]
        whens = (f"WHEN {m} THEN {label}" for m, label in zip(means[:-1], labels, strict=False))
        return "\n".join([f"CASE {largest[0]}", *whens, f"ELSE {labels[-1]} END"])

    def cases(self, view: TreeView, values: NDArray[Any], spell: Callable[[Any], str]) -> str:
        """The entry of `values` for the node where a row ends.

        At each node, the branch that needs the most nesting carries on in the same CASE. So the
        nesting is at most log2 of the leaves, however deep the tree is. Past the nesting that the
        database parses, tests are joined by AND.
        """
        tests, answers = self.tests(view), values.tolist()
        nesting = [0] * len(answers)  # 0 for a subtree with one answer, which then needs no CASE
        for node in sorted(tests, reverse=True):
            children = [child for child, _ in tests[node]]
            second, first = sorted(nesting[child] for child in children)[-2:]
            if first or len({answers[child] for child in children}) > 1:
                nesting[node] = max(first, second + 1)
            else:
                answers[node] = answers[children[0]]
        if not nesting[0]:
            return spell(answers[0])
        lines = ["CASE"]
        # Finished lines, and subtrees with their level and the tests that guard their lines.
        pending: list[str | tuple[int, int, str]] = [(0, 1, "")]
        while pending:
            item = pending.pop()
            if isinstance(item, str):
                lines.append(item)
                continue
            node, level, guard = item
            inner = {child: nesting[child] * (child != node) for child, _ in tests[node]}
            last, indent = max(reversed(inner), key=inner.__getitem__), "  " * level
            closing = "WHEN {} THEN {}" if guard else "ELSE {1} END"
            ending = indent + closing.format(guard, spell(answers[last]))
            pending.append((last, level, guard) if inner[last] else ending)
            for child, test in reversed(tests[node]):
                if child == last:
                    continue
                guarded = f"{guard} AND ({test})" if guard else test
                if not inner[child]:
                    pending.append(f"{indent}WHEN {guarded} THEN {spell(answers[child])}")
                elif level < self.dialect.max_nesting:
                    pending += [(child, level + 1, ""), f"{indent}WHEN {test} THEN CASE"]
                else:
                    pending.append((child, level, guarded if guard else f"({test})"))
        text = "\n".join(lines)
        self._count(len(text))
        return text

    def _count(self, characters: int) -> None:
        self.size += characters
        if self.size > MAX_CHARACTERS:
            raise ValueError(
                f"The SQL would pass the limit of {MAX_CHARACTERS:,} characters. Fit fewer or "
                "shallower trees, or use to_onnx."
            )

    def _tests(self, view: TreeView) -> dict[int, list[tuple[int, str]]]:
        """Each inner node's children, with the tests that lead to them."""
        tests = {}
        for node in np.flatnonzero(~view.tree.is_leaf).tolist():
            feature = int(view.tree.feature[node])
            try:
                tests[node] = [(c, self._test(feature, test)) for c, test in view.branches(node)]
            except ValueError as error:
                raise ValueError(f"Column {self.model.schema.names[feature]!r}: {error}") from None
        return tests

    def _cell(self, feature: int) -> tuple[str, str]:
        column, name = self.model.schema.columns[feature], self.names[feature]
        other = self.readers.setdefault(self.dialect.folded(name), column.name)
        if other != column.name or not name:
            clash = f"tell its name from {other!r}" if name else "read an empty name"
            raise ValueError(f"{self.dialect.name} cannot {clash}. Rename it with columns=.")
        sort = stored_as(column)
        if sort == "mixed":
            raise ValueError("its categories do not fit one SQL type.")
        return self.dialect.cell(self.dialect.identifier(name), sort), sort

    def _test(self, feature: int, condition: Condition) -> str:
        cell, sort = self.cell(feature)
        if not condition.missing and condition.admits_none:
            return "1 = 0"
        if isinstance(condition, Interval):
            if condition.admits_none:
                return f"{cell} IS NULL"
            if condition.admits_all:
                test = f"{cell} IS NOT NULL"
            elif condition.low is None:
                test = f"{cell} <= {self._bound(condition.high, sort)}"
            else:
                test = f"{cell} > {self._bound(condition.low, sort)}"
        elif not condition.codes:
            if not condition.negated:
                return f"{cell} IS NULL"
            test = f"{cell} IS NOT NULL"
        else:
            listed = (self._category(condition.column, c, sort) for c in sorted(condition.codes))
            test = f"{cell} {'NOT IN' if condition.negated else 'IN'} ({', '.join(listed)})"
        return f"{test} OR {cell} IS NULL" if condition.missing else test

    def _bound(self, cut: float, sort: str) -> str:
        if sort in TIMES:
            return self.dialect.time(_last_microsecond(cut), sort)
        return self.number(cut)

    def _category(self, column: Column, code: int, sort: str) -> str:
        value = column.categories[code]
        if sort in TIMES:
            return self.dialect.time(_whole_microseconds(value), sort)
        if sort in ("number", "boolean"):
            return self.number(float(value))
        return self.dialect.literal(value)
