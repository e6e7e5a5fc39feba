"""Whole training steps from raw data, stage by stage: `python -m benchmarks.steps DATA [TABLE ...]`.

DATA holds `ISBI/membranes.npz` and `TU/PROTEINS.zip`. The peers need gudhi, POT, cripser and
`pip install --no-deps topolosses`. A peer's step has the same network and optimiser as ours.
"""

import argparse
import copy
import math
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cripser
import gudhi
import numpy as np
import torch
from gudhi.wasserstein import wasserstein_distance
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from benchmarks.segmentation import data as images
from benchmarks.segmentation.network import UNet
from benchmarks.segmentation.training import Loss, Schedule, train
from benchmarks.segmentation_losses import reference
from benchmarks.timing import duration, heading, row, times
from persunravel import Diagrams, datasets, nn
from persunravel.losses import BettiMatchingLoss, DiagramLoss
from persunravel.persistence import Graph, GraphPersistence, split_graphs


class Stopwatch:
    """The time of each stage of each step."""

    def __init__(self) -> None:
        self.steps: list[dict[str, float]] = []

    def start_step(self) -> None:
        self.steps.append(defaultdict(float))
        self.last = time.perf_counter()

    def lap(self, stage: str) -> None:
        now = time.perf_counter()
        self.steps[-1][stage] += now - self.last
        self.last = now


def medians(step: Callable[[Stopwatch, object], None], batches: Sequence) -> dict[str, float]:
    """The median time of each stage and of the whole step. The first batch warms up."""
    watch = Stopwatch()
    for batch in batches:
        watch.start_step()
        step(watch, batch)
    steps = [{**stages, "Step": sum(stages.values())} for stages in watch.steps[1:]]
    return {stage: statistics.median(each[stage] for each in steps) for stage in steps[0]}


def report(work: str, peer: str, ours: dict, theirs: dict | None, compared: str) -> None:
    """A row for our stages, and then the peer's time in the stage that differs."""
    cells = ["none", "", ""]
    if theirs is not None:
        cells = [f"{peer}, {duration(theirs[compared])}"]
        cells += [times(theirs[stage] / ours[stage]) for stage in (compared, "Step")]
    row(work, *map(duration, ours.values()), *cells)


def segmentation_step(network: UNet, loss: Loss, weight: float) -> Callable:
    network = copy.deepcopy(network).train()
    optimiser = torch.optim.Adam(network.parameters(), 1e-3, foreach=True)

    def step(watch: Stopwatch, batch: images.Labelled) -> None:
        logits = network(batch.images)
        plain = binary_cross_entropy_with_logits(logits, batch.masks.float())
        probabilities = logits.sigmoid()
        watch.lap("Network")
        # The graph is cut here, so that each stage's backward pass is timed with its forward pass.
        leaf = probabilities.detach().requires_grad_()
        (weight * loss(leaf, batch.masks)).backward()
        watch.lap("Loss")
        torch.autograd.backward([plain, probabilities], [None, leaf.grad])
        watch.lap("Network")
        optimiser.step()
        optimiser.zero_grad()
        watch.lap("Optimiser")

    return step


def betti_matching_by_topolosses(probabilities: Tensor, masks: Tensor) -> Tensor:
    """Its compiled matching of the whole batch, and one gather for each kind of bar."""
    sides = [1 - side[:, 0].float() for side in (probabilities, masks)]
    results = reference().compute_matching(*(list(s.detach().double().numpy()) for s in sides))

    def bars(side: int, kind: str) -> Tensor:
        ends = []
        for end in ("birth", "death"):
            name = f"input{side + 1}_{kind}_{end}_coordinates"
            places = [np.concatenate(getattr(result, name)) for result in results]
            samples = np.arange(len(places)).repeat([len(each) for each in places])
            ends.append(sides[side][samples, *np.concatenate(places).T])
        return torch.stack(ends, 1)

    total = (bars(0, "matched") - bars(1, "matched")).square().sum()
    total = total + sum(bars(side, "unmatched").diff().square().sum() / 2 for side in range(2))
    return total / probabilities.numel()


