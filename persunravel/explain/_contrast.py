"""What sets a sample apart from a reference."""

from dataclasses import replace
from typing import Any

import numpy as np

from persunravel._runtime.progress import progress_bar
from persunravel.diagrams import Diagrams
from persunravel.explain._linear import linear_shares
from persunravel.explain._models import Model
from persunravel.explain._ranks import against
from persunravel.explain._shares import Shares
from persunravel.explain._swaps import PATHS, by_swaps


def contrast(model: Any, x: Any, *, reference: Any = None, progress: bool = True) -> Shares:
    """Split the difference between each sample's decision value and a reference's among the bars.

    In each channel and degree, a sample's longest bar is compared with the reference's longest
    bars, its second with their second, and so on. Its share is what the decision value gains when
    it takes their place. So a bar that all samples have gets none. The reference's bars beyond the
    sample's last go into `Shares.missing`, and all parts add up exactly.

    A linear model takes one backward pass for each output. Any other is evaluated on some 64 paths
    from the reference to each sample, of about 20 diagrams for each channel and degree. There the
    split among the bars is a seeded estimate, and short bars of neighbouring ranks share equally.

    Args:
        model: A fitted classifier, regressor or pipeline, or a torch module or function from
            `Diagrams` to (samples, [outputs]). What is explained is an estimator's
            `decision_function`, or else its `predict_proba`, or else its `predict`. A torch
            module is explained in evaluation mode.
        x: Diagrams, which need generators for `Shares.on_data`, or a pipeline's raw data.
        reference: The group to compare with, in the same form. By default it is the training
            samples that an estimator has kept, and for any other model all of x.
        progress: Show a bar in the terminal when the work is long.

    Example:
        >>> def norm(x):
        ...     return x.sum_by_slot(x.lengths() ** 2).sum(1).sqrt()
        >>> x = Diagrams.from_arrays([[[(0, 3), (0, 4)]], [[(0, 4)]]])
        >>> shares = contrast(norm, x[0], reference=x[1])
        >>> shares.values, shares.bias, shares.decisions()
        (tensor([1., 0.]), tensor(4.), tensor([5.]))
    """
    parts = Model.of(model)
    with parts.evaluating(), progress_bar("Contrast" if progress else None):
        return _contrast(parts, x, reference)


def _contrast(parts: Model, x: Any, reference: Any) -> Shares:
    samples = parts.diagrams(x)
    others, kind = _reference(parts, samples, reference)
    module = parts.module()
    ours = None if module is None else linear_shares(module, samples)
    theirs = None if ours is None else linear_shares(module, others)
    if ours is not None and theirs is not None:
        shares = against(ours, theirs, _in_words(len(others), kind))
        return replace(shares, outputs=parts.outputs(of_module=True))
    others = others[np.sort(np.random.default_rng(0).permutation(len(others))[:PATHS])]
    shares = by_swaps(parts.scores, samples, others, _in_words(len(others), kind))
    return replace(shares, outputs=parts.outputs(of_module=False))


def default_contrast(shares: Shares) -> Shares:
    """What `contrast` gives by default, from the result of `bar_shares`, if there is a reference."""
    if shares.missing is not None:
        return shares
    if shares.training is not None:
        return against(
            shares, shares.training, _in_words(len(shares.training.diagrams), "training")
        )
    if len(shares.diagrams) > 1:
        return against(shares, shares, _in_words(len(shares.diagrams), "explained"))
    return shares


def _reference(parts: Model, samples: Diagrams, reference: Any) -> tuple[Diagrams, str]:
    if reference is not None:
        return parts.diagrams(reference), "reference"
    if (training := parts.training()) is not None:
        return training, "training"
    if len(samples) == 1:
        raise ValueError(
            "This model has kept no training samples, and x holds only one, so there is nothing "
            "to compare it with. Pass reference=, such as the training set."
        )
    return samples, "explained"


def _in_words(count: int, kind: str) -> str:
    return f"the {kind} sample" if count == 1 else f"the mean of {count} {kind} samples"
