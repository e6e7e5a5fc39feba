"""`HilbertFeatures`: diagrams as vectors, for any other estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from persunravel._runtime.checks import check_count
from persunravel._solvers.modes import default_modes
from persunravel.estimators._base import Array, DiagramEstimator, settings
from persunravel.estimators._embedding import MOST_FITTED, draw_rows
from persunravel.estimators._keywords import Features, fit_embedding
from persunravel.estimators._scaling import Projection
from persunravel.estimators._vectorisers import PIXEL_COLUMNS
from persunravel.rkhs import Points


@settings
class HilbertFeatures(TransformerMixin, DiagramEstimator):  # type: ignore[misc]
    """Each diagram as a vector: by default the pixels of its bitmap that a bar can reach.

    Their dot products approach the Hilbert kernel. D degrees give (D + 1) P (P + 1) / 2 of them for
    each channel, and a diagram with k bars costs O(k + features). After any balancing, and with
    `components`, the variances of the output add up to 1.

    Args:
        features: What stands for a diagram: "bitmap", "image", "landscape", "silhouette", "betti"
            or "perslay"; any torch layer on rescaled diagrams; or a list of these, side by side.
        pixel_columns: P, the bitmap's pixels across the range.
        rescale: The map into the range. One without windows, such as `Rescale(margin=0.05)` or the
            default `Rescale()`, is fitted to the training set.
        sqrt: Take each feature's square root, so that a few long bars count against many short ones.
        balance: Scale the channels to equal variances, for filtrations of unlike kinds.
        balance_degrees: Scale the degrees to equal variances, so that the many bars of one cannot
            drown the few of another. A number p divides each by its spread to the power p.
        whiten: Shrink this many principal axes of the features to the spread of the next.
        components: Give the centred coordinates along this many principal axes in place of the
            features, or along as many as 5,000 training samples have. The features are then made a few
            samples at a time, so their matrix need not fit in memory.

    Example:
        >>> from persunravel import Diagrams
        >>> x = Diagrams.from_arrays([[[(0, 10)]], [[(0, 30), (5, 20)]]])
        >>> HilbertFeatures(pixel_columns=8).fit_transform(x).shape
        (2, 72)
    """

    features: Features | None = None
    pixel_columns: int = PIXEL_COLUMNS
    sqrt: bool = False
    balance: bool = False
    balance_degrees: float = False
    whiten: int = 0
    components: int | None = None

    @default_modes()
    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the rescaling, and the balance, whitening and components if they are asked for."""
        self._fit(self._read(X, fitting=True))
        return self

    @default_modes()
    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """`fit` and `transform`, which share their work."""
        x = self._read(X, fitting=True)
        vectors = self._fit(x)
        if not isinstance(vectors, Tensor) or len(vectors) < len(x):
            return self.transform(X)
        return (vectors if self.components is None else self.projection_(vectors)).numpy()

    @default_modes()
    def transform(self, X: Any) -> Array:
        """The (samples, features) matrix, in the float type of the diagrams."""
        check_is_fitted(self, "embedding_")
        if self.components is None:
            return self.embedding_.vectors(self._read(X, fitting=False)).numpy()
        return self._map(X, self.projection_).numpy()

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Each feature's place, such as "c0_r5_j1" for a bitmap's channel, row and column."""
        check_is_fitted(self, "embedding_")
        if self.components is not None:
            return np.array([f"component{i}" for i in range(len(self.projection_.centre))], object)
        assert self.embedding_.vectoriser is not None
        return np.array(self.embedding_.vectoriser.names(), object)

    def _fit(self, x: Points) -> Points | None:
        """Fit, and return the features of the samples that this took, if it had to compute them."""
        check_count("pixel_columns", self.pixel_columns)
        keywords = self.get_params(deep=False)
        components = keywords.pop("components")
        if components is None:
            self.embedding_, points = fit_embedding(x, **keywords)
            return points

        check_count("components", components)
        whiten = check_count("whiten", keywords.pop("whiten"), 0)  # The projection does it.
        x = x[draw_rows(len(x), MOST_FITTED)]
        embedding, points = fit_embedding(x, **keywords)
        vectors = points if isinstance(points, Tensor) else embedding.vectors(x)
        self.projection_ = Projection.fit(embedding.without_strays(vectors, x), components, whiten)
        self.embedding_ = embedding
        return vectors
