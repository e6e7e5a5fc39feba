import math

import gudhi
import numpy as np
import pytest
import torch
from gudhi.sklearn import rips_persistence
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from persunravel.persistence import RipsPersistence
from tests.persistence.reference import assert_same, cloud, intervals, summary

clouds = st.builds(cloud, st.integers(0, 999), st.integers(1, 16), st.integers(1, 3), st.booleans())
thresholds = st.sampled_from([math.inf, 0.0, 0.5, 1.0, 2.0])


@pytest.mark.parametrize("precomputed", [False, True])
@given(clouds, thresholds, st.integers(0, 2), st.booleans())
def test_equals_gudhi_rips_complex(precomputed, x, threshold, max_degree, generators):
    rips = gudhi.RipsComplex(points=x, max_edge_length=threshold)
    layer = RipsPersistence(
        max_degree=max_degree, threshold=threshold, precomputed=precomputed, generators=generators
    )
    ours = layer([cdist(x, x) if precomputed else x]).to_arrays()[0]
    assert_same(ours, intervals(rips.create_simplex_tree(max_degree + 1), max_degree + 1), 1e-12)


@pytest.mark.filterwarnings("ignore:The input")
@given(clouds, st.booleans())
def test_equals_ripser(x, generators):
    theirs = pytest.importorskip("ripser").ripser(cdist(x, x), 2, distance_matrix=True)["dgms"]
    ours = RipsPersistence(max_degree=2, generators=generators)([x.astype(np.float32)])
    assert_same(ours.to_arrays()[0], theirs, 1e-5)


@pytest.mark.parametrize("generators", [False, True])
@given(st.integers(0, 999), st.integers(64, 120), st.integers(1, 4), st.booleans(), st.booleans())
def test_cutting_long_edges_changes_no_bar(generators, seed, points, dimension, tied, holed):
    x = cloud(seed, points, dimension, tied)
    if holed:
        x = np.c_[np.cos(7 * x[:, 0]), np.sin(7 * x[:, 0]), x[:, 1:] / 5]
    ours = RipsPersistence(generators=generators)([x]).to_arrays()[0]
    assert_same(ours, rips_persistence.RipsPersistence([0, 1]).fit_transform([x])[0], 1e-12)


def test_a_cycle_that_outlives_the_cut_is_followed_to_its_death():
    """In a grid with the taxicab metric, every square is born at 1 and dies at 2."""
    grid = np.indices((9, 9)).reshape(2, -1).T
    diagrams = RipsPersistence(precomputed=True)([cdist(grid, grid, "cityblock")])
    assert_same(diagrams.to_arrays()[0], [[(0, 1)] * 80 + [(0, math.inf)], [(1, 2)] * 64])


@given(clouds, thresholds)
def test_generators_have_the_lengths_of_the_bars(x, threshold):
    diagrams = RipsPersistence(max_degree=2, threshold=threshold, generators=True)([x])
    first, second = diagrams.generators.numpy().transpose(2, 0, 1)
    lengths = np.where(first < 0, np.inf, np.where(second < 0, 0, cdist(x, x)[first, second]))
    np.testing.assert_allclose(lengths, diagrams.bars)
    founders = first[: diagrams.sizes[0, 0], 0]
    assert len(np.unique(x[founders], axis=0)) == len(founders)


@pytest.mark.parametrize("threshold", [math.inf, 0.6])
@pytest.mark.parametrize("precomputed", [False, True])
def test_gradcheck(precomputed, threshold):
    layer = RipsPersistence(threshold=threshold, precomputed=precomputed)

    def through(x):
        parts = [x, x[:4]]
        return summary(layer([torch.cdist(p, p) for p in parts] if precomputed else parts))

    x = torch.tensor(cloud(1, 14, 2), requires_grad=True)
    assert torch.autograd.gradcheck(through, x, fast_mode=True)
    if not precomputed:  # torch.cdist has no second derivative.
        assert torch.autograd.gradgradcheck(through, x, fast_mode=True)


def test_duplicate_points():
    x = torch.tensor([[0.0, 0], [2, 0], [2, 2], [0, 2], [0, 0]], requires_grad=True)
    diagrams = RipsPersistence()([x])
    assert_same(diagrams.to_arrays()[0], [[(0, 2)] * 3 + [(0, math.inf)], [(2, 8**0.5)]], 1e-6)
    summary(diagrams).sum().backward()
    assert x.grad.shape == (5, 2)
    assert x.grad.isfinite().all()


@pytest.mark.parametrize("tracked", [False, True])
def test_infinite_distances_are_missing_edges(tracked):
    matrix = torch.tensor([[0, 1, math.inf], [1, 0, math.inf], [math.inf, math.inf, 0]])
    diagrams = RipsPersistence(precomputed=True)([matrix.requires_grad_(tracked)])
    assert_same(diagrams.to_arrays()[0], [[(0, 1), (0, math.inf), (0, math.inf)], []])


def test_takes_the_rough_distances_of_cdist():
    x = torch.rand(2, 40, 3)
    ours = RipsPersistence(precomputed=True)(torch.cdist(x, x))
    assert_same(ours.to_arrays()[1], RipsPersistence()(x).to_arrays()[1], 1e-4)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[0, 1, 2], [1, 0, 2]], "square"),
        ([[0, -1], [-1, 0]], "negative"),
        ([[1, 0.5], [0.5, 1]], "similarities"),
        ([[0, 1], [0, 0]], "mirror"),
    ],
)
def test_refuses_what_is_no_distance_matrix(matrix, message):
    with pytest.raises(ValueError, match=f"Sample 1.*{message}"):
        RipsPersistence(precomputed=True)([[[0]], matrix])


@pytest.mark.parametrize(
    ("points", "settings"),
    [(500_000, {}), (500_000, {"threshold": 0.9}), (500, {"max_degree": 6})],
)
def test_a_complex_beyond_memory_is_refused(points, settings):
    with pytest.raises(MemoryError, match=rf"{points:,} points.*GB.*threshold or max_degree"):
        RipsPersistence(**settings)(torch.rand(1, points, 1))


def test_a_threshold_makes_a_large_cloud_fit():
    line = torch.arange(100_000.0)[None, :, None]
    assert RipsPersistence(threshold=1.5)(line).sizes.tolist() == [[100_000, 0]]


def test_refuses_a_bad_threshold():
    with pytest.raises(ValueError, match="threshold"):
        RipsPersistence(threshold=math.nan)
