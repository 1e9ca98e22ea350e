"""Where CPython and NumPy keep the fields that are read by address, checked on known objects.

The offsets are in bytes. NumPy's own inline accessors read an array in the same way.
"""

import ctypes
import platform
import sys
from typing import Any

import numpy as np

_HEADER = object.__basicsize__
TYPE = _HEADER - 8
FLOAT_VALUE = ARRAY_DATA = _HEADER
ARRAY_NDIM, ARRAY_SHAPE, ARRAY_STRIDES, ARRAY_DTYPE = (_HEADER + at for at in (8, 16, 24, 40))
DTYPE_CHAR, DTYPE_BYTE_ORDER = _HEADER + 9, _HEADER + 10


def _read(instance: object, offset: int, kind: Any = ctypes.c_size_t) -> Any:
    return kind.from_address(id(instance) + offset).value


def _is_as_expected() -> bool:
    if (sys.implementation.name, sys.byteorder, sys.maxsize) != ("cpython", "little", 2**63 - 1):
        return False
    array, number = np.empty((3, 5), ">f4"), 0.1
    shape, strides = (_read(array, offset) for offset in (ARRAY_SHAPE, ARRAY_STRIDES))
    pair = ctypes.c_ssize_t * 2
    return (
        _read(number, TYPE) == id(float)
        and _read(number, FLOAT_VALUE, ctypes.c_double) == number
        and _read(array, ARRAY_DATA) == array.ctypes.data
        and _read(array, ARRAY_NDIM, ctypes.c_int) == 2
        and _read(array, ARRAY_DTYPE) == id(array.dtype)
        and _read(array.dtype, DTYPE_CHAR, ctypes.c_char) == b"f"
        and _read(array.dtype, DTYPE_BYTE_ORDER, ctypes.c_char) == b">"
        # Last, since these follow pointers, which the fields on either side have vouched for.
        and tuple(pair.from_address(shape)) == array.shape
        and tuple(pair.from_address(strides)) == array.strides
    )


def check_layout() -> None:
    """Refuse a Python or NumPy whose objects would be misread."""
    if not _is_as_expected():
        raise ImportError(
            f"treeforge cannot read the objects of {platform.python_implementation()} "
            f"{platform.python_version()} with NumPy {np.__version__} on {platform.machine()}. "
            "It needs a 64-bit, little-endian CPython that lays them out as 3.11 to 3.14 do with "
            "NumPy 2."
        )


check_layout()
