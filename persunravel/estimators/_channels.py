"""Several filtrations of the same samples, as the channels of one batch."""

import numpy as np

from persunravel.diagrams import Diagrams


def join_channels(*batches: Diagrams) -> Diagrams:
    """Put the channels of raw batches side by side. A batch that declares none has one.

    Filtrations of unlike kinds have unlike numbers of bars, so give the estimator `balance=True`.
    The cost is O(bars).

    Example:
        >>> x = Diagrams.from_arrays([[[(0, 1)]], [[(0, 2)], [(1, 3)]]])
        >>> join_channels(x, join_channels(x, x)).channels
        3
    """
    if len(lengths := {len(batch) for batch in batches}) != 1:
        raise ValueError(
            f"The batches must hold the same samples, but their lengths are {lengths}."
        )
    apart = Diagrams.cat([_in_layout(batch, -1) for batch in batches])
    widths = [batch.channels or 1 for batch in batches]
    rows = np.split(np.arange(len(apart)), np.cumsum(widths)[:-1] * len(batches[0]))
    order = np.hstack([part.reshape(-1, width) for part, width in zip(rows, widths, strict=True)])
    return _in_layout(apart[order.ravel()], *order.shape)


def _in_layout(x: Diagrams, *shape: int) -> Diagrams:
    sizes = x.sizes.reshape(*shape, x.degrees)
    return Diagrams(x.bars, sizes, weights=x.weights, generators=x.generators)
