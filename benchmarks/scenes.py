"""Inputs of a given size for every kind of call. Nothing in the library was tuned to them."""

import functools
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from persunravel import Diagrams

FOLDER = tempfile.TemporaryDirectory()


def ragged(labels: np.ndarray, bars: int, dtype: torch.dtype, seed: int) -> Diagrams:
    """Diagrams of two classes, with many short bars and a few long ones."""
    random = np.random.default_rng(seed)
    means = random.gamma(4, 1 / 4, (len(labels), 1)) * bars * np.array([0.5, 0.4, 0.1])
    sizes = 1 + random.poisson(means)
    slots = np.repeat(np.arange(sizes.size), sizes.ravel())
    births = random.beta(2 + labels[slots // 3] / 2, 5) * (slots % 3 > 0)
    ends = np.stack([births, births + (1 - births) * random.beta(1, 9, len(slots))], 1) * 1.5
    ends[sizes.cumsum()[::3] - 1, 1] = np.inf
    return Diagrams(torch.tensor(ends, dtype=dtype), sizes)


def written(name: str, write: Callable[[Path], Any]) -> Path:
    """A new file of that name."""
    path = Path(tempfile.mkdtemp(dir=FOLDER.name), name)
    write(path)
    return path


def text(name: str, rows: np.ndarray, **options: Any) -> Path:
    """A new file that holds a table."""
    return written(name, lambda path: np.savetxt(path, rows, "%.7g", comments="", **options))


class Scene(NamedTuple):
    """Two batches with the same labels, and raw data of a matching size."""

    x: Diagrams
    y: Diagrams
    labels: np.ndarray
    samples: int
    bars: int

    @property
    def tenth(self) -> int:
        """The samples for a call that costs much more than a layer."""
        return max(4, self.samples // 10)

    def noise(self, *shape: int) -> Tensor:
        return torch.rand(self.samples, *shape, dtype=self.x.dtype)

    def clouds(self, dimension: int) -> Tensor:
        return self.noise(3 + self.bars // 10, dimension)

    def images(self) -> Tensor:
        side = 2 + round(self.bars**0.5) * 2
        return self.noise(side, side + 3)

    def maps(self) -> Tensor:
        """A tenth of the images, as probabilities of one class."""
        return self.images()[: self.tenth, None].clone()

    def masks(self) -> Tensor:
        return self.maps() > 0.5

    def graphs(self) -> tuple[Tensor, Tensor]:
        """The edges and the `batch` of random graphs."""
        size = 2 + self.bars // 10
        firsts = size * torch.arange(self.samples)[:, None]
        edges = firsts + torch.randint(size, (2, self.samples, 2 * size))
        return edges.flatten(1), torch.arange(self.samples).repeat_interleave(size)

    def gram(self) -> Tensor:
        points = self.noise(20).double()
        return torch.cdist(points, points).square().neg().exp()

    def pooled(self) -> Diagrams:
        """One diagram, with the bars of a tenth of the samples."""
        return self.x[: self.tenth].merge(self.tenth)

    def pairs(self) -> list[list[tuple[int, tuple[float, float]]]]:
        """The layout of gudhi."""
        return [
            [(degree, tuple(bar)) for degree, bars in enumerate(sample) for bar in bars.tolist()]
            for sample in self.x.to_arrays()
        ]

    def table(self) -> np.ndarray:
        """A row for each bar: sample, degree, birth, death."""
        places = self.x.places()
        return np.column_stack([places.sample, places.degree, self.x[:].bars])

    def write_tu(self, path: Path) -> None:
        edges, batch = self.graphs()
        edges = torch.cat([edges, edges.flip(0)], 1)
        tables = {"A": edges.T + 1, "graph_indicator": batch + 1, "graph_labels": self.labels}
        with zipfile.ZipFile(path, "w") as archive:
            for name, rows in tables.items():
                with archive.open(f"X_{name}.txt", "w") as file:
                    np.savetxt(file, rows, "%d", ", ")


@functools.cache
def _scene(samples: int, bars: int, dtype: torch.dtype) -> Scene:
    labels = np.arange(samples) % 2
    x, y = (ragged(labels, bars, dtype, samples + side) for side in range(2))
    return Scene(x, y, labels, samples, bars)


def scene(samples: int, bars: int, dtype: torch.dtype = torch.float32) -> Scene:
    """Fresh copies, since a batch whose bars have been read is checked again by every layer."""
    kept = _scene(samples, bars, dtype)
    return kept._replace(x=kept.x[:], y=kept.y[:])
