"""Primitives on ragged sets of weighted intervals. They know nothing of homology.

Each takes one or two `IntervalSet`s. A table of integers says which boxes the intervals stand for:
`links` for `overlaps`, and `stamps` for `paint` and `measure`.
"""

from persunravel._ops import links, stamps
from persunravel._ops.primitives import (
    extents,
    measure,
    net_weights,
    overlaps,
    paint,
    stretch,
    within,
)
from persunravel._ops.registry import guard, is_bare
from persunravel._ops.vectors import bump_sums, gaussian_images, highest_tents, trapezoids
from persunravel._runtime.sets import IntervalSet

__all__ = [
    "IntervalSet",
    "bump_sums",
    "extents",
    "gaussian_images",
    "guard",
    "highest_tents",
    "is_bare",
    "links",
    "measure",
    "net_weights",
    "overlaps",
    "paint",
    "stamps",
    "stretch",
    "trapezoids",
    "within",
]
