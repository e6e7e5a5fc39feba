"""A weight or a bitmap, on the strip."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from numpy.typing import NDArray

from persunravel import functional
from persunravel._runtime.arrays import as_list, on_host
from persunravel._runtime.checks import check_count
from persunravel.explain._models import Model
from persunravel.explain._outputs import Outputs
from persunravel.functional._batch import Range
from persunravel.nn import HilbertBitmap, HilbertDual, HilbertLinear, Rescale, StripAffineFunctional
from persunravel.nn._rescale import recorded_map
from persunravel.plot._canvas import DIVERGING, Floats, as_floats, axes, centred, colour_bar, pick
from persunravel.plot._frame import Frame

#: A triangle counts as empty if it stays below this fraction of the greatest value.
_FAINT = 0.01
#: The resolution at which an SVM's exact normal is drawn.
_DUAL_COLUMNS = 200


def strip(
    weight: Any,
    *,
    ax: Axes | None = None,
    rescale: Rescale | None = None,
    output: Any = None,
    classes: Any = None,
    channel: int | None = None,
    padding: int = 1,
    range_intervals: Range | None = None,
    limit: float | None = None,
    label: str | None = None,
    crop: bool = True,
) -> Axes:
    """Draw a weight or a bitmap with its shear undone: red above zero, and blue below.

    The axes have the coordinates of `Unravel`, so triangle 0 lies as a persistence diagram does.
    That is the mirror image of `imshow(Reshear()(weight))`. Both axes run through the range once
    for each square that they cross.

    Args:
        weight: (rows, columns) values on plane 0; a `HilbertLinear`, `HilbertDual` or
            `StripAffineFunctional`; or a module, fitted linear estimator or pipeline that holds one.
        ax: The axes to draw on, by default those of a new figure.
        rescale: The map that the diagrams went through, by default the model's own. The ticks get
            the units from before it.
        output: The class that red is to speak for, or a pair of classes for red and blue. Anything
            that is no class is the index of an output. Two classes need neither.
        classes: The names of the classes, for a model that does not know them.
        channel: Which channel to draw, if there are several.
        padding: That of the bitmaps. A model that takes diagrams knows it.
        range_intervals: That of the bitmaps. A model that takes diagrams knows it.
        limit: The value with the deepest colour, by default the greatest in size.
        label: The colour bar's, by default "weight" for a model.
        crop: Leave out the empty triangles at both ends.

    Example:
        >>> from persunravel.nn import HilbertBitmap
        >>> bitmap = HilbertBitmap(pixel_columns=50)([torch.tensor([[0.4, 1.0]])])
        >>> [text.get_text() for text in strip(bitmap).texts]
        ['degree 0', 'degree 1']
    """
    plane = Plane.of(weight, output, channel, padding, classes)
    rescale = rescale or plane.rescale
    frame = Frame.of(plane.range_intervals, range_intervals, rescale=rescale, channel=channel)
    image = plane.draw(ax, frame, plane.degrees(_FAINT if crop else 0), limit)
    colour_bar(image.axes, image, plane.name if label is None else label, ends=plane.ends)
    return image.axes


@dataclass(frozen=True)
class Plane:
    """One (rows, columns) plane, and what is known of the grid that it lies on."""

    values: Floats
    #: The degree that each pixel shows, or −1 outside the strip.
    triangles: NDArray[np.int64]
    padding: int
    range_intervals: Range | None = None
    #: The map that the model's diagrams go through: its own layer, or else the one it was trained on.
    rescale: Rescale | None = None
    #: The number of degrees that the diagrams have, if a layer says so.
    computed: int | None = None
    name: str = ""
    #: What red and blue speak for.
    ends: tuple[str, str] = ("", "")

    @staticmethod
    def of(weight: Any, output: Any, channel: int | None, padding: int, classes: Any) -> "Plane":
        """From a plane's values, or from a model that holds a weight."""
        if isinstance(weight, torch.Tensor | np.ndarray | list):
            values = as_floats(weight)
            return Plane(values, _triangles(values.shape, padding, None), padding)

        model = Model.of(weight)
        module = model.module()
        layers = list(module.modules()) if isinstance(module, torch.nn.Module) else []
        head, before = _first_weight(layers)
        if head is None:
            raise TypeError(
                f"A {type(weight).__name__} has no weight on the strip. Pass a linear model, "
                'such as an estimator with kernel="linear", or one plane of shape (rows, columns).'
            )
        planes = as_floats(head.weight)
        planes = planes.reshape(-1, head.channels or 1, *planes.shape[-2:])
        planes = planes[:, pick("channel", channel, planes.shape[1])]
        direction = named(model.outputs(of_module=True), classes).direction(output, len(planes))
        values = np.tensordot(direction.coefficients, planes, 1)

        # The layers nearest to the weight say which grid it lies on, and in which units.
        nearest = [head, *reversed(before)]
        grid = next(
            (one for one in nearest if isinstance(one, HilbertLinear | HilbertBitmap)), None
        )
        rescale = next((one for one in nearest if isinstance(one, Rescale)), None)
        degrees = limits = None
        if grid is not None:
            padding = grid.padding
            degrees = grid.degrees
            limits = grid.range_intervals
            rescale = rescale or recorded_map(grid.rescaling)
        return Plane(
            values,
            _triangles(values.shape, padding, degrees),
            padding,
            range_intervals=limits,
            rescale=rescale,
            computed=degrees,
            name=_name(layers),
            ends=(direction.positive, direction.negative),
        )

    def degrees(self, faint: float = _FAINT) -> set[int]:
        """The triangles that reach the fraction `faint` of the greatest value."""
        inside = self.triangles >= 0
        sizes = np.abs(self.values[inside])
        return set(np.unique(self.triangles[inside][~(sizes < faint * sizes.max())]).tolist())

    def draw(
        self, ax: Axes | None, frame: Frame, degrees: set[int], limit: float | None
    ) -> AxesImage:
        """Draw the triangles from the least of `degrees` to the greatest."""
        norm = centred(self.values[self.triangles >= 0], limit)
        picture = functional.reshear(torch.from_numpy(self.values)).numpy().T[:, ::-1]
        pixel = frame.width / (self.values.shape[1] - 2 * self.padding)
        right = frame.high + pixel  # A plane opens with one row outside the strip.
        left = right - pixel * picture.shape[1]
        bottom = left - pixel * self.padding
        extent = (left, right, bottom, bottom + pixel * picture.shape[0])
        ax = axes(ax)
        image = ax.imshow(
            picture, DIVERGING, norm, origin="lower", extent=extent, interpolation="nearest"
        )
        outline = frame.draw(ax, degrees, self.computed)
        image.set(clip_path=outline, zorder=0.9)  # Between the grid and the lines.
        return image


