"""Distances by optimal matchings. An engine matches the bars, and torch measures the moves."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from persunravel._runtime.checks import broadcast
from persunravel._runtime.floats import FAR
from persunravel._runtime.ragged import Sizes
from persunravel.diagrams import Diagrams
from persunravel.functional._batch import ANY_VALUES, Intervals, as_sums, pack_pair
from persunravel.functional._loss import reduce


class Matching(NamedTuple):
    """Optimal matchings between the samples of two batches, as a list of moves.

    Attributes:
        distance: (samples,) the distances.
        by_degree: (samples, [channels,] degrees) the distance within each channel and degree.
        pairs: (moves, 2) a row of `x.bars` and a row of `y.bars`, or −1 for the diagonal. Padded
            tensors count as if joined along their bars and then flattened.
        samples: (moves,) the sample of each move, in ascending order.
        lengths: (moves,) how far each move goes, in the ground metric.
    """

    distance: Tensor
    by_degree: Tensor
    pairs: Tensor
    samples: Tensor
    lengths: Tensor


def wasserstein_distance(
    x: Intervals, y: Intervals, *, p: float = 1, ground: float = math.inf, progress: bool = True
) -> Tensor:
    """The exact distances W_p(x_i, y_i), with gradients to both sides. The batch axes broadcast.

    W_p^p is the least sum of the p-th powers of the moves that turn one diagram into the other. A bar
    moves to a bar of its channel and degree, or to the diagonal. Essential bars match each other in
    the order of their births, and if their numbers differ the distance is ∞. For k bars the time is
    about O(k²) and the memory O(k). The work is done on the CPU.

    Args:
        x: `Diagrams` without weights, raw or rescaled, or a padded (..., k, 2) tensor a degree.
        y: The other side.
        p: The exponent, at least 1.
        ground: The norm that measures a move in the plane of births and deaths: 1, 2 or ∞.
        progress: Show a bar in the terminal when the work is long.

    Example:
        >>> x = Diagrams.from_arrays([[[(0.0, 4.0), (1.0, 2.0)]]])
        >>> y = Diagrams.from_arrays([[[(0.0, 5.0)]]])
        >>> wasserstein_distance(x, y).tolist()
        [1.5]
    """
    return _Moves(x, y, check_exponent(p), ground, progress).distances()


def bottleneck_distance(
    x: Intervals, y: Intervals, *, ground: float = math.inf, progress: bool = True
) -> Tensor:
    """The exact bottleneck distances of x_i and y_i, with gradients. The batch axes broadcast.

    It is the least longest move that turns one diagram into the other. A bar moves to a bar of its
    channel and degree, or to the diagonal. Essential bars match each other in the order of their
    births, and if their numbers differ the distance is ∞. For k bars the time is about O(k^1.5) and
    the memory O(k). The work is done on the CPU.

    Args:
        x: `Diagrams` without weights, raw or rescaled, or a padded (..., k, 2) tensor a degree.
        y: The other side.
        ground: The norm that measures a move in the plane of births and deaths: 1, 2 or ∞.
        progress: Show a bar in the terminal when the work is long.

    Example:
        >>> x = Diagrams.from_arrays([[[(0.0, 4.0), (1.0, 2.0)]]])
        >>> y = Diagrams.from_arrays([[[(0.0, 5.0)]]])
        >>> bottleneck_distance(x, y).tolist()
        [1.0]
    """
    return _Moves(x, y, math.inf, ground, progress).distances()


def wasserstein_matching(
    x: Intervals, y: Intervals, *, p: float = 1, ground: float = math.inf, progress: bool = True
) -> Matching:
    """`wasserstein_distance`, with its parts by channel and degree and the moves behind it.

    Args:
        x: `Diagrams` without weights, raw or rescaled, or a padded (..., k, 2) tensor a degree.
        y: The other side.
        p: The exponent, at least 1.
        ground: The norm that measures a move in the plane of births and deaths: 1, 2 or ∞.
        progress: Show a bar in the terminal when the work is long.

    Example:
        >>> x = Diagrams.from_arrays([[[(0.0, 4.0), (1.0, 2.0)]]])
        >>> y = Diagrams.from_arrays([[[(0.0, 5.0)]]])
        >>> sorted(wasserstein_matching(x, y).pairs.tolist())
        [[0, 0], [1, -1]]
    """
    return _Moves(x, y, check_exponent(p), ground, progress).matching()


def bottleneck_matching(
    x: Intervals, y: Intervals, *, ground: float = math.inf, progress: bool = True
) -> Matching:
    """`bottleneck_distance`, with its parts by channel and degree and the moves behind it.

    Only the longest move of each channel and degree is as short as it can be.

    Args:
        x: `Diagrams` without weights, raw or rescaled, or a padded (..., k, 2) tensor a degree.
        y: The other side.
        ground: The norm that measures a move in the plane of births and deaths: 1, 2 or ∞.
        progress: Show a bar in the terminal when the work is long.
    """
    return _Moves(x, y, math.inf, ground, progress).matching()


def wasserstein_loss(
    x: Intervals, y: Intervals, *, p: float = 2, ground: float = math.inf, reduction: str = "mean"
) -> Tensor:
    """W_p^p, kept finite. See `persunravel.nn.WassersteinLoss`."""
    moves = _Moves(x, y, check_exponent(p), ground, progress=False, finite=True)
    losses = _sums(moves.lengths**p, moves.samples, math.prod(moves.shape))
    return moves.as_output(reduce(losses.reshape(moves.shape), reduction))


def check_exponent(p: float) -> float:
    """Return the exponent of a Wasserstein distance as a float."""
    if not 1 <= p < math.inf:
        raise ValueError(
            f"p must be finite and at least 1, but got {p}. For ∞, use bottleneck_distance."
        )
    return float(p)


def check_ground(ground: float) -> float:
    """Return the order of a ground metric as a float."""
    if ground not in (1, 2, math.inf):
        raise ValueError(f"ground must be 1, 2 or math.inf, but got {ground!r}.")
    return float(ground)


class _Moves:
    """The moves of optimal matchings, on the CPU and in float64.

    With `finite`, an essential bar that has no partner is cut off, and goes to the diagonal.
    """

    def __init__(
        self,
        x: Intervals,
        y: Intervals,
        p: float,
        ground: float,
        progress: bool,
        finite: bool = False,
    ) -> None:
        from persunravel._engines.matchings import find_moves  # Numba loads with the first call.

        first, second = pack_pair(x, y, *ANY_VALUES)
        if first.weighted or second.weighted:
            raise ValueError(
                "A matching moves whole bars, but these diagrams have weights, as those from merge "
                "do. Compare the diagrams before they are merged, or use hilbert_loss."
            )
        self.p = p
        self.dtype = first.dtype
        self.device = first.device
        self.shape = tuple(broadcast("The two sides", [first.shape, second.shape]))
        degrees = max(first.degrees, second.degrees)
        channels = first.channels or second.channels
        self.slot_shape = (degrees,) if channels is None else (channels, degrees)

        x_bars = _on_host(first)
        y_bars = _on_host(second)
        runs = [_runs(side, self.shape, degrees) for side in (first, second)]
        moves = find_moves(
            x_bars.detach().numpy(),
            y_bars.detach().numpy(),
            np.concatenate(runs, 1),
            p=p,
            ground=check_ground(ground),
            progress="Matching" if progress else None,
        )
        self.slots = torch.from_numpy(moves[:, 0].copy())
        self.samples = self.slots // math.prod(self.slot_shape)
        self.pairs = torch.from_numpy(moves[:, 1:])
        sources = _picked(x_bars, self.pairs[:, 0])
        targets = _picked(y_bars, self.pairs[:, 1])
        alone = torch.minimum(*self.pairs.unbind(1)) < 0
        if finite:
            sources, targets = _cut_off(sources, targets, alone, self.slots // degrees)
        self.lengths = _lengths(sources, targets, alone, ground)

    def distances(self) -> Tensor:
        """The distance of each sample."""
        norms = _norms(self.lengths, self.samples, math.prod(self.shape), self.p)
        return self.as_output(norms.reshape(self.shape))

    def matching(self) -> Matching:
        """All that is known."""
        shape = (*self.shape, *self.slot_shape)
        by_degree = _norms(self.lengths, self.slots, math.prod(shape), self.p).reshape(shape)
        return Matching(
            self.distances(),
            self.as_output(by_degree),
            self.pairs.contiguous().to(self.device),
            self.samples.to(self.device),
            self.as_output(self.lengths),
        )

    def as_output(self, values: Tensor) -> Tensor:
        """In the type and on the device of the input."""
        return as_sums(values, self.dtype).to(self.device)


def _on_host(x: Diagrams) -> Tensor:
    """The bars, with true infinities, and with one more row of zeros for row −1 to pick."""
    bars = torch.nn.functional.pad(x.bars.cpu().double(), (0, 0, 0, 1))
    return torch.where(bars.abs() < FAR, bars, bars.detach() * math.inf)


def _runs(x: Diagrams, shape: tuple[int, ...], degrees: int) -> Sizes:
    """(slots, 2) the start and stop of each slot, after broadcasting and with empty degrees added."""
    starts = x._layout.starts
    runs = np.zeros((len(x) * x.channel_count, degrees, 2), np.int64)
    runs[:, : x.degrees, 0] = starts[:-1].reshape(-1, x.degrees)
    runs[:, : x.degrees, 1] = starts[1:].reshape(-1, x.degrees)
    slots = x.channel_count * degrees
    return np.broadcast_to(runs.reshape(*x.shape, slots, 2), (*shape, slots, 2)).reshape(-1, 2)


def _picked(bars: Tensor, rows: Tensor) -> Tensor:
    return bars.gather(0, (rows % len(bars))[:, None].expand(-1, 2))


def _cut_off(
    sources: Tensor, targets: Tensor, alone: Tensor, groups: Tensor
) -> tuple[Tensor, Tensor]:
    """Move the infinite ends of lone bars to the extreme finite endpoints of their groups."""
    ends = torch.cat([sources, targets], 1)
    lost = ends.isinf() & alone[:, None]
    if not lost.any():
        return sources, targets
    real = ends.isfinite() & (ends[:, ::2] < ends[:, 1::2]).repeat_interleave(2, 1)
    count = int(groups[-1]) + 1
    limits = []
    for sign in (-1, 1):
        extremes = (sign * ends.detach()).masked_fill(~real, -math.inf).amax(1)
        farthest = extremes.new_full((count,), -math.inf).scatter_reduce(
            0, groups, extremes, "amax"
        )
        limits.append(sign * farthest.nan_to_num(neginf=0)[groups])
    ends = torch.where(lost, torch.stack(limits * 2, 1), ends)
    return ends[:, :2], ends[:, 2:]


def _lengths(sources: Tensor, targets: Tensor, alone: Tensor, ground: float) -> Tensor:
    """How far each bar moves. Where it is `alone` one side is zeros, and it goes to the diagonal."""
    infinite = sources.isinf() | targets.isinf()
    steps = (sources - targets).masked_fill(infinite, 0)
    halves = (steps[:, 1:] - steps[:, :1]) / 2
    steps = torch.where(alone[:, None], halves, steps)
    if ground == math.inf:  # torch reduces an axis of two many times more slowly.
        lengths = torch.maximum(*steps.abs().unbind(1))
    else:
        lengths = torch.linalg.vector_norm(steps, ground, dim=1)
    return lengths.masked_fill(alone & torch.logical_or(*infinite.unbind(1)), math.inf)


def _sums(values: Tensor, groups: Tensor, count: int) -> Tensor:
    return values.new_zeros(count).index_add(0, groups, values)


def _norms(lengths: Tensor, groups: Tensor, count: int, p: float) -> Tensor:
    """The p-norm of each group's lengths. A norm of 0 or ∞ has no gradient."""
    longest = lengths.new_zeros(count).scatter_reduce(0, groups, lengths, "amax")
    ordinary = (longest > 0) & (longest < math.inf)
    norms = longest
    if p < math.inf:  # In units of the longest move, no power overflows.
        units = longest.detach().masked_fill(~ordinary, 1)
        scaled = lengths.masked_fill(~ordinary[groups], 1) / units[groups]
        norms = units * _sums(scaled**p, groups, count).clamp(min=0.5) ** (1 / p)
    return torch.where(ordinary, norms, longest.detach())
