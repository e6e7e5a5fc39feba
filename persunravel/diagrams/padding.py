"""Between padded tensors, one for each degree, and one packed tensor."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from persunravel._runtime.arrays import as_float, as_list, as_tensor, is_array, with_one_type
from persunravel._runtime.checks import broadcast, check_count
from persunravel._runtime.devices import to_device
from persunravel._runtime.memory import check_memory
from persunravel._runtime.ragged import Sizes, ranges, starts_of
from persunravel.diagrams.checks import check_degrees


def join_degrees(padded: Sequence[Tensor]) -> tuple[Tensor, tuple[int, ...]]:
    """Join padded (..., k, 2) tensors, one a degree, into one (..., total, 2); also return each k."""
    if not isinstance(padded, list | tuple) and is_array(padded):
        raise TypeError(
            f"Expected Diagrams or a list with one (..., k, 2) tensor for each degree, but got one "
            f"array of shape {tuple(np.shape(padded))}. For degree 0 alone, wrap it in a list."
        )
    parts = [
        part if isinstance(part, Tensor) else _plain_bars(part, degree)
        for degree, part in enumerate(padded)
    ]
    check_degrees(len(parts))
    for degree, part in enumerate(parts):
        if part.shape == (0,):
            parts[degree] = part.new_empty(0, 2)
        elif part.ndim < 2 or part.shape[-1] != 2:
            raise ValueError(
                f"Degree {degree}: expected bars of shape (..., k, 2), with a birth and a death in "
                f"the last axis, but got shape {tuple(part.shape)}."
            )
    counts = tuple(part.shape[-2] for part in parts)
    leading = parts[0].shape[:-2]
    if any(part.shape[:-2] != leading for part in parts):
        leading = broadcast("The degrees", [part.shape[:-2] for part in parts])
        parts = [part.expand(*leading, -1, 2) for part in parts]
    parts = [part for part in parts if part.shape[-2]] or parts
    return as_float(torch.cat(with_one_type(parts), -2)), counts


def _plain_bars(part: Any, degree: int) -> Tensor:
    """An array, or lists of numbers. A list of arrays could be a degree or a sample, so it raises."""
    if is_array(part):
        return as_tensor(part, name=f"Degree {degree}")
    if isinstance(part, list | tuple) and not any(getattr(bar, "ndim", 0) > 1 for bar in part):
        with contextlib.suppress(ValueError):
            return as_tensor(part)
    raise TypeError(
        "Expected Diagrams or a list with one (..., k, 2) tensor for each degree, but the list holds "
        f"a {type(part).__name__} that is no such tensor. Pack samples with Diagrams.from_arrays, "
        "and join batches with Diagrams.cat."
    )


def pack_padded(
    padded: Sequence[Any], weights: Sequence[Any] | None, channels: int | None
) -> tuple[Tensor, Sizes, Tensor | None]:
    """Pack (..., k, 2) bars and (..., k) weights, one tensor a degree, without the padding."""
    joined, counts = join_degrees(padded)
    leading = joined.shape[:-2]
    shape = [math.prod(leading)]
    if channels is not None:
        if leading[-1:] != (check_count("channels", channels),):
            raise ValueError(
                f"With channels={channels} each degree must have shape (..., {channels}, k, 2), "
                f"but the leading axes are {tuple(leading)}."
            )
        shape = [math.prod(leading[:-1]), channels]
    bars = joined.reshape(-1, 2)
    real = np.flatnonzero((bars[:, 0] != bars[:, 1]).numpy(force=True))
    padded_starts = starts_of(np.tile(counts, math.prod(leading)))
    sizes = np.diff(real.searchsorted(padded_starts)).reshape(*shape, len(counts))
    rows = to_device(real, bars.device)
    packed_weights = None
    if weights is not None:
        parts = [as_tensor(part, name="weights") for part in as_list(weights)]
        parts = [to_device(part, bars.device) if part.is_cpu else part for part in parts]
        if [part.shape for part in parts] != [(*leading, k) for k in counts]:
            raise ValueError("weights must have one (..., k) tensor a degree, one weight a bar.")
        packed_weights = torch.cat(parts, -1).flatten().index_select(0, rows)
    return bars.index_select(0, rows), sizes, packed_weights


def pad(values: Tensor, sizes: Sizes) -> list[Tensor]:
    """Undo `pack_padded`, padding with zeros."""
    starts = starts_of(sizes)[:-1].reshape(sizes.shape)
    parts = []
    for degree in range(sizes.shape[-1]):
        counts = sizes[..., degree]
        longest = int(counts.max(initial=0))
        shape = (*counts.shape, longest, *values.shape[1:])
        check_memory(f"Degree {degree}, padded", shape, values.dtype, values.device)
        sources = to_device(ranges(starts[..., degree], counts), values.device)
        targets = to_device(ranges(np.arange(counts.size) * longest, counts), values.device)
        padded = values.new_zeros(counts.size * longest, *values.shape[1:])
        parts.append(padded.index_copy_(0, targets, values.index_select(0, sources)).view(shape))
    return parts
