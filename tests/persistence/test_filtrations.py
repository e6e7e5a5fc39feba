import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm
from scipy.sparse.csgraph import laplacian
from torch.utils.data import DataLoader

from persunravel.persistence import (
    AlphaPersistence,
    CubicalPersistence,
    DelayEmbedding,
    DistanceToMeasure,
    HeatKernelSignature,
    HeightFiltration,
    RadialFiltration,
    RipsPersistence,
    Subsample,
    subsample,
)
from tests.persistence.reference import assert_same

INF = math.inf


def test_height_sees_the_arms_of_a_u_from_one_side():
    u = torch.tensor([[[255, 100, 255], [255, 0, 255], [255, 255, 255]]], dtype=torch.uint8)
    right, down, left, up = CubicalPersistence()(HeightFiltration(directions=4)(u)).to_arrays()[0]
    assert_same(down, [[(-1, INF), (-1, 1)], []])
    for whole in (right, left, up):
        assert_same(whole, [[(-1, INF)], []])


def test_height_turns_with_the_image():
    images, height = torch.rand(2, 5, 7), HeightFiltration(directions=8, background=9)
    turned = height(images.rot90(1, (1, 2))).rot90(-1, (2, 3))
    assert torch.equal(turned.roll(2, 1), height(images))


def test_radial_values_threshold_and_background():
    radial = RadialFiltration(centres=[(0, 0), (3, 4)], threshold=2, background=-1)
    image = torch.zeros(4, 5, dtype=torch.float64)
    image[3, 4] = 3
    values = radial(image)
    assert values.dtype == torch.float64
    assert values[:, 3, 4].tolist() == [5, 0]
    assert (values == -1).sum() == 38


def test_a_nan_pixel_is_not_taken_for_background():
    images = torch.rand(2, 4, 4)
    images[1, 0, 0] = math.nan
    with pytest.raises(ValueError, match="Sample 1"):
        CubicalPersistence()(HeightFiltration()(images))


@given(st.lists(st.integers(1, 6), min_size=1, max_size=5), st.integers(0, 999))
def test_heat_kernel_signature_is_the_diagonal_of_the_heat_kernel(sizes, seed):
    batch = np.arange(len(sizes)).repeat(sizes)
    drawn = (np.random.default_rng(seed).random((len(batch),) * 2) < 0.3) & (
        batch[:, None] == batch
    )
    simple = (drawn | drawn.T) & ~np.eye(len(batch), dtype=bool)
    expected = [expm(-t * laplacian(simple * 1.0, normed=True)).diagonal() for t in (0.1, 10)]
    ours = HeatKernelSignature()(np.argwhere(drawn).T, batch=batch)
    np.testing.assert_allclose(ours.T, expected, rtol=1e-6)


def test_a_delayed_sine_is_a_circle():
    sine = torch.sin(torch.arange(50) * 2 * math.pi / 40)
    clouds = DelayEmbedding(delay=10)([sine, sine[:20]])
    loop, arc = (sample[1] for sample in AlphaPersistence()(clouds).to_arrays())
    assert np.diff(loop).max() == pytest.approx(1 - math.sin(math.pi / 40), abs=1e-5)
    assert np.diff(arc).max(initial=0) < 1e-5
    assert DelayEmbedding(dimension=3, delay=2, stride=4)(torch.rand(7, 13)).shape == (7, 3, 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: HeightFiltration()(torch.rand(4)), "height, width"),
        (lambda: RadialFiltration(centres=(1, 2)), "list of finite"),
        (lambda: DistanceToMeasure(bounds=(1, 0)), "low < high"),
        (lambda: DistanceToMeasure(bounds=(0, 1e200)), "finite"),
        (lambda: HeightFiltration()(torch.ones(1, 140_000).half()), "too large for torch.float16"),
        (lambda: DistanceToMeasure(bounds=[(0, 1)] * 3)(torch.rand(20, 2)), "2 coordinates"),
        (lambda: HeatKernelSignature(times=[-1]), "at least 0"),
        (lambda: DelayEmbedding(delay=9)([torch.rand(20), torch.rand(9)]), "Sample 1"),
        (lambda: subsample(torch.rand(2, 3, 2), count=1, size=4), "Lower size"),
    ],
)
def test_refuses_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


class Transformed(torch.utils.data.Dataset):
    def __init__(self, data, transforms):
        self.data, self.transforms = data, transforms

    def __len__(self):
        return len(self.data)

    def __getitem__(self, i):
        sample = self.data[i]
        return [transform(sample) for transform in self.transforms], AlphaPersistence()([sample])


def test_transforms_and_layers_work_in_a_loader_with_workers():
    data = torch.rand(2, 12, 2)
    transforms = [
        HeightFiltration(),
        RadialFiltration(centres=[(0, 0)]),
        DistanceToMeasure(bounds=(0, 1), resolution=5),
        DelayEmbedding(channel_axis=-1),
        Subsample(count=2, size=5, seed=0),
    ]
    loader = DataLoader(Transformed(data, transforms), batch_size=4, num_workers=1)
    [((*tensors, subsamples), diagrams)] = loader
    for ours, transform in zip(tensors, transforms, strict=False):
        assert torch.equal(ours, transform(data))
    assert len(RipsPersistence()(subsamples).merge(2)) == 2
    assert torch.equal(diagrams.bars, AlphaPersistence()(data).bars)
