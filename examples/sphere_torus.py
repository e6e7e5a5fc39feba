"""The demo step by step, on padded tensors and with a training loop of your own."""

from pathlib import Path

import matplotlib.pyplot as plt
import torch
from sklearn.svm import SVC
from torch.nn.functional import binary_cross_entropy

from persunravel import datasets, persistence
from persunravel.nn import (
    BiplaneFromIntervals,
    HilbertGram,
    Rescale,
    Reshear,
    ReshearMode,
    StripAffineFunctional,
)


def main(
    per_class: int = 40,
    columns: int = 200,
    steps: int = 1000,
    figure: Path = Path("figures/sphere_torus.png"),
) -> list[float]:
    """Return the test accuracy of the SVM's bitmap, before and after gradient descent."""
    # 1. Diagrams, as one padded (clouds, bars, 2) tensor a degree. Padded tensors have no weights,
    # so each cloud gets the bars of its 25 subsamples at full weight.
    clouds, labels = datasets.sphere_torus(per_class)
    subsamples = persistence.subsample(clouds, count=25, size=30, seed=0)
    merged = Rescale.arctan(2.0)(persistence.AlphaPersistence(max_degree=2)(subsamples)).merge(25)
    diagrams, _ = merged.to_padded(weights=True)
    train, test = slice(0, per_class // 2), slice(per_class // 2, None)
    training = [degree[train] for degree in diagrams]

    # 2. The Gram matrix between all clouds and the training clouds.
    rows = HilbertGram()(diagrams, training)

    # 3. An SVM on it.
    svm = SVC(kernel="precomputed").fit(rows[train], labels[train])
    print(f"SVM: test accuracy {svm.score(rows[test], labels[test]):.1%}")

    # 4. Bitmaps have the same inner products, so the same sum of them is the SVM's normal.
    # `HilbertDual.from_svm(...).to_linear(...)` does this step in one call.
    biplane = BiplaneFromIntervals(pixel_columns=columns, padding=4, max_overhead=2**31)
    bitmaps = biplane(diagrams)[:, 0, 0]
    coefficients = torch.tensor(svm.dual_coef_[0], dtype=torch.float32)
    normal = torch.tensordot(coefficients, bitmaps[train][svm.support_], 1)
    bias = torch.tensor(svm.intercept_[0])
    strip = StripAffineFunctional(weight=normal, bias=bias, pixel_area=biplane.pixel_area)
    model = torch.nn.Sequential(strip, torch.nn.Sigmoid())

    def report(name: str) -> float:
        with torch.no_grad():
            chances = model(bitmaps[test])
        accuracy = ((chances > 0.5) == labels[test]).float().mean().item()
        entropy = binary_cross_entropy(chances, labels[test].float())
        print(f"{name}: test accuracy {accuracy:.1%}, cross-entropy {entropy:.4f}")
        return accuracy

    accuracies = [report("The SVM as a bitmap")]

    # 5. Gradient descent under fixed penalties smooths the weight, but is far too slow to reach
    # the optimum. `training.StripLogisticRegression` validates the penalties, and does reach it.
    optimiser = torch.optim.SGD(model.parameters(), lr=2e-5 / biplane.pixel_area)
    for _ in range(steps):
        optimiser.zero_grad()
        entropy = binary_cross_entropy(model(bitmaps[train]), labels[train].float())
        (entropy + strip.energy() + strip.variational_energy() / 100).backward()
        optimiser.step()
    accuracies.append(report(f"After {steps} steps of SGD"))

    # 6. Undo the shear, to see the strip as it lies in the plane.
    reshear = Reshear(shape=normal.shape, mode=ReshearMode.ZERO)
    canvas, axes = plt.subplots(1, 2, figsize=(11, 4), layout="compressed")
    limit = normal.abs().max()
    for ax, weight, title in zip(axes, (normal, strip.weight), ("SVM", "After SGD"), strict=True):
        image = ax.imshow(reshear(weight).numpy(force=True), cmap="RdBu_r", vmin=-limit, vmax=limit)
        ax.set(title=title, xticks=[], yticks=[])
    canvas.colorbar(image, ax=axes, label="weight: red for a torus")
    figure.parent.mkdir(parents=True, exist_ok=True)
    canvas.savefig(figure, dpi=130)
    plt.close(canvas)
    return accuracies


if __name__ == "__main__":
    main()
