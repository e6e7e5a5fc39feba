"""For an interval (a, b), the moments of the intervals (c, d) of one slot that take each step.

The moments are the weighted sums of 1, c, d and cd, and the steps are those of `links.steps`.

Why it is fast: with a slot sorted by c and by d, each step that compares two endpoints is a binary
search and a running sum. The step a < c and b < d is a walk down a wavelet tree, one level for each
bit of the rank of b. So k intervals cost O(log k), and the queries only read. The compiler drops
the searches and the moments that a link has no use for.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from persunravel._ops.cuda.device import BUSY, launch
from persunravel._ops.cuda.intervals import Set, read

#: The most intervals that one program sums at a time.
BLOCK = 256


class Tree(NamedTuple):
    """Running sums over each slot's intervals, in several orders, which are called levels.

    Level 0 is by falling c, and level 1 by falling d, which gives each interval its rank. Level
    2 + bit is cut into nodes, whose ranks agree above that bit. Each node is by falling c, starts
    its sums afresh, and counts only the intervals whose rank has the bit unset.
    """

    #: (2, length): c on level 0, and d on level 1.
    keys: Tensor
    #: (levels, length): how many intervals the sums hold.
    counts: Tensor
    #: (levels, 4, length).
    sums: Tensor
    #: (1,). Triton 3.6 loses an integer in a nested tuple if it is 1.
    length: Tensor


def grow(y: Set) -> Tree:
    """The tree of a set of at most 2²³ intervals, with int32 offsets."""
    length, ends, places = len(y.spans), y.ends().T, y.places()
    by_end = ends.argsort(dim=1, descending=True, stable=True)
    by_end = by_end.gather(1, places[by_end].argsort(dim=1, stable=True))
    starts = y.offsets[places]
    ranks = by_end[1].argsort().int() - starts
    bits = torch.arange(length.bit_length(), dtype=torch.int32, device=places.device)[:, None]
    nodes = starts + (ranks[by_end[0]] & (-2 << bits))
    # One long sort fills a GPU, where one for each level would not.
    by_node = (nodes + bits * length).flatten().argsort(stable=True).view_as(nodes) % length
    orders = torch.cat([by_end, by_end[0][by_node]])
    keys = ends.gather(1, by_end).contiguous()
    sums = keys.new_empty(len(orders), 4, length)
    tree = Tree(keys, ranks.new_empty(orders.shape), sums, ranks.new_full((1,), length))
    slots = len(y.offsets) - 1
    grid = slots, min(len(orders), triton.cdiv(BUSY, slots))
    block, warps = (BLOCK, 4) if length > 32 * slots else (BLOCK // 8, 1)
    args = sums, tree.counts, y, orders, ranks, length
    launch(_sum_levels, grid, *args, BLOCK=block, num_warps=warps)
    return tree


@triton.jit
def _bit_length(number: tl.tensor) -> tl.tensor:
    bits = 0
    while number >> bits > 0:
        bits += 1
    return bits


@triton.jit(do_not_specialize=["length"])
def _sum_levels(
    sums: tl.tensor,
    counts: tl.tensor,
    y: tl.tuple,
    orders: tl.tensor,
    ranks: tl.tensor,
    length: tl.int32,
    BLOCK: tl.constexpr,
) -> None:
    """Each slot is summed from its own start, so that no other can cost it precision."""
    start = tl.load(y.offsets + tl.program_id(0))
    size = tl.load(y.offsets + tl.program_id(0) + 1) - start
    lane = tl.arange(0, BLOCK)[None, :]
    k = tl.arange(0, 8)[:, None]  # The four moments, and the count.
    for level in range(tl.program_id(1), 2 + _bit_length(size), tl.num_programs(1)):
        bit = tl.where(level < 2, 29, level - 2)
        carry = tl.full((8, 1), 0, tl.float64)
        for first in range(0, size, BLOCK):
            mask, position = first + lane < size, start + first + lane
            index = tl.load(orders + level * length + position, mask, 0)
            c, d, weight = read(y, index, mask)
            terms = weight * tl.where(k % 2 == 1, c, 1) * tl.where(k >= 2, d, 1)
            unset = (tl.load(ranks + index, mask, 0) >> bit) % 2 == 0
            terms = tl.where(unset, tl.where(k < 4, terms, 1), 0)
            running = tl.cumsum(terms, 1)
            node = tl.broadcast_to(lane & (-2 << bit), terms.shape)
            running -= tl.where(node > 0, tl.gather(running, tl.maximum(node - 1, 0), 1), 0)
            running += tl.where(first % (2 << bit) > 0, carry, 0)
            carry = tl.sum(tl.where(lane == BLOCK - 1, running, 0), 1, keep_dims=True)
            tl.store(sums + (4 * level + k) * length + position, running, mask & (k < 4))
            tl.store(counts + level * length + position + 0 * k, running, mask & (k == 4))


@triton.jit
def _exceeds(value: tl.tensor, bound: tl.tensor, TIES: tl.constexpr) -> tl.tensor:
    return value >= bound if TIES else value > bound


@triton.jit
def _add(sums: tl.tuple, more: tl.tuple, factor: tl.tensor) -> tl.tuple:
    return (
        sums[0] + factor * more[0],
        sums[1] + factor * more[1],
        sums[2] + factor * more[2],
        sums[3] + factor * more[3],
    )


@triton.jit
def moments_by_pairs(
    y: tl.tuple, start: tl.tensor, size: tl.tensor, a: tl.tensor, b: tl.tensor, TIES: tl.constexpr
) -> tl.tuple:
    """The moments of the six steps, without a tree. With `TIES`, equal endpoints take a step."""
    zero = tl.full(a.shape, 0, tl.float64)
    nothing = (zero, zero, zero, zero)
    ac, bc, ad, bd, both, always = nothing, nothing, nothing, nothing, nothing, nothing
    for k in range(tl.max(size)):
        c, d, weight = read(y, start + k, k < size)
        moments = (weight, weight * c, weight * d, weight * c * d)
        starts_first, stops_first = _exceeds(c, a, TIES), _exceeds(d, b, TIES)
        ac = _add(ac, moments, starts_first)
        bc = _add(bc, moments, _exceeds(c, b, TIES))
        ad = _add(ad, moments, _exceeds(d, a, TIES))
        bd = _add(bd, moments, stops_first)
        both = _add(both, moments, starts_first & stops_first)
        always = _add(always, moments, 1.0)
    return ac, bc, ad, bd, both, always


@triton.jit
def _refine(
    count: tl.tensor,
    step: tl.tensor,
    keys: tl.tensor,
    size: tl.tensor,
    bound: tl.tensor,
    TIES: tl.constexpr,
) -> tl.tensor:
    """One step of a binary search for the number of falling keys that exceed a bound."""
    key = tl.load(keys + (count + step - 1), count + step <= size, -1)
    return tl.where(_exceeds(key, bound, TIES), count + step, count)


@triton.jit
def _running(
    tree: tl.tuple, length: tl.tensor, level: tl.tensor, start: tl.tensor, count: tl.tensor
) -> tl.tuple:
    """The moments of the `count` intervals from `start` on."""
    last, mask = tree.sums + (4 * level * length + start + count - 1), count > 0
    return (
        tl.load(last, mask, 0),
        tl.load(last + length, mask, 0),
        tl.load(last + 2 * length, mask, 0),
        tl.load(last + 3 * length, mask, 0),
    )


@triton.jit
def moments_by_tree(
    tree: tl.tuple,
    start: tl.tensor,
    size: tl.tensor,
    a: tl.tensor,
    b: tl.tensor,
    TIES: tl.constexpr,
) -> tl.tuple:
    """What `moments_by_pairs` finds."""
    length, bits = tl.load(tree.length), _bit_length(tl.max(size))
    by_c, by_d = tree.keys + start, tree.keys + (length + start)
    none = tl.full(a.shape, 0, tl.int32)
    ac, bc, ad, bd = none, none, none, none
    for done in range(bits):  # Four searches in one loop keep four loads in flight.
        step = 1 << (bits - 1 - done)
        ac, bc = _refine(ac, step, by_c, size, a, TIES), _refine(bc, step, by_c, size, b, TIES)
        ad, bd = _refine(ad, step, by_d, size, a, TIES), _refine(bd, step, by_d, size, b, TIES)

    # Of the first `count` intervals of `node`, those with a rank below `bd` are still to be added.
    zero = tl.full(a.shape, 0, tl.float64)
    both, node, count = (zero, zero, zero, zero), start, ac
    for done in range(bits):
        bit = bits - 1 - done
        summed = (count > 0) & (size >> bit > 0)
        unset = tl.load(tree.counts + ((2 + bit) * length + node + count - 1), summed, 0)
        taken = (bd >> bit) & 1 == 1
        both = _add(both, _running(tree, length, 2 + bit, node, tl.where(taken, count, 0)), 1.0)
        node += tl.where(taken, 1 << bit, 0)
        count = tl.where(taken, count - unset, tl.where(summed, unset, count))
    return (
        _running(tree, length, 0, start, ac),
        _running(tree, length, 0, start, bc),
        _running(tree, length, 1, start, ad),
        _running(tree, length, 1, start, bd),
        both,
        _running(tree, length, 0, start, size),
    )
