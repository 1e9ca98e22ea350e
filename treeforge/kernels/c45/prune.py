"""Error-based pruning with subtree raising, as one walk that carries the training rows along.

A node is entered with its rows, its children are walked in turn, and it is then judged. Judging
may need a trial: a walk of the heaviest child with all the node's rows, which changes nothing.
Without gaps, the child's own rows would end where they already are, so a trial carries only the
other rows, and adds them to what the leaves have on record. That saves a factor of the depth.
"""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I64s
from treeforge._jit.scalars import lowest_bit
from treeforge.kernels.c45.errors import estimated_errors
from treeforge.kernels.c45.pruner import NONE, Pruner
from treeforge.kernels.c45.state import LEAST_WEIGHT, TIE
from treeforge.kernels.grow.state import DONE, FULL, PAUSED
from treeforge.kernels.search.state import PADDING
from treeforge.kernels.trees import LEAF, MULTIWAY

_SLACK = 0.1 + TIE  # the errors by which a smaller tree may be worse
_WORK_BETWEEN_PAUSES, _WORK_OF_A_NODE = 1 << 23, 8  # in rows


@inline
def _adds_to_records(pruner: Pruner) -> bool:
    return pruner.trial != NONE and not pruner.has_gaps


@inline
def _add_weight(totals: F64s, is_present: I64s, code: int, weight: float) -> None:
    totals[code] += weight
    is_present[code >> 6] |= 1 << (code & 63)


@inline
def _list_classes(pruner: Pruner, node: int) -> int:
    """Write the weight of each of the node's classes after the last entry; return their end."""
    rows, weights, classes = pruner.row, pruner.weight, pruner.classes
    totals, is_present, stop = pruner.class_weight, pruner.class_bits, pruner.n_entries
    for place in range(pruner.start[node], pruner.stop[node]):
        _add_weight(totals, is_present, classes[rows[place]], weights[place])
    if _adds_to_records(pruner):
        for entry in range(pruner.entry_start[node], pruner.entry_stop[node]):
            _add_weight(totals, is_present, pruner.entry_class[entry], pruner.entry_weight[entry])
    for word in range(len(is_present)):
        while is_present[word]:
            code = 64 * word + lowest_bit(is_present[word])
            is_present[word] &= is_present[word] - 1
            pruner.entry_class[stop], pruner.entry_weight[stop] = code, totals[code]
            totals[code], stop = 0.0, stop + 1
    return stop


@inline
def _describe_as_leaf(pruner: Pruner, node: int) -> float:
    """Estimate the node's errors as a leaf and, unless on trial, record it. Return its weight."""
    first, stop, weights = pruner.n_entries, _list_classes(pruner, node), pruner.entry_weight
    whole = most = 0.0
    for entry in range(first, stop):
        whole, most = whole + weights[entry], max(most, weights[entry])
    pruner.leaf_errors[node] = estimated_errors(whole, whole - most, pruner.confidence, pruner.z)
    if pruner.trial == NONE:
        pruner.entry_start[node], pruner.entry_stop[node], pruner.n_entries = first, stop, stop
        pruner.n_rows[node] = pruner.stop[node] - pruner.start[node]
        pruner.node_weight[node] = whole
    return whole


@inline
def _find_children(pruner: Pruner, node: int) -> None:
    """Fill `child_of_item`, with NONE for gaps, adding a leaf for each new level."""
    search, feature, child_of_label = pruner.search, pruner.feature[node], pruner.child_of_label
    items, count = search.items, pruner.stop[node] - pruner.start[node]
    items.row, items.count = pruner.row[pruner.start[node] :], count
    for item in range(count if len(search.place_of_row) else 0):
        search.place_of_row[items.row[item]] = item
    search.gather(search, feature)
    child = pruner.first_child[node]
    while child != NONE:
        child_of_label[pruner.label[child]], pruner.parent[child] = child, node
        pruner.share[child], pruner.known_stop[child] = 0.0, 0
        child = pruner.sibling[child]
    values, keys = search.columns.values[search.columns.value_start[feature] :], items.key
    is_multiway, threshold = pruner.kind[node] == MULTIWAY, pruner.threshold[node]
    weights, children = pruner.weight[pruner.start[node] :], pruner.child_of_item
    shares, counts = pruner.share, pruner.known_stop
    for item in range(count):
        value, child = values[keys[item]], NONE
        if value == value:
            label = int(value) if is_multiway else int(value > threshold)
            child = child_of_label[label]
            if child == NONE:
                child = child_of_label[label] = pruner.n_nodes
                pruner.n_nodes += 1
                pruner.label[child], pruner.parent[child] = label, node
                pruner.sibling[child], pruner.first_child[node] = pruner.first_child[node], child
            shares[child] += weights[item]
            counts[child] += 1
        children[item] = child


@inline
def _divide(pruner: Pruner, node: int, whole: float) -> None:
    """Order the node's rows by child, and work out each child's share."""
    _find_children(pruner, node)
    start, shares, places = pruner.start[node], pruner.share, pruner.known_stop
    child, place, known = pruner.first_child[node], start, 0.0
    while child != NONE:
        pruner.child_of_label[pruner.label[child]] = NONE
        pruner.known_start[child] = place
        places[child], place, known = place, place + places[child], known + shares[child]
        child = pruner.sibling[child]
    pruner.gap_start[node] = places[NONE] = place
    child, heaviest = pruner.first_child[node], NONE
    while child != NONE:
        shares[child] /= known
        lead = (shares[child] - shares[heaviest]) * whole
        is_later = pruner.label[child] > pruner.label[heaviest]
        if heaviest == NONE or lead > TIE or (lead > -TIE and is_later):
            heaviest = child
        child = pruner.sibling[child]
    pruner.heaviest[node] = heaviest
    rows, weights, children = pruner.row, pruner.weight, pruner.child_of_item
    spare_rows, spare_weights = pruner.spare_row, pruner.spare_weight
    for item in range(pruner.stop[node] - start):
        spare_rows[item], spare_weights[item] = rows[start + item], weights[start + item]
    for item in range(pruner.stop[node] - start):
        place = places[children[item]]
        rows[place], weights[place] = spare_rows[item], spare_weights[item]
        places[children[item]] = place + 1


