import math

import gudhi
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from persunravel import Diagrams
from persunravel._engines.cubical.bars import grid_bars
from persunravel._engines.cubical.stars import star_of
from persunravel._runtime import memory
from persunravel.persistence import CubicalPersistence
from tests.fake_device import fake_device
from tests.persistence.reference import assert_same, intervals, summary

INF = math.inf


@st.composite
def stacks(draw, ndim):
    """A few images of one shape: noise, or ties among zeros, negative values and infinities."""
    shape = draw(st.tuples(st.integers(1, 3), *[st.integers(1, (30, 12, 7, 3)[ndim - 1])] * ndim))
    random = np.random.default_rng(draw(st.integers(0, 999)))
    levels = draw(st.sampled_from([None, [-1, -0.0, 0, 1e-42, 2], [-INF, 0, 1, 2, INF]]))
    values = random.normal(size=shape) if levels is None else random.choice(levels, shape)
    return values.astype(draw(st.sampled_from([np.float32, np.float64])))


def plain(image, cells):
    """gudhi's bars, with stand-ins for the infinities, which it does not always order."""
    keyword = "vertices" if cells == "vertices" else "top_dimensional_cells"
    complex_ = gudhi.CubicalComplex(**{keyword: image.clip(-99, 99)})
    return [np.where(abs(b) >= 99, np.copysign(INF, b), b) for b in intervals(complex_, image.ndim)]


@pytest.mark.parametrize("cells", ["top", "vertices"])
@pytest.mark.parametrize("ndim", [1, 2, 3, 4])
@given(st.data(), st.booleans())
def test_equals_gudhi_cubical_complex(ndim, cells, data, superlevel):
    images = data.draw(stacks(ndim))
    settings = {"ndim": ndim, "cells": cells, "superlevel": superlevel}
    signed = np.where(images == INF, INF, -images) if superlevel else images
    for generators in (False, True):
        diagrams = CubicalPersistence(**settings, generators=generators)(images)
        for ours, image in zip(diagrams.to_arrays(), signed, strict=True):
            assert_same(ours, plain(image, cells))
    pixels, owners = diagrams.generators[..., 0].numpy(), diagrams.slots().numpy() // ndim
    picked = signed.reshape(len(images), -1)[owners[:, None], pixels]
    np.testing.assert_array_equal(np.where(pixels < 0, INF, picked), diagrams.bars)


