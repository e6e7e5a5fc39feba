"""What the benchmarks run on. The diagrams are in float32 and in the default range."""

import gzip
import math
from pathlib import Path

import numpy as np
import torch

from persunravel import Diagrams
from persunravel.nn import Rescale


def uniform(samples: int, bars: int, *, degrees: int = 2, seed: int = 0) -> Diagrams:
    """Diagrams of `bars` uniformly random bars, shared evenly by the degrees."""
    sizes = np.tile([(bars + d) // degrees for d in range(degrees)], (samples, 1))
    ends = torch.rand(samples * bars, 2, generator=torch.Generator().manual_seed(seed))
    return Diagrams(ends.sort().values * (math.pi / 2 - 1e-6), sizes)


def sphere_torus(samples: int, *, seed: int = 0) -> Diagrams:
    """The main job's merged diagrams, of about 750 + 1,000 + 330 bars. Needs gudhi."""
    from persunravel import datasets, persistence

    clouds, _ = datasets.sphere_torus(-(-samples // 2), seed=seed)
    parts = persistence.subsample(clouds[:samples], count=25, size=30, seed=seed)
    alpha = persistence.AlphaPersistence(max_degree=2, progress=False)
    return Rescale.arctan()(alpha(parts)).merge(25)


def orbits(samples: int, *, seed: int = 0) -> Diagrams:
    """Alpha diagrams of orbits, of about 1,000 + 900 bars. Needs gudhi."""
    from persunravel import datasets, persistence

    clouds, _ = datasets.orbits(-(-samples // 5), seed=seed)
    diagrams = persistence.AlphaPersistence(max_degree=1, progress=False)(clouds[:samples])
    return Rescale.fit(diagrams)(diagrams)


def read_mnist(data: Path, part: str) -> tuple[torch.Tensor, np.ndarray]:
    """The images and labels of the part "train" or "t10k"."""

    def values(name: str, header: int) -> np.ndarray:
        packed = (data / "MNIST" / "raw" / f"{part}-{name}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=header).copy()

    return torch.from_numpy(values("images-idx3", 16)).view(-1, 28, 28), values("labels-idx1", 8)
