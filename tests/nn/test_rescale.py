import math
import warnings

import pytest
import torch
from hypothesis import given
from torch.testing import assert_close

from persunravel import Diagrams, functional
from persunravel.nn import HilbertBitmap, HilbertGram, HilbertKernel, Rescale
from tests.reference import diagrams, random_diagrams

pytestmark = pytest.mark.filterwarnings("ignore:Most of these bars")

MAPS = {
    "linear": Rescale(windows=[(0, 1)]),
    "arctan": Rescale.arctan(),
    "sigmoid": Rescale.sigmoid(),
    "learned": Rescale.sigmoid(learnable=True),
}
EACH_MAP = pytest.mark.parametrize("rescale", MAPS.values(), ids=MAPS)


def bars(*samples):
    return Diagrams.from_arrays([[sample] for sample in samples])


def test_a_sample_does_not_depend_on_its_batch():
    rescale = Rescale.fit(bars([(0, 2)], [(0, 4)]), range_intervals=(0, 1), margin=0.1)
    assert_close(rescale(bars([(0, 1)])).bars, torch.tensor([[0.1, 0.3]]))
    assert torch.equal(rescale(bars([(0, 1)], [(0, 100)]))[0].bars, rescale(bars([(0, 1)])).bars)


def test_fitting_ignores_infinities_padding_and_empty_samples():
    x = bars([], [(0, 1), (1, math.inf), (-math.inf, 0.5), (9, 9)], [(7, 7)], [])
    assert Rescale.fit(x).windows == functional.finite_windows(x) == [(0, 1)]
    assert Rescale.fit(bars([])).windows == [(0, 1)]


@pytest.mark.parametrize(("samples", "strays"), [(5, 1), (20, 3), (100, 3), (1000, 20)])
def test_stray_samples_do_not_stretch_the_window(samples, strays):
    usual = [[(0, 0.5 + i / samples / 2)] for i in range(samples - strays)]
    x = bars(*usual, *[[(-50, 100)]] * strays)
    assert Rescale.fit(x).windows == Rescale.fit(bars(*usual)).windows
    assert functional.finite_windows(x) == [(-50, 100)]


@pytest.mark.parametrize("count", [2, 4, 10, 200])
def test_a_longer_bar_of_the_training_set_is_farther_from_none(count):
    x = bars(*[[(0, death)] for death in torch.linspace(0.25, 1, count).tolist()])
    assert (HilbertKernel()(Rescale.fit(x)(x)).diff() > 0).all()


@EACH_MAP
def test_a_longer_bar_is_farther_from_none(rescale):
    x = bars(*[[(0, death)] for death in torch.linspace(0.05, 1, 20).tolist()])
    assert (HilbertKernel()(rescale(x)).diff() > 0).all()


@pytest.mark.parametrize("bar", [(4, math.inf), (1e30, math.inf), (2, 2)])
def test_constant_data_gives_no_nan(bar):
    x = bars([bar])
    value = HilbertKernel()(Rescale.fit(x)(x)).item()
    assert value == pytest.approx(math.pi**2 / 16 if bar[0] < bar[1] else 0)


@given(diagrams(channels=2, weights="positive"))
def test_every_finite_bar_comes_back_also_from_the_tails(x):
    real = x.bars.isfinite() & (x.bars[:, :1] < x.bars[:, 1:])
    for rescale in (Rescale.fit(x), Rescale(windows=[(0, 1), (1, 1.5)]), Rescale.sigmoid(2)):
        mapped = rescale(x)
        assert ((mapped.bars[real] > 0) & (mapped.bars[real] < math.pi / 2)).all()
        assert torch.equal(mapped.bars.isinf(), x.bars.isinf())
        for channel in range(2):
            own = real & (x.places().channel == channel)[:, None]
            assert_close(rescale.inverse(mapped.bars[own], channel), x.bars[own])


