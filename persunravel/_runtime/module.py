"""The base of all layers."""

import copy
import inspect
import sys
from typing import Any, ClassVar, Self

import torch


def _arguments(kind: type[Any]) -> tuple[str, ...]:
    return tuple(inspect.signature(kind.__init__).parameters)[1:]


class Layer(torch.nn.Module):
    """A module that keeps its settings as attributes of plain Python values, and shows them."""

    #: The names of the settings. By default they are the arguments of the constructor.
    SETTINGS: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "__init__" in vars(cls) and "SETTINGS" not in vars(cls):
            cls.SETTINGS = _arguments(cls)

    def settings(self) -> dict[str, Any]:
        """The settings by name."""
        return {name: getattr(self, name) for name in self.SETTINGS if hasattr(self, name)}

    def extra_repr(self) -> str:
        given = {name: value for name, value in self.settings().items() if value is not None}
        return ", ".join(f"{name}={value!r}" for name, value in given.items())

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings, as scikit-learn's searches ask for them."""
        return self.settings()

    def set_params(self, **params: Any) -> Self:
        """Build this layer anew with some settings changed, which its constructor then checks."""
        if unknown := sorted(params.keys() - set(self.SETTINGS)):
            raise ValueError(
                f"{type(self).__name__} has no setting {unknown[0]!r}. It has {self.SETTINGS}."
            )
        if params:
            self.__dict__ = vars(self._rebuilt(self.settings() | params))
        return self

    def _rebuilt(self, settings: dict[str, Any]) -> Self:
        """A new layer. One whose settings are not the arguments of its constructor says how."""
        if _arguments(type(self)) != self.SETTINGS:
            raise TypeError(
                f"A {type(self).__name__} is more than its settings, so set_params would lose a part "
                "of it. Construct a new one."
            )
        return type(self)(**settings)

    def __sklearn_clone__(self) -> Self:
        """A copy, since no `fit` of scikit-learn's changes a layer."""
        return copy.deepcopy(self)


class HostLayer(Layer):
    """A layer that reads values on the host, so that a compiled model must run it as it stands."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            raise RuntimeError(
                f"torch.jit.trace cannot record {type(self).__name__}: the trace would repeat this "
                "input's result for every other. Use torch.compile, or trace the layers around it."
            )
        call = super().__call__
        # As a decorator, `disable` would load the compiler at import.
        if torch.compiler.is_compiling():
            call = torch.compiler.disable(call)
        return call(*args, **kwargs)


class Step(HostLayer):
    """A layer on the way from raw data to diagrams, and so a step of scikit-learn's pipelines."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """There is nothing to fit."""
        return self

    def transform(self, X: Any) -> Any:
        """The layer's output for a pipeline's samples, without gradients."""
        with torch.no_grad():
            return self._step(X)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """The same as `transform`."""
        return self.transform(X)

    def _step(self, samples: Any) -> Any:
        """Call the layer on a pipeline's one argument. A layer that takes several unpacks it here."""
        return self(samples)

    def __sklearn_tags__(self) -> Any:
        utils = sys.modules["sklearn.utils"]  # Only scikit-learn asks, so it has been loaded.
        return utils.Tags(
            estimator_type=None,
            target_tags=utils.TargetTags(required=False),
            transformer_tags=utils.TransformerTags(),
            requires_fit=False,
        )
