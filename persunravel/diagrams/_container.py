"""`Diagrams`: a packed, ragged batch of persistence diagrams, and its operations."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from persunravel._runtime.arrays import as_tensor
from persunravel._runtime.checks import check_count
from persunravel._runtime.devices import to_device
from persunravel._runtime.ragged import Sizes, ranges, runs_of
from persunravel._runtime.torch_internals import default_collate_fn_map
from persunravel.diagrams._conversions import Conversions
from persunravel.diagrams._record import Gaps, Seal
from persunravel.diagrams.checks import check_indices
from persunravel.diagrams.layout import Layout, Places, with_degrees
from persunravel.diagrams.rescaling import Rescaling


class Diagrams(Conversions):
    """A batch of persistence diagrams, packed without padding.

    The bars lie in one tensor, ordered by sample, then channel, then degree. Every operation
    returns a new batch and keeps gradients. Indexing keeps the sample axis, and a `DataLoader`
    collates with `cat`. Most batches come from a persistence layer or a `from_*` constructor.

    Args:
        bars: (n, 2) births and deaths. A death may be +∞ and a birth −∞.
        sizes: The number of bars in each (sample, degree) or (sample, channel, degree).
        weights: (n,) real weights, 1 by default.
        generators: (n, 2, g) indices of the data behind each birth and death, padded with −1.
        superlevel: Negate the values, for a filtration that runs downwards.

    Example:
        >>> x = Diagrams.from_arrays([[[(0, 1), (0, 2)], [(1, 3)]], [[(0, 4)]]])
        >>> x
        Diagrams(samples=2, degrees=2, bars=4, dtype=torch.float32)
        >>> x.merge(2).weights
        tensor([0.5000, 0.5000, 0.5000, 0.5000])
    """

    def __iter__(self) -> Iterator[Diagrams]:
        # For `self.log`, Lightning walks through all iterables in a batch until it meets a tensor,
        # whose length is the batch size. A sample is again a batch, so that walk would never end.
        # Neither package of Lightning has a hook for this, so the walk alone is shown a tensor.
        if sys._getframe(1).f_code.co_name == "_extract_batch_size":
            return iter([torch.empty(len(self), 0)])  # type: ignore[list-item]
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> Diagrams:
        if isinstance(index, tuple) and index[1:] == (Ellipsis,):  # As scikit-learn indexes.
            index = index[0]
        if isinstance(index, tuple):
            raise IndexError(
                f"Diagrams take one index, for the samples, but got {len(index)}. "
                "For a channel or a degree, use select."
            )
        if isinstance(index, Tensor):
            index = index.numpy(force=True)
        sizes = self._layout.sizes[index].reshape(-1, *self._layout.slot_shape[1:])
        return self._take(ranges(self._slot_starts()[index], sizes), sizes)

    def __getitems__(self, indices: Sequence[int]) -> Diagrams:
        """A `DataLoader` takes its batch in one step, and not sample by sample."""
        return self[np.asarray(indices, np.int64)]

    def select(
        self,
        *,
        bars: Any = None,
        degree: int | Sequence[int] | None = None,
        channel: int | Sequence[int] | None = None,
    ) -> Diagrams:
        """Keep some of the bars, with their weights and generators. All samples stay.

        Args:
            bars: An (n,) mask of the bars to keep. Reading it waits for its device.
            degree: One degree to keep, or several. The others stay as empty degrees.
            channel: One channel, which gives a batch without channels, or a list of them.

        Example:
            >>> x = Diagrams.from_arrays([[[(0, 1), (0, 5)], [(1, 4)]]])
            >>> x.select(bars=x.lengths() > 2).sizes, x.select(degree=1).sizes
            (array([[1, 1]]), array([[0, 1]]))
        """
        x = self if bars is None else self._masked(as_tensor(bars))
        if degree is None and channel is None:
            return x
        by_channel = (len(x), x.channel_count, x.degrees)
        starts = x._slot_starts().reshape(by_channel)
        sizes = x.sizes.reshape(by_channel)
        if degree is not None:
            sizes = sizes * np.isin(range(x.degrees), check_indices("degree", degree, x.degrees))
        channels = list(range(x.channel_count))
        declares_channels = x.channels is not None
        if channel is not None:
            channels = check_indices("channel", channel, x.channel_count)
            declares_channels = np.ndim(channel) > 0
        sizes = sizes[:, channels]
        rows = ranges(starts[:, channels], sizes)
        selected = x._take(rows, sizes if declares_channels else sizes[:, 0])
        selected._rescaling = x.rescaling.of_channels(channels)
        selected._uncomputed = tuple(
            (new, gap)
            for new, kept in enumerate(channels)
            for old, gap in x._uncomputed
            if old == kept
        )
        return selected

    def lengths(self) -> Tensor:
        """Return each bar's death less its birth, (n,). It is ∞ for a bar that never dies."""
        births, deaths = self._current()._bars.unbind(1)
        return torch.where(births == deaths, 0, deaths - births)

    def slots(self) -> Tensor:
        """Return each bar's place in the flattened `sizes`, (n,)."""
        self._check_shapes()
        return runs_of(self._layout.offsets, self.bar_count)

    def places(self) -> Places:
        """Return each bar's `sample`, `channel` and `degree`, as three (n,) tensors."""
        self._check_shapes()
        return self._layout.places(self.bar_count)

    def sum_by_slot(self, values: Tensor) -> Tensor:
        """Add up (n, ...) values, one for each bar, into (samples, [channels,] degrees, ...).

        Example:
            >>> x = Diagrams.from_arrays([[[(0, 1), (0, 5)], [(1, 4)]]])
            >>> x.sum_by_slot(x.lengths())  # The total persistence of each degree.
            tensor([[6., 3.]])
        """
        if values.shape[:1] != (self.bar_count,):
            raise ValueError(
                f"values must have a row for each of the {self.bar_count} bars, but has shape "
                f"{tuple(values.shape)}."
            )
        if values.dtype == torch.bool:
            values = values.long()
        sums = values.new_zeros(len(self) * self._layout.slots_per_sample, *values.shape[1:])
        sums = sums.index_add(0, self.slots(), values)
        return sums.view(self._layout.slot_shape + values.shape[1:])

    @staticmethod
    def cat(batches: Sequence[Diagrams]) -> Diagrams:
        """Concatenate batches along the sample axis, with the most degrees that any has."""
        batches = list(batches)  # As a `collate_fn`, it is given one batch, whose samples it joins.
        if len(batches) == 0:
            raise ValueError("cat needs at least one batch, but got none.")
        if len(channels := {batch.channels for batch in batches}) > 1:
            raise ValueError(f"Batches must agree in channels to be joined, but have {channels}.")
        rescaling = common_rescaling(batches)
        degrees = max(batch.degrees for batch in batches)
        sizes = np.concatenate([batch.with_degrees(degrees)._layout.sizes for batch in batches])
        joined = _stack(batches, sizes, rescaling)
        joined._uncomputed = tuple(sorted({gap for batch in batches for gap in batch._uncomputed}))
        if joined._uncomputed:
            check_channels_computed(joined, filled_degrees(joined))
        return joined

    @staticmethod
    def join_channels(*batches: Diagrams) -> Diagrams:
        """Put several filtrations of the same samples side by side, as the channels of one batch.

        A batch that declares no channels has one. The degrees that a batch lacks stay empty in
        its channels. If they were left uncomputed, the result raises when it meets diagrams, or a
        fitted `Rescale`, with bars there. The cost is O(bars).

        Example:
            >>> x = Diagrams.from_arrays([[[(0, 1)]], [[(0, 2)], [(1, 3)]]])
            >>> Diagrams.join_channels(x, Diagrams.join_channels(x, x)).channels
            3
        """
        if len(lengths := {len(batch) for batch in batches}) != 1:
            raise ValueError(
                f"The batches must hold the same samples, but their lengths are {lengths}."
            )
        rescaling = Rescaling.side_by_side([batch.rescaling for batch in batches])
        degrees = max(batch.degrees for batch in batches)
        parts = [
            with_degrees(batch.sizes, degrees).reshape(len(batch), batch.channel_count, degrees)
            for batch in batches
        ]
        # First each channel becomes a sample of its own, and then each sample gathers its channels.
        apart = _stack(batches, np.vstack([part.reshape(-1, degrees) for part in parts]), rescaling)
        cuts = np.cumsum([part.size for part in parts])[:-1]
        starts = np.split(apart._slot_starts().ravel(), cuts)
        starts = [own.reshape(part.shape) for own, part in zip(starts, parts, strict=True)]
        sizes = np.hstack(parts)
        joined = apart._take(ranges(np.hstack(starts), sizes), sizes)
        joined._uncomputed = _gaps_side_by_side(batches, degrees)
        return joined

    def merge(self, group_size: int) -> Diagrams:
        """Average every `group_size` consecutive samples: pool their bars, and divide the weights."""
        if len(self) % check_count("group_size", group_size):
            raise ValueError(
                f"group_size must divide the {len(self)} samples, but is {group_size}."
            )
        groups = (-1, group_size, self._layout.slots_per_sample)
        sizes = self._layout.sizes.reshape(groups).swapaxes(1, 2)
        starts = self._slot_starts().reshape(groups).swapaxes(1, 2)
        pooled_sizes = sizes.sum(2).reshape(-1, *self._layout.slot_shape[1:])
        merged = self._take(ranges(starts, sizes), pooled_sizes)
        merged._weights = _weights_or_ones(merged) / group_size
        return merged

    def with_degrees(self, degrees: int) -> Diagrams:
        """Add or drop empty degrees at the top. Bars above the last degree raise.

        So does adding degrees that a persistence layer left uncomputed.
        """
        if degrees == self.degrees:
            return self
        sizes = with_degrees(self._layout.sizes, degrees)
        check_computed(self, degrees)
        return self._derive(self._bars, self._weights, Layout.of(sizes, self.device))

    def replace(self, *, bars: Tensor | None = None, weights: Tensor | None = None) -> Diagrams:
        """Return the same layout with other bars or weights, such as parameters to optimise.

        The layer that gets the result checks the new values, so this call works under
        `torch.compile` and `torch.func`.

        Args:
            bars: (n, 2) endpoints. The lesser of a row's two is its birth, so a bar that an
                optimiser pushes across the diagonal is reflected there, and keeps its gradient.
            weights: (n,) weights.
        """
        # The result shares tensors with the caller and with this batch, so the setters unseal both.
        replaced = self._derive(self._bars, self._weights)
        if bars is not None:
            replaced._set_bars(bars)
            replaced._unordered = True
        if weights is not None:
            replaced._set_weights(weights)
        return replaced

    def to(self, *args: Any, **kwargs: Any) -> Diagrams:
        """Move to another device or float type, with the arguments of `torch.Tensor.to`."""
        bars = self._bars.to(*args, **kwargs)
        if not bars.is_floating_point():
            raise TypeError(f"Diagrams need a floating-point dtype, but got {bars.dtype}.")
        weights = None if self._weights is None else self._weights.to(*args, **kwargs)
        moved = self._derive(bars, weights, self._layout.to(bars.device))
        if self._generators is not None:
            moved._generators = self._generators.to(bars.device)
        if bars.dtype != self.dtype or bars.device != self.device:
            # A copy has a seal of its own. In half precision a weight may have overflowed.
            moved._seal = Seal(self._seal.extent if bars.itemsize >= 4 else None)
        return moved

    def detach(self) -> Diagrams:
        """Return the same batch, cut off from autograd."""
        weights = None if self._weights is None else self._weights.detach()
        return self._derive(self._bars.detach(), weights)

    def pin_memory(self) -> Diagrams:
        """Return the batch in page-locked memory, as `DataLoader(pin_memory=True)` asks."""
        weights = None if self._weights is None else self._weights.pin_memory()
        return self._derive(self._bars.pin_memory(), weights)

    def _slot_starts(self) -> Sizes:
        """Each slot's first row, in the shape of `sizes`."""
        return self._layout.starts[:-1].reshape(self._layout.slot_shape)

    def _masked(self, mask: Tensor) -> Diagrams:
        if mask.dtype != torch.bool or mask.shape != (self.bar_count,):
            raise ValueError(
                f"bars must be a mask with one bool for each of the {self.bar_count} bars, such as "
                f"x.lengths() > 0.1, but got {mask.dtype} of shape {tuple(mask.shape)}."
            )
        return self._rows(np.flatnonzero(mask.numpy(force=True)))

    def _rows(self, rows: Sizes) -> Diagrams:
        """A copy of some rows, which must ascend, each in the slot that it has here."""
        sizes = np.diff(rows.searchsorted(self._layout.starts))
        return self._take(rows, sizes.reshape(self._layout.slot_shape))

    def _take(self, rows: Sizes, sizes: Sizes) -> Diagrams:
        """A copy of some rows, in a new layout."""
        x = self._current()
        index = to_device(rows, x.device)
        weights = None if x._weights is None else x._weights.index_select(0, index)
        taken = x._derive(x._bars.index_select(0, index), weights, Layout.of(sizes, x.device))
        taken._seal = Seal(x._seal.extent)
        if x._generators is not None:
            taken._generators = x._generators.index_select(0, index)
        return taken


