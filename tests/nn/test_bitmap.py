import pytest
import torch
from hypothesis import given
from torch.testing import assert_close

from persunravel import Diagrams, functional
from persunravel.nn import (
    BiplaneFromIntervals,
    HilbertBitmap,
    HilbertGram,
    HilbertLinear,
    Reshear,
    ReshearMode,
    StripAffineFunctional,
)
from tests.reference import RANGE, diagrams, random_diagrams

NONE = torch.empty(0, 2)


def biplane(x, size, limits=RANGE, **settings):
    return BiplaneFromIntervals(pixel_columns=size, range_intervals=limits, **settings)(x)


def test_check_values():
    expected = torch.zeros(2, 2, 11, 5)
    expected[0, 0, 3:6] = torch.tensor([[0, 2, 4, 0, 0], [0, 2, 8, 8, 0], [0, 0, 4, 8, 0]])
    expected[0, 1, 5:8] = torch.tensor([[0, 0, 8, 4, 0], [0, 0, 8, 8, 2], [0, 0, 0, 4, 2]])
    expected[1, 0, 4:7] = torch.tensor([[0, 1, 0, 0, 0], [0, 4, 4, 4, 4], [0, 0, 0, 0, 1]])
    expected[1, 1, 5:9] = torch.tensor(
        [[0, 4, 0, 0, 0], [0, 1, 4, 0, 0], [0, 0, 0, 4, 1], [0, 0, 0, 0, 4]]
    )
    found = biplane([torch.tensor([[0.5, 2]]), torch.tensor([[1, 2.5]])], 3, (0, 3))
    assert torch.equal(found, expected / 8)


class TestLaws:
    @given(diagrams(kind="tied"))
    def test_on_the_grid_either_plane_gives_the_kernel(self, x):
        for bitmaps in biplane(x, 8)[:, 0].flatten(2).unbind(1):
            assert_close(bitmaps @ bitmaps.T * 0.25, HilbertGram(range_intervals=RANGE)(x))

    def test_off_the_grid_the_error_shrinks_with_the_pixels(self):
        x, errors = random_diagrams(0, most=20, degrees=3), []
        for size in (10, 100, 500):
            layer = HilbertBitmap(pixel_columns=size, range_intervals=RANGE)
            flat = layer(x).flatten(1)
            error = flat @ flat.T * layer.pixel_area - HilbertGram(range_intervals=RANGE)(x)
            errors.append(error.abs().max())
        assert errors[0] > 4 * errors[1] > 16 * errors[2]

    @given(diagrams(weights=None))
    def test_raising_the_degrees_shifts_the_planes(self, x):
        low = biplane(x.to_padded(), 5, degrees=6)
        high = biplane([NONE, *x.to_padded()], 5, degrees=6)
        assert_close(high[:, :, 0], low[:, :, 1])
        assert_close(high[:, :, 1], low[:, :, 0].roll(5, -2))

    @given(diagrams(samples=4, channels=2))
    def test_additive_and_independent_of_the_batch(self, x):
        whole = biplane(x, 7)
        assert_close(biplane(x.merge(4), 7)[0], whole.mean(0))
        assert torch.equal(torch.cat([biplane(one, 7) for one in x]), whole)
        layer = HilbertBitmap(pixel_columns=7, range_intervals=RANGE)
        assert torch.equal(layer(x), whole[:, :, 0, 0])

    @given(diagrams(most=40, weights="positive", kind="smooth"))
    def test_bars_reach_only_the_triangles(self, x):
        for plane in (0, 1):
            q = functional.triangle_degrees(pixel_columns=4, degrees=x.degrees, plane=plane)
            assert not biplane(x, 4)[:, :, plane, q < 0].any()

    def test_a_bar_lies_in_its_own_triangle_and_the_next(self):
        q = functional.triangle_degrees(pixel_columns=4, degrees=3)
        for degree in range(3):
            bars = [NONE] * degree + [torch.tensor([[0.0, 1.0]])]
            bitmap = biplane(bars, 4, degrees=3)[0, 0]
            assert [bitmap[q == degree].sum(), bitmap[q == degree + 1].sum()] == [1, 2]


class TestInputsThatMustWork:
    def test_short_bar(self):
        bars = [NONE, torch.tensor([[0.3, 0.31]], dtype=torch.float64)]
        assert biplane(bars, 4, (0, 1))[0, 0].sum().item() / 16 == pytest.approx(0.0099)
        assert not biplane([NONE, torch.tensor([[0.3, 0.3]])], 4, (0, 1)).any()

    def test_endpoints_on_grid_lines(self):
        bar = torch.tensor([[0.25, 0.5]], requires_grad=True)
        (biplane([NONE, bar], 4, (0, 1))[0, 0].sum() / 16).backward()
        assert bar.grad.tolist() == [[-0.5, 0.5]]

    def test_h0_born_late(self):
        found = biplane([torch.tensor([[1.0, 3.0]])], 4, (0, 4))
        assert found[0].square().sum((1, 2)).tolist() == [4, 4]
        assert torch.equal(biplane([torch.tensor([[-3.0, -1.0]])], 4, (-4, 0)), found)

    def test_an_empty_diagram_gives_the_bias(self):
        layer = HilbertLinear(pixel_columns=4, degrees=2, bias=0.5)
        values = layer(Diagrams.from_arrays([[[]], [[]]]))
        values.sum().backward()
        assert (values.tolist(), layer.bias.grad.item()) == ([0.5, 0.5], 2)

    def test_a_nan_gradient_shows(self):
        layer = HilbertLinear(pixel_columns=4, degrees=2, range_intervals=RANGE)
        (layer(random_diagrams(0)) * torch.nan).sum().backward()
        assert layer.weight.grad.isnan().any()


