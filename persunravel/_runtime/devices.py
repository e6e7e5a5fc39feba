"""What differs between devices: their float types, and how the host may copy to them."""

import contextlib
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

#: The kinds of device that have no float64.
WITHOUT_FLOAT64 = ("mps",)

#: Those that have read a temporary array when a non-blocking copy from it returns. Apple GPUs have
#: not, and would read freed memory.
STAGING_COPIES = ("cuda",)


def widest(device: torch.device) -> torch.dtype:
    """The most precise float type of a device."""
    return torch.float32 if device.type in WITHOUT_FLOAT64 else torch.float64


def in_float64(tensor: Tensor) -> Tensor:
    """A tensor in float64, which is on the host if its own device has no such type."""
    return (tensor.cpu() if tensor.device.type in WITHOUT_FLOAT64 else tensor).double()


def to_device(
    values: Tensor | NDArray[Any], device: torch.device, dtype: torch.dtype | None = None
) -> Tensor:
    """Send values from the host, without waiting for the device where that is safe.

    They are cast on the host, to `dtype` or else to the nearest type that the device has.
    """
    tensor = values if isinstance(values, Tensor) else torch.from_numpy(values)
    if dtype is None and tensor.device == device:
        return tensor
    if dtype is None:
        dtype = widest(device) if tensor.dtype == torch.float64 else tensor.dtype
    if dtype != tensor.dtype:
        tensor = tensor.to(dtype)
    return tensor.to(device, non_blocking=device.type in STAGING_COPIES)


def without_autocast(device_type: str) -> contextlib.AbstractContextManager[object]:
    """Even switching it off raises on a device that has no autocast."""
    if torch.is_autocast_enabled(device_type):
        return torch.autocast(device_type, enabled=False)
    return contextlib.nullcontext()
