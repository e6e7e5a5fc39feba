import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from persunravel import functional
from persunravel.nn import BiplaneFromIntervals, ConvBiplane, MaxPoolBiplane, PlaneSelect
from tests.reference import RANGE, diagrams, random_diagrams


def sheet(x, j, shift, rows):
    source = (torch.arange(rows) - j // 2 * shift).clamp(0, x.shape[-2] - 1)
    return x[:, :, j % 2, source]


@pytest.mark.parametrize("depth", [1, 2, 3, 4])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2), "groups": 2},
        {"padding": 1, "padding_mode": "reflect"},
        {"padding": 1, "padding_mode": "replicate"},
        {"padding": 1, "padding_mode": "circular"},
    ],
)
def test_a_plane_is_a_sum_of_ordinary_convolutions_of_sheets(depth, settings):
    x = torch.randn(3, 4, 2, 9, 7, dtype=torch.float64)
    layer = ConvBiplane(4, 6, (depth, 3, 2), shift=4, dtype=torch.float64, **settings)
    plain = nn.Conv2d(4, 6, (3, 2), bias=False, **settings)
    for p, plane in enumerate(layer(x).unbind(2)):
        terms = (
            torch.func.functional_call(
                plain, {"weight": layer.weight[:, :, k]}, sheet(x, p + k, 4, 9 + depth // 2 * 4)
            )
            for k in range(depth)
        )
        torch.testing.assert_close(plane, sum(terms) + layer.bias[:, None, None])


def raising_error(x, depth, shifts):
    """How far a pooled stack is from commuting with raising every degree of x by one."""
    torch.manual_seed(0)
    network = nn.Sequential(
        BiplaneFromIntervals(pixel_columns=8, range_intervals=RANGE, degrees=x.degrees + 5),
        ConvBiplane(2, 3, (depth, 3, 3), shift=shifts[0], padding=1, dtype=torch.float64),
        nn.Tanh(),
        MaxPoolBiplane(2),
        ConvBiplane(3, 2, (depth, 3, 3), shift=shifts[1], dtype=torch.float64),
    )
    bars, _ = x.to_padded(weights=True)
    # Two empty degrees at each end keep the bars away from the top and bottom edges.
    before, after = (network([bars[0][:, :0]] * empty + bars) for empty in (2, 3))
    edge, shift = 2 + 4 * (depth // 2), 4
    errors = (after[:, :, 0] - before[:, :, 1], after[:, :, 1, shift:] - before[:, :, 0, :-shift])
    return max(error[:, :, edge:-edge].abs().max().item() for error in errors)


@given(diagrams(), st.integers(1, 4))
def test_a_pooled_stack_commutes_with_raising_the_degrees(x, depth):
    assert raising_error(x, depth, shifts=(8, 4)) < 1e-12


@pytest.mark.parametrize("shifts", [(7, 4), (8, 8)])
def test_it_does_not_with_another_shift(shifts):
    assert raising_error(random_diagrams(1), 2, shifts) > 1e-3


@pytest.mark.parametrize("leading", [(), (0,), (1,), (2, 3)])
def test_any_leading_axes(leading):
    network = nn.Sequential(ConvBiplane(3, 4, 2, shift=2), MaxPoolBiplane(2), PlaneSelect(1))
    x = torch.randn(*leading, 3, 2, 5, 7).mT
    output = network(x)
    assert output.shape == (*leading, 4, 4, 2)
    for sample, row in zip(x.reshape(-1, 3, 2, 7, 5), output.reshape(-1, 4, 4, 2), strict=True):
        torch.testing.assert_close(network(sample), row)


def test_the_output_is_contiguous_and_vmap_agrees():
    layer, x = ConvBiplane(2, 3, 3, shift=2, padding=1), torch.rand(2, 3, 2, 2, 6, 4)
    assert layer(x).is_contiguous()
    torch.testing.assert_close(torch.func.vmap(layer)(x), layer(x))


def test_gradients():
    shapes = [(1, 2, 2, 4, 3), (2, 2, 3, 2, 2), (2,)]
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    assert torch.autograd.gradcheck(lambda *xs: functional.conv_biplane(*xs, shift=2), inputs)


def test_pooling_is_that_of_each_plane():
    x, arguments = torch.randn(2, 3, 2, 9, 8), ((3, 2), 2, 1, (1, 2), True, True)
    values, indices = MaxPoolBiplane(*arguments)(x)
    for plane in (0, 1):
        select = PlaneSelect(plane)
        expected = nn.MaxPool2d(*arguments)(x[:, :, plane])
        torch.testing.assert_close((select(values), select(indices)), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PlaneSelect(2), "0 or 1"),
        (lambda: PlaneSelect(0)(torch.zeros(3, 8, 4)), "BiplaneFromIntervals"),
        (lambda: MaxPoolBiplane(2)(torch.zeros(8, 4)), "BiplaneFromIntervals"),
        (lambda: ConvBiplane(2, 1, (3, 3), shift=4), "one integer or 3"),
        (lambda: ConvBiplane(2, 1, 3, shift=-4), "shift must be at least 0"),
        (lambda: ConvBiplane(6, 1, 3, shift=4)(torch.zeros(1, 3, 2, 2, 9, 5)), "flatten"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_batch_that_is_convolved_in_parts_gives_each_sample_its_own_result():
    layer = ConvBiplane(2, 3, 2, shift=8).double()
    x = torch.rand(70, 2, 2, 50, 20, dtype=torch.float64)
    assert x.numel() > functional._biplane._AT_A_TIME
    torch.testing.assert_close(layer(x), torch.stack([layer(sample) for sample in x]))
