"""Layers. Each takes `Diagrams`, or a list with one padded (..., k, 2) tensor for each degree."""

from persunravel.functional import ReshearMode
from persunravel.nn._bitmap import BiplaneFromIntervals, HilbertBitmap
from persunravel.nn._dual import HilbertDual
from persunravel.nn._kernel import HilbertGram, HilbertKernel, HilbertLoss, MMDLoss
from persunravel.nn._rescale import Rescale
from persunravel.nn._strip import HilbertLinear, Reshear, StripAffineFunctional

__all__ = [
    "BiplaneFromIntervals",
    "HilbertBitmap",
    "HilbertDual",
    "HilbertGram",
    "HilbertKernel",
    "HilbertLinear",
    "HilbertLoss",
    "MMDLoss",
    "Rescale",
    "Reshear",
    "ReshearMode",
    "StripAffineFunctional",
]
