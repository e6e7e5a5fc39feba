import pytest
import torch

from persunravel import functional
from persunravel.functional import StripWaves


def test_two_classes_have_one_score():
    scores, labels = torch.randn(9), torch.arange(9) % 2
    margins = scores * (2 * labels - 1)
    softplus = torch.nn.functional.softplus
    torch.testing.assert_close(functional.logistic_loss(scores, labels), softplus(-margins))
    torch.testing.assert_close(functional.hinge_loss(scores, labels), (1 - margins).relu())


def test_the_hinge_adds_up_the_other_classes():
    scores, labels = torch.randn(9, 4), torch.arange(9) % 4
    expected = 4 * torch.nn.functional.multi_margin_loss(scores, labels, reduction="none")
    torch.testing.assert_close(functional.hinge_loss(scores, labels), expected)


def test_the_rounded_hinge_lies_just_below():
    scores, labels = torch.linspace(-2, 2, 101), torch.ones(101, dtype=torch.int64)
    gap = functional.hinge_loss(scores, labels) - functional.hinge_loss(
        scores, labels, rounding=0.5
    )
    assert gap.min() == 0
    assert gap.max() == pytest.approx(0.25)


@pytest.mark.parametrize("shape", [(9, 5), (3, 14, 8)])
def test_waves_diagonalise_the_penalty_inside_the_strip(shape):
    weight = torch.nn.functional.pad(torch.randn(shape, dtype=torch.float64), (1, 1, 1, 1))
    waves = StripWaves(weight)
    penalty = functional.strip_penalty(
        weight.requires_grad_(), energy=2, variational=3, pixel_area=0.1
    )
    (gradient,) = torch.autograd.grad(penalty, weight)
    torch.testing.assert_close(waves.solve(gradient / 2, 0.2, 3), weight)
    spectrum = waves.spectrum(gradient / 2)
    torch.testing.assert_close((spectrum.square() / (0.2 + 3 * waves.eigenvalues)).sum(), penalty)