@pytest.mark.parametrize("cells", ["top", "vertices"])
@pytest.mark.parametrize("shape", [(300, 9, 11), (3, 70, 131)])
def test_batches_of_bytes(shape, cells):
    images = torch.randint(50, shape, dtype=torch.uint8)
    diagrams = CubicalPersistence(cells=cells)(images)
    for i in (0, len(images) // 2, -1):
        assert_same(diagrams[i].to_arrays()[0], plain(images[i].double().numpy(), cells))


@pytest.mark.parametrize("cells", ["top", "vertices"])
@pytest.mark.parametrize("shape", [(2, 9), (2, 2, 5, 6), (1, 1, 4, 4, 3)])
def test_gradcheck(shape, cells):
    layer = CubicalPersistence(ndim=max(1, len(shape) - 2), cells=cells, superlevel=cells == "top")
    x = torch.rand(shape, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: summary(layer(x)), x, fast_mode=True)


@pytest.mark.parametrize("cells", ["top", "vertices"])
@pytest.mark.parametrize("superlevel", [False, True])
def test_images_that_share_a_sheet_keep_their_own_bars_and_pixels(cells, superlevel):
    random = np.random.default_rng(0)
    images = []
    for _ in range(150):  # Tied and partly absent pixels within absent margins, on several sheets.
        inner = random.choice([0, 1, 2, 3, INF], random.integers(0, 12, 2))
        images.append(np.pad(inner, random.integers(0, 3, (2, 2)), constant_values=INF))
    layer = CubicalPersistence(cells=cells, superlevel=superlevel, generators=True)
    for image, ours in zip(images, layer(images), strict=True):
        alone = layer([image])
        assert torch.equal(ours.bars, alone.bars)
        assert torch.equal(ours.generators, alone.generators)
        signed = np.where(image == INF, INF, -image) if superlevel else image
        picked = np.append(signed, INF)[ours.generators[..., 0].numpy()]
        np.testing.assert_array_equal(picked, ours.bars)
        if image.size:
            assert_same(ours.to_arrays()[0], plain(signed, cells))


def test_uint8_superlevel_does_not_wrap_round():
    series = torch.tensor([[200, 0, 120, 40, 90]], dtype=torch.uint8)
    diagrams = CubicalPersistence(ndim=1, superlevel=True)(series)
    assert_same(diagrams.to_arrays()[0], [[(-200, INF), (-120, 0), (-90, -40)]])


@pytest.mark.parametrize("transposed", [False, True])
def test_the_death_of_a_hole_lands_on_its_pixel(transposed):
    image = torch.tensor([[0.0, 0, 0, 0], [0, 5, 0, 0], [0, 0, 0, 0]], requires_grad=True)
    diagrams = CubicalPersistence()((image.T if transposed else image)[None])
    assert diagrams.bars.tolist() == [[0, INF], [0, 5]]
    diagrams.bars[1, 1].backward()
    assert torch.equal(image.grad, image.detach() / 5)


def test_connectivity():
    image = torch.tensor([[[0, 5], [5, 1]]])
    assert_same(CubicalPersistence()(image).to_arrays()[0], [[(0, INF)], []])
    vertices = CubicalPersistence(cells="vertices")(image)
    assert_same(vertices.to_arrays()[0], [[(0, INF), (1, 5)], []])


def test_channels_of_tensors_and_ragged_lists():
    layer, images = CubicalPersistence(), torch.rand(2, 3, 5, 6)
    assert layer(images).channels == 3
    assert layer(images[:, :1]).channels == 1
    assert layer(images[:, 0]).channels is None
    assert layer(images[:0]).sizes.shape == (0, 3, 2)
    assert layer(images.reshape(1, 2, 3, 5, 6)).channels == 6
    ragged = layer([images[0, :, :3], images[1]]).to_arrays()
    assert_same(ragged[0][2], layer(images[:1, 2, :3]).to_arrays()[0])
    assert_same(ragged[1][1], layer(images).to_arrays()[1][1])
    with pytest.raises(ValueError, match="Sample 1 has 2 channels"):
        layer([images[0], images[1, :2]])


@pytest.mark.parametrize("cells", ["top", "vertices"])
@pytest.mark.parametrize("max_degree", [0, 3])
def test_emits_the_degrees_asked_for(max_degree, cells):
    images = torch.rand(2, 6, 6)
    sizes = CubicalPersistence(max_degree=max_degree, cells=cells)(images).sizes
    full = CubicalPersistence(cells=cells)(images).with_degrees(4).sizes
    np.testing.assert_array_equal(sizes, full[:, : max_degree + 1])


def test_a_hole_among_masked_pixels_moves_no_bar_to_another_degree():
    image = [[-2, -2, -INF, 0, -INF, INF], [INF, -INF, -INF, 0, INF, 0], [INF, -INF, -2, -1, 0, -1]]
    for sign in (1, -1):
        signed = sign * np.float32(image)
        ours = CubicalPersistence(cells="vertices")([signed]).to_arrays()[0]
        assert_same(ours, plain(signed, "vertices"))


def test_the_greatest_float_is_infinite():
    series = torch.tensor([[1, torch.finfo().max, 2]])
    assert_same(CubicalPersistence(ndim=1)(series).to_arrays()[0], [[(1, INF), (2, INF)]])


def test_a_masked_image_has_no_bars_and_zero_gradient():
    image = torch.full((1, 3, 3), INF, requires_grad=True)
    diagrams = CubicalPersistence()(image)
    diagrams.bars.sum().backward()
    assert len(diagrams.bars) == 0
    assert not image.grad.any()


def test_nan_names_the_sample_the_channel_and_the_pixel():
    images = torch.rand(2, 3, 4, 5)
    images[1, 2, 3, 0] = math.nan
    with pytest.raises(ValueError, match=r"Sample 1, channel 2, holds nan at \[3, 0\]"):
        CubicalPersistence()(images)


def test_refuses_bad_shapes_and_settings():
    with pytest.raises(ValueError, match=r"pass \[sample\]"):
        CubicalPersistence(ndim=1)(torch.rand(5))
    with pytest.raises(ValueError, match="cells"):
        CubicalPersistence(cells="pixels")
    with pytest.raises(MemoryError, match="ndim"):
        CubicalPersistence(ndim=17)(torch.zeros([1] + [2] * 17))


def kinds_of(shape):
    """Noise, a smooth field with long paths to its extremes, and a mask of it."""
    noise = np.random.default_rng(0).random(shape, np.float32)
    smooth = gaussian_filter(noise, 1.5)
    return np.stack([noise - 0.5, smooth, smooth > np.median(smooth), np.ones_like(noise)])


@pytest.mark.parametrize("cells", ["top", "vertices"])
@pytest.mark.parametrize("shape", [(3000,), (70, 61), (19, 22, 17), (2, 40, 41)])
def test_larger_inputs_in_every_degree(shape, cells):
    images = kinds_of(shape)
    expected = [plain(image, cells) for image in images]
    for degree in range(len(shape)):
        diagrams = CubicalPersistence(ndim=len(shape), max_degree=degree, cells=cells)(images)
        assert diagrams.truncated == (degree < len(shape) - 1)
        for ours, theirs in zip(diagrams.to_arrays(), expected, strict=True):
            assert_same(ours, theirs[: degree + 1])


@pytest.mark.parametrize("cells", ["top", "vertices"])
@pytest.mark.parametrize("shape", [(30,), (20, 21), (12, 13, 11)])
def test_the_most_bars_that_a_grid_can_hold(shape, cells):
    """In these patterns nearly every pixel is critical, so each buffer has to grow."""
    odd = np.indices(shape) % 2
    images = np.float32([odd.sum(0) % 2, odd.sum(0), -odd.sum(0), odd.prod(0), odd.sum(0) == 1])
    images += np.random.default_rng(0).random(images.shape, np.float32) / 2
    for image in images:
        ours = CubicalPersistence(ndim=len(shape), cells=cells)([image])
        assert_same(ours.to_arrays()[0], plain(image, cells))


@pytest.mark.parametrize("cells", ["top", "vertices"])
@pytest.mark.parametrize("shape", [(99,), (20, 21), (8, 9, 7)])
def test_float64_values_that_float32_cannot_tell_apart(shape, cells):
    image = 1 + 1e-12 * np.random.default_rng(0).normal(size=shape)
    ours = CubicalPersistence(ndim=len(shape), cells=cells)([image])
    assert_same(ours.to_arrays()[0], plain(image, cells))


@pytest.mark.parametrize("shape", [(400, 500), (60, 80, 80), (6, 12, 12, 12)])
def test_two_threads_find_the_same(shape, two_threads):
    layer, images = CubicalPersistence(ndim=len(shape) - 1, generators=True), torch.rand(shape)
    together, apart = layer(images), Diagrams.cat([layer(run) for run in images.split(3)])
    assert torch.equal(together.bars, apart.bars)
    assert torch.equal(together.generators, apart.generators)


def test_the_engine_does_no_work_once_it_is_stopped():
    pixels, shapes = np.random.default_rng(0).random(2000, np.float32), np.full((2, 3), 10)
    for stop in (0, 1):
        sizes = np.zeros((2, 3), np.int64)
        grid_bars(pixels, shapes, star_of(3), sizes, False, True, True, np.full(1, stop, np.uint8))
        assert (sizes > 0).sum() == (0 if stop else 6)


def test_a_volume_too_large_for_memory_is_refused_with_its_size(monkeypatch):
    monkeypatch.setattr(memory, "host_memory", lambda: 10**8)
    volumes = torch.zeros(1, 128, 128, 128)
    with pytest.raises(MemoryError, match=r"Sample 0.*\(128, 128, 128\).* 0\.2 GB.*downsample"):
        CubicalPersistence(ndim=3)(volumes)
    assert CubicalPersistence(ndim=3)(volumes[:, ::2, ::2, ::2]).bar_count == 1


def test_second_derivatives_and_edits_of_tracked_bars():
    x = torch.rand(1, 4, 5, dtype=torch.float64, requires_grad=True)
    layer = CubicalPersistence()
    assert torch.autograd.gradgradcheck(lambda x: summary(layer(x)), x, fast_mode=True)
    bars = layer(x).bars.mul_(2)
    assert torch.autograd.grad(bars.sum(), x)[0].sum() == 2 * bars.isfinite().sum()


def test_on_a_gpu_the_host_waits_only_for_the_pixels():
    layer, x = CubicalPersistence(generators=True), torch.rand(2, 3, 5, 6, requires_grad=True)
    (expected,) = torch.autograd.grad(layer(x).bars.sum(), x)
    with fake_device() as gpu:
        there = x.detach().to(gpu.device).requires_grad_()
        gpu.clear()
        layer(there).bars.sum().backward()
        assert len(gpu.downloads) == len(gpu.waits) == 1
        assert torch.equal(there.grad.cpu(), expected)


def test_all_degrees_stay_computed_when_a_search_changes_ndim():
    assert CubicalPersistence().set_params(ndim=3).max_degree == 2
    assert CubicalPersistence(max_degree=0).set_params(ndim=3).max_degree == 0
