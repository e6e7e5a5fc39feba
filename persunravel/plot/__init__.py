"""Figures, in matplotlib.

Each function draws on `ax=`, or on a new figure, and returns the axes. None calls `show`. Tensors
may need gradients and lie on any device.
"""

from persunravel.plot._data import cloud
from persunravel.plot._strip import strip

__all__ = ["cloud", "strip"]
