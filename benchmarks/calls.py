"""Every public call with an input of a given size, for `interfaces` to time.

A row's title holds the public names that it covers. Its function takes a scene, and returns the
call and its arguments.
"""

import functools
import io
from collections.abc import Callable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import torch
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from torch import Tensor

from benchmarks import peers
from benchmarks.scenes import Scene, scene, text, written
from persunravel import (
    Diagrams,
    datasets,
    estimators,
    explain,
    functional,
    gp,
    losses,
    metrics,
    nn,
    persistence,
    plot,
    read_diagrams,
    rkhs,
    stats,
    training,
)

Case = tuple[Any, ...]
Build = Callable[[Scene], Case]

#: The public names that need no row: types, constants, and what is the whole body of a row.
WITHOUT_A_ROW = """
    DEFAULT_RANGE Diagrams Graph GraphBatch GraphSet Intervals Matching Points Rescaling ReshearMode
    Shares Subsamples TwoSampleResult bitmap_shape pixel_area triangle_degrees
    betti_curve biplane class_scores conv_biplane farthest_points hilbert_bitmap hilbert_gram
    hilbert_gram_block hilbert_gram_product hilbert_kernel hilbert_linear hilbert_loss landscape
    max_pool_biplane mmd_loss persistence_image perslay plane_select rescale_arctan rescale_linear
    rescale_sigmoid reshear robust_windows silhouette strip_affine subsample unravel wasserstein_loss
"""


def dual(s: Scene) -> nn.HilbertDual:
    train = scene(100, s.bars)
    svm = SVC(kernel="precomputed").fit(nn.HilbertGram()(train.x), train.labels)
    return nn.HilbertDual.from_svm(svm, train.x)


def linear(outputs: int | None = None) -> nn.HilbertLinear:
    layer = nn.HilbertLinear(pixel_columns=48, degrees=3, outputs=outputs)
    torch.nn.init.normal_(layer.weight)
    return layer


def biplanes(s: Scene) -> Tensor:
    return nn.BiplaneFromIntervals(pixel_columns=24)(s.x)


def rescale_channels(s: Scene) -> Case:
    return nn.Rescale(windows=[(0, 1.2), (0, 1.3)]), Diagrams.join_channels(s.x, s.y)


def graph_persistence(s: Scene, **settings: Any) -> Case:
    edges, batch = s.graphs()
    layer = persistence.GraphPersistence(**settings)
    return (lambda v: layer(edges, v, batch=batch)), torch.rand(len(batch), dtype=s.x.dtype)


def strip_network(s: Scene) -> Case:
    front = torch.nn.Sequential(persistence.CubicalPersistence(), nn.Rescale.sigmoid())
    return training.StripNetwork(front, degrees=2).to(s.x.dtype), s.images()


def on_a_tenth(call: Callable[..., Any]) -> Build:
    return lambda s: (call, s.x[: s.tenth], s.y[: s.tenth])


def on_scores(loss: Callable[..., Tensor]) -> Build:
    return lambda s: (loss, s.noise(2), torch.from_numpy(s.labels))


