"""Ctrl-C reaches the kernels of clouds and matchings. Each large call would take a minute or more."""

import signal
import threading

import pytest
import torch

from persunravel.functional import wasserstein_distance
from persunravel.persistence import (
    AlphaPersistence,
    DistanceToMeasure,
    RipsPersistence,
    farthest_points,
)


def on_the_moment_curve(points):
    """Its Delaunay triangulation has about points² / 2 cells."""
    return torch.rand(1, points, 1, dtype=torch.float64) ** torch.arange(1, 4)


def to_the_whole_cloud(points):
    layer = DistanceToMeasure(bounds=(0, 1), neighbours=points, resolution=min(points, 999))
    return layer(torch.rand(points, 2))


def bars(count):
    return [torch.rand(count, 2).sort().values]


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("call", "size"),
    [
        (lambda n: AlphaPersistence()(on_the_moment_curve(n)), 10_000),
        (lambda n: RipsPersistence(max_degree=0)(torch.rand(1, n, 2)), 500_000),
        (lambda n: farthest_points(torch.rand(n, 2), size=n), 500_000),
        (to_the_whole_cloud, 50_000),
        (lambda n: wasserstein_distance(bars(n), bars(n)), 200_000),
    ],
    ids=["alpha", "rips", "farthest points", "distance to measure", "wasserstein"],
)
def test_ctrl_c_stops_the_call_and_its_threads(call, size):
    call(9)
    before = set(threading.enumerate())
    ctrl_c = threading.Timer(0.5, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    ctrl_c.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            call(size)
    finally:
        ctrl_c.cancel()
    for thread in set(threading.enumerate()) - before:
        thread.join(20)
        assert not thread.is_alive()
    call(9)
