"""The vectorisations beside their peers: `python -m benchmarks.vectorisations`.

Times are for one diagram of a batch, over both its degrees. Peers other than gudhi are optional:
giotto-tda, stablebear and torchperslay.
"""

import functools
import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from gudhi import representations
from sklearn.cluster import KMeans

from benchmarks import workloads
from benchmarks.peers import Peer, giotto, optional
from benchmarks.timing import duration, heading, row, seconds, times
from persunravel import Diagrams, nn

HIGH = math.pi / 2

#: The finite bars of each sample in one degree.
Degree = list[np.ndarray]


def with_gudhi(step, bars: Degree) -> Peer:
    return "gudhi", functools.partial(step.fit(bars).transform, bars)


def with_giotto(name: str, bars: Degree, **settings) -> Iterator[Peer]:
    if diagrams := giotto("diagrams"):
        padded = np.zeros((len(bars), max(map(len, bars)), 3))
        for sample, own in zip(padded, bars, strict=True):
            sample[: len(own), :2] = own
        step = getattr(diagrams, name)(**settings).fit(padded)
        yield "giotto-tda", functools.partial(step.transform, padded)


def image_peers(bars: Degree, bandwidth: float) -> Iterator[Peer]:
    yield with_gudhi(representations.PersistenceImage(bandwidth, resolution=[50, 50]), bars)
    # Its grid spans the data, so the same width in pixels is a smaller one in the data's units.
    extent = np.ptp(np.concatenate(bars))
    yield from with_giotto("PersistenceImage", bars, sigma=bandwidth * extent / HIGH, n_bins=50)


def landscape_peers(bars: Degree) -> Iterator[Peer]:
    yield with_gudhi(representations.Landscape(5, 100, [0, HIGH]), bars)
    yield from with_giotto("PersistenceLandscape", bars, n_layers=5, n_bins=100)


def silhouette_peers(bars: Degree) -> Iterator[Peer]:
    yield with_gudhi(representations.Silhouette(resolution=100, sample_range=[0, HIGH]), bars)
    yield from with_giotto("Silhouette", bars, n_bins=100)


def betti_peers(bars: Degree) -> Iterator[Peer]:
    yield with_gudhi(representations.BettiCurve(100, [0, HIGH]), bars)
    yield from with_giotto("BettiCurve", bars, n_bins=100)
    if stablebear := optional("stablebear"):
        from stablebear.persistence import Barcode, barcode_to_betti_curve

        stablebear.system.limit_cpus(torch.get_num_threads())
        barcodes = stablebear.zeros((len(bars),), dtype=stablebear.barcode64)
        for i, own in enumerate(bars):
            barcodes[i] = Barcode(own)
        yield "stablebear", functools.partial(barcode_to_betti_curve, barcodes)


def perslay_peers(bars: Degree, side: int) -> Iterator[Peer]:
    k_means = KMeans(side**2, n_init=1, init="random", max_iter=1, random_state=0)
    yield with_gudhi(representations.Atol(k_means), bars)
    if layers := optional("perslay.layers"):
        bumps = layers.GaussianPerslayPhi((side, side), ((0, HIGH), (0, HIGH)), 0.1)
        layer = layers.Perslay(
            layers.ConstantPerslayWeight(), bumps, torch.sum, torch.nn.Identity()
        )
        tensors = [torch.from_numpy(own).float() for own in bars]
        padded = torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True)
        yield "torchperslay", torch.no_grad()(functools.partial(layer, padded))


CASES = {
    "Image, 50 × 50, σ of 1 pixel": (
        nn.PersistenceImage(resolution=50),
        functools.partial(image_peers, bandwidth=HIGH / 49),
    ),
    "Image, 50 × 50, σ of 5 pixels": (
        nn.PersistenceImage(resolution=50, bandwidth=5 * HIGH / 49),
        functools.partial(image_peers, bandwidth=5 * HIGH / 49),
    ),
    "Landscape, 5 × 100": (nn.Landscape(), landscape_peers),
    "Silhouette, 100": (nn.Silhouette(), silhouette_peers),
    "Betti curve, 100": (nn.BettiCurve(), betti_peers),
    "Betti numbers, 100": (nn.BettiCurve(bandwidth=0), betti_peers),
    "PersLay, 16": (nn.PersLay(count=16), functools.partial(perslay_peers, side=4)),
    "PersLay, 400": (nn.PersLay(count=400), functools.partial(perslay_peers, side=20)),
}


def fastest_peer(peers: Callable[[Degree], Iterator[Peer]], x: Diagrams) -> tuple[str, float]:
    """Its name and its time for one diagram. A slow peer gets fewer diagrams."""

    def time_each(count: int, names: list[str] | None) -> dict[str, float]:
        totals: dict[str, float] = {}
        for degree in zip(*x[:count].to_arrays(), strict=True):
            bars = [np.minimum(own, HIGH).astype(np.float64) for own in degree]
            for name, work in peers(bars):
                if names is None or name in names:
                    totals[name] = totals.get(name, 0) + seconds(work, budget=0.01) / count
        return totals

    trial = time_each(2, None)
    totals = time_each(len(x), [name for name in trial if trial[name] < 4 * min(trial.values())])
    return min(totals.items(), key=lambda item: item[1])


def table(title: str, x: Diagrams) -> None:
    heading(title, "Layer", "Ours", "With backward", "Fastest peer", "Its time", "Ratio")
    bars = x.bars.clone().requires_grad_()
    tracked = Diagrams(bars, x.sizes)
    for name, (layer, peers) in CASES.items():
        with torch.no_grad():
            ours = seconds(functools.partial(layer, x), budget=0.05) / len(x)

        def step(layer=layer) -> None:
            layer(tracked).sum().backward(retain_graph=True)

        both = seconds(step, budget=0.05) / len(x)
        peer, theirs = fastest_peer(peers, x)
        row(name, duration(ours), duration(both), peer, duration(theirs), times(theirs / ours))


if __name__ == "__main__":
    table("32 ORBIT diagrams", workloads.orbits(32))
    table("64 diagrams of 400 uniformly random bars", workloads.uniform(64, 400))
