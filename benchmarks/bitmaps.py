"""Bitmaps and functionals beside their peers: `python -m benchmarks.bitmaps`."""

import functools
import math
import tracemalloc
from collections.abc import Iterable

import numpy as np
import torch

from benchmarks import peers, workloads
from benchmarks.timing import compare, heading, seconds
from persunravel import Diagrams, functional
from persunravel.nn import (
    BiplaneFromIntervals,
    HilbertBitmap,
    HilbertLinear,
    PersistenceImage,
    StripAffineFunctional,
)


def fill(shape: torch.Size) -> float:
    """The faster of torch and NumPy at allocating and filling an array."""
    ways = (lambda: torch.ones(shape), lambda: np.ones(shape, np.float32))
    return min(map(seconds, ways))


def fastest(others: Iterable[peers.Peer]) -> tuple[str, float]:
    """The name and the time of the fastest peer."""
    return min(((name, seconds(work)) for name, work in others), key=lambda found: found[1])


def beside_matrix_products(x: Diagrams) -> None:
    arguments = peers.dense(x), x.to_padded(weights=True)[1], 200
    mass = sum(triangle.sum((1, 2)) for triangle in peers.hilbert_triangles(*arguments))
    torch.testing.assert_close(
        mass, HilbertBitmap(pixel_columns=200)(x).sum((1, 2)), rtol=1e-3, atol=0
    )
    peer = fastest(peers.eager_and_compiled("matrix products", peers.hilbert_triangles, *arguments))
    for kind in (HilbertBitmap, BiplaneFromIntervals):
        ours = seconds(functools.partial(kind(pixel_columns=200), x))
        compare(f"`{kind.__name__}`, {len(x)} at 200 columns", ours, *peer)


def beside_images(x: Diagrams) -> None:
    """Persistence images are what other libraries offer in place of bitmaps."""
    pixel = math.pi / 2 / 49
    images = peers.separable_images, peers.dense(x), 50, pixel
    others = list(peers.eager_and_compiled("separable images in torch", *images))
    if giotto := peers.giotto("diagrams"):
        triples = peers.triples(x)
        step = giotto.PersistenceImage(sigma=pixel / 2, n_bins=50).fit(triples)
        others.append(("giotto-tda's images", functools.partial(step.transform, triples)))
    peer = fastest(others)
    for name, layer in (
        ("`HilbertBitmap`", HilbertBitmap(pixel_columns=50)),
        ("`PersistenceImage`", PersistenceImage(resolution=50)),
    ):
        ours = seconds(functools.partial(layer, x))
        compare(f"{name}, {len(x)} ORBIT at 50 columns", ours, *peer)


def main() -> None:
    heading("Bitmaps")
    diagrams = workloads.sphere_torus(1000)
    if original := peers.original():
        small = workloads.uniform(1, 10, degrees=3)
        for name, x, columns in (
            ("2 biplanes", diagrams[:2], 200),
            ("One biplane, 10 bars", small, 32),
        ):
            settings, bars = {"pixel_columns": columns, "padding": 4}, peers.padded(x)
            layer = original.BiplaneFromIntervals(**settings, max_overhead=2**31)
            theirs = seconds(functools.partial(layer, bars), warm=len(x) == 1)
            for form, given in (("`Diagrams`", x), ("padded", bars)):
                ours = seconds(functools.partial(BiplaneFromIntervals(**settings), given))
                compare(f"{name}, {columns} columns, {form}", ours, "the original", theirs)

    for kind in (BiplaneFromIntervals, HilbertBitmap):
        work = functools.partial(kind(pixel_columns=200, padding=4), diagrams[:256])
        name = f"`{kind.__name__}`, 256 at 200 columns"
        compare(name, seconds(work), "allocating and filling the output", fill(work().shape))

    beside_matrix_products(diagrams[:20])
    beside_images(workloads.orbits(32))

    linear, labels = HilbertLinear(pixel_columns=200, degrees=3), torch.arange(1000) % 2
    affine = StripAffineFunctional(linear.weight, linear.bias, linear.pixel_area)
    bitmaps = HilbertBitmap(pixel_columns=200)(diagrams)

    def step(model: torch.nn.Module, x: object) -> None:
        model.zero_grad()
        functional.logistic_loss(model(x), labels).mean().backward()
        torch.optim.SGD(model.parameters(), lr=0.1).step()

    ours, theirs = seconds(lambda: step(linear, diagrams)), seconds(lambda: step(affine, bitmaps))
    compare("`HilbertLinear` step, 1,000 at 200 columns", ours, "stored bitmaps", theirs)
    tracemalloc.start()
    step(linear, diagrams)
    own = diagrams.bars.nbytes + diagrams.weights.nbytes + tracemalloc.get_traced_memory()[1]
    print(f"\nThat step holds {own / 1e6:.0f} MB; the bitmaps take {bitmaps.nbytes / 1e6:.0f} MB.")


if __name__ == "__main__":
    main()
