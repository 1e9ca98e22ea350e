"""Score one row, from the caller's own dict, list, tuple or array to the object that they get back.

Threads share a plan freely: each call has its own scratch.
"""

import math
from collections.abc import Callable

import numpy as np

from treeforge._jit import cpython as py
from treeforge._jit.compile import brief_kernel, inline
from treeforge._jit.cpython import NULL, Object, peek
from treeforge._jit.memory import ARRAY_DATA, F32s, F64s, I64s, Struct
from treeforge.kernels.predict.descent import add_row
from treeforge.kernels.predict.finish import Program
from treeforge.kernels.predict.fractional import FractionalTrees
from treeforge.kernels.predict.lowered import Lowered, round_to_odd
from treeforge.kernels.predict.outputs import Outputs, first_largest

ANSWER, LABEL, VALUE = range(3)
_READ, _DECLINED, _RAISED = range(3)
_FLOAT64, _FLOAT32, _SWAPPED = map(ord, ("d", "f", np.dtype(float).newbyteorder().byteorder))


class Known(Struct):
    """The addresses of objects that a row is compared with."""

    none: int
    float_type: int
    numpy_float_type: int
    int_type: int
    bool_type: int
    str_type: int
    dict_type: int
    list_type: int
    tuple_type: int
    array_type: int


class ScoringPlan(Struct):
    """A model ready for single rows. Python objects are given by address; the owner keeps them."""

    known: Known
    names: I64s  # by column, as are the next three
    codes: I64s  # the dict from category to code, or NULL
    is_plain: I64s
    encoders: I64s  # `Column.encode_value`, for all but the plainest cells
    takes_arrays: bool
    labels: I64s
    new_array: int  # called with `array_size`
    array_size: int
    lowered: Lowered
    outputs: Outputs
    width: int  # of an answer
    threshold: float  # `Model.decision_threshold`, or NaN
    positive: int  # the class whose probability it is compared with
    stack_size: int  # 0 unless the trees are fractional, as the next two are then
    fractional: FractionalTrees
    add_fractional: Callable[[FractionalTrees, F64s, int, int, F64s, F64s], None]
    finish_size: int  # of its scratch; 0 unless the model has a finish, as the next two are then
    finish: Program
    finish_rows: Callable[[Program, F64s, F64s, F64s], None]


_plan_at = py.struct_finder(ScoringPlan)


@inline
def _encode(plan: ScoringPlan, column: int, value: int, cells: F64s) -> bool:
    """Fill one cell as `Column.encode_value` would. False if that raised."""
    known, kind = plan.known, peek(value + py.TYPE, np.int64)
    if (kind == known.float_type) | (kind == known.numpy_float_type):
        number = cells[column] = peek(value + py.FLOAT_VALUE, np.float64)
        if plan.is_plain[column] or number != number:
            return True
    elif value == known.none:
        cells[column] = math.nan
        return True
    elif plan.is_plain[column]:
        if (kind == known.int_type) | (kind == known.bool_type):
            number = cells[column] = py.int_as_float(value)
            if number != -1.0:  # which also stands for an overflow
                return True
            py.clear_error()
    elif plan.codes[column] and (kind == known.str_type) | (kind == known.int_type):
        code = py.dict_item(plan.codes[column], value)
        if code:
            cells[column] = peek(code + py.FLOAT_VALUE, np.float64)
            return True
    py.retain(value)  # Python code is about to run, and other threads with it
    code = py.call_one(plan.encoders[column], value)
    py.release(value)
    if code:
        cells[column] = peek(code + py.FLOAT_VALUE, np.float64)
        py.release(code)
    return code != NULL


