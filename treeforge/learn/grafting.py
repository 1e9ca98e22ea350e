"""Join a tree's top to its subtrees, which lie in the drafts of the threads that grew them."""

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.grow.state import Draft
from treeforge.kernels.trees import KIND, SUBSET
from treeforge.learn.workspace import ENTRY_FIELDS, NODE_FIELDS, enlarge

_FIELDS_BY_COUNT = {"n_nodes": NODE_FIELDS, "n_entries": ENTRY_FIELDS, "n_codes": ("codes",)}
_SCRATCH = ("source", "spare")


def _append(top: Draft, other: Draft) -> int:
    """Copy `other` to the end of `top`. Return the number that its first node gets."""
    first_node, first_entry, first_code = top.n_nodes, top.n_entries, top.n_codes
    for count, names in _FIELDS_BY_COUNT.items():
        start, size = getattr(top, count), getattr(other, count)
        enlarge(top, names, start + size)
        setattr(top, count, start + size)
        for name in names:
            if name not in _SCRATCH:
                getattr(top, name)[start : start + size] = getattr(other, name)[:size]
    own = slice(first_node, top.n_nodes)
    top.left[own] += first_node
    top.entry_at[own] += first_entry
    if other.n_codes:
        top.threshold[own][top.flags[own] & KIND >= SUBSET] += first_code
    return first_node


def graft(top: Draft, nodes: NDArray[np.int64], roots: list[tuple[Draft, int]]) -> None:
    """Replace each of `nodes` in `top` by the subtree whose root is that node of that draft."""
    others = dict.fromkeys(draft for draft, _ in roots if draft is not top)
    first_node = {top: 0} | {draft: _append(top, draft) for draft in others}
    moved = np.array([first_node[draft] + root for draft, root in roots])
    for name in NODE_FIELDS:
        array = getattr(top, name)
        array[nodes] = array[moved]
