"""Persistence against gudhi's fastest calls, and against the differentiable libraries.

Run `python -m benchmarks.persistence [DATA]`. DATA holds MNIST/raw/ and TU/PROTEINS.zip; without
it, the rows that need them are left out.
"""

import argparse
import gzip
import importlib
import itertools
import time
from collections.abc import Callable
from pathlib import Path

import gudhi
import numpy as np
import torch
from gudhi.sklearn import cech_persistence, cubical_persistence, rips_persistence
from scipy.spatial import KDTree

from benchmarks.timing import compare, duration, heading, peak_memory, row, seconds
from persunravel import Diagrams, datasets
from persunravel.persistence import (
    AlphaPersistence,
    CubicalPersistence,
    DistanceToMeasure,
    GraphPersistence,
    HeatKernelSignature,
    HeightFiltration,
    RipsPersistence,
    subsample,
)


def each(work: Callable, shape: tuple[int, ...], dtype=torch.float32, **options) -> float:
    """The time a sample of `work`, on several batches of uniform noise in turn."""
    batches = itertools.cycle(torch.rand(4, *shape, dtype=dtype))
    return seconds(lambda: work(next(batches)), **options) / shape[0]


def intervals_alone() -> None:
    heading("Intervals alone, time a sample")
    cubical, rips = cubical_persistence.CubicalPersistence, rips_persistence.RipsPersistence
    cech, vertices = cech_persistence.CechPersistence, CubicalPersistence(cells="vertices")
    for work, shape, layer, peer in [
        ("Series of 1,000", (2048, 1000), CubicalPersistence(ndim=1), cubical([0])),
        ("Image 28 × 28", (2048, 28, 28), CubicalPersistence(), cubical([0, 1])),
        ("The same, as vertices", (256, 28, 28), vertices, cubical([0, 1], "vertices")),
        ("Image 256 × 256", (32, 256, 256), CubicalPersistence(), cubical([0, 1])),
        ("Volume 24³", (4, 24, 24, 24), CubicalPersistence(ndim=3), cubical([0, 1, 2])),
        ("Rips, 200 points", (16, 200, 3), RipsPersistence(), rips([0, 1])),
        ("Alpha, 30 points, 3D", (500, 30, 3), AlphaPersistence(max_degree=2), cech([0, 1, 2])),
        ("Alpha, 1,000 points, 2D", (32, 1000, 2), AlphaPersistence(), cech([0, 1])),
    ]:
        theirs = each(lambda x, peer=peer: peer.fit_transform(x.numpy()), shape, torch.float64)
        compare(work, each(layer, shape), f"gudhi's {type(peer).__name__}", theirs)


def graphs(path: Path) -> None:
    """Rows for the table of `intervals_alone`. The peer gets each edge once, and graph by graph."""
    edges, batch, labels, *_ = datasets.read_tu(path)
    values = HeatKernelSignature(times=[10])(edges, batch=batch)[:, 0]
    once = edges[:, edges[0] < edges[1]]
    apart = [
        (np.flatnonzero(batch == i), once[:, batch[once[0]] == i].numpy())
        for i in range(len(labels))
    ]

    def loop(extended: bool) -> None:
        for vertices, ends in apart:
            tree = gudhi.SimplexTree().insert_batch(vertices[None], values.numpy()[vertices])
            tree.insert_batch(ends, values.numpy()[ends].max(0))
            if extended:
                tree.extend_filtration()
                tree.extended_persistence()
            else:
                tree.compute_persistence(persistence_dim_max=True)
                for degree in (0, 1):
                    tree.persistence_intervals_in_dimension(degree)

    for extended in (False, True):
        layer = GraphPersistence(extended=extended)
        ours = seconds(lambda layer=layer: layer(edges, values, batch=batch))
        theirs = seconds(lambda extended=extended: loop(extended))
        work = f"{path.stem}, {'extended' if extended else 'ordinary'}"
        compare(work, ours / len(labels), "gudhi's SimplexTree", theirs / len(labels))


