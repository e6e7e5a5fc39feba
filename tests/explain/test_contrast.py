import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline

from persunravel import Diagrams, plot
from persunravel.estimators import (
    HilbertFeatures,
    HilbertKernelRidge,
    HilbertLogisticRegression,
    HilbertSVC,
)
from persunravel.explain import bar_shares, contrast
from persunravel.nn import HilbertLinear, Rescale
from persunravel.persistence import CubicalPersistence
from tests.fake_device import fake_device
from tests.labelled import rings
from tests.reference import RANGE, diagrams, random_diagrams


def linear(x, outputs=None):
    torch.manual_seed(0)
    grid = {"pixel_columns": 5, "degrees": x.degrees, "range_intervals": RANGE}
    model = HilbertLinear(**grid, channels=x.channels, outputs=outputs).to(x.dtype)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter)
    return model


def total_length(x):
    return x.sum_by_slot(x.lengths() * x.weights_or_ones()).sum(1)


def test_each_bar_meets_the_bars_of_its_rank():
    reference = Diagrams.from_arrays([[[(0, 1), (0, 6), (0, 2)]], [[(0, 4)]]])
    shares = contrast(total_length, Diagrams.from_arrays([[[(0, 3), (0, 9)]]]), reference=reference)
    assert shares.values.tolist() == [3 - 1, 9 - 5]
    assert (shares.missing.tolist(), shares.bias.item()) == ([[-0.5]], 6.5)
    assert shares.reference == "the mean of 2 reference samples"


@given(diagrams(channels=st.sampled_from([None, 2]), most=3), st.sampled_from([None, 3]))
def test_swapping_ranks_gives_a_linear_models_exact_contrast(x, outputs):
    model = linear(x, outputs)
    exact = contrast(model, x[:1], reference=x)
    swapped = contrast(lambda x: model(x).detach(), x[:1], reference=x[np.arange(len(x))])
    torch.testing.assert_close(exact.decisions(), model(x[:1]))
    torch.testing.assert_close(exact.bias, model(x).mean(0))
    for part in ("values", "missing", "bias"):
        torch.testing.assert_close(getattr(swapped, part), getattr(exact, part))


def test_equal_bars_get_equal_shares_and_an_interaction_is_split():
    x = Diagrams.from_arrays([[[(0, 2), (0, 2)], [(1, 4)]], [[(0, 1)], []]])
    shares = contrast(lambda x: x.sum_by_slot(x.lengths()).prod(1), x[0], reference=x[1])
    assert shares.values[0] == shares.values[1]
    assert shares.values.tolist() == pytest.approx([2.25, 2.25, 7.5], abs=0.7)  # Shapley's values.
    assert shares.decisions().item() == pytest.approx(12)


def test_many_short_bars_add_up_too():
    x = Diagrams.from_arrays(
        [[np.random.default_rng(k).random((k, 2)).cumsum(1)] for k in (90, 300)]
    )
    for i in (0, 1):
        shares = contrast(lambda x: total_length(x).log1p(), x[i], reference=x[1 - i])
        torch.testing.assert_close(shares.decisions(), total_length(x[i]).log1p())
        assert (shares.missing.item() < 0) == (i == 0)


@pytest.mark.parametrize(
    ("model", "score"),
    [
        (HilbertLogisticRegression(pixel_columns=8, energy=0.001), "decision_function"),
        (HilbertSVC(pixel_columns=8), "decision_function"),
        (HilbertKernelRidge(kernel="linear"), "predict"),
        (HilbertKernelRidge(kernel="rbf"), "predict"),
        (
            make_pipeline(
                HilbertFeatures(pixel_columns=4), RandomForestClassifier(5, random_state=0)
            ),
            "predict_proba",
        ),
    ],
)
def test_the_bar_that_tells_the_class_speaks_for_it_against_the_training_set(model, score):
    (train, y), (x, _) = rings(12), rings(2, seed=1)
    model = pickle.loads(pickle.dumps(model.fit(train, y)))
    shares = contrast(model, x)
    expected, usual = (getattr(model, score)(z).reshape(len(z), -1)[:, -1] for z in (x, train))
    np.testing.assert_allclose(shares.decisions(), expected, atol=1e-5)
    np.testing.assert_allclose(shares.bias, usual.mean(), atol=1e-5)
    loops = shares.values[np.cumsum(x.sizes)[1::2] - 1]
    assert loops[0] < 0 < loops[1]
    assert loops.abs().sum() > shares.values.abs().sum() / 2
    torch.testing.assert_close(contrast(model, x[1]).values, shares.values[shares.samples() == 1])


