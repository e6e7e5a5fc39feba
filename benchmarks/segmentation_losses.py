"""The segmentation losses, against topolosses and against a training step of a small U-Net.

Run `python -m benchmarks.segmentation_losses`, after `pip install --no-deps topolosses`.
"""

import argparse
import importlib.util
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import ModuleType

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor

from benchmarks.timing import duration, heading, row, seconds, times
from persunravel import nn
from persunravel._engines.cubical.matching import match_bars
from persunravel.losses import BettiMatchingLoss, DiagramLoss

LOSSES = {
    "Betti matching": BettiMatchingLoss,
    "Hilbert": partial(DiagramLoss, nn.HilbertLoss()),
    "Wasserstein": partial(DiagramLoss, nn.WassersteinLoss()),
}


@cache
def reference() -> ModuleType:
    """The compiled matching of topolosses. The package round it needs MONAI, so it is passed by."""
    package = Path(importlib.util.find_spec("topolosses").origin).parent
    [library] = package.rglob("betti_matching.*.so")
    spec = importlib.util.spec_from_file_location("betti_matching", library)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def segmentation(kind: str, count: int, *space: int) -> tuple[Tensor, Tensor]:
    """Probabilities and masks: membranes in images, and a sponge in volumes.

    A "trained" prediction is the blurred mask with a smooth error, and an "untrained" one is that
    error alone. "noise" is independent at each pixel.
    """
    random = np.random.default_rng(0)

    def blurred(images: np.ndarray, width: float) -> np.ndarray:
        return gaussian_filter(images, (0, 0, *[width] * len(space)))

    def field(width: float) -> np.ndarray:
        values = blurred(random.normal(size=(count, 1, *space)), width)
        return values / values.std()

    mask = (np.abs(field(3)) < 0.35 if len(space) == 2 else field(2.5) > 1).astype(float)
    logits = random.normal(size=mask.shape) if kind == "noise" else field(1.5)
    if kind == "trained":
        logits += 8 * (blurred(mask, 1) - 0.5)
    return torch.tensor(logits).float().sigmoid(), torch.tensor(mask).float()


def descend(loss: Callable, probabilities: Tensor, target: Tensor) -> None:
    loss(probabilities.detach().requires_grad_(), target).backward()


