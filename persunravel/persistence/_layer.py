"""What all persistence layers share: an engine finds the bars, and torch supplies their gradients."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from persunravel._engines.pairs import NO_EXTENT, Array, Pairs
from persunravel._runtime import threads
from persunravel._runtime.arrays import float_type
from persunravel._runtime.batches import Cost, Items, map_chunks
from persunravel._runtime.checks import check_count
from persunravel._runtime.devices import to_device
from persunravel._runtime.floats import FAR
from persunravel._runtime.module import Step
from persunravel._runtime.ragged import Sizes, starts_of
from persunravel.diagrams import Diagrams
from persunravel.diagrams.checks import check_degrees
from persunravel.diagrams.layout import slot_shape

#: A function of each bar's item, (n,), and of its generators, (n, 2, g).
OfGenerators = Callable[[Tensor, Tensor], Tensor]

#: Bars and their extent, which the workers find while the bars are in their caches.
Measured = tuple[Pairs, tuple[float, float]]

#: The bytes of results from which several threads join them.
_WORTH_SHARING = 2**20


class Persistence(Step):
    """A layer from a batch of raw data to `Diagrams`."""

    def __init__(self, max_degree: int, generators: bool, progress: bool) -> None:
        super().__init__()
        self.max_degree = check_degrees(check_count("max_degree", max_degree, 0) + 1) - 1
        self.generators = generators
        self.progress = progress

    def _diagrams(
        self,
        find: Callable[..., Pairs],
        items: Items,
        cost: Cost,
        *,
        data: Tensor,
        measure: OfGenerators,
        rename: OfGenerators | None = None,
        channels: int | None = None,
        top_degree: float = 0,
    ) -> Diagrams:
        """Find the bars of all `items`, and connect them to the tensor that they came from.

        Args:
            find: Takes a slice of `items`, `degrees=`, `paired=` (whether generators are needed)
                and `dtype=` (the precision that is needed). It must pickle.
            items: The data on the host, one item for each sample or each channel.
            cost: What the items take.
            data: The bars get its device and float type, and pass their gradients to it.
            measure: Computes the (n, 2) endpoints again, in torch.
            rename: Gives the generators as the user is to see them.
            channels: The number of channels, if there are any.
            top_degree: The highest degree in which such data can have bars, which may be ∞.
        """
        degrees = self.max_degree + 1
        dtype = float_type(data)
        slots = slot_shape(channels, degrees)
        truncated = self.max_degree < top_degree
        if len(items) == 0:
            bars = data.reshape(-1)[:0].reshape(0, 2).to(dtype, copy=True)
            sizes = np.zeros((0, *slots), np.int64)
            return Diagrams._from_checked(bars, sizes, NO_EXTENT, None, truncated=truncated)

        tracked = data.requires_grad and torch.is_grad_enabled()
        find = partial(find, degrees=degrees, paired=tracked or self.generators)
        work = partial(_finished, find, np.float64 if dtype == torch.float64 else np.float32)
        label = type(self).__name__ if self.progress else None
        found, (low, high) = _joined(map_chunks(work, items, cost, label))

        bars = to_device(found.bars, data.device, dtype)
        generators = None
        if found.cells is not None:
            cells = to_device(found.cells, data.device)
            if tracked or rename is not None:
                owners = _owners(found.sizes, len(items), data.device)
            if tracked:
                ends = measure(owners, cells) if len(bars) else data.reshape(-1)[:0]
                bars = _WithGradientOf.apply(ends.to(dtype).reshape(-1, 2), bars)
            if self.generators:
                generators = cells if rename is None else rename(owners, cells)

        sizes = found.sizes.reshape(-1, *slots)
        if dtype.itemsize >= 4 and max(-low, high) < FAR:
            return Diagrams._from_checked(bars, sizes, (low, high), generators, truncated=truncated)
        # Half precision has moved the endpoints, or some of them count as infinite.
        diagrams = Diagrams(bars, sizes, generators=generators)
        diagrams._truncated = truncated
        return diagrams


class _WithGradientOf(torch.autograd.Function):
    """The engine's bars, whose finite endpoints pass their gradients to those that torch computed.

    So the values do not depend on whether autograd is on.
    """

    @staticmethod
    def forward(ctx: Any, ends: Tensor, bars: Tensor) -> Tensor:
        ctx.save_for_backward(bars.abs() == math.inf)
        return bars.detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (infinite,) = ctx.saved_tensors
        return gradient.masked_fill(infinite, 0), None


def _owners(sizes: Sizes, items: int, device: torch.device) -> Tensor:
    """The item of each bar."""
    counts = sizes.reshape(items, -1).sum(1)
    return to_device(np.arange(items).repeat(counts), device)


def _finished(find: Callable[..., Pairs], dtype: type, chunk: Items) -> Measured:
    found = find(chunk, dtype=dtype).rounded(dtype)
    return found, found.extent()


def _joined(parts: list[Measured]) -> Measured:
    """The result is a copy even of one part, which may be a view of an engine's far larger room."""
    lows, highs = zip(*(extent for _, extent in parts), strict=True)
    bars, sizes, cells = zip(*(found for found, _ in parts), strict=True)
    all_cells = None if cells[0] is None else _concatenated(cells)
    return Pairs(_concatenated(bars), np.concatenate(sizes), all_cells), (min(lows), max(highs))


def _concatenated(parts: Sequence[Array]) -> Array:
    """Copy on all threads: on one, this would take a fifth of the time that two need for noise."""
    if len(parts) == 1 or sum(part.nbytes for part in parts) < _WORTH_SHARING:
        return np.concatenate(parts)
    starts = starts_of(np.array([len(part) for part in parts]))
    whole = np.empty((starts[-1], *parts[0].shape[1:]), np.result_type(*{p.dtype for p in parts}))
    threads.run(lambda i: np.copyto(whole[starts[i] : starts[i + 1]], parts[i]), range(len(parts)))
    return whole