def common_rescaling(batches: Sequence[Diagrams]) -> Rescaling:
    """The map that made all the batches. One without bars, or without a record, fits every map."""
    known = [batch for batch in batches if batch.bar_count > 0 and not batch.rescaling.is_blank]
    rescaling = (known or batches)[0].rescaling
    for batch in known[1:]:
        if not rescaling.agrees_with(batch.rescaling):
            raise ValueError(
                f"Some of these diagrams are {rescaling}, and others are {batch.rescaling}. "
                "Pass them all through the same Rescale."
            )
    return rescaling


def check_computed(x: Diagrams, degrees: int) -> None:
    """Raise if some of the first `degrees` degrees would count as empty, though nobody looked."""
    if x.truncated and x.degrees < degrees:
        raise ValueError(
            f"These diagrams were computed with max_degree={x.degrees - 1}, but degrees up to "
            f"{degrees - 1} are needed here. Compute them with max_degree={degrees - 1}."
        )


def filled_degrees(x: Diagrams) -> list[int]:
    """For each channel, the number of degrees up to the highest in which some sample has a bar."""
    is_filled = x.sizes.reshape(len(x), x.channel_count, x.degrees).any(0)
    counts: list[int] = (is_filled * np.arange(1, x.degrees + 1)).max(1).tolist()
    return counts


