"""A sparse variational Gaussian process with a probit link."""

import math
from typing import Any, Self

import gpytorch
import torch
from gpytorch import variational
from gpytorch.distributions import MultivariateNormal
from scipy.special import owens_t
from torch import Tensor

from persunravel._runtime.devices import widest
from persunravel.gp._kernel import DiagramKernel

_BATCH = 1024

#: The first learning rates of the posterior, and of the kernel's scales.
_NATURAL_RATE = 0.5
_ADAM_RATE = 0.1


class ProbitGP(gpytorch.models.ApproximateGP):  # type: ignore[misc]
    """Latent functions f, one for each output, with P(target = 1) = Φ(f), under one scaled kernel.

    A step on b samples with m inducing points costs O(outputs · (b m² + m³)).

    Args:
        kernel: Holds the points.
        inducing: (m, 1) rows of its table, which stay fixed.
        outputs: The number of latent functions.

    Example:
        >>> kernel = DiagramKernel(torch.tensor([[-2.0], [-1], [1], [2]]))
        >>> targets = torch.tensor([[0.0], [0], [1], [1]])
        >>> model = ProbitGP(kernel, kernel.rows()).fit(kernel.rows(), targets, steps=10)
        >>> model.probabilities(kernel.rows())[0].round().flatten()
        tensor([0., 0., 1., 1.])
    """

    def __init__(self, kernel: DiagramKernel, inducing: Tensor, outputs: int = 1) -> None:
        shape = torch.Size([outputs])
        posterior = variational.NaturalVariationalDistribution(
            len(inducing), shape, mean_init_std=0
        )
        super().__init__(
            variational.VariationalStrategy(
                self, inducing, posterior, learn_inducing_locations=False
            )
        )
        self.mean = gpytorch.means.ConstantMean()
        self.covariance = gpytorch.kernels.ScaleKernel(kernel)
        # On a logarithmic scale, a few steps reach the large variances that clean classes ask for.
        self.covariance.register_constraint(
            "raw_outputscale", gpytorch.constraints.Positive(torch.exp, torch.log)
        )
        self.likelihood = gpytorch.likelihoods.BernoulliLikelihood()
        self.to(inducing)

    def __call__(self, rows: Tensor, *args: Any, **kwargs: Any) -> MultivariateNormal:
        """GPyTorch factorises in float64 unless it is told otherwise, and Apple GPUs have none."""
        if widest(self.mean.constant.device) == torch.float64:
            return super().__call__(rows, *args, **kwargs)
        with gpytorch.settings.linalg_dtypes(torch.float32):
            return super().__call__(rows, *args, **kwargs)

    def forward(self, rows: Tensor) -> MultivariateNormal:
        return MultivariateNormal(self.mean(rows), self.covariance(rows))

    @torch.enable_grad()
    def fit(
        self, rows: Tensor, targets: Tensor, weights: Tensor | None = None, *, steps: int = 100
    ) -> Self:
        """Raise the evidence lower bound in seeded minibatches.

        The posterior takes natural-gradient steps, and the kernel's scales take Adam's.

        Args:
            rows: (n, 1) rows of the kernel's table.
            targets: (n, outputs) values of 0 and 1.
            weights: (n,) factors on the samples' log likelihoods, by default 1.
            steps: The number of minibatches.
        """
        weights = torch.ones_like(rows[:, 0]) if weights is None else weights
        natural = gpytorch.optim.NGD(self.variational_parameters(), num_data=1, lr=_NATURAL_RATE)
        adam = torch.optim.Adam(self.hyperparameters(), lr=_ADAM_RATE, betas=(0.5, 0.9))
        generator = torch.Generator().manual_seed(0)
        self.train()
        for step in range(steps):
            remaining = min(1, 2 * (1 - step / steps))  # Ever shorter steps average the batches.
            natural.param_groups[0]["lr"] = _NATURAL_RATE * remaining
            adam.param_groups[0]["lr"] = _ADAM_RATE * remaining
            batch = torch.randperm(len(rows), generator=generator)[:_BATCH]
            fits = self.likelihood.expected_log_prob(targets[batch].T, self(rows[batch]))
            evidence = (fits * weights[batch]).sum() * (len(rows) / len(batch))
            self.zero_grad()
            (self.variational_strategy.kl_divergence().sum() - evidence).backward()
            natural.step()
            adam.step()
        self.zero_grad()
        self.eval()
        return self

    @torch.no_grad()
    def probabilities(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The posterior mean and standard deviation of Φ(f), each (n, outputs).

        With h = μ / √(1 + σ²), the mean is p = Φ(h), and the variance is p (1 − p) less twice
        Owen's T(h, 1 / √(1 + 2σ²)).
        """
        latent = self(rows)
        score = latent.mean.T / (1 + latent.variance.T).sqrt()
        slope = (1 + 2 * latent.variance.T).rsqrt()
        owen = torch.from_numpy(owens_t(score.numpy(force=True), slope.numpy(force=True))).to(score)
        mean = torch.erfc(-score / math.sqrt(2)) / 2
        rest = torch.erfc(score / math.sqrt(2)) / 2  # 1 − mean would lose the far tail.
        return mean, (mean * rest - 2 * owen).clamp(min=0).sqrt()