@inline
def _read_array(plan: ScoringPlan, row: int, cells: F64s) -> int:
    if not plan.takes_arrays or peek(row + py.ARRAY_NDIM, np.int32) != 1:
        return _DECLINED
    if peek(peek(row + py.ARRAY_SHAPE, np.int64), np.int64) != len(cells):
        return _DECLINED
    data, dtype = peek(row + ARRAY_DATA, np.int64), peek(row + py.ARRAY_DTYPE, np.int64)
    stride = peek(peek(row + py.ARRAY_STRIDES, np.int64), np.int64)
    if peek(dtype + py.DTYPE_BYTE_ORDER, np.uint8) == _SWAPPED:
        return _DECLINED
    code = peek(dtype + py.DTYPE_CHAR, np.uint8)  # an unpickled array has its own dtype object
    if code == _FLOAT64:
        for column in range(len(cells)):
            cells[column] = peek(data + column * stride, np.float64)
    elif code == _FLOAT32:
        for column in range(len(cells)):
            cells[column] = peek(data + column * stride, np.float32)
    else:
        return _DECLINED
    return _READ


@inline
def _read(plan: ScoringPlan, row: int, cells: F64s) -> int:
    known, kind = plan.known, peek(row + py.TYPE, np.int64)
    if kind == known.array_type:
        return _read_array(plan, row, cells)
    is_dict, is_list = kind == known.dict_type, kind == known.list_type
    if not is_dict and not ((is_list or kind == known.tuple_type) and py.length(row) == len(cells)):
        return _DECLINED
    for column in range(len(cells)):
        if is_dict:
            value = py.dict_item(row, plan.names[column])
        else:
            value = py.list_item(row, column) if is_list else py.tuple_item(row, column)
        if not value:
            return _DECLINED if is_dict else _RAISED
        if not _encode(plan, column, value, cells):
            return _RAISED
    return _READ


@inline
def _add_trees(plan: ScoringPlan, cells: F64s, singles: F32s, totals: F64s, stack: F64s) -> None:
    for column in range(len(totals)):
        totals[column] = 0.0
    if plan.stack_size:
        plan.add_fractional(plan.fractional, cells, 0, 1, totals, stack)
    else:
        round_to_odd(cells, len(plan.names), singles)
        add_row(plan.lowered, plan.outputs, (singles, 0, 1, cells, 0, 1), totals)


@inline
def _result(plan: ScoringPlan, totals: F64s, room: F64s, wanted: int) -> int:
    answer = totals[0 : plan.outputs.width]
    for column in range(len(answer)):
        answer[column] /= len(plan.outputs.first_row)
    if plan.finish_size:
        plan.finish_rows(plan.finish, answer, room[plan.width :], room)
        answer = room[0 : plan.width]
    if wanted == VALUE:
        return py.new_float(answer[0])
    if wanted == LABEL:
        if plan.threshold != plan.threshold:
            place = first_largest(answer)
        else:
            place = plan.positive if answer[plan.positive] >= plan.threshold else 1 - plan.positive
        py.retain(plan.labels[place])
        return plan.labels[place]
    result = py.call_one(plan.new_array, plan.array_size)
    if result:
        array = py.floats_at(peek(result + ARRAY_DATA, np.int64), len(answer))
        for column in range(len(answer)):
            array[column] = answer[column]
    return result


@brief_kernel
def score_row(plan_address: int, row: Object, wanted: int) -> Object:
    """The whole answer, the winning label or the one value; None if `row` is of another form."""
    plan = _plan_at(plan_address)
    n_cells = len(plan.names) + 7 & -8  # whole vectors
    totals_end = n_cells + plan.outputs.stride
    size = totals_end + plan.stack_size + (plan.width + plan.finish_size if plan.finish_size else 0)
    memory = py.allocate(8 * size + 4 * n_cells)
    if not memory:
        return py.as_object(py.raise_no_memory())
    scratch, singles = py.floats_at(memory, size), py.singles_at(memory + 8 * size, n_cells)
    cells, totals, result = scratch[0:n_cells], scratch[n_cells:totals_end], NULL
    status = _read(plan, py.address_of(row), cells[: len(plan.names)])
    if status == _READ:
        for spare in range(len(plan.names), n_cells):
            cells[spare] = 0.0
        _add_trees(plan, cells, singles, totals, scratch[totals_end:])
        result = _result(plan, totals, scratch[totals_end + plan.stack_size :], wanted)
    elif status == _DECLINED:
        result = plan.known.none
        py.retain(result)
    py.free(memory)
    return py.as_object(result)
