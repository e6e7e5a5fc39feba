"""`HilbertKernelRidge`: regression that chooses its own kernel and penalty."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted
from torch import Tensor

from persunravel._runtime.checks import check_count, check_scale
from persunravel._runtime.memory import check_memory, host_memory
from persunravel._solvers.modes import default_modes
from persunravel.estimators._base import Array, settings, untensored
from persunravel.estimators._embedding import draw_rows
from persunravel.estimators._kernel_estimator import KernelEstimator
from persunravel.estimators._kernels import NamedKernel
from persunravel.estimators._targets import of_positive_weight, read_targets, read_weights
from persunravel.rkhs import Points
from persunravel.rkhs._ridge import kernel_ridge, leave_one_out

#: The kinds that are tried by default, and the values of gamma for each.
_GAMMAS = {"linear": (0.5,), "rbf": (0.01, 0.04, 0.16, 0.64, 2.5), "laplace": (0.03, 0.5)}

#: The powers for `balance_degrees` after 0. Each run is followed for as long as the error falls.
_POWER_RUNS = ((-0.75, -1.5, -3.0), (0.5, 1.0))

#: The penalties that are tried, relative to the variance of the samples under the kernel.
_ALPHAS = torch.logspace(-8, 4, 37, dtype=torch.float64)

#: Leave-one-out sees at most this many samples, since each kernel costs their cube.
_MOST_VALIDATED = 1000

#: Up to this many samples the regression is exact by default. More get landmarks.
_MOST_EXACT = 10_000
_LANDMARKS = 3000


class _Trial(NamedTuple):
    """Some settings, with their leave-one-out errors."""

    #: The sum over the targets, each in units of its spread.
    error: float
    #: Each target's mean absolute error.
    errors: Tensor
    settings: dict[str, Any]


class _Training(NamedTuple):
    """Samples of positive weight, with their rows among all that were given."""

    x: Points
    rows: Tensor
    targets: Tensor
    weights: Tensor

    def at(self, index: Tensor) -> "_Training":
        return _Training(self.x[index], self.rows[index], self.targets[index], self.weights[index])


@settings
class HilbertKernelRidge(MultiOutputMixin, RegressorMixin, KernelEstimator):  # type: ignore[misc]
    """Kernel ridge regression with an intercept, by default on the exact Hilbert kernel.

    What is left at None is chosen by the mean absolute leave-one-out error, on at most 1,000 of the
    training samples. Several targets share one choice, in which each counts in units of its spread.
    The exact fit takes O(n³) time and O(n²) memory. With m landmarks it takes O(n m²) and O(m²).

    Args:
        alpha: The ridge, on the squared norm of the fitted function under the kernel.
        n_landmarks: Fit on the kernel's values at this many random samples. By default the fit is
            exact up to 10,000 samples, if the memory allows, and has 3,000 landmarks beyond.
        kernel: "linear", "rbf" or "laplace", among which None chooses; another kind of
            `persunravel.rkhs.Kernel`; "precomputed", for which X holds the kernel between the
            samples and all training samples; or a function from two batches to their matrix.
        gamma: The factor in the kernel's formula. None chooses it for "rbf" and "laplace", and is
            0.5 for the others.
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
            None chooses p.
        whiten: Shrink this many principal axes of the features to the spread of the next.

    Attributes:
        best_params_: The values that were chosen for the settings left at None, by name.
        loo_error_: The mean absolute leave-one-out error, ([targets]), in the units of y.
        dual_coef_: (centres, targets) coefficients, with `intercept_`.

    Example:
        >>> from persunravel import Diagrams
        >>> x = Diagrams.from_arrays([[[(0, 1)] * count] for count in range(1, 9)])
        >>> HilbertKernelRidge().fit(x[:7], [10, 20, 30, 40, 50, 60, 70]).predict(x[7:]).round()
        array([80.])
    """

    #: Weak ridges magnify the rounding of the kernel.
    LEAST_TYPE: ClassVar[torch.dtype] = torch.float64

    alpha: float | None = None
    n_landmarks: int | None = None
    kernel: str | Callable[[Any, Any], Any] | None = None  # type: ignore[assignment]
    gamma: float | None = None  # type: ignore[assignment]
    pixel_columns: int | None = None
    whiten: int | None = 0

    @default_modes()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on raw diagrams, on vectors or on a Gram matrix. y is (samples, [targets])."""
        x = self._read(X, fitting=True)
        y = check_array(read_targets(self, y, len(x)), ensure_2d=False, dtype=np.float64)
        weights = read_weights(sample_weight, len(x))
        x, rows = of_positive_weight(x, weights)
        if len(x) < 2:
            raise ValueError("Regression needs two samples of positive weight, but got 1 sample.")
        training = _Training(x, rows, torch.tensor(y).reshape(len(y), -1)[rows], weights[rows])
        count = self._count_centres(len(x))

        best = self._search(training.at(draw_rows(len(x), _MOST_VALIDATED)))
        self.best_params_ = {
            name: value
            for name, value in best.settings.items()
            if getattr(self, name) is None and value is not None
        }
        self.loo_error_ = best.errors.reshape(y.shape[1:]).numpy()[()]

        settled = dataclasses.replace(self, **best.settings)
        centres = settled._fit_kernel(x, rows, draw_rows(len(x), count))
        self.embedding_ = settled.embedding_
        self.kernel_ = settled.kernel_
        self.centres_ = self.kernel_.centres(centres)
        gram = self.kernel_.gram(centres)
        _, _, targets, weights = training
        alpha = best.settings["alpha"]
        if count == len(x):
            coefficients, intercept = kernel_ridge(gram, targets, weights, alpha)
        else:
            coefficients, intercept = self._least_squares(
                self.embedding_.blocks(x), self.centres_, targets, weights, alpha * gram
            )
        self.dual_coef_ = coefficients.contiguous().numpy()
        self.intercept_ = intercept.reshape(y.shape[1:]).numpy()
        return self

    @default_modes()
    def predict(self, X: Any) -> Array:
        """The (samples, [targets]) values."""
        check_is_fitted(self, "dual_coef_")
        values = self._expansion(X, self.centres_, self.dual_coef_)
        values += self.intercept_
        return values.reshape(len(values), *self.intercept_.shape)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of `predict`."""
        return float(super().score(X, untensored(y), untensored(sample_weight)))

    @default_modes()
    def to_torch(self) -> torch.nn.Sequential:
        """`predict` as a differentiable module from raw diagrams, if the kernel is "linear"."""
        check_is_fitted(self, "dual_coef_")
        return self._linear_module(self.centres_, self.dual_coef_, self.intercept_.reshape(-1))

    def _count_centres(self, samples: int) -> int:
        """The exact fit holds the Gram matrix, its scratch and its factors."""
        if self.n_landmarks is not None:
            count = min(samples, check_count("n_landmarks", self.n_landmarks))
        elif samples <= _MOST_EXACT and 5 * 8 * samples**2 <= host_memory():
            count = samples
        else:
            count = min(samples, _LANDMARKS)
        check_memory("The ridge's matrices", (4, count, count), torch.float64, torch.device("cpu"))
        return count

    def _search(self, training: _Training) -> _Trial:
        """Choose the balance of the degrees under one kernel, and then the kernel under it."""
        start: dict[str, Any] = {
            "kernel": "rbf" if self.kernel is None else self.kernel,
            "gamma": self.gamma,
            "balance_degrees": self.balance_degrees,
        }
        if self.gamma is None:
            start["gamma"] = 0.16 if start["kernel"] == "rbf" else 0.5
        is_named = isinstance(start["kernel"], str) and start["kernel"] != "precomputed"
        if self.balance_degrees is not None or not is_named or isinstance(training.x, Tensor):
            return self._try(training, start, vary_kernel=is_named)

        best = self._try(training, start | {"balance_degrees": 0.0}, vary_kernel=False)
        for powers in _POWER_RUNS:
            for power in powers:
                trial = self._try(training, start | {"balance_degrees": power}, vary_kernel=False)
                if not trial.error < 0.999 * best.error:
                    break
                best = trial
            if best.settings["balance_degrees"]:
                break
        return self._try(training, best.settings, vary_kernel=True)

    def _try(self, training: _Training, settings: dict[str, Any], *, vary_kernel: bool) -> _Trial:
        """The best alpha under some settings, and if asked the best named kernel too."""
        model = dataclasses.replace(self, **settings)
        known = model._fit_kernel(training.x, training.rows)
        if not vary_kernel:
            return self._best_alpha(model.kernel_.gram(known), training, settings)
        assert isinstance(model.kernel_, NamedKernel)
        fitted = model.kernel_.kernel
        # The linear kernel needs centred products, and they serve the other candidates too.
        centring = fitted if self.kernel is not None else dataclasses.replace(fitted, kind="linear")
        products = centring.products(known.points)
        trials = []
        for kind in _GAMMAS if self.kernel is None else [fitted.kind]:
            is_fixed = self.gamma is not None or kind not in _GAMMAS
            for gamma in [fitted.gamma] if is_fixed else _GAMMAS[kind]:
                gram = dataclasses.replace(fitted, kind=kind, gamma=gamma).of_products(*products)
                candidate = settings | {"kernel": kind, "gamma": gamma}
                trials.append(self._best_alpha(gram, training, candidate))
        return min(trials, key=lambda trial: trial.error)

    def _best_alpha(self, gram: Tensor, training: _Training, settings: dict[str, Any]) -> _Trial:
        """The errors are absolute, so that a few outlying samples cannot decide."""
        _, _, targets, weights = training
        shares = weights / weights.sum()
        if self.alpha is None:
            variance = float(shares @ gram.diagonal() - shares @ gram @ shares)
            alphas = _ALPHAS * weights.mean() * (variance if variance > 0 else 1)
        else:
            alphas = weights.new_tensor([check_scale(self.alpha, "alpha")])
        errors = shares @ leave_one_out(gram, targets, weights, alphas).abs()
        spreads = shares @ (targets - shares @ targets).abs()
        error, index = (errors / torch.where(spreads > 0, spreads, 1)).sum(1).min(0)
        return _Trial(float(error), errors[index], settings | {"alpha": float(alphas[index])})
