"""The definitions, transcribed without the library, and random diagrams to try them on."""

import itertools
import math

import numpy as np
import torch
from hypothesis import strategies as st

from persunravel import Diagrams

RANGE = (-1.0, 3.0)


def _slots(x, sample, limits):
    """[channel][degree] -> births, deaths and weights, clamped, with no weight on padding."""
    weights, result = x.weights_or_ones().double(), []
    bars = x.bars.double()
    bars = torch.where(bars.isinf(), bars.detach().clamp(*limits), bars)
    for channel in range(x.channels or 1):
        first = (sample * (x.channels or 1) + channel) * x.degrees
        cuts = x.offsets[first : first + x.degrees + 1].tolist()
        parts = [(*bars[i:j].T, weights[i:j]) for i, j in itertools.pairwise(cuts)]
        result.append([(a, b, w * (a < b)) for a, b, w in parts])
    return result


def _plus(z):
    return torch.maximum(z, torch.zeros_like(z))


def _same(p, q, limits, partial):
    (a, b, w), (c, d, v) = (t[:, None] for t in p), q
    top = limits[1] + 0 * b if partial else torch.maximum(b, d)
    other = limits[1] - limits[0] + torch.minimum(a, c) - top
    return (w * v * _plus(torch.minimum(b, d) - torch.maximum(a, c)) * other).sum()


def _cross(p, q):
    (a, b, w), (c, d, v) = (t[:, None] for t in p), q
    return (w * v * _plus(torch.minimum(c, b) - a) * _plus(d - torch.maximum(b, c))).sum()


def gram(x, y, limits=RANGE, partial_info=False):
    """The Gram matrix in float64, with ordinary autograd."""
    out = torch.zeros(len(x), len(y), dtype=torch.float64, device=x.device)
    out = out + sum((z.bars[:0].sum() + z.weights_or_ones()[:0].sum()) for z in (x, y))
    columns = [_slots(y, j, limits) for j in range(len(y))]
    for i in range(len(x)):
        row = _slots(x, i, limits)
        for j, column in enumerate(columns):
            total = 0
            for p, q in zip(row, column, strict=True):
                for d in range(min(len(p), len(q))):
                    total = total + _same(p[d], q[d], limits, partial_info and d == len(p) - 1)
                total = total + sum(_cross(*pair) for pair in zip(p, q[1:], strict=False))
                total = total + sum(_cross(*pair) for pair in zip(q, p[1:], strict=False))
            out[i, j] += total
    return out


def biplane(x, size, padding=1, limits=RANGE):
    """(samples, channels, 2, 2, rows, columns) in float64, from squares, pictures and fragments."""
    edges = torch.linspace(*limits, size + 1, dtype=torch.float64)

    def cover(start, stop):
        start, stop = (
            torch.as_tensor(v, dtype=torch.float64).reshape(-1, 1) for v in (start, stop)
        )
        inside = torch.minimum(stop, edges[1:]) - torch.maximum(start, edges[:-1])
        return _plus(inside) / (edges[1] - edges[0])

    def square(degrees, invariant, q):
        total = torch.zeros(size, size, dtype=torch.float64)  # [t, s]
        if invariant == 0 and 0 <= q < len(degrees):
            a, b, w = degrees[q]
            total = total + (w[:, None] * cover(a, b)).T @ cover(limits[0], a)
        if 0 < q <= len(degrees):
            a, b, w = degrees[q - 1]
            t = cover(a, b) if invariant else cover(b, limits[1])
            part = (w[:, None] * t).T @ cover(a, b)
            total = total + (part.tril() - part.diag().diag() / 2 if invariant else part)
        return total.flip(0)

    def plane(degrees, invariant, p):
        rows = [torch.zeros(size + 2 * padding, dtype=torch.float64)]
        for f in range(len(degrees) // 2 + 2):
            q = 2 * f - 1 - p
            left = square(degrees, invariant, q + 1).flip(0, 1).T
            picture = torch.cat([left, square(degrees, invariant, q)], 1)
            picture = torch.nn.functional.pad(picture, (padding, padding))
            rows += [picture[r, size - 1 - r :][: size + 2 * padding] for r in range(size)]
        return torch.stack([*rows, rows[0]])

    planes = [
        plane(degrees, invariant, p)
        for sample in range(len(x))
        for degrees in _slots(x, sample, limits)
        for invariant in (0, 1)
        for p in (0, 1)
    ]
    shape = (len(x), x.channels or 1, 2, 2, size * (x.degrees // 2 + 2) + 2, size + 2 * padding)
    return (torch.stack(planes) if planes else x.bars.double() * x.weights_or_ones()[:, None]).view(
        shape
    )


def random_diagrams(
    seed,
    samples=3,
    degrees=2,
    channels=None,
    most=5,
    kind="smooth",
    weights=None,
    dtype=torch.float64,
    limits=RANGE,
):
    """`kind` is "smooth", "tied" (on a grid of 8 cells, with padding and infinities), "cloud" (equal
    births in degree 0) or "short"; `weights` is None, "positive" or "signed".
    """
    rng = np.random.default_rng(seed)
    shape = (samples, degrees) if channels is None else (samples, channels, degrees)
    sizes = rng.integers(0, most + 1, shape)
    bars = np.sort(rng.random((sizes.sum(), 2)), 1)
    if kind == "tied":
        bars = np.round(bars * 8) / 8
        bars[rng.random(len(bars)) < 0.1, 1] = math.inf
        bars[rng.random(len(bars)) < 0.05, 0] = -math.inf
    if kind == "cloud":
        bars[np.repeat(np.arange(sizes.size), sizes.ravel()) % degrees == 0, 0] = 0
    if kind == "short":
        bars[:, 1] = bars[:, 0] + (bars[:, 1] - bars[:, 0]) * 1e-3
    if weights is not None:
        weights = rng.uniform(-2 if weights == "signed" else 0, 2, len(bars))
    bars = torch.tensor(limits[0] + bars * (limits[1] - limits[0]), dtype=dtype)
    return Diagrams(bars, sizes, weights=weights)


def diagrams(**fixed):
    """A strategy for `random_diagrams`, with some arguments fixed to values or to strategies."""
    chosen = {
        "seed": st.integers(0, 10**6),
        "samples": st.integers(1, 3),
        "degrees": st.integers(1, 4),
        "kind": st.sampled_from(["smooth", "tied", "cloud", "short"]),
        "weights": st.sampled_from([None, "positive", "signed"]),
    }
    for name, value in fixed.items():
        chosen[name] = value if isinstance(value, st.SearchStrategy) else st.just(value)
    return st.builds(random_diagrams, **chosen)


def leaves(x):
    """The same diagrams on new leaves that need gradients, and those leaves."""
    bars, weights = (t.detach().clone().requires_grad_() for t in (x.bars, x.weights_or_ones()))
    return x.replace(bars=bars, weights=weights), [bars, weights]


def gradients(output, inputs):
    """The gradients of a fixed random combination of the output's entries."""
    seeded = torch.Generator().manual_seed(1)
    mix = torch.randn(output.shape, generator=seeded, dtype=torch.float64).to(output)
    return torch.autograd.grad((output * mix).sum(), inputs, materialize_grads=True)
