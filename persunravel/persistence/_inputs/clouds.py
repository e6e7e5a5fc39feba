"""Batches of point clouds, and of subsamples that remember where their points came from."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from scipy.sparse import issparse
from torch import Tensor

from persunravel._engines.packed import Packed
from persunravel._runtime.arrays import as_float, as_tensor, is_array, on_host
from persunravel._runtime.ragged import starts_of
from persunravel.persistence._inputs.batch import Batch, first_invalid


class Subsamples(NamedTuple):
    """Subsamples of clouds. A persistence layer takes each as a sample, cloud after cloud.

    Attributes:
        points: (..., count, size, dimension) coordinates.
        indices: (..., count, size) rows of the parent cloud. Generators are reported as these.
    """

    points: Tensor
    indices: Tensor


class Clouds:
    """A tensor of clouds, a list of clouds or `Subsamples`, all of one dimension."""

    def __init__(self, clouds: Any) -> None:
        self._parent_rows = None
        if any(map(issparse, clouds if isinstance(clouds, list | tuple) else [clouds])):
            raise TypeError(
                "Got a sparse matrix where a cloud was expected. If it holds distances, use "
                "RipsPersistence(precomputed=True). If its rows are points, pass its .toarray()."
            )
        if isinstance(clouds, Subsamples):
            self._parent_rows = clouds.indices.cpu().reshape(-1, *clouds.indices.shape[-2:])
            clouds = clouds.points.flatten(0, -3)
        self.batch = Batch.of(clouds, ("points", "dimension"))
        self.device = self.batch.values.device
        self.lengths, dimensions = self.batch.shapes.T
        declared = clouds.shape[-1] if getattr(clouds, "ndim", None) == 3 else 1
        # Empty clouds have a say only if all are empty.
        deciding = dimensions[self.lengths > 0] if self.lengths.any() else dimensions
        self.dimension = int(deciding.max(initial=max(declared, 1)))
        if (odd := (self.lengths > 0) & (dimensions != self.dimension)).any():
            raise ValueError(
                f"Sample {odd.argmax()} has points of dimension {dimensions[odd.argmax()]}, where "
                f"{self.dimension} was expected. Each cloud must have shape (points, dimension)."
            )

    def require(self, setting: str, points: int) -> None:
        """Refuse clouds with fewer `points` than the setting of that name asks for."""
        if (self.lengths < points).any():
            raise ValueError(
                f"Sample {self.lengths.argmin()} has {self.lengths.min()} points, but {setting} "
                f"asks for {points}. Lower {setting}, or leave that cloud out."
            )

    def on_host(self) -> Tensor:
        """All points (points, dimension) on the CPU, as checked floats that keep their gradients."""
        values = as_float(self.batch.values.cpu())
        if first_invalid(on_host(values), infinite=False) is not None:
            Batch(values, self.batch.shapes).arrays()  # Raises, and names the sample.
        return values.reshape(-1, self.dimension)

    def packed(self, rows: Tensor) -> Packed:
        """A tensor on the CPU with a row for each point, as the engines take it."""
        return Packed(on_host(rows), starts_of(self.lengths))

    def weights_on_host(self, weights: object) -> Tensor:
        """A checked weight (points,) for each point. Subsamples take those of their parents."""
        try:
            batch = Batch.of(weights, ("points",))
            batch = Batch(as_float(batch.values.cpu()), batch.shapes)
            batch.arrays()
        except ValueError as error:
            raise ValueError(f"weights: {error}") from None
        lengths = batch.shapes[:, 0]
        needed = self.lengths
        if self._parent_rows is not None:
            needed = self._parent_rows.flatten(1).amax(1).numpy() + 1
        if len(lengths) != len(needed):
            raise ValueError(
                f"weights must have a row for each of the {len(needed)} clouds, but has "
                f"{len(lengths)}. Subsamples take the weights of their parent clouds."
            )
        wrong = lengths != needed if self._parent_rows is None else lengths < needed
        if wrong.any():
            i = wrong.argmax()
            raise ValueError(
                f"Sample {i} needs {needed[i]} weights, one for each point, but has {lengths[i]}."
            )
        if self._parent_rows is None:
            return batch.values
        return batch.rows(torch.arange(len(needed)), self._parent_rows).flatten()

    def points(self, owners: Tensor, rows: Tensor) -> Tensor:
        """The points (n, ..., dimension) in `rows` (n, ...) of the clouds `owners` (n,)."""
        return self.batch.rows(owners, rows, self.dimension)

    @property
    def in_parents(self) -> Callable[[Tensor, Tensor], Tensor] | None:
        """For subsamples, what turns their generators into rows of the parent clouds."""
        return None if self._parent_rows is None else partial(_in_parents, self._parent_rows)


def _in_parents(parent_rows: Tensor, owners: Tensor, generators: Tensor) -> Tensor:
    rows = parent_rows.flatten(0, 1)[owners[:, None, None], generators]
    return torch.where(generators < 0, generators, rows)


def is_one_cloud(clouds: object) -> bool:
    """Whether a transform got a single (points, dimension) cloud, as it does in a data set."""
    if isinstance(clouds, list | tuple):  # Its first entry is a point, and not a cloud.
        first = as_tensor(clouds[0] if clouds else [], name="Sample 0", copy=False)
        return first.ndim == 1 and len(first) > 0
    return is_array(clouds) and getattr(clouds, "ndim", None) == 2
