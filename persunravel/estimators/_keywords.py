"""From an estimator's keywords to its fitted `Embedding`."""

import copy
import numbers
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module

from persunravel import nn
from persunravel._runtime.checks import check_count
from persunravel.diagrams import Diagrams
from persunravel.diagrams._container import filled_degrees
from persunravel.estimators._domain import Domain
from persunravel.estimators._embedding import MOST_FITTED, Embedding, draw_rows
from persunravel.estimators._layer_features import LayerOutput, SideBySide
from persunravel.estimators._scaling import DegreeWeights, Grouping, Scaling
from persunravel.estimators._vectorisers import PIXEL_COLUMNS, Groups, Pixels, Vectoriser
from persunravel.functional import DEFAULT_RANGE
from persunravel.rkhs import Points

#: What `features=` takes: a name or a layer, or several of them.
Features = str | Module | Sequence[str | Module]

#: The names that stand for a layer with its default settings. "bitmap" stands for `Pixels`.
_LAYERS: dict[str, Callable[[], Module]] = {
    "image": nn.PersistenceImage,
    "landscape": nn.Landscape,
    "silhouette": nn.Silhouette,
    "betti": nn.BettiCurve,
    "perslay": nn.PersLay,
}

#: A model keeps at most this many training samples for explanations, with about this many bars.
_MOST_EXAMPLES = 200
_MOST_EXAMPLE_BARS = 100_000


class Fitted(NamedTuple):
    """An embedding, and the training set's points if fitting it has computed them anyway."""

    embedding: Embedding
    points: Points | None = None


def fit_embedding(
    x: Points,
    *,
    rescale: nn.Rescale | None,
    features: Features | None = None,
    pixel_columns: int | None = None,
    sqrt: bool = False,
    balance: bool = False,
    balance_degrees: float = False,
    whiten: int = 0,
) -> Fitted:
    """Fit on a training set, or on a part. Without features or pixels the points are diagrams."""
    check_count("whiten", whiten, 0)
    if not (isinstance(balance_degrees, numbers.Real | np.bool_) and abs(balance_degrees) <= 4):
        raise ValueError(
            f"balance_degrees must be True, False or a power from -4 to 4, but got {balance_degrees!r}."
        )
    is_whole = len(x) <= MOST_FITTED
    if not is_whole:
        x = x[draw_rows(len(x), MOST_FITTED)]
    if isinstance(x, Tensor):
        if sqrt or rescale is not None or features is not None:
            raise ValueError(
                "sqrt, rescale and features act on Diagrams, but X is an array. Leave them out."
            )
        embedding = Embedding()
        groupings = [Grouping(torch.zeros(x.shape[1], dtype=torch.int64))] if balance else []
    elif features is None and pixel_columns is None:
        if sqrt or balance or whiten:
            raise ValueError(
                "sqrt, balance and whiten act on bitmaps, but pixel_columns=None asks for the "
                "exact kernel. Give pixel_columns a number, or leave them out."
            )
        domain = fit_domain(x, rescale)
        embedding = Embedding(domain)
        if balance_degrees:
            points = embedding.without_strays(domain.map(x, torch.float64), x)
            embedding.degree_weights = DegreeWeights.fit(points, float(balance_degrees))
        return Fitted(embedding)
    else:
        parts = _parts(features)
        domain = fit_domain(x, rescale, parts)
        vectoriser = _fit_vectoriser(x, domain, parts, pixel_columns, bool(sqrt))
        embedding = Embedding(domain, vectoriser)
        groupings = _groupings(vectoriser.groups(), balance, balance_degrees)
    if not (groupings or whiten):
        return Fitted(embedding)
    vectors = embedding.vectors(x)
    embedding.scaling = Scaling.fit(embedding.without_strays(vectors, x), groupings, whiten)
    return Fitted(embedding, embedding.scaling(vectors) if is_whole else None)


def fit_domain(x: Diagrams, rescale: nn.Rescale | None, layers: Sequence[object] = ()) -> Domain:
    """Without a user's map, take the one that a layer was trained on, or fit one into its range."""
    if not isinstance(rescale, nn.Rescale | None):
        raise TypeError(f"rescale must be a Rescale or None, but got {rescale!r}.")
    if rescale is None and (rescaling := _first(layers, "rescaling")):
        rescale = nn.Rescale.from_rescaling(rescaling)
    if rescale is None:
        rescale = nn.Rescale(range_intervals=_first(layers, "range_intervals") or DEFAULT_RANGE)
    if rescale.kind == "linear" and not rescale.windows:
        rescale = nn.Rescale.fit(x, range_intervals=rescale.range_intervals, margin=rescale.margin)
    rescale = copy.deepcopy(rescale).to("cpu")
    return Domain(rescale, x.channels, x.degrees, draw_examples(x), tuple(filled_degrees(x)))


def draw_examples(x: Diagrams) -> Diagrams:
    """A few of the training samples, without their generators."""
    count = min(_MOST_EXAMPLES, _MOST_EXAMPLE_BARS * len(x) // max(x.bar_count, 1))
    few = x[draw_rows(len(x), max(count, 8))]
    few.generators = None
    return few


def _first(layers: Sequence[object], name: str) -> Any:
    """The first layer's attribute of that name that is set, or None."""
    return next(filter(None, (getattr(layer, name, None) for layer in layers)), None)


def _parts(features: Features | None) -> list[Module | None]:
    """The layers that `features=` names, with None for the bitmap."""
    if features is None:
        return [None]
    parts: list[Module | None] = []
    for part in features if isinstance(features, list | tuple) and features else [features]:
        if isinstance(part, Module):
            parts.append(part)
        elif part == "bitmap":
            parts.append(None)
        elif isinstance(part, str) and part in _LAYERS:
            parts.append(_LAYERS[part]())
        else:
            raise ValueError(
                f"features must be a torch layer on rescaled diagrams, one of {['bitmap', *_LAYERS]}"
                f", or a list of those, but got {part!r}."
            )
    return parts


def _fit_vectoriser(
    x: Diagrams, domain: Domain, parts: list[Module | None], pixel_columns: int | None, sqrt: bool
) -> Vectoriser:
    fitted: list[Vectoriser] = []
    for layer in parts:
        if layer is None:
            columns = PIXEL_COLUMNS if pixel_columns is None else pixel_columns
            fitted.append(Pixels(domain, check_count("pixel_columns", columns), sqrt))
        else:
            fitted.append(LayerOutput.fit(layer, domain.map(x, torch.float32), sqrt))
    return fitted[0] if len(fitted) == 1 else SideBySide(fitted)


def _groupings(groups: Groups, balance: bool, balance_degrees: float) -> list[Grouping]:
    """What `Scaling` balances. Features side by side have unlike units, so they always are."""
    parts = int(groups.part.max()) + 1
    groupings = []
    if balance_degrees:
        groupings.append(Grouping(groups.degree * parts + groups.part, float(balance_degrees)))
    if balance:
        groupings.append(Grouping(groups.channel * parts + groups.part))
    if parts > 1:
        groupings.append(Grouping(groups.part))
    return groupings