#: The calls whose result has a gradient by their first argument.
LAYERS: dict[str, Build] = {
    "HilbertGram, against 100": lambda s: (nn.HilbertGram(), s.x, s.y[:100]),
    "HilbertGram.product": lambda s: (nn.HilbertGram().product, s.x, s.y, s.noise()),
    "HilbertKernel": lambda s: (nn.HilbertKernel(), s.x, s.y),
    "HilbertLoss": lambda s: (nn.HilbertLoss(), s.x, s.y),
    "MMDLoss": lambda s: (nn.MMDLoss(), s.x, s.y),
    "HilbertDual": lambda s: (dual(s), s.x),
    "linear_combinations": lambda s: (functional.linear_combinations, s.x, s.noise()),
    "BiplaneFromIntervals": lambda s: (nn.BiplaneFromIntervals(pixel_columns=48), s.x),
    "HilbertBitmap": lambda s: (nn.HilbertBitmap(pixel_columns=48), s.x),
    "HilbertLinear": lambda s: (linear(), s.x),
    "HilbertLinear, 10 outputs": lambda s: (linear(10), s.x),
    "PersistenceImage": lambda s: (nn.PersistenceImage(), s.x),
    "Landscape": lambda s: (nn.Landscape(), s.x),
    "Silhouette": lambda s: (nn.Silhouette(), s.x),
    "BettiCurve": lambda s: (nn.BettiCurve(), s.x),
    "PersLay": lambda s: (nn.PersLay(degrees=3), s.x),
    "WassersteinLoss, a tenth": on_a_tenth(nn.WassersteinLoss()),
    "wasserstein_distance, a tenth": on_a_tenth(functional.wasserstein_distance),
    "bottleneck_distance, a tenth": on_a_tenth(functional.bottleneck_distance),
    "Rescale.fit(x)(x)": lambda s: (lambda x: nn.Rescale.fit(x)(x), s.x),
    "Rescale, two channels with tails": rescale_channels,
    "Rescale.arctan": lambda s: (nn.Rescale.arctan(), s.x),
    "Rescale.sigmoid": lambda s: (nn.Rescale.sigmoid(), s.x),
    "Merge": lambda s: (nn.Merge(10), s.x),
    "Unravel": lambda s: (nn.Unravel(), s.x),
    "StripAffineFunctional": lambda s: (
        nn.StripAffineFunctional(torch.randn(146, 50), 0.0, 1.0),
        s.noise(146, 50),
    ),
    "Reshear": lambda s: (nn.Reshear(), s.noise(74, 26)),
    "ConvBiplane": lambda s: (nn.ConvBiplane(2, 4, 3, shift=24, dtype=s.x.dtype), biplanes(s)),
    "MaxPoolBiplane": lambda s: (nn.MaxPoolBiplane(2), biplanes(s)),
    "PlaneSelect": lambda s: (nn.PlaneSelect(0), biplanes(s)),
    "sqrt": lambda s: (functional.sqrt, s.noise(74, 26)),
    "strip_penalty, energy and variational_energy": lambda s: (
        functools.partial(functional.strip_penalty, energy=1, variational=1, pixel_area=1),
        s.noise(26),
    ),
    "logistic_loss": on_scores(functional.logistic_loss),
    "hinge_loss": on_scores(functional.hinge_loss),
    "AlphaPersistence": lambda s: (persistence.AlphaPersistence(), s.clouds(2)),
    "AlphaPersistence, weighted, in 3D": lambda s: (
        persistence.AlphaPersistence(max_degree=2),
        s.clouds(3),
        s.clouds(1)[..., 0] / 100,
    ),
    "RipsPersistence": lambda s: (persistence.RipsPersistence(), s.clouds(5)),
    "CubicalPersistence": lambda s: (persistence.CubicalPersistence(), s.images()),
    "GraphPersistence": graph_persistence,
    "GraphPersistence, extended": functools.partial(graph_persistence, extended=True),
    "DistanceToMeasure": lambda s: (
        persistence.DistanceToMeasure(bounds=(0, 1), neighbours=3, resolution=20),
        s.noise(s.bars, 2),
    ),
    "KernelDensity": lambda s: (
        persistence.KernelDensity(bounds=(0, 1), bandwidths=0.1, resolution=20),
        s.noise(s.bars, 2),
    ),
    "DelayEmbedding": lambda s: (persistence.DelayEmbedding(dimension=3), s.noise(s.bars)),
    "BettiMatchingLoss, a tenth": lambda s: (losses.BettiMatchingLoss(), s.maps(), s.masks()),
    "DiagramLoss, a tenth": lambda s: (losses.DiagramLoss(nn.HilbertLoss()), s.maps(), s.masks()),
    "SignatureLoss": lambda s: (losses.SignatureLoss(), s.noise(50), s.noise(2)),
    "StripNetwork": strip_network,
}


