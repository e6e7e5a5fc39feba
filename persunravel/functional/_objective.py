"""What strip classifiers minimise: a loss on their scores plus a penalty on their weight.

Scores are (samples,) for two classes, where a positive one means class 1, or (samples, classes).
"""

import math

import torch
from torch import Tensor

from persunravel.functional._strip import energy as _energy
from persunravel.functional._strip import variational_energy


def class_scores(scores: Tensor) -> Tensor:
    """One column for each class: the scores f of two classes become (0, f).

    >>> class_scores(torch.tensor([2.0, -1.0])).argmax(1)
    tensor([1, 0])
    """
    return scores if scores.ndim > 1 else torch.stack([torch.zeros_like(scores), scores], 1)


def logistic_loss(scores: Tensor, labels: Tensor) -> Tensor:
    """Each sample's cross-entropy, log Σ_c exp(f_c) − f_y, for class indices y.

    >>> logistic_loss(torch.zeros(1), torch.tensor([1]))
    tensor([0.6931])
    """
    return torch.nn.functional.cross_entropy(class_scores(scores), labels, reduction="none")


def hinge_loss(scores: Tensor, labels: Tensor, *, rounding: float = 0.0) -> Tensor:
    """Each sample's hinge loss, Σ (1 − f_y + f_c)₊ over the classes c ≠ y (Weston and Watkins).

    With `rounding` δ each term z₊ is z² / 2δ up to z = δ and z − δ/2 beyond, which has no kink.

    >>> hinge_loss(torch.tensor([0.25, -3.0]), torch.tensor([1, 0]))
    tensor([0.7500, 0.0000])
    """
    scores = class_scores(scores)
    own = labels[:, None]
    short = (1 + scores - scores.gather(1, own)).scatter(1, own, 0).relu()
    if rounding:
        short = torch.nn.functional.smooth_l1_loss(
            short, torch.zeros_like(short), reduction="none", beta=rounding
        )
    return short.sum(1)


def strip_penalty(
    weight: Tensor, *, energy: float, variational: float, pixel_area: float
) -> Tensor:
    """`energy` times a strip weight's energy, plus `variational` times its variational energy.

    >>> weight = torch.tensor([[1.0, 2, 4], [0, 3, 9]])
    >>> strip_penalty(weight, energy=2, variational=1, pixel_area=0.25)
    tensor(158.5000)
    """
    smoothness = variational * variational_energy(weight) if variational else 0
    return energy * _energy(weight, pixel_area=pixel_area) + smoothness


class StripWaves:
    """The Fourier modes of a strip, in which `strip_penalty` is nearly diagonal and quick to invert.

    Lengthen the strip by its width and close it into a ring. A mode of angle θ a row then meets
    its two neighbours in the next column as one, halfway between them, with strength 2 cos(θ/2).
    What is left across the strip is a path, whose modes are cosines of angle φ a column. So the
    variational energy has the eigenvalues 4 − 4 cos(θ/2) cos φ. This is exact but for the added
    rows, and for the first and last column, which get half their energy.

    An image of R × C pixels costs O(R C (C + log R)).

    Args:
        like: Gives the rows and columns, the float type and the device.

    Example:
        >>> flat = torch.ones(1, 3, 5)
        >>> StripWaves(flat).solve(flat, 2.0, 0.0)[0, 0]
        tensor([1.0000, 0.5000, 0.5000, 0.5000, 1.0000])
    """

    def __init__(self, like: Tensor) -> None:
        self.rows, columns = like.shape[-2:]
        self.length = 32 * math.ceil((self.rows + columns) / 32)
        column = torch.arange(columns).to(like)
        # The angles θ, down the first axis, and φ, along the second.
        along = torch.linspace(0, math.pi, self.length // 2 + 1, dtype=like.dtype).to(like)[:, None]
        across = column * (math.pi / (columns - 1))
        self.eigenvalues = 4 - 4 * (along / 2).cos() * across.cos()
        self.unshear = torch.exp(0.5j * along * column)
        self.cosines = (column[:, None] * across).cos() * math.sqrt(2 / (columns - 1))
        self.cosines[:, [0, -1]] /= math.sqrt(2)

    def spectrum(self, images: Tensor) -> Tensor:
        """Real coefficients (..., 2, *eigenvalues.shape), with the dot products of the images."""
        modes = torch.fft.rfft(images, self.length, dim=-2, norm="ortho") * self.unshear
        modes[..., 1:-1, :] *= math.sqrt(2)  # Each stands for its conjugate too.
        return torch.stack([modes.real, modes.imag], -3) @ self.cosines

    def solve(self, images: Tensor, mass: float, stiffness: float) -> Tensor:
        """Nearly A⁻¹ · images, where wᵀ A w = mass · Σ w² + stiffness · variational_energy(w)."""
        parts = self.spectrum(images) / (mass + stiffness * self.eigenvalues) @ self.cosines.T
        modes = torch.complex(*parts.unbind(-3)) * self.unshear.conj()
        modes[..., 1:-1, :] /= math.sqrt(2)
        ring: Tensor = torch.fft.irfft(modes, self.length, dim=-2, norm="ortho")
        return ring[..., : self.rows, :]
