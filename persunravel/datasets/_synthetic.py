"""Seeded point clouds whose classes differ in shape."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from persunravel._runtime.checks import check_count
from persunravel._runtime.memory import check_memory

_SPHERE_RADIUS = 2.5
_RING_RADIUS = 2.0
_TUBE_RADIUS = 1.0
_BOX_RADIUS = 3.0


def sphere_torus(
    per_class: int = 40, *, points: int = 125, noise: int = 125, seed: int = 0
) -> tuple[Tensor, Tensor]:
    """Draw noisy spheres (label 0) and tori (label 1).

    The sphere has radius 2.5 and the torus radii 2 and 1. A cloud holds `points` points, uniform
    in the surface's area, then `noise` points, uniform in [−3, 3]³. The classes alternate, so
    every slice of even length is balanced.

    Returns:
        Clouds of shape (2 · per_class, points + noise, 3), and their labels.

    Example:
        >>> clouds, labels = sphere_torus(2)
        >>> clouds.shape, labels
        (torch.Size([4, 250, 3]), tensor([0, 1, 0, 1]))
    """
    shape = (check_count("per_class", per_class), check_count("points", points))
    clouds = _allocate(per_class, 2, points + check_count("noise", noise, 0), 3)
    generator = torch.Generator().manual_seed(seed)
    clouds.uniform_(-_BOX_RADIUS, _BOX_RADIUS, generator=generator)
    normal = torch.randn(*shape, 3, generator=generator)
    clouds[:, 0, :points] = _SPHERE_RADIUS * normal / normal.norm(dim=-1, keepdim=True)
    clouds[:, 1, :points] = _torus(*2 * math.pi * torch.rand(2, *shape, generator=generator))
    return clouds.flatten(0, 1), torch.arange(2).repeat(per_class)


def _torus(around: Tensor, area: Tensor) -> Tensor:
    """Points at the angle `around` the axis, and where the tube has swept `area` out of 2π."""
    across = area
    for _ in range(30):  # Invert area = θ + (r / R) sin θ. Each step halves the error.
        across = area - _TUBE_RADIUS / _RING_RADIUS * across.sin()
    reach = _RING_RADIUS + _TUBE_RADIUS * across.cos()
    return torch.stack(
        [reach * around.cos(), reach * around.sin(), _TUBE_RADIUS * across.sin()], dim=-1
    )


def orbits(
    per_class: int = 1000,
    *,
    points: int = 1000,
    rates: Sequence[float] = (2.5, 3.5, 4.0, 4.1, 4.3),
    seed: int = 0,
) -> tuple[Tensor, Tensor]:
    """Draw orbits of the linked twist map, one class for each rate r. The defaults give ORBIT5K.

    From a uniform start in the unit square, x ← x + r·y(1 − y) mod 1 and then, with the new x,
    y ← y + r·x(1 − x) mod 1. The map runs in float64, and the points are stored in the default
    float type. The classes take turns, so every slice of whole turns is balanced.

    Returns:
        Clouds of shape (len(rates) · per_class, points, 2), and their labels.

    Example:
        >>> clouds, labels = orbits(2, points=100)
        >>> clouds.shape, labels
        (torch.Size([10, 100, 2]), tensor([0, 1, 2, 3, 4, 0, 1, 2, 3, 4]))
    """
    shape = (check_count("per_class", per_class), len(rates))
    clouds = _allocate(*shape, check_count("points", points), 2)
    generator = torch.Generator().manual_seed(seed)
    rate = torch.tensor(rates, dtype=torch.float64)
    x, y = torch.rand(2, *shape, dtype=torch.float64, generator=generator)
    for step in range(points):
        clouds[:, :, step] = torch.stack([x, y], dim=-1)
        x = (x + rate * y * (1 - y)) % 1
        y = (y + rate * x * (1 - x)) % 1
    return clouds.flatten(0, 1), torch.arange(len(rates)).repeat(per_class)


def _allocate(*shape: int) -> Tensor:
    check_memory("The clouds", shape, torch.get_default_dtype(), torch.device("cpu"))
    return torch.empty(shape)
