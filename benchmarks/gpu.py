"""Check the CUDA path, then time it beside its peers: `python -m benchmarks.gpu`.

Real diagrams need gudhi, so `--save FOLDER` makes them on any machine and `--load FOLDER` reads
them. Otherwise random stand-ins of the same sizes take their place, and the table says so.
"""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from benchmarks import peers, workloads
from benchmarks.timing import duration, heading, row, seconds
from persunravel import Diagrams, nn

#: The bars in a diagram, and the diagrams on each side, of the Gram matrices beside compiled dense.
SIZES = ((4, 2000), (100, 500), (2000, 32))
ORBITS, CLOUDS, BATCH, COLUMNS = 5000, 20, 256, 200

gram = nn.HilbertGram()


def stand_in(samples: int, sizes: Sequence[int]) -> Diagrams:
    """Short bars, as a point cloud has them: those of degree 0 are born at 0."""
    degrees = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes)).repeat(samples)
    births = torch.rand(len(degrees)) * (degrees > 0)
    deaths = births + torch.empty_like(births).exponential_(10).clamp(max=0.5)
    return Diagrams(torch.stack([births, deaths], 1), np.tile(sizes, (samples, 1)))


def save(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    workloads.sphere_torus(CLOUDS).save(folder / "sphere_torus.npz")
    workloads.orbits(ORBITS).save(folder / "orbits.npz")


def load(folder: Path) -> list[Diagrams]:
    return [Diagrams.load(folder / name) for name in ("sphere_torus.npz", "orbits.npz")]


def leaf(x: Diagrams) -> Diagrams:
    """The same checked diagrams, whose bars need a gradient."""
    x = x.detach()
    x.bars.requires_grad_()
    return x


def timed(work: Callable[[], Tensor], leaves: Sequence[Tensor] = ()) -> float:
    """The time of the forward pass, and of the backward pass too if there are leaves."""
    return seconds((lambda: torch.autograd.grad(work().sum(), leaves)) if leaves else work)


def check(clouds: Diagrams, orbits: Diagrams, device: str) -> None:
    """Compare values and gradients with the CPU's, and stop at the first that differs."""
    heading("Greatest error against the CPU, over the greatest entry", "Layer", "Value", "Gradient")
    linear = nn.HilbertLinear(pixel_columns=COLUMNS, degrees=3, outputs=2)
    torch.nn.init.normal_(linear.weight)
    cases = {
        "`HilbertGram`, by pairs": (gram, workloads.uniform(SIZES[0][1], SIZES[0][0])),
        "`HilbertGram`, by trees": (gram, orbits[: ORBITS // 30]),
        "`HilbertKernel`": (nn.HilbertKernel(), clouds),
        "`BiplaneFromIntervals`": (nn.BiplaneFromIntervals(pixel_columns=COLUMNS), clouds),
        "`HilbertLinear`": (linear, clouds),
    }
    for name, (layer, x) in cases.items():
        results = []
        for place in ("cpu", device):
            moved = leaf(x.to(place))
            values = layer.to(place)(moved)
            pull = torch.rand(values.shape, generator=torch.Generator().manual_seed(0))
            grads = torch.autograd.grad(values, [moved.bars, *layer.parameters()], pull.to(place))
            results.append([t.detach().cpu() for t in (values, *grads)])
        errors = [float((b - a).abs().max() / a.abs().max()) for a, b in zip(*results, strict=True)]
        row(name, f"{errors[0]:.1e}", f"{max(errors[1:]):.1e}")
        if not (errors[0] <= 2e-6 and all(error <= 1e-5 for error in errors[1:])):
            raise SystemExit(f"{name} on {device} disagrees with the CPU.")


def beside(work: str, ours: float, peer: str, theirs: float, least: float) -> None:
    met = "yes" if theirs / ours >= least else "no"
    row(
        work,
        duration(ours),
        f"{peer}, {duration(theirs)}",
        f"{theirs / ours:.3g}×",
        f"≥ {least}×",
        met,
    )


def time_sizes(device: str) -> None:
    for bars, n in SIZES:
        x, y = (workloads.uniform(n, bars, seed=seed).to(device) for seed in (0, 1))
        time_gram(f"Gram, {n:,} × {n:,}, {bars:,} bars", x, y, backward=False)
        time_gram("The same, with backward", leaf(x), leaf(y), backward=True)


def time_gram(name: str, x: Diagrams, y: Diagrams, backward: bool) -> None:
    dense, p, q = peers.compiled_dense(), *(peers.dense(z.detach(), backward) for z in (x, y))
    torch.testing.assert_close(dense(p, q), gram(x, y), rtol=1e-3, atol=1e-5)
    ends = [end for degree in p + q for end in degree]
    ours = timed(lambda: gram(x, y), [x.bars, y.bars] if backward else [])
    beside(name, ours, "compiled dense", timed(lambda: dense(p, q), ends if backward else []), 2)


def time_clouds(name: str, clouds: Diagrams) -> None:
    batch = clouds[np.arange(BATCH) % len(clouds)]
    settings = {"pixel_columns": COLUMNS, "padding": 4}
    layer, biplanes = (
        nn.BiplaneFromIntervals(**settings),
        f"Biplanes, {name}, {BATCH} × {COLUMNS} columns",
    )
    ours, output = timed(lambda: layer(batch)), layer(batch)
    beside(biplanes, ours, "filling the output", timed(output.zero_), 0.25)
    if original := peers.original():
        bars, theirs = (
            peers.padded(clouds),
            original.BiplaneFromIntervals(**settings, device=clouds.device),
        )
        scaled = timed(lambda: theirs(bars)) * BATCH / len(clouds)
        beside(biplanes, ours, f"the original, from {len(clouds)}", scaled, 20)
        times = timed(lambda: gram(clouds)), timed(lambda: peers.original_gram(bars, bars))
        beside(
            f"Gram, {name}, {len(clouds)} × {len(clouds)}", times[0], "the original", times[1], 100
        )


def time_orbits(name: str, orbits: Diagrams) -> None:
    time = timed(lambda: gram(orbits))
    work = f"Gram, {name}, {len(orbits):,} × {len(orbits):,}"
    row(work, duration(time), "", "", "≤ 2 s", "yes" if time <= 2 else "no")
    layer, x = nn.HilbertLinear(pixel_columns=COLUMNS, degrees=2).to(orbits.device), leaf(orbits)
    time = timed(lambda: layer(x), [x.bars, layer.weight])
    rate = len(x.bars) / time
    work = f"`HilbertLinear`, {name}, with backward"
    row(work, duration(time), "", f"{rate:.2g} bars/s", "≥ 1e9", "yes" if rate >= 1e9 else "no")


def run(clouds: Diagrams, orbits: Diagrams, suffix: str, device: str = "cuda") -> None:
    check(clouds, orbits, device)
    heading("Speed", "Work", "Ours", "Peer", "Result", "Target", "Met")
    time_orbits(f"ORBIT5K{suffix}", orbits.to(device))
    time_sizes(device)
    time_clouds(f"sphere/torus{suffix}", clouds.to(device))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--save", type=Path, help="write the real diagrams here, and stop")
    parser.add_argument("--load", type=Path, help="run on the diagrams that --save wrote")
    options = parser.parse_args()
    if options.save:
        return save(options.save)
    if not torch.cuda.is_available():
        raise SystemExit("This benchmark needs a CUDA device, and torch finds none.")
    print(torch.cuda.get_device_name())
    torch.manual_seed(0)
    if options.load:
        return run(*load(options.load), "")
    return run(stand_in(CLOUDS, (750, 1000, 330)), stand_in(ORBITS, (1000, 900)), " stand-in")


if __name__ == "__main__":
    main()