def fitted(estimator: Any) -> Build:
    return lambda s: (lambda x: estimator.fit(x, s.labels).predict(x), s.x)


def trained(kind: Any) -> Build:
    return lambda s: (lambda x: kind(pixel_columns=24, degrees=3, energy=0.1).fit(x, s.labels), s.x)


def from_svm(s: Scene) -> Case:
    svm = SVC(kernel="precomputed", C=1e-3).fit(nn.HilbertGram()(s.x), s.labels)
    return lambda x: nn.HilbertDual.from_svm(svm, x).to_linear(pixel_columns=48), s.x


def pipeline(s: Scene) -> Case:
    steps = make_pipeline(persistence.AlphaPersistence(), estimators.HilbertSVC())
    return lambda clouds: steps.fit(clouds, s.labels).predict(clouds), s.clouds(2)


def one_epoch(s: Scene) -> Case:
    module = training.DiagramDataModule((s.x, s.labels), batch_size=64)
    module.setup("fit")
    return (lambda: list(module.train_dataloader()),)


def probit_gp(x: Diagrams, targets: Tensor) -> object:
    kernel = gp.DiagramKernel(x)
    rows = kernel.rows()
    return gp.ProbitGP(kernel, rows[:10]).fit(rows, targets.to(rows), steps=5).probabilities(rows)


def contrast_of_a_curved_model(s: Scene) -> Case:
    model = estimators.HilbertSVC().fit(s.x[: s.tenth], s.labels[: s.tenth])
    return functools.partial(explain.contrast, model), s.x[:1]


def drawn(draw: Callable[..., Any], *args: Any) -> Case:
    """A figure is drawn and saved."""

    def work(*args: Any) -> None:
        draw(*args)
        plt.savefig(io.BytesIO())
        plt.close("all")

    return work, *args


def on_data(draw: Callable[..., Any], layer: Any, data: Tensor) -> Case:
    x = layer(data[None])
    return drawn(draw, explain.bar_shares(linear(), nn.Rescale.fit(x)(x)), data)


def of_classifier(draw: Callable[..., Any], estimator: Any) -> Build:
    return lambda s: drawn(draw, estimator.fit(s.x, s.labels), s.x, s.labels)


def targets(s: Scene) -> Tensor:
    return torch.from_numpy(s.labels)[:, None].double()


