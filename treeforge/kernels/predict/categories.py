"""Categorical nodes in the layout of `lowered`. Each takes one step, however many codes it lists.

The top two bits of the node's first word say what the other thirty hold:

- `_FEW`: three small codes, with repeats if the node lists fewer.
- `_ONE`: one code.
- `_BITS`: where in `tables` a bit for each code stands, in units of `_UNIT` words; and in the
  lowest four bits k, for a length of 2 ** k units.
- `_LIST`: where in `tables` a copy of the node's list stands, after the leaf for all other codes.
  This serves multiway nodes, and lists whose bits would take far more room.
"""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F32s, I32s
from treeforge._jit.scalars import bit_length, count_bits, on_stack, pick, prefetch
from treeforge._jit.simd import (
    lane_numbers,
    load,
    load_groups,
    mask_bits,
    reinterpret,
    store,
    store_compressed,
    where,
)
from treeforge.kernels.predict.descent import PLACES
from treeforge.kernels.predict.lowered import (
    COMPARES,
    LANES,
    Cells,
    Lowered,
    cell_in_full,
    feature_of,
    step_of,
)
from treeforge.kernels.trees import (
    KIND,
    LIST_HEADER,
    MULTIWAY,
    SUBSET,
    TreeArrays,
    category_list,
    position_of,
)

_FEW, _ONE, _BITS, _LIST = range(4)
_FORM_SHIFT = 30
_CONTENT = (1 << _FORM_SHIFT) - 1
_SMALL_BITS = 10
_SMALL = (1 << _SMALL_BITS) - 1
_LARGE_CODE = 1 << 22  # adding `_WHOLE` turns a float32 below this into an integer in its low bits
_WHOLE, _WHOLE_BITS = 1.5 * 2**23, 0x4B400000
_UNIT, _UNIT_CODE_BITS = 8, 8  # eight words hold 2 ** 8 codes
_SIZE_BITS = 4
_LIST_HEADER = 3  # the leaf for other codes, or 0; the missing values' branch; the count
_BIT_WORDS_PER_ENTRY = 6
TABLE_WORDS_PER_ENTRY = _BIT_WORDS_PER_ENTRY + 2  # of `TreeArrays.levels`, at most


@inline
def _write_bits(codes: I32s, table: I32s) -> None:
    for word in range(len(table)):
        table[word] = 0
    for index in range(len(codes)):
        table[codes[index] >> 5] |= 1 << (codes[index] & 31)


@inline
def _write_list(codes: I32s, others: int, missing_branch: int, table: I32s) -> int:
    table[0], table[1], table[2] = others, missing_branch, len(codes)
    for index in range(len(codes)):
        table[_LIST_HEADER + index] = codes[index]
    return _LIST_HEADER + len(codes)


@kernel
def lower_categories(trees: TreeArrays, lowered: Lowered) -> int:
    """Finish the categorical nodes that `lowered.lower` began; count the words of `tables`.

    The result is -1 if there are more than a node can address.
    """
    words, used, n_added = lowered.words, 0, 0
    for tree in range(len(trees.node_start) - 1):
        for node in range(trees.node_start[tree], trees.node_start[tree + 1]):
            if trees.flags[node] & KIND < SUBSET:
                continue
            codes, missing_branch = category_list(trees, tree, node - trees.node_start[tree])
            count, last, table = len(codes), codes[len(codes) - 1], lowered.tables[used:]
            word, others = _LIST << _FORM_SHIFT | used, 0
            if trees.flags[node] & KIND == MULTIWAY:
                others, lowered.origin[n_added] = len(trees.flags) + n_added, node
                words[2 * others], words[2 * others + 1] = words[2 * node], 0
                n_added += 1
            else:
                words[2 * node + 1] |= missing_branch
            size, unit = bit_length(last >> _UNIT_CODE_BITS), (used + _UNIT - 1) // _UNIT
            fits_bits = _UNIT << size <= _BIT_WORDS_PER_ENTRY * (count + LIST_HEADER)
            fits_bits &= unit << _SIZE_BITS <= _CONTENT
            is_few = count <= 3 and last <= _SMALL
            if others or last >= _LARGE_CODE or not (is_few or count == 1 or fits_bits):
                used += _write_list(codes, others, missing_branch, table)
            elif is_few:
                word = (last << _SMALL_BITS | codes[count >> 1]) << _SMALL_BITS | codes[0]
            elif count == 1:
                word = _ONE << _FORM_SHIFT | last
            else:
                word = _BITS << _FORM_SHIFT | unit << _SIZE_BITS | size
                used = unit * _UNIT + (_UNIT << size)
                _write_bits(codes, lowered.tables[unit * _UNIT : used])
            words[2 * node] = word
    return pick(used <= _CONTENT, used, -1)


