"""How the estimators' time and memory grow: python -m benchmarks.estimators FOLDER

The alpha diagrams of 100,000 orbits take about ten minutes of CPU time, and are kept in FOLDER. Every
fit runs in a process of its own, whose peak memory includes torch and the diagrams.
"""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from sklearn.base import BaseEstimator

from benchmarks.timing import duration, heading, row
from persunravel import Diagrams
from persunravel.datasets import orbits
from persunravel.estimators import HilbertLogisticRegression, LandmarkClassifier
from persunravel.persistence import AlphaPersistence


def write(files: list[Path]) -> None:
    clouds, _ = orbits(20_000)
    for file, part in zip(files, clouds.chunk(len(files)), strict=True):
        AlphaPersistence()(part).save(file)


def measure(model: BaseEstimator, files: list[Path]) -> tuple[int, float, float, float]:
    """The samples, wall time, CPU time and peak bytes of one fit."""
    x = Diagrams.cat([Diagrams.load(file) for file in files])
    y = torch.arange(len(x)) % 5  # The classes take turns.
    model.fit(x[:20], y[:20])  # Loads the kernels.
    wall, cpu = time.perf_counter(), time.process_time()
    model.fit(x, y)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return len(x), time.perf_counter() - wall, time.process_time() - cpu, peak


def in_new_process(work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    files = [folder / f"orbits-{part}.npz" for part in range(10)]
    if not files[-1].exists():
        in_new_process(write, files)
    heading("Fitting", "Model", "Diagrams", "Wall time", "CPU time", "Peak memory")
    for model in (LandmarkClassifier(), HilbertLogisticRegression()):
        for parts in (files[:1], files):
            samples, *times, peak = in_new_process(measure, model, parts)
            row(model, f"{samples:,}", *map(duration, times), f"{peak / 1e9:.1f} GB")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__))