def wasserstein_by_cripser(probabilities: Tensor, masks: Tensor) -> Tensor:
    """W₂² on tiles of side 32, with cripser's bars and POT's matching of the finite ones."""
    ndim = probabilities.ndim - 2
    tiles = 1 - torch.stack([probabilities[:, 0], masks[:, 0].float()])
    for axis in range(ndim):
        tiles = tiles.unfold(2 + axis, 32, 32)
    tiles = tiles.reshape(2, -1, *[32] * ndim)
    moved = []  # For each finite bar of the prediction: its tile, its pixels and its partner.
    for number, pair in enumerate(zip(*tiles.detach().double().numpy(), strict=True)):
        found = [cripser.computePH(tile, maxdim=ndim - 1) for tile in pair]
        for degree in range(ndim):
            ours, theirs = (rows[(rows[:, 0] == degree) & (rows[:, 2] <= 1)] for rows in found)
            goals = ours[:, 1:3].mean(1, keepdims=True).repeat(2, 1)
            if len(ours) and len(theirs):
                _, pairs = wasserstein_distance(ours[:, 1:3], theirs[:, 1:3], True, order=2)
                pairs = pairs[(pairs >= 0).all(1)]
                goals[pairs[:, 0]] = theirs[pairs[:, 1], 1:3]
            moved.append(np.column_stack([np.full(len(ours), number), ours[:, 3:9], goals]))
    rows = torch.from_numpy(np.concatenate(moved))
    places = rows[:, :7].long().T
    bars = torch.stack([tiles[0][places[0], *places[i : i + ndim]] for i in (1, 4)], 1)
    return (bars - rows[:, 7:].float()).abs().amax(1).square().sum() / probabilities.numel()


def segmentation(data: Path) -> None:
    """Each network first learns from cross-entropy alone, so that its predictions are typical."""
    stages = ("Network", "Loss", "Optimiser", "Step")
    heading("Segmentation", "Work", *stages, "Peer's loss", "Ratio of losses", "Of steps")
    random = np.random.default_rng(0)
    vessels = [images.vessel_mask(random) for _ in range(3)]
    volumes = np.stack([images.angiogram(mask, random) for mask in vessels])
    for labelled, widths, shapes in [
        (images.membranes(data).training, (16, 24, 32), [(8, 64), (4, 256)]),
        (images.split(volumes, np.stack(vessels), 3, 0).training, (8, 16, 24), [(2, 32)]),
    ]:
        ndim = labelled.images.ndim - 2
        network = train(UNet(ndim, widths), labelled, Schedule(60, 1e-2, *shapes[0]), [0])
        losses = {
            "Betti matching": (BettiMatchingLoss(ndim=ndim), 200),
            "Wasserstein": (DiagramLoss(nn.WassersteinLoss(), ndim=ndim), 200),
            "Hilbert": (DiagramLoss(nn.HilbertLoss(), ndim=ndim), 8),
        }
        peers = {
            "Betti matching": ("topolosses", betti_matching_by_topolosses),
            "Wasserstein": ("cripser and POT", wasserstein_by_cripser),
        }
        for count, side in shapes:
            batches = [images.patches(labelled, count, side, random) for _ in range(10)]
            for name, (loss, weight) in losses.items():
                ours = medians(segmentation_step(network, loss, weight), batches)
                peer, by_peer = peers.get(name, ("", None))
                theirs = by_peer and medians(
                    segmentation_step(network, by_peer, weight), batches[:4]
                )
                work = f"{count} of {side}{'²³'[ndim - 2]}, {name}"
                report(work, peer, ours, theirs, "Loss")


class GraphBatch(NamedTuple):
    edge_index: Tensor
    features: Tensor
    batch: Tensor
    labels: Tensor


def collate(graphs: list[Graph], labels: Tensor) -> GraphBatch:
    sizes = torch.tensor([graph.num_nodes for graph in graphs])
    firsts = (sizes.cumsum(0) - sizes).tolist()
    edges = np.hstack([graph.edge_index + firsts[i] for i, graph in enumerate(graphs)])
    features = torch.cat([graph.vertex_values for graph in graphs])
    return GraphBatch(torch.from_numpy(edges), features, torch.repeat_interleave(sizes), labels)


class VertexValues(torch.nn.Module):
    """Two rounds of message passing, as in a graph isomorphism network, and then the filtrations."""

    def __init__(self, features: int, channels: int, width: int = 32) -> None:
        super().__init__()
        self.rounds = torch.nn.ModuleList(torch.nn.Linear(n, width) for n in (features, width))
        self.head = torch.nn.Linear(width, channels)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        for linear in self.rounds:
            x = linear(x.index_add(0, edge_index[1], x.index_select(0, edge_index[0]))).relu()
        return self.head(x)


