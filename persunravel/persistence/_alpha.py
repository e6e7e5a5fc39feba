"""Alpha persistence of point clouds."""

from typing import Any

import gudhi
import numpy as np
import torch
from torch import Tensor

from persunravel.diagrams import Diagrams
from persunravel.persistence._layer import FIELD, Array, Found, Persistence
from persunravel.persistence._subsample import clouds_of, points_at


class AlphaPersistence(Persistence):
    """Persistence of the union of balls round the points, as their radius grows."""

    def __init__(
        self, *, max_degree: int = 1, generators: bool = False, progress: bool = True
    ) -> None:
        super().__init__(max_degree, generators, progress)

    def forward(self, clouds: Any) -> Diagrams:
        batch, labels = clouds_of(clouds)

        def radii(owners: Tensor, simplices: Tensor) -> Tensor:
            filled = torch.where(simplices < 0, simplices[..., :1].clamp(min=0), simplices)
            return _circumradius(points_at(batch, owners, filled))

        seconds = 3e-6 * batch.shapes.prod(1)
        return self._diagrams(
            _find, batch.arrays(), seconds, data=batch.values, measure=radii, labels=labels
        )


def _find(clouds: Any, degrees: int, paired: bool) -> Found:
    return Found.join(_find_one(cloud, degrees, paired) for cloud in clouds)


def _find_one(cloud: Array, degrees: int, paired: bool) -> Found:
    complex_ = gudhi.DelaunayCechComplex(points=cloud.astype(np.float64), precision="safe")
    tree = complex_.create_simplex_tree(output_squared_values=False)
    tree.compute_persistence(FIELD, persistence_dim_max=tree.dimension() == 0)
    if not paired:
        return Found.of([tree.persistence_intervals_in_dimension(d) for d in range(degrees)])
    pairs = sorted(
        (p for p in tree.persistence_pairs() if len(p[0]) <= degrees), key=lambda p: len(p[0])
    )
    bars = [[tree.filtration(s) if s else np.inf for s in pair] for pair in pairs]
    simplices = [[s + [-1] * (degrees + 1 - len(s)) for s in pair] for pair in pairs]
    sizes = np.bincount([len(p[0]) - 1 for p in pairs], minlength=degrees)
    return Found(
        np.array(bars).reshape(-1, 2),
        sizes,
        np.array(simplices, np.int64).reshape(-1, 2, degrees + 1),
    )


def _circumradius(simplices: Tensor) -> Tensor:
    """The radius of the smallest sphere through the vertices (..., vertices, dimension)."""
    edges = (simplices[..., 1:, :] - simplices[..., :1, :]).unbind(-2)
    centre, normals = edges[0] * 0, []
    for edge in edges:
        normal = edge
        for earlier, scale in normals:
            normal = normal - earlier * (scale * _dot(normal, earlier))
        height = _dot(normal, normal)
        flat = height <= 1e-10 * _dot(edge, edge)
        scale = ~flat / torch.where(flat, 1, height)
        centre = centre + normal * (scale * _dot(edge / 2 - centre, edge))
        normals.append((normal, scale))
    return torch.linalg.vector_norm(centre, dim=-1)


def _dot(x: Tensor, y: Tensor) -> Tensor:
    return (x * y).sum(-1, keepdim=True)
