"""Join the drafts of a tree's top and of its separately grown subtrees."""

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.grow.state import Draft
from treeforge.kernels.trees import KIND, SUBSET
from treeforge.learn.workspace import ENTRY_FIELDS, NODE_FIELDS

_FIELDS_BY_COUNT = {"n_nodes": NODE_FIELDS, "n_entries": ENTRY_FIELDS, "n_codes": ("codes",)}


def _concatenate(drafts: list[Draft]) -> Draft:
    joined = Draft()
    for count, names in _FIELDS_BY_COUNT.items():
        sizes = [getattr(draft, count) for draft in drafts]
        setattr(joined, count, sum(sizes))
        for name in names:
            parts = [getattr(draft, name)[:size] for draft, size in zip(drafts, sizes, strict=True)]
            setattr(joined, name, np.concatenate(parts))
    return joined


def copy_draft(draft: Draft) -> Draft:
    """The used part of a draft, in memory of its own."""
    return _concatenate([draft])


def graft(top: Draft, nodes: NDArray[np.int64], subtrees: list[Draft]) -> Draft:
    """`top` with each of `nodes` replaced by a subtree."""
    joined, roots = _concatenate([top, *subtrees]), []
    first_node, first_entry, first_code = top.n_nodes, top.n_entries, top.n_codes
    for subtree in subtrees:
        own = slice(first_node, first_node + subtree.n_nodes)
        joined.left[own] += first_node
        joined.entry_at[own] += first_entry
        if subtree.n_codes:
            joined.threshold[own][joined.flags[own] & KIND >= SUBSET] += first_code
        roots.append(first_node)
        first_node, first_entry = own.stop, first_entry + subtree.n_entries
        first_code += subtree.n_codes
    for name in NODE_FIELDS:
        array = getattr(joined, name)
        array[nodes] = array[roots]
    return joined
