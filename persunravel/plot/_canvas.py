"""What all figures share: their axes, their colours, and values on the host."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import torch
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from persunravel._runtime.arrays import as_array
from persunravel._runtime.checks import check_count, check_scale
from persunravel.functional._batch import Range

Floats = NDArray[np.float64]

#: Blue below zero, red above.
DIVERGING = "RdBu_r"
#: For lines and words that only give orientation.
GUIDE = "0.45"
#: Shapes that are told apart at a glance.
_MARKERS = "o^sDvP"
#: For text from the user, which is no formula.
VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}


def axes(ax: Axes | None, projection: str | None = None) -> Axes:
    """The given axes, or those of a new figure."""
    return plt.figure(layout="compressed").add_subplot(projection=projection) if ax is None else ax


def as_floats(values: Any) -> Floats:
    """A float64 array of the same values."""
    return as_array(values).astype(np.float64)


def centred(values: Floats, limit: float | None) -> Normalize:
    """A colour scale from −limit to limit, which by default just holds the values."""
    if not np.isfinite(values).all():
        raise ValueError(
            "The values to colour hold a NaN or an infinity. Check that training did not diverge."
        )
    if limit is None:
        limit = np.abs(values).max(initial=0) or 1.0
    limit = check_scale(limit, "limit")
    return Normalize(-limit, limit)


def colour_bar(
    ax: Axes,
    colours: ScalarMappable,
    label: str,
    span: Range = (0, 1),
    ends: tuple[str, str] = ("", ""),
) -> None:
    """Add a bar along a `span` of the axes' height. `ends` names what red and blue speak for."""
    gap = 0.16 if ax.name == "3d" else 0.04  # In space, the third axis has its ticks there.
    place = ax.inset_axes((1 + gap, span[0], 0.035, span[1] - span[0]))
    ax.figure.colorbar(colours, cax=place).set_label(label, **VERBATIM)
    place.tick_params(labelsize="small")
    red, blue = ends
    style = {
        "xycoords": "axes fraction",
        "textcoords": "offset points",
        "weight": "bold",
        **VERBATIM,
    }
    if red:
        place.annotate(red, (0, 1), (0, 4), va="bottom", color="firebrick", **style)
    if blue:
        place.annotate(blue, (0, 0), (0, -4), va="top", color="steelblue", **style)


def caption(ax: Axes, text: str) -> None:
    """Write below the axes, which leaves the title to the user."""
    style = {"ha": "center", "va": "top", "fontsize": "small", **VERBATIM}
    if ax.name == "3d":
        ax.annotate(text, (0.5, -0.06), xycoords="axes fraction", **style)
    else:
        below = ("axes fraction", ax.xaxis.label)
        ax.annotate(text, (0.5, 0), (0, -6), below, "offset points", **style)


def legend(ax: Axes, names: Mapping[Artist, str], **style: Any) -> None:
    """Add a legend whose names are shown as they are, even with `$` or a leading underscore."""
    box = ax.legend(names, [""] * len(names), fontsize="small", handletextpad=0.2, **style)
    for text, name in zip(box.get_texts(), names.values(), strict=True):
        text.set(text=name, **VERBATIM)


def shape(index: int) -> str:
    """The marker of a degree or a class."""
    return _MARKERS[index % len(_MARKERS)]


def key(marker: str, colour: Any, **style: Any) -> Line2D:
    """A marker for a legend."""
    return Line2D([], [], marker=marker, color=colour, **{"linestyle": "", **style})


def marker_area(count: int) -> float:
    """The area of each of so many markers. A crowd gets smaller ones."""
    return float(np.clip(400 / np.sqrt(1 + count), 6, 36))


def pick(name: str, index: int | None, count: int) -> int:
    """The index of one of `count` channels or samples. A lone one needs no naming."""
    if index is None and count == 1:
        return 0
    if index is None or check_count(name, index, 0) >= count:
        raise ValueError(
            f"There are {count} {name}s, but got {name}={index}. Pass one from 0 to {count - 1}."
        )
    return index


def one_each(name: str, values: Any, samples: int) -> NDArray[Any]:
    """An array with one label for each sample."""
    array = np.asarray(values.tolist() if isinstance(values, torch.Tensor) else values)
    if array.shape != (samples,):
        raise ValueError(
            f"{name} must have one entry for each of the {samples} samples, but has shape "
            f"{array.shape}."
        )
    return array
