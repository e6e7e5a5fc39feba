"""The strip's labels, which take fewer or shorter forms where the axes are small.

The size of the axes is known only when the figure is drawn, so each label chooses then. A *lap* is
one run through the range, and the side of a triangle.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.font_manager import FontProperties
from matplotlib.text import Annotation
from matplotlib.ticker import Formatter, Locator

from persunravel.plot._canvas import Floats


@dataclass(frozen=True)
class Lap:
    """A length in the data's coordinates, on axes of equal scales."""

    ax: Axes
    length: float

    def points(self) -> float:
        """How long it is on the page."""
        left, right = self.ax.get_xlim()
        inches = self.ax.bbox.width / self.ax.figure.dpi
        return 72 * inches * self.length / abs(right - left)


def text_width(text: str, size: str | float) -> float:
    """About the width in points. Measuring it would take a renderer, and far longer."""
    # A minus sign is half as wide again as a digit.
    characters = max(len(line) + line.count("−") / 2 for line in text.split("\n"))
    return 0.6 * characters * FontProperties(size=size).get_size_in_points()


def _first_that_fits(forms: Sequence[str], size: str | float, room: float) -> str:
    return next((form for form in forms if text_width(form, size) <= room), forms[-1])


class ThinnedTicks(Locator):
    """The same ticks in each lap: all of them, or every second, or every third, as there is room.

    Args:
        lap: The length of a lap.
        places: (laps, ticks) where the ticks lie.
        extents: (ticks,) the points that each label takes along the axis.
    """

    def __init__(self, lap: Lap, places: Floats, extents: Floats) -> None:
        self.lap = lap
        self.places = places
        self.extents = extents

    def __call__(self) -> list[float]:
        stride = 1
        while stride < len(self.extents) and self._collide(stride):
            stride += 1
        return list(self.places[:, ::stride].ravel())

    def _collide(self, stride: int) -> bool:
        lap = self.lap.points()
        centres = self.places[0, ::stride] / self.lap.length * lap
        extents = self.extents[::stride]
        distances = np.diff(centres, append=centres[0] + lap)  # The last is to the next lap.
        return bool((distances < (extents + np.roll(extents, -1)) / 2 + 3).any())


class FittedNames(Formatter):
    """For each tick's place, the first of its label's forms that is no longer than a lap."""

    def __init__(self, lap: Lap, forms: Mapping[float, Sequence[str]], size: str) -> None:
        self.lap = lap
        self.forms = forms
        self.size = size

    def __call__(self, x: float, pos: int | None = None) -> str:
        return _first_that_fits(self.forms.get(x, [""]), self.size, self.lap.points())


class EdgeLabel(Annotation):
    """Words outside the long side of a triangle, in the first of their forms that fits along it."""

    def __init__(
        self, lap: Lap, forms: Sequence[str], middle: Floats, *, above: bool, **style: Any
    ) -> None:
        super().__init__(
            forms[0],
            (middle[0], middle[1]),
            (-2, 2) if above else (3, -3),
            textcoords="offset points",
            rotation=45,
            rotation_mode="anchor",
            ha="center",
            va="bottom" if above else "top",
            in_layout=False,
            clip_on=False,
            **style,
        )
        self.lap = lap
        self.forms = forms

    def draw(self, renderer: RendererBase) -> None:
        room = math.sqrt(2) * self.lap.points()
        self.set_text(_first_that_fits(self.forms, self.get_fontsize(), room))
        super().draw(renderer)
