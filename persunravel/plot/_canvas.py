"""What all figures share: their axes, their colours, and values on the host."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from numpy.typing import NDArray

from persunravel.diagrams.packing import as_tensor
from persunravel.functional._rescale import check_scale

Floats = NDArray[np.float64]

#: Blue below zero, red above.
DIVERGING = "RdBu_r"
#: For lines and words that only give orientation.
GUIDE = "0.45"


def axes(ax: Axes | None, projection: str | None = None) -> Axes:
    """The given axes, or those of a new figure."""
    return plt.figure(layout="compressed").add_subplot(projection=projection) if ax is None else ax


def on_host(values: Any) -> Floats:
    """A float64 array of the same values."""
    return as_tensor(values).detach().cpu().to(torch.float64).numpy()


def centred(values: Floats, limit: float | None) -> Normalize:
    """A colour scale from −limit to limit, which by default just holds the values."""
    if not np.isfinite(values).all():
        raise ValueError(
            "The values to colour hold a NaN or an infinity. Check that training did not diverge."
        )
    limit = np.abs(values).max(initial=0) or 1.0 if limit is None else check_scale(limit, "limit")
    return Normalize(-limit, limit)


def colour_bar(ax: Axes, colours: ScalarMappable, label: str, place: int = 0) -> None:
    """Add a bar as tall as the axes, `place` bars to the right of the first."""
    bar = ax.figure.colorbar(colours, cax=ax.inset_axes((1.04 + 0.25 * place, 0, 0.035, 1)))
    bar.set_label(label, parse_math=False)
    bar.ax.tick_params(labelsize="small")
