import numpy as np
import pytest
import torch
from matplotlib.lines import Line2D
from scipy.spatial.distance import pdist
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

from persunravel import Diagrams, plot
from persunravel.estimators import HilbertGPClassifier, HilbertSVC
from persunravel.nn import HilbertGram

GRAM = HilbertGram(range_intervals=(0, 4))
PLACES = np.random.default_rng(0).random((24, 2))
#: Two bars with varying weights, so that the diagrams lie in a plane.
X = Diagrams(np.tile([[0.0, 1], [1, 3]], (24, 1)), np.full((24, 1), 2), weights=PLACES.ravel())
NAMES = np.array(["_low", r"$\high$", "third", "fourth"])


def fitted(model, y):
    return make_pipeline(FunctionTransformer(lambda x: GRAM(x, X).numpy()), model).fit(X, y)


def marks(ax):
    """The points behind each entry of the legend."""
    legend, (samples, *others) = ax.get_legend(), ax.collections
    shown = {}
    for text, key in zip(legend.get_texts(), legend.legend_handles, strict=True):
        if isinstance(key, Line2D):
            alike = (samples.get_edgecolors() == key.get_color()).all(1)
            shown[text.get_text()] = samples.get_offsets()[alike]
        else:
            shown[text.get_text()] = others.pop(0).get_offsets()
    return shown


def test_the_view_keeps_distances_and_marks_the_right_diagrams():
    y = NAMES[(PLACES[:, 0] > 0.5).astype(int)]
    svm = fitted(SVC(kernel="precomputed", C=1e5), y)  # A hard margin: it errs only on the flip.
    y[0] = NAMES[int(y[0] == NAMES[0])]
    gram = GRAM(X).requires_grad_()
    ax = plot.decision(svm, X, y, support=svm[-1].support_, gram=gram)
    ax.figure.canvas.draw()
    shown, points = marks(ax), np.empty((24, 2))
    order = np.random.default_rng(0).permutation(24)
    for name in NAMES[:2]:
        points[order[y[order] == name]] = shown[name]
    squares = gram.diag() + gram.diag()[:, None] - 2 * gram
    np.testing.assert_allclose(pdist(points) ** 2, squares.detach()[*np.triu_indices(24, 1)], 1e-6)
    np.testing.assert_array_equal(shown["mistake"], points[:1])
    np.testing.assert_array_equal(shown["support vector"], points[svm[-1].support_])
    boundary = np.concatenate(ax.collections[-2].allsegs[0])
    assert np.linalg.svd(boundary - boundary.mean(0))[1][1] < 1e-6  # A linear SVM's is straight.


def test_a_gaussian_processes_probabilities_name_their_class():
    y = NAMES[(PLACES[:, 0] > 0.5).astype(int)]
    ax = plot.probabilities(HilbertGPClassifier(pixel_columns=4).fit(X, y), X, y)
    ax.figure.canvas.draw()
    assert ax.child_axes[0].get_ylabel() == "probability of _low"
    assert ax.child_axes[0].get_ylim() == (0, 1)


@pytest.mark.parametrize("draw", [plot.decision, plot.probabilities])
def test_each_of_many_classes_gets_a_region(draw):
    y = torch.tensor((PLACES > 0.5) @ [1, 2])
    ax = draw(fitted(LogisticRegression(C=100, max_iter=1000), y), X, y)
    assert list(marks(ax)) == ["0", "1", "2", "3"]
    regions = [area for area in ax.collections if getattr(area, "filled", False)]
    assert [any(len(path) for path in area.get_paths()) for area in regions] == [True] * 4


def test_no_class_hides_another():
    y = np.arange(24) // 12
    dots = plot.decision(fitted(SVC(kernel="precomputed"), y), X, y).collections[0]
    red = dots.get_edgecolors()[:, 0] > 0.5
    assert 3 <= red[12:].sum() <= 9  # Both classes are among those drawn last.
    assert dots.get_facecolors()[:, 3].max() < 0.5
    corners = np.array([len(path) for path in dots.get_paths()])
    assert set(corners[red]).isdisjoint(corners[~red])


def test_bad_input_is_explained():
    y = np.arange(24) % 4
    svm = fitted(SVC(kernel="precomputed"), y)
    with pytest.raises(ValueError, match="knows only"):
        plot.decision(svm, X, y + 1)
    with pytest.raises(ValueError, match="each of the 24 samples"):
        plot.decision(svm, X, y[1:])
    with pytest.raises(ValueError, match="gram must have shape"):
        plot.decision(svm, X, y, gram=np.eye(3))
    for rows in ([0], [0, 1], [0, 1, 1]):
        with pytest.raises(ValueError, match="span a plane"):
            plot.decision(svm, X[rows], y[rows])
    with pytest.raises(ValueError, match="ovr"):
        plot.decision(svm.set_params(svc__decision_function_shape="ovo"), X, y)


def test_a_mask_marks_the_same_support_vectors_as_their_indices():
    x = Diagrams.from_arrays([[[(0, 1)]], [[(0, 2)]], [[(3, 5)]], [[(3, 6)]]])
    svc = HilbertSVC(pixel_columns=8).fit(x, list("aabb"))
    by_index, by_mask = (
        plot.decision(svc, x, list("aabb"), support=support).collections[1].get_offsets()
        for support in ([2, 3], [False, False, True, True])
    )
    np.testing.assert_array_equal(by_mask, by_index)
