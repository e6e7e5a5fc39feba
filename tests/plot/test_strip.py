import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch

from persunravel import Diagrams, plot
from persunravel.estimators import HilbertLogisticRegression, HilbertSVC
from persunravel.nn import HilbertBitmap, HilbertLinear, Rescale, StripAffineFunctional, Unravel

LIMITS = (-1.0, 3.0)


def one_bar(degree):
    return [torch.empty(0, 2)] * degree + [torch.tensor([[0.0, 1.5]], requires_grad=True)]


def bitmap(degree, padding=1):
    return HilbertBitmap(pixel_columns=8, padding=padding, range_intervals=LIMITS)(one_bar(degree))


def names(ax):
    return [text.get_text() for text in ax.texts]


@pytest.mark.parametrize("padding", [1, 3])
@pytest.mark.parametrize("degree", range(4))
def test_a_bar_is_the_rectangle_under_its_unravelled_point(degree, padding):
    ax = plot.strip(bitmap(degree, padding), padding=padding, range_intervals=LIMITS)
    left, _, bottom, _ = ax.images[0].get_extent()
    rows, columns = np.nonzero(ax.images[0].get_array())
    right, top = Unravel(range_intervals=LIMITS)(one_bar(degree))[-1][0].tolist()
    assert (left + columns.min() / 2, left + (columns.max() + 1) / 2) == (top - 4, right)
    assert (bottom + rows.min() / 2, bottom + (rows.max() + 1) / 2) == (right, top)
    assert names(ax) == [f"degree {degree}", f"degree {degree + 1}"]
    (x0, x1), (y0, y1) = ax.get_xlim(), ax.get_ylim()
    assert x0 < top - 4 < right < x1
    assert y0 < right < top < y1


def test_the_scale_is_centred_and_the_crop_can_be_turned_off():
    _, ax = plt.subplots()
    assert plot.strip(-2 * bitmap(2), ax=ax, crop=False, label="_$x") is ax
    ax.figure.canvas.draw()
    assert ax.images[0].get_clim() == (-2, 2)
    assert ax.images[0].colorbar.ax.get_ylabel() == "_$x"
    assert len(names(ax)) == 4
    assert plot.strip(bitmap(0), limit=7).images[0].get_clim() == (-7, 7)


def test_a_zero_weight_shows_every_triangle():
    assert len(names(plot.strip(HilbertLinear(pixel_columns=4, degrees=2)))) == 3


@pytest.mark.parametrize("rescale", [Rescale.arctan(0.03), Rescale(windows=[(-700, 50)])])
def test_ticks_lie_where_rescale_sends_their_labels(rescale):
    _, ax = plt.subplots(figsize=(24, 16))  # There is room for all ticks.
    plot.strip(HilbertLinear(pixel_columns=4, degrees=3), rescale=rescale, ax=ax)
    for axis in (ax.xaxis, ax.yaxis):
        values = [float(label.get_text().replace("−", "-")) for label in axis.get_ticklabels()]
        mapped = rescale(Diagrams.from_arrays([[[(value, np.inf) for value in values]]]))
        laps = (axis.get_ticklocs() - mapped.bars[:, 0].numpy()) / (np.pi / 2)
        assert len(set(values)) >= 3
        np.testing.assert_allclose(laps, laps.round(), atol=1e-4)


@pytest.mark.parametrize("inches", [3, 5])
@pytest.mark.parametrize("rescale", [Rescale.arctan(0.03), Rescale(windows=[(-700, 50)])])
def test_no_labels_overlap_however_small_the_axes(rescale, inches):
    figure, ax = plt.subplots(figsize=(inches, inches), layout="compressed")
    plot.strip(HilbertLinear(pixel_columns=4, degrees=3), rescale=rescale, ax=ax)
    figure.draw_without_rendering()
    ticks = [*ax.get_xticklabels(which="both"), *ax.get_yticklabels(which="both")]
    assert len(ticks) >= 10
    assert all(tick.get_text() for tick in ticks)
    boxes = [label.get_window_extent() for label in ticks]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * len(boxes)
    triangle = ax.patches[0].get_window_extent()
    assert max(name.get_window_extent().width for name in ax.texts) < 1.25 * triangle.width


def test_a_layers_output_and_channel_are_chosen_by_name():
    weight = torch.arange(6.0).view(3, 2, 1, 1).expand(3, 2, 10, 6)
    for layer in (
        HilbertLinear(pixel_columns=4, degrees=1, channels=2, weight=weight),
        StripAffineFunctional(weight, 0.0, 1.0, channels=2),
    ):
        assert plot.strip(layer, output=2, channel=0).images[0].get_clim() == (-4, 4)
        with pytest.raises(ValueError, match="There are 3 outputs"):
            plot.strip(layer, channel=0)
        with pytest.raises(ValueError, match="from 0 to 1"):
            plot.strip(layer, output=0, channel=2)


