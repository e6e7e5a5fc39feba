"""Every public name works on a second device, and gives what it gives on the CPU.

A case is a function of `Inputs` on some device. What it returns is compared, and differentiated if
it can be. A new public name needs a case here, or a reason in `WITHOUT_TENSORS`.
"""

import functools
import importlib
import pkgutil

import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from sklearn.svm import SVC
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

import persunravel
from persunravel import (
    Diagrams,
    estimators,
    explain,
    functional,
    gp,
    losses,
    metrics,
    nn,
    persistence,
    plot,
    rkhs,
    stats,
    training,
)
from tests.fake_device import fake_device

GRID = {"pixel_columns": 4}
SAMPLES = 12


class Inputs:
    """The same small data on any device, with the tensors that need gradients in `leaves`."""

    def __init__(self, device, tracked):
        self.device = device
        self.tracked = tracked
        self.leaves = []
        self.labels = self.put(torch.arange(SAMPLES) % 2)
        self.edges = self.put(torch.tensor([[0, 1, 2, 3, 4], [1, 2, 0, 4, 5]]))
        self.graph_of = self.put(torch.tensor([0, 0, 0, 1, 1, 1]))

    def put(self, tensor):
        return tensor.to(self.device)

    def layer(self, module):
        return module.to(self.device)

    def random(self, *shape):
        values = torch.rand(shape, generator=torch.Generator().manual_seed(len(self.leaves)))
        self.leaves.append(self.put(values).requires_grad_(self.tracked))
        return self.leaves[-1]

    def diagrams(self):
        """In the default range. The bars of odd samples are longer."""
        ends = self.random(SAMPLES, 4, 2)
        births = 0.1 + 0.4 * ends[..., 0]
        deaths = births + 0.2 * ends[..., 1] + 0.1 + 0.4 * self.labels[:, None]
        return Diagrams(torch.stack([births, deaths], 2).view(-1, 2), [[2, 2]] * SAMPLES)

    def masks(self):
        return self.random(2, 1, 6, 6).detach() > 0.4

    def bitmaps(self):
        return self.random(2, *functional.bitmap_shape(**GRID, degrees=2))

    def biplanes(self):
        return self.random(2, 2, 2, 14, 6)

    def linear(self):
        return nn.HilbertLinear(**GRID, degrees=2, weight=self.bitmaps()[0])

    def gram(self):
        vectors = self.random(SAMPLES, 20).detach()
        return vectors @ vectors.T


def on_diagrams(layer, sides=1):
    """The case for a layer or a function of some batches. It must not wait for the device."""

    def case(given):
        call = given.layer(layer()) if is_layer else layer
        batches = [given.diagrams() for _ in range(sides)]
        return Unwaiting(lambda: call(*batches))

    is_layer = isinstance(getattr(layer, "func", layer), type)
    return case


class Unwaiting:
    """A call that, with its backward pass, never reads the device."""

    def __init__(self, call):
        self.call = call


def bind(function, *args, **settings):
    return functools.partial(function, *args, **settings)


def fitted(given, kind, **settings):
    x = given.diagrams().detach()
    return kind(**settings).fit(x, given.labels), x


def classifier(kind, **settings):
    def case(given):
        model, x = fitted(given, kind, **settings)
        results = [model.predict(x), model.score(x, given.labels)]
        if hasattr(model, "to_torch"):
            results.append(given.layer(model.to_torch().float())(x))
        return results

    return case


def transformer(kind, **settings):
    def case(given):
        model, x = fitted(given, kind, **settings)
        return model.transform(x)

    return case


def strip_classifier(kind):
    def case(given):
        x = given.diagrams().detach()
        model = given.layer(kind(**GRID, degrees=2))
        model.choose_penalties(x, given.labels)
        return model(x), model.objective(x, given.labels)

    return case


def dual(given):
    x = given.diagrams()
    gram = nn.HilbertGram()(x.detach()).cpu()
    svm = SVC(kernel="precomputed").fit(gram, given.labels.cpu())
    model = nn.HilbertDual.from_svm(svm, x)
    return model(x), model.predict(x), model.to_linear(**GRID)(x)


def rescales(given):
    x = given.diagrams()
    both = Diagrams.join_channels(x, x)
    layers = nn.Rescale.fit(both), nn.Rescale.arctan(learnable=True), nn.Rescale.sigmoid()
    layers = [given.layer(layer) for layer in layers]
    return Unwaiting(lambda: [layer(both) for layer in layers])