def agreement() -> None:
    """Bars are compared by the pixels of their ends. topolosses leaves out the last component."""
    heading("Untied images, 20 of each", "Shape", "Degree", "Matched", "Unmatched", "Differences")
    random, peer = np.random.default_rng(0), reference()
    for shape in [(12, 17), (64, 64), (6, 7, 8), (16, 16, 16)]:
        totals = np.zeros((len(shape), 3), int)
        for trial in range(20):
            noise = random.random((2, *shape))
            first, second = gaussian_filter(noise, (0, *[trial // 2 % 2] * len(shape)))
            second = second if trial % 2 else 0.7 * first + 0.3 * second
            result = peer.compute_matching(-first, -second)
            for degree, rows in enumerate(match_bars(first, second, top=False)):
                last = ((rows[:, :, 0] >= 0) & (rows[:, :, 1] < 0)).any(1)
                ours = set(map(tuple, rows[~last].reshape(-1, 4).tolist()))
                theirs = rows_of(result, degree, shape)
                matched = sum(min(bar) >= 0 for bar in theirs)
                totals[degree] += matched, len(theirs) - matched, len(ours ^ theirs)
        for degree, counts in enumerate(totals):
            row(" × ".join(map(str, shape)), degree, *(f"{count:,}" for count in counts))


def rows_of(result: object, degree: int, shape: tuple[int, ...]) -> set[tuple[int, ...]]:
    def bars(kind: str) -> list[tuple[int, int]]:
        ends = [getattr(result, f"{kind}_{end}_coordinates")[degree] for end in ("birth", "death")]
        pixels = [np.ravel_multi_index(end.reshape(-1, len(shape)).T, shape) for end in ends]
        return list(zip(*pixels, strict=True))

    matched = zip(bars("input1_matched"), bars("input2_matched"), strict=True)
    return {
        *(first + second for first, second in matched),
        *((*first, -1, -1) for first in bars("input1_unmatched")),
        *((-1, -1, *second) for second in bars("input2_unmatched")),
    }


def against_topolosses() -> None:
    """Ours includes the checks, the loss and the backward pass. The peer only finds the matching."""
    heading("Betti matching", "Work", "Top cells", "Vertices", "topolosses", "Lesser ratio")
    peer = reference()
    for space in [(32, 32), (256, 256), (64, 64, 64)]:
        for kind in ("trained", "untrained", "noise"):
            count = 64 if space == (32, 32) else 1
            batch = segmentation(kind, count, *space)
            losses = [BettiMatchingLoss(ndim=len(space), cells=c) for c in ("top", "vertices")]
            ours = [seconds(partial(descend, loss, *batch), budget=0.2) for loss in losses]
            images = [list(1 - side[:, 0].double().numpy()) for side in batch]
            theirs = seconds(
                lambda images=images: list(map(peer.compute_matching, *images)),
                budget=0.2,
                warm=False,
            )
            work = f"{count} of {' × '.join(map(str, space))}, {kind}"
            row(work, *map(duration, [*ours, theirs]), times(theirs / max(ours)))


class UNet(torch.nn.Module):
    """Three levels of two convolutions each, with `width`, twice and four times as many channels."""

    def __init__(self, ndim: int, width: int) -> None:
        super().__init__()
        convolution = getattr(torch.nn, f"Conv{ndim}d")

        def block(given: int, made: int) -> torch.nn.Module:
            first, second = (convolution(count, made, 3, padding=1) for count in (given, made))
            return torch.nn.Sequential(first, torch.nn.ReLU(), second, torch.nn.ReLU())

        widths = [(1, width), (width, 2 * width), (2 * width, 4 * width)]
        self.down = torch.nn.ModuleList(block(*pair) for pair in widths)
        self.up = torch.nn.ModuleList([block(6 * width, 2 * width), block(3 * width, width)])
        self.pool = getattr(torch.nn, f"MaxPool{ndim}d")(2)
        self.head = convolution(width, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        levels = []
        for block in self.down:
            levels.append(block(self.pool(levels[-1]) if levels else x))
        x = levels.pop()
        for block in self.up:
            x = block(
                torch.cat([torch.nn.functional.interpolate(x, scale_factor=2), levels.pop()], 1)
            )
        return self.head(x)


def against_a_step() -> None:
    heading("Forward and backward", "Work", "Loss", "Time", "U-Net of width 8", "Share")
    for count, *space in [(4, 256, 256), (1, 64, 64, 64)]:
        network = UNet(len(space), 8)
        image = torch.rand(count, 1, *space)
        step = seconds(lambda network=network, image=image: network(image).mean().backward())
        for kind in ("trained", "untrained"):
            batch = segmentation(kind, count, *space)
            for name, make in LOSSES.items():
                time = seconds(partial(descend, make(ndim=len(space)), *batch), budget=0.2)
                work = f"{count} of {' × '.join(map(str, space))}, {kind}"
                row(work, name, duration(time), duration(step), f"{time / step:.1%}")


def gradient_sizes() -> None:
    """The same pixels, cut into patches of each size."""
    heading("Gradient's norm beside cross-entropy's", "Loss", "32²", "64²", "128²", "256²")
    whole = segmentation("trained", 2, 256, 256)
    for name, make in LOSSES.items():
        ratios = []
        for side in (32, 64, 128, 256):
            probabilities, target = (
                x.unfold(2, side, side).unfold(3, side, side).reshape(-1, 1, side, side)
                for x in whole
            )
            logits = probabilities.logit().requires_grad_()
            losses = make(), torch.nn.BCELoss()
            ours, plain = (torch.autograd.grad(f(logits.sigmoid(), target), logits) for f in losses)
            ratios.append(f"{ours[0].norm() / plain[0].norm():.3f}")
        row(name, *ratios)


def main() -> None:
    tables = {
        "agreement": agreement,
        "peer": against_topolosses,
        "step": against_a_step,
        "gradients": gradient_sizes,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=tables)
    only = parser.parse_args().only
    torch.set_num_threads(1)
    for name, table in tables.items():
        if only in (None, name):
            table()


if __name__ == "__main__":
    main()
