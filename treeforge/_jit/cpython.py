"""Python objects in kernels that keep the GIL, through CPython's stable C interface.

An object is its address. One that a kernel returns must be a new reference, or `NULL` with a Python
error set, which the caller then sees raised.
"""

from typing import Annotated, Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, box, models, register_model, unbox

from treeforge._jit.layout import (  # noqa: F401
    ARRAY_DTYPE,
    ARRAY_NDIM,
    ARRAY_SHAPE,
    ARRAY_STRIDES,
    DTYPE_BYTE_ORDER,
    DTYPE_CHAR,
    FLOAT_VALUE,
    TYPE,
)
from treeforge._jit.memory import WORD, SpanType, numba_type
from treeforge._jit.scalars import call_llvm, primitive

NULL = 0


class _ObjectType(types.Integer):
    """An int64 in a kernel, and the object itself in Python."""


register_model(_ObjectType)(models.IntegerModel)
Object = Annotated[Any, _ObjectType("object_address", 64, True)]


@unbox(_ObjectType)
def _unbox_object(kind: _ObjectType, instance: Any, c: Any) -> Any:
    return NativeValue(c.builder.ptrtoint(instance, WORD))


@box(_ObjectType)
def _box_object(kind: _ObjectType, address: Any, c: Any) -> Any:
    return c.builder.inttoptr(address, c.pyapi.pyobj)


@primitive(lambda address: numba_type(Object)(types.int64))
def as_object(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`as_object(address)`: for a kernel to return."""
    return args[0]


@primitive(lambda instance: types.int64(numba_type(Object)))
def address_of(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`address_of(instance)`: for a kernel's `Object` parameter."""
    return args[0]


@primitive(lambda address, dtype: dtype.dtype(types.int64, dtype))
def peek(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`peek(address, np.float32)`: the number that lies there, aligned or not."""
    pointer = context.get_data_type(signature.return_type).as_pointer()
    return builder.load(builder.inttoptr(args[0], pointer), align=1)


@primitive(lambda address, size: SpanType(types.float64)(types.int64, types.int64))
def floats_at(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`floats_at(address, size)`: a span of float64."""
    data = builder.inttoptr(args[0], ir.DoubleType().as_pointer())
    return cgutils.make_anonymous_struct(builder, [data, args[1]])


@primitive(lambda address, size: SpanType(types.float32)(types.int64, types.int64))
def singles_at(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`singles_at(address, size)`: a span of float32."""
    data = builder.inttoptr(args[0], ir.FloatType().as_pointer())
    return cgutils.make_anonymous_struct(builder, [data, args[1]])


def struct_finder(struct_class: type) -> Any:
    """A function from `struct.address` to the struct. Passing the struct costs a name lookup."""

    @primitive(lambda address: numba_type(struct_class)(types.int64))
    def find(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], cgutils.voidptr_t)

    return find


def _c_function(name: str, result: str, parameters: str) -> Any:
    """Letters give the C types: p pointer, n size, d double, v void."""
    in_c = {"p": cgutils.voidptr_t, "n": WORD, "d": ir.DoubleType(), "v": ir.VoidType()}
    in_numba = {"p": types.int64, "n": types.int64, "d": types.float64, "v": types.none}

    @primitive(lambda *args: in_numba[result](*map(in_numba.get, parameters)))
    def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(parameters, args, strict=True)
        passed = [builder.inttoptr(arg, in_c["p"]) if kind == "p" else arg for kind, arg in pairs]
        value = call_llvm(builder, name, in_c[result], passed)
        if result == "v":
            return context.get_dummy_value()
        return builder.ptrtoint(value, WORD) if result == "p" else value

    return call


# These return borrowed references.
dict_item = _c_function("PyDict_GetItem", "p", "pp")
list_item = _c_function("PyList_GetItem", "p", "pn")
tuple_item = _c_function("PyTuple_GetItem", "p", "pn")
# These return new ones.
call_one = _c_function("PyObject_CallOneArg", "p", "pp")
new_float = _c_function("PyFloat_FromDouble", "p", "d")

retain = _c_function("Py_IncRef", "v", "p")
release = _c_function("Py_DecRef", "v", "p")
length = _c_function("PyObject_Size", "n", "p")
int_as_float = _c_function("PyLong_AsDouble", "d", "p")
clear_error = _c_function("PyErr_Clear", "v", "")
raise_no_memory = _c_function("PyErr_NoMemory", "p", "")
allocate = _c_function("PyMem_Malloc", "p", "n")
free = _c_function("PyMem_Free", "v", "p")
