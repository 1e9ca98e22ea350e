"""SIMD vectors for kernels, as plain LLVM vectors.

LLVM maps them onto whatever registers the CPU has. Lane counts and the order of sums are fixed
here, so every CPU gives the same bits. Arithmetic, comparison and `&`, `|` work lane by lane; a
number stands for a vector of copies.
"""

from treeforge._jit.simd.arithmetic import (
    absolute,
    as_floats,
    as_integers,
    bits_mask,
    convert,
    lane,
    lane_numbers,
    largest,
    mask_bits,
    maximum,
    minimum,
    reinterpret,
    smallest,
    splat,
    square_root,
    total,
    vector_of,
    where,
)
from treeforge._jit.simd.compressing import compress, partition, store_compressed
from treeforge._jit.simd.kinds import vector_type
from treeforge._jit.simd.moves import (
    gather,
    load,
    load_groups,
    store,
    store_groups,
)
from treeforge._jit.simd.tables import look_up, look_up_pairs, read_words, store_pairs