def check_channels_computed(x: Diagrams, needed: Sequence[int]) -> None:
    """Raise if a channel was computed in fewer degrees than it needs, though others have them."""
    for channel, degree in x._uncomputed:
        if degree < needed[channel]:
            raise ValueError(
                f"Channel {channel} of these diagrams was computed with max_degree={degree - 1}, "
                f"but degrees up to {needed[channel] - 1} are needed in it here. Compute it with "
                "the same max_degree everywhere."
            )


def _gaps_side_by_side(batches: Sequence[Diagrams], degrees: int) -> Gaps:
    """What is uncomputed once the batches are the channels of one that has so many degrees."""
    gaps = []
    first = 0
    for batch in batches:
        gaps += [(first + channel, degree) for channel, degree in batch._uncomputed]
        channels = range(first, first + batch.channel_count)
        if batch.truncated:
            gaps += itertools.product(channels, range(batch.degrees, degrees))
        first = channels.stop
    return tuple(sorted(gaps))


def _weights_or_ones(x: Diagrams) -> Tensor:
    """As the method, for a caller that copies the result, so that the seal can stay."""
    return torch.ones_like(x._bars[:, 0]) if x._weights is None else x._weights


def _stack(batches: Sequence[Diagrams], sizes: Sizes, rescaling: Rescaling) -> Diagrams:
    """The bars of all the batches, one after the other, in a new layout."""
    batches = [batch._current() for batch in batches]
    bars = torch.cat([batch._bars for batch in batches])
    joined = Diagrams._wrap(bars, Layout.of(sizes, bars.device))
    if any(batch.weighted for batch in batches):
        joined._weights = torch.cat([_weights_or_ones(batch) for batch in batches])
    joined._generators = _join_generators([(b.bar_count, b.generators) for b in batches])
    joined._rescaling = rescaling
    joined._truncated = any(batch.truncated for batch in batches)
    extents = [extent for batch in batches if (extent := batch._seal.extent) is not None]
    if len(extents) == len(batches):
        lows, highs = zip(*extents, strict=True)
        joined._seal = Seal((min(lows), max(highs)))
    return joined


def _collate(samples: Diagrams | Sequence[Diagrams], **_: object) -> Diagrams:
    return samples if isinstance(samples, Diagrams) else Diagrams.cat(samples)


default_collate_fn_map[Diagrams] = _collate


def _join_generators(parts: Sequence[tuple[int, Tensor | None]]) -> Tensor | None:
    """Concatenate the generators of so many bars each, with −1 for what a part lacks."""
    if not (known := [generators for _, generators in parts if generators is not None]):
        return None
    counts = [count for count, _ in parts]
    joined = known[0].new_full((sum(counts), 2, max(g.shape[2] for g in known)), -1)
    for rows, (_, generators) in zip(joined.split(counts), parts, strict=True):
        if generators is not None:
            rows[..., : generators.shape[2]] = generators
    return joined
