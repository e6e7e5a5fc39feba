"""Alpha persistence against gudhi: `python -m benchmarks.persistence_alpha [TABLE ...]`.

The last table needs `pip install KDEpy`.
"""

import sys
from collections.abc import Callable

import gudhi
import numpy as np
import torch
from scipy.spatial import KDTree

from benchmarks.timing import compare, duration, heading, row, seconds, times
from persunravel import datasets
from persunravel.persistence import (
    AlphaPersistence,
    DistanceToMeasure,
    KernelDensity,
    farthest_points,
    subsample,
)


def by_gudhi(cloud: np.ndarray, weights: np.ndarray | None = None) -> None:
    """Its fastest route, which gives no generators and whose predicates alone are exact."""
    if weights is None:
        complex_ = gudhi.DelaunayCechComplex(points=cloud, precision="fast")
    else:
        complex_ = gudhi.AlphaComplex(points=cloud, weights=weights, precision="fast")
    tree = complex_.create_simplex_tree()
    tree.compute_persistence(2)
    for degree in range(cloud.shape[1]):
        tree.persistence_intervals_in_dimension(degree)


def versus(work: str, clouds: torch.Tensor, weights: torch.Tensor | None = None) -> None:
    layer = AlphaPersistence(max_degree=clouds.shape[2] - 1, generators=True)
    layer(clouds[:1, :9])
    large = clouds.shape[1] > 5000
    ours = seconds(lambda: layer(clouds, weights), budget=0.15, warm=not large) / len(clouds)
    arrays = [tensor.double().numpy() for tensor in (clouds, weights) if tensor is not None]
    some = list(zip(*arrays, strict=True))[: len(clouds) // 4 + 1]
    theirs = seconds(lambda: [by_gudhi(*sample) for sample in some], budget=0.1, warm=False)
    compare(work, ours, "gudhi", theirs / len(some))


def scattered() -> None:
    heading("Uniform points, with generators, time a cloud")
    for dimension in (2, 3):
        for samples, points in ((1000, 30), (16, 1000), (1, 100_000)):
            versus(f"{points:,} points in {dimension}D", torch.rand(samples, points, dimension))


def other_shapes() -> None:
    heading("Other clouds of about 1,000 points, with generators, time a cloud")
    sphere = torch.nn.functional.normalize(torch.randn(2, 1000, 3, dtype=torch.float64), dim=2)
    versus("Orbits", datasets.orbits(4)[0])
    versus("Gaussian in 3D", torch.randn(8, 1000, 3))
    versus("Weighted, in 2D", torch.rand(8, 1000, 2), torch.rand(8, 1000) / 3000)
    versus("Weighted, in 3D", torch.rand(8, 1000, 3), torch.rand(8, 1000) / 300)
    versus("A square lattice", torch.cartesian_prod(*[torch.arange(32.0)] * 2)[None])
    versus("A cubic lattice", torch.cartesian_prod(*[torch.arange(10.0)] * 3)[None])
    versus("A circle, in float64", torch.nn.functional.normalize(sphere[..., :2], dim=2))
    versus("A sphere, in float32", sphere.float())
    versus("A sphere, in float64", sphere)


def two_threads(work: Callable[[], object]) -> str:
    """How many times faster two threads are than one."""
    before = torch.get_num_threads()
    durations = []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        durations.append(seconds(work, budget=0.4))
    torch.set_num_threads(before)
    return times(durations[0] / durations[1])


def training_row(work: str, layer: torch.nn.Module, clouds: torch.Tensor) -> None:
    """The time a cloud without and with a backward pass, and the gain from a second thread."""

    def step() -> None:
        bars = layer(clouds.clone().requires_grad_()).bars
        bars.backward(torch.ones_like(bars))

    each = [seconds(run, budget=0.2) / len(clouds) for run in (lambda: layer(clouds), step)]
    row(work, *map(duration, each), two_threads(lambda: layer(clouds)))


TRAINING_COLUMNS = ("Work", "Forward", "With backward", "Two threads")


def training() -> None:
    heading("Time a cloud", *TRAINING_COLUMNS)
    training_row("128 × 1,000 points in 2D", AlphaPersistence(), torch.rand(128, 1000, 2))
    training_row("16 × 1,000 points in 3D", AlphaPersistence(max_degree=2), torch.rand(16, 1000, 3))
    subsamples = subsample(datasets.sphere_torus(20)[0], count=25, size=30, seed=0)
    clouds = subsamples.points.flatten(0, 1)
    training_row("1,000 subsamples of 30 points in 3D", AlphaPersistence(max_degree=2), clouds)


def before_the_layers() -> None:
    from KDEpy import FFTKDE

    heading("Time a cloud")
    clouds = datasets.orbits(4)[0]
    nodes = (np.indices((48, 48)).reshape(2, -1).T + 0.5) / 48
    density = DistanceToMeasure(bounds=(0, 1), neighbours=[1, 3, 10, 30])
    smooth = KernelDensity(bounds=(0, 1), bandwidths=0.03)
    wider = (
        np.indices((50, 50)).reshape(2, -1).T - 0.5
    ) / 48  # FFTKDE's grid must hold all points.
    tracked = clouds.clone().requires_grad_()
    random = np.random.default_rng(0)

    def farthest_in_torch(cloud: torch.Tensor) -> None:
        gaps = torch.full((len(cloud),), torch.inf)
        for _ in range(100):
            gaps = gaps.minimum((cloud - cloud[gaps.argmax()]).square().sum(1))

    for work, ours, peer, theirs in [
        (
            "DistanceToMeasure, an orbit, 48², k = 30",
            lambda: density(clouds),
            "SciPy's KDTree",
            lambda: [KDTree(cloud).query(nodes, 30) for cloud in clouds],
        ),
        (
            "The same, with backward",
            lambda: density(tracked).sum().backward(),
            "SciPy's KDTree, forward alone",
            lambda: [KDTree(cloud).query(nodes, 30) for cloud in clouds],
        ),
        (
            "KernelDensity, an orbit, 48²",
            lambda: smooth(clouds),
            "KDEpy's FFTKDE, which bins",
            lambda: [FFTKDE(bw=0.03).fit(cloud).evaluate(wider) for cloud in clouds.numpy()],
        ),
        (
            "subsample, 250 of 30 points",
            lambda: subsample(clouds, count=250, size=30),
            "NumPy's choice",
            lambda: [random.choice(1000, 30, replace=False) for _ in range(250 * len(clouds))],
        ),
        (
            "farthest_points, 100 of 1,000",
            lambda: farthest_points(clouds, size=100),
            "a loop in torch",
            lambda: [farthest_in_torch(cloud) for cloud in clouds],
        ),
    ]:
        mine, other = (seconds(call, budget=0.1) / len(clouds) for call in (ours, theirs))
        compare(work, mine, peer, other)


def main(*tables: Callable[[], None]) -> None:
    """Print the tables that the command line names, or all."""
    torch.manual_seed(0)
    for table in tables:
        if table.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            table()


if __name__ == "__main__":
    main(scattered, other_shapes, training, before_the_layers)
