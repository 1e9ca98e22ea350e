"""Read lowered trees one node at a time. A tree's root is `lowered.start[tree]`."""

from treeforge._jit.compile import inline
from treeforge._jit.scalars import bits_float
from treeforge.kernels.predict.descent import LOW_HALF, NAN_BITS
from treeforge.kernels.predict.lowering import Lowered


@inline
def is_leaf(lowered: Lowered, node: int) -> bool:
    """Whether a walk ends here."""
    return lowered.words[2 * node] >= NAN_BITS


@inline
def feature_of(lowered: Lowered, node: int) -> int:
    """The column that an inner node reads."""
    return (lowered.words[2 * node + 1] & LOW_HALF) >> 1


@inline
def child_of(lowered: Lowered, node: int, value: float) -> int:
    """The child of an inner node that `value` goes to."""
    link = lowered.words[2 * node + 1]
    goes_right = (value > bits_float(lowered.words[2 * node])) | ((value != value) & link)
    return ((link >> 32) & LOW_HALF) + goes_right


@inline
def value_row_of(lowered: Lowered, node: int) -> int:
    """A leaf's row in its tree's part of the table of values."""
    return lowered.words[2 * node] & LOW_HALF