def _first_weight(
    layers: list[torch.nn.Module],
) -> tuple[HilbertLinear | StripAffineFunctional | None, list[torch.nn.Module]]:
    """The first layer that has a weight on the strip, and the layers before it."""
    for index, layer in enumerate(layers):
        if isinstance(layer, HilbertDual):
            return layer.to_linear(pixel_columns=_DUAL_COLUMNS), layers[:index]
        if isinstance(layer, HilbertLinear | StripAffineFunctional):
            return layer, layers[:index]
    return None, layers


def _name(layers: list[torch.nn.Module]) -> str:
    """Say so where an estimator's scores are more than the integrals of this weight."""
    kinds = {type(layer).__name__ for layer in layers}
    if "DegreeWeights" in kinds:
        return "weight, up to a factor for each degree"
    return "weight of the bitmap alone" if "SumOfBranches" in kinds else "weight"


def named(outputs: Outputs, classes: Any) -> Outputs:
    """A model's outputs, with the user's names for the classes if there are any."""
    return outputs if classes is None else replace(outputs, classes=tuple(as_list(classes)))


def _triangles(shape: tuple[int, ...], padding: int, degrees: int | None) -> NDArray[np.int64]:
    """The degree of each pixel of a plane. By default it has as many degrees as it can hold."""
    if len(shape) != 2:
        raise ValueError(
            f"Expected one plane of shape (rows, columns), but got {shape}. Index the other axes."
        )
    size = shape[1] - 2 * check_count("padding", padding)
    if size < 1 or (shape[0] - 2) % size or shape[0] - 2 < 2 * size:
        raise ValueError(
            f"No bitmap with padding={padding} has the shape {shape}. Pass the padding that it was "
            "made with, and do not reshear it first."
        )
    degrees = degrees or 2 * ((shape[0] - 2) // size) - 3
    return on_host(
        functional.triangle_degrees(pixel_columns=size, degrees=degrees, padding=padding)
    )
