"""A fitted scikit-learn SVM, read as plain arrays: its dual, its optimality conditions, its votes."""

import itertools
from collections.abc import Callable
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
            # libsvm leaves out the row of a vector's own class.
            for own, row in ((i, j - 1), (j, i)):
                is_own = owners == own
                coefficients[svm.support_[is_own], output] = svm.dual_coef_[row, is_own]
    if _is_one_class(svm):
        classes = [-1, 1]
    return Dual(coefficients, np.array(svm.intercept_, np.float64), classes)


def check_margins(
    svm: Any, dual: Dual, values: Floats, largest_entry: Callable[[], float], sample_weight: Any
) -> None:
    """Raise unless the decision values of the training diagrams are those of an optimum.

    A regression's margins depend on its targets, which it does not keep, and a fit that was stopped
    early has none.

    Args:
        svm: The fitted SVM.
        dual: Its coefficients.
        values: (samples, outputs) decision values.
        largest_entry: Computes that of the Gram matrix. Few calls need it.
        sample_weight: What the SVM was fitted with, or None.
    """
    if dual.classes is None or svm.fit_status_ != 0:
        return
    sizes = np.abs(dual.coefficients)
    relative = sizes
    if sample_weight is not None:
        weights = np.asarray(sample_weight, np.float64)
        relative = sizes / np.where(weights > 0, weights, 1)[:, None]
    bounds, units = _bounds_and_units(svm, dual, relative)
    has_free = np.any((sizes > 0) & (relative < bounds * (1 - 1e-6)), axis=0)

    tolerance = 2 * svm.tol * units  # libsvm stops within `tol`.
    if _margin_error(svm, dual, values, has_free, tolerance) <= 0:
        return
    tolerance += 2.0**-22 * largest_entry() * sizes.sum(0)  # It keeps the kernel in float32.
    if (error := _margin_error(svm, dual, values, has_free, tolerance)) > 0:
        raise ValueError(
            f"The SVM's margins are off by {error:.3g} on these diagrams, so it was fitted on another "
            "kernel. Pass the diagrams, kernel=, scale= and centred= that made its Gram matrix, and "
            "any sample_weight= that it had. Samples of weight 0 must be dropped before fitting."
        )


def _is_one_class(svm: Any) -> bool:
    return hasattr(svm, "offset_")


def _bounds_and_units(svm: Any, dual: Dual, relative: Floats) -> tuple[Floats, Floats]:
    """The bounds on the `relative` coefficients, and for each output the unit of libsvm's `tol`."""
    assert dual.classes is not None
    sizes = np.abs(dual.coefficients)
    ones = np.ones(sizes.shape[1])
    if _is_one_class(svm):
        return ones, ones
    if getattr(svm, "nu", 0) > 0:  # libsvm divides a NuSVC by its margin after solving.
        bounds = relative.max(0)
        return bounds, np.maximum(sizes.sum(0) / (svm.nu * (sizes > 0).sum(0)), bounds)
    ahead, behind = np.array(class_pairs(len(dual.classes))).T
    by_class = np.where(dual.coefficients > 0, svm.class_weight_[ahead], svm.class_weight_[behind])
    return svm.C * by_class, ones


def _margin_error(
    svm: Any, dual: Dual, values: Floats, has_free: NDArray[np.bool_], tolerance: Floats
) -> float:
    """By how much the values miss the conditions of an optimum, beyond each output's tolerance."""
    assert dual.classes is not None
    margin = 0 if _is_one_class(svm) else 1
    supports = dual.coefficients != 0

    # Support vectors lie on or inside the margin. If an output has a free coefficient, which is
    # below its bound, the outermost lies on it.
    outermost = np.where(supports, np.sign(dual.coefficients) * values - margin, -np.inf).max(0)
    of_support = np.where(has_free, np.abs(outermost), outermost) - tolerance

    # A diagram that supports nothing clears every margin of some class, which is its own.
    clearance = np.full((len(values), len(dual.classes)), np.inf)
    for output, (i, j) in enumerate(class_pairs(len(dual.classes))):
        for own, signed in ((i, values[:, output]), (j, -values[:, output])):
            clearance[:, own] = np.minimum(clearance[:, own], signed - margin + tolerance[output])
    if _is_one_class(svm):
        clearance = clearance[:, 1:]
    of_others = -clearance.max(1)[~supports.any(1)]
    return float(max(of_support.max(), of_others.max(initial=-np.inf)))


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
