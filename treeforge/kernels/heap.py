"""A binary heap of numbered things. The highest priority comes first, then the lowest number."""

from treeforge._jit.compile import inline
from treeforge._jit.memory import F64s


@inline
def _precedes(heap: F64s, place: int, priority: float, number: float) -> bool:
    return heap[2 * place] > priority or (
        heap[2 * place] == priority and heap[2 * place + 1] < number
    )


@inline
def heap_push(heap: F64s, size: int, priority: float, number: int) -> None:
    """Add to a heap that has `size` entries of two floats each."""
    place = size
    while place and not _precedes(heap, (place - 1) >> 1, priority, number):
        parent = (place - 1) >> 1
        heap[2 * place], heap[2 * place + 1], place = heap[2 * parent], heap[2 * parent + 1], parent
    heap[2 * place], heap[2 * place + 1] = priority, number


@inline
def heap_pop(heap: F64s, size: int) -> int:
    """Remove the first of `size` entries and return its number."""
    first, place, last = int(heap[1]), 0, size - 1
    priority, number = heap[2 * last], heap[2 * last + 1]
    while 2 * place + 1 < last:
        child = 2 * place + 1
        if child + 1 < last and _precedes(heap, child + 1, heap[2 * child], heap[2 * child + 1]):
            child += 1
        if not _precedes(heap, child, priority, number):
            break
        heap[2 * place], heap[2 * place + 1], place = heap[2 * child], heap[2 * child + 1], child
    heap[2 * place], heap[2 * place + 1] = priority, number
    return first
