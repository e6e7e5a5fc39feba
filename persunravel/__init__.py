"""Differentiable topology layers: exact kernels and bitmaps from persistence diagrams."""

from persunravel.diagrams import Diagrams

__all__ = ["Diagrams"]
