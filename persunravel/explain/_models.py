"""Estimators, pipelines and torch modules, as functions of diagrams."""

import contextlib
import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from persunravel._runtime.arrays import as_tensor
from persunravel.diagrams import Diagrams
from persunravel.explain._outputs import Outputs
from persunravel.functional._batch import as_diagrams
from persunravel.nn import HilbertDual, Merge
from persunravel.persistence._layer import Persistence


@dataclass(frozen=True)
class Model:
    """A model, cut where its data has become diagrams.

    Attributes:
        front: The steps from raw data to diagrams, if it has any.
        head: From diagrams to scores: a module, a function, an estimator or the rest of a pipeline.
    """

    front: list[Any]
    head: Any

    @staticmethod
    def of(model: Any) -> "Model":
        model = getattr(model, "best_estimator_", model)
        if hasattr(model, "steps"):
            # This loads scikit-learn, which a pipeline has loaded already.
            from persunravel.estimators import FromGudhi

            steps = [step for _, step in model.steps]
            cut = _after_last(steps[:-1], (Persistence, Merge, FromGudhi))
            front = [step for step in steps[:cut] if step not in (None, "passthrough")]
            return Model(front, steps[-1] if cut == len(steps) - 1 else model[cut:])
        layers = _in_a_row(model)
        if cut := _after_last(layers, (Persistence, Merge)):
            return Model(layers[:cut], torch.nn.Sequential(*layers[cut:]))
        return Model([], model)

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[None]:
        """Put the torch modules into evaluation mode, and give each its own mode back afterwards.

        In training mode a dropout would make the shares random, and a batch norm would learn from
        the made-up diagrams that an explanation tries.
        """
        modules = [step for step in (*self.front, self.head) if isinstance(step, torch.nn.Module)]
        modes = {layer: layer.training for module in modules for layer in module.modules()}
        try:
            for module in modules:
                module.eval()
            yield
        finally:
            for layer, training in modes.items():
                layer.training = training

    def diagrams(self, data: Any) -> Diagrams:
        """The diagrams that the head gets, with generators. `data` may be those already."""
        steps = self.front
        if isinstance(data, Diagrams) and not all(isinstance(step, Merge) for step in steps):
            steps = []
        for step in steps:
            if isinstance(step, Persistence):
                step = copy.copy(step)
                step.generators = True
            data = step.transform(data) if hasattr(step, "transform") else step(data)
        x = as_diagrams(data).detach()
        if len(x) == 0:
            raise ValueError(
                "There is nothing to explain or compare with. Pass at least one sample."
            )
        return x if callable(self.head) else x.to("cpu")  # Estimators compute on the CPU.

    def training(self) -> Diagrams | None:
        """The training samples that an estimator has kept."""
        first = self.head[0] if hasattr(self.head, "steps") else self.head
        domain = getattr(getattr(first, "embedding_", None), "domain", None)
        return getattr(domain, "examples", None)

    def module(self) -> Any:
        """The head as a differentiable function, or None if it has no such form."""
        if not hasattr(self.head, "to_torch"):
            return self.head if callable(self.head) else None
        try:
            return self.head.to_torch()
        except ValueError as error:
            if isinstance(error, AttributeError):  # It is scikit-learn's NotFittedError.
                raise
            return None

    def scores(self, x: Diagrams) -> Tensor:
        """Decision values, or else probabilities, or else predicted values: (samples, [outputs])."""
        if callable(self.head):
            with torch.no_grad():
                return checked_scores(self.head(x), x)
        names = ("decision_function", "predict_proba", "predict")
        name = next((name for name in names if hasattr(self.head, name)), None)
        if name is None:
            raise TypeError(f"A {type(self.head).__name__} gives no scores. Pass the whole model.")
        scores = as_tensor(getattr(self.head, name)(x), name=f"The output of {name}")
        if name == "predict_proba" and scores.shape[1] == 2:
            scores = scores[:, 1]
        return checked_scores(scores, x)

    def outputs(self, *, of_module: bool) -> Outputs:
        """What the outputs of `module` mean, or those of `scores`."""
        if isinstance(self.head, torch.nn.Module):
            for layer in self.head.modules():
                if isinstance(layer, HilbertDual) and layer.classes is not None:
                    return Outputs(tuple(layer.classes), pairwise=len(layer.classes) > 2)
        if hasattr(self.head, "classes_"):
            classes = tuple(np.asarray(self.head.classes_).tolist())
            in_pairs = of_module and hasattr(self.head, "svc_") and len(classes) > 2
            return Outputs(classes, pairwise=in_pairs)
        return Outputs(regression=not callable(self.head))


def checked_scores(scores: Tensor, x: Diagrams) -> Tensor:
    """Return a model's output, if it has a row for each sample."""
    if scores.shape[:1] != x.shape or scores.ndim > 2:
        raise ValueError(
            f"The model must give decision values of shape ({len(x)}, [outputs]), but gave "
            f"{tuple(scores.shape)}. Pass the whole model, up to its scores."
        )
    return scores


def _in_a_row(model: Any) -> list[Any]:
    """The layers that a model applies one after another, as far as they can be told apart."""
    parts = None
    if getattr(type(model), "forward", None) is torch.nn.Sequential.forward:
        parts = list(model)
    elif hasattr(model, "_parts"):  # A StripNetwork. Importing its class would load Lightning.
        parts = model._parts()
    if parts is None:
        return [model]
    return [layer for part in parts for layer in _in_a_row(part)]


def _after_last(steps: list[Any], kinds: tuple[type, ...]) -> int:
    return max((i + 1 for i, step in enumerate(steps) if isinstance(step, kinds)), default=0)
