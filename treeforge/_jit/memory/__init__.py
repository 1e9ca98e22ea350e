"""How kernels see memory: flat spans of numbers, and structs that are passed by address.

Numba's own arrays and tuples are copied field by field into every call and counted by reference,
which costs more than splitting a small node does, and makes compiling several times slower.

A span is a C-contiguous NumPy array seen flat. It has `len`, indexing and `span[a:b]`; negative
indices do not wrap. Integers are always read as int64 and floats as float64, so mixed signedness
never arises. `NUMBA_BOUNDSCHECK=1` checks every access.
"""

from treeforge._jit.layout import ARRAY_DATA
from treeforge._jit.memory.spans import (
    WORD,
    F32s,
    F64s,
    I16s,
    I32s,
    I64s,
    SpanType,
    U8s,
    U16s,
    U32s,
    builtin,
    check_span,
    item_pointer,
)
from treeforge._jit.memory.structs import (
    RoutineType,
    Struct,
    StructType,
    downcast,
    mark_fields,
    numba_type,
)
