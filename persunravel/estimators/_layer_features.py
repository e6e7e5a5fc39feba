"""`features=`: torch layers as an estimator's features, alone or side by side."""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module, Sequential

from persunravel import functional
from persunravel.diagrams import Diagrams
from persunravel.estimators._vectorisers import Groups, SquareRoot, Vectoriser, weight_of


class Scores(Module):
    """⟨features, weight⟩ + bias, from (samples, ...) features to (samples, [outputs])."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(weight.clone())
        self.bias = torch.nn.Parameter(bias.clone())

    def forward(self, features: Tensor, /) -> Tensor:
        vectors = features.reshape(len(features), -1).to(self.weight.dtype)
        return torch.inner(vectors, self.weight) + self.bias


class SumOfBranches(torch.nn.ModuleList):
    """Adds up what its modules make of the same input."""

    def forward(self, x: Diagrams, /) -> Tensor:
        return torch.stack([branch(x) for branch in self]).sum(0)


@dataclasses.dataclass(frozen=True)
class LayerOutput:
    """The flattened output of a layer on rescaled diagrams."""

    layer: Module
    sqrt: bool
    #: The output's shape for one sample.
    shape: tuple[int, ...]
    #: Whether that shape starts with an axis for the channels, and whether the degrees come next.
    has_channels: bool
    has_degrees: bool

    area = 1.0

    @classmethod
    def fit(cls, layer: Module, x: Diagrams, sqrt: bool) -> Self:
        """Take a copy of a layer, which is fitted to x if it can be and has not been."""
        can_fit = getattr(layer, "fitted_to", None)
        if can_fit and getattr(layer, "rescaling", None) is None:
            layer = can_fit(x)
        layer = copy.deepcopy(layer).to("cpu").eval()
        shape = _apply(layer, x[:2]).shape[1:]
        has_channels = shape[:1] == (x.channels,)
        return cls(layer, sqrt, tuple(shape), has_channels, has_degrees=can_fit is not None)

    def __call__(self, x: Diagrams) -> Tensor:
        vectors = _apply(self.layer, x).reshape(len(x), -1).to(x.dtype)
        if not vectors.sum().isfinite():
            raise ValueError(
                f"features={self.layer!r} gave NaN or ∞. Mind that essential bars die at ∞."
            )
        return functional.sqrt(vectors) if self.sqrt else vectors

    @property
    def mask(self) -> Tensor:
        return torch.ones(self.shape, dtype=torch.bool).flatten()

    def groups(self) -> Groups:
        places = torch.ones(self.shape).nonzero()
        zeros = places.new_zeros(len(places))
        channel = places[:, 0] if self.has_channels else zeros
        degree = places[:, int(self.has_channels)] if self.has_degrees else zeros
        return Groups(zeros, channel, degree)

    def names(self) -> list[str]:
        name = type(self.layer).__name__.lower()
        return ["_".join([name, *map(str, place)]) for place in np.ndindex(self.shape)]

    def linear_layers(self, weight: Tensor, bias: Tensor) -> list[Module]:
        roots = [SquareRoot()] if self.sqrt else []
        return [copy.deepcopy(self.layer), *roots, Scores(weight, bias)]


@dataclasses.dataclass(frozen=True)
class SideBySide:
    """The features of several vectorisers, one after the other."""

    parts: Sequence[Vectoriser]

    area = 1.0

    def __call__(self, x: Diagrams) -> Tensor:
        return torch.cat([part(x) for part in self.parts], 1)

    @property
    def mask(self) -> Tensor:
        return torch.ones(sum(self._widths()), dtype=torch.bool)

    def groups(self) -> Groups:
        each = [part.groups() for part in self.parts]
        part = torch.repeat_interleave(torch.tensor(self._widths()))
        channel = torch.cat([groups.channel for groups in each])
        degree = torch.cat([groups.degree for groups in each])
        return Groups(part, channel, degree)

    def names(self) -> list[str]:
        return [f"{i}__{name}" for i, part in enumerate(self.parts) for name in part.names()]

    def linear_layers(self, weight: Tensor, bias: Tensor) -> list[Module]:
        branches = SumOfBranches()
        for part, normals in zip(self.parts, weight.split(self._widths(), -1), strict=True):
            layers = part.linear_layers(weight_of(part, normals), bias / len(self.parts))
            branches.append(Sequential(*layers))
        return [branches]

    def _widths(self) -> list[int]:
        return [int(part.mask.sum()) for part in self.parts]


def _apply(layer: Module, x: Diagrams) -> Tensor:
    output = layer(x)
    if not isinstance(output, Tensor) or output.shape[:1] != (len(x),):
        found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
        raise TypeError(
            f"features={layer!r} must turn {len(x)} diagrams into a tensor of shape ({len(x)}, ...), "
            f"but gave {found}."
        )
    return output
