"""Linear against RBF kernels, and a Gaussian process, where no linear model can succeed.

Each cloud has two rings, and its class says whether they are alike in size. A linear model adds up
one score for each bar. So if small + small and large + large are both "alike", so is small + large.
"""

import math
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch

from persunravel import plot
from persunravel.estimators import HilbertGPClassifier, HilbertSVC
from persunravel.persistence import AlphaPersistence


def ring_pairs(samples: int) -> tuple[torch.Tensor, np.ndarray]:
    """Clouds of two noisy rings, each with a radius near 1 or near 2, and their labels."""
    large = torch.rand(samples, 2) < 0.5
    radii = 1 + large + 0.2 * torch.randn(samples, 2)
    angles = torch.arange(40) * (2 * math.pi / 40)
    rings = radii[..., None, None] * torch.stack([angles.cos(), angles.sin()], 1)
    rings[:, 1, :, 0] += radii.sum(1, keepdim=True)
    clouds = rings.flatten(1, 2) + 0.05 * torch.randn(samples, 80, 2)
    return clouds, np.where(large[:, 0] == large[:, 1], "alike", "unlike")


def main(
    samples: int = 300, steps: int = 100, figure: Path = Path("figures/kernels_and_gp.png")
) -> dict[str, float]:
    """Train on half of the samples, and return each model's accuracy on the rest."""
    torch.manual_seed(0)
    clouds, y = ring_pairs(samples)
    x, half = AlphaPersistence()(clouds), samples // 2

    models = {
        "linear SVM": HilbertSVC(kernel="linear"),
        "RBF SVM": HilbertSVC(kernel="rbf"),
        "Gaussian process": HilbertGPClassifier(n_inducing=30, n_steps=steps),
    }
    canvas, axes = plt.subplots(1, 3, figsize=(16, 5), layout="constrained")
    scores = {}
    for (name, model), ax in zip(models.items(), axes, strict=True):
        scores[name] = model.fit(x[:half], y[:half]).score(x[half:], y[half:])
        if isinstance(model, HilbertSVC):
            plot.decision(model, x, y, ax=ax, support=model.support_)
        else:
            plot.probabilities(model, x, y, ax=ax)
        ax.set_title(f"{name}: {scores[name]:.0%} of the test set")
        print(ax.get_title())

    probabilities, deviations = models["Gaussian process"].predict_proba(x[half:], return_std=True)
    least_sure = deviations[:, 0].argmax()
    print(
        f"Least sure: P(alike) = {probabilities[least_sure, 0]:.2f} ± {deviations[least_sure, 0]:.2f}"
    )
    figure.parent.mkdir(parents=True, exist_ok=True)
    canvas.savefig(figure)
    plt.close(canvas)
    return scores


if __name__ == "__main__":
    main()
