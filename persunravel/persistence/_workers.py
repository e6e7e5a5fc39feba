"""Sharing a batch among threads, or among the workers of joblib's active back end."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise
from typing import Any, TypeVar

import joblib
import numpy as np
import torch
from numpy.typing import NDArray
from tqdm import tqdm

Result = TypeVar("Result")

#: The seconds of work in a chunk: enough to repay a thread, little enough to bound the scratch
#: memory and to keep progress moving.
_SHORTEST, _LONGEST = 3e-4, 0.05

#: Chunks that travel to another process hold this many times more.
_REMOTE = 10


def map_chunks(
    work: Callable[[Any], Result],
    items: Sequence[Any] | NDArray[Any],
    seconds: NDArray[np.float64],
    progress: str | None,
) -> list[Result]:
    """Apply `work` to consecutive slices of `items`, given a rough time for each item.

    `progress` labels a bar that a terminal shows once the work has taken two seconds.
    """
    backend, jobs = joblib.parallel.get_active_backend(prefer="threads")
    local = getattr(backend, "uses_threads", False)
    workers = backend.effective_n_jobs(jobs if jobs and jobs != 1 else torch.get_num_threads())
    cuts = _cut(seconds, workers, _LONGEST if local else _LONGEST * _REMOTE)
    chunks = [items[start:stop] for start, stop in pairwise(cuts)]
    if local and len(chunks) == 1:
        return [work(chunks[0])]
    if local:
        results = _on_threads(work, chunks, workers)
    else:
        parallel = joblib.Parallel(workers, return_as="generator", batch_size=1)
        results = parallel(map(joblib.delayed(work), chunks))
    done = []
    hidden = None if progress else True
    with closing(results), tqdm(desc=progress, total=len(items), delay=2, disable=hidden) as bar:
        for chunk, result in zip(chunks, results, strict=True):
            done.append(result)
            bar.update(len(chunk))
    return done


def _cut(seconds: NDArray[np.float64], workers: int, longest: float) -> list[int]:
    """Boundaries of chunks of equal work, the same number for each worker."""
    elapsed = np.cumsum(seconds)
    total = float(seconds.sum())
    count = min(workers * np.ceil(total / workers / longest), total // _SHORTEST, len(seconds))
    if count <= 1:
        return [0, len(seconds)]
    inner = np.searchsorted(elapsed - seconds / 2, np.arange(1, count) * total / count)
    return sorted({0, *inner.tolist(), len(seconds)})


def _on_threads(
    work: Callable[[Any], Result], chunks: list[Any], workers: int
) -> Generator[Result, None, None]:
    """joblib polls its threads every 10 ms, which is longer than a training batch takes."""
    with ThreadPoolExecutor(workers) as pool:
        yield from pool.map(work, chunks)
