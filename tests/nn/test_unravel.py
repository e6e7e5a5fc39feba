import math

import pytest
import torch
from hypothesis import given

from persunravel import Diagrams
from persunravel.nn import Unravel
from tests.reference import RANGE, diagrams, random_diagrams

BAR = torch.tensor([[1.0, 2.5]])


def test_each_degree_lands_in_its_own_triangle():
    points = torch.cat(Unravel(range_intervals=(0, 4))([BAR] * 4))
    assert points.tolist() == [[1, 2.5], [-1.5, 1], [-3, -1.5], [-5.5, -3]]


@pytest.mark.parametrize(("neg_x", "neg_y"), [(True, False), (False, True), (True, True)])
def test_an_axis_can_be_negated(neg_x, neg_y):
    (point,) = Unravel(range_intervals=(0, 4), neg_x=neg_x, neg_y=neg_y)([BAR])
    assert point.tolist() == [[-1 if neg_x else 1, -2.5 if neg_y else 2.5]]


@given(diagrams())
def test_a_point_lies_as_far_from_its_edge_of_the_strip_as_its_bar_is_long(x):
    across, up = Unravel(range_intervals=RANGE)(x).T
    odd = x.slots() % x.degrees % 2 == 1
    distances = torch.where(odd, across + (RANGE[1] - RANGE[0]) - up, up - across)
    torch.testing.assert_close(distances, x.bars.clamp(*RANGE).diff()[:, 0])


def test_padded_tensors_keep_their_leading_axes_and_agree_with_diagrams():
    padded = [torch.rand(2, 3, k, 2).sort().values for k in (4, 0, 1)]
    points = Unravel()(padded)
    assert [part.shape for part in points] == [part.shape for part in padded]
    packed = Unravel()(Diagrams.from_padded(padded))
    torch.testing.assert_close(torch.cat(points, -2).reshape(-1, 2), packed)


def test_infinite_ends_and_padding_get_no_gradient():
    bars = torch.tensor([[1, math.inf], [-math.inf, 2], [9, 9]], requires_grad=True)
    (points,) = Unravel(range_intervals=(0, 4))([bars])
    assert points.tolist() == [[1, 4], [0, 2], [4, 4]]
    assert torch.autograd.grad(points.sum(), bars)[0].tolist() == [[1, 0], [0, 1], [0, 0]]


def test_gradients_with_channels():
    x = random_diagrams(0, degrees=3, channels=2, most=2)
    layer = Unravel(range_intervals=RANGE, neg_y=True)
    bars = x.bars.clone().requires_grad_()
    assert torch.autograd.gradcheck(lambda bars: layer(x.replace(bars=bars)), bars)


def test_a_bar_outside_the_range_is_refused():
    with pytest.raises(ValueError, match="Rescale"):
        Unravel()([BAR])
