"""Seeded point clouds, and readers for the field's public data sets."""

from persunravel.datasets._synthetic import orbits, sphere_torus

__all__ = ["orbits", "sphere_torus"]
