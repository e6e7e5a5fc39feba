"""What the estimators share: their settings, and the checks on samples and labels."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar, dataclass_transform

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
from torch import Tensor

from persunravel import functional
from persunravel.diagrams import Diagrams
from persunravel.estimators._embedding import Embedding
from persunravel.nn import Rescale
from persunravel.rkhs import Kernel, Points
from persunravel.rkhs.logistic import Labels

Array = NDArray[Any]
T = TypeVar("T")

#: The rescaling and the whitening are fitted on at most this many samples.
MOST_FITTED = 5000


@dataclass_transform(kw_only_default=True, eq_default=False)
def settings(cls: type[T]) -> type[T]:
    """Write the constructor that scikit-learn asks for: it stores each field, inherited ones too."""
    return dataclasses.dataclass(cls, kw_only=True, repr=False, eq=False)


def draw_rows(samples: int, count: int, random: np.random.RandomState | None = None) -> Tensor:
    """At most `count` distinct rows, ascending; by default always the same."""
    random = np.random.RandomState(0) if random is None else random
    return torch.from_numpy(np.sort(random.permutation(samples)[:count]))


@settings
class DiagramEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator on raw diagrams, which it rescales itself. It computes on the CPU."""

    #: Whether a (samples, features) array may stand in for diagrams.
    TAKES_VECTORS: ClassVar[bool] = False

    rescale: Rescale | None = None

    def _read(self, X: Any, *, fitting: bool) -> Points:
        """Check the samples, and that they are of the kind that `fit` saw."""
        if not fitting:
            check_is_fitted(self, "embedding_")
        if isinstance(X, list | tuple) and X and all(isinstance(x, Diagrams) for x in X):
            X = Diagrams.cat(X)
        fitted_on_diagrams = not fitting and self.embedding_.rescale is not None
        if isinstance(X, Diagrams):
            if not (fitting or fitted_on_diagrams):
                raise TypeError("The estimator was fitted on an array, but X is a Diagrams.")
            if len(X) == 0:
                raise ValueError("X holds no diagrams, but at least one is needed.")
            return X.detach().to("cpu")
        nested = isinstance(X, list | tuple) and X and isinstance(X[0], list | tuple) and X[0]
        if fitted_on_diagrams or not self.TAKES_VECTORS or (nested and np.ndim(X[0][0]) > 0):
            raise TypeError(
                f"X must be a Diagrams, but got {type(X).__name__}. A persistence layer makes one, "
                "and so do Diagrams.from_arrays and the other constructors."
            )
        X = _on_host(X)
        X = validate_data(self, X, reset=fitting, dtype=[np.float64, np.float32], order="C")
        return torch.from_numpy(np.require(X, requirements="W"))

    def _fit_embedding(self, x: Points, **options: Any) -> None:
        few = x if len(x) <= MOST_FITTED else x[draw_rows(len(x), MOST_FITTED)]
        self.embedding_: Embedding = Embedding(few, rescale=self.rescale, **options)

    def _map(self, X: Any, work: Callable[[Any], Tensor]) -> Tensor:
        """Apply `work` to the points of new samples, a block at a time."""
        x = self._read(X, fitting=False)
        return torch.cat([work(points) for _, points in self.embedding_.blocks(x)])


@settings
class BitmapEstimator(DiagramEstimator):
    """An estimator on the diagrams' bitmaps or, without `pixel_columns`, on their exact kernel."""

    pixel_columns: int | None = 32
    sqrt: bool = False

    def _fit_embedding(self, x: Points, **options: Any) -> None:
        super()._fit_embedding(x, pixel_columns=self.pixel_columns, sqrt=self.sqrt, **options)


@settings
class DiagramClassifier(ClassifierMixin, BitmapEstimator):  # type: ignore[misc]
    """A classifier whose `decision_function` is positive for class 1, or greatest for the class."""

    class_weight: dict[Any, float] | str | None = None

    def predict(self, X: Any) -> Array:
        """The label of each sample."""
        scores = self.decision_function(X)
        winners = functional.class_scores(torch.from_numpy(scores)).argmax(1)
        return self.classes_.take(winners.numpy())

    def _read_labelled(self, X: Any, y: Any, sample_weight: Any) -> tuple[Points, Labels, Tensor]:
        """Check a training set. Return it without its samples of weight 0, and a mask of the rest."""
        x = self._read(X, fitting=True)
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        y = column_or_1d(_on_host(y), warn=True)
        weights = np.ones(len(x)) if sample_weight is None else _on_host(sample_weight)
        weights = np.asarray(weights, np.float64)
        for name, given in (("y", y), ("sample_weight", weights)):
            if given.shape != (len(x),):
                raise ValueError(
                    f"{name} must have one entry for each of the {len(x)} samples, but has shape "
                    f"{given.shape}."
                )
        if (missing := np.flatnonzero((y != y) | np.equal(y.astype(object), np.array(None)))).size:
            raise ValueError(
                f"The label of sample {missing[0]} is NaN or None. Leave that sample out."
            )
        check_classification_targets(y)
        weights = weights * compute_sample_weight(self.class_weight, y)
        if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
            raise ValueError(
                "Sample and class weights must be finite, at least 0 and not all zero."
            )
        kept = torch.from_numpy(weights > 0)
        classes, indices = np.unique(y[weights > 0], return_inverse=True)
        if len(classes) < 2:
            raise ValueError(
                f"The samples of positive weight have one class, {classes.tolist()[0]!r}. "
                "A classifier needs at least two classes."
            )
        self.classes_: Array = classes
        labels = Labels(torch.from_numpy(indices), torch.from_numpy(weights)[kept], len(classes))
        return x if kept.all() else x[kept], labels, kept


@settings
class KernelClassifier(DiagramClassifier):
    """A classifier on a `persunravel.rkhs.Kernel`."""

    TAKES_VECTORS: ClassVar[bool] = True

    kernel: str = "rbf"
    gamma: float = 0.5
    degree: int = 3
    coef0: float | None = None
    balance: bool = False
    whiten: int | None = None

    def gram(self, X: Any, Y: Any = None) -> Array:
        """The fitted kernel between raw samples, (len(X), len(Y)). By default Y is X."""
        x = self._read(X, fitting=False)
        y = None if Y is None else self.embedding_(self._read(Y, fitting=False))
        return self.kernel_(self.embedding_(x), y).numpy()

    def _fit_kernel(self, x: Points, rows: Tensor | slice = slice(None)) -> Points:
        """Fit the embedding on x and the kernel on its `rows`, and return their points."""
        kernel = Kernel(self.kernel, gamma=self.gamma, degree=self.degree, coef0=self.coef0)
        whiten = self.whiten
        if whiten is None:
            on_bitmaps = isinstance(x, Diagrams) and self.pixel_columns is not None
            whiten = min(30, len(x) // 100) if on_bitmaps else 0
        self._fit_embedding(x, balance=self.balance, whiten=whiten)
        points = self.embedding_(x[rows])
        self.kernel_: Kernel = kernel.fit(points)
        return points


def _on_host(values: Any) -> Any:
    return values.numpy(force=True) if isinstance(values, Tensor) else values
