"""The other ways to compute the same things."""

import functools
import importlib.util
import itertools
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from persunravel import Diagrams

#: For each degree, contiguous (samples, k) births and deaths.
Dense = list[tuple[Tensor, Tensor]]

#: A peer's name, and its work.
Peer = tuple[str, Callable[[], object]]


def padded(x: Diagrams) -> list[Tensor]:
    """Padded float32 bars for a peer, which takes neither weights nor infinite deaths."""
    return [part.float().clamp(max=math.pi / 2) for part in x.to_padded(weights=True)[0]]


def triples(x: Diagrams) -> np.ndarray:
    """The input of giotto-tda: (samples, k, 3) births, deaths and degrees."""
    parts = [torch.nn.functional.pad(bars, (0, 1), value=d) for d, bars in enumerate(padded(x))]
    return torch.cat(parts, 1).double().numpy()


def dense(x: Diagrams, requires_grad: bool = False) -> Dense:
    """The input of `compiled_dense`."""
    return [
        tuple(part[..., end].clone().requires_grad_(requires_grad) for end in (0, 1))
        for part in padded(x)
    ]


def _dense_gram(x: Dense, y: Dense) -> Tensor:
    return _dense_kernel([(a[:, None], b[:, None]) for a, b in x], y)


def _dense_kernel(x: Dense, y: Dense) -> Tensor:
    rows = [(a[..., None], b[..., None]) for a, b in x]
    columns = [(a[:, None], b[:, None]) for a, b in y]
    terms = [
        (b.minimum(d) - a.maximum(c)).relu() * (math.pi / 2 + a.minimum(c) - b.maximum(d))
        for (a, b), (c, d) in zip(rows, columns, strict=True)
    ]
    for lower, upper in ((rows, columns), (columns, rows)):
        terms += [
            (c.minimum(b) - a).relu() * (d - b.maximum(c)).relu()
            for (a, b), (c, d) in zip(lower, upper[1:], strict=False)
        ]
    return sum(term.sum((-2, -1)) for term in terms)


def compiled_dense(paired: bool = False) -> Callable[[Dense, Dense], Tensor]:
    """The formula over all pairs of bars, compiled afresh for the shapes of its first call."""
    torch.compiler.reset()
    return torch.compile(_dense_kernel if paired else _dense_gram, dynamic=False, fullgraph=True)


def hilbert_triangles(x: Dense, weights: Sequence[Tensor], columns: int) -> list[Tensor]:
    """The Hilbert function as batched matrix products: a rectangle is a row times a column."""
    cells = torch.arange(columns)
    triangles = [0] * (len(x) + 1)
    for degree, (ends, weight) in enumerate(zip(x, weights, strict=True)):
        before_birth, before_death = (
            (end[..., None] * (columns / (math.pi / 2)) - cells).clamp(0, 1) for end in ends
        )
        alive = (before_death - before_birth) * weight[..., None]
        triangles[degree] = triangles[degree] + alive.mT @ before_birth
        triangles[degree + 1] = (1 - before_death).mT @ alive
    return triangles


def separable_images(x: Dense, size: int, bandwidth: float) -> list[Tensor]:
    """Persistence images as batched matrix products: a Gaussian is a row times a column."""
    grid = torch.linspace(0, math.pi / 2, size)

    def bumps(centres: Tensor) -> Tensor:
        # Beyond the limit, products would be subnormal numbers, which are many times slower.
        return (-0.5 * ((grid - centres[..., None]) / bandwidth).square()).clamp(min=-30).exp()

    return [(bumps(b - a) * (b - a)[..., None]).mT @ bumps(a) for a, b in x]


def eager_and_compiled(name: str, function: Callable[..., Any], *args: Any) -> Iterator[Peer]:
    """A function of torch as it stands, and under `torch.compile`."""
    yield name, functools.partial(function, *args)
    compiled = torch.compile(function, dynamic=False, fullgraph=True)
    yield f"{name}, compiled", functools.partial(compiled, *args)


def _batched(iterable: Iterable[Any], n: int) -> Iterator[tuple[Any, ...]]:
    remaining = iter(iterable)
    return iter(lambda: tuple(itertools.islice(remaining, n)), ())


@functools.cache
def optional(name: str) -> ModuleType | None:
    """A module, if its package is installed."""
    package = name.partition(".")[0]
    if importlib.util.find_spec(package) is None:
        print(f"{package} is not installed, so it is left out.", file=sys.stderr)
        return None
    return importlib.import_module(name)


def original() -> ModuleType | None:
    """`persunraveltorch.nn`, if it is installed. On Python 3.11 it lacks `itertools.batched`."""
    vars(itertools).setdefault("batched", _batched)
    return optional("persunraveltorch.nn")


def giotto(room: str) -> ModuleType | None:
    """A module of giotto-tda, which uses two names that NumPy and scikit-learn have changed."""
    if validation := optional("gtda.utils.validation"):
        from sklearn.utils import check_array

        vars(np).setdefault("product", np.prod)
        validation.check_array = lambda x, force_all_finite=True, **more: check_array(x, **more)
        return importlib.import_module(f"gtda.{room}")
    return None


def original_gram(x: Sequence[Tensor], y: Sequence[Tensor]) -> Tensor:
    """The original's Gram matrix row by row, since it stores every pair of bars."""
    gram = original().HilbertGram(device=x[0].device)
    return torch.cat([gram([part[i] for part in x], y) for i in range(len(x[0]))])
