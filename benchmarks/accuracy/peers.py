"""gudhi's representations, under the same search as ours.

Each is computed once, for every channel and degree, on diagrams scaled with all the samples in view.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from gudhi.representations import Landscape, PersistenceImage, SlicedWassersteinDistance

from benchmarks.accuracy.protocol import Candidates, Clock, Run, Search, Split, hilbert
from persunravel import Diagrams
from persunravel.estimators import HilbertFeatures
from persunravel.nn import Rescale
from persunravel.rkhs.axes import eigenpairs


def _slots(x: Diagrams) -> list[list[np.ndarray]]:
    """For each channel and degree that has bars, every sample's, in [0, 1]. ∞ becomes 1."""
    bars = Rescale.fit(x, range_intervals=(0, 1))(x).bars.clamp(0, 1).double().numpy()
    parts, sizes = np.split(bars, x.sizes.cumsum()[:-1]), x.sizes.reshape(len(x), -1)
    return [parts[slot :: sizes.shape[1]] for slot in np.flatnonzero(sizes.any(0))]


def _views(x: Diagrams, methods: Iterable[Any]) -> list[torch.Tensor]:
    slots = _slots(x)
    return [
        torch.from_numpy(np.hstack([method.fit_transform(slot) for slot in slots])).float()
        for method in methods
    ]


def images(x: Diagrams, search: Search) -> Candidates:
    """20 × 20 pixels, weighted by persistence or by its square."""
    weights = (lambda point: point[1], lambda point: point[1] ** 2)
    views = _views(
        x, [PersistenceImage(0.03, weight, [20, 20], [0, 1, 0, 1]) for weight in weights]
    )
    return lambda train: search.grams(views, train)


def landscapes(x: Diagrams, search: Search) -> Candidates:
    """The first 5 or 20 landscapes, at 100 or 50 points."""
    views = _views(x, [Landscape(5, 100, [0, 1]), Landscape(20, 50, [0, 1])])
    return lambda train: search.grams(views, train)


def wasserstein(x: Diagrams, search: Search, references: int | None) -> Candidates:
    """exp(−SW / width), over as many widths as the others have views and kernels.

    With `references`, it is Nyström's approximation from the distances to that many diagrams.
    """
    rows = (
        np.random.default_rng(0).permutation(len(x))[:references] if references else range(len(x))
    )
    distances = torch.zeros(len(x), len(rows), dtype=torch.float64)
    for slot in _slots(x):
        fitted = [slot[i] for i in rows] if references else slot
        distances += torch.from_numpy(SlicedWassersteinDistance().fit(fitted).transform(slot))
    grams = []
    for factor in np.geomspace(0.25, 8, 2 * len(search.kernels)):
        gram = (-distances / (factor * distances.median())).exp()
        if references:
            values, vectors = eigenpairs(gram[rows])
            coordinates = gram @ (vectors / values.sqrt())
            gram = coordinates @ coordinates.T
        grams.append((gram / (gram.diagonal().mean() - gram.mean())).float())
    return lambda train: (gram[:, train] for gram in grams)


def compare(
    run: Run,
    x: Diagrams,
    y: np.ndarray,
    splits: Sequence[Split],
    features: Sequence[HilbertFeatures],
    search: Search,
    *,
    references: int | None = None,
    group: int = 1,
) -> None:
    """Report each method's tuned SVM. The scores of every `group` splits are averaged into one."""
    approximate = f"Nyström, {references} diagrams" if references else ""
    methods = {
        "ours": ("Hilbert bitmaps, SVM", "", lambda: hilbert(x, features, search)),
        "images": ("gudhi's persistence images, SVM", "", lambda: images(x, search)),
        "landscapes": ("gudhi's landscapes, SVM", "", lambda: landscapes(x, search)),
        "wasserstein": (
            "gudhi's sliced Wasserstein kernel, SVM",
            approximate,
            lambda: wasserstein(x, search, references),
        ),
    }
    for name, note, prepare in map(methods.get, run.methods):
        clock, candidates = Clock(), prepare()
        scores = [search.score(candidates(split[0]), y, split) for split in splits]
        clock.report(name, np.reshape(scores, (-1, group)).mean(1), note)