@inline
def _go_to(pruner: Pruner, node: int, start: int, stop: int) -> None:
    pruner.start[node], pruner.stop[node] = start, stop
    pruner.free[node] = max(stop, pruner.free[pruner.parent[node]])
    pruner.node, pruner.is_entering = node, True


@inline
def _copy_rows(pruner: Pruner, start: int, stop: int, end: int, share: float) -> int:
    """Put a share of each row in the range at `end`, and return the new end."""
    rows, weights = pruner.row, pruner.weight
    for place in range(start, stop):
        rows[end], weights[end] = rows[place], max(weights[place] * share, LEAST_WEIGHT)
        end += 1
    return end


@inline
def _descend(pruner: Pruner, child: int) -> None:
    """Hand a child its rows. If it has a share of gaps, they are copied to free places."""
    node, start, stop = pruner.parent[child], pruner.known_start[child], pruner.known_stop[child]
    if start < stop and pruner.gap_start[node] < pruner.stop[node]:
        end = _copy_rows(pruner, start, stop, pruner.free[node], 1.0)
        end = _copy_rows(
            pruner, pruner.gap_start[node], pruner.stop[node], end, pruner.share[child]
        )
        start, stop = pruner.free[node], end
    _go_to(pruner, child, start, stop)


@inline
def _begin_trial(pruner: Pruner, node: int) -> None:
    """Hand the heaviest child the node's rows or, without gaps, copies of those that it lacks."""
    child = pruner.trial = pruner.heaviest[node]
    start, stop = pruner.start[node], pruner.stop[node]
    if not pruner.has_gaps:
        end = _copy_rows(pruner, start, pruner.known_start[child], pruner.free[node], 1.0)
        start, stop = (
            pruner.free[node],
            _copy_rows(pruner, pruner.known_stop[child], stop, end, 1.0),
        )
    _go_to(pruner, child, start, stop)


@inline
def _enter(pruner: Pruner, node: int) -> int:
    """Return the child to go on with, or NONE if the node is done."""
    if _adds_to_records(pruner) and pruner.start[node] == pruner.stop[node]:
        pruner.errors[node] = pruner.settled_errors[node]
        return NONE
    is_leaf, whole = pruner.kind[node] == LEAF, 0.0
    if is_leaf or pruner.trial == NONE:
        whole = _describe_as_leaf(pruner, node)
    if is_leaf:
        pruner.errors[node] = pruner.leaf_errors[node]
        return NONE
    pruner.errors[node] = 0.0
    _divide(pruner, node, whole)
    return pruner.first_child[node]


@inline
def _judge(pruner: Pruner, node: int, raised_errors: float) -> None:
    """Make the node a leaf, replace it by its heaviest child and start it again, or keep it."""
    as_leaf, as_tree, child = pruner.leaf_errors[node], pruner.errors[node], pruner.heaviest[node]
    pruner.node, pruner.is_entering, pruner.trial = node, False, NONE
    if as_leaf <= min(as_tree, raised_errors) + _SLACK:
        pruner.kind[node], pruner.errors[node] = LEAF, as_leaf
        pruner.n_entries = pruner.entry_stop[node]
    elif raised_errors <= as_tree + _SLACK:
        pruner.kind[node], pruner.feature[node] = pruner.kind[child], pruner.feature[child]
        pruner.threshold[node] = pruner.threshold[child]
        pruner.first_child[node], pruner.is_entering = pruner.first_child[child], True
        pruner.n_entries = pruner.entry_start[node]


@inline
def _leave(pruner: Pruner, child: int) -> int:
    """Report a finished child to its parent. Return the next child, or NONE."""
    node = pruner.parent[child]
    if child == pruner.trial:
        _judge(pruner, node, pruner.errors[child])
        return NONE
    if pruner.trial == NONE:
        pruner.settled_errors[child] = pruner.errors[child]
    pruner.errors[node] += pruner.errors[child]
    if pruner.sibling[child] != NONE:
        return pruner.sibling[child]
    pruner.node = node
    if pruner.trial == NONE and pruner.confidence > 0:
        if pruner.raises_subtrees and pruner.kind[pruner.heaviest[node]] != LEAF:
            _begin_trial(pruner, node)
        else:
            _judge(pruner, node, pruner.leaf_errors[node] + 2 * _SLACK)
    return NONE


@kernel
def prune_by_errors(pruner: Pruner) -> int:
    """Walk on. FULL asks for room for one more node's children, rows and entries."""
    work = 0
    while pruner.is_entering or pruner.node != 0:
        node = pruner.node
        if pruner.n_nodes + len(pruner.child_of_label) > len(pruner.kind):
            return FULL
        if pruner.free[node] + len(pruner.classes) + PADDING > len(pruner.row):
            return FULL
        if pruner.n_entries + pruner.n_classes > len(pruner.entry_class):
            return FULL
        if work > _WORK_BETWEEN_PAUSES:
            return PAUSED
        work += _WORK_OF_A_NODE + pruner.stop[node] - pruner.start[node]
        is_entering, pruner.is_entering = pruner.is_entering, False
        child = _enter(pruner, node) if is_entering else _leave(pruner, node)
        if child != NONE:
            _descend(pruner, child)
    return DONE
