"""A fitted scikit-learn SVM, read as plain arrays: its dual, its optimality conditions, its votes."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Floats = NDArray[np.float64]


class Dual(NamedTuple):
    """The decision values are K · coefficients + intercepts, with one column for each output."""

    coefficients: Floats
    intercepts: Floats
    #: The labels; (−1, 1) for a one-class SVM, and None for a regression.
    classes: list[Any] | None


def class_pairs(classes: int) -> list[tuple[int, int]]:
    """For each output, the class that a positive value votes for, and the other."""
    return [(1, 0)] if classes == 2 else list(itertools.combinations(range(classes), 2))


def read_dual(svm: Any, samples: int) -> Dual:
    """Spread the SVM's coefficients over its `samples` training diagrams."""
    if not hasattr(svm, "kernel") or not hasattr(svm, "shrinking"):
        raise TypeError(
            f"Expected a scikit-learn SVC, NuSVC, SVR, NuSVR or OneClassSVM, but got "
            f"{type(svm).__name__}. From a search or a pipeline, pass the SVM inside it."
        )
    if not hasattr(svm, "dual_coef_"):
        raise ValueError(f"This {type(svm).__name__} is not fitted. Call svm.fit(gram, y) first.")
    if isinstance(svm.kernel, str) and svm.kernel != "precomputed":
        raise ValueError(
            f'The SVM has kernel="{svm.kernel}". Fit it with kernel="precomputed" on a Gram matrix.'
        )
    if svm.shape_fit_[0] != samples:
        raise ValueError(
            f"The SVM was fitted on {svm.shape_fit_[0]} diagrams, but got {samples}. "
            "Pass all the training diagrams, in the order of the Gram matrix."
        )
    coefficients = np.zeros((samples, len(svm.intercept_)))
    classes = svm.classes_.tolist() if hasattr(svm, "classes_") else None
    if classes is None or len(classes) == 2:
        coefficients[svm.support_, 0] = svm.dual_coef_[0]
    else:
        owners = np.repeat(np.arange(len(classes)), svm.n_support_)
        for output, (i, j) in enumerate(class_pairs(len(classes))):
            for own, row in ((i, j - 1), (j, i)):
                coefficients[svm.support_[owners == own], output] = svm.dual_coef_[
                    row, owners == own
                ]
    if hasattr(svm, "offset_"):
        classes = [-1, 1]
    return Dual(coefficients, np.array(svm.intercept_, np.float64), classes)


def check_margins(
    svm: Any, dual: Dual, values: Floats, largest_entry: float, sample_weight: Any
) -> None:
    """Raise unless the decision values of the training diagrams are those of an optimum.

    Support vectors lie on or inside the margin, the others on or outside it, and if any coefficient
    is below its bound, some support vector lies on it. A regression's margins depend on its targets,
    which it does not keep, and a fit that was stopped early has none.
    """
    if dual.classes is None or svm.fit_status_ != 0:
        return
    sizes, one_class = np.abs(dual.coefficients), hasattr(svm, "offset_")
    weights = (
        np.ones(len(sizes)) if sample_weight is None else np.asarray(sample_weight, np.float64)
    )
    relative = sizes / np.where(weights > 0, weights, 1)[:, None]
    margin, units = 0 if one_class else 1, np.ones(sizes.shape[1])
    if one_class:
        bounds: Any = 1.0
    elif hasattr(svm, "nu") and svm.nu > 0:  # libsvm divides a NuSVC by its margin after solving.
        bounds = relative.max(0)
        units = np.maximum(sizes.sum(0) / (svm.nu * (sizes > 0).sum(0)), bounds)
    else:
        ahead, behind = np.array(class_pairs(len(dual.classes))).T
        bounds = svm.C * np.where(
            dual.coefficients > 0, svm.class_weight_[ahead], svm.class_weight_[behind]
        )
    # libsvm stops within `tol`, and keeps the kernel in float32.
    tolerance = 2 * svm.tol * units + 2.0**-22 * largest_entry * sizes.sum(0)

    excess = np.where(sizes > 0, np.sign(dual.coefficients) * values - margin, -np.inf)
    free = ((sizes > 0) & (relative < bounds * (1 - 1e-6))).any(0)
    errors = np.where(free, np.abs(excess.max(0)), excess.max(0)) - tolerance
    # A diagram that supports nothing clears every margin of some class, which is its own.
    clearance = np.full((len(sizes), len(dual.classes)), np.inf)
    for output, (i, j) in enumerate(class_pairs(len(dual.classes))):
        for own, signed in ((i, values[:, output]), (j, -values[:, output])):
            clearance[:, own] = np.minimum(clearance[:, own], signed - margin + tolerance[output])
    clearance = (clearance[:, 1:] if one_class else clearance).max(1)[~sizes.any(1)]
    if (error := max(errors.max(), -clearance.min(initial=np.inf))) > 0:
        raise ValueError(
            f"The SVM's margins are off by {error:.3g} on these diagrams, so it was fitted on another "
            "kernel. Pass the diagrams, kernel=, scale= and centred= that made its Gram matrix, and "
            "any sample_weight= that it had. Samples of weight 0 must be dropped before fitting."
        )


def vote(values: Tensor, classes: int, break_ties: bool) -> Tensor:
    """The index of the class with the most votes of the one-against-one `values` (..., pairs).

    A tie goes to the lowest class, or with `break_ties` to the greatest sum of values.
    """
    if classes == 2:
        return (values >= 0).long()
    ahead, behind = torch.tensor(class_pairs(classes), device=values.device).T
    votes = values.new_zeros(*values.shape[:-1], classes)
    votes.scatter_add_(-1, torch.where(values > 0, ahead, behind), torch.ones_like(values))
    if not break_ties:
        return votes.argmax(-1)
    sums = torch.zeros_like(votes).index_add(-1, ahead, values).index_add(-1, behind, -values)
    return sums.masked_fill(votes < votes.amax(-1, keepdim=True), -torch.inf).argmax(-1)
