"""How the estimators' time and memory grow: python -m benchmarks.estimators

The diagrams are 1,000 alpha diagrams of orbits, repeated with a random stretch of up to 2% each. Every
fit runs in a process of its own, whose peak memory includes torch and the diagrams.
"""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import torch

from benchmarks.timing import duration, heading, row
from persunravel import Diagrams
from persunravel.datasets import orbits
from persunravel.estimators import HilbertLogisticRegression, LandmarkClassifier
from persunravel.persistence import AlphaPersistence


def measure(model: object, x: Diagrams, y: torch.Tensor, copies: int) -> tuple[float, float, float]:
    """The wall time, CPU time and peak bytes of one fit."""
    torch.manual_seed(0)
    owners = x.slots() // x.degrees
    stretches = 1 + 0.02 * torch.rand(copies, len(x), 1)
    many = Diagrams.cat([Diagrams(x.bars * stretch[owners], x.sizes) for stretch in stretches])
    model.fit(x[:20], y[:20])  # Loads the kernels.
    wall, cpu = time.perf_counter(), time.process_time()
    model.fit(many, y.repeat(copies))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return time.perf_counter() - wall, time.process_time() - cpu, peak


def main() -> None:
    clouds, y = orbits(200)
    x = AlphaPersistence()(clouds)
    heading("Fitting", "Model", "Diagrams", "Wall time", "CPU time", "Peak memory")
    for model in (HilbertLogisticRegression(), LandmarkClassifier()):
        for copies in (10, 100):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                *times, peak = pool.submit(measure, model, x, y, copies).result()
            row(model, f"{copies * len(x):,}", *map(duration, times), f"{peak / 1e9:.1f} GB")


if __name__ == "__main__":
    main()
