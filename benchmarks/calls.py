"""Every public call with an input of a given size, and the peers of some, for `interfaces` to time."""

import functools
import io
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import gudhi
import matplotlib.pyplot as plt
import numpy as np
import torch
from gudhi.representations import ProminentPoints
from sklearn.svm import SVC

from persunravel import (
    Diagrams,
    datasets,
    estimators,
    explain,
    nn,
    persistence,
    plot,
    read_diagrams,
    training,
)


def ragged(labels: np.ndarray, bars: int, dtype: torch.dtype, seed: int) -> Diagrams:
    """Diagrams of two classes, with many short bars and a few long ones."""
    random = np.random.default_rng(seed)
    means = random.gamma(4, 1 / 4, (len(labels), 1)) * bars * np.array([0.5, 0.4, 0.1])
    sizes = 1 + random.poisson(means)
    slots = np.repeat(np.arange(sizes.size), sizes.ravel())
    births = random.beta(2 + labels[slots // 3] / 2, 5) * (slots % 3 > 0)
    ends = np.stack([births, births + (1 - births) * random.beta(1, 9, len(slots))], 1) * 1.5
    ends[sizes.cumsum()[::3] - 1, 1] = np.inf
    return Diagrams(torch.tensor(ends, dtype=dtype), sizes)


@functools.cache
def scene(samples: int, bars: int, dtype: torch.dtype = torch.float32) -> SimpleNamespace:
    """Two batches with the same labels."""
    labels = np.arange(samples) % 2
    x, y = (ragged(labels, bars, dtype, samples + side) for side in range(2))
    return SimpleNamespace(x=x, y=y, labels=labels, samples=samples, bars=bars)


def dual(s: SimpleNamespace) -> nn.HilbertDual:
    train = scene(100, s.bars)
    svm = SVC(kernel="precomputed").fit(nn.HilbertGram()(train.x), train.labels)
    return nn.HilbertDual.from_svm(svm, train.x)


def linear(outputs: int | None = None) -> nn.HilbertLinear:
    layer = nn.HilbertLinear(pixel_columns=48, degrees=3, outputs=outputs)
    torch.nn.init.normal_(layer.weight)
    return layer


def biplanes(s: SimpleNamespace) -> torch.Tensor:
    return nn.BiplaneFromIntervals(pixel_columns=24)(s.x)


def noise(s: SimpleNamespace, *shape: int) -> torch.Tensor:
    return torch.rand(s.samples, *shape, dtype=s.x.dtype)


def images(s: SimpleNamespace) -> torch.Tensor:
    side = 2 + round(s.bars**0.5) * 2
    return noise(s, side, side + 3)


def graphs(s: SimpleNamespace) -> tuple[torch.Tensor, torch.Tensor]:
    """The edges and the `batch` of random graphs."""
    size = 2 + s.bars // 10
    edges = torch.randint(size, (2, s.samples, 2 * size)) + size * torch.arange(s.samples)[:, None]
    return edges.flatten(1), torch.arange(s.samples).repeat_interleave(size)


def graph_persistence(s: SimpleNamespace, **settings: Any) -> tuple[Any, ...]:
    (edges, batch), layer = graphs(s), persistence.GraphPersistence(**settings)
    return (lambda v: layer(edges, v, batch=batch)), torch.rand(len(batch), dtype=s.x.dtype)


#: For each layer, a function from a scene to the call and its arguments.
LAYERS: dict[str, Callable[[SimpleNamespace], tuple[Any, ...]]] = {
    "HilbertGram, against 100": lambda s: (nn.HilbertGram(), s.x, s.y[:100]),
    "HilbertGram.product": lambda s: (nn.HilbertGram().product, s.x, s.y, noise(s)),
    "HilbertKernel": lambda s: (nn.HilbertKernel(), s.x, s.y),
    "HilbertLoss": lambda s: (nn.HilbertLoss(), s.x, s.y),
    "MMDLoss": lambda s: (nn.MMDLoss(), s.x, s.y),
    "HilbertDual": lambda s: (dual(s), s.x),
    "BiplaneFromIntervals": lambda s: (nn.BiplaneFromIntervals(pixel_columns=48), s.x),
    "HilbertBitmap": lambda s: (nn.HilbertBitmap(pixel_columns=48), s.x),
    "HilbertLinear": lambda s: (linear(), s.x),
    "HilbertLinear, 10 outputs": lambda s: (linear(10), s.x),
    "Rescale.fit(x)(x)": lambda s: (lambda x: nn.Rescale.fit(x)(x), s.x),
    "Rescale.arctan": lambda s: (nn.Rescale.arctan(), s.x),
    "Unravel": lambda s: (nn.Unravel(), s.x),
    "StripAffineFunctional": lambda s: (
        nn.StripAffineFunctional(torch.randn(146, 50), 0.0, 1.0),
        noise(s, 146, 50),
    ),
    "Reshear": lambda s: (nn.Reshear(), noise(s, 74, 26)),
    "ConvBiplane": lambda s: (nn.ConvBiplane(2, 4, 3, shift=24, dtype=s.x.dtype), biplanes(s)),
    "MaxPoolBiplane": lambda s: (nn.MaxPoolBiplane(2), biplanes(s)),
    "PlaneSelect": lambda s: (nn.PlaneSelect(0), biplanes(s)),
    "AlphaPersistence": lambda s: (persistence.AlphaPersistence(), noise(s, 3 + s.bars // 10, 2)),
    "RipsPersistence": lambda s: (persistence.RipsPersistence(), noise(s, 3 + s.bars // 10, 5)),
    "CubicalPersistence": lambda s: (persistence.CubicalPersistence(), images(s)),
    "GraphPersistence": graph_persistence,
    "DistanceToMeasure": lambda s: (
        persistence.DistanceToMeasure(bounds=(0, 1), neighbours=3, resolution=20),
        noise(s, s.bars, 2),
    ),
    "DelayEmbedding": lambda s: (persistence.DelayEmbedding(dimension=3), noise(s, s.bars)),
}


def triples(s: SimpleNamespace) -> torch.Tensor:
    parts = [
        torch.cat([p, torch.full_like(p[..., :1], d)], -1) for d, p in enumerate(s.x.to_padded())
    ]
    return torch.cat(parts, 1)


def table(s: SimpleNamespace) -> np.ndarray:
    """A row for each bar: sample, degree, birth, death."""
    return np.column_stack([*np.divmod(s.x.slots().numpy(), 3), s.x.bars.numpy()])


def written(name: str, write: Callable[[Path], Any]) -> Path:
    path = Path(tempfile.mkdtemp(dir=FOLDER.name), name)
    write(path)
    return path


def text(name: str, rows: np.ndarray, **options: Any) -> Path:
    return written(name, lambda path: np.savetxt(path, rows, "%.7g", comments="", **options))


def write_tu(s: SimpleNamespace, path: Path) -> None:
    edges, batch = graphs(s)
    tables = {"A": edges.T + 1, "graph_indicator": batch + 1, "graph_labels": s.labels}
    with zipfile.ZipFile(path, "w") as archive:
        for name, rows in tables.items():
            with archive.open(f"X_{name}.txt", "w") as file:
                np.savetxt(file, rows, "%d", ", ")


def fitted(estimator: Any) -> Callable[[SimpleNamespace], tuple[Any, ...]]:
    return lambda s: (lambda x: estimator.fit(x, s.labels).predict(x), s.x)


def trained(kind: Any) -> Callable[[SimpleNamespace], tuple[Any, ...]]:
    return lambda s: (lambda x: kind(pixel_columns=24, degrees=3, energy=0.1).fit(x, s.labels), s.x)


def drawn(draw: Callable[..., Any], *args: Any) -> tuple[Any, ...]:
    def work(*args: Any) -> None:
        draw(*args).figure.savefig(io.BytesIO())
        plt.close("all")

    return work, *args


def from_svm(s: SimpleNamespace) -> tuple[Any, ...]:
    svm = SVC(kernel="precomputed", C=1e-3).fit(nn.HilbertGram()(s.x), s.labels)
    return lambda x: nn.HilbertDual.from_svm(svm, x).to_linear(pixel_columns=48), s.x


def on_data(draw: Callable[..., Any], layer: Any, data: torch.Tensor) -> tuple[Any, ...]:
    x = layer(data[None])
    return drawn(draw, explain.bar_shares(linear(), nn.Rescale.fit(x)(x)), data)


def pooled(s: SimpleNamespace) -> Diagrams:
    """One diagram, with a tenth of the scene's bars."""
    return s.x[: s.samples // 10].merge(s.samples // 10)


FOLDER = tempfile.TemporaryDirectory()
OTHERS: dict[str, Callable[[SimpleNamespace], tuple[Any, ...]]] = {
    "from_arrays": lambda s: (Diagrams.from_arrays, s.x.to_arrays()),
    "from_padded": lambda s: (Diagrams.from_padded, s.x.to_padded()),
    "from_giotto": lambda s: (Diagrams.from_giotto, triples(s)),
    "from_torch_topological": lambda s: (Diagrams.from_torch_topological, triples(s)),
    "from_gudhi": lambda s: (
        Diagrams.from_gudhi,
        [
            [(d, tuple(bar)) for d, part in enumerate(x) for bar in part.tolist()]
            for x in s.x.to_arrays()
        ],
    ),
    "from_cripser": lambda s: (
        Diagrams.from_cripser,
        np.split(np.pad(table(s)[:, 1:], ((0, 0), (0, 6))), s.x.sizes.sum(1).cumsum()[:-1]),
    ),
    "to_arrays": lambda s: (Diagrams.to_arrays, s.x),
    "to_padded": lambda s: (Diagrams.to_padded, s.x),
    "x[permutation]": lambda s: (Diagrams.__getitem__, s.x, torch.randperm(s.samples)),
    "merge": lambda s: (Diagrams.merge, s.x, 10),
    "DataLoader, one epoch": lambda s: (
        lambda x: list(torch.utils.data.DataLoader(x, 64, True)),
        s.x,
    ),
    "save": lambda s: (Diagrams.save, s.x, written("a.npz", s.x.save)),
    "load": lambda s: (Diagrams.load, written("b.npz", s.x.save)),
    "read_diagrams, CSV": lambda s: (
        read_diagrams,
        text("a.csv", table(s), delimiter=",", header="sample,degree,birth,death"),
    ),
    "read_diagrams, .pers": lambda s: (read_diagrams, text("a.pers", table(s)[:, 1:])),
    "read_ucr": lambda s: (datasets.read_ucr, text("a.tsv", np.c_[s.labels, noise(s, s.bars)])),
    "read_tu": lambda s: (datasets.read_tu, written("tu.zip", lambda path: write_tu(s, path))),
    "HeightFiltration": lambda s: (persistence.HeightFiltration(directions=8), images(s) > 0.6),
    "RadialFiltration": lambda s: (persistence.RadialFiltration(centres=[(1, 2)]), images(s) > 0.6),
    "HeatKernelSignature": lambda s: (
        lambda e, b: persistence.HeatKernelSignature()(e, batch=b),
        *graphs(s),
    ),
    "subsample": lambda s: (persistence.Subsample(count=10, size=5), noise(s, s.bars, 3)),
    "from_svm and to_linear": from_svm,
    "bar_shares": lambda s: (functools.partial(explain.bar_shares, linear()), s.x),
    "HilbertFeatures": lambda s: (estimators.HilbertFeatures().fit_transform, s.x),
    "ExtremeBars": lambda s: (estimators.ExtremeBars().fit_transform, s.x),
    "HilbertLogisticRegression": fitted(estimators.HilbertLogisticRegression()),
    "HilbertSVC": fitted(estimators.HilbertSVC()),
    "LandmarkClassifier": fitted(estimators.LandmarkClassifier()),
    "HilbertGPClassifier": fitted(estimators.HilbertGPClassifier()),
    "StripLogisticRegression": trained(training.StripLogisticRegression),
    "StripSVM": trained(training.StripSVM),
    "plot.strip": lambda s: drawn(
        plot.strip, nn.HilbertBitmap(pixel_columns=int(s.samples**0.5 * 12))(s.x[0])[0]
    ),
    "plot.cloud": lambda s: drawn(plot.cloud, noise(s, 10, 2).view(-1, 2)),
    "plot.diagram": lambda s: drawn(plot.diagram, pooled(s)),
    "plot.unravelled": lambda s: drawn(plot.unravelled, pooled(s)),
    "plot.bar_shares": lambda s: drawn(plot.bar_shares, explain.bar_shares(linear(), pooled(s))),
    "plot.cloud_shares": lambda s: on_data(
        plot.cloud_shares,
        persistence.AlphaPersistence(generators=True),
        noise(s, 10, 2).view(-1, 2),
    ),
    "plot.image_shares": lambda s: on_data(
        plot.image_shares, persistence.CubicalPersistence(generators=True), noise(s, 50)
    ),
    "plot.decision": lambda s: drawn(
        plot.decision, estimators.HilbertSVC().fit(s.x, s.labels), s.x, s.labels
    ),
    "plot.probabilities": lambda s: drawn(
        plot.probabilities, estimators.HilbertGPClassifier().fit(s.x, s.labels), s.x, s.labels
    ),
}


def prominent(samples: list[Any]) -> list[Any]:
    longest = ProminentPoints(use=True, num_pts=3)
    return [longest.fit_transform(degree) for degree in zip(*samples, strict=True)]


#: For some of those calls, a peer's name, and its call and arguments from ours.
PEERS: dict[str, tuple[str, Callable[[Any], tuple[Any, ...]]]] = {
    "read_diagrams, .pers": (
        "gudhi's reader",
        lambda path: (gudhi.read_persistence_intervals_grouped_by_dimension, str(path)),
    ),
    "read_diagrams, CSV": (
        "`numpy.loadtxt` alone",
        lambda path: (functools.partial(np.loadtxt, delimiter=",", skiprows=1), path),
    ),
    "read_ucr": ("`numpy.loadtxt` alone", lambda path: (np.loadtxt, path)),
    "ExtremeBars": ("gudhi's `ProminentPoints`", lambda x: (prominent, x.to_arrays())),
}
