"""`Rescale`: from the units of a filtration into the range of the other layers."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor

from persunravel import functional
from persunravel.diagrams import Diagrams, Rescaling
from persunravel.diagrams._container import check_channels_computed, filled_degrees
from persunravel.functional import DEFAULT_RANGE, Intervals
from persunravel.functional._batch import Range
from persunravel.functional._rescale import MARGIN, curved_map, invert, linear_map, rescale
from persunravel.nn._state import StatefulLayer

if TYPE_CHECKING:
    _constructor = classmethod
else:

    class _constructor(classmethod):
        """A class method that refuses an instance, whose settings it would otherwise drop."""

        def __get__(self, instance, owner=None):
            if instance is None:
                return super().__get__(None, owner)

            def refuse(*args, **kwargs):
                raise TypeError(
                    f"{self.__name__} makes a new Rescale, and would ignore this one's settings. "
                    f"Call Rescale.{self.__name__}(...) with them, and keep the result."
                )

            return refuse


class Rescale(StatefulLayer):
    """A strictly increasing map of the endpoints into the range of the other layers.

    Make one with `fit`, `arctan` or `sigmoid`, or give the windows. A bar's area grows with its
    length only up to half the range, so by default every map aims at the middle half. The linear
    map sends each channel's window there, and what lies outside the window into the margins, by a
    smooth tail. Every finite value keeps its order and its gradient, and ±∞ pass through, so that
    essential bars outlast all others. The cost is O(bars).

    The output has the form of the input. `Diagrams` remember the map that made them, and raise when
    they meet a model or diagrams of another map, or a second `Rescale`.

    Args:
        windows: One (least, greatest) for each channel, shared by its degrees. Without any, the
            layer serves to load a `state_dict` into, or as an estimator's `rescale`, which fits it.
        range_intervals: The range (m, M) to map into.
        margin: The fraction of the range to keep free at each end. With 0, a value outside its
            window raises.

    Example:
        >>> train = Diagrams.from_arrays([[[(0, 10), (5, float("inf"))]]])
        >>> Rescale.fit(train, range_intervals=(0, 1))(train).bars.float()
        tensor([[0.2500, 0.7500],
                [0.5000,    inf]])
    """

    SETTINGS = ("kind", "windows", "scale", "margin", "range_intervals")
    RESTORED = ("_filled_degrees",)

    #: For each channel, the degrees in which `fit` saw bars. Later diagrams must have computed them.
    _filled_degrees: list[int] | None = None
    #: The map, which the output carries.
    rescaling: Rescaling
    #: The logarithm of a learned scale, which keeps the scale positive.
    log_scale: torch.nn.Parameter | None

    def __init__(
        self,
        *,
        windows: Sequence[Range] = (),
        range_intervals: Range = DEFAULT_RANGE,
        margin: float = MARGIN,
    ) -> None:
        super().__init__()
        self.rescaling = linear_map(windows, range_intervals, margin)
        self.register_parameter("log_scale", None)

    @_constructor
    def fit(
        cls, train: Intervals, *, range_intervals: Range = DEFAULT_RANGE, margin: float = MARGIN
    ) -> Self:
        """Return a new linear map, whose windows hold `train` but for a few stray samples.

        Args:
            train: Raw diagrams. `persunravel.functional.robust_windows` says which samples stray.
            range_intervals: The range (m, M) to map into.
            margin: The fraction of the range to keep free at each end.
        """
        windows = functional.robust_windows(train)
        layer = cls(windows=windows, range_intervals=range_intervals, margin=margin)
        if isinstance(train, Diagrams):
            layer._filled_degrees = filled_degrees(train)
        return layer

    @_constructor
    def arctan(
        cls,
        scale: float = 1.0,
        *,
        range_intervals: Range = DEFAULT_RANGE,
        margin: float = MARGIN,
        learnable: bool = False,
    ) -> Self:
        """Return the map of values v ≥ 0, such as distances, by arctan(v / scale).

        Args:
            scale: The value that goes to the middle of the range.
            range_intervals: The range (m, M) to map into.
            margin: The fraction of the range to keep free at each end.
            learnable: Train the scale, through the parameter `log_scale`.
        """
        return cls._of(curved_map("arctan", scale, range_intervals, margin, learnable))

    @_constructor
    def sigmoid(
        cls,
        scale: float = 1.0,
        *,
        range_intervals: Range = DEFAULT_RANGE,
        margin: float = MARGIN,
        learnable: bool = False,
    ) -> Self:
        """Return an S-shaped map of any values, such as logits, that sends 0 to the middle.

        The curve is 1/2 + arctan(v / scale) / π. The logistic curve is flat in float32 beyond 17
        scales, and would erase the bars there.

        Args:
            scale: The values within ±`scale` fill half of the curve.
            range_intervals: The range (m, M) to map into.
            margin: The fraction of the range to keep free at each end.
            learnable: Train the scale, through the parameter `log_scale`.
        """
        return cls._of(curved_map("sigmoid", scale, range_intervals, margin, learnable))

    @classmethod
    def from_rescaling(cls, rescaling: Rescaling) -> Self:
        """Return the layer that made some diagrams, from their `rescaling` or a fitted layer's."""
        if not rescaling.is_complete:
            raise ValueError(
                f"The map of diagrams that are {rescaling} cannot be made again from this record. "
                "Keep the Rescale itself, or its state dict."
            )
        return cls._of(rescaling)

    @classmethod
    def _of(cls, rescaling: Rescaling) -> Self:
        layer = cls()
        layer.rescaling = rescaling
        if rescaling.learnable and rescaling.scale is not None:
            layer.log_scale = torch.nn.Parameter(torch.tensor(math.log(rescaling.scale)))
        return layer

    @property
    def kind(self) -> str:
        """The map: "linear", "arctan" or "sigmoid"."""
        return self.rescaling.kind

    @property
    def windows(self) -> list[Range]:
        """The linear map's (least, greatest) for each channel."""
        return list(self.rescaling.windows)

    @property
    def scale(self) -> float | None:
        """The present scale of `arctan` or `sigmoid`, and None for the linear map."""
        return self.rescaling.scale if self.log_scale is None else self.log_scale.exp().item()

    @property
    def margin(self) -> float:
        """The fraction of the range that is kept free at each end."""
        return self.rescaling.margin

    @property
    def range_intervals(self) -> Range:
        """The range that it maps into."""
        assert self.rescaling.range_intervals is not None
        return self.rescaling.range_intervals

    def forward(self, x: Intervals, /) -> Diagrams | list[Tensor]:
        scale = None if self.log_scale is None else self.log_scale.exp()
        rescaled = rescale(x, self.rescaling, scale)
        if isinstance(x, Diagrams) and self._filled_degrees is not None:
            check_channels_computed(x, self._filled_degrees)
        return rescaled

    def _rebuilt(self, settings: dict[str, Any]) -> Self:
        kind = settings["kind"]
        rest = settings["range_intervals"], settings["margin"]
        if kind == "linear" and settings["scale"] is None:
            layer = self._of(linear_map(settings["windows"], *rest))
        elif kind in ("arctan", "sigmoid") and settings["scale"] and not settings["windows"]:
            layer = self._of(curved_map(kind, settings["scale"], *rest, self.rescaling.learnable))
        else:
            raise ValueError(
                'A Rescale is of the kind "linear" and has windows, or is "arctan" or "sigmoid" and '
                f"has a positive scale, but got {settings}."
            )
        layer._filled_degrees = self._filled_degrees
        return layer

    def inverse(self, values: Tensor, channel: int = 0) -> Tensor:
        """Map values in the range back to a channel's own units, as the axes of a figure need."""
        return invert(values, self.rescaling, self.scale, channel)

    def _restore(self, state: dict[str, Any]) -> None:
        self._filled_degrees = state.get("_filled_degrees")
        if "rescaling" in state:
            self.rescaling = Rescaling.from_dict(state["rescaling"])
        else:
            self.rescaling = _map_of_release_0_1(state)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *args: Any) -> None:
        if self.log_scale is None and (saved := state.get(prefix + "log_scale")) is not None:
            self.log_scale = torch.nn.Parameter(torch.empty_like(saved))
        super()._load_from_state_dict(state, prefix, *args)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        if "rescaling" not in state:
            names = ("windows", "scale", "margin", "range_intervals")
            self.rescaling = _map_of_release_0_1({name: vars(self).pop(name) for name in names})
            self.register_parameter("log_scale", None)


def recorded_map(rescaling: Rescaling | None) -> Rescale | None:
    """The layer that diagrams or a head remember, or None if the record cannot make it again."""
    if rescaling is None or not rescaling.is_complete:
        return None
    return Rescale.from_rescaling(rescaling)


def _map_of_release_0_1(settings: dict[str, Any]) -> Rescaling:
    limits = settings["range_intervals"]
    if settings["scale"] is None:
        return linear_map(settings["windows"], limits, settings["margin"])
    return curved_map("arctan", settings["scale"], limits, settings["margin"])