def container(given):
    x = given.diagrams()
    padded = [given.random(2, 3, 2).sort().values]
    wide = Diagrams.from_arrays([[np.array([[0.0, 1.0]])]]).to(given.device, torch.float32)
    made = [Diagrams.from_padded(padded), Diagrams.from_arrays([[padded[0][0]]]), wide]
    edited = [x[1:3], x.merge(2), Diagrams.cat([x, x]), x.select(bars=x.lengths() > 0.3)]
    return [*made, *edited, x.sum_by_slot(x.lengths()), x.to_padded(), x.detach().to_arrays()]


def diagram_kernel(given):
    x = given.diagrams().detach()
    kernel = given.layer(gp.DiagramKernel(x.to("cpu")).float())
    return kernel(kernel.rows(), kernel.rows()).to_dense()


def probit_gp(given):
    x = given.diagrams().detach()
    kernel = gp.DiagramKernel(x.to("cpu"))
    model = given.layer(gp.ProbitGP(kernel, kernel.rows()[:3]).float())
    return model.probabilities(kernel.rows())


def least_squares(given):
    gram = given.gram()
    return rkhs.least_squares([(gram[:, :2], gram[:, 2:3], gram[0])], gram[:2, :2])


def strip_network(given):
    front = torch.nn.Sequential(persistence.CubicalPersistence(), nn.Rescale.sigmoid())
    model = training.StripNetwork(front, **GRID, degrees=2)
    torch.nn.init.normal_(model.linear.weight)
    return given.layer(model)(given.random(2, 6, 6))


def contrast(given):
    x = given.diagrams().detach()
    curved = explain.contrast(lambda z: nn.HilbertKernel()(z).sqrt(), x[0], reference=x[1])
    return explain.contrast(given.linear(), x).values, curved.decisions()


def data_module(given):
    module = training.DiagramDataModule((given.diagrams().detach(), given.labels))
    module.setup("fit")
    return sorted(next(iter(module.train_dataloader()))[1].tolist())


def shares_of(given, layer, data):
    """How a linear model's decision falls on the bars of some raw data."""
    return explain.bar_shares(given.linear(), layer(data))


def drawn(draw):
    """The case for a plot, whose result is the extent of what it drew."""
    return lambda given: np.nan_to_num(draw(given).dataLim.get_points())


def on_cloud(given):
    cloud = given.random(1, 8, 2)
    shares = shares_of(given, persistence.RipsPersistence(generators=True), cloud)
    return plot.cloud_shares(shares, cloud[0])


def on_image(given):
    image = given.random(1, 6, 6)
    shares = shares_of(given, persistence.CubicalPersistence(generators=True), image)
    return plot.image_shares(shares, image[0])


def of_classifier(draw, kind, **settings):
    return drawn(lambda given: draw(*fitted(given, kind, **settings), given.labels))


def two_sided(function):
    return lambda given: function(given.diagrams(), given.diagrams())


def segmentation(make):
    return lambda given: given.layer(make())(given.random(2, 1, 6, 6), given.masks())


def on_random(make, *shape):
    return lambda given: given.layer(make())(given.random(*shape))


