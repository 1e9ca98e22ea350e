"""Run a model's finish, the arithmetic that turns the mean of its trees into its answer.

The scratch is a table with a column for each number that the program computes, and each column
holds a block of rows. So an instruction is one loop over vectors, for many rows or many classes.
"""

import math

from treeforge._jit.compile import inline, kernel
from treeforge._jit.logarithm import exp, log
from treeforge._jit.memory import F64s, I64s, Struct
from treeforge._jit.simd import load, square_root, store, where

ELEMENTWISE = ("add", "subtract", "multiply", "divide", "minimum", "maximum", "exp", "log", "sqrt")
ADD, SUBTRACT, MULTIPLY, DIVIDE, MINIMUM, MAXIMUM, EXP, LOG, SQRT = range(len(ELEMENTWISE))
CONSTANT, COPY, REPEAT, SUM, MAX = range(SQRT + 1, SQRT + 6)
INSTRUCTION_SIZE = 5
PADDING = 8  # a vector may overrun a result, into columns that are not yet computed


class Program(Struct):
    """A finish, in terms of the scratch's columns. The mean takes the first of them."""

    # An operation, the column of its result, a count of columns, and its operands' columns.
    instructions: I64s
    constants: F64s
    n_inputs: int
    n_columns: int
    answer: int  # its first column
    width: int  # of the answer


@inline
def _elementwise(operation: int, first: F64s, second: F64s, count: int, result: F64s) -> None:
    for at in range(0, count, 8):
        x, y = load(first, at, 8), load(second, at, 8)
        if operation == ADD:
            x = x + y
        elif operation == SUBTRACT:
            x = x - y
        elif operation == MULTIPLY:
            x = x * y
        elif operation == DIVIDE:
            x = x / y
        elif operation == MINIMUM:
            x = where(x <= y, x, where(x > y, y, math.nan))
        elif operation == MAXIMUM:
            x = where(x >= y, x, where(x < y, y, math.nan))
        elif operation == EXP:
            x = exp(x)
        elif operation == LOG:
            x = log(x)
        else:
            x = square_root(x)
        store(result, at, x)


@inline
def _reduce(operation: int, operand: F64s, width: int, n_rows: int, result: F64s) -> None:
    for row in range(n_rows):
        reduced = operand[row]
        for column in range(1, width):
            value = operand[column * n_rows + row]
            if operation == SUM:
                reduced += value
            elif value > reduced or value != value:
                reduced = value
        result[row] = reduced


@inline
def _run(program: Program, instruction: I64s, n_rows: int, scratch: F64s) -> None:
    operation, width, first = instruction[0], instruction[2], instruction[3]
    result = scratch[instruction[1] * n_rows :]
    if operation == CONSTANT:
        for row in range(n_rows):
            for column in range(width):
                result[column * n_rows + row] = program.constants[first + column]
        return
    operand = scratch[first * n_rows :]
    if operation == COPY:
        for at in range(0, width * n_rows, 8):
            store(result, at, load(operand, at, 8))
    elif operation == REPEAT:
        for row in range(n_rows):
            for column in range(width):
                result[column * n_rows + row] = operand[row]
    elif operation >= SUM:
        _reduce(operation, operand, width, n_rows, result)
    else:
        second = scratch[instruction[4] * n_rows :]
        _elementwise(operation, operand, second, width * n_rows, result)


@kernel
def finish_rows(program: Program, means: F64s, scratch: F64s, answers: F64s) -> None:
    """Fill `answers`. `scratch` has `PADDING`, and `n_columns` places for each row of a block."""
    n_inputs, width = program.n_inputs, program.width
    n_rows, block = len(means) // n_inputs, (len(scratch) - PADDING) // program.n_columns
    for start in range(0, n_rows, block):
        count = min(block, n_rows - start)
        for row in range(count):
            for column in range(n_inputs):
                scratch[column * count + row] = means[(start + row) * n_inputs + column]
        for at in range(0, len(program.instructions), INSTRUCTION_SIZE):
            _run(program, program.instructions[at:], count, scratch)
        answer = scratch[program.answer * count :]
        for row in range(count):
            for column in range(width):
                answers[(start + row) * width + column] = answer[column * count + row]
