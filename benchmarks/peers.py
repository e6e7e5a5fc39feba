"""The other ways to compute the same things."""

import functools
import importlib.util
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from persunravel import Diagrams

#: For each degree, contiguous (samples, k) births and deaths.
Dense = list[tuple[Tensor, Tensor]]


def padded(x: Diagrams) -> list[Tensor]:
    """Padded float32 bars for a peer, which takes neither weights nor infinite deaths."""
    return [part.float().clamp(max=math.pi / 2) for part in x.to_padded(weights=True)[0]]


def dense(x: Diagrams, requires_grad: bool = False) -> Dense:
    """The input of `compiled_dense`."""
    return [
        tuple(part[..., end].clone().requires_grad_(requires_grad) for end in (0, 1))
        for part in padded(x)
    ]


def _dense_gram(x: Dense, y: Dense) -> Tensor:
    rows = [(a[:, None, :, None], b[:, None, :, None]) for a, b in x]
    columns = [(a[None, :, None], b[None, :, None]) for a, b in y]
    terms = [
        (b.minimum(d) - a.maximum(c)).relu() * (math.pi / 2 + a.minimum(c) - b.maximum(d))
        for (a, b), (c, d) in zip(rows, columns, strict=True)
    ]
    for lower, upper in ((rows, columns), (columns, rows)):
        terms += [
            (c.minimum(b) - a).relu() * (d - b.maximum(c)).relu()
            for (a, b), (c, d) in zip(lower, upper[1:], strict=False)
        ]
    return sum(term.sum((2, 3)) for term in terms)


def compiled_dense() -> Callable[[Dense, Dense], Tensor]:
    """The formula over all pairs of bars, compiled afresh for the shapes of its first call."""
    torch.compiler.reset()
    return torch.compile(_dense_gram, dynamic=False, fullgraph=True)


def _batched(iterable: Iterable[Any], n: int) -> Iterator[tuple[Any, ...]]:
    remaining = iter(iterable)
    return iter(lambda: tuple(itertools.islice(remaining, n)), ())


@functools.cache
def original() -> ModuleType | None:
    """`persunraveltorch.nn`, if it is installed. On Python 3.11 it lacks `itertools.batched`."""
    if importlib.util.find_spec("persunraveltorch") is None:
        print("persunraveltorch is not installed, so its rows are left out.")
        return None
    vars(itertools).setdefault("batched", _batched)
    return importlib.import_module("persunraveltorch.nn")


def original_gram(x: Sequence[Tensor], y: Sequence[Tensor]) -> Tensor:
    """The original's Gram matrix row by row, since it stores every pair of bars."""
    gram = original().HilbertGram(device=x[0].device)
    return torch.cat([gram([part[i] for part in x], y) for i in range(len(x[0]))])
