"""The strip as a pair of axes: its triangles, their degrees, and ticks in the filtration's units."""

from dataclasses import dataclass

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Polygon
from matplotlib.ticker import FixedLocator, MaxNLocator

from persunravel import functional
from persunravel._runtime.checks import check_range
from persunravel._runtime.floats import FAR
from persunravel.diagrams import Diagrams
from persunravel.functional import DEFAULT_RANGE
from persunravel.functional._batch import Range
from persunravel.nn import Rescale
from persunravel.plot._canvas import GUIDE, Floats, as_floats, pick
from persunravel.plot._labels import EdgeLabel, FittedNames, Lap, ThinnedTicks, text_width

_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


@dataclass(frozen=True)
class Frame:
    """The coordinates of `Unravel`: each step of W to the left or down starts the range again."""

    low: float
    high: float
    rescale: Rescale | None
    channel: int

    @staticmethod
    def of(*ranges: Range | None, rescale: Rescale | None, channel: int | None) -> "Frame":
        """The frame on the one range that all who state a range agree on."""
        ranges = (*ranges, None if rescale is None else rescale.range_intervals)
        stated = {check_range(limits) for limits in ranges if limits is not None}
        if len(stated) > 1:
            raise ValueError(
                f"The arguments have different ranges, {sorted(stated)}. Use one range_intervals "
                "for the Rescale, the layer and the figure."
            )
        if rescale is not None and rescale.scale is None:
            channel = pick("channel", channel, len(rescale.windows))
        return Frame(*(stated.pop() if stated else DEFAULT_RANGE), rescale, channel or 0)

    @property
    def width(self) -> float:
        return self.high - self.low

    def triangle(self, degree: int) -> Floats:
        """The ends of a triangle's long side, lower one first, and then its right angle."""
        corner = np.array([(degree + 1) // 2, degree // 2])
        shape = np.array([[0, 0], [1, 1], [1, 0] if degree % 2 else [0, 1]])
        return np.asarray(self.low + self.width * (shape - corner), np.float64)

    def points(self, x: Diagrams) -> Floats:
        """Where the bars lie. They go through `rescale` first, unless they have already."""
        if self.rescale is not None and x.range_intervals is None:
            x = self.rescale(x)
        return as_floats(functional.unravel(x, range_intervals=(self.low, self.high)))

    def draw(self, ax: Axes, needed: set[int], computed: int | None) -> Polygon:
        """Fit the axes to the triangles from the least degree to the greatest, and outline them.

        `computed` is the number of degrees that the diagrams have, if that is known.
        """
        degrees = range(min(needed), max(needed) + 1)
        triangles = [self.triangle(degree) for degree in degrees]
        for corners in triangles:
            ax.add_patch(Polygon(corners, fill=False, ec="0.75", lw=0.5))
        # From the top right down, the triangles' corners take turns on the two edges of the strip.
        zigzag = np.array([triangles[0][1], *(t[2] for t in triangles), triangles[-1][0]])
        outline = Polygon([*zigzag[::2], *zigzag[1::2][::-1]], fill=False, ec=GUIDE, lw=0.8)
        ax.add_patch(outline)

        lower_left = zigzag.min(0)
        upper_right = zigzag.max(0)
        air = 0.02 * self.width
        ax.set_xlim(lower_left[0] - air, upper_right[0] + air)
        ax.set_ylim(lower_left[1] - air, upper_right[1] + air)
        ax.set_aspect("equal")
        ax.spines[:].set_visible(False)
        ax.grid(color="0.92", linewidth=0.5)
        ax.set_axisbelow(True)

        self._name_triangles(ax, degrees, computed)
        self._number_laps(ax, lower_left, upper_right)
        self._name_laps(ax, degrees, computed)
        return outline

    def _name_triangles(self, ax: Axes, degrees: range, computed: int | None) -> None:
        for degree in degrees:
            forms = [f"degree {degree}", _homology(degree)]
            size = "medium"
            if degree == computed:
                forms = [
                    f"degree {degree} has no bars of its own:\nthose of degree {degree - 1} reach in",
                    f"no bars in degree {degree}",
                    "no bars",
                ]
                size = "x-small"
            middle = self.triangle(degree)[:2].mean(0)
            lap = Lap(ax, self.width)
            label = EdgeLabel(lap, forms, middle, above=degree % 2 == 1, color=GUIDE, size=size)
            ax.add_artist(label)

    def _number_laps(self, ax: Axes, lower_left: Floats, upper_right: Floats) -> None:
        """Give each run through the range the same ticks."""
        fractions, labels = self._ticks()
        lap = Lap(ax, self.width)
        widths = np.array([text_width(label, "small") for label in labels])
        heights = np.full(len(labels), FontProperties(size="small").get_size_in_points())
        for axis, least, greatest, extents in zip(
            (ax.xaxis, ax.yaxis), lower_left, upper_right, (widths, heights), strict=True
        ):
            laps = np.arange(round((greatest - least) / self.width))
            places = least + self.width * (laps[:, None] + fractions)
            forms = {place: [labels[tick]] for (_, tick), place in np.ndenumerate(places)}
            axis.set_major_locator(ThinnedTicks(lap, places, extents))
            axis.set_major_formatter(FittedNames(lap, forms, "small"))
            axis.set_tick_params(labelsize="small")
        # The names of the laps are minor ticks, which stand outside these numbers.
        ax.xaxis.set_tick_params(which="minor", pad=20)
        ax.yaxis.set_tick_params(which="minor", pad=12 + widths.max(initial=0))

    def _name_laps(self, ax: Axes, degrees: range, computed: int | None) -> None:
        """Say beside each run through the range which end of which degree's bars it shows."""
        for index, axis in enumerate((ax.xaxis, ax.yaxis)):
            ends: dict[float, list[tuple[str, int]]] = {}
            for degree in degrees:
                middle = self.triangle(degree)[:2, index].mean()
                end = "birth" if degree % 2 == index else "death"
                if degree != computed or middle not in ends:
                    ends.setdefault(middle, []).append((end, degree))
            forms = {middle: _names_of_ends(shown) for middle, shown in ends.items()}
            axis.remove_overlapping_locs = False
            axis.set_minor_locator(FixedLocator(list(forms)))
            axis.set_minor_formatter(FittedNames(Lap(ax, self.width), forms, "medium"))
            axis.set_tick_params(which="minor", length=0, labelsize="medium")
        for label in ax.get_yticklabels(minor=True):
            label.set(rotation=90, va="center", ma="center")

    def _ticks(self) -> tuple[Floats, list[str]]:
        """Round values of the filtration, and how far along the range they lie."""
        margin = 0 if self.rescale is None else self.rescale.margin
        last = min(0.85, 1 - margin)  # The next lap's first label needs the rest.
        fractions = np.linspace(margin, last, 851)
        values = self.low + self.width * fractions
        if self.rescale is not None:
            values = self.rescale.inverse(torch.from_numpy(values), self.channel).numpy()
            values = values.clip(-FAR, FAR)
        if self.rescale is None or self.rescale.scale is None:
            ticks = np.asarray(MaxNLocator(5, steps=[1, 2, 5]).tick_values(*values[[0, -1]]))
        else:
            multiples = [-2, 0, 2] if self.rescale.kind == "sigmoid" else [0, 0.5, 1, 2]
            ticks = np.array(multiples) * float(f"{self.rescale.scale:.1g}")
        rounding = 1e-9 * (ticks[1] - ticks[0])
        ticks = ticks[(values[0] - rounding <= ticks) & (ticks <= values[-1] + rounding)]
        labels = [f"{tick + 0:.10g}".replace("-", "−") for tick in ticks]
        return np.interp(ticks, values, fractions), labels


def _homology(degree: int) -> str:
    return f"H{degree}".translate(_SUBSCRIPTS)


def _names_of_ends(ends: list[tuple[str, int]]) -> list[str]:
    """A line for each end of a degree's bars, in ever shorter forms."""
    return [
        "\n".join(f"{end} in degree {degree}" for end, degree in ends),
        "\n".join(f"{_homology(degree)} {end}" for end, degree in ends),
        "\n".join(f"{end[0]}{degree}".translate(_SUBSCRIPTS) for end, degree in ends),
    ]
