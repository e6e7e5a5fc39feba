"""The two penalties of a linear model on images, chosen by cross-validation."""

import torch
from torch import Tensor

from persunravel import functional
from persunravel.rkhs.logistic import fold_masks, ridge_path

#: The distances over which the weight is smoothed, √(variational / energy), in image widths.
_REACHES = (0, 1 / 32, 1 / 8, 1 / 2)


def choose_penalties(
    images: Tensor, labels: Tensor, classes: int, weights: Tensor, pixel_area: float
) -> tuple[float, float]:
    """The (energy, variational) with the least cross-entropy on held-out folds."""
    held, waves = fold_masks(labels, 5), functional.StripWaves(images)
    spectra = waves.spectrum(images - images.mean(0))
    candidates = []
    for reach in _REACHES:
        stiffness = (reach * images.shape[-1]) ** 2
        whitened = (spectra * (pixel_area / (1 + stiffness * waves.eigenvalues)).sqrt()).flatten(1)
        path = ridge_path((whitened @ whitened.T).to(torch.float64), labels, classes, weights, held)
        candidates += [(loss, ridge, ridge * stiffness * pixel_area) for loss, ridge in path]
    return min(candidates)[1:]
