"""`HilbertLogisticRegression`, the default classifier."""

import math
import warnings
from typing import Any, Self

import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from persunravel import functional
from persunravel._runtime.checks import check_count
from persunravel._solvers.images import Images, Penalty
from persunravel._solvers.modes import default_modes
from persunravel._solvers.strip import fit_logistic
from persunravel.estimators._base import Array, DiagramEstimator, settings
from persunravel.estimators._keywords import Features, fit_embedding
from persunravel.estimators._scaling import Scaling
from persunravel.estimators._targets import Classifier
from persunravel.estimators._vectorisers import PIXEL_COLUMNS, Vectoriser
from persunravel.rkhs.points import inner


@settings
class HilbertLogisticRegression(Classifier, DiagramEstimator):
    """Minimises mean cross-entropy + energy · ‖w‖² + variational · ‖∇w‖² over a strip weight w.

    That is the objective of `persunravel.training.StripLogisticRegression`. The memory holds one
    bitmap a sample, and each step of the solver is one pass over them.

    Args:
        energy: By default both penalties are those with the least Brier score in five-fold
            validation, on at most 4,000 of the training samples.
        variational: Needs `energy`, and is then 0 by default.
        class_weight: A weight for each label, or "balanced".
        features: What stands for a diagram: "bitmap", "image", "landscape", "silhouette", "betti"
            or "perslay"; any torch layer on rescaled diagrams; or a list of these, side by side.
            Only a bitmap alone is smoothed; the others get the `energy` penalty and no other.
        pixel_columns: The bitmap's pixels across the range.
        rescale: The map into the range. One without windows, such as `Rescale(margin=0.05)` or the
            default `Rescale()`, is fitted to the training set.
        sqrt: Take each feature's square root, so that a few long bars count against many short ones.

    Attributes:
        weight_: The strip weight, ([classes,] [channels,] rows, columns). Two classes have one.
            With other features it is ([classes,] features).
        bias_: One for each strip.
        energy_: The penalty that was used, like `variational_`.

    Example:
        >>> from persunravel import Diagrams
        >>> x = Diagrams.from_arrays([[[(0, death)]] for death in (1, 2, 3, 7, 8, 9)])
        >>> model = HilbertLogisticRegression().fit(x, list("aaabbb"))
        >>> model.predict(Diagrams.from_arrays([[[(0, 2.5)]], [[(0, 7.5)]]])).tolist()
        ['a', 'b']
    """

    features: Features | None = None
    pixel_columns: int = PIXEL_COLUMNS
    sqrt: bool = False
    energy: float | None = None
    variational: float | None = None

    @default_modes()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on raw diagrams, with labels of any type."""
        check_count("pixel_columns", self.pixel_columns)
        penalty = Penalty.given(self.energy, self.variational)
        x, labels, _ = self._read_labelled(X, y, sample_weight)
        self.embedding_, _ = fit_embedding(
            x,
            rescale=self.rescale,
            features=self.features,
            pixel_columns=self.pixel_columns,
            sqrt=self.sqrt,
        )
        if self.variational and self._vectoriser.mask.ndim == 1:
            raise ValueError(
                "variational smooths a weight on the strip, and these features lie on none. "
                "Leave it out."
            )
        area = self._vectoriser.area
        values = self.embedding_.vectors(x).div_(math.sqrt(area))
        images = Images(values, self._vectoriser.mask, area).compact()
        del values  # `compact` may have made a smaller copy.
        solver = fit_logistic(images, labels, penalty)
        if not solver.converged:
            warnings.warn(
                "The fit did not converge. Raise energy.", ConvergenceWarning, stacklevel=3
            )
        self.energy_, self.variational_ = solver.penalty
        weight, bias = solver.split(solver.best)
        # The weight takes in any scaling, so that it acts on the features as they come.
        weight = self.embedding_.scaling.transposed(weight)
        self.embedding_.scaling = Scaling()
        self.weight_, self.bias_ = weight.squeeze(0).numpy(), bias.squeeze(0).numpy()
        return self

    def decision_function(self, X: Any) -> Array:
        """The logits: (samples,) for two classes, positive for the second, or (samples, classes)."""
        return self._logits(X).numpy()

    def predict_proba(self, X: Any) -> Array:
        """The (samples, classes) probabilities, in the order of `classes_`."""
        return functional.class_scores(self._logits(X)).softmax(1).numpy()

    @default_modes()
    def to_torch(self) -> torch.nn.Sequential:
        """`decision_function` as a differentiable module: the `Rescale`, then the strip's layers."""
        weight, bias = self._strips()
        return self.embedding_.to_torch(weight, bias)

    @property
    def _vectoriser(self) -> Vectoriser:
        assert self.embedding_.vectoriser is not None
        return self.embedding_.vectoriser

    def _strips(self) -> tuple[Tensor, Tensor]:
        """The weight and the bias, with an axis for the outputs."""
        check_is_fitted(self, "weight_")
        weight = torch.tensor(self.weight_).reshape(-1, *self._vectoriser.mask.shape)
        return weight, torch.tensor(self.bias_).reshape(-1)

    @default_modes()
    def _logits(self, X: Any) -> Tensor:
        weight, bias = self._strips()
        normals = weight[:, self._vectoriser.mask] * math.sqrt(self._vectoriser.area)
        return (self._map(X, lambda points: inner(points, normals)) + bias).squeeze(1)
