"""Where this library agrees with persunraveltorch, if that is installed."""

import pytest
import torch
from torch.testing import assert_close

from benchmarks import peers
from persunravel import nn

original = peers.original()
pytestmark = pytest.mark.skipif(original is None, reason="persunraveltorch is not installed")
ON = {"range_intervals": (0.0, 8.0)}


def test_the_kernels_agree():
    x, y = ([8 * torch.rand(n, 6, 2).sort().values for _ in range(3)] for n in (4, 5))
    assert_close(nn.HilbertGram(**ON)(x, y), original.HilbertGram(**ON)(x, y))


def test_the_bitmaps_of_point_clouds_agree_on_the_grid():
    x = [torch.randint(9, (4, 6, 2)).sort().values.float() for _ in range(3)]
    x[0][..., 0] = 0
    ours, theirs = (
        m.BiplaneFromIntervals(pixel_columns=8, padding=2, **ON)(x) for m in (nn, original)
    )
    assert_close(ours[:, 0, :, 8:], theirs[:, 0])
