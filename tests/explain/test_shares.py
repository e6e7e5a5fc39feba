import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.svm import SVC

from persunravel import Diagrams, functional
from persunravel.estimators import HilbertLogisticRegression, HilbertSVC, LandmarkClassifier
from persunravel.explain import Shares, bar_shares
from persunravel.nn import HilbertBitmap, HilbertDual, HilbertGram, HilbertLinear, Rescale
from persunravel.persistence import (
    AlphaPersistence,
    CubicalPersistence,
    GraphPersistence,
    subsample,
)
from tests.reference import RANGE, diagrams, random_diagrams


def linear(x, outputs=None, limits=RANGE):
    torch.manual_seed(0)
    grid = {"pixel_columns": 5, "degrees": x.degrees, "range_intervals": limits}
    model = HilbertLinear(**grid, channels=x.channels, outputs=outputs)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter)
    return model


@given(diagrams(channels=st.sampled_from([None, 2]), most=3), st.sampled_from([None, 1, 3]))
def test_a_share_is_what_the_decision_loses_without_the_bar(x, outputs):
    model = linear(x, outputs)
    shares, whole = bar_shares(model, x), model(x)
    torch.testing.assert_close(shares.decisions(), whole)
    by_sample = shares.by_degree().flatten(1, x.sizes.ndim - 1).sum(1)
    torch.testing.assert_close(by_sample + shares.bias, whole)
    for bar, share in enumerate(shares.values):
        without = x.weights_or_ones() * (torch.arange(len(x.bars)) != bar)
        torch.testing.assert_close((whole - model(x.replace(weights=without))).sum(0), share)


@pytest.mark.parametrize("classes", [2, 4])
def test_an_svms_shares_add_up_to_scikit_learns_values(classes):
    x = random_diagrams(0, samples=12, weights="positive")
    gram = HilbertGram(range_intervals=RANGE)
    svm = SVC(kernel="precomputed", decision_function_shape="ovo")
    svm.fit(gram(x), torch.arange(12) % classes)
    shares = bar_shares(HilbertDual.from_svm(svm, x, kernel=gram), x)
    torch.testing.assert_close(shares.decisions().numpy(), svm.decision_function(gram(x)))


@pytest.mark.parametrize(
    ("estimator", "classes"),
    [
        (HilbertLogisticRegression(pixel_columns=6, energy=0.1), 4),
        (HilbertLogisticRegression(pixel_columns=6, energy=0.1, sqrt=True), 2),
        (HilbertSVC(kernel="linear", pixel_columns=None), 2),
        (HilbertSVC(kernel="linear", pixel_columns=6, sqrt=True, balance=True, whiten=2), 2),
    ],
)
def test_an_estimators_shares_add_up_to_its_decision_function(estimator, classes):
    x = random_diagrams(0, samples=12, channels=2, kind="tied")
    estimator.fit(x, torch.arange(12) % classes)
    decisions = bar_shares(estimator, x).decisions()
    torch.testing.assert_close(decisions.numpy(), estimator.decision_function(x))


def test_under_a_square_root_bars_split_the_pixels_that_they_have_in_common():
    bitmap = HilbertBitmap(pixel_columns=4, range_intervals=(0, 4))
    x = Diagrams.from_arrays([[[(1, 3), (1, 3)]]], weights=[[[1, 3]]])
    shares = bar_shares(lambda x: functional.sqrt(bitmap(x)).sum((1, 2)) + 1, x)
    assert (shares.values.tolist(), shares.bias.item()) == ([2, 6], 1)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_it_works_without_autograd_and_leaves_the_model_alone(mode):
    model = linear(random_diagrams(0))
    with mode():
        x = random_diagrams(0)
        torch.testing.assert_close(bar_shares(model, x).decisions(), model(x))
    assert model.weight.grad is None


def test_padded_tensors_and_empty_diagrams():
    x = random_diagrams(0)
    model = linear(x)
    torch.testing.assert_close(bar_shares(model, x.to_padded()).values, bar_shares(model, x).values)
    assert bar_shares(model, Diagrams.from_arrays([[[]]])).decisions() == model.bias


def test_a_share_is_halved_between_birth_and_death_and_split_among_their_points():
    generators = [[[0, -1], [0, 1]], [[2, -1], [-1, -1]]]
    x = Diagrams([[0, 1], [0, torch.inf]], [[2]], generators=generators)
    shares = Shares(x, torch.tensor([8.0, 5.0]), torch.tensor(0.0))
    assert shares.on_data(4).tolist() == [[6, 2, 5, 0]]


def test_a_loops_share_lands_on_its_pixels():
    image = torch.zeros(1, 3, 4)
    image[0, 1, 2] = 2
    x = CubicalPersistence(generators=True)(image)
    shares = Shares(x, torch.tensor([0.0, 6.0]), torch.tensor(0.0))
    assert shares.on_data((3, 4))[0, 1, 2] == 3


def merged_clouds():
    parts = subsample(torch.rand(2, 20, 3), count=3, size=8)
    return AlphaPersistence(max_degree=2, generators=True)(parts).merge(3), (20,)


def colour_images():
    return CubicalPersistence(generators=True)(torch.rand(2, 3, 5, 7)), (5, 7)


def graphs():
    edges = torch.tensor([[0, 1, 2, 3], [1, 2, 3, 0]])
    return GraphPersistence(generators=True)(edges, torch.tensor([0.0, 3, 1, 4])), (4,)


@pytest.mark.parametrize("outputs", [None, 2])
@pytest.mark.parametrize("source", [merged_clouds, colour_images, graphs])
def test_the_way_back_to_the_data_loses_nothing(source, outputs):
    x, shape = source()
    model = torch.nn.Sequential(Rescale.fit(x, range_intervals=RANGE), linear(x, outputs))
    shares = bar_shares(model, x)
    back = shares.on_data(shape)
    assert back.shape == (len(x), *shape, *shares.bias.shape)
    sums = back.flatten(1, len(shape)).sum(1)
    torch.testing.assert_close(sums + shares.bias, model(x), rtol=1e-4, atol=1e-4)


def test_bad_input_is_explained():
    x = random_diagrams(0)
    model = linear(x)
    with pytest.raises(ValueError, match="not linear"):
        bar_shares(torch.nn.Sequential(model, torch.nn.Sigmoid()), x)
    with pytest.raises(TypeError, match="no weight on the strip"):
        bar_shares(LandmarkClassifier(), x)
    with pytest.raises(ValueError, match="whole model"):
        bar_shares(HilbertBitmap(pixel_columns=4, range_intervals=RANGE), x)
    with pytest.raises(ValueError, match="at least one sample"):
        bar_shares(model, x[:0])
    with pytest.raises(ValueError, match="generators=True"):
        bar_shares(model, x).on_data(9)
    clouds, _ = merged_clouds()
    with pytest.raises(ValueError, match="largest sample"):
        bar_shares(linear(clouds, limits=(0, 1e3)), clouds).on_data(3)
