"""What else does the work of a row of `calls`: peers to time beside it, or the table that does."""

import functools
import math
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gudhi
import numpy as np
import torch
from gudhi import representations, subsampling
from gudhi.point_cloud.timedelay import TimeDelayEmbedding
from scipy import ndimage
from sklearn.preprocessing import MinMaxScaler
from torch import Tensor

from benchmarks import peers
from benchmarks.calls import drawn
from benchmarks.peers import Peer
from persunravel import Diagrams

#: The rows that another table sets beside their fastest peers, by their titles up to a comma.
ELSEWHERE = {
    "gram": "HilbertGram HilbertDual",
    "bitmaps": "BiplaneFromIntervals HilbertBitmap HilbertLinear HilbertFeatures bitmap_vectors",
    "vectorisations": "PersistenceImage Landscape Silhouette BettiCurve PersLay",
    "distances": "WassersteinLoss wasserstein_distance bottleneck_distance wasserstein_matching "
    "bottleneck_matching",
    "persistence_alpha": "AlphaPersistence DistanceToMeasure Subsample",
    "persistence_rips": "RipsPersistence",
    "persistence_cubical": "CubicalPersistence",
    "persistence_graphs": "GraphPersistence HeatKernelSignature",
    "segmentation_losses": "BettiMatchingLoss betti_matching_error",
}


def by_degree(x: Diagrams) -> list[list[np.ndarray]]:
    """For gudhi, which takes one degree at a time and no infinite deaths."""
    degrees = zip(*x.to_arrays(), strict=True)
    return [[np.minimum(bars, math.pi / 2) for bars in degree] for degree in degrees]


def with_gudhi(name: str, x: Diagrams, **settings: Any) -> Peer:
    step = getattr(representations, name)(use=True, **settings)
    degrees = by_degree(x)
    return f"gudhi's `{name}`", lambda: [step.fit_transform(degree) for degree in degrees]


def with_giotto(room: str, name: str, data: np.ndarray, **settings: Any) -> Iterator[Peer]:
    if module := peers.giotto(room):
        step = getattr(module, name)(**settings)
        yield f"giotto-tda's `{name}`", functools.partial(step.fit_transform, data)


def with_original(name: str, data: Any, *arguments: Any, **settings: Any) -> Iterator[Peer]:
    if original := peers.original():
        layer = getattr(original, name)(*arguments, **settings)
        yield "the original", functools.partial(layer, data)


def dense_kernel(x: Diagrams, y: Diagrams) -> Iterator[Peer]:
    dense = peers.compiled_dense(paired=True)
    yield "compiled dense", functools.partial(dense, peers.dense(x), peers.dense(y))


def dense_loss(x: Diagrams, y: Diagrams) -> Iterator[Peer]:
    """All three kernels have one shape, so that they are compiled once."""
    both = peers.dense(Diagrams.cat([x, y]))
    p = [(births[: len(x)], deaths[: len(x)]) for births, deaths in both]
    q = [(births[len(x) :], deaths[len(x) :]) for births, deaths in both]
    copies = [[(births.clone(), deaths.clone()) for births, deaths in side] for side in (p, q)]
    dense = peers.compiled_dense(paired=True)
    yield "compiled dense", lambda: dense(p, copies[0]) - 2 * dense(p, q) + dense(q, copies[1])


def scalers(x: Diagrams) -> Iterator[Peer]:
    yield with_gudhi("DiagramScaler", x, scalers=[([0, 1], MinMaxScaler())])
    yield from with_giotto("diagrams", "Scaler", peers.triples(x))


def arctan(x: Diagrams) -> Iterator[Peer]:
    padded = x.to_padded()
    yield "`torch.arctan` on padded bars", lambda: [bars.arctan() for bars in padded]


def paddings(x: Diagrams) -> Iterator[Peer]:
    degrees = [list(map(torch.from_numpy, degree)) for degree in by_degree(x)]
    pad = functools.partial(torch.nn.utils.rnn.pad_sequence, batch_first=True)
    yield "torch's `pad_sequence`", lambda: [pad(degree) for degree in degrees]
    yield with_gudhi("Padding", x)


def filters(x: Diagrams) -> Iterator[Peer]:
    yield with_gudhi("ProminentPoints", x, threshold=0.1, num_pts=x.bar_count)
    yield from with_giotto("diagrams", "Filtering", peers.triples(x), epsilon=0.1)


def table_readers(path: Path, delimiter: str, header: int = 0) -> Iterator[Peer]:
    """They only parse, and neither check the numbers nor group them."""
    yield "`numpy.loadtxt` alone", lambda: np.loadtxt(path, delimiter=delimiter, skiprows=header)
    if pandas := peers.optional("pandas"):
        read = functools.partial(pandas.read_csv, sep=delimiter, header=None, skiprows=header)
        yield "`pandas.read_csv` alone", functools.partial(read, path)


