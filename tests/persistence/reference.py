"""gudhi's plain routes, and a comparison of diagrams that ignores the order of their bars."""

import gudhi
import numpy as np
import torch


def in_order(bars, shortest=0.0):
    bars = np.asarray(bars, np.float64).reshape(-1, 2)
    bars = bars[bars[:, 1] > bars[:, 0] + shortest]
    births, deaths = bars.T
    return bars[np.lexsort([births, deaths, births.round(5) if shortest else births])]


def assert_same(ours, theirs, tolerance=0.0):
    """Compare two diagrams, each a list by degree."""
    for mine, other in zip(ours, theirs, strict=True):
        mine, other = in_order(mine, tolerance), in_order(other, tolerance)
        np.testing.assert_allclose(mine, other, rtol=tolerance, atol=tolerance)


def intervals(complex_, degrees):
    if isinstance(complex_, gudhi.SimplexTree):
        complex_.compute_persistence(2, persistence_dim_max=True)
    else:
        complex_.compute_persistence(2)
    return [complex_.persistence_intervals_in_dimension(degree) for degree in range(degrees)]


def cloud(seed, points, dimension, tied=False):
    """Uniform points or, with `tied`, points of a small lattice, some of them repeated."""
    random, shape = np.random.default_rng(seed), (points, dimension)
    return random.integers(0, 4, shape).astype(float) if tied else random.random(shape)


def summary(diagrams):
    """A smooth number for each slot, which does not depend on the order of the bars."""
    births, deaths = diagrams.bars.nan_to_num(posinf=0).unbind(1)
    return (
        torch.zeros(diagrams.sizes.size)
        .to(births)
        .index_add(0, diagrams.slots(), births.sin() + 2 * deaths.square())
    )
