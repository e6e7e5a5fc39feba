"""Labelled samples, and their minibatches."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from lightning_utilities import apply_to_collection
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from persunravel._runtime.arrays import as_tensor
from persunravel._runtime.devices import widest
from persunravel.diagrams import Diagrams
from persunravel.functional._batch import as_diagrams
from persunravel.training._graphs import GraphBatch

#: What can be cut into minibatches. A list holds clouds.
Samples = Diagrams | Tensor | GraphBatch | list[Tensor]

#: Diagrams or bitmaps, and their class indices.
Split = tuple[Diagrams | Tensor, Tensor]


def class_indices(labels: Any, samples: int) -> Tensor:
    """Check that each of so many samples has one whole number as its label."""
    given = as_tensor(labels, name="The labels, which are class indices,")
    if given.shape != (samples,) or samples == 0:
        raise ValueError(
            f"Expected at least one sample, and a label for each, but got {samples} samples and "
            f"labels of shape {tuple(given.shape)}."
        )
    indices = given.long()
    if given.is_floating_point() and (odd := given != indices).any():
        first = int(odd.nonzero()[0])
        raise ValueError(
            f"Labels must be class indices, but that of sample {first} is {given[first].item()}."
        )
    return indices


def labelled(x: Any, labels: Any) -> Split:
    """Check that there are diagrams or bitmaps, with one class index each."""
    x = x if isinstance(x, Diagrams | Tensor) else as_diagrams(x)
    return x.detach(), class_indices(labels, len(x))


def as_served(data: Any) -> Samples:
    """Data in a form whose samples can be counted and picked."""
    if isinstance(data, GraphBatch):
        return data
    if isinstance(data, Diagrams | Tensor):
        return data.detach()
    if isinstance(data, np.ndarray):
        return as_tensor(data)
    if not isinstance(data, list | tuple):
        raise TypeError(
            "Without persistence= the data must be Diagrams, an array, a list of clouds or a "
            f"GraphBatch, but got a {type(data).__name__}."
        )
    parts = [as_tensor(part).detach() for part in data]
    if all(part.ndim == 2 for part in parts):  # Padded diagrams have an axis for the samples too.
        return parts
    return as_diagrams(parts)


def narrowed(data: Any, device: torch.device) -> Any:
    """A batch that can go to a device: in float32 where it has float64 and the device has not."""
    if widest(device) == torch.float64:
        return data

    def narrow(part: Diagrams | Tensor | GraphBatch) -> Diagrams | Tensor | GraphBatch:
        return part.to(torch.float32) if part.dtype == torch.float64 else part

    return apply_to_collection(data, (Diagrams, Tensor, GraphBatch), narrow)


class _Batches(DistributedSampler[Any]):
    """A process's share of the rows, in as many minibatches as every other process has.

    Its parent repeats rows to make the shares equal, which would change the objective.
    """

    def __init__(self, samples: int, size: int, ranks: int, rank: int, shuffle: bool) -> None:
        rows: Any = range(samples)
        super().__init__(rows, ranks, rank, shuffle)
        self.share = len(rows[rank::ranks])
        self.batches = math.ceil(samples // ranks / size)

    def __len__(self) -> int:
        return self.batches

    def __iter__(self) -> Iterator[Tensor]:
        # A generator, because a resumed run asks for the iterator before it sets the epoch.
        rows = torch.tensor([*super().__iter__()][: self.share])
        yield from rows.tensor_split(self.batches)


class _Rows(Dataset[tuple[Samples, Tensor]]):
    """Takes a whole minibatch in one indexing, which is far quicker than collating its samples."""

    def __init__(self, x: Samples, labels: Tensor) -> None:
        self.x = x
        self.labels = labels

    def __getitem__(self, rows: Tensor) -> tuple[Samples, Tensor]:
        if isinstance(self.x, list):
            return [self.x[row] for row in rows.tolist()], self.labels[rows]
        return self.x[rows], self.labels[rows]


def loader(
    x: Samples, labels: Tensor, size: int, ranks: int, rank: int, *, shuffle: bool
) -> DataLoader[Any]:
    """The minibatches of process `rank`, of at most about `size` samples."""
    batches = _Batches(len(labels), size, ranks, rank, shuffle)
    return DataLoader(_Rows(x, labels), batch_size=None, sampler=batches)
