import pytest
import torch
from sklearn.metrics import pairwise

from persunravel import Diagrams
from persunravel.nn import HilbertGram
from persunravel.rkhs import Kernel, Whitening, bitmap_vectors
from persunravel.rkhs._kernel import KINDS
from tests.labelled import rings


def on_grid(samples, seed):
    """Diagrams in two channels whose bitmaps at 8 columns are exact."""
    x = rings(samples, 3, seed=seed, channels=2, spread=0.2)[0]
    return x.replace(bars=(x.bars * 16 / torch.pi).round() * torch.pi / 16)


def test_kernels_of_vectors_are_those_of_scikit_learn():
    x, y = 5 + 3 * torch.randn(2, 7, 4, dtype=torch.float64)
    a, b = ((side - x.mean(0)) / x.var(0, correction=0).sum().sqrt() for side in (x, y))
    expected = {
        "linear": pairwise.linear_kernel(a, b),
        "normalised": pairwise.cosine_similarity(x, y),
        "polynomial": pairwise.polynomial_kernel(a, b, gamma=0.7),
        "rbf": pairwise.rbf_kernel(a, b, gamma=0.35),
        "laplace": (-0.7 * torch.cdist(a, b) / 2**0.5).exp(),
        "sigmoid": pairwise.sigmoid_kernel(a, b, gamma=0.7, coef0=0),
    }
    for kind in KINDS:
        torch.testing.assert_close(
            Kernel(kind, gamma=0.7).fit(x)(x, y), torch.as_tensor(expected[kind])
        )


@pytest.mark.parametrize("kind", KINDS)
def test_exact_and_bitmap_kernels_agree_on_the_grid(kind):
    x, y = on_grid(6, 0), on_grid(6, 1)
    u, v = (bitmap_vectors(side, pixel_columns=8) for side in (x, y))
    exact, smooth = Kernel(kind).fit(x), Kernel(kind).fit(u)
    torch.testing.assert_close(exact(x, y), smooth(u, v))
    torch.testing.assert_close(exact(x), smooth(u))
    torch.testing.assert_close(exact.paired(x, y), exact(x, y).diagonal())
    torch.testing.assert_close(exact.paired(x), smooth.paired(u))
    assert kind == "sigmoid" or torch.linalg.eigvalsh(exact(x)).min() > -1e-9


@pytest.mark.parametrize("kind", KINDS)
def test_empty_and_equal_diagrams_give_finite_values_and_gradients(kind):
    bars = torch.tensor([[0.2, 0.9]] * 2, requires_grad=True)
    x = Diagrams(bars, [[1], [1], [0]])
    gram = Kernel(kind).fit(x[:2])(x)
    gram.sum().backward()
    assert gram.isfinite().all()
    assert bars.grad.isfinite().all()
    assert kind != "normalised" or not gram[2].any()


def test_vectors_hold_the_whole_bitmap_in_their_stated_size():
    x = on_grid(5, 0)
    vectors = bitmap_vectors(x, pixel_columns=8)
    assert vectors.shape == (5, 2 * 3 * 8 * 9 // 2)
    torch.testing.assert_close(vectors @ vectors.T, HilbertGram()(x))


def test_whitening_levels_the_leading_axes_and_leaves_the_rest():
    x = torch.randn(300, 40, dtype=torch.float64) * 0.5 ** torch.arange(40)
    before, after = (torch.linalg.svdvals(v - v.mean(0)) for v in (x, Whitening.fit(x, 4)(x)))
    torch.testing.assert_close(after, before.clamp(max=before[4]))
    assert torch.equal(Whitening.fit(torch.ones(5, 3), 2)(x[:, :3]), x[:, :3])


def test_bad_settings_are_named():
    with pytest.raises(ValueError, match="must be one of"):
        Kernel("gaussian")
    with pytest.raises(ValueError, match="gamma must be positive"):
        Kernel(gamma=0)
    with pytest.raises(TypeError, match="Both sides"):
        Kernel()(on_grid(3, 0), torch.ones(3, 2))
