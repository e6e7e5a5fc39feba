"""Optimal matchings between diagrams, in which a bar may also go to the diagonal."""

from functools import partial

import numpy as np

from persunravel._engines.arrays import Floats, Offsets
from persunravel._engines.matchings.slots import write_moves
from persunravel._runtime.batches import Cost, map_chunks
from persunravel._runtime.stopping import call_stoppable


def find_moves(
    x: Floats, y: Floats, runs: Offsets, *, p: float, ground: float, progress: str | None
) -> Offsets:
    """Match runs of the bars x with runs of the bars y.

    Args:
        x: (bars, 2) endpoints, which may be infinite.
        y: Those of the other side.
        runs: (pairs, 4) each pair's start and stop in x, and then in y.
        p: The exponent, or ∞ for the bottleneck distance.
        ground: The norm in the plane: 1, 2 or ∞.
        progress: The label of a progress bar, or None.

    Returns:
        (moves, 3) a pair's number, a row of x and a row of y. A row of −1 is the diagonal.
    """
    slots = np.column_stack([np.arange(len(runs)), runs])
    bars = _bar_counts(slots)
    cost = Cost(1e-6 + 2e-7 * bars + 2e-9 * bars**2.0)
    return np.concatenate(map_chunks(partial(_moves, x, y, p, ground), slots, cost, progress))


def _bar_counts(slots: Offsets) -> Offsets:
    return slots[:, 2] - slots[:, 1] + slots[:, 4] - slots[:, 3]


def _moves(x: Floats, y: Floats, p: float, ground: float, slots: Offsets) -> Offsets:
    moves = np.empty((_bar_counts(slots).sum(), 3), np.int64)
    return moves[: call_stoppable(write_moves, x, y, slots, p, ground, moves)]
