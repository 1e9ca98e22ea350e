"""Find what would make other kernels misread a forest. Trusts only the arrays of starts."""

import math

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import I32s, Struct, U8s
from treeforge.kernels.trees import (
    KIND,
    LEAF,
    LIST_HEADER,
    MISSING_RIGHT,
    MULTIWAY,
    NO_CHILD,
    RECORDED,
    SUBSET,
    THRESHOLD,
    TreeArrays,
)

SOUND, FLAGS, FEATURE, CUT, LISTS, CHILDREN, PARENTS, RECORDS, WEIGHT, PREDICTION = range(10)
FAULTS = {
    FLAGS: "a node's flags do not fit its kind",
    FEATURE: "a node reads a column that does not exist",
    CUT: "a threshold is NaN, or compares unordered categories",
    LISTS: "a list of categories is empty, unsorted, shared or out of range",
    CHILDREN: "a node's children do not follow it within its tree",
    PARENTS: "a node has no parent, or several",
    RECORDS: "the statistics do not match the nodes",
    WEIGHT: "a weight or row count is negative, zero where it divides, or not finite",
    PREDICTION: "a prediction is out of range",
}
_SHARE_TOLERANCE = 1e-6


class Audit(Struct):
    """A forest, what it must agree with, and zeroed marks for its nodes and listed categories."""

    trees: TreeArrays
    n_categories: I32s  # by feature
    is_unordered: U8s  # by feature
    width: int
    share_total: float  # what a classifier's predictions add up to; 0 in regression
    fractional: bool
    has_parent: U8s
    is_listed: U8s
    tree: int  # where the fault was found


@inline
def _count_branches(audit: Audit, at: int) -> int:
    """The children of a categorical node, or 0 if its list of categories is unsound."""
    trees = audit.trees
    base, end = trees.level_start[audit.tree], trees.level_start[audit.tree + 1]
    position = trees.threshold[at]
    if not 0 <= position < end - base - LIST_HEADER or position != int(position):
        return 0
    header = base + int(position)
    first, count = header + LIST_HEADER, trees.levels[header]
    branches = 2 if trees.flags[at] & KIND == SUBSET else count
    if not 0 < count <= end - first or not 0 <= trees.levels[header + 1] < branches:
        return 0
    for index in range(header, first + count):
        if audit.is_listed[index]:
            return 0
        audit.is_listed[index] = 1
    previous = -1
    for index in range(first, first + count):
        if trees.levels[index] <= previous:
            return 0
        previous = trees.levels[index]
    return branches if previous < audit.n_categories[trees.feature[at]] else 0


@inline
def _check_nodes(audit: Audit) -> int:
    trees = audit.trees
    base, end = trees.node_start[audit.tree], trees.node_start[audit.tree + 1]
    for at in range(base, end):
        flags, feature, first = trees.flags[at], trees.feature[at], base + trees.left[at]
        if at > base and not audit.has_parent[at]:
            return PARENTS
        if flags & KIND == LEAF:
            if flags != RECORDED or trees.left[at] != NO_CHILD:
                return FLAGS
            continue
        needs_record = audit.fractional or flags & KIND == MULTIWAY
        if flags > KIND | MISSING_RIGHT | RECORDED or (needs_record and not flags & RECORDED):
            return FLAGS
        if not 0 <= feature < len(audit.n_categories):
            return FEATURE
        branches, cut = 2, trees.threshold[at]
        if flags & KIND != THRESHOLD:
            branches = _count_branches(audit, at)
            if not branches:
                return LISTS
        elif cut != cut or (audit.is_unordered[feature] and cut != math.inf):
            return CUT
        if not at < first <= end - branches:
            return CHILDREN
        for child in range(first, first + branches):
            if audit.has_parent[child]:
                return PARENTS
            audit.has_parent[child] = 1
    return SOUND


@inline
def _is_sound_prediction(audit: Audit, first: int, end: int, weight: float) -> bool:
    previous, total = -1, 0.0
    for entry in range(first, end):
        column, value = audit.trees.entry_column[entry], audit.trees.entry_value[entry]
        if not previous < column < audit.width or not abs(value) < math.inf:
            return False
        if audit.share_total and value < -_SHARE_TOLERANCE:
            return False
        previous, total = column, total + value
    is_free = audit.share_total == 0 or (weight == 0 and total == 0)
    return is_free or abs(total - audit.share_total) <= _SHARE_TOLERANCE * audit.share_total


@inline
def _check_records(audit: Audit) -> int:
    trees, tree = audit.trees, audit.tree
    record, record_end = trees.record_start[tree], trees.record_start[tree + 1]
    entry, entry_end = trees.entry_start[tree], trees.entry_start[tree + 1]
    heaviest = 0.0
    for at in range(trees.node_start[tree], trees.node_start[tree + 1]):
        if not trees.flags[at] & RECORDED:
            continue
        if record == record_end or entry + trees.entry_count[record] > entry_end:
            return RECORDS
        weight, count = trees.weight[record], trees.entry_count[record]
        divides = audit.fractional and trees.flags[at] & KIND != LEAF
        if not 0 <= weight < math.inf or trees.rows[record] < 0 or (divides and weight == 0):
            return WEIGHT
        if not _is_sound_prediction(audit, entry, entry + count, weight):
            return PREDICTION
        record, entry, heaviest = record + 1, entry + count, max(heaviest, weight)
    if record != record_end or entry != entry_end:
        return RECORDS
    return SOUND if heaviest > 0 else WEIGHT


@kernel
def find_fault(audit: Audit) -> int:
    """A key of `FAULTS` for the first unsound tree, which `audit.tree` then names; or `SOUND`."""
    for tree in range(len(audit.trees.node_start) - 1):
        audit.tree = tree
        fault = _check_nodes(audit) or _check_records(audit)
        if fault:
            return fault
    return SOUND
