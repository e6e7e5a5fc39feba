"""Every public call, from a tiny input to ten times the usual: `python -m benchmarks.interfaces`.

The input is ragged, has three degrees and an essential bar, and is like no workload that was tuned
for. The floor is the time to copy as many bytes as the call reads and writes. Arguments select the
rows whose names hold one of them.
"""

import argparse
import functools
import importlib
import pkgutil
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import torch

import persunravel
from benchmarks.call_peers import ELSEWHERE, PEERS
from benchmarks.calls import LAYERS, TABLES, WITHOUT_A_ROW, Build, Case
from benchmarks.scenes import scene
from benchmarks.timing import duration, heading, peak_memory, row, seconds, times
from persunravel import Diagrams

#: The samples and their mean number of bars. The large input has ten times the usual samples.
TINY = (10, 6)
USUAL = (200, 450)

#: A call is repeated for this many seconds, unless it is long.
BUDGET = 0.05
LONG = 0.5


def size_of(value: Any) -> int:
    """The bytes in the arrays of an argument or a result."""
    if isinstance(value, Diagrams):
        return 2 * value.bar_count * value.dtype.itemsize
    if isinstance(value, list | tuple):
        return sum(map(size_of, value))
    return value.stat().st_size if isinstance(value, Path) else getattr(value, "nbytes", 0)


def measure(case: Case) -> float:
    return seconds(functools.partial(*case), budget=BUDGET)


class Run(NamedTuple):
    """The bytes of a call's result, its time, and its peak memory."""

    size: int
    time: float
    memory: str


def run(case: Case) -> Run:
    """A long call runs once. A short one is repeated, since its first run meets cold memory."""
    start = time.perf_counter()
    result, memory = peak_memory(functools.partial(*case))
    taken = time.perf_counter() - start
    size = size_of(result)
    del result
    return Run(size, taken if taken > LONG else measure(case), f"{memory / 1e6:,.0f} MB")


def with_backward(call: Callable[..., Any], first: Any, *rest: Any) -> Case:
    """The same call, followed by the gradient by its first argument."""

    def work() -> None:
        if isinstance(first, Diagrams):
            tracked = first.detach()
            leaf = tracked._bars.requires_grad_()  # As after a layer, the bars stay checked.
        else:
            tracked = leaf = first.detach().requires_grad_()
        out = call(tracked, *rest)
        out = out._bars if isinstance(out, Diagrams) else out
        torch.autograd.grad(out, leaf, out.detach())

    return (work,)


def padded(call: Callable[..., Any], *args: Any) -> Case:
    return call, *(x.to_padded() if isinstance(x, Diagrams) else x for x in args)


def beside_peers(title: str, ours: float, case: Case) -> list[str]:
    """The fastest peer and its time, and how many times faster ours is."""
    if title not in PEERS:
        name = title.split(",")[0]
        tables = [table for table, names in ELSEWHERE.items() if name in names.split()]
        return [f"[{tables[0]}]({tables[0]}.md)" if tables else "none", ""]
    found = [(measure((work,)), peer) for peer, work in PEERS[title](*case[1:])]
    if not found:
        return ["not installed", ""]
    theirs, peer = min(found)
    return [f"{peer}, {duration(theirs)}", times(theirs / ours)]


def variants(build: Build, usual: Case, large: Case, samples: int) -> list[str]:
    """The large call with its backward pass and the memory of that, in float64, and padded."""
    with_backward(*usual)[0]()
    step = run(with_backward(*large))
    cells = [duration(step.time), step.memory]
    functools.partial(*build(scene(samples // 10, USUAL[1], torch.float64)))()
    cells.append(duration(run(build(scene(samples, USUAL[1], torch.float64))).time))
    takes_padding = isinstance(large[1], Diagrams) and large[1].channels is None
    return [*cells, duration(run(padded(*large)).time) if takes_padding else ""]


def cells_of(title: str, build: Build, samples: int) -> list[str]:
    """A row. Each kernel is compiled by a smaller call before it is timed."""
    usual = build(scene(samples // 10, USUAL[1]))
    large = build(scene(samples, USUAL[1]))
    tiny_time = measure(build(scene(*TINY)))
    usual_time = measure(usual)
    size, large_time, memory = run(large)
    copied = np.ones((size_of(large[1:]) + size) // 2, np.uint8)
    return [
        duration(tiny_time),
        duration(large_time),
        f"{large_time / usual_time:.1f}×",
        duration(seconds(copied.copy, budget=0.01)),
        memory,
        *(variants(build, usual, large, samples) if title in LAYERS else []),
        *beside_peers(title, large_time, large),
    ]


def names_without_a_row() -> list[str]:
    """The public names that no title holds."""
    public = set(persunravel.__all__)
    for room in pkgutil.iter_modules(persunravel.__path__):
        if not room.name.startswith("_"):
            public |= set(importlib.import_module(f"persunravel.{room.name}").__all__)
    titles = [title for table in TABLES.values() for title in table]
    return sorted(public - set(re.findall(r"\w+", " ".join([*titles, WITHOUT_A_ROW]))))


def main(words: list[str], samples: int) -> None:
    start = time.perf_counter()
    for name, table in TABLES.items():
        titles = [title for title in table if any(word in title for word in words or [""])]
        columns = ["Call", "Tiny", "Large", "Growth", "Floor", "Memory"]
        if table is LAYERS:
            columns += ["With backward", "Its memory", "float64", "Padded"]
        if titles:
            heading(name, *columns, "Fastest peer", "Ratio")
        for title in titles:
            row(title, *cells_of(title, table[title], samples))
    if missing := names_without_a_row():
        print(f"\nNot timed: {', '.join(missing)}.")
    print(f"\nThis took {time.perf_counter() - start:.0f} s.")


if __name__ == "__main__":
    plt.switch_backend("Agg")
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--samples", type=int, default=10 * USUAL[0], help="of the large input")
    main(**vars(parser.parse_args()))
