"""Rips persistence against the fastest peers: `python -m benchmarks.persistence_rips [TABLE ...]`.

It needs `pip install persist0-tda redzed-tda`.
"""

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.spatial import KDTree

from benchmarks.persistence_alpha import TRAINING_COLUMNS, main, training_row
from benchmarks.timing import compare, duration, heading, peak_memory, row, seconds, times
from persunravel._engines.packed import Packed
from persunravel._engines.rips import costs
from persunravel._engines.rips.metrics import METRICS
from persunravel.persistence import RipsPersistence

#: The samples in a batch, and the points in each.
SIZES = ((32, 128), (4, 512), (1, 2000))


def circle(samples: int, points: int) -> torch.Tensor:
    angles = 2 * torch.pi * torch.rand(samples, points)
    return torch.stack([angles.cos(), angles.sin()], 2) + 0.1 * torch.randn(samples, points, 2)


def side_by_side(work: str, count: int, *calls) -> None:
    """A row of our time and the peer's, for each pair of calls."""
    cells = []
    for ours, theirs in calls:
        mine, other = (seconds(call, budget=0.1) / count for call in (ours, theirs))
        cells += [duration(mine), duration(other), times(other / mine)]
    row(work, *cells)


def degree_0() -> None:
    from persist0 import h0_persistence

    columns = ("From points", "cdist and persist0", "Ratio", "From the matrix", "persist0", "Ratio")
    heading("Degree 0 of Gaussian clouds, with generators, time a cloud", "Work", *columns)
    of_points = RipsPersistence(max_degree=0, generators=True)
    of_matrices = RipsPersistence(max_degree=0, generators=True, precomputed=True)

    def one_row(work: str, x: torch.Tensor) -> None:
        matrices = torch.cdist(x, x)
        side_by_side(
            work,
            len(x),
            (lambda: of_points(x), lambda: h0_persistence(torch.cdist(x, x))),
            (lambda: of_matrices(matrices), lambda: h0_persistence(matrices)),
        )

    for samples, points in ((1, 128), *SIZES):
        for dimension in (2, 64, 784):
            work = f"{samples} × {points:,} points in {dimension}D"
            one_row(work, torch.randn(samples, points, dimension))


def degree_1() -> None:
    import redzed_tda

    columns = ("From points", "From the matrix", "RedZeD, from the matrix", "Ratios")
    heading("Degrees 0 and 1, with generators, time a cloud", "Work", *columns)
    of_points = RipsPersistence(generators=True)
    of_matrices = RipsPersistence(generators=True, precomputed=True)

    def one_row(work: str, x: torch.Tensor) -> None:
        matrices = torch.cdist(x, x, compute_mode="donot_use_mm_for_euclid_dist")
        condensed = [torch.pdist(cloud).double().numpy() for cloud in x]
        first = seconds(lambda: of_points(x), budget=0.1)
        second = seconds(lambda: of_matrices(matrices), budget=0.1)
        theirs = seconds(lambda: [redzed_tda.rips(d, 1) for d in condensed], budget=0.1, warm=False)
        cells = [duration(time / len(x)) for time in (first, second, theirs)]
        row(work, *cells, f"{times(theirs / first)}; {times(theirs / second)}")

    for samples, points in SIZES:
        for name, x in {
            "Gaussian in 2D": torch.randn(samples, points, 2),
            "Gaussian in 64D": torch.randn(samples, points, 64),
            "Gaussian in 784D": torch.randn(samples, points, 784),
            "a noisy circle": circle(samples, points),
            "tied, 16 bits": torch.randint(2, (samples, points, 16)).float(),
        }.items():
            one_row(f"{points:,} points, {name}", x)


def sparse() -> None:
    from ripser import ripser

    heading("Degrees 0 and 1 of 20,000 points in 3D, with 30 neighbours each")
    x = np.random.default_rng(0).random((20_000, 3))
    threshold = 0.073
    ends = KDTree(x).query_pairs(threshold, output_type="ndarray").T
    matrix = coo_array((np.linalg.norm(x[ends[0]] - x[ends[1]], axis=1), ends), (len(x),) * 2)
    theirs = seconds(lambda: ripser(matrix, distance_matrix=True), budget=0.1, warm=False)
    ours = seconds(lambda: RipsPersistence(precomputed=True)([matrix]))
    compare("From a sparse matrix", ours, "ripser", theirs)
    ours = seconds(lambda: RipsPersistence(threshold=threshold)([x]))
    compare("From points, with a threshold", ours, "ripser, from that matrix", theirs)


def training() -> None:
    heading("Time a cloud", *TRAINING_COLUMNS)
    degree_0 = RipsPersistence(max_degree=0)
    training_row("Degree 0, 64 × 512 points in 64D", degree_0, torch.randn(64, 512, 64))
    training_row(
        "Degrees 0 and 1, 128 × 200 points in 3D", RipsPersistence(), torch.rand(128, 200, 3)
    )


def memory() -> None:
    heading("Memory", "Work", "Estimate", "Growth of peak memory")

    def one_row(work: str, x: torch.Tensor, **settings) -> None:
        layer = RipsPersistence(**settings)
        layer(x[:, :2000][:, : 9 if layer.threshold == np.inf else None])
        packed = Packed(x[0].numpy(), np.array([0, x.shape[1]]))
        cost = costs.of_clouds(packed, layer.max_degree + 1, layer.threshold, METRICS["euclidean"])
        row(
            work,
            *(f"{size / 1e6:.0f} MB" for size in (cost.memory, peak_memory(lambda: layer(x))[1])),
        )

    one_row("A circle of 1,500 points", circle(1, 1500))
    one_row("A circle of 6,000 points", circle(1, 6000))
    one_row("3,000 points in 64D", torch.randn(1, 3000, 64))
    one_row("3,000 points with tied distances", torch.randint(2, (1, 3000, 16)).float())
    one_row("100,000 points in 3D, with a threshold", torch.rand(1, 100_000, 3), threshold=0.04)
    one_row("Degree 2 of 300 points in 64D", torch.randn(1, 300, 64), max_degree=2)
    one_row("Degree 2 of a circle of 300 points", circle(1, 300), max_degree=2)
    sphere = torch.nn.functional.normalize(torch.randn(1, 300, 3), dim=2)
    one_row("Degree 2 of a sphere of 300 points", sphere, max_degree=2)


if __name__ == "__main__":
    main(degree_0, degree_1, sparse, training, memory)
