"""What a classifier makes of some diagrams, on the plane of their two principal components."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba, to_rgba_array
from matplotlib.markers import MarkerStyle
from matplotlib.ticker import MaxNLocator
from matplotlib.tri import Triangulation

from persunravel._runtime.arrays import as_array
from persunravel.diagrams import Diagrams
from persunravel.explain._models import Model
from persunravel.explain._outputs import class_name
from persunravel.nn import HilbertGram, Rescale
from persunravel.plot._canvas import (
    DIVERGING,
    Floats,
    as_floats,
    axes,
    colour_bar,
    key,
    legend,
    marker_area,
    one_each,
    shape,
)


def decision(
    classifier: Any,
    x: Any,
    y: Any,
    *,
    ax: Axes | None = None,
    support: Any = None,
    gram: Any = None,
) -> Axes:
    """Draw diagrams in a kernel-PCA view, over a classifier's decision values, and cross its mistakes.

    The values are exact at the diagrams, and linearly interpolated between them. So ragged contours
    mean that the classifier uses more than these two components. With more than two classes, each
    class's region is shaded by its lead over the runner-up. The view costs one Gram matrix.

    Args:
        classifier: Fitted, with scikit-learn's `decision_function`, `predict` and `classes_`.
        x: The diagrams, or a pipeline's raw data.
        y: Their true labels.
        ax: The axes to draw on, by default those of a new figure.
        support: A mask or the indices in x of the support vectors, which get a ring: an SVM's
            `support_`, if x starts with its training diagrams. With two classes the margins ±1
            are drawn too.
        gram: The kernel matrix of x for the view, by default Hilbert's after `Rescale.fit(x)`.
            An estimator's `gram(x)` gives the view in its own kernel.

    Example:
        >>> from persunravel.estimators import HilbertSVC
        >>> x = Diagrams.from_arrays([[[(0, 1)]], [[(0, 2)]], [[(3, 5)]], [[(3, 6)]]])
        >>> svc = HilbertSVC().fit(x, list("aabb"))
        >>> ax = decision(svc, x, list("aabb"), support=svc.support_)
        >>> [text.get_text() for text in ax.get_legend().get_texts()]
        ['a', 'b', 'support vector']
    """
    values = as_floats(classifier.decision_function(x))
    ax, mesh = _view(classifier, x, y, ax, gram, support)
    if values.ndim == 2:
        _regions(ax, mesh, values, len(classifier.classes_))
        return ax
    reach = np.abs(values).max() or 1.0
    levels = list(MaxNLocator(12, symmetric=True).tick_values(-reach, reach))
    _contours(ax, mesh, values, levels, "decision value", classifier.classes_)
    if support is not None:
        ax.tricontour(mesh, values, [-1, 1], colors="0.15", linewidths=0.7, linestyles="dashed")
    return ax


def probabilities(
    classifier: Any, x: Any, y: Any, *, ax: Axes | None = None, gram: Any = None
) -> Axes:
    """Draw diagrams in a kernel-PCA view, over a classifier's probabilities, and cross its mistakes.

    The probabilities are exact at the diagrams, and linearly interpolated between them. With more
    than two classes, each class's region is shaded by its lead over the runner-up.

    Args:
        classifier: Fitted, with scikit-learn's `predict_proba`, `predict` and `classes_`.
        x: The diagrams, or a pipeline's raw data.
        y: Their true labels.
        ax: The axes to draw on, by default those of a new figure.
        gram: The kernel matrix of x for the view, by default Hilbert's after `Rescale.fit(x)`.

    Example:
        >>> from persunravel.estimators import HilbertLogisticRegression
        >>> x = Diagrams.from_arrays([[[(0, 1 + i)]] for i in range(10)])
        >>> y = [0] * 5 + [1] * 5
        >>> ax = probabilities(HilbertLogisticRegression().fit(x, y), x, y)
        >>> ax.child_axes[0].get_ylabel()
        'probability of class 1'
    """
    values = as_floats(classifier.predict_proba(x))
    classes = classifier.classes_
    ax, mesh = _view(classifier, x, y, ax, gram, None)
    if len(classes) > 2:
        _regions(ax, mesh, values, len(classes))
        return ax
    levels = [tenths / 10 for tenths in range(11)]
    _contours(ax, mesh, values[:, 1], levels, f"probability of {class_name(classes[1])}", classes)
    return ax


def _components(x: Diagrams, gram: Any) -> tuple[Floats, Floats]:
    """The first two principal components, and the fraction of the variance that each holds."""
    from sklearn.decomposition import KernelPCA  # The other figures do without its slow import.

    x = x.detach().to("cpu").to(torch.float64)  # Centring cancels most digits of the kernel.
    matrix = as_floats(HilbertGram()(Rescale.fit(x)(x)) if gram is None else gram)
    if matrix.shape != (len(x), len(x)):
        raise ValueError(f"gram must have shape {(len(x), len(x))}, but got {matrix.shape}.")
    pca = KernelPCA(2, kernel="precomputed", random_state=0)
    points = pca.fit_transform(matrix)
    if len(x) < 3 or pca.eigenvalues_[1] <= 1e-7 * np.abs(matrix).max():
        raise ValueError(
            "These diagrams do not span a plane. Pass at least three that differ from each other."
        )
    return points, pca.eigenvalues_ / (matrix.trace() - matrix.sum() / len(x))


def _view(
    classifier: Any, x: Any, y: Any, ax: Axes | None, gram: Any, support: Any
) -> tuple[Axes, Triangulation]:
    """Draw the diagrams by class, and return the triangles between them."""
    predicted = classifier.predict(x)
    x = Model.of(classifier).diagrams(x)
    labels = one_each("y", y, len(x))
    classes = np.asarray(classifier.classes_)
    if len(unknown := labels[~np.isin(labels, classes)]):
        raise ValueError(
            f"y holds {unknown.tolist()[0]!r}, but the classifier knows only {classes.tolist()}. "
            "Pass labels of the kind that it was fitted on."
        )
    points, fractions = _components(x, gram)
    ax = axes(ax)
    keys = _classes(ax, points, labels, classes)
    area = marker_area(len(x))
    if support is not None:
        rows = as_array(support, name="support")
        across, up = points[rows if rows.dtype == bool else rows.astype(np.intp)].T
        rings = ax.scatter(across, up, 3 * area, fc="none", ec="0.15", lw=0.6, zorder=3)
        keys[rings] = "support vector"
    if (wrong := predicted != labels).any():
        across, up = points[wrong].T
        crosses = ax.scatter(across, up, 2 * area, "black", marker="x", lw=0.8, zorder=2.5)
        keys[crosses] = "mistake"
    legend(ax, keys, loc="best")
    ax.set_xlabel(f"first component ({fractions[0]:.0%} of the variance)")
    ax.set_ylabel(f"second component ({fractions[1]:.0%})")
    ax.use_sticky_edges = False
    return ax, Triangulation(points[:, 0], points[:, 1])


def _classes(ax: Axes, points: Floats, labels: Any, classes: Any) -> dict[Artist, str]:
    """Draw the samples so that no class hides another, and return the legend's keys.

    They are shuffled, or the last class would cover a crowd. They are translucent and differ in
    shape, so that even equal diagrams of two classes both show.
    """
    order = np.random.default_rng(0).permutation(len(points))
    kinds = (labels[order, None] == classes).argmax(1)
    colours = to_rgba_array(_colours(len(classes)))
    faces = colours * [1, 1, 1, 0.3]
    shapes = [shape(i) for i in range(len(classes))]
    paths = [
        marker.get_path().transformed(marker.get_transform()) for marker in map(MarkerStyle, shapes)
    ]
    size = marker_area(len(points))
    across, up = points[order].T
    dots = ax.scatter(across, up, size, faces[kinds], edgecolors=colours[kinds], zorder=3)
    dots.set(paths=[paths[kind] for kind in kinds], linewidth=0.8)
    return {
        key(shapes[i], colours[i], markerfacecolor=faces[i]): str(classes[i])
        for i in np.unique(kinds)
    }


def _colours(classes: int) -> list[str]:
    """Two classes take the ends of the diverging scale."""
    return ["tab:blue", "tab:red"] if classes == 2 else [f"C{i}" for i in range(classes)]


def _contours(
    ax: Axes, mesh: Triangulation, values: Floats, levels: Sequence[float], label: str, classes: Any
) -> None:
    """Fill between the levels, and draw the boundary in the middle of them."""
    filled = ax.tricontourf(mesh, values, levels, cmap=DIVERGING, alpha=0.4)
    colour_bar(ax, filled, label, ends=(class_name(classes[1]), class_name(classes[0])))
    ax.tricontour(mesh, values, [(levels[0] + levels[-1]) / 2], colors="0.15", linewidths=1.2)


def _regions(ax: Axes, mesh: Triangulation, scores: Floats, classes: int) -> None:
    """Shade where each class leads, the more deeply the greater its lead."""
    if scores.shape[1] != classes:
        raise ValueError(
            f"Expected one score for each of the {classes} classes, but got {scores.shape[1]}. "
            'Give the SVM decision_function_shape="ovr".'
        )
    leads = [scores[:, i] - np.delete(scores, i, 1).max(1) for i in range(classes)]
    levels = np.linspace(0, np.max(leads) or 1.0, 5)
    for lead, colour in zip(leads, _colours(classes), strict=True):
        shades = [to_rgba(colour, alpha) for alpha in (0.12, 0.22, 0.32, 0.42)]
        ax.tricontourf(mesh, lead, levels, colors=shades)
        ax.tricontour(mesh, lead, [0], colors="0.15", linewidths=0.6)
