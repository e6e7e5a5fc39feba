"""Batches of clouds, matrices and images, ragged or not, checked before an engine sees them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from persunravel._engines.pairs import Array
from persunravel._runtime.arrays import as_samples, on_host, with_one_type
from persunravel._runtime.devices import to_device
from persunravel._runtime.floats import FAR
from persunravel._runtime.ragged import Sizes, starts_of


class Batch(NamedTuple):
    """Samples of any sizes, flattened one after another into `values`."""

    values: Tensor
    shapes: Sizes

    @staticmethod
    def of(samples: Any, axes: Sequence[str]) -> "Batch":
        """Flatten a tensor with a leading sample axis, or a list of samples with the named axes."""
        samples = as_samples(samples)
        if isinstance(samples, Tensor):
            if samples.ndim != len(axes) + 1:
                raise ValueError(
                    f"Expected a batch of shape (samples, {', '.join(axes)}), but got shape "
                    f"{tuple(samples.shape)}. For one sample, pass [sample]."
                )
            shapes = np.full((len(samples), len(axes)), samples.shape[1:])
            return Batch(samples.reshape(-1), shapes)
        parts = [part.reshape([0] * len(axes)) if part.shape == (0,) else part for part in samples]
        for i, part in enumerate(parts):
            if part.ndim != len(axes):
                raise ValueError(
                    f"Sample {i} must have shape ({', '.join(axes)}), but has shape "
                    f"{tuple(part.shape)}. For one sample, pass [sample]."
                )
        shapes = np.array([part.shape for part in parts], np.int64).reshape(-1, len(axes))
        flat = [part.reshape(-1) for part in with_one_type(parts)]
        return Batch(torch.cat(flat) if flat else torch.empty(0), shapes)

    @property
    def starts(self) -> Sizes:
        """Where each sample starts in `values`, and where the last ends."""
        return starts_of(self.shapes.prod(1))

    def arrays(
        self, *, infinite: bool = False, channels: int | None = None
    ) -> Sequence[Array] | Array:
        """The samples on the host. NaN raises, and so does ±∞ unless `infinite` allows it.

        With `channels=`, errors count that many arrays to a sample.
        """
        values = on_host(self.values)
        if (first := first_invalid(values, infinite)) is not None:
            starts = self.starts
            item = int(np.searchsorted(starts, first, side="right")) - 1
            place = list(map(int, np.unravel_index(first - starts[item], self.shapes[item])))
            sample = f"{item // channels}, channel {item % channels}," if channels else item
            raise ValueError(
                f"Sample {sample} holds {values[first]} at {place}. Remove or replace it. "
                "Samples of different sizes go in a list, with no padding."
            )
        if len(self.shapes) and (self.shapes == self.shapes[0]).all():
            return values.reshape(len(self.shapes), *self.shapes[0])
        parts = np.split(values, self.starts[1:])[:-1]
        return [part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def rows(self, owners: Tensor, index: Tensor, width: int = 1) -> Tensor:
        """Read the samples `owners` (n,) as rows of `width` values, and pick rows `index` (n, ...).

        The result is (n, ..., width). An index of −1 picks the sample's first row.
        """
        starts = to_device(self.starts // width, index.device).index_select(0, owners)
        index = starts.reshape(-1, *[1] * (index.ndim - 1)) + index.clamp(min=0)
        if width == 1:  # Several times faster, above all in the backward pass.
            picked = self.values.gather(0, index.flatten())
        else:
            picked = self.values.reshape(-1, width).index_select(0, index.flatten())
        return picked.reshape(*index.shape, width)


def first_invalid(values: Array, infinite: bool) -> int | None:
    """The flat place of the first NaN or, unless `infinite` allows it, value that counts as ±∞."""
    if values.size == 0 or values.dtype.kind != "f":
        return None
    if infinite:
        return int(np.isnan(values).argmax()) if np.isnan(values.min()) else None
    if values.min() > -FAR and values.max() < FAR:
        return None
    return int((np.abs(values) < FAR).argmin())
