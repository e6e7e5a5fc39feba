"""Each bar's exact share of a linear model's decision value."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import torch

from persunravel.diagrams import Diagrams
from persunravel.explain._models import Model, checked_scores
from persunravel.explain._shares import Shares


def bar_shares(model: Any, x: Any) -> Shares:
    """Split a linear model's decision values exactly among the bars, from the empty diagram on.

    A bar's share is its weight times the integral of the model's weight over its rectangle, so
    removing the bar lowers the decision value by just that much. It is found as w · ∂f/∂w, in one
    backward pass for each output. For what sets a sample apart from others, use `contrast`, as the
    figures do.

    A model that is linear in the *square roots* of the bitmaps is explained too: each pixel's term
    goes to the bars in proportion to their parts of that pixel. The shares still add up, but depend
    on the other bars. A model whose shares do not add up raises a `ValueError`.

    Args:
        model: From `Diagrams` to (samples, [outputs]): a `HilbertDual`, a `HilbertLinear`, a strip
            classifier of `persunravel.training`, or one of them after a `Rescale`. Or a fitted
            linear estimator, which stands for its `to_torch()`. Either may end a pipeline.
        x: Diagrams, which need generators for `Shares.on_data`, or a pipeline's raw data.

    Example:
        >>> from persunravel.nn import HilbertLinear
        >>> model = HilbertLinear(pixel_columns=4, degrees=1, range_intervals=(0, 4), bias=-5.0)
        >>> _ = torch.nn.init.ones_(model.weight)
        >>> shares = bar_shares(model, Diagrams.from_arrays([[[(0, 1), (1, 3)]]]))
        >>> shares.values, shares.bias, shares.decisions()
        (tensor([3., 4.]), tensor(-5.), tensor([2.]))
    """
    parts = Model.of(model)
    module = parts.module()
    if module is None:
        raise TypeError(
            f"This {type(parts.head).__name__} has no weight on the strip to explain it by. "
            "explain.contrast takes any model."
        )
    with parts.evaluating():
        shares = linear_shares(module, parts.diagrams(x))
    if shares is None:
        raise ValueError(
            "The bars' shares do not add up to this model's values, so it is not linear. "
            "Leave out a final sigmoid or softmax, or use explain.contrast, which takes any model."
        )
    examples = parts.training()
    training = None if examples is None else linear_shares(module, examples)
    return replace(shares, outputs=parts.outputs(of_module=True), training=training)


def linear_shares(module: Any, x: Diagrams) -> Shares | None:
    """The shares of a differentiable function, or None if they do not add up."""
    inferring = torch.is_inference_mode_enabled()
    with torch.inference_mode(False) if inferring else nullcontext(), torch.enable_grad():
        x = x[:]  # A copy, since autograd refuses tensors that were made in inference mode.
        weights = x.weights_or_ones().clone().requires_grad_()
        decisions = checked_scores(module(x.replace(weights=weights)), x)
        if not decisions.requires_grad:
            return None
        slopes = [
            torch.autograd.grad(total, weights, retain_graph=True, materialize_grads=True)[0]
            for total in decisions.reshape(len(x), -1).sum(0)
        ]
    with torch.no_grad():
        bias = module(x[:1].replace(weights=weights.new_zeros(int(x.sizes[0].sum()))))[0]
        values = (torch.stack(slopes, 1) * weights[:, None]).view(len(weights), *bias.shape)
    # By Euler's theorem Σ w · ∂f/∂w = p · (f − bias), if f − bias is homogeneous of degree p.
    for power in (1, 0.5):
        shares = Shares(x, values.to(bias.dtype) / power, bias)
        scale = Shares(x, shares.values.abs(), bias.abs()).decisions()
        errors = (shares.decisions() - decisions).abs()
        if (errors <= torch.finfo(x.dtype).eps ** 0.5 * scale).all():
            return shares
    return None
