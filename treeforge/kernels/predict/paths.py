"""List the nodes between the root and the node at which a row ends."""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import I32s, I64s
from treeforge._jit.scalars import pick
from treeforge.kernels.trees import KIND, LEAF, MULTIWAY, TreeArrays, category_list


@inline
def count_children(trees: TreeArrays, tree: int, node: int) -> int:
    """How many children a node has; they are adjacent."""
    kind = trees.flags[trees.node_start[tree] + node] & KIND
    if kind == MULTIWAY:
        return len(category_list(trees, tree, node)[0])
    return 0 if kind == LEAF else 2


@kernel
def link_nodes(trees: TreeArrays, parent: I32s, length: I32s) -> None:
    """Each node's parent and the number of nodes on its path. Nodes count through all trees."""
    for tree in range(len(trees.node_start) - 1):
        root = trees.node_start[tree]
        parent[root], length[root] = root, 1
        for node in range(root, trees.node_start[tree + 1]):
            first = root + trees.left[node]
            for child in range(first, first + count_children(trees, tree, node - root)):
                parent[child], length[child] = node, length[node] + 1


@kernel
def greatest_depth(left: I32s, marks: I32s) -> int:
    """The depth of one tree. `marks` holds zeros, one more than there are nodes.

    Only a first child is told its depth: its siblings follow it. Leaves write to the spare mark.
    """
    depth = deepest = 0
    for node in range(len(left)):
        depth = pick(marks[node + 1] > 0, marks[node + 1], depth)
        marks[left[node] + 1] = depth + 1
        deepest = max(deepest, depth)
    return deepest


@kernel
def write_paths(
    parent: I32s, length: I32s, root: int, ends: I32s, cursors: I64s, nodes: I32s
) -> None:
    """Write each row's path in one tree to `nodes` at its cursor, and move the cursor on."""
    for row in range(len(ends)):
        node, first = root + ends[row], cursors[row]
        cursors[row] = first + length[node]
        for at in range(first + length[node] - 1, first - 1, -1):
            nodes[at], node = node, parent[node]
