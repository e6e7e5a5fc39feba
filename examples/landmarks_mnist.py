"""Classify MNIST from 100 landmarks, chosen in four ways.

python examples/landmarks_mnist.py [FOLDER]   (torchvision downloads MNIST into it if need be)
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import torch
from sklearn.metrics import ConfusionMatrixDisplay
from torchvision.datasets import MNIST

from persunravel import Diagrams
from persunravel.estimators import LandmarkClassifier
from persunravel.persistence import CubicalPersistence, HeightFiltration


def main(
    folder: Path = Path("data"),
    samples: int = 5000,
    landmarks: int = 100,
    figure: Path = Path("figures/landmarks_mnist.png"),
) -> dict[str, float]:
    """Return each selection's test accuracy."""
    train, test = (MNIST(folder, train=part, download=True) for part in (True, False))
    # Sweeping a digit in 16 directions records where its strokes start, meet and close a loop.
    persistence = torch.nn.Sequential(HeightFiltration(directions=16), CubicalPersistence())
    # The sweeps are far larger than their diagrams, so they are made a batch at a time.
    x = Diagrams.cat([persistence(batch) for batch in train.data[:samples].split(500)])
    x_test = Diagrams.cat([persistence(batch) for batch in test.data.split(500)])
    y = train.targets[:samples]

    scores = {}
    predictions = {}
    for selection in ("random", "discrepancy", "kmeans", "residual"):
        model = LandmarkClassifier(
            n_landmarks=landmarks, selection=selection, pixel_columns=12, sqrt=True
        )
        predictions[selection] = model.fit(x, y).predict(x_test)
        scores[selection] = float((predictions[selection] == test.targets.numpy()).mean())
        print(
            f"{selection:12} accuracy {scores[selection]:.1%}, discrepancy {model.discrepancy_:.4f}"
        )

    canvas, ax = plt.subplots(figsize=(6.5, 6), layout="constrained")
    ConfusionMatrixDisplay.from_predictions(
        test.targets, predictions["residual"], ax=ax, cmap="Blues", colorbar=False
    )
    ax.set_title(f"{landmarks} landmarks, chosen by residual: {scores['residual']:.1%}")
    figure.parent.mkdir(parents=True, exist_ok=True)
    canvas.savefig(figure)
    plt.close(canvas)
    return scores


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:2]))
