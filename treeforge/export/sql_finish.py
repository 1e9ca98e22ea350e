"""A model's finish in SQL: a chain of stages, each of which names the numbers of one step."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from treeforge.export.dialects import Dialect
from treeforge.model.finish import Finish

# Databases differ on what is undefined or out of range, and some fail the whole query. These give
# what IEEE 754 gives, with NULL for NaN, and 0 for an exponential below the normal numbers.
_FORMULAS = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "CASE WHEN {1} <> 0 THEN {0} / {1} WHEN {1} = 0 AND {0} <> 0 THEN {0} * {inf} END",
    "minimum": "CASE WHEN {0} <= {1} THEN {0} WHEN {0} > {1} THEN {1} END",
    "maximum": "CASE WHEN {0} >= {1} THEN {0} WHEN {0} < {1} THEN {1} END",
    "exp": "CASE WHEN {0} < -708 THEN {zero} WHEN {0} > 709.78 THEN {inf} ELSE exp({0}) END",
    "log": "CASE WHEN {0} > 0 THEN ln({0}) WHEN {0} = 0 THEN -({inf}) END",
    "sqrt": "CASE WHEN {0} >= 0 THEN sqrt({0}) END",
}


class _Number(NamedTuple):
    """A number that a stage names. It is computed from the `operands`, by their names."""

    stage: int
    operation: str
    operands: Sequence[str] = ()


def _trace(finish: Finish, dialect: Dialect) -> tuple[dict[str, _Number], list[str]]:
    """All named numbers, each after its operands; and the names or literals of the answer."""
    results = [[f"_mean{column}" for column in range(finish.n_inputs)]]
    numbers = dict.fromkeys(results[0], _Number(0, "mean"))
    for (operation, operands, given), width in zip(finish.steps, finish.widths[1:], strict=True):
        own = [results[operand] for operand in operands]
        if operation == "constant":
            results.append(list(map(dialect.number, given)))
        elif operation == "slice":
            results.append(own[0][slice(*given)])
        elif operation == "join":
            results.append([name for part in own for name in part])
        else:
            results.append([f"_{operation}{len(results)}_{column}" for column in range(width)])
            for column, name in enumerate(results[-1]):
                read = [v[column % len(v)] for v in own] if operation in _FORMULAS else own[0]
                stage = 1 + max((numbers[k].stage for k in read if k in numbers), default=0)
                numbers[name] = _Number(stage, operation, read)
    return numbers, results[-1]


def finished(
    finish: Finish,
    dialect: Dialect,
    mean: Callable[[int], str],
    columns: Sequence[int],
    conclude: Callable[[list[str]], str],
) -> str:
    """`conclude` of these columns of the answer. Each `mean` that it needs is written once."""
    numbers, answer = _trace(finish, dialect)
    limits = {"inf": dialect.number(math.inf), "zero": dialect.number(0.0)}

    def refer(name: str) -> str:
        return dialect.staged(name) if name in numbers else name

    def formula(name: str) -> str:
        _, operation, operands = numbers[name]
        terms = list(map(refer, operands))
        if operation == "mean":
            return mean(int(name.removeprefix("_mean")))
        if operation in _FORMULAS:
            return _FORMULAS[operation].format(*terms, **limits)
        return dialect.total(terms) if operation == "sum" else dialect.largest(terms)

    # From the last stage back, so that each hands on only what a later one reads.
    wanted = [answer[column] for column in columns]
    needed, stages = [name for name in wanted if name in numbers], []
    while needed:
        stage = max(numbers[name].stage for name in needed)
        is_new = {name: numbers[name].stage == stage for name in needed}
        if len(is_new) > dialect.max_columns:
            raise ValueError(
                f"The model's finish works on {len(is_new):,} numbers at once; the limit in "
                f"{dialect.name} is {dialect.max_columns:,}. Use to_onnx."
            )
        stages.append({name: formula(name) if new else refer(name) for name, new in is_new.items()})
        read = (numbers[name].operands if new else [name] for name, new in is_new.items())
        needed = [name for names in read for name in names if name in numbers]
    result = conclude(list(map(refer, wanted)))
    return dialect.with_stages(result, stages[::-1]) if stages else result
