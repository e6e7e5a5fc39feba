import math
from unittest import mock

import gudhi
import numpy as np
import pytest
import torch
from gudhi.sklearn import rips_persistence
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.spatial.distance import cdist, pdist, squareform

from persunravel._engines.packed import Packed
from persunravel._engines.rips import costs
from persunravel._engines.rips.metrics import METRICS
from persunravel._runtime import memory
from persunravel.persistence import RipsPersistence, subsample
from tests.persistence.clouds import KINDS, assert_close_bars, hard_cloud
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


def by_gudhi(matrix, threshold=math.inf, degrees=2):
    solver = rips_persistence.RipsPersistence(
        range(degrees), threshold, "full distance matrix", homology_coeff_field=2
    )
    return solver.fit_transform([matrix])[0]


def circle(seed, points, noise=0.1):
    random = np.random.default_rng(seed)
    angles = random.uniform(0, 2 * np.pi, points)
    return np.c_[np.cos(angles), np.sin(angles)] + noise * random.normal(size=(points, 2))


@pytest.mark.parametrize("max_degree", [0, 1])
@pytest.mark.parametrize("kind", KINDS)
def test_hard_clouds(kind, max_degree):
    for dimension in (1, 3, 150):
        batch = [hard_cloud(kind, n, n, dimension) for n in (1, 2, 3, 17, 32, 33, 70)]
        diagrams = RipsPersistence(max_degree=max_degree)(batch)
        for x, ours in zip(batch, diagrams.to_arrays(), strict=True):
            assert_close_bars(ours, by_gudhi(cdist(x, x), degrees=max_degree + 1), 1e-14)


@pytest.mark.parametrize("max_degree", [0, 1])
@pytest.mark.parametrize("dimension", [2, 300])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1000), (1e-30, 0), (1e30, 0)])
def test_float32_clouds_keep_their_precision(scale, offset, dimension, max_degree):
    x = (cloud(0, 71, dimension) * scale + offset).astype(np.float32)
    ours = RipsPersistence(max_degree=max_degree)([x]).to_arrays()[0]
    assert_close_bars(ours, by_gudhi(cdist(x, x), degrees=max_degree + 1), 5e-7)