def pers_readers(path: Path) -> Iterator[Peer]:
    yield "gudhi", lambda: gudhi.read_persistence_intervals_grouped_by_dimension(str(path))
    yield from table_readers(path, " ")


def tu_readers(path: Path) -> Iterator[Peer]:
    if pandas := peers.optional("pandas"):
        archive = zipfile.ZipFile(path)
        read = functools.partial(pandas.read_csv, header=None)
        yield "`pandas.read_csv` alone", lambda: [read(archive.open(n)) for n in archive.namelist()]


def delay_embeddings(series: Tensor) -> Iterator[Peer]:
    yield "gudhi", functools.partial(TimeDelayEmbedding(3).transform, series.numpy())
    yield from with_giotto("time_series", "TakensEmbedding", series.numpy(), dimension=3)


def height_filtrations(masks: Tensor) -> Iterator[Peer]:
    """giotto-tda takes one direction at a time."""
    for name, work in with_giotto("images", "HeightFiltration", masks.numpy()):
        yield name, lambda work=work: [work() for _ in range(8)]


def farthest_points(clouds: Tensor) -> Iterator[Peer]:
    size = 3 + clouds.shape[1] // 10
    choose = functools.partial(subsampling.choose_n_farthest_points, nb_points=size)
    yield "gudhi", lambda: [choose(cloud) for cloud in clouds.tolist()]


def kernel_densities(clouds: Tensor) -> Iterator[Peer]:
    grid = (torch.arange(20) + 0.5) / 20

    def density(clouds: Tensor) -> Tensor:
        bumps = (-0.5 * ((clouds[..., None] - grid) / 0.1).square()).exp()
        return bumps[:, :, 0].mT @ bumps[:, :, 1]

    yield "a matrix product in torch", lambda: [density(part) for part in clouds.split(50)]


def components(*batches: Tensor) -> Iterator[Peer]:
    """In a plane the holes are the components of the complement, less the outer one."""
    masks = torch.cat(batches)[:, 0].numpy()
    outsides = ~np.pad(masks, ((0, 0), (1, 1), (1, 1)))
    corners = np.ones((3, 3))

    def work() -> list[tuple[int, int]]:
        pairs = zip(masks, outsides, strict=True)
        return [(ndimage.label(m, corners)[1], ndimage.label(o)[1] - 1) for m, o in pairs]

    yield "`scipy.ndimage.label`", work


def gudhi_plot(name: str, x: Diagrams) -> Iterator[Peer]:
    (sample,), _ = x.to_arrays(weights=True)
    pairs = [(degree, tuple(bar)) for degree, bars in enumerate(sample) for bar in bars.tolist()]
    yield "gudhi", functools.partial(*drawn(getattr(gudhi, name), pairs))


#: For some rows, a function from our call's arguments to the peers that are installed.
PEERS: dict[str, Callable[..., Iterator[Peer]]] = {
    "HilbertKernel": dense_kernel,
    "HilbertLoss": dense_loss,
    "Rescale.fit(x)(x)": scalers,
    "Rescale.arctan": arctan,
    "Rescale.sigmoid": arctan,
    "Unravel": lambda x: with_original("Unravel", peers.padded(x)),
    "StripAffineFunctional": lambda x: with_original(
        "StripAffineFunctional", x, torch.randn(x.shape[1:]), torch.zeros(()), 1.0
    ),
    "Reshear": lambda x: with_original("Reshear", x, shape=x.shape),
    "ConvBiplane": lambda x: with_original("ConvBiplane", x, 2, 4, (3, 3, 3), shift=24),
    "MaxPoolBiplane": lambda x: with_original("MaxPoolBiplane", x, (2, 2)),
    "PlaneSelect": lambda x: with_original("PlaneSelect", x, 0),
    "KernelDensity": kernel_densities,
    "DelayEmbedding": delay_embeddings,
    "to_padded": paddings,
    "select, by length": filters,
    "read_diagrams, CSV": functools.partial(table_readers, delimiter=",", header=1),
    "read_diagrams, .pers": pers_readers,
    "read_ucr": functools.partial(table_readers, delimiter=" "),
    "read_tu": tu_readers,
    "HeightFiltration": height_filtrations,
    "RadialFiltration": lambda masks: with_giotto(
        "images", "RadialFiltration", masks.numpy(), center=np.array([1, 2])
    ),
    "FarthestPoints": farthest_points,
    "betti_numbers": components,
    "betti_error, a tenth": components,
    "ExtremeBars": lambda x: iter([with_gudhi("ProminentPoints", x, num_pts=3)]),
    "plot.diagram": functools.partial(gudhi_plot, "plot_persistence_diagram"),
    "plot.barcode, one sample": functools.partial(gudhi_plot, "plot_persistence_barcode"),
}