@EACH_MAP
def test_far_values_keep_their_order_and_gradient(rescale):
    given = torch.tensor([[0, 1], [2, 50], [60, 1000], [2000, 9000.0]], requires_grad=True)
    (mapped,) = rescale([given])
    assert (mapped.flatten().diff() > 0).all()
    assert (torch.autograd.grad(mapped.sum(), given)[0] > 0).all()


@EACH_MAP
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_no_bar_becomes_nothing(rescale, dtype):
    given = [(0, 1e-30), (1e30, 2e30), (1e30, math.inf), (0, math.inf)]
    x = bars(*[[bar] for bar in given]).to(dtype)
    assert (HilbertKernel()(rescale(x).to(torch.float64)) > 0).all()
    assert rescale(bars([(3, 3)])).lengths().item() == 0


@EACH_MAP
def test_gradcheck_across_the_ends_of_the_window(rescale):
    given = torch.tensor([[0.1, 1], [0.5, 3], [1, 40]], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda given: rescale([given])[0], given)


def test_wrong_units_warn_and_a_stray_bar_does_not():
    rescale = Rescale(windows=[(0, 1)])
    with pytest.warns(UserWarning, match="units"):
        rescale(bars([(0, 300), (0, 700), (0, math.inf)]))
    with warnings.catch_warnings(action="error"):
        rescale(bars([(0, 0.3), (0, 0.7), (0, 700), (99, 99), (99, 99)]))
        rescale(bars([(0, 0.3), (0, 0.7), (0, 700)]))


def test_arctan():
    given = torch.tensor([[0.0, 2.0], [1.0, math.inf]], requires_grad=True)
    (mapped,) = Rescale.arctan(2, margin=0)([given])
    assert_close(mapped.clamp(max=math.pi / 2), (given / 2).arctan())
    assert_close(torch.autograd.grad(mapped.sum(), given)[0], torch.tensor([[0.5, 0.25], [0.4, 0]]))
    assert_close(Rescale.arctan(2, margin=0).inverse(mapped), given)
    assert_close(functional.rescale_arctan([given], 2)[0], math.pi / 8 + mapped / 2)
    with pytest.raises(ValueError, match=r"Sample 1.*\(-1, 1\).*Rescale.fit.*Rescale.sigmoid"):
        Rescale.arctan()(bars([(0, 1)], [(-1, 1)]))


def test_sigmoid():
    mapped = functional.rescale_sigmoid(bars([(-3, 0), (3, math.inf)]), 3, range_intervals=(0, 8))
    assert_close(mapped.bars.float(), torch.tensor([[3, 4], [5, math.inf]]))


@pytest.mark.parametrize("make", [Rescale.arctan, Rescale.sigmoid])
def test_a_scale_can_be_learned_and_loaded(make):
    x, rescale = bars([(1, 2), (1, math.inf)]), make(1.0, learnable=True)
    optimizer = torch.optim.Adam(rescale.parameters(), lr=0.05)
    for _ in range(150):
        optimizer.zero_grad()
        (rescale(x).bars[0] - make(3.0)(x).bars[0]).square().sum().backward()
        optimizer.step()
    assert rescale.scale == pytest.approx(3, rel=0.02)
    loaded = Rescale()
    loaded.load_state_dict(rescale.state_dict())
    assert torch.equal(loaded(x).bars, rescale(x).bars)
    assert_close(loaded.inverse(loaded(x).bars), x.bars)
    with pytest.raises(TypeError, match="learnable=True"):
        make(torch.nn.Parameter(torch.tensor(1.0)))
    with pytest.raises(ValueError, match="Keep the Rescale itself"):
        Rescale.from_rescaling(rescale(x).rescaling)


def test_a_learned_scale_that_has_diverged_is_noticed():
    rescale = Rescale.sigmoid(learnable=True)
    torch.nn.init.constant_(rescale.log_scale, math.nan)
    with pytest.raises(ValueError, match="NaN"):
        HilbertBitmap(pixel_columns=4)(rescale(bars([(0, 1)])))


