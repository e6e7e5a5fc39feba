"""`LandmarkClassifier`: kernel least squares on a few centres."""

from typing import Any, Self

import numpy as np
import torch
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from persunravel import rkhs
from persunravel._runtime.checks import check_count, check_scale
from persunravel._runtime.memory import check_memory
from persunravel._solvers.labels import Labels
from persunravel._solvers.modes import default_modes
from persunravel.estimators._base import Array, settings
from persunravel.estimators._embedding import draw_rows
from persunravel.estimators._kernel_estimator import KernelEstimator
from persunravel.estimators._kernels import Known, Landmarks
from persunravel.estimators._targets import Classifier

_SELECTIONS = ("random", "discrepancy", "residual", "kmeans")


@settings
class LandmarkClassifier(Classifier, KernelEstimator):
    """Least squares from K(X, Y), for m landmarks Y, to labels coded as ±1.

    The samples pass through in blocks, so the time is O(n m²) and the memory does not grow with n.

    Args:
        n_landmarks: m. A smaller training set gives one landmark for each sample.
        selection: "random"; "discrepancy", which greedily lowers the MMD to the training set;
            "residual", which greedily lowers the labels' squared error; or "kmeans", whose centres
            are mean bitmaps or, with the exact kernel, weighted diagrams.
        n_candidates: The landmarks are chosen among this many random samples, or m if that is more.
            Their Gram matrix is held in memory.
        alpha: The ridge, on the squared norm of the decision function under the kernel.
        kernel: A kind of `persunravel.rkhs.Kernel`, such as "rbf" or "linear"; "precomputed", for
            which X holds the kernel between the samples and all training samples; or a function
            from two batches, as `fit` gets them, to their matrix.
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
        random_state: Seeds the candidates, the random landmarks and k-means.

    Attributes:
        landmarks_: The centres, as vectors or rescaled `Diagrams`. With "precomputed" they are
            (training samples, m) coefficients.
        landmark_indices_: Their rows in the training set, or None for "kmeans".
        discrepancy_: The biased squared MMD between the landmarks and the candidates.
        dual_coef_: (m, outputs), with `intercept_`.

    Example:
        >>> from persunravel import Diagrams
        >>> x = Diagrams.from_arrays([[[(0, death)]] for death in (1, 2, 5, 6, 9, 10)])
        >>> LandmarkClassifier(n_landmarks=3).fit(x, list("aabbaa")).predict(x[1:4]).tolist()
        ['a', 'b', 'b']
    """

    n_landmarks: int = 100
    selection: str = "residual"
    n_candidates: int = 5000
    alpha: float = 1e-3
    random_state: Any = 0

    @default_modes()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on raw diagrams, on vectors or on a Gram matrix, with labels of any type."""
        if self.selection not in _SELECTIONS:
            raise ValueError(f"selection must be one of {_SELECTIONS}, but got {self.selection!r}.")
        check_scale(self.alpha, "alpha")
        check_count("n_landmarks", self.n_landmarks)
        check_count("n_candidates", self.n_candidates)
        x, labels, rows = self._read_labelled(X, y, sample_weight)

        random = check_random_state(self.random_state)
        subset = draw_rows(len(x), max(self.n_landmarks, self.n_candidates), random)
        shape = (3, len(subset), len(subset))
        check_memory("The candidates' matrices", shape, torch.float64, x.device)
        candidates = self._fit_kernel(x, rows, subset)
        gram = self.kernel_.gram(candidates)
        self.landmarks_, cross, own = self._choose(candidates, gram, labels.at(subset), random)
        self.discrepancy_ = rkhs.discrepancy(gram, cross, own, labels.weights[subset])

        blocks = self._training_blocks(x, candidates)
        coefficients, intercept = self._least_squares(
            blocks, self.landmarks_, _targets(labels), labels.weights, self.alpha * own
        )
        self.dual_coef_, self.intercept_ = coefficients.contiguous().numpy(), intercept.numpy()
        return self

    @default_modes()
    def decision_function(self, X: Any) -> Array:
        """(samples,) for two classes, positive for the second, or else (samples, classes)."""
        check_is_fitted(self, "dual_coef_")
        scores: Array = self._expansion(X, self.landmarks_, self.dual_coef_) + self.intercept_
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def _choose(
        self, candidates: Known, gram: Tensor, labels: Labels, random: np.random.RandomState
    ) -> Landmarks:
        """Choose the landmarks, and set `landmark_indices_`."""
        count = min(self.n_landmarks, len(gram))
        if self.selection == "kmeans":
            self.landmark_indices_: Array | None = None
            inner, _ = self.kernel_.factors()
            products = gram if inner is self.kernel_ else inner.gram(candidates)
            seed = int(random.randint(2**31))
            means = rkhs.kmeans_coefficients(products, count, labels.weights, seed=seed)
            return self.kernel_.mix(candidates, gram, means)

        if self.selection == "random" or count == len(gram):
            chosen = draw_rows(len(gram), count, random)
        elif self.selection == "discrepancy":
            chosen = rkhs.select_by_discrepancy(gram, count, labels.weights)
        else:
            chosen = rkhs.select_by_residual(gram, _targets(labels), count, labels.weights)
        self.landmark_indices_ = candidates.rows[chosen].numpy()
        if self.kernel == "precomputed":  # Its landmarks are coefficients under every selection.
            one_hot = torch.nn.functional.one_hot(chosen, len(gram)).T
            return self.kernel_.mix(candidates, gram, one_hot.to(gram))
        cross = gram[:, chosen]
        return Landmarks(self.kernel_.centres(candidates.at(chosen)), cross, cross[chosen])


def _targets(labels: Labels) -> Tensor:
    """(samples, outputs): 1 for a sample's own class and −1 for the others."""
    return 2.0 * labels.one_hot() - 1