CONTAINER: dict[str, Build] = {
    "from_arrays": lambda s: (Diagrams.from_arrays, s.x.to_arrays()),
    "from_arrays, of lists": lambda s: (
        Diagrams.from_arrays,
        [[bars.tolist() for bars in sample] for sample in s.x.to_arrays()],
    ),
    "from_padded": lambda s: (Diagrams.from_padded, s.x.to_padded()),
    "from_giotto": lambda s: (Diagrams.from_giotto, peers.triples(s.x)),
    "from_torch_topological": lambda s: (
        Diagrams.from_torch_topological,
        torch.from_numpy(peers.triples(s.x)).float(),
    ),
    "from_gudhi": lambda s: (Diagrams.from_gudhi, s.pairs()),
    "FromGudhi": lambda s: (estimators.FromGudhi().fit_transform, s.x.to_arrays()),
    "from_cripser": lambda s: (
        Diagrams.from_cripser,
        np.split(np.pad(s.table()[:, 1:], ((0, 0), (0, 6))), s.x.sizes.sum(1).cumsum()[:-1]),
    ),
    "to_arrays": lambda s: (Diagrams.to_arrays, s.x),
    "to_padded": lambda s: (Diagrams.to_padded, s.x),
    "x[permutation]": lambda s: (Diagrams.__getitem__, s.x, torch.randperm(s.samples)),
    "select, by length": lambda s: (lambda x: x.select(bars=x.lengths() > 0.1), s.x),
    "select, a degree": lambda s: (lambda x: x.select(degree=1), s.x),
    "places": lambda s: (Diagrams.places, s.x),
    "sum_by_slot": lambda s: (Diagrams.sum_by_slot, s.x, s.x.lengths()),
    "cat": lambda s: (Diagrams.cat, [s.x, s.y]),
    "join_channels": lambda s: (Diagrams.join_channels, s.x, s.y),
    "finite_windows": lambda s: (functional.finite_windows, s.x),
    "DataLoader, one epoch": lambda s: (
        lambda x: list(torch.utils.data.DataLoader(x, 64, True)),
        s.x,
    ),
    "DiagramDataModule, one epoch": one_epoch,
    "save": lambda s: (Diagrams.save, s.x, written("a.npz", s.x.save)),
    "load": lambda s: (Diagrams.load, written("b.npz", s.x.save)),
    "read_diagrams, CSV": lambda s: (
        read_diagrams,
        text("a.csv", s.table(), delimiter=",", header="sample,degree,birth,death"),
    ),
    "read_diagrams, .pers": lambda s: (read_diagrams, text("a.pers", s.table()[:, 1:])),
    "read_ucr": lambda s: (datasets.read_ucr, text("a.tsv", np.c_[s.labels, s.noise(s.bars)])),
    "read_tu": lambda s: (datasets.read_tu, written("tu.zip", s.write_tu)),
    "orbits": lambda s: (functools.partial(datasets.orbits, points=s.bars), s.samples // 5),
    "sphere_torus": lambda s: (datasets.sphere_torus, s.samples // 2),
}

RAW_DATA: dict[str, Build] = {
    "HeightFiltration": lambda s: (persistence.HeightFiltration(directions=8), s.images() > 0.6),
    "RadialFiltration": lambda s: (
        persistence.RadialFiltration(centres=[(1, 2)]),
        s.images() > 0.6,
    ),
    "HeatKernelSignature": lambda s: (
        lambda edges, batch: persistence.HeatKernelSignature()(edges, batch=batch),
        *s.graphs(),
    ),
    "split_graphs": lambda s: (
        lambda edges, batch: persistence.split_graphs(edges, batch=batch),
        *s.graphs(),
    ),
    "Subsample": lambda s: (persistence.Subsample(count=10, size=5), s.noise(s.bars, 3)),
    "FarthestPoints": lambda s: (
        persistence.FarthestPoints(size=3 + s.bars // 10),
        s.noise(s.bars, 3),
    ),
    "betti_numbers": lambda s: (metrics.betti_numbers, s.images()[:, None] > 0.5),
    "betti_error, a tenth": lambda s: (metrics.betti_error, s.masks(), s.masks()),
    "betti_matching_error, a tenth": lambda s: (metrics.betti_matching_error, s.masks(), s.masks()),
}

MODELS: dict[str, Build] = {
    "wasserstein_matching, a tenth": on_a_tenth(functional.wasserstein_matching),
    "bottleneck_matching, a tenth": on_a_tenth(functional.bottleneck_matching),
    "pairwise_distances, a tenth": on_a_tenth(stats.pairwise_distances),
    "pairwise_distances, Wasserstein, a tenth against 2": lambda s: (
        functools.partial(stats.pairwise_distances, metric="wasserstein"),
        s.x[: s.tenth],
        s.y[:2],
    ),
    "two_sample_test, a tenth": on_a_tenth(stats.two_sample_test),
    "from_svm and to_linear": from_svm,
    "HilbertFeatures": lambda s: (estimators.HilbertFeatures().fit_transform, s.x),
    "ExtremeBars": lambda s: (estimators.ExtremeBars().fit_transform, s.x),
    "HilbertLogisticRegression": fitted(estimators.HilbertLogisticRegression()),
    "HilbertSVC": fitted(estimators.HilbertSVC()),
    "HilbertSVC, on persistence images": fitted(
        estimators.HilbertSVC(features=nn.PersistenceImage())
    ),
    "A pipeline of AlphaPersistence and HilbertSVC": pipeline,
    "HilbertKernelRidge": fitted(estimators.HilbertKernelRidge()),
    "LandmarkClassifier": fitted(estimators.LandmarkClassifier()),
    "HilbertGPClassifier": fitted(estimators.HilbertGPClassifier()),
    "StripLogisticRegression": trained(training.StripLogisticRegression),
    "StripSVM": trained(training.StripSVM),
    "StripWaves": lambda s: (lambda w: functional.StripWaves(w).solve(w, 1, 1), s.noise(26)),
    "DiagramKernel and ProbitGP, a tenth": lambda s: (
        probit_gp,
        s.x[: s.tenth],
        targets(s)[: s.tenth],
    ),
    "rkhs.Kernel, a tenth": lambda s: (lambda x: rkhs.Kernel("rbf").fit(x)(x), s.x[: s.tenth]),
    "bitmap_vectors": lambda s: (functools.partial(rkhs.bitmap_vectors, pixel_columns=32), s.x),
    "Whitening": lambda s: (lambda x: rkhs.Whitening.fit(x, 3)(x), s.noise(s.bars)),
    "discrepancy": lambda s: (lambda k: rkhs.discrepancy(k, k[:, :3], k[:3, :3]), s.gram()),
    "select_by_discrepancy": lambda s: (rkhs.select_by_discrepancy, s.gram(), s.tenth),
    "select_by_residual": lambda s: (rkhs.select_by_residual, s.gram(), targets(s), s.tenth),
    "kmeans_coefficients": lambda s: (rkhs.kmeans_coefficients, s.gram(), s.tenth),
    "least_squares": lambda s: (
        rkhs.least_squares,
        [(s.noise(s.tenth), targets(s), s.noise())],
        torch.eye(s.tenth),
    ),
    "explain.bar_shares": lambda s: (functools.partial(explain.bar_shares, linear()), s.x),
    "explain.contrast, linear, a tenth": lambda s: (
        functools.partial(explain.contrast, linear()),
        s.x[: s.tenth],
    ),
    "explain.contrast, HilbertSVC, one sample": contrast_of_a_curved_model,
}

FIGURES: dict[str, Build] = {
    "plot.strip": lambda s: drawn(
        plot.strip, nn.HilbertBitmap(pixel_columns=int(s.samples**0.5 * 12))(s.x[0])[0]
    ),
    "plot.cloud": lambda s: drawn(plot.cloud, s.noise(10, 2).view(-1, 2)),
    "plot.diagram": lambda s: drawn(plot.diagram, s.pooled()),
    "plot.barcode, one sample": lambda s: drawn(plot.barcode, s.x[0]),
    "plot.matching, one pair": lambda s: drawn(plot.matching, s.x[0], s.y[0]),
    "plot.unravelled": lambda s: drawn(plot.unravelled, s.pooled()),
    "plot.bar_shares": lambda s: drawn(plot.bar_shares, explain.bar_shares(linear(), s.pooled())),
    "plot.diagram_shares": lambda s: drawn(
        plot.diagram_shares, explain.bar_shares(linear(), s.pooled())
    ),
    "plot.cloud_shares": lambda s: on_data(
        plot.cloud_shares,
        persistence.AlphaPersistence(generators=True),
        s.noise(10, 2).view(-1, 2),
    ),
    "plot.image_shares": lambda s: on_data(
        plot.image_shares, persistence.CubicalPersistence(generators=True), s.noise(50)
    ),
    "plot.decision": of_classifier(plot.decision, estimators.HilbertSVC()),
    "plot.probabilities": of_classifier(plot.probabilities, estimators.HilbertLogisticRegression()),
}

TABLES = {
    "Layers": LAYERS,
    "The container, files and data sets": CONTAINER,
    "Other calls on raw data": RAW_DATA,
    "Models, statistics and explanations": MODELS,
    "Figures": FIGURES,
}
