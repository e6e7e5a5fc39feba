import math

import pytest
import torch
from hypothesis import given
from torch.testing import assert_close

from persunravel import Diagrams
from persunravel.nn import HilbertGram, HilbertKernel, Rescale
from tests.reference import diagrams, random_diagrams


def bars(*samples):
    return Diagrams.from_arrays([[sample] for sample in samples])


def test_a_sample_does_not_depend_on_its_batch():
    rescale = Rescale.fit(bars([(0, 2)], [(0, 4)]), range_intervals=(0, 1), margin=0.1)
    assert_close(rescale(bars([(0, 1)])).bars, torch.tensor([[0.1, 0.3]]))
    assert_close(rescale(bars([(0, 1)], [(0, 100)])).bars, torch.tensor([[0.1, 0.3], [0.1, 0.9]]))


def test_fitting_ignores_infinities_and_padding():
    assert Rescale.fit(bars([(0, 1), (1, math.inf), (-math.inf, 0.5), (9, 9)])).windows == [(0, 1)]


@pytest.mark.parametrize("bar", [(4, math.inf), (1e30, math.inf), (2, 2)])
def test_constant_data_gives_no_nan(bar):
    x = bars([bar])
    value = HilbertKernel()(Rescale.fit(x)(x)).item()
    assert value == pytest.approx(math.pi**2 / 16 if bar[0] < bar[1] else 0)


@given(diagrams(channels=2, weights="positive"))
def test_every_finite_bar_stays_visible_and_comes_back(x):
    rescale = Rescale.fit(x)
    mapped = rescale(x)
    real = x.bars.isfinite() & (x.bars[:, :1] < x.bars[:, 1:])
    assert ((mapped.bars[real] > 0.07) & (mapped.bars[real] < 1.5)).all()
    assert torch.equal(mapped.bars.isinf(), x.bars.isinf())
    for channel in range(2):
        own = real & (x.slots() // x.degrees % 2 == channel)[:, None]
        assert_close(rescale.inverse(mapped.bars[own], channel), x.bars[own])


def test_arctan():
    given = torch.tensor([[0.0, 2.0], [1.0, math.inf]], requires_grad=True)
    (mapped,) = Rescale.arctan(2)([given])
    assert_close(mapped, (given / 2).arctan())
    assert_close(torch.autograd.grad(mapped.sum(), given)[0], torch.tensor([[0.5, 0.25], [0.4, 0]]))
    assert_close(Rescale.arctan(2).inverse(mapped), given)
    with pytest.raises(ValueError, match=r"Sample 1.*\(-1, 1\).*Rescale.fit"):
        Rescale.arctan()(bars([(0, 1)], [(-1, 1)]))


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


def test_the_fitted_extremes_keep_their_gradient():
    given = torch.tensor([[0.0, 2.0]], requires_grad=True)
    (mapped,) = Rescale.fit([given], range_intervals=(0, 1), margin=0.25)([given])
    assert torch.autograd.grad(mapped.sum(), given)[0].tolist() == [[0.25, 0.25]]