@inline
def _branch_by_list(lowered: Lowered, table: I32s, node: int, link: int, value: float) -> int:
    others, codes = table[0], table[_LIST_HEADER : _LIST_HEADER + table[2]]
    if value != value:
        return table[1] if others else 0  # the link steers a subset's missing values
    is_in_place = 0 <= value < len(codes) and codes[int(value)] == value
    position = int(value) if is_in_place else position_of(codes, value)
    if others:
        return pick(position < 0, others - node - step_of(lowered, link), position)
    return position < 0


@kernel
def follow_categories(
    lowered: Lowered, cells: Cells, nodes: I32s, walk_ids: I32s, fetched: I32s, values: F32s
) -> None:
    """Add to each of `nodes` that is categorical the branch that its value takes.

    `nodes` holds whole vectors. See `descent.next_nodes`.
    """
    by_bits, by_list = on_stack(np.int32, PLACES), on_stack(np.int32, PLACES)
    bit_words = on_stack(np.int32, PLACES)
    tables, n_by_bits, n_by_list = lowered.tables, 0, 0
    for first in range(0, len(nodes), LANES):
        word, link = load_groups(fetched, 2 * first, 2, LANES)
        value, walk = load(values, first, LANES), lane_numbers(np.int32, LANES) + first
        code, form = reinterpret(value + _WHOLE, np.int32) - _WHOLE_BITS, word >> _FORM_SHIFT
        is_categorical = (link & COMPARES == 0) ^ (link == 0)
        is_present = is_categorical & (value == value)
        is_among_few = (word & _SMALL == code) | (word >> _SMALL_BITS & _SMALL == code)
        is_among_few = is_among_few | (word >> 2 * _SMALL_BITS == code)
        is_listed = (form == _FEW) & is_among_few | (form == _ONE) & (word & _CONTENT == code)
        node = load(nodes, first, LANES)
        # Rows with bits to look at go right for now.
        store(nodes, first, where(is_present & ((form <= _BITS) ^ is_listed), node + 1, node))
        if len(tables):
            is_within = code >> _UNIT_CODE_BITS >> (word & (1 << _SIZE_BITS) - 1) == 0
            has_bits = is_present & (form == _BITS) & is_within
            has_list = is_categorical & (form == _LIST)
            place = ((word & _CONTENT) >> _SIZE_BITS) * _UNIT + (code >> 5)
            store_compressed(bit_words, n_by_bits, place, has_bits)
            store_compressed(by_bits, n_by_bits, walk << 5 | code & 31, has_bits)
            n_by_bits += count_bits(mask_bits(has_bits))
            if mask_bits(has_list):
                store_compressed(by_list, n_by_list, walk, has_list)
                n_by_list += count_bits(mask_bits(has_list))
    for index in range(n_by_bits):  # on their own, so that the cache misses overlap
        prefetch(tables, bit_words[index])
    for index in range(n_by_bits):
        nodes[by_bits[index] >> 5] -= tables[bit_words[index]] >> (by_bits[index] & 31) & 1
    for index in range(n_by_list):
        at = by_list[index]
        table, own_link = tables[fetched[2 * at] & _CONTENT :], fetched[2 * at + 1]
        in_full = cell_in_full(cells, walk_ids[at], feature_of(lowered, nodes[at], own_link))
        nodes[at] += _branch_by_list(lowered, table, nodes[at], own_link, in_full)
