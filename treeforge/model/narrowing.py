"""Hold a forest's arrays in less memory while nothing reads them."""

import ctypes
import sys
from collections import UserDict
from collections.abc import Container, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_NARROW_DTYPES = tuple(map(np.dtype, (np.uint8, np.int8, np.uint16, np.int16, np.float32)))
_FIRST_CHUNK, _CHUNK = 1 << 10, 1 << 16  # most types fail on the first, small chunk
_SPARSE_SHARE = 0.25


class _Narrow(NamedTuple):
    values: NDArray[Any]
    """Just one, if all are the same."""
    dtype: np.dtype
    size: int
    places: NDArray[np.intp] | None = None
    """Where the values stand, if all others are zero."""

    def widened(self) -> NDArray[Any]:
        if self.places is None:
            return np.full(self.size, self.values, self.dtype)
        whole = np.zeros(self.size, self.dtype)
        whole[self.places] = self.values
        return whole


def _bits(array: NDArray[Any]) -> NDArray[Any]:
    return array.view(f"u{array.itemsize}")


def _exact_copy(array: NDArray[Any], dtype: np.dtype) -> NDArray[Any] | None:
    """`array` in a narrower type; None unless that keeps every bit."""
    if dtype.itemsize >= array.itemsize or not np.can_cast(dtype, array.dtype):
        return None
    copy, start, size = np.empty(len(array), dtype), 0, _FIRST_CHUNK
    with np.errstate(all="ignore"):
        while start < len(array):
            part = slice(start, start + size)
            copy[part] = array[part]
            if not np.array_equal(_bits(copy[part].astype(array.dtype)), _bits(array[part])):
                return None
            start, size = part.stop, _CHUNK
    return copy


def narrowest(array: NDArray[Any]) -> NDArray[Any]:
    """`array` in the smallest type that keeps every bit."""
    copies = (_exact_copy(array, dtype) for dtype in _NARROW_DTYPES)
    return next((copy for copy in copies if copy is not None), array)


def _narrowed(array: NDArray[Any]) -> NDArray[Any] | _Narrow:
    bits = _bits(array)
    if len(bits) and (bits[:_FIRST_CHUNK] == bits[0]).all() and bits.min() == bits.max():
        return _Narrow(array[:1].copy(), array.dtype, len(array))
    if (copy := narrowest(array)) is not array:
        return _Narrow(copy, array.dtype, len(array))
    if array.dtype.kind == "f" and np.count_nonzero(bits) < _SPARSE_SHARE * len(array):
        places = np.flatnonzero(bits)
        return _Narrow(array[places], array.dtype, len(array), places)
    return array


def _wide(held: NDArray[Any] | _Narrow) -> NDArray[Any]:
    return held.widened() if isinstance(held, _Narrow) else held


class NarrowArrays(UserDict[str, Any]):
    """Reads as the mapping that it was made from. An array is widened when it is first asked for.

    The leaves' values stay as they are, because prediction reads them in place.
    """

    def __init__(self, arrays: Mapping[str, Any], without: Container[str] = ()) -> None:
        self.data = {
            name: held if name == "entry_value" or isinstance(held, _Narrow) else _narrowed(held)
            for name, held in getattr(arrays, "data", arrays).items()
            if name not in without
        }

    def __getitem__(self, name: str) -> NDArray[Any]:
        array = self.data[name] = _wide(self.data[name])
        return array

    def widened(self) -> dict[str, NDArray[Any]]:
        """All the arrays, for one use: here they stay narrow."""
        return {name: _wide(held) for name, held in self.data.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.widened(),)


def read_once(arrays: Mapping[str, Any], name: str) -> NDArray[Any]:
    """One of a forest's arrays, which stays narrow if it is held so."""
    return _wide(getattr(arrays, "data", arrays)[name])


def return_free_memory() -> None:
    """glibc keeps freed arrays of up to 32 MB resident unless it is asked not to."""
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "malloc_trim"):
        library.malloc_trim(0)
