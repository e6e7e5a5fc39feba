"""Where an interval's box lies among the pixels."""

from typing import Any

import numpy as np

from persunravel._ops.cpu.arrays import Array
from persunravel._ops.cpu.jit import inlined

#: A pixel, and the fraction of it that lies before a side.
Position = tuple[int, float]


@inlined
def position(value: float, low: float, high: float, cells: int) -> Position:
    """Where a value lies on the range's grid."""
    scaled = (value - low) / (high - low) * cells
    pixel = min(np.int64(scaled), cells - 1)
    return pixel, scaled - pixel


@inlined
def sides_of(stamp: Array) -> Any:
    """A stamp's (end, sign, shift) for each side, as numbers that can stay in registers."""
    return (
        (stamp[2], stamp[3], stamp[4]),
        (stamp[5], stamp[6], stamp[7]),
        (stamp[8], stamp[9], stamp[10]),
        (stamp[11], stamp[12], stamp[13]),
    )


@inlined
def place(side: tuple[int, int, int], start: Position, stop: Position) -> Position:
    """Where a side lies."""
    end, sign, shift = side
    pixel, fraction = stop if end else start
    return (shift + pixel, fraction) if sign > 0 else (shift - 1 - pixel, 1 - fraction)