@pytest.mark.parametrize(
    "estimator",
    [
        HilbertLogisticRegression(pixel_columns=6, energy=0.1, sqrt=True),
        HilbertSVC(kernel="linear", pixel_columns=None),
    ],
)
def test_an_estimator_brings_its_own_units(estimator):
    x = Diagrams.from_arrays([[[(100, death)]] for death in (200, 300, 800, 900)])
    ax = plot.strip(estimator.fit(x, [0, 0, 1, 1]))
    assert "400" in [label.get_text() for label in ax.get_yticklabels()]
    assert names(ax) == ["degree 0", "degree 1 has no bars of its own:\nthose of degree 0 reach in"]
    assert ends(ax) == ["class 1", "class 0"]


def ends(ax):
    return names(ax.child_axes[0])


def test_each_run_of_an_axis_says_which_end_it_shows():
    ax = plot.strip(HilbertLinear(pixel_columns=4, degrees=2, range_intervals=LIMITS))
    for index, axis in enumerate((ax.xaxis, ax.yaxis)):
        for degree in (0, 1):
            place = Unravel(range_intervals=LIMITS)(one_bar(degree))[-1][0, index].item()
            lap = min(
                axis.get_minorticklabels(), key=lambda t: abs(t.get_position()[index] - place)
            )
            end = {0: "birth", 1.5: "death"}[place % 4]
            assert f"{end} in degree {degree}" in lap.get_text()


@pytest.mark.parametrize(
    "estimator",
    [
        HilbertLogisticRegression(pixel_columns=8, energy=0.001),
        HilbertSVC(kernel="linear", pixel_columns=8),
    ],
)
def test_red_speaks_for_the_class_that_is_named(estimator):
    """Each class has one bar, in a place of its own. The labels are not their indices."""
    labels = [3, 0, 1, 7]
    x = Diagrams.from_arrays([[[(2 * i, 2 * i + 2)]] for i in range(4)] * 3)
    estimator.fit(x, labels * 3)
    rescale = estimator.to_torch()[0]
    bitmaps = HilbertBitmap(pixel_columns=8)(rescale(x[:4]))
    pictures = np.stack([plot.strip(one).images[0].get_array() for one in bitmaps])
    for i, label in enumerate(labels):
        ax = plot.strip(estimator, output=label)
        assert (pictures * ax.images[0].get_array()).sum((1, 2)).argmax() == i
        assert ends(ax) == [f"class {label}", "other classes"]
    for pair, sign in (((3, 7), 1), ((7, 3), -1)):
        ax = plot.strip(estimator, output=pair)
        assert sign * ((pictures[0] - pictures[3]) * ax.images[0].get_array()).sum() > 0
        assert ends(ax) == [f"class {label}" for label in pair]
    with pytest.raises(ValueError, match=r"one of the classes \(0, 1, 3, 7\)"):
        plot.strip(estimator)


def test_two_classes_may_be_named_and_swapped():
    layer = HilbertLinear(pixel_columns=4, degrees=1, weight=torch.ones(10, 6))
    for output, sign, expected in ((None, 1, ["$b$", "a"]), ("a", -1, ["a", "$b$"])):
        ax = plot.strip(layer, classes=["a", "$b$"], output=output)
        assert (ax.images[0].get_array().sum(), ends(ax)) == (60 * sign, expected)


def test_a_model_without_a_strip_is_refused():
    with pytest.raises(TypeError, match="no weight on the strip"):
        plot.strip(torch.nn.Linear(2, 2))


@pytest.mark.parametrize(
    ("weight", "settings", "message"),
    [
        (torch.zeros(602, 208), {}, "Pass the padding"),
        (torch.zeros(1, 10, 6), {}, "Index the other axes"),
        (torch.full((10, 6), torch.nan), {}, "NaN"),
        (
            HilbertLinear(pixel_columns=4, degrees=1),
            {"range_intervals": (0, 1)},
            "different ranges",
        ),
    ],
)
def test_bad_input_is_explained(weight, settings, message):
    with pytest.raises(ValueError, match=message):
        plot.strip(weight, **settings)


@pytest.mark.parametrize(
    ("settings", "label"),
    [
        ({"pixel_columns": None, "balance_degrees": True}, "up to a factor for each degree"),
        ({"pixel_columns": 4, "features": ["betti", "bitmap"]}, "of the bitmap alone"),
    ],
)
def test_a_weight_that_is_not_the_whole_model_says_so(settings, label):
    x = Diagrams.from_arrays([[[(0, death)], [(1, death)]] for death in (2, 3, 8, 9)])
    ax = plot.strip(HilbertSVC(kernel="linear", **settings).fit(x, [0, 0, 1, 1]))
    assert ax.child_axes[0].get_ylabel().endswith(label)


def test_a_head_brings_the_units_that_it_was_trained_in():
    linear = HilbertLinear(pixel_columns=4, degrees=1)
    linear(Rescale(windows=[(0, 400)])(Diagrams.from_arrays([[[(0, 400)]]])))
    assert "400" in [label.get_text() for label in plot.strip(linear).get_yticklabels()]
