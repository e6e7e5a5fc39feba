"""Kernels on top of an inner product, landmarks, and the convex solvers that models share."""