CASES = {
    "Diagrams": container,
    "nn.BettiCurve": on_diagrams(bind(nn.BettiCurve, resolution=5)),
    "nn.BiplaneFromIntervals": on_diagrams(bind(nn.BiplaneFromIntervals, **GRID)),
    "nn.ConvBiplane": lambda g: g.layer(nn.ConvBiplane(2, 1, 3, shift=4))(g.biplanes()),
    "nn.HilbertBitmap": on_diagrams(bind(nn.HilbertBitmap, **GRID)),
    "nn.HilbertDual": dual,
    "nn.HilbertGram": on_diagrams(nn.HilbertGram),
    "nn.HilbertKernel": on_diagrams(nn.HilbertKernel, 2),
    "nn.HilbertLinear": on_diagrams(
        bind(nn.HilbertLinear, **GRID, degrees=2, weight=torch.ones(14, 6))
    ),
    "nn.HilbertLoss": on_diagrams(nn.HilbertLoss, 2),
    "nn.Landscape": on_diagrams(bind(nn.Landscape, count=2, resolution=5)),
    "nn.MMDLoss": on_diagrams(nn.MMDLoss, 2),
    "nn.MaxPoolBiplane": lambda g: nn.MaxPoolBiplane(2)(g.biplanes()),
    "nn.Merge": on_diagrams(bind(nn.Merge, 2)),
    "nn.PersLay": on_diagrams(bind(nn.PersLay, count=3)),
    "nn.PersistenceImage": on_diagrams(bind(nn.PersistenceImage, resolution=4)),
    "nn.PlaneSelect": lambda g: nn.PlaneSelect(1)(g.biplanes()),
    "nn.Rescale": rescales,
    "nn.Reshear": lambda g: nn.Reshear(mode="replicate")(g.bitmaps()),
    "nn.Silhouette": on_diagrams(bind(nn.Silhouette, resolution=5)),
    "nn.StripAffineFunctional": lambda g: nn.StripAffineFunctional(g.bitmaps(), 1, 1)(g.bitmaps()),
    "nn.Unravel": on_diagrams(nn.Unravel),
    "nn.WassersteinLoss": two_sided(nn.WassersteinLoss()),
    "functional.StripWaves": lambda g: functional.StripWaves(g.bitmaps()).spectrum(g.bitmaps()),
    "functional.bottleneck_distance": two_sided(functional.bottleneck_distance),
    "functional.bottleneck_matching": two_sided(functional.bottleneck_matching),
    "functional.class_scores": lambda g: functional.class_scores(g.random(3)),
    "functional.energy": lambda g: functional.energy(g.bitmaps(), pixel_area=1),
    "functional.finite_windows": lambda g: functional.finite_windows(g.diagrams()),
    "functional.hilbert_gram_product": lambda g: functional.hilbert_gram_product(
        g.diagrams(), g.diagrams(), g.random(SAMPLES, 2)
    ),
    "functional.hinge_loss": lambda g: functional.hinge_loss(g.random(SAMPLES, 2), g.labels),
    "functional.linear_combinations": lambda g: functional.linear_combinations(
        g.diagrams(), g.random(SAMPLES)
    ),
    "functional.logistic_loss": lambda g: functional.logistic_loss(g.random(SAMPLES), g.labels),
    "functional.rescale_arctan": on_diagrams(functional.rescale_arctan),
    "functional.rescale_linear": on_diagrams(bind(functional.rescale_linear, windows=[(0, 1)])),
    "functional.rescale_sigmoid": on_diagrams(functional.rescale_sigmoid),
    "functional.robust_windows": lambda g: functional.robust_windows(g.diagrams()),
    "functional.sqrt": lambda g: functional.sqrt(g.bitmaps()),
    "functional.strip_penalty": lambda g: functional.strip_penalty(
        g.bitmaps(), energy=1, variational=1, pixel_area=1
    ),
    "functional.variational_energy": lambda g: functional.variational_energy(g.bitmaps()),
    "functional.wasserstein_distance": two_sided(functional.wasserstein_distance),
    "functional.wasserstein_matching": two_sided(functional.wasserstein_matching),
    "persistence.AlphaPersistence": on_random(persistence.AlphaPersistence, 2, 8, 2),
    "persistence.CubicalPersistence": on_random(persistence.CubicalPersistence, 2, 6, 6),
    "persistence.DelayEmbedding": on_random(persistence.DelayEmbedding, 2, 9),
    "persistence.DistanceToMeasure": on_random(
        bind(persistence.DistanceToMeasure, bounds=[(0, 1)] * 2, neighbours=2, resolution=4),
        2,
        8,
        2,
    ),
    "persistence.FarthestPoints": on_random(
        bind(persistence.FarthestPoints, size=3, seed=0), 2, 8, 2
    ),
    "persistence.GraphPersistence": lambda g: persistence.GraphPersistence(extended=True)(
        g.edges, g.random(6), batch=g.graph_of
    ),
    "persistence.HeatKernelSignature": lambda g: persistence.HeatKernelSignature()(
        g.edges, batch=g.graph_of
    ),
    "persistence.HeightFiltration": on_random(
        bind(persistence.HeightFiltration, directions=3, threshold=0.5), 2, 6, 6
    ),
    "persistence.KernelDensity": on_random(
        bind(persistence.KernelDensity, bounds=(0, 1), bandwidths=0.3, resolution=4), 2, 8, 2
    ),
    "persistence.RadialFiltration": on_random(
        bind(persistence.RadialFiltration, centres=[(1, 2)], threshold=0.5), 2, 6, 6
    ),
    "persistence.RipsPersistence": on_random(persistence.RipsPersistence, 2, 8, 2),
    "persistence.Subsample": on_random(
        bind(persistence.Subsample, count=2, size=3, seed=0), 2, 8, 2
    ),
    "persistence.split_graphs": lambda g: persistence.split_graphs(
        g.edges, g.random(6), batch=g.graph_of
    ),
    "losses.BettiMatchingLoss": segmentation(losses.BettiMatchingLoss),
    "losses.DiagramLoss": segmentation(lambda: losses.DiagramLoss(nn.WassersteinLoss())),
    "losses.SignatureLoss": lambda g: losses.SignatureLoss()(g.random(8, 3), g.random(8, 2)),
    "metrics.betti_error": lambda g: metrics.betti_error(g.masks(), g.masks()),
    "metrics.betti_matching_error": lambda g: metrics.betti_matching_error(g.masks(), g.masks()),
    "metrics.betti_numbers": lambda g: metrics.betti_numbers(g.masks()),
    "estimators.ExtremeBars": transformer(estimators.ExtremeBars),
    "estimators.HilbertFeatures": transformer(estimators.HilbertFeatures, **GRID),
    "estimators.HilbertGPClassifier": classifier(estimators.HilbertGPClassifier, n_steps=3),
    "estimators.HilbertKernelRidge": classifier(estimators.HilbertKernelRidge, kernel="linear"),
    "estimators.HilbertLogisticRegression": classifier(
        estimators.HilbertLogisticRegression, **GRID
    ),
    "estimators.HilbertSVC": classifier(estimators.HilbertSVC, kernel="linear"),
    "estimators.LandmarkClassifier": classifier(estimators.LandmarkClassifier),
    "estimators.join_channels": on_diagrams(estimators.join_channels, 2),
    "stats.pairwise_distances": lambda g: [
        stats.pairwise_distances(g.diagrams().detach(), metric=metric)
        for metric in ("hilbert", "wasserstein")
    ],
    "stats.two_sample_test": lambda g: (
        stats.two_sample_test(g.diagrams(), g.diagrams(), permutations=9).statistic
    ),
    "rkhs.Kernel": lambda g: rkhs.Kernel("rbf").fit(x := g.diagrams())(x),
    "rkhs.Whitening": lambda g: rkhs.Whitening.fit(x := g.gram(), 2)(x).abs(),
    "rkhs.bitmap_vectors": lambda g: rkhs.bitmap_vectors(g.diagrams(), **GRID, sqrt=True),
    "rkhs.discrepancy": lambda g: rkhs.discrepancy(gram := g.gram(), gram[:, :2], gram[:2, :2]),
    "rkhs.kmeans_coefficients": lambda g: rkhs.kmeans_coefficients(g.gram(), 2),
    "rkhs.least_squares": least_squares,
    "rkhs.select_by_discrepancy": lambda g: rkhs.select_by_discrepancy(g.gram(), 2),
    "rkhs.select_by_residual": lambda g: rkhs.select_by_residual(g.gram(), g.gram()[:, :1], 2),
    "gp.DiagramKernel": diagram_kernel,
    "gp.ProbitGP": probit_gp,
    "training.DiagramDataModule": data_module,
    "training.StripLogisticRegression": strip_classifier(training.StripLogisticRegression),
    "training.StripNetwork": strip_network,
    "training.StripSVM": strip_classifier(training.StripSVM),
    "explain.bar_shares": lambda g: explain.bar_shares(g.linear(), g.diagrams()).decisions(),
    "explain.contrast": contrast,
    "plot.barcode": drawn(lambda g: plot.barcode(g.diagrams()[0])),
    "plot.bar_shares": drawn(
        lambda g: plot.bar_shares(explain.bar_shares(g.linear(), g.diagrams()[0]))
    ),
    "plot.cloud": drawn(lambda g: plot.cloud(g.random(8, 2))),
    "plot.cloud_shares": drawn(on_cloud),
    "plot.decision": of_classifier(plot.decision, estimators.HilbertSVC),
    "plot.diagram": drawn(lambda g: plot.diagram(g.diagrams(), labels=g.labels)),
    "plot.diagram_shares": drawn(
        lambda g: plot.diagram_shares(explain.bar_shares(g.linear(), g.diagrams()[0]))[0]
    ),
    "plot.matching": drawn(lambda g: plot.matching(g.diagrams()[0], g.diagrams()[1])),
    "plot.image_shares": drawn(on_image),
    "plot.probabilities": of_classifier(
        plot.probabilities, estimators.HilbertLogisticRegression, **GRID
    ),
    "plot.strip": drawn(lambda g: plot.strip(g.linear())),
    "plot.unravelled": drawn(lambda g: plot.unravelled(g.diagrams(), labels=g.labels)),
}