MATRICES = {
    "circle": lambda r, n: cdist(*[circle(r, n)] * 2),
    "gaussian": lambda r, n: cdist(*[r.normal(size=(n, 30))] * 2),
    "hamming": lambda r, n: cdist(*[r.integers(0, 2, (n, 12))] * 2, "cityblock"),
    "not a metric": lambda r, n: squareform(r.random(n * (n - 1) // 2)),
    "tied": lambda r, n: squareform(r.integers(0, 40, n * (n - 1) // 2).astype(float)),
    "beyond float32": lambda r, n: squareform(1 + 1e-12 * r.random(n * (n - 1) // 2)),
    "holes": lambda r, n: squareform(r.choice([1, 2, 3, *[np.inf] * 9], n * (n - 1) // 2)),
}


@pytest.mark.parametrize("kind", MATRICES)
@given(st.integers(0, 999), st.integers(2, 140), st.sampled_from([0.02, 0.1, 0.3, 1]))
def test_every_route_gives_gudhis_bars_exactly(kind, seed, points, share):
    matrix = MATRICES[kind](np.random.default_rng(seed), points)
    threshold = np.quantile(matrix.clip(max=99), share)
    expected = by_gudhi(matrix, threshold)
    rows, columns = np.nonzero(matrix <= threshold)
    listed = coo_array((matrix[rows, columns], (rows, columns)), matrix.shape)
    for max_degree in (0, 1):
        layer = RipsPersistence(max_degree=max_degree, threshold=threshold, precomputed=True)
        assert_same(layer([matrix]).to_arrays()[0], expected[: max_degree + 1])
        for bit_sets in (False, True):
            with mock.patch.object(costs, "suits_bit_sets", return_value=bit_sets):
                assert_same(layer([listed]).to_arrays()[0], expected[: max_degree + 1])


@pytest.mark.parametrize("form", [np.asarray, coo_array])
def test_buffers_grow(form, monkeypatch):
    """A complete bipartite graph has a loop for nearly every edge."""
    monkeypatch.setattr(costs, "usual_pool", lambda points, edges: 8)
    sides = np.arange(160) % 2
    matrix = squareform(cloud(0, 160 * 159 // 2, 1)[:, 0]) + 1 + (sides == sides[:, None])
    np.fill_diagonal(matrix, 0)
    diagrams = RipsPersistence(precomputed=True)([matrix[:3, :3], form(matrix), matrix[:3, :3]])
    assert diagrams.sizes.tolist() == [[3, 0], [160, 79**2], [3, 0]]
    assert_same(diagrams.to_arrays()[1], by_gudhi(matrix))


@pytest.mark.parametrize("max_degree", [0, 1, 2])
@pytest.mark.parametrize("threshold", [math.inf, 0.45])
@pytest.mark.parametrize("metric", METRICS)
def test_metrics_are_scipys(metric, threshold, max_degree):
    x = cloud(1, 25, 4) - 0.5
    layer = RipsPersistence(max_degree=max_degree, threshold=threshold, metric=metric)
    matrix = squareform(pdist(x, metric.replace("manhattan", "cityblock")))
    assert_same(layer([x]).to_arrays()[0], by_gudhi(matrix, threshold, max_degree + 1), 1e-12)
    x = torch.tensor(x, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: summary(layer([x[:3], x])), x, fast_mode=True)


def test_close_directions_keep_their_cosine_distance():
    x = torch.tensor([[[1, 0], [1, 1e-5]]])
    bars = RipsPersistence(max_degree=0, metric="cosine")(x).bars
    assert bars[0, 1].item() == pytest.approx(5e-11, rel=1e-6, abs=0)


@pytest.mark.parametrize(("metric", "point"), [("cosine", [0, 0, 0]), ("correlation", [0.1] * 3)])
def test_a_point_without_a_direction_is_refused(metric, point):
    layer = RipsPersistence(metric=metric)
    with pytest.raises(ValueError, match=r"Sample 1: point 1 .* Remove it"):
        layer([[[1, 2, 4]], [[1, 2, 4], point]])
    assert len(layer([[[1, 2, 4]], [[1, 2, 4]]])) == 2


@pytest.mark.parametrize(
    ("metric", "threshold"), [("euclidean", 2), ("cityblock", 3), ("cosine", 1e-3)]
)
def test_a_large_cloud_with_a_threshold_takes_a_tree(metric, threshold):
    x = np.random.default_rng(0).integers(1, 25, (2000, 3)) + 0.0
    assert metric == "cosine" or costs.is_sparse(x, threshold, METRICS[metric])
    ours = RipsPersistence(threshold=threshold, metric=metric)([x[:5], x]).to_arrays()[1]
    assert_same(ours, by_gudhi(squareform(pdist(x, metric)), threshold), 1e-12)


def test_a_grid_with_tied_distances():
    """In a grid with the taxicab metric, every square is born at 1 and dies at 2."""
    grid = np.indices((9, 9)).reshape(2, -1).T
    diagrams = RipsPersistence(precomputed=True)([cdist(grid, grid, "cityblock")])
    assert_same(diagrams.to_arrays()[0], [[(0, 1)] * 80 + [(0, math.inf)], [(1, 2)] * 64])


@pytest.mark.parametrize("max_degree", [0, 1, 2])
@given(clouds, thresholds)
def test_generators_have_the_lengths_of_the_bars(max_degree, x, threshold):
    diagrams = RipsPersistence(max_degree=max_degree, threshold=threshold, generators=True)([x])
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


@pytest.mark.parametrize(
    "repair",
    [
        lambda x: RipsPersistence(threshold=0.02)(x),
        lambda x: RipsPersistence(max_degree=0)(x),
        lambda x: RipsPersistence()(subsample(x, count=1, size=200)),
    ],
)
def test_each_repair_makes_a_refused_cloud_fit(repair, monkeypatch):
    monkeypatch.setattr(memory, "host_memory", lambda: 10**8)
    x = torch.rand(1, 5000, 2)
    with pytest.raises(MemoryError, match="Lower threshold or max_degree, or subsample"):
        RipsPersistence()(x)
    assert len(repair(x)) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"threshold": math.nan}, "threshold"),
        ({"metric": "hamming"}, "one of euclidean.*precomputed=True"),
        ({"metric": "cosine", "precomputed": True}, "no meaning"),
    ],
)
def test_refuses_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        RipsPersistence(**settings)


def test_the_estimate_above_degree_1_leaves_out_edges_past_the_enclosing_radius():
    """gudhi takes up to 64 bytes a simplex, and gets few of them if one point is near all others."""
    points = np.random.default_rng(0).normal(size=(300, 40))
    sphere = points / np.linalg.norm(points, axis=1, keepdims=True)
    circle = sphere[:, :2] / np.linalg.norm(sphere[:, :2], axis=1, keepdims=True)
    with_centre = np.vstack([0 * sphere[:1], sphere[1:]])
    triangles = math.comb(300, 3)
    for x, least, most in [(circle, 60 * triangles, math.inf), (with_centre, 0, 2 * triangles)]:
        clouds = Packed(x, np.array([0, 300]))
        matrices = Packed(cdist(x, x).reshape(-1, 1), np.array([0, 300**2]))
        assert least < costs.of_clouds(clouds, 3, math.inf, METRICS["euclidean"]).memory < most
        assert least < costs.of_matrices(matrices, 3, math.inf).memory < most