def diagrams_by_gudhi(edge_index: Tensor, values: Tensor, *, batch: Tensor) -> Diagrams:
    """One simplex tree for each channel of the whole batch."""
    edges = edge_index[:, edge_index[0] < edge_index[1]].numpy()
    vertices, channels = values.shape
    places = []
    slots = []
    for channel, column in enumerate(values.detach().double().numpy().T):
        tree = gudhi.SimplexTree()
        tree.insert_batch(np.arange(vertices)[None], column)
        tree.insert_batch(edges, column[edges].max(0))
        tree.compute_persistence(2, persistence_dim_max=True)
        finite, essential = tree.lower_star_persistence_generators()
        endless = [
            np.column_stack([births, np.full(len(births), vertices)]) for births in essential
        ]
        for degree, pairs in [*enumerate(finite), *enumerate(endless)]:
            places.append(pairs * channels + channel)
            slots.append((batch.numpy()[pairs[:, 0]] * channels + channel) * 2 + degree)
    slots = np.concatenate(slots)
    places = torch.from_numpy(np.concatenate(places)[slots.argsort()])
    table = torch.nn.functional.pad(values.flatten(), (0, channels), value=math.inf)
    sizes = np.bincount(slots, minlength=(int(batch[-1]) + 1) * channels * 2)
    return Diagrams(table.gather(0, places.flatten()).view(-1, 2), sizes.reshape(-1, channels, 2))


def graph_step(persistence: Callable[..., Diagrams], features: int, channels: int) -> Callable:
    torch.manual_seed(0)
    network = VertexValues(features, channels)
    rescale = nn.Rescale.sigmoid(1.0)
    readout = nn.HilbertLinear(pixel_columns=16, degrees=2, channels=channels, outputs=2)
    optimiser = torch.optim.Adam([*network.parameters(), *readout.parameters()], foreach=True)

    def step(watch: Stopwatch, graphs: GraphBatch) -> None:
        values = network(graphs.features, graphs.edge_index)
        watch.lap("Network")
        diagrams = persistence(graphs.edge_index, values, batch=graphs.batch)
        watch.lap("Persistence")
        rescaled = rescale(diagrams)
        watch.lap("Rescale")
        loss = cross_entropy(readout(rescaled), graphs.labels)
        watch.lap("Readout")
        # The backward pass reaches these tensors between one stage and the next.
        rescaled.bars.register_hook(lambda _: watch.lap("Readout"))
        diagrams.bars.register_hook(lambda _: watch.lap("Rescale"))
        values.register_hook(lambda _: watch.lap("Persistence"))
        loss.backward()
        watch.lap("Network")
        optimiser.step()
        optimiser.zero_grad()
        watch.lap("Optimiser")

    return step


def graph_batches(data: Path, size: int, count: int) -> list[GraphBatch]:
    """Random batches of PROTEINS, with each vertex's label and attribute as its features."""
    whole = datasets.read_tu(data / "TU" / "PROTEINS.zip")
    attributes = whole.vertex_attributes.float()
    kinds = torch.nn.functional.one_hot(whole.vertex_labels[:, 0])
    features = torch.cat([kinds, (attributes - attributes.mean()) / attributes.std()], 1)
    graphs = split_graphs(whole.edge_index, features, batch=whole.batch)
    random = np.random.default_rng(0)
    draws = [random.choice(len(graphs), size, replace=False) for _ in range(count)]
    return [collate([graphs[i] for i in draw], whole.labels[draw]) for draw in draws]


def graphs(data: Path) -> None:
    stages = ("Network", "Persistence", "Rescale", "Readout", "Optimiser", "Step")
    heading("Graphs", "Work", *stages, "Peer's persistence", "Ratio", "Of steps")
    for size in (32, 128):
        batches = graph_batches(data, size, count=30)
        for channels in (1, 8):
            step = partial(graph_step, features=batches[0].features.shape[1], channels=channels)
            ours = medians(step(GraphPersistence()), batches)
            theirs = medians(step(diagrams_by_gudhi), batches)
            work = f"{size} graphs, {channels} filtration{'s' * (channels > 1)}"
            report(work, "gudhi", ours, theirs, "Persistence")


def main() -> None:
    tables = {"segmentation": segmentation, "graphs": graphs}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(tables)}")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    torch.manual_seed(0)
    for name in arguments.tables or tables:
        tables[name](arguments.data)


if __name__ == "__main__":
    main()
