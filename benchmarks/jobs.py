"""Whole jobs from raw data, and the cost of starting: `python -m benchmarks.jobs [TABLE ...]`."""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import joblib
import numpy as np
import torch

from benchmarks.persistence_alpha import by_gudhi
from benchmarks.timing import duration, heading, row
from persunravel import datasets
from persunravel.estimators import HilbertSVC
from persunravel.persistence import AlphaPersistence

IMPORT = "import time, torch; t = time.perf_counter(); import persunravel.nn; print(time.perf_counter() - t)"
LIBRARIES = """
import gc, time
gc.disable()
t = time.perf_counter()
import torch, numba, sklearn.svm, matplotlib.pyplot, pytorch_lightning, torch._dynamo
print(time.perf_counter() - t)
"""
FIRST_CALL = """
import time, torch
from persunravel.nn import *
layer, x = {layer}, [torch.rand({shape}, 2).sort().values.requires_grad_()]
t = time.perf_counter(); out = layer(x); middle = time.perf_counter(); out.sum().backward()
print(middle - t, time.perf_counter() - middle)
"""


def python(code: str, **environment: str) -> list[float]:
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | environment)
    return [float(value) for value in printed.split()]


def _run_demo(folder: str, **environment: str) -> tuple[float, float]:
    """The wall time and the peak bytes of the demo, in a process of its own."""
    command = [sys.executable, "-m", "persunravel", "--folder", folder]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | environment)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss * 1024


def demo(folder: str) -> None:
    heading("The demo", "Kernels", "Time", "Peak memory")
    with tempfile.TemporaryDirectory() as cache:
        cold, *cached = (_run_demo(folder, NUMBA_CACHE_DIR=cache) for _ in range(4))
    for name, (wall, peak) in (("Not yet compiled", cold), ("Cached", sorted(cached)[1])):
        row(name, duration(wall), f"{peak / 1e9:.2f} GB")
    print(f"\nImporting the libraries that it uses takes {duration(python(LIBRARIES)[0])} of that.")


def _gudhi_diagrams(clouds: np.ndarray) -> None:
    for cloud in clouds:
        by_gudhi(cloud)


def orbit5k(_: str) -> None:
    """From 5,000 clouds to the score of a default SVM, beside gudhi's diagrams alone."""
    clouds, labels = datasets.orbits()
    train, test = np.split(np.arange(len(labels)), [3500])
    points = clouds.double().numpy()
    heading("ORBIT5K", "Threads", "Diagrams", "Fit", "Score", "In all", "gudhi's diagrams", "Part")
    for threads in (1, 2):
        torch.set_num_threads(threads)
        for _repeat in range(2):  # The first loads the kernels.
            marks = [time.perf_counter()]
            x = AlphaPersistence()(clouds)
            marks.append(time.perf_counter())
            model = HilbertSVC().fit(x[train], labels[train])
            marks.append(time.perf_counter())
            model.score(x[test], labels[test])
            marks.append(time.perf_counter())
        with joblib.Parallel(threads) as parallel:
            parallel(joblib.delayed(_gudhi_diagrams)(part) for part in np.split(points[:20], 4))
            start = time.perf_counter()
            parallel(joblib.delayed(_gudhi_diagrams)(part) for part in np.split(points, 20))
            theirs = time.perf_counter() - start
        ours = marks[-1] - marks[0]
        row(threads, *map(duration, [*np.diff(marks), ours, theirs]), f"{ours / theirs:.2f}")


def scores(folder: str) -> None:
    import matplotlib.pyplot as plt

    from persunravel.__main__ import main

    heading("Seeds 0 to 19", "Model", "Mean test accuracy", "Range", "Mean cross-entropy")
    with contextlib.redirect_stdout(io.StringIO()), plt.rc_context({"figure.max_open_warning": 0}):
        runs = [main(seed, Path(folder)) for seed in range(20)]
    for name in runs[0]:
        accuracy, entropy = np.array([run[name] for run in runs]).T
        spread = f"{accuracy.min():.1%} to {accuracy.max():.1%}"
        row(name, f"{accuracy.mean():.1%}", spread, f"{entropy.mean():.4f}")


def starting(_: str) -> None:
    heading("First call after installing", "Layer", "Forward", "Backward")
    for name, layer, shape in (
        ("`HilbertGram`, by pairs", "HilbertGram()", "4, 10"),
        ("`HilbertGram`, by sweeps", "HilbertGram()", "64, 2000"),
        ("`BiplaneFromIntervals`", "BiplaneFromIntervals(pixel_columns=8)", "4, 10"),
        ("`HilbertLinear`", "HilbertLinear(pixel_columns=8, degrees=1)", "4, 10"),
    ):
        with tempfile.TemporaryDirectory() as empty:
            times = python(FIRST_CALL.format(layer=layer, shape=shape), NUMBA_CACHE_DIR=empty)
        row(name, *map(duration, times))
    print(f"\nImporting `persunravel.nn` adds {duration(python(IMPORT)[0])} to importing torch.")


TABLES = {"demo": demo, "orbit5k": orbit5k, "scores": scores, "starting": starting}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for table in sys.argv[1:] or TABLES:
            TABLES[table](scratch)
