"""Timing side by side, and the tables that the benchmarks print."""

import ctypes
import platform
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch


def seconds(work: Callable[[], object], *, budget: float = 0.5, warm: bool = True) -> float:
    """The median time of `work`, repeated for `budget` seconds after one call to warm up."""

    def finish() -> None:
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()

    if warm:
        finish()
    times: list[float] = []
    while sum(times) < budget:
        start = time.perf_counter()
        finish()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def peak_memory(work: Callable[[], Any]) -> tuple[Any, int]:
    """The result of `work`, and the bytes by which it raises the resident memory. Needs Linux."""

    def status(field: str) -> int:
        return 1024 * int(Path("/proc/self/status").read_text().split(field)[1].split()[0])

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = status("VmRSS:")
    return work(), status("VmHWM:") - before


def duration(time: float) -> str:
    """Three significant digits, in a fitting unit."""
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if time >= size * 0.9995:
            return f"{time / size:.3g} {unit}"
    return f"{time / 1e-9:.3g} ns"


def times(ratio: float) -> str:
    """A ratio, to three significant digits or as a whole number."""
    return f"{ratio:,.0f}×" if ratio >= 100 else f"{ratio:.3g}×"


def row(*cells: object) -> None:
    """Print one row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(title: str, *columns: str) -> None:
    """Start a Markdown table; by default one for `compare`."""
    columns = columns or ("Work", "Ours", "Peer", "Peer's time", "Ratio")
    threads = torch.get_num_threads()
    print(f"\n{title} ({platform.machine()}, {threads} threads, torch {torch.__version__})\n")
    row(*columns)
    row(*["---"] * len(columns))


def compare(work: str, ours: float, peer: str, theirs: float) -> None:
    """Print two times, and how many times faster ours is."""
    row(work, duration(ours), peer, duration(theirs), times(theirs / ours))