def test_degrees_belong_to_the_layer():
    x = random_diagrams(0, degrees=2)
    expected = biplane(x.with_degrees(4), 3)
    assert torch.equal(biplane(x, 3, degrees=4), expected)
    assert torch.equal(biplane(x.with_degrees(6).to_padded(), 3, degrees=4), expected)
    for form in (x, x.to_padded()):
        with pytest.raises(ValueError, match=r"Sample 0.*degree 1"):
            biplane(form, 3, degrees=1)


def test_leading_axes():
    bars = [torch.rand(2, 3, 4, 2).sort().values]
    assert torch.equal(biplane(bars, 3)[1, 2], biplane([bars[0][1, 2]], 3))


def test_refusals():
    with pytest.raises(ValueError, match="padding must be at least 1"):
        HilbertBitmap(pixel_columns=4, padding=0)
    with pytest.raises(TypeError, match="pixel_columns must be an integer"):
        HilbertBitmap(pixel_columns=4.0)
    with pytest.raises(MemoryError, match=r"96,000\.\d GB"):
        biplane([torch.zeros(3, 1, 2)], 10**6)
    with pytest.raises(ValueError, match="2 channels, but the weight has 1"):
        HilbertLinear(pixel_columns=3, degrees=2, range_intervals=RANGE)(
            random_diagrams(0, channels=2)
        )
    with pytest.raises(ValueError, match="need a weight of shape"):
        HilbertLinear(pixel_columns=3, degrees=2, weight=torch.zeros(3, 3))
    with pytest.raises(ValueError, match="must end in the weight's axes"):
        StripAffineFunctional(torch.zeros(3, 4), 0.0, 1.0)(torch.zeros(4, 3))
    with pytest.raises(ValueError, match="shape=\\(3, 2\\)"):
        Reshear(shape=(3, 2))(torch.zeros(2, 3))


@pytest.mark.parametrize("channels", [None, 3])
@pytest.mark.parametrize("outputs", [None, 1, 3])
def test_linear_is_the_functional_of_the_bitmap(channels, outputs):
    x = random_diagrams(0, channels=channels, weights="signed")
    settings = {"pixel_columns": 6, "padding": 2, "range_intervals": RANGE, "degrees": 3}
    linear = HilbertLinear(**settings, channels=channels, outputs=outputs, bias=0.5)
    torch.nn.init.normal_(linear.weight)
    affine = StripAffineFunctional(linear.weight, linear.bias, linear.pixel_area, channels=channels)
    values = linear(x), affine(HilbertBitmap(**settings)(x))
    assert values[0].shape == ((3,) if outputs is None else (3, outputs))
    assert_close(*values)
    sum(values).square().sum().backward()
    assert_close(linear.weight.grad, affine.weight.grad)
    assert_close(linear.energy(), affine.energy())


def test_functional_takes_any_leading_axes_and_keeps_float32():
    weight, bitmaps = torch.randn(3, 4), torch.randn(2, 5, 3, 4)
    layer = StripAffineFunctional(
        weight=weight, bias=torch.tensor(2, dtype=torch.float64), pixel_area=0.5
    )
    assert_close(layer(bitmaps), (weight * bitmaps).sum((2, 3)) / 2 + 2)
    assert_close(layer(bitmaps[0, 0]), layer(bitmaps)[0, 0])


def test_reshear():
    bitmap = torch.tensor([[1, 2], [3, 4], [5, 6]])
    zero = Reshear(shape=bitmap.shape, mode=ReshearMode.ZERO)(bitmap[None])
    assert zero.tolist() == [[[0, 0, 1, 2], [0, 3, 4, 0], [5, 6, 0, 0]]]
    replicated = Reshear(mode=ReshearMode.REPLICATE)(bitmap)
    assert replicated.tolist() == [[1, 1, 1, 2], [3, 3, 4, 4], [5, 6, 6, 6]]


def test_square_root_has_zero_gradient_at_zero():
    values = torch.tensor([0.0, 4.0, -4.0], requires_grad=True)
    roots = functional.sqrt(values)
    assert roots.tolist() == [0, 2, -2]
    assert torch.autograd.grad(roots.sum(), values)[0].tolist() == [0, 0.25, 0.25]