def test_a_figure_of_one_sample_compares_it_with_the_training_set():
    x, y = rings(12)
    model = HilbertLogisticRegression(pixel_columns=8, energy=0.001).fit(x, y)
    panels = plot.diagram_shares(bar_shares(model, x[1]))
    drawn = np.concatenate([ax.collections[0].get_array() for ax in panels])
    np.testing.assert_allclose(np.sort(drawn), np.sort(contrast(model, x[1]).values))
    assert "12 training samples" in panels[0].texts[-1].get_text()
    plt.close("all")


def holes():
    """Images of which every second has a bright spot, which is a loop."""
    images = 0.1 * torch.rand(8, 5, 6)
    images[1::2, 2, 4] = 1
    return images, torch.arange(8) % 2


def test_a_pipeline_is_explained_on_its_raw_data():
    images, y = holes()
    pipeline = make_pipeline(CubicalPersistence(), HilbertSVC(pixel_columns=8)).fit(images, y)
    shares = contrast(pipeline, images[1:2], reference=images[::2])
    np.testing.assert_allclose(shares.decisions(), pipeline.decision_function(images[1:2]), 1e-4)
    assert shares.on_data((5, 6))[0, 2, 4] > 0.2
    assert not pipeline[0].generators
    plot.decision(pipeline, images, y)
    plt.close("all")
    again = contrast(pipeline, shares.diagrams, reference=images[::2])
    torch.testing.assert_close(again.values, shares.values)


def test_a_torch_model_is_explained_on_its_raw_data():
    images, _ = holes()
    x = CubicalPersistence()(images)
    model = torch.nn.Sequential(
        CubicalPersistence(), Rescale.fit(x, range_intervals=RANGE), linear(x)
    )
    for explain in (bar_shares, contrast):
        shares = explain(model, images)
        torch.testing.assert_close(shares.decisions(), model(images))
        assert shares.on_data((5, 6)).shape == images.shape


def test_diagrams_on_a_device():
    x, y = rings(6)
    estimator = HilbertLogisticRegression(pixel_columns=4, energy=0.1).fit(x, y)
    x = x.to(torch.float32)
    expected = contrast(linear(x), x).values
    with fake_device(float64=False) as gpu:
        there, model = x.to(gpu.device), linear(x).to(gpu.device)
        assert bar_shares(estimator, there).values.shape == (x.bar_count,)
        shares = contrast(model, there)
        torch.testing.assert_close(shares.values.cpu(), expected)
        swapped = contrast(lambda x: model(x).tanh(), there[0], reference=there[1:])
        assert swapped.values.device == shares.values.device == gpu.device
        plot.bar_shares(bar_shares(model, there), model, sample=0)
        plot.diagram_shares(shares, sample=0)
        plot.barcode(there, sample=0)
        plot.matching(there[0], there[1])
    plt.close("all")


def test_bad_input_is_explained():
    x = random_diagrams(0)
    with pytest.raises(ValueError, match="Pass reference="):
        contrast(linear(x), x[0])
    with pytest.raises(TypeError, match="gives no scores"):
        contrast(HilbertFeatures(pixel_columns=4).fit(x), x)
    with pytest.raises(ValueError, match="NaN or infinite"):
        contrast(lambda x: total_length(x).detach() / 0, x)
    with pytest.raises(ValueError, match="not fitted"):
        contrast(HilbertSVC(), x)


def test_a_network_in_training_mode_is_explained_as_it_predicts_and_stays_as_it_was():
    images, _ = holes()
    x = CubicalPersistence()(images)
    front = torch.nn.Sequential(torch.nn.Dropout(), CubicalPersistence())
    norm = torch.nn.BatchNorm1d(3)
    rescale = Rescale.fit(x, range_intervals=RANGE).eval()
    model = torch.nn.Sequential(front, rescale, linear(x, 3), norm, torch.nn.Dropout())
    explained = [explain(model, images) for explain in (bar_shares, contrast)]
    assert norm.num_batches_tracked == 0
    assert [layer.training for layer in model] == [True, False, True, True, True]
    for shares in explained:
        torch.testing.assert_close(shares.decisions(), model.eval()(images))
