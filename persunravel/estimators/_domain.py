"""The diagrams that a fitted estimator takes, and their way into the range."""

import copy
import dataclasses
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module, Sequential

from persunravel._runtime.arrays import on_host
from persunravel._runtime.ragged import starts_of
from persunravel.diagrams import Diagrams
from persunravel.diagrams._container import check_channels_computed
from persunravel.nn import Rescale
from persunravel.nn._state import StatefulLayer


@dataclasses.dataclass(frozen=True)
class Domain:
    """The channels and degrees that `fit` saw, and the map of their values, if there is one."""

    rescale: Rescale | None
    channels: int | None
    degrees: int
    #: Some raw training samples, with which explanations compare. Release 0.1 kept none.
    examples: Diagrams | None = None
    #: How many degrees each channel had bars in, if that is known.
    filled: tuple[int, ...] = ()

    @property
    def channel_count(self) -> int:
        return self.channels or 1

    def check(self, x: Diagrams) -> Diagrams:
        """Return new diagrams with the degrees of the training set, if they are of its kind."""
        if x.channel_count != self.channel_count:
            raise ValueError(
                f"These diagrams have {x.channel_count} channels, but the estimator was fitted on "
                f"{self.channel_count}. Use the same filtrations as in training."
            )
        if x.sizes[..., self.degrees :].any():
            raise ValueError(
                f"These diagrams have bars above degree {self.degrees - 1}, the highest that the "
                "estimator was fitted on. Compute them with the same max_degree as in training."
            )
        if self.filled:
            check_channels_computed(x, self.filled)
        return x.with_degrees(self.degrees)

    def typical(self, x: Diagrams) -> Tensor | None:
        """The rows that reach no further from their windows than a window's width, or None for all.

        Means and variances are taken on these. A few stray samples would otherwise decide them.
        """
        if self.rescale is None or not self.rescale.windows:
            return None
        least, greatest = np.array(self.rescale.windows).T
        lows = 2 * least - greatest
        highs = 2 * greatest - least
        # Few endpoints leave even the narrowest limits, and only those need their channel.
        ends = on_host(x._bars).ravel()
        suspects = np.flatnonzero((ends < float(lows.max())) | (ends > float(highs.min())))
        suspects = suspects[np.isfinite(ends[suspects])]
        slots = starts_of(x.sizes).searchsorted(suspects // 2, "right") - 1
        samples, channels = np.divmod(slots // x.degrees, x.channel_count)
        far = (ends[suspects] < lows[channels]) | (ends[suspects] > highs[channels])
        rows = np.setdiff1d(np.arange(len(x)), samples[far])
        return torch.from_numpy(rows) if len(x) / 2 < len(rows) < len(x) else None

    def map(self, x: Diagrams, least_type: torch.dtype) -> Diagrams:
        """Rescale diagrams that have been checked, in a float type at least as wide as that."""
        x = x.to(torch.promote_types(x.dtype, least_type))
        return x if self.rescale is None else self.rescale(x)

    def before(self, layers: Sequence[Module]) -> Sequential:
        """A copy of the map, followed by layers that refuse diagrams from any other."""
        assert self.rescale is not None
        model = Sequential(copy.deepcopy(self.rescale), *layers)
        for layer in model.modules():
            if isinstance(layer, StatefulLayer):
                layer.rescaling = self.rescale.rescaling
        return model