def with_gradients() -> None:
    heading("Forward and backward, time a sample")

    def topological(name: str, **settings) -> Callable:
        def bars(module, x):
            return torch.cat([part.diagram for part in getattr(module, name)(**settings)(x)])

        return bars

    def oineus(filtration: str, **settings) -> Callable:
        def bars(module, x):
            threads = {} if filtration == "alpha_filtration" else {"n_threads": 2}
            filtered = getattr(module, filtration)(x, **settings, **threads)
            diagram = module.persistence_diagram(filtered, **threads)
            return torch.cat([diagram[0], diagram[1]])

        return bars

    on_images = {
        "cripser": lambda module, x: module.compute_ph_torch(x, filtration="T", maxdim=1)[:, 1:3],
        "torch_topological.nn": topological("CubicalComplex"),
        "oineus.diff": oineus("cube_filtration", max_dim=2, values_on="cells"),
    }
    on_distances = {
        "cripser.rips_utils": lambda module, x: module.compute_ph(x, maxdim=1)[:, 1:3],
        "torch_topological.nn": topological("VietorisRipsComplex", dim=1),
        "oineus.diff": oineus("vr_filtration", max_dim=2, packed=True),
    }
    on_radii = {
        "torch_topological.nn": topological("AlphaComplex"),
        "oineus.diff": oineus("alpha_filtration"),
    }
    for work, shape, layer, peers in [
        ("Image 28 × 28", (256, 28, 28), CubicalPersistence(), on_images),
        ("Image 256 × 256", (16, 256, 256), CubicalPersistence(), on_images),
        ("Rips, 200 points", (16, 200, 3), RipsPersistence(), on_distances),
        ("Alpha, 1,000 points, 2D", (16, 1000, 2), AlphaPersistence(), on_radii),
    ]:
        ours = each(lambda x, layer=layer: descend(lambda x: layer(x).bars, x), shape)
        for name, bars in peers.items():
            try:
                compare(work, ours, name.partition(".")[0], peer_time(name, bars, shape[1:]))
            except (ImportError, RuntimeError, TypeError) as error:
                row(work, duration(ours), name.partition(".")[0], type(error).__name__, "")


def peer_time(name: str, bars: Callable, shape: tuple[int, ...]) -> float:
    """The peers take one sample a call. The median of several discounts the first."""
    module = importlib.import_module(name)

    def work(x: torch.Tensor) -> None:
        descend(lambda x: bars(module, x), x[0])

    work(torch.rand(1, *(min(side, 20) for side in shape), dtype=torch.float64))
    return each(work, (1, *shape), torch.float64, warm=False)


def descend(bars_of: Callable, x: torch.Tensor) -> None:
    bars_of(x.clone().requires_grad_()).clamp(max=9).diff().square().sum().backward()


def filtrations() -> None:
    heading("Filtrations, time a sample")
    clouds, _ = datasets.orbits(8)
    layer = DistanceToMeasure(bounds=(0, 1), neighbours=[1, 3, 10, 30], resolution=48)
    nodes = (np.indices((48, 48)).reshape(2, -1).T + 0.5) / 48
    ours = seconds(lambda: layer(clouds)) / len(clouds)
    theirs = seconds(lambda: [KDTree(x).query(nodes, 30, workers=-1) for x in clouds]) / len(clouds)
    compare("Distance to measure, an orbit, 48 × 48", ours, "SciPy's KDTree, threaded", theirs)


def whole_jobs(mnist: Path | None) -> None:
    heading("Whole jobs", "Work", "Time", "Bars", "Growth of peak memory")
    clouds, alpha = datasets.sphere_torus()[0], AlphaPersistence(max_degree=2)
    job(
        "Sphere/torus, 2,000 subsamples, merged",
        lambda: alpha(subsample(clouds, count=25, size=30, seed=0)).merge(25),
    )
    if mnist is not None:
        files = [mnist / f"{part}-images-idx3-ubyte" for part in ("train", "t10k")]
        raw = [
            f.read_bytes() if f.exists() else gzip.decompress(f.with_suffix(".gz").read_bytes())
            for f in files
        ]
        digits = np.concatenate([np.frombuffer(data, np.uint8, offset=16) for data in raw])
        batches = torch.from_numpy(digits).view(-1, 28, 28).split(500)
        layers = torch.nn.Sequential(HeightFiltration(directions=16), CubicalPersistence())
        job("MNIST, 70,000 images, 16 directions", lambda: Diagrams.cat([*map(layers, batches)]))


def job(work: str, diagrams: Callable[[], Diagrams]) -> None:
    start = time.perf_counter()
    result, memory = peak_memory(diagrams)
    elapsed = time.perf_counter() - start
    row(work, duration(elapsed), f"{len(result.bars):,}", f"{memory / 1e6:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--only", choices=["jobs", "intervals", "gradients", "filtrations"])
    arguments = parser.parse_args()
    data, only = arguments.data, arguments.only
    torch.manual_seed(0)
    if only in (None, "jobs"):
        whole_jobs(data and data / "MNIST" / "raw")
    if only in (None, "intervals"):
        intervals_alone()
        if data:
            graphs(data / "TU" / "PROTEINS.zip")
    if only in (None, "gradients"):
        with_gradients()
    if only in (None, "filtrations"):
        filtrations()


if __name__ == "__main__":
    main()
