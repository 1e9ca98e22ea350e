"""Trees as CASE expressions."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.scalars import EXACT_INTEGERS, whole_microseconds
from treeforge.data.schema import Column
from treeforge.export.conditions import Condition, Interval
from treeforge.export.dialects import Dialect
from treeforge.export.sql_cells import Cells
from treeforge.export.sql_finish import finished
from treeforge.export.stored import TIMES
from treeforge.export.view import TreeView

MAX_CHARACTERS = 200_000_000


def _last_microsecond(cut: float) -> int:
    """The largest whole number that is at most `cut` once it is rounded to a float."""
    if abs(cut) < EXACT_INTEGERS:
        return math.floor(cut)
    halfway = (int(cut) + int(math.nextafter(cut, math.inf))) // 2
    return halfway if float(halfway) <= cut else halfway - 1


class Writer:
    """Writes the parts of one expression, and refuses one that grows too large."""

    def __init__(self, dialect: Dialect, cells: Cells) -> None:
        self.dialect, self.cells, self.size, self.n_tests = dialect, cells, 0, 0
        self.number = cache(dialect.number)
        self.tests = cache(self._tests)

    def mean(self, views: list[TreeView], column: int) -> str:
        """Added in tree order and then divided, as `predict` does, so that ties stay ties."""
        terms = [self.cases(view, view.votes[:, column], self.number) for view in views]
        if len(terms) == 1:
            return terms[0]
        if len(terms) > self.dialect.max_trees:  # only values, whose last bits decide nothing
            size = math.isqrt(len(terms))
            terms = [self.dialect.total(terms[k : k + size]) for k in range(0, len(terms), size)]
        return f"({self.dialect.total(terms)} / {self.number(float(len(views)))})"

    def answer(
        self, views: list[TreeView], columns: Sequence[int], conclude: Callable[[list[str]], str]
    ) -> str:
        """`conclude` of the expressions for these columns of the trees' answer."""
        finish, mean = views[0].model.finish, partial(self.mean, views)
        if finish is None:
            return conclude(list(map(mean, columns)))
        return finished(finish, self.dialect, mean, columns, conclude)

    def winner(self, means: list[str], labels: list[str]) -> str:
        """The label of the first largest mean."""
        if len(means) == 2:
            return f"CASE WHEN {means[0]}\n>= {means[1]}\nTHEN {labels[0]} ELSE {labels[1]} END"
        text, once = self.dialect.winner(means, labels), "".join(means)
        self._count(len(text) - len(once), text.count("WHEN ") - once.count("WHEN "))
        return text

    def cases(self, view: TreeView, values: NDArray[Any], spell: Callable[[Any], str]) -> str:
        """The entry of `values` for the node where a row ends.

        At each node, the branch that needs the most nesting carries on in the same CASE. So the
        nesting is at most log2 of the leaves, however deep the tree is. Past the nesting that the
        database parses, tests are joined by AND.
        """
        tests, results = self.tests(view), values.tolist()
        nesting = [0] * len(results)  # 0 for a subtree with one result, which then needs no CASE
        for node in sorted(tests, reverse=True):
            children = [child for child, _ in tests[node]]
            second, first = sorted(nesting[child] for child in children)[-2:]
            if first or len({results[child] for child in children}) > 1:
                nesting[node] = max(first, second + 1)
            else:
                results[node] = results[children[0]]
        if not nesting[0]:
            return spell(results[0])
        lines = ["CASE"]
        # Finished lines, and subtrees with their level and the tests that guard their lines.
        pending: list[str | tuple[int, int, str]] = [(0, 1, "")]
        while pending:
            part = pending.pop()
            if isinstance(part, str):
                lines.append(part)
                continue
            node, level, guard = part
            inner = {child: nesting[child] * (child != node) for child, _ in tests[node]}
            last, indent = max(reversed(inner), key=inner.__getitem__), "  " * level
            closing = "WHEN {} THEN {}" if guard else "ELSE {1} END"
            ending = indent + closing.format(guard, spell(results[last]))
            pending.append((last, level, guard) if inner[last] else ending)
            for child, test in reversed(tests[node]):
                if child == last:
                    continue
                guarded = f"{guard} AND ({test})" if guard else test
                if not inner[child]:
                    pending.append(f"{indent}WHEN {guarded} THEN {spell(results[child])}")
                elif level < self.dialect.max_nesting:
                    pending += [(child, level + 1, ""), f"{indent}WHEN {test} THEN CASE"]
                else:
                    pending.append((child, level, guarded if guard else f"({test})"))
        text = "\n".join(lines)
        self._count(len(text), sum(line.lstrip().startswith("WHEN") for line in lines))
        return text

    def _count(self, characters: int, n_tests: int) -> None:
        self.size, self.n_tests = self.size + characters, self.n_tests + n_tests
        if self.n_tests > self.dialect.max_tests:
            raise ValueError(
                f"The SQL would pass the limit of {self.dialect.max_tests:,} tests, beyond which "
                f"{self.dialect.name} needs gigabytes to plan and run it. Fit fewer or shallower "
                "trees, or use to_onnx."
            )
        self.check_size(self.size)

    def check_size(self, size: int) -> None:
        """Refuse an expression of at least `size` bytes, if that is too many."""
        if size > self.dialect.max_bytes:
            raise ValueError(
                f"{self.dialect.name} limits the length of a query, and the SQL would pass the "
                f"{self.dialect.max_bytes:,} bytes that fit. Fit fewer or shallower trees, or use "
                "to_onnx."
            )
        if size > MAX_CHARACTERS:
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
                raise ValueError(f"Column {view.model.schema.names[feature]!r}: {error}") from None
        return tests

    def _test(self, feature: int, condition: Condition) -> str:
        cell, sort = self.cells.of(feature), self.cells.sorts[feature]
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
            self.cells.tested_codes[feature] |= condition.codes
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
            return self.dialect.time(whole_microseconds(value), sort)
        if sort in ("number", "boolean"):
            return self.number(float(value))
        return self.dialect.literal(value)
