"""Error-based pruning with subtree raising, as one walk that carries the training rows along.

A node is entered with its rows, its children are walked in turn, and it is then judged. Judging
may need a trial: a walk of the heaviest child with all the node's rows, which changes nothing.
If no value is missing, the child's own rows would end where they already are. A trial then carries
only the other rows, and adds them to what the leaves have on record: a factor of the depth saved.
"""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I64s
from treeforge._jit.scalars import lowest_bit
from treeforge.kernels.c45.errors import estimated_errors
from treeforge.kernels.c45.pruner import NONE, Pruner
from treeforge.kernels.c45.tolerances import LEAST_WEIGHT, TIE
from treeforge.kernels.grow.state import DONE, FULL, PAUSED
from treeforge.kernels.split.data import PADDING
from treeforge.kernels.split.sparse import locate_samples
from treeforge.kernels.trees import LEAF, MULTIWAY

_SLACK = 0.1 + TIE  # the errors by which a smaller tree may be worse
_WORK_BETWEEN_PAUSES, _WORK_OF_A_NODE = 1 << 23, 8  # in rows


@inline
def _adds_to_records(pruner: Pruner) -> bool:
    walk = pruner.walk
    return walk.trial != NONE and not pruner.has_missing


@inline
def _add_weight(totals: F64s, is_present: I64s, code: int, weight: float) -> None:
    totals[code] += weight
    is_present[code >> 6] |= 1 << (code & 63)


@inline
def _list_classes(pruner: Pruner, node: int) -> int:
    """Write the weight of each of the node's classes after the last entry; return their end."""
    tree, walk = pruner.tree, pruner.walk
    rows, weights, classes = pruner.row, pruner.weight, pruner.classes
    totals, is_present, stop = pruner.class_weight, pruner.class_bits, tree.n_entries
    for place in range(walk.start[node], walk.stop[node]):
        _add_weight(totals, is_present, classes[rows[place]], weights[place])
    if _adds_to_records(pruner):
        for entry in range(tree.entry_start[node], tree.entry_stop[node]):
            _add_weight(totals, is_present, tree.entry_class[entry], tree.entry_weight[entry])
    for word in range(len(is_present)):
        while is_present[word]:
            code = 64 * word + lowest_bit(is_present[word])
            is_present[word] &= is_present[word] - 1
            tree.entry_class[stop], tree.entry_weight[stop] = code, totals[code]
            totals[code], stop = 0.0, stop + 1
    return stop


@inline
def _describe_as_leaf(pruner: Pruner, node: int) -> float:
    """Estimate the node's errors as a leaf and, unless on trial, record it. Return its weight."""
    tree, walk = pruner.tree, pruner.walk
    first, stop, weights = tree.n_entries, _list_classes(pruner, node), tree.entry_weight
    whole = most = 0.0
    for entry in range(first, stop):
        whole, most = whole + weights[entry], max(most, weights[entry])
    walk.leaf_errors[node] = estimated_errors(whole, whole - most, pruner.confidence, pruner.z)
    if walk.trial == NONE:
        tree.entry_start[node], tree.entry_stop[node], tree.n_entries = first, stop, stop
        tree.n_rows[node] = walk.stop[node] - walk.start[node]
        tree.node_weight[node] = whole
    return whole


@inline
def _find_children(pruner: Pruner, node: int) -> None:
    """Fill `child_of_sample`, with NONE for missing values, adding a leaf for each new category."""
    tree, walk = pruner.tree, pruner.walk
    columns, samples, feature = pruner.columns, pruner.samples, tree.feature[node]
    child_of_label, count = pruner.child_of_label, walk.stop[node] - walk.start[node]
    samples.row, samples.count = pruner.row[walk.start[node] :], count
    if len(pruner.sorter.place_of_row):
        locate_samples(samples, pruner.sorter)
    pruner.gather(columns, samples, pruner.sorter, feature)
    child = tree.first_child[node]
    while child != NONE:
        child_of_label[tree.label[child]], walk.parent[child] = child, node
        walk.share[child], walk.known_stop[child] = 0.0, 0
        child = tree.sibling[child]
    values, ranks = columns.values[columns.value_start[feature] :], samples.rank
    is_multiway, threshold = tree.kind[node] == MULTIWAY, tree.threshold[node]
    weights, children = pruner.weight[walk.start[node] :], pruner.child_of_sample
    shares, counts = walk.share, walk.known_stop
    for sample in range(count):
        value, child = values[ranks[sample]], NONE
        if value == value:
            label = int(value) if is_multiway else int(value > threshold)
            child = child_of_label[label]
            if child == NONE:
                child = child_of_label[label] = tree.n_nodes
                tree.n_nodes += 1
                tree.label[child], walk.parent[child] = label, node
                tree.sibling[child], tree.first_child[node] = tree.first_child[node], child
            shares[child] += weights[sample]
            counts[child] += 1
        children[sample] = child


