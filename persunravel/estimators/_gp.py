"""`HilbertGPClassifier`. GPyTorch is imported only when one is fitted or loaded."""

import copy
import dataclasses
from typing import Any, Self

import torch
from torch import Tensor

from persunravel import rkhs
from persunravel._runtime.checks import check_count
from persunravel._solvers.axes import eigenpairs
from persunravel._solvers.modes import default_modes
from persunravel.estimators._base import Array, settings
from persunravel.estimators._embedding import MOST_FITTED, draw_rows
from persunravel.estimators._kernel_estimator import KernelEstimator
from persunravel.estimators._kernels import Known
from persunravel.estimators._targets import Classifier
from persunravel.rkhs import Kernel, Points
from persunravel.rkhs.points import join


@settings
class HilbertGPClassifier(Classifier, KernelEstimator):
    """A variational Gaussian process with a probit link, which says how sure it is.

    The inducing diagrams are chosen greedily, to lower their MMD to the training set. The kernel's
    height and length scale are learnt. With many classes each is set against the rest, and the
    probabilities are normalised. After one pass over the samples, the time depends only on
    `n_inducing` and `n_steps`. It needs GPyTorch, the extra `gp`.

    Args:
        n_inducing: The most inducing diagrams.
        n_steps: The optimiser's steps, each on at most 1,024 samples.
        kernel: A kind of `persunravel.rkhs.Kernel`, such as "rbf" or "linear"; "precomputed", for
            which X holds the kernel between the samples and all training samples; or a function
            from two batches, as `fit` gets them, to their matrix. "sigmoid" is no covariance.
        gamma: The factor in the kernel's formula, which is in units of the data's variance.
        degree: The power of the "polynomial" kernel.
        coef0: The constant of the "polynomial" and "sigmoid" kernels, by default 1 and 0.
        features: What stands for a diagram: "bitmap", "image", "landscape", "silhouette", "betti"
            or "perslay"; any torch layer on rescaled diagrams; or a list of these, side by side.
        pixel_columns: The bitmap's pixels across the range. Without `features`, None gives the
            exact Hilbert kernel.
        rescale: The map into the range. One without windows, such as `Rescale(margin=0.05)` or the
            default `Rescale()`, is fitted to the training set.
        sqrt: Take each feature's square root, so that a few long bars count against many short ones.
        balance: Scale the channels to equal variances, for filtrations of unlike kinds.
        balance_degrees: Scale the degrees to equal variances, so that the many bars of one cannot
            drown the few of another. A number p divides each by its spread to the power p.
            The default is True, except for the exact "linear" kernel.
        whiten: Shrink this many principal axes of the features to the spread of the next. The
            default for features of diagrams is one axis for every 100 samples, up to 30.
        class_weight: A weight for each label, or "balanced".

    Attributes:
        inducing_indices_: The rows of the training set that are inducing diagrams.
        model_: The `persunravel.gp.ProbitGP`.

    Example:
        >>> from persunravel import Diagrams
        >>> x = Diagrams.from_arrays([[[(0, death)]] for death in (1, 2, 3, 7, 8, 9)])
        >>> model = HilbertGPClassifier(n_steps=10).fit(x, list("aaabbb"))
        >>> probabilities, deviations = model.predict_proba(x, return_std=True)
        >>> probabilities.argmax(1)
        array([0, 0, 0, 1, 1, 1])
    """

    n_inducing: int = 100
    n_steps: int = 100

    @default_modes()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on raw diagrams, on vectors or on a Gram matrix, with labels of any type."""
        try:
            from persunravel import gp
        except ModuleNotFoundError as error:
            raise ImportError("HilbertGPClassifier needs: pip install gpytorch") from error
        count = check_count("n_inducing", self.n_inducing)
        steps = check_count("n_steps", self.n_steps)
        x, labels, rows = self._read_labelled(X, y, sample_weight)

        subset = draw_rows(len(x), max(count, MOST_FITTED))
        candidates = self._fit_kernel(x, rows, subset)
        gram = self.kernel_.gram(candidates)
        chosen = rkhs.select_by_discrepancy(gram, min(count, len(x)), labels.weights[subset])
        self.inducing_indices_ = candidates.rows[chosen].numpy()

        inducing, kernel = self._fit_coordinates(candidates.at(chosen))
        covariance = gp.DiagramKernel(inducing, kernel)
        self.model_ = gp.ProbitGP(covariance, covariance.rows(), labels.outputs)
        blocks = self._training_blocks(x, candidates)
        samples = torch.cat([self._coordinates(points) for _, points in blocks])
        targets = labels.one_hot().double()
        self.model_.fit(covariance.add(samples), targets, labels.weights, steps=steps)
        covariance.table = inducing
        return self

    @default_modes()
    def predict_proba(self, X: Any, return_std: bool = False) -> Any:
        """The (samples, classes) probabilities, and if asked their posterior standard deviations."""
        means, deviations = self._map(X, self._posterior).unbind(2)
        if len(self.classes_) == 2:
            means, deviations = torch.cat([1 - means, means], 1), deviations.repeat(1, 2)
        total = means.sum(1, keepdim=True)
        probabilities = (means / total).numpy()
        return (probabilities, (deviations / total).numpy()) if return_std else probabilities

    def decision_function(self, X: Any) -> Array:
        """The log-odds of the second of two classes, or else (samples, classes) log-probabilities."""
        logs = torch.from_numpy(self.predict_proba(X)).clamp(min=1e-300).log()
        return (logs[:, 1] - logs[:, 0] if len(self.classes_) == 2 else logs).numpy()

    def _fit_coordinates(self, inducing: Known) -> tuple[Tensor, Kernel]:
        """Find a basis for the inducing points' span. Return them, and the kernel, in coordinates."""
        inner, kernel = self.kernel_.factors()
        points = inducing.points.to(torch.float64)
        if kernel.mean is not None:  # The kernel reads the products with its mean too.
            points = join([points, kernel.mean.to(torch.float64)])
        basis = inducing._replace(points=points)
        self._basis = inner.centres(basis)
        values, vectors = eigenpairs(inner.gram(basis))
        self._to_coordinates = vectors * values.rsqrt()
        coordinates = self._coordinates(points)
        if kernel.mean is not None:
            return coordinates[:-1], dataclasses.replace(kernel, mean=coordinates[-1:])
        # A user's kernel has any units, and GPyTorch's jitter is absolute.
        height = float(coordinates.square().sum(1).mean())
        return coordinates, dataclasses.replace(kernel, variance=height or 1.0)

    def _coordinates(self, points: Points) -> Tensor:
        """Short vectors with the points' norms, and their products with the inducing points.

        A sparse model reads no other products. The last coordinate is the distance from the span.
        """
        inner, _ = self.kernel_.factors()
        points = points.to(torch.float64)
        within = inner(points, self._basis) @ self._to_coordinates
        beyond = (inner.diagonal(points) - within.square().sum(1)).clamp(min=0).sqrt()
        return torch.cat([within, beyond[:, None]], 1)

    def _posterior(self, points: Points) -> Tensor:
        model = copy.deepcopy(self.model_)
        rows = model.covariance.base_kernel.add(self._coordinates(points))
        return torch.stack(model.probabilities(rows), 2)
