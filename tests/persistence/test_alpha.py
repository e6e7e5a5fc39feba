import math

import gudhi
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from persunravel.persistence import AlphaPersistence
from tests.persistence.reference import assert_same, cloud, intervals, summary


@given(st.integers(0, 999), st.integers(1, 30), st.integers(1, 4), st.booleans(), st.booleans())
def test_equals_gudhi_alpha_complex(seed, points, dimension, tied, generators):
    x = cloud(seed, points, dimension, tied)
    tree = gudhi.AlphaComplex(points=x, precision="exact").create_simplex_tree()
    ours = AlphaPersistence(max_degree=2, generators=generators)([x]).to_arrays()[0]
    assert_same(ours, [np.sqrt(bars) for bars in intervals(tree, 3)], 1e-7)


@given(st.integers(0, 999), st.integers(2, 30), st.integers(1, 3), st.booleans())
def test_gradients_obey_scaling_and_translation(seed, points, dimension, tied):
    """Radii are homogeneous of degree 1, so the gradient along the cloud itself is their sum."""
    x = torch.tensor(cloud(seed, points, dimension, tied), requires_grad=True)
    total = AlphaPersistence(max_degree=2)([x]).bars.nan_to_num(posinf=0).sum()
    total.backward()
    torch.testing.assert_close((x.grad * x).sum(), total)
    torch.testing.assert_close(x.grad.sum(0), x.new_zeros(dimension))


@pytest.mark.parametrize("dimension", [2, 3])
def test_first_and_second_derivatives(dimension):
    x = torch.tensor(cloud(3, 14, dimension), requires_grad=True)

    def through(x):
        return summary(AlphaPersistence(max_degree=2)([x, x[:5]]))

    assert torch.autograd.gradcheck(through, x, fast_mode=True)
    assert torch.autograd.gradgradcheck(through, x, fast_mode=True)


@pytest.mark.parametrize("dimension", [2, 3])
def test_a_rotated_lattice_has_moderate_gradients(dimension):
    lattice = torch.cartesian_prod(*[torch.arange(4.0)] * dimension)
    x = (lattice @ torch.linalg.qr(torch.randn(dimension, dimension)).Q).requires_grad_()
    AlphaPersistence(max_degree=2)([x]).bars.nan_to_num(posinf=0).sum().backward()
    assert x.grad.abs().max() < 100


def test_generators_are_the_critical_simplices():
    triangle = torch.tensor([[0.0, 0], [2, 0], [0.9, 1.5]])
    diagrams = AlphaPersistence(generators=True)([triangle])
    assert diagrams.generators[-1].sort().values.tolist() == [[-1, 0, 1], [0, 1, 2]]
    assert diagrams.bars[-1, 0] == 1


def test_duplicate_points():
    x = torch.tensor([[0.0, 0], [2, 0], [2, 2], [0, 2], [0, 0]], requires_grad=True)
    diagrams = AlphaPersistence()([x])
    assert_same(diagrams.to_arrays()[0], [[(0, 1)] * 3 + [(0, math.inf)], [(1, 2**0.5)]], 1e-6)
    summary(diagrams).sum().backward()
    assert x.grad.shape == (5, 2)
    assert x.grad.isfinite().all()


@pytest.mark.parametrize("scale", [1e-140, 1e37])
def test_extreme_scales(scale):
    x = cloud(0, 12, 3)
    scaled = AlphaPersistence()([x * scale]).to_arrays()[0]
    assert_same([bars / scale for bars in scaled], AlphaPersistence()([x]).to_arrays()[0], 1e-9)


def test_high_dimensions_are_refused_unless_the_points_are_few():
    with pytest.raises(MemoryError, match=r"Sample 0: .* dimension 12.*RipsPersistence"):
        AlphaPersistence()(torch.rand(1, 200, 12))
    assert AlphaPersistence()(torch.rand(1, 3, 12)).sizes[0, 0] == 3
    with pytest.raises(ValueError, match="transpose"):
        AlphaPersistence()(torch.rand(1, 3, 1000))