#: The functions that run as the whole of a layer above, or of another case.
BEHIND_A_CASE = {
    "functional": "betti_curve biplane conv_biplane hilbert_bitmap hilbert_gram hilbert_gram_block "
    "hilbert_kernel hilbert_linear hilbert_loss landscape max_pool_biplane mmd_loss perslay "
    "persistence_image plane_select reshear silhouette strip_affine unravel wasserstein_loss",
    "persistence": "farthest_points subsample",
}

#: Types, records, and functions that are given no tensors. So are all of `datasets`.
WITHOUT_TENSORS = {
    "": "read_diagrams",
    "nn": "ReshearMode",
    "functional": "DEFAULT_RANGE Intervals Matching ReshearMode bitmap_shape pixel_area "
    "triangle_degrees",
    "persistence": "Graph Subsamples",
    "estimators": "FromGudhi",
    "stats": "TwoSampleResult",
    "rkhs": "Points",
    "training": "GraphBatch",
    "explain": "Shares",
}


def qualified(room, names):
    return {f"{room}.{name}".lstrip(".") for name in names}


def test_no_public_name_is_left_out():
    public = set(persunravel.__all__)
    for room in pkgutil.iter_modules(persunravel.__path__):
        if not room.name.startswith("_") and room.name not in ("datasets", "diagrams"):
            module = importlib.import_module(f"persunravel.{room.name}")
            public |= qualified(room.name, module.__all__)
    covered = set(CASES)
    for room, names in [*BEHIND_A_CASE.items(), *WITHOUT_TENSORS.items()]:
        covered |= qualified(room, names.split())
    assert covered == public


