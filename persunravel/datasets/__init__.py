"""Seeded point clouds, and readers for the field's public data sets."""

from persunravel.datasets._files import GraphSet, read_tu, read_ucr
from persunravel.datasets._synthetic import orbits, sphere_torus

__all__ = ["GraphSet", "orbits", "read_tu", "read_ucr", "sphere_torus"]
