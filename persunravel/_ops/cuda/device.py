"""Launching kernels, and keeping their tables on the device."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor

#: About as many threads as a large GPU keeps in flight. Less work than this is split further.
BUSY = 2**18


def launch(kernel: Any, grid: tuple[int, ...], out: Tensor, *args: Any, **options: Any) -> None:
    """Run `kernel(out, *args)` where `out` is. Triton by itself uses the current device."""
    with torch.cuda.device_of(out):
        kernel[grid](out, *args, **options)


def constant(device: torch.device, build: Callable[..., Any], *args: Hashable) -> Tensor:
    """The NumPy array `build(*args)` on a device.

    It is copied once for each stream, which orders the copy before its readers without a wait.
    """
    stream = torch.cuda.current_stream(device) if device.type == "cuda" else None
    return _copied(device, stream, build, args)


@functools.lru_cache(1024)
def _copied(
    device: torch.device, stream: Hashable, build: Callable[..., Any], args: tuple[Hashable, ...]
) -> Tensor:
    return torch.from_numpy(build(*args)).to(device, non_blocking=True)
