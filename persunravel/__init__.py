"""Differentiable topology layers: exact kernels and bitmaps from persistence diagrams."""

from persunravel.diagrams import Diagrams, read_diagrams

__all__ = ["Diagrams", "read_diagrams"]
__version__ = "0.2.0"
