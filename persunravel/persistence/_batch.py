"""Batches of clouds, matrices and images, ragged or not, checked before gudhi sees them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from persunravel.diagrams.packing import Sizes, as_tensor, starts_of
from persunravel.persistence._layer import Array


class Batch(NamedTuple):
    """Samples of any sizes, flattened one after another into `values`."""

    values: Tensor
    shapes: Sizes

    @staticmethod
    def of(samples: Any, axes: Sequence[str]) -> "Batch":
        """Flatten a tensor with a leading sample axis, or a list of samples with the named axes."""
        if isinstance(samples, Tensor | np.ndarray):
            if samples.ndim != len(axes) + 1:
                raise ValueError(
                    f"Expected a batch of shape (samples, {', '.join(axes)}), but got shape "
                    f"{tuple(samples.shape)}. For one sample, pass sample[None] or [sample]."
                )
            shapes = np.tile(np.array(samples.shape[1:]), (len(samples), 1))
            return Batch(real(samples).reshape(-1), shapes)
        parts = [real(sample) for sample in samples]
        parts = [part.reshape([0] * len(axes)) if part.shape == (0,) else part for part in parts]
        for i, part in enumerate(parts):
            if part.ndim != len(axes):
                raise ValueError(
                    f"Sample {i} must have shape ({', '.join(axes)}), but has shape "
                    f"{tuple(part.shape)}. For one sample, pass [sample]."
                )
        shapes = np.array([part.shape for part in parts], np.int64).reshape(-1, len(axes))
        flat = [part.reshape(-1) for part in [part for part in parts if part.numel()] or parts]
        return Batch(torch.cat(flat) if flat else torch.empty(0), shapes)

    @property
    def starts(self) -> Sizes:
        """Where each sample starts in `values`, and where the last ends."""
        return starts_of(self.shapes.prod(1))

    def arrays(self, *, infinite: bool = False) -> Sequence[Array] | Array:
        """The samples on the host. NaN raises, and so does ±∞ unless `infinite` allows it."""
        values, starts = on_host(self.values), self.starts
        if values.size and values.dtype.kind == "f":
            allowed = (lambda x: ~np.isnan(x)) if infinite else np.isfinite
            if not allowed(np.array([values.min(), values.max()])).all():
                first = int(allowed(values).argmin())
                sample = int(np.searchsorted(starts, first, side="right")) - 1
                place = np.unravel_index(first - starts[sample], self.shapes[sample])
                raise ValueError(
                    f"Sample {sample} holds {values[first]} at {list(map(int, place))}. Remove or "
                    "replace it. Samples of different sizes go in a list, with no padding."
                )
        if len(self.shapes) and (self.shapes == self.shapes[0]).all():
            return values.reshape(len(self.shapes), *self.shapes[0])
        parts = np.split(values, starts[1:])[:-1]
        return [part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def at(self, owners: Tensor, places: Tensor) -> Tensor:
        """The values at flat `places` (n, ...) within the samples `owners` (n,)."""
        starts = torch.from_numpy(self.starts).to(places.device)[owners]
        index = starts.reshape(-1, *[1] * (places.ndim - 1)) + places
        return self.values.index_select(0, index.flatten()).reshape(index.shape)


def real(array: Any) -> Tensor:
    """Return `array` as a tensor of real numbers."""
    tensor = as_tensor(array)
    if tensor.is_complex():
        raise TypeError(f"Values must be real, but got {tensor.dtype}.")
    return tensor


def on_host(tensor: Tensor) -> Array:
    """A detached array of the same values. Half precision, which NumPy may lack, is widened."""
    narrow = tensor.is_floating_point() and tensor.itemsize < 4
    return (tensor.float() if narrow else tensor).numpy(force=True)
