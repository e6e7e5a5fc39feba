"""Cubical persistence, with generators, against the fastest calls of gudhi and cripser.

Run `python -m benchmarks.persistence_cubical [DATA]`. DATA holds MNIST/raw/; without it, the rows
that need it are left out.
"""

import argparse
import itertools
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from gudhi.sklearn import cubical_persistence
from scipy.ndimage import gaussian_filter

from benchmarks.timing import compare, duration, heading, peak_memory, row, seconds, times
from benchmarks.workloads import read_mnist
from persunravel import Diagrams
from persunravel.persistence import CubicalPersistence, HeightFiltration

BUDGET = 0.2


def batch_of(kind: str, count: int, *space: int) -> np.ndarray:
    """Uniform noise, noise blurred over 4 pixels, or a mask where that is above its median."""
    noise = np.random.default_rng(0).random((count, *space), np.float32)
    if kind == "noise":
        return noise
    smooth = gaussian_filter(noise, (0, *[4] * len(space)))
    return smooth if kind == "smooth" else (smooth > np.median(smooth)).astype(np.float32)


def digits_in(data: Path) -> np.ndarray:
    """The 70,000 images of MNIST."""
    return np.concatenate([read_mnist(data, part)[0].numpy() for part in ("train", "t10k")])


def each(work: Callable, batch: np.ndarray, **options) -> float:
    """The time a sample."""
    return seconds(lambda: work(batch), budget=BUDGET, **options) / len(batch)


def images(data: Path | None) -> None:
    """gudhi gets float64, which spares it a copy, and gives no cells."""
    heading("Series and images, time a sample")
    batches = {"Series of 1,000, noise": batch_of("noise", 1024, 1000)}
    batches["Series of 1,000, smooth"] = batch_of("smooth", 1024, 1000)
    if data:
        batches["28², MNIST"] = digits_in(data)[:1024].astype(np.float32)
        heights = HeightFiltration()(digits_in(data)[:64])
        batches["28², MNIST by height"] = heights.flatten(0, 1).numpy()
    for (count, side), kind in itertools.product(
        [(1024, 28), (16, 256), (2, 1024)], ["noise", "smooth"]
    ):
        batches[f"{side}², {kind}"] = batch_of(kind, count, side, side)
    for work, batch in batches.items():
        ndim = batch.ndim - 1
        peer = cubical_persistence.CubicalPersistence(range(ndim), n_jobs=1)
        theirs = each(peer.fit_transform, batch.astype(np.float64))
        layer = CubicalPersistence(ndim=ndim, generators=True)
        compare(work, each(layer, batch), "gudhi", theirs)
        compare(f"{work}, float64", each(layer, batch.astype(np.float64)), "gudhi", theirs)


def volumes(sides: list[int]) -> None:
    """cripser is faster with voxels as vertices, so both kinds of cell are held against that."""
    import cripser

    heading("Volumes", "Work", "Top cells", "Vertices", "cripser, vertices", "Lesser ratio")
    for side, kind, degree in itertools.product(sides, ["noise", "smooth", "mask"], [2, 0]):
        batch = batch_of(kind, 1, side, side, side)
        ours = [
            each(CubicalPersistence(ndim=3, max_degree=degree, cells=cells, generators=True), batch)
            for cells in ("top", "vertices")
        ]
        theirs = each(
            lambda x, degree=degree: cripser.compute_ph(x[0], filtration="V", maxdim=degree),
            batch.astype(np.float64),
            warm=False,
        )
        work = f"{side}³, {kind}, up to degree {degree}"
        row(work, *map(duration, [*ours, theirs]), times(theirs / max(ours)))


def scaling() -> None:
    heading("Gradients and threads", "Work", "Forward", "With backward", "Two threads", "Gain")
    for kind, shape in [
        ("noise", (8192, 1000)),
        ("noise", (8192, 28, 28)),
        ("noise", (64, 256, 256)),
        ("smooth", (64, 256, 256)),
        ("noise", (4, 64, 64, 64)),
    ]:
        batch = torch.from_numpy(batch_of(kind, *shape))
        layer = CubicalPersistence(ndim=batch.ndim - 1, generators=True)

        def descend(x: torch.Tensor, layer: CubicalPersistence = layer) -> None:
            bars = layer(x.detach().requires_grad_()).bars
            bars.backward(torch.ones_like(bars))

        forward = each(layer, batch)
        backward = each(descend, batch)
        torch.set_num_threads(2)
        shared = each(layer, batch)
        torch.set_num_threads(1)
        work = f"{shape[0]:,} of {' × '.join(map(str, shape[1:]))}, {kind}"
        row(work, *map(duration, (forward, backward, shared)), times(forward / shared))


def memory() -> None:
    heading("Growth of peak memory", "Work", "Bars", "Beside the output")
    for kind, cells in itertools.product(["noise", "smooth"], ["top", "vertices"]):
        batch = batch_of(kind, 1, 256, 256, 256)
        layer = CubicalPersistence(ndim=3, cells=cells, generators=True)
        layer(batch[:, :4, :4, :4])
        diagrams, peak = peak_memory(lambda layer=layer, batch=batch: layer(batch))
        scratch = (peak - diagrams.bars.nbytes - diagrams.generators.nbytes) / batch.size
        row(f"256³, {kind}, {cells}", f"{len(diagrams.bars):,}", f"{scratch:.0f} bytes a voxel")


def whole_job(data: Path) -> None:
    heading("A whole job", "Work", "Time", "Bars", "Growth of peak memory")
    batches = torch.from_numpy(digits_in(data)).split(500)
    layers = torch.nn.Sequential(HeightFiltration(directions=16), CubicalPersistence())
    layers(batches[0][:1])
    start = time.perf_counter()
    diagrams, peak = peak_memory(lambda: Diagrams.cat([*map(layers, batches)]))
    elapsed = duration(time.perf_counter() - start)
    row(
        "MNIST, 70,000 images, 16 directions",
        elapsed,
        f"{diagrams.bar_count:,}",
        f"{peak / 1e6:.0f} MB",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--only", choices=["images", "volumes", "scaling", "memory", "job"])
    parser.add_argument("--sides", nargs="+", type=int, default=[32, 64, 128])
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    if arguments.only in (None, "images"):
        images(arguments.data)
    if arguments.only in (None, "volumes"):
        volumes(arguments.sides)
    if arguments.only in (None, "scaling"):
        scaling()
    if arguments.only in (None, "memory"):
        memory()
    if arguments.only in (None, "job") and arguments.data:
        whole_job(arguments.data)


if __name__ == "__main__":
    main()
