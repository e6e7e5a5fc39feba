"""What all persistence layers share: gudhi finds the bars, and torch supplies their gradients."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from persunravel.diagrams import Diagrams
from persunravel.diagrams.checks import check_count, check_degrees
from persunravel.diagrams.packing import Sizes
from persunravel.persistence._workers import map_chunks

Array = NDArray[Any]

#: Homology has coefficients in Z/2, as in Ripser.
FIELD = 2


class Found(NamedTuple):
    """The bars of some samples, packed as in `Diagrams`, but in NumPy arrays."""

    bars: Array
    sizes: Sizes
    generators: Array | None = None

    @staticmethod
    def join(parts: Iterable["Found"]) -> "Found":
        bars, sizes, generators = zip(*parts, strict=True)
        paired = None if generators[0] is None else np.concatenate(generators)
        return Found(np.concatenate(bars), np.concatenate(sizes), paired)

    @staticmethod
    def of(by_degree: Sequence[Array], generators: Array | None = None) -> "Found":
        """One sample, from its bars in each degree."""
        sizes = np.array([len(bars) for bars in by_degree])
        return Found(np.concatenate(by_degree), sizes, generators)


class Configured(nn.Module):
    """A module that keeps each argument of its constructor under the same name, and shows them."""

    def extra_repr(self) -> str:
        names = inspect.signature(type(self)).parameters
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names if name in vars(self))


class Persistence(Configured):
    """A layer from a batch of raw data to `Diagrams`."""

    def __init__(self, max_degree: int, generators: bool, progress: bool) -> None:
        super().__init__()
        self.max_degree = check_degrees(check_count("max_degree", max_degree, 0) + 1) - 1
        self.generators = generators
        self.progress = progress

    def _diagrams(
        self,
        find: Callable[..., Found],
        items: Sequence[Any] | Array,
        seconds: Array,
        *,
        data: Tensor,
        measure: Callable[[Tensor, Tensor], Tensor],
        shape: tuple[int, ...] = (),
        labels: Tensor | None = None,
    ) -> Diagrams:
        """Find the bars of all `items`, and connect them to the tensor that they came from.

        Args:
            find: Takes a slice of `items`, `degrees=` and `paired=`. It must pickle.
            items: Detached copies of the data, one for each sample or channel.
            seconds: A rough time for each item.
            data: The bars get its device and float type, and pass their gradients to it.
            measure: Computes (n, 2) endpoints from each bar's item and its generators.
            shape: The channel axis, if there is one.
            labels: (items, k) names to report in place of the generators' own indices.
        """
        tracked = data.requires_grad and torch.is_grad_enabled()
        dtype = data.dtype if data.is_floating_point() else torch.get_default_dtype()
        degrees = self.max_degree + 1
        if len(items) == 0:
            nothing = torch.empty(0, 2, dtype=dtype, device=data.device)
            return Diagrams(nothing, np.zeros((0, *shape, degrees), np.int64))
        find = partial(find, degrees=degrees, paired=tracked or self.generators)
        work = partial(_narrowed, find, np.float64 if dtype == torch.float64 else np.float32)
        label = type(self).__name__ if self.progress else None
        found = Found.join(map_chunks(work, items, seconds, label))
        bars = torch.from_numpy(found.bars).to(data.device, dtype)
        sizes = found.sizes.reshape(-1, *shape, degrees)
        if found.generators is None:
            return Diagrams(bars, sizes)
        generators = torch.from_numpy(found.generators).to(data.device)
        counts = found.sizes.reshape(len(items), -1).sum(1)
        owners = torch.from_numpy(np.arange(len(items)).repeat(counts)).to(data.device)
        if tracked:  # The values stay gudhi's to the last bit.
            ends = measure(owners, generators)
            bars = torch.where(bars.isfinite(), bars + (ends - ends.detach()).to(dtype), bars)
        if labels is not None:
            named = labels.to(data.device)[owners[:, None, None], generators]
            generators = torch.where(generators < 0, generators, named)
        return Diagrams(bars, sizes, generators=generators if self.generators else None)


def _narrowed(find: Callable[[Any], Found], dtype: type, chunk: Any) -> Found:
    """Round a chunk's bars to the output's precision, and drop those left without length."""
    bars, sizes, generators = find(chunk)
    bars, sizes = bars.astype(dtype, copy=False), sizes.ravel()
    if (kept := bars[:, 0] < bars[:, 1]).all():
        return Found(bars, sizes, generators)
    sizes = np.bincount(np.arange(len(sizes)).repeat(sizes)[kept], minlength=len(sizes))
    return Found(bars[kept], sizes, None if generators is None else generators[kept])