@inline
def _divide(pruner: Pruner, node: int, whole: float) -> None:
    """Order the node's rows by child, and work out each child's share."""
    tree, walk = pruner.tree, pruner.walk
    _find_children(pruner, node)
    start, shares, places = walk.start[node], walk.share, walk.known_stop
    child, place, known = tree.first_child[node], start, 0.0
    while child != NONE:
        pruner.child_of_label[tree.label[child]] = NONE
        walk.known_start[child] = place
        places[child], place, known = place, place + places[child], known + shares[child]
        child = tree.sibling[child]
    walk.missing_start[node] = places[NONE] = place
    child, heaviest = tree.first_child[node], NONE
    while child != NONE:
        shares[child] /= known
        lead = (shares[child] - shares[heaviest]) * whole
        is_later = tree.label[child] > tree.label[heaviest]
        if heaviest == NONE or lead > TIE or (lead > -TIE and is_later):
            heaviest = child
        child = tree.sibling[child]
    walk.heaviest[node] = heaviest
    rows, weights, children = pruner.row, pruner.weight, pruner.child_of_sample
    spare_rows, spare_weights = pruner.spare_row, pruner.spare_weight
    for sample in range(walk.stop[node] - start):
        spare_rows[sample], spare_weights[sample] = rows[start + sample], weights[start + sample]
    for sample in range(walk.stop[node] - start):
        place = places[children[sample]]
        rows[place], weights[place] = spare_rows[sample], spare_weights[sample]
        places[children[sample]] = place + 1


@inline
def _go_to(pruner: Pruner, node: int, start: int, stop: int) -> None:
    walk = pruner.walk
    walk.start[node], walk.stop[node] = start, stop
    walk.free[node] = max(stop, walk.free[walk.parent[node]])
    walk.node, walk.is_entering = node, True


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
    """Hand a child its rows. With a share of rows without a value, all go to free places."""
    walk = pruner.walk
    node, start, stop = walk.parent[child], walk.known_start[child], walk.known_stop[child]
    if start < stop and walk.missing_start[node] < walk.stop[node]:
        end = _copy_rows(pruner, start, stop, walk.free[node], 1.0)
        end = _copy_rows(pruner, walk.missing_start[node], walk.stop[node], end, walk.share[child])
        start, stop = walk.free[node], end
    _go_to(pruner, child, start, stop)


@inline
def _begin_trial(pruner: Pruner, node: int) -> None:
    """Hand the heaviest child the node's rows or, if no value is missing, those that it lacks."""
    walk = pruner.walk
    child = walk.trial = walk.heaviest[node]
    start, stop = walk.start[node], walk.stop[node]
    if not pruner.has_missing:
        end = _copy_rows(pruner, start, walk.known_start[child], walk.free[node], 1.0)
        start, stop = (walk.free[node], _copy_rows(pruner, walk.known_stop[child], stop, end, 1.0))
    _go_to(pruner, child, start, stop)


@inline
def _enter(pruner: Pruner, node: int) -> int:
    """Return the child to go on with, or NONE if the node is done."""
    tree, walk = pruner.tree, pruner.walk
    if _adds_to_records(pruner) and walk.start[node] == walk.stop[node]:
        walk.errors[node] = walk.settled_errors[node]
        return NONE
    is_leaf, whole = tree.kind[node] == LEAF, 0.0
    if is_leaf or walk.trial == NONE:
        whole = _describe_as_leaf(pruner, node)
    if is_leaf:
        walk.errors[node] = walk.leaf_errors[node]
        return NONE
    walk.errors[node] = 0.0
    _divide(pruner, node, whole)
    return tree.first_child[node]


@inline
def _judge(pruner: Pruner, node: int, raised_errors: float) -> None:
    """Make the node a leaf, replace it by its heaviest child and start it again, or keep it."""
    tree, walk = pruner.tree, pruner.walk
    as_leaf, as_tree, child = walk.leaf_errors[node], walk.errors[node], walk.heaviest[node]
    walk.node, walk.is_entering, walk.trial = node, False, NONE
    if as_leaf <= min(as_tree, raised_errors) + _SLACK:
        tree.kind[node], walk.errors[node] = LEAF, as_leaf
        tree.n_entries = tree.entry_stop[node]
    elif raised_errors <= as_tree + _SLACK:
        tree.kind[node], tree.feature[node] = tree.kind[child], tree.feature[child]
        tree.threshold[node] = tree.threshold[child]
        tree.first_child[node], walk.is_entering = tree.first_child[child], True
        tree.n_entries = tree.entry_start[node]


@inline
def _leave(pruner: Pruner, child: int) -> int:
    """Report a finished child to its parent. Return the next child, or NONE."""
    tree, walk = pruner.tree, pruner.walk
    node = walk.parent[child]
    if child == walk.trial:
        _judge(pruner, node, walk.errors[child])
        return NONE
    if walk.trial == NONE:
        walk.settled_errors[child] = walk.errors[child]
    walk.errors[node] += walk.errors[child]
    if tree.sibling[child] != NONE:
        return tree.sibling[child]
    walk.node = node
    if walk.trial == NONE and pruner.confidence > 0:
        if pruner.raises_subtrees and tree.kind[walk.heaviest[node]] != LEAF:
            _begin_trial(pruner, node)
        else:
            _judge(pruner, node, walk.leaf_errors[node] + 2 * _SLACK)
    return NONE


@kernel
def prune_by_errors(pruner: Pruner) -> int:
    """Walk on. FULL asks for room for one more node's children, rows and entries."""
    tree, walk = pruner.tree, pruner.walk
    work = 0
    while walk.is_entering or walk.node != 0:
        node = walk.node
        if tree.n_nodes + len(pruner.child_of_label) > len(tree.kind):
            return FULL
        if walk.free[node] + len(pruner.classes) + PADDING > len(pruner.row):
            return FULL
        if tree.n_entries + pruner.n_classes > len(tree.entry_class):
            return FULL
        if work > _WORK_BETWEEN_PAUSES:
            return PAUSED
        work += _WORK_OF_A_NODE + walk.stop[node] - walk.start[node]
        is_entering, walk.is_entering = walk.is_entering, False
        child = _enter(pruner, node) if is_entering else _leave(pruner, node)
        if child != NONE:
            _descend(pruner, child)
    return DONE
