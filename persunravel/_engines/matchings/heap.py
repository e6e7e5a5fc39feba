"""A binary heap of numbered nodes, whose keys can be lowered."""

from typing import NamedTuple

from persunravel._engines.arrays import Floats, Offsets
from persunravel._engines.matchings.points import NOBODY
from persunravel._runtime.jit import inlined, signed, unsigned


class Heap(NamedTuple):
    """The caller keeps the size.

    Attributes:
        keys: The keys, in heap order.
        nodes: The node of each.
        places: Where each node stands, or `NOBODY`.
    """

    keys: Floats
    nodes: Offsets
    places: Offsets


@inlined
def push(heap: Heap, size: int, node: int, key: float) -> int:
    """Add a node or lower its key, and return the new size."""
    place = signed(heap.places[unsigned(node)])
    if place == NOBODY:
        place = size
        size += 1
    _rise(heap, place, node, key)
    return size


@inlined
def pop(heap: Heap, size: int) -> int:
    """Remove the first node, and return the new size.

    The gap sinks to the bottom with no branch on the keys, and the last node rises from there.
    """
    first = unsigned(heap.nodes[0])
    size -= 1
    gap = 0
    child = 1
    while child < size:
        child += heap.keys[unsigned(child + 1)] < heap.keys[unsigned(child)]
        _put(heap, gap, heap.nodes[unsigned(child)], heap.keys[unsigned(child)])
        gap = child
        child = 2 * gap + 1
    if gap < size:
        _rise(heap, gap, heap.nodes[unsigned(size)], heap.keys[unsigned(size)])
    heap.places[first] = NOBODY
    return size


@inlined
def _rise(heap: Heap, place: int, node: int, key: float) -> None:
    while place > 0 and key < heap.keys[unsigned((place - 1) >> 1)]:
        parent = (place - 1) >> 1
        _put(heap, place, heap.nodes[unsigned(parent)], heap.keys[unsigned(parent)])
        place = parent
    _put(heap, place, node, key)


@inlined
def _put(heap: Heap, place: int, node: int, key: float) -> None:
    heap.keys[unsigned(place)] = key
    heap.nodes[unsigned(place)] = node
    heap.places[unsigned(node)] = place
