"""`HilbertSVC`: libsvm on a kernel of diagrams."""

from typing import Any, Self

import numpy as np
import torch
from sklearn.svm import SVC
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from persunravel._runtime.checks import check_scale
from persunravel._runtime.memory import check_memory
from persunravel._solvers.modes import default_modes
from persunravel.estimators._base import Array, settings
from persunravel.estimators._kernel_estimator import KernelEstimator
from persunravel.estimators._targets import Classifier
from persunravel.functional._svm import read_dual
from persunravel.rkhs import Points


@settings
class HilbertSVC(Classifier, KernelEstimator):
    """scikit-learn's `SVC` on a `persunravel.rkhs.Kernel` of diagrams, or of plain vectors.

    It holds the n × n Gram matrix, so beyond some 20,000 samples use `LandmarkClassifier`.

    Args:
        C: The cost of violating the margin. The kernel is in units of the data's variance.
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

    Attributes:
        support_: The rows of the training set that are support vectors.
        svc_: The `SVC`, fitted on the samples of positive weight.

    Example:
        >>> from persunravel import Diagrams
        >>> x = Diagrams.from_arrays([[[(0, death)]] for death in (1, 2, 5, 6, 9, 10)])
        >>> HilbertSVC().fit(x, list("aabbaa")).predict(x[1:4]).tolist()
        ['a', 'b', 'b']
    """

    C: float = 10.0

    @default_modes()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on raw diagrams, on vectors or on a Gram matrix, with labels of any type."""
        svc = SVC(kernel="precomputed", C=check_scale(self.C, "C"), break_ties=True)
        x, labels, rows = self._read_labelled(X, y, sample_weight)
        check_memory(
            "The Gram matrix and its scratch", (3, len(x), len(x)), torch.float64, x.device
        )
        known = self._fit_kernel(x, rows)
        gram = self.kernel_.gram(known)
        self.svc_ = svc.fit(gram.numpy(), labels.indices, labels.weights.numpy())
        support = known.at(torch.from_numpy(svc.support_).long())
        self.support_ = support.rows.numpy()
        self.support_points_ = self.kernel_.centres(support)
        return self

    @default_modes()
    def decision_function(self, X: Any) -> Array:
        """(samples,) for two classes, or else (samples, classes): votes, plus a part to break ties."""

        def decide(points: Points) -> Tensor:
            gram = np.zeros((len(points), self.svc_.shape_fit_[0]))
            gram[:, self.svc_.support_] = self.kernel_(points, self.support_points_).numpy()
            return torch.from_numpy(self.svc_.decision_function(gram))

        return self._map(X, decide).numpy()

    @default_modes()
    def to_torch(self) -> torch.nn.Sequential:
        """A linear SVM as a differentiable module: the `Rescale`, then a strip or a `HilbertDual`.

        For two classes it gives `decision_function`, and for more the values of each pair of them.
        """
        check_is_fitted(self, "svc_")
        dual = read_dual(self.svc_, self.svc_.shape_fit_[0])
        coefficients = dual.coefficients[self.svc_.support_]
        return self._linear_module(
            self.support_points_, coefficients, dual.intercepts, self.classes_.tolist()
        )
