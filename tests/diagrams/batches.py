"""Random batches of diagrams, and their comparison."""

import math

import numpy as np
import torch
from hypothesis import strategies as st

from persunravel import Diagrams


@st.composite
def batches(draw, samples=None, channels="any"):
    """With empty diagrams, essential bars, and maybe channels, weights and generators."""
    random = np.random.default_rng(draw(st.integers(0, 999)))
    channels = draw(st.sampled_from([None, 1, 3])) if channels == "any" else channels
    shape = [draw(st.integers(0, 4)) if samples is None else samples, draw(st.integers(1, 4))]
    shape[1:1] = [] if channels is None else [channels]
    sizes = random.integers(0, 3, shape)
    count = sizes.sum()
    bars = np.sort(random.normal(size=(count, 2)))
    bars[random.random(count) < 0.2, 1] = math.inf
    weights = random.normal(size=count) if draw(st.booleans()) else None
    generators = random.integers(-1, 9, (count, 2, 2)) if draw(st.booleans()) else None
    return Diagrams(bars, sizes, weights=weights, generators=generators)


def assert_equal(ours, theirs, generators=True):
    np.testing.assert_array_equal(ours.sizes, theirs.sizes, strict=True)
    assert ours.range_intervals == theirs.range_intervals
    exact = {"rtol": 0, "atol": 0}
    torch.testing.assert_close(ours.bars, theirs.bars, **exact)
    torch.testing.assert_close(ours.weights_or_ones(), theirs.weights_or_ones(), **exact)
    if generators:
        torch.testing.assert_close(ours.generators, theirs.generators)


def listed(diagrams):
    """The bars as nested lists, for comparison with literals."""

    def plain(part):
        return (
            list(map(tuple, part.tolist())) if isinstance(part, np.ndarray) else [*map(plain, part)]
        )

    return plain(diagrams.to_arrays())