def test_padded_tensors_come_back_padded_with_gradients():
    x = random_diagrams(0, kind="tied")
    rescale, padded = Rescale.fit(x), [part.requires_grad_() for part in x.to_padded()]
    gram = HilbertGram()(rescale(iter(padded)))
    assert_close(gram, HilbertGram()(rescale(x)))
    assert all(grad.isfinite().all() for grad in torch.autograd.grad(gram.sum(), padded))


def test_refusals():
    x = random_diagrams(0)
    with pytest.raises(ValueError, match="same range"):
        HilbertGram(range_intervals=(0, 4))(Rescale.fit(x)(x))
    with pytest.raises(ValueError, match="2 channels, but Rescale was fitted on 1"):
        Rescale.fit(x)(random_diagrams(0, channels=2))
    with pytest.raises(ValueError, match="superlevel"):
        Rescale.fit(x)([torch.tensor([[9.0, 8.0]])])
    with pytest.raises(ValueError, match="no windows"):
        Rescale()(x)
    with pytest.raises(ValueError, match="margin"):
        Rescale.fit(x, margin=0.5)
    with pytest.raises(ValueError, match=r"Sample 1.*margin=0"):
        Rescale(windows=[(0, 1)], margin=0)(bars([(0, 1)], [(0, 2)]))


@pytest.mark.parametrize("name", ["fit", "arctan", "sigmoid"])
def test_an_instance_never_drops_its_settings(name):
    with pytest.raises(TypeError, match=f"Call Rescale.{name}"):
        getattr(Rescale(margin=0), name)(bars([(0, 1)]))


@pytest.mark.parametrize("margin", [0, 0.25])
def test_the_fitted_extremes_keep_their_gradient(margin):
    given = torch.tensor([[0.1, 0.7]], requires_grad=True)
    (mapped,) = Rescale.fit([given], range_intervals=(0, 0.6), margin=margin)([given])
    assert_close(torch.autograd.grad(mapped.sum(), given)[0], torch.full((1, 2), 1.0 - 2 * margin))


def test_rare_bars_set_the_window_if_nothing_else_varies():
    x = bars(*[[(0, math.inf)]] * 99, [(0, 0.001)])
    assert Rescale.fit(x).windows == [(0, 0.001)]


@given(diagrams(channels=2))
def test_the_values_are_the_same_with_and_without_gradients(x):
    """Without them most bars take a kernel, and with them all take the formula in torch."""
    maps = (Rescale.fit(x), Rescale(windows=[(0.2, 1), (1, 1.5)]), Rescale.sigmoid(2))
    for rescale in (*maps, Rescale.arctan(0.3)):
        for dtype in (torch.float32, torch.float64):
            plain = x.to(dtype)
            if rescale.kind == "arctan":
                plain = plain.select(bars=plain.bars[:, 0] >= 0)
            tracked = plain.replace(bars=plain.bars.clone().requires_grad_())
            assert torch.equal(rescale(plain).bars, rescale(tracked).bars)


@given(diagrams(channels=2))
def test_finite_windows_are_the_extremes_of_each_channel(x):
    real = x.bars.isfinite() & (x.bars[:, :1] < x.bars[:, 1:])
    for channel, window in enumerate(functional.finite_windows(x)):
        ends = x.bars[real & (x.places().channel == channel)[:, None]].unique().tolist()
        if len(ends) > 1:
            assert window == (ends[0], ends[-1])


def test_a_search_can_set_the_settings():
    assert Rescale.arctan().set_params(scale=3).rescaling == Rescale.arctan(3).rescaling
    assert Rescale.arctan().set_params(kind="sigmoid").rescaling == Rescale.sigmoid().rescaling
    assert Rescale.sigmoid(learnable=True).set_params(scale=2).log_scale.exp() == 2
    linear = Rescale(windows=[(0, 2)]).set_params(margin=0.1)
    assert linear.rescaling == Rescale(windows=[(0, 2)], margin=0.1).rescaling
    with pytest.raises(ValueError, match="has windows"):
        linear.set_params(scale=2)