def tensors_in(result):
    leaves = tree_leaves(result)
    return [leaf._bars if isinstance(leaf, Diagrams) else leaf for leaf in leaves]


def outcome(name, device, log=None):
    """A case's results and gradients, as arrays."""
    torch.manual_seed(0)
    given = Inputs(device, tracked=not name.startswith(("estimators", "training.Diagram", "gp")))
    result = CASES[name](given)
    must_not_wait = isinstance(result, Unwaiting)
    if log is not None:
        log.clear()
    results = tensors_in(result.call() if must_not_wait else result)
    moving = [r for r in results if isinstance(r, torch.Tensor) and r.requires_grad]
    if moving:
        total = sum(torch.where(r.isfinite(), r, 0).sin().sum() for r in moving)
        leaves = [leaf for leaf in given.leaves if leaf.requires_grad]
        results += torch.autograd.grad(total, leaves, materialize_grads=True) if leaves else []
    if log is not None and must_not_wait:
        # Plain torch waits. On CUDA the kernels run in its place, and `test_cuda` watches them.
        assert [wait for wait in log.waits if not wait.startswith("_ops/plain/")] == []
    plt.close("all")
    arrays = [r.numpy(force=True) if isinstance(r, torch.Tensor) else r for r in results]
    return [np.asarray(array, np.float64) for array in arrays if array is not None]


@pytest.mark.parametrize("name", CASES)
def test_a_second_device_gives_what_the_cpu_does(name):
    expected = outcome(name, torch.device("cpu"))
    assert expected
    for float64 in (True, False):
        with fake_device(float64=float64) as gpu:
            found = outcome(name, gpu.device, gpu if float64 else None)
        assert_close(found, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize("name", ["Alpha", "Cubical", "Graph", "Rips"])
def test_a_persistence_layer_makes_one_round_trip(name, tracked):
    with fake_device() as gpu:
        given = Inputs(gpu.device, tracked)
        data = [given.random(2, 8, 2)]
        if name == "Graph":
            data = [given.edges.cpu(), given.random(6)]
        gpu.clear()
        getattr(persistence, f"{name}Persistence")()(*data)
        assert len(gpu.downloads) == 1
        assert set(gpu.waits) <= {*gpu.downloads, *gpu.uploads}
        # The bars and their offsets, and for gradients three arrays of indices.
        assert len(gpu.uploads) <= (5 if tracked else 2)
