"""What the layers share: named settings, shown in the repr and saved with what was fitted."""

from typing import Any, ClassVar

import torch


class Layer(torch.nn.Module):
    """A module whose attributes `SETTINGS` are plain Python values."""

    SETTINGS: ClassVar[tuple[str, ...]] = ()

    def settings(self) -> dict[str, Any]:
        """The settings by name."""
        return {name: getattr(self, name) for name in self.SETTINGS}

    def extra_repr(self) -> str:
        return ", ".join(f"{k}={v!r}" for k, v in self.settings().items() if v is not None)


class FittedLayer(Layer):
    """A layer whose values mean nothing without its settings, so its `state_dict` holds both."""

    def get_extra_state(self) -> dict[str, Any]:
        return self.settings()

    def set_extra_state(self, state: dict[str, Any]) -> None:
        for name in self.SETTINGS:
            setattr(self, name, state[name])
