"""A set of graphs and a set of time series, each from its files to a cross-validated score.

python examples/graphs_and_series.py MUTAG.zip GunPoint_TRAIN.txt GunPoint_TEST.txt

The graphs are from the TUDataset collection, and the series from the UCR archive.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import matplotlib.pyplot as plt
import torch
from sklearn.metrics import ConfusionMatrixDisplay
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from persunravel import Diagrams
from persunravel.datasets import read_tu, read_ucr
from persunravel.estimators import HilbertLogisticRegression
from persunravel.persistence import (
    AlphaPersistence,
    CubicalPersistence,
    DelayEmbedding,
    GraphPersistence,
    HeatKernelSignature,
)


def graph_diagrams(path: Path) -> tuple[Diagrams, torch.Tensor]:
    """Extended persistence of the heat that stays at each vertex."""
    graphs = read_tu(path)
    heat = HeatKernelSignature(times=(0.1, 10))(graphs.edge_index, batch=graphs.batch)
    diagrams = GraphPersistence(extended=True)(graphs.edge_index, heat, batch=graphs.batch)
    return diagrams, graphs.labels


def series_diagrams(paths: Sequence[Path]) -> tuple[Diagrams, torch.Tensor]:
    """Three channels: the valleys, the peaks, and the loops of the delay embedding."""
    files = [read_ucr(path) for path in paths]
    series = torch.cat([values for values, _ in files])
    labels = torch.cat([classes for _, classes in files])
    valleys = CubicalPersistence(ndim=1)(series)
    peaks = CubicalPersistence(ndim=1, superlevel=True)(series)
    loops = AlphaPersistence()(DelayEmbedding(dimension=2, delay=5)(series))
    return Diagrams.join_channels(valleys, peaks, loops), labels


def main(
    graphs: Path,
    series: Sequence[Path],
    folds: int = 10,
    figure: Path = Path("figures/graphs_and_series.png"),
) -> list[float]:
    """Return the accuracy on the graphs and on the series."""
    sets = [(graphs.stem, *graph_diagrams(graphs)), (series[0].stem, *series_diagrams(series))]
    splitter = StratifiedKFold(folds, shuffle=True, random_state=0)
    canvas, axes = plt.subplots(1, 2, figsize=(9, 4.5), layout="constrained")
    scores = []
    for (name, x, labels), ax in zip(sets, axes, strict=True):
        y = labels.numpy()
        predicted = cross_val_predict(HilbertLogisticRegression(), x, y, cv=splitter)
        scores.append(float((predicted == y).mean()))
        ConfusionMatrixDisplay.from_predictions(y, predicted, ax=ax, cmap="Blues", colorbar=False)
        ax.set_title(f"{name.removesuffix('_TRAIN')}: {scores[-1]:.1%} over {folds} folds")
        print(ax.get_title())
    figure.parent.mkdir(parents=True, exist_ok=True)
    canvas.savefig(figure)
    plt.close(canvas)
    return scores


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]])
