"""Passes over a finished tree, whose children follow their parents, for pruning it."""

from treeforge._jit.compile import kernel
from treeforge._jit.memory import F64s, I32s, I64s, Struct, U8s
from treeforge.kernels.heap import heap_pop, heap_push

NEVER = 2**31 - 1


class Links(Struct):
    """A tree's splits, to be undone from the weakest on."""

    parent: I32s
    first_child: I32s
    last_child: I32s
    saving: F64s  # the cost that a node's subtree saves, given that of its own split
    extra_leaves: I64s  # the leaves that it adds, likewise
    step: I32s  # the step, from 1, that undoes a node's split; given as NEVER, and 0 for leaves
    alpha: F64s  # by step
    heap: F64s
    strength: F64s  # as the heap has it
    stack: I32s


@kernel
def cut_weakest_links(links: Links, max_alpha: float) -> int:
    """Undo the subtree that saves least for each leaf, again and again; return the steps made.

    A cut only strengthens the nodes above it, so their places in the heap are corrected lazily.
    """
    parent, saving, extra, step = links.parent, links.saving, links.extra_leaves, links.step
    size = n_steps = 0
    for node in range(len(parent) - 1, -1, -1):
        if step[node]:
            links.strength[node] = saving[node] / extra[node]
            heap_push(links.heap, size, -links.strength[node], node)
            size += 1
            if node:
                saving[parent[node]] += saving[node]
                extra[parent[node]] += extra[node]
    links.alpha[0] = 0.0
    while size:
        node = heap_pop(links.heap, size)
        size -= 1
        if step[node] != NEVER:
            continue
        strength = saving[node] / extra[node]
        if strength > links.strength[node]:
            links.strength[node] = strength
            heap_push(links.heap, size, -strength, node)
            size += 1
            continue
        if strength > max_alpha:
            break
        n_steps += 1
        links.alpha[n_steps] = max(strength, links.alpha[n_steps - 1])
        above = parent[node]
        while above >= 0:
            saving[above] -= saving[node]
            extra[above] -= extra[node]
            above = parent[above]
        links.stack[0], top = node, 1
        while top:
            top -= 1
            inner = links.stack[top]
            step[inner] = n_steps
            for child in range(links.first_child[inner], links.last_child[inner] + 1):
                if step[child] == NEVER:
                    links.stack[top], top = child, top + 1
    return n_steps


@kernel
def mark_kept(parent: I32s, is_cut: U8s, is_kept: U8s) -> None:
    """Mark the nodes that have no cut node above them."""
    is_kept[0] = 1
    for node in range(1, len(parent)):
        is_kept[node] = is_kept[parent[node]] & (1 - is_cut[parent[node]])


@kernel
def keep_useful(parent: I32s, saving: F64s, least: float) -> None:
    """Turn each split's saving into its subtree's, leaving out subtrees that save only `least`."""
    for node in range(len(parent) - 1, 0, -1):
        if saving[node] > least:
            saving[parent[node]] += saving[node]
