"""What comes before the layers of clouds, and the containers that all of them take."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn import neighbors

from persunravel.persistence import (
    AlphaPersistence,
    DistanceToMeasure,
    FarthestPoints,
    KernelDensity,
    RipsPersistence,
    Subsample,
    farthest_points,
    subsample,
)
from tests.fake_device import fake_device
from tests.persistence.clouds import KINDS, hard_cloud
from tests.persistence.reference import cloud


@pytest.mark.parametrize("dimension", [1, 2, 3])
@given(st.integers(0, 999), st.integers(5, 200), st.integers(1, 13), st.booleans(), st.booleans())
def test_distance_to_measure_is_its_formula(dimension, seed, points, resolution, tied, tracked):
    x = torch.tensor(cloud(seed, points, dimension, tied), requires_grad=tracked)
    bounds = [(0, 1), (-1, 2), (0, 3)][:dimension]
    ours = DistanceToMeasure(bounds=bounds, neighbours=[5, 1], resolution=resolution)(x)
    axes = [torch.linspace(*ends, 2 * resolution + 1, dtype=x.dtype)[1::2] for ends in bounds]
    nodes = torch.stack(torch.meshgrid(*axes, indexing="ij"), -1)
    squares = (nodes[..., None, :] - x).square().sum(-1).sort().values
    torch.testing.assert_close(
        ours, torch.stack([squares[..., :5].mean(-1), squares[..., 0]]).sqrt()
    )


def test_distance_to_measure_on_ragged_batches_with_gradients():
    layer = DistanceToMeasure(bounds=(0, 1), neighbours=[1, 3], resolution=3)
    x = torch.tensor(cloud(0, 9, 2), requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: layer([x, x[:4]]), x, fast_mode=True)
    assert torch.autograd.gradgradcheck(lambda x: layer([x, x[:4]]), x, fast_mode=True)
    by_kernel, by_formula = (
        torch.autograd.grad(layer([x, x[:4]]).sum(), x, create_graph=twice)
        for twice in (False, True)
    )
    torch.testing.assert_close(by_kernel, by_formula)
    on_a_node = torch.full((3, 2), 0.5, requires_grad=True)
    layer(on_a_node).sum().backward()
    assert on_a_node.grad.isfinite().all()
    assert layer(torch.empty(0, 5, 2)).shape == (0, 2, 3, 3)
    with pytest.raises(ValueError, match="Sample 1 has 2 points, but neighbours asks for 3"):
        layer([x, x[:2]])
    with pytest.raises(MemoryError, match="GB"):
        layer(torch.rand(5, 30))


@pytest.mark.parametrize("kind", KINDS)
def test_distance_to_measure_of_hard_clouds(kind):
    x = hard_cloud(kind, 0, 90, 2)
    low = np.median(x[:, 1])
    ours = DistanceToMeasure(bounds=(low, low + 2), neighbours=[1, 7, 7, 90], resolution=21)(x)
    nodes = low + 2 * (np.indices((21, 21)).reshape(2, -1).T + 0.5) / 21
    squares = np.sort(cdist(nodes, x, "sqeuclidean"))
    expected = [squares[:, :k].mean(1) ** 0.5 for k in (1, 7, 7, 90)]
    np.testing.assert_allclose(ours.flatten(1), expected, rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("tied", [False, True])
def test_distance_to_measure_counts_past_16_bits_and_moves_the_right_points(tied):
    x = torch.tensor(cloud(0, 70_000, 2, tied), requires_grad=True)
    ours = DistanceToMeasure(bounds=(0, 1), neighbours=[3, 40_000], resolution=5)(x).flatten(1)
    nodes = torch.cartesian_prod(*[torch.linspace(0.1, 0.9, 5, dtype=x.dtype)] * 2)
    squares = (nodes[:, None] - x).square().sum(-1)
    means = [squares.topk(k, largest=False, sorted=False).values.mean(1) for k in (3, 40_000)]
    theirs = torch.stack(means).sqrt()
    torch.testing.assert_close(ours, theirs)
    if not tied:  # Of tied points, either may move.
        gradients = (torch.autograd.grad(each.sum(), x) for each in (ours, theirs))
        torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("dimension", [1, 2, 3])
@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 2e-5), (np.float64, 1e-11)])
@pytest.mark.parametrize("tracked", [False, True])
def test_kernel_density_is_that_of_scikit_learn(dimension, dtype, error, tracked):
    sizes = [7, 7, 1, 9000, 7]  # The large cloud takes several blocks.
    clouds = [(100 + cloud(i, size, dimension)).astype(dtype) for i, size in enumerate(sizes)]
    bounds = [(100, 101), (99.9, 102), (100, 100.7)][:dimension]
    resolution = {1: 31, 2: 13, 3: 5}[dimension]
    layer = KernelDensity(bounds=bounds, bandwidths=[0.3, 0.06], resolution=resolution)
    ours = layer([torch.tensor(x, requires_grad=tracked) for x in clouds]).detach().numpy()
    assert ours.dtype == dtype
    axes = [np.linspace(*ends, 2 * resolution + 1)[1::2] for ends in bounds]
    nodes = np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, dimension)
    for x, channels in zip(clouds, ours, strict=True):
        for width, channel in zip(layer.bandwidths, channels, strict=True):
            fitted = neighbors.KernelDensity(bandwidth=width, leaf_size=9000).fit(x)
            theirs = np.exp(fitted.score_samples(nodes))
            np.testing.assert_allclose(channel.ravel(), theirs, rtol=error, atol=error)


def test_kernel_density_with_gradients_empty_clouds_and_autocast():
    layer = KernelDensity(bounds=(0, 1), bandwidths=[0.02, 0.3], resolution=3)
    x = torch.tensor(cloud(0, 9, 2), requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: layer([x, x[:0], x[:4]]), x, fast_mode=True)
    assert torch.autograd.gradgradcheck(lambda x: layer([x, x[:4]]), x, fast_mode=True)
    assert torch.equal(layer([x[:0]]), torch.zeros(1, 2, 3, 3))
    assert layer(torch.empty(0, 5, 2)).shape == (0, 2, 3, 3)
    assert layer(x.half()).dtype == torch.float16
    plain = layer(x.float())
    with torch.autocast("cpu"):
        assert torch.equal(layer(x.float()), plain)
    with pytest.raises(ValueError, match="Sample 1 holds nan"):
        layer([x, x * np.nan])
    with pytest.raises(ValueError, match="bandwidths must be positive"):
        KernelDensity(bounds=(0, 1), bandwidths=[1, 0])
    with pytest.raises(MemoryError, match="GB"):
        layer(torch.rand(5, 30))


def test_subsamples_are_seeded_distinct_rows():
    clouds = [torch.rand(9, 2), torch.rand(5, 2)]
    points, indices = subsample(clouds, count=40, size=5, seed=1)
    assert torch.equal(indices, Subsample(count=40, size=5, seed=1)(clouds).indices)
    assert (indices.sort().values.diff() > 0).all()
    assert indices[0].unique().tolist() == list(range(9))
    assert torch.equal(points[1], clouds[1][indices[1]])
    unseeded = Subsample(count=40, size=5)
    assert not torch.equal(unseeded(clouds).indices, unseeded(clouds).indices)


@pytest.mark.parametrize(("make", "ratio"), [(RipsPersistence, 1), (AlphaPersistence, 0.5)])
def test_generators_survive_merge_as_rows_of_the_parent(make, ratio):
    clouds = torch.rand(3, 50, 2, requires_grad=True)
    merged = make(max_degree=0, generators=True)(subsample(clouds, count=4, size=6)).merge(4)
    for parent, sample in zip(clouds, merged, strict=True):
        mortal = sample.bars[:, 1].isfinite()
        first, second = parent[sample.generators[mortal, 1]].unbind(1)
        ours, theirs = sample.bars[mortal, 1], ratio * (first - second).norm(dim=1)
        torch.testing.assert_close(ours, theirs)
        gradients = (
            torch.autograd.grad(x.sum(), clouds, retain_graph=True) for x in (ours, theirs)
        )
        torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(
    ("lengths", "size"), [((9, 5, 20_000), 5), ((1,), 1), ((200, 300), 200), ((10_001,), 201)]
)
def test_a_seed_draws_what_numpy_draws(lengths, size):
    random = np.random.default_rng(3)
    expected = [[random.choice(n, size, replace=False) for _ in range(4)] for n in lengths]
    clouds = [torch.zeros(n, 1) for n in lengths]
    np.testing.assert_array_equal(subsample(clouds, count=4, size=size, seed=3).indices, expected)


@given(st.integers(0, 999), st.integers(1, 70), st.integers(1, 5), st.booleans())
def test_each_farthest_point_is_the_farthest_from_those_before(seed, points, dimension, tied):
    clouds = [cloud(seed, points + extra, dimension, tied) for extra in (0, 30)]
    picked, indices = farthest_points(clouds, size=points, count=2, seed=seed)
    for x, subsamples, draws in zip(clouds, picked, indices.numpy(), strict=True):
        np.testing.assert_array_equal(subsamples, x[draws])
        for rows in draws:
            assert len(set(rows)) == points
            gaps = np.minimum.accumulate(cdist(x[rows], x))[:-1]
            np.testing.assert_allclose(gaps[np.arange(points - 1), rows[1:]], gaps.max(1))


def test_farthest_points_are_seeded_and_keep_gradients(two_threads):
    clouds = torch.rand(40, 2000, 3, requires_grad=True)
    subsamples = FarthestPoints(size=50, seed=1)(clouds)
    assert torch.equal(subsamples.indices, farthest_points(clouds, size=50, seed=1).indices)
    assert len(subsamples.indices[:, 0, 0].unique()) > 30
    subsamples.points.sum().backward()
    assert clouds.grad.sum() == 40 * 50 * 3
    assert farthest_points([], size=3).indices.shape == (0, 1, 3)
    with pytest.raises(ValueError, match="Sample 0 holds nan"):
        farthest_points([[[np.nan], [1]]], size=2)


def ragged(clouds):
    array = np.empty(len(clouds), object)
    array[:] = clouds
    return array


TRANSFORMS = [
    DistanceToMeasure(bounds=(0, 1), neighbours=2, resolution=3),
    KernelDensity(bounds=(0, 1), bandwidths=0.2, resolution=3),
    lambda x: subsample(x, count=2, size=4, seed=0).points,
    lambda x: farthest_points(x, size=4, seed=0).points,
]
LAYERS = [lambda x: AlphaPersistence()(x).bars, lambda x: RipsPersistence()(x).bars]


@pytest.mark.parametrize("call", TRANSFORMS + LAYERS)
@pytest.mark.parametrize(
    "hold",
    [
        lambda clouds: [pd.DataFrame(x, columns=["x", "y"]) for x in clouds],
        lambda clouds: [pd.DataFrame(x).astype("Float64") for x in clouds],
        lambda clouds: [x.tolist() for x in clouds],
        lambda clouds: [np.asfortranarray(x) for x in clouds],
        lambda clouds: (x.astype(object) for x in clouds),
        lambda clouds: torch.nested.as_nested_tensor(
            [*map(torch.tensor, clouds)], layout=torch.jagged
        ),
        pd.Series,
        ragged,
    ],
)
def test_containers_behave_as_plain_arrays(hold, call):
    clouds = [cloud(0, 9, 2), cloud(1, 12, 2)]
    assert torch.equal(call(hold(clouds)), call(clouds))


@pytest.mark.parametrize("hold", [pd.DataFrame, np.ndarray.tolist, lambda x: x.astype(object)])
def test_one_cloud_is_a_sample_to_a_transform_and_an_error_to_a_layer(hold):
    x = cloud(0, 9, 2)
    for transform in TRANSFORMS:
        assert torch.equal(transform(hold(x)), transform(x))
    for layer in LAYERS:
        with pytest.raises(ValueError, match=r"\[sample\]"):
            layer(hold(x))
        assert torch.equal(layer([hold(x)]), layer(x[None]))


@pytest.mark.parametrize(
    ("call", "message", "repairs"),
    [
        (
            lambda: subsample([cloud(0, 3, 2), cloud(0, 9, 2)], count=1, size=4),
            "Lower size, or leave that cloud out",
            [
                lambda: subsample([cloud(0, 3, 2)], count=1, size=3),
                lambda: subsample([cloud(0, 9, 2)], count=1, size=4),
            ],
        ),
        (
            lambda: AlphaPersistence()([cloud(0, 2, 50)]),
            "Use RipsPersistence or.* transpose",
            [
                lambda: RipsPersistence()([cloud(0, 2, 50)]),
                lambda: AlphaPersistence()([cloud(0, 2, 50).T]),
            ],
        ),
        (
            lambda: AlphaPersistence()([cloud(0, 200, 12)]),
            "Subsample the cloud, project it to fewer dimensions, or use RipsPersistence",
            [
                lambda: AlphaPersistence()(subsample([cloud(0, 200, 12)], count=1, size=6)),
                lambda: AlphaPersistence()([cloud(0, 200, 12)[:, :3]]),
                lambda: RipsPersistence()([cloud(0, 200, 12)]),
            ],
        ),
        (
            lambda: RipsPersistence(precomputed=True)([cloud(0, 9, 2)]),
            "drop precomputed=True",
            [lambda: RipsPersistence()([cloud(0, 9, 2)])],
        ),
    ],
)
def test_advice_can_be_followed(call, message, repairs):
    with pytest.raises((ValueError, MemoryError), match=message):
        call()
    for repair in repairs:
        repair()


@pytest.mark.parametrize(
    "call",
    [
        lambda x: AlphaPersistence(generators=True)(x).bars,
        lambda x: AlphaPersistence()(subsample(x, count=2, size=6, seed=0), x[..., 0] / 99).bars,
        lambda x: RipsPersistence(metric="cosine")(farthest_points(x, size=6, seed=0)).bars,
        lambda x: RipsPersistence(precomputed=True)((x[:, None] - x[:, :, None]).abs().sum(3)).bars,
        DistanceToMeasure(bounds=(0, 1), neighbours=2, resolution=3),
        KernelDensity(bounds=(0, 1), bandwidths=0.2, resolution=3),
    ],
)
def test_a_device_without_float64_gets_the_same_gradients(call):
    def gradient(x):
        output = call(x.requires_grad_())
        assert output.device == x.device
        return torch.autograd.grad(output, x, torch.ones_like(output))[0].cpu()

    x = torch.rand(2, 9, 2)
    with fake_device(float64=False) as gpu:
        on_device = gradient(x.to(gpu.device))
    torch.testing.assert_close(on_device, gradient(x))


@pytest.mark.parametrize("layer", [AlphaPersistence(), RipsPersistence()])
def test_points_leave_their_device_once(layer):
    with fake_device() as gpu:
        x = torch.rand(2, 9, 2).to(gpu.device).requires_grad_()
        gpu.clear()
        layer(x)
        assert len(gpu.downloads) == 1
        assert len(gpu.uploads) <= 2  # The bars, and where each slot starts.
