"""`features=`: any vectorisation, or several, under any estimator."""

import pickle

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import chi2_kernel

from persunravel import Diagrams, nn
from persunravel.estimators import (
    HilbertFeatures,
    HilbertGPClassifier,
    HilbertKernelRidge,
    HilbertLogisticRegression,
    HilbertSVC,
    LandmarkClassifier,
    _features,
    _keywords,
)
from persunravel.persistence import AlphaPersistence
from tests.labelled import rings

(X, Y), (TEST, TRUTH) = (rings(30, 3, seed=seed, channels=2, unit=100) for seed in (0, 1))
BOTH = [nn.PersistenceImage(resolution=12), nn.Landscape(count=2, resolution=12), "bitmap"]


class TotalLength(torch.nn.Module):
    """A layer of a user's own, which knows nothing of the library's."""

    def forward(self, x):
        return x.sum_by_slot(x.lengths().nan_to_num(posinf=0))


@pytest.mark.parametrize(
    ("word", "layer"),
    [
        ("image", nn.PersistenceImage()),
        ("landscape", nn.Landscape()),
        ("silhouette", nn.Silhouette()),
        ("betti", nn.BettiCurve()),
        ("perslay", nn.PersLay()),
    ],
)
def test_one_word_stands_for_a_layer_that_is_fitted_on_the_training_set(word, layer):
    model, rescale = HilbertFeatures(features=word).fit(X), nn.Rescale.fit(X)
    expected = layer.fitted_to(rescale(X))(rescale(TEST)).detach().flatten(1)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).transform(TEST), expected)


def test_a_layer_of_the_users_own_serves():
    assert HilbertSVC(features=TotalLength()).fit(X, Y).score(TEST, TRUTH) > 0.9


@pytest.mark.parametrize(
    "model",
    [
        HilbertLogisticRegression(),
        HilbertSVC(kernel=chi2_kernel, sqrt=True),
        LandmarkClassifier(n_landmarks=10),
        HilbertGPClassifier(n_inducing=10, n_steps=10),
        HilbertKernelRidge(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_estimator_takes_features_side_by_side(model):
    model = clone(model).set_params(features=BOTH, pixel_columns=8)
    assert model.fit(X, Y).score(TEST, TRUTH) > 0.9


def test_the_features_are_the_layers_output_in_its_own_range():
    layer = nn.Landscape(count=2, resolution=5, range_intervals=(0, 8))
    model = HilbertFeatures(features=layer).fit(X)
    expected = layer(nn.Rescale.fit(X, range_intervals=(0, 8))(TEST))
    np.testing.assert_array_equal(model.transform(TEST), expected.flatten(1))
    column = model.get_feature_names_out().tolist().index("landscape_1_1_0_2")
    np.testing.assert_array_equal(model.transform(TEST)[:, column], expected[:, 1, 1, 0, 2])
    assert layer.rescaling is None


def test_a_trained_layer_keeps_its_parameters_and_its_map():
    rescale = nn.Rescale.arctan(70)
    layer = nn.PersLay(count=3).fitted_to(rescale(TEST))
    found = HilbertFeatures(features=layer).fit_transform(X)
    np.testing.assert_allclose(found, layer(rescale(X)).detach().flatten(1))


def test_features_side_by_side_count_alike_and_degrees_can():
    model = HilbertFeatures(features=BOTH, pixel_columns=8)
    variances = model.fit_transform(X).var(0)
    parts = [int(name[0]) for name in model.get_feature_names_out()]
    np.testing.assert_allclose(np.bincount(parts, variances), 1 / 3)
    curves = HilbertFeatures(features=nn.BettiCurve(resolution=9), balance_degrees=True)
    np.testing.assert_allclose(curves.fit_transform(X).var(0).reshape(2, 2, 9).sum((0, 2)), 1 / 2)


def test_logistic_regression_on_other_features_is_scikit_learns():
    model = HilbertLogisticRegression(features=BOTH, pixel_columns=8, energy=0.01).fit(X, Y)
    features = HilbertFeatures(features=BOTH, pixel_columns=8).fit(X)
    theirs = LogisticRegression(C=1 / (2 * 0.01 * len(X)), tol=1e-8).fit(features.transform(X), Y)
    expected = theirs.predict_proba(features.transform(TEST))
    np.testing.assert_allclose(model.predict_proba(TEST), expected, atol=1e-3)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("settings", [{"features": BOTH}, {"features": "betti", "sqrt": True}])
def test_linear_models_on_any_features_become_modules(settings, classes):
    model = HilbertLogisticRegression(energy=0.01, pixel_columns=8, **settings).fit(X, Y % classes)
    values = model.to_torch()(TEST).detach()
    np.testing.assert_allclose(values, model.decision_function(TEST), atol=1e-6)


def test_features_that_cannot_work_are_named():
    class Lengths(torch.nn.Module):
        def forward(self, x):
            return x.sum_by_slot(x.lengths())

    for features, error, message in [
        ("pictures", ValueError, "one of .'bitmap', 'image'"),
        ([], ValueError, "or a list of those"),
        (nn.PersistenceImage, ValueError, "must be a torch layer"),
        (torch.nn.Identity(), TypeError, "but gave Diagrams"),
        (Lengths(), ValueError, "essential bars"),
    ]:
        with pytest.raises(error, match=message):
            HilbertSVC(features=features).fit(X, Y)
    with pytest.raises(ValueError, match="these features lie on none"):
        HilbertLogisticRegression(features="betti", energy=1, variational=1).fit(X, Y)


@pytest.mark.parametrize("whiten", [0, 3])
def test_components_are_the_principal_coordinates_of_the_whitened_features(whiten):
    settings = {"pixel_columns": 6, "sqrt": True, "balance": True}
    x, test = X.to(torch.float64), TEST.to(torch.float64)
    whole = HilbertFeatures(**settings).fit(x)
    pca = PCA(12, svd_solver="full").fit(whole.transform(x))
    spreads = pca.singular_values_
    shrunk = np.minimum(spreads, spreads[whiten])
    expected = pca.transform(whole.transform(test)) * shrunk / spreads
    expected *= len(x) ** 0.5 / np.linalg.norm(shrunk)

    reduced = HilbertFeatures(**settings, whiten=whiten, components=12).fit(x)
    np.testing.assert_allclose(abs(reduced.transform(test)), abs(expected), atol=1e-9)
    assert reduced.transform(x).var(0).sum() == pytest.approx(1)
    assert len(reduced.get_feature_names_out()) == 12


@pytest.mark.parametrize("components", [None, 4])
@pytest.mark.parametrize("most_fitted", [20, 5000])
def test_fit_transform_is_fit_and_then_transform(components, most_fitted, monkeypatch):
    for module in (_features, _keywords):
        monkeypatch.setattr(module, "MOST_FITTED", most_fitted)
    features = HilbertFeatures(pixel_columns=6, balance=True, whiten=2, components=components)
    np.testing.assert_allclose(features.fit_transform(X), features.transform(X), atol=1e-5)


def test_components_stop_at_the_rank_of_the_training_set():
    reduced = HilbertFeatures(components=50).fit(X[:6])
    assert reduced.transform(TEST).shape == (len(TEST), 5)
    with pytest.raises(ValueError, match="all are equal"):
        HilbertFeatures(components=2).fit(X[[0, 0, 0]])
    with pytest.raises(ValueError, match="components"):
        HilbertFeatures(components=0).fit(X)


def test_a_rescale_without_windows_is_fitted_with_its_own_margin():
    blank = nn.Rescale(margin=0.05)
    fitted = HilbertFeatures(rescale=blank).fit(X).transform(TEST)
    given = HilbertFeatures(rescale=nn.Rescale.fit(X, margin=0.05)).fit(X).transform(TEST)
    assert np.array_equal(fitted, given)
    assert not np.allclose(fitted, HilbertFeatures().fit(X).transform(TEST))
    assert blank.windows == []


@pytest.mark.parametrize("rescale", [None, nn.Rescale.arctan()])
def test_one_channel_of_a_lower_max_degree_is_refused(rescale):
    clouds = torch.rand(6, 20, 2, generator=torch.Generator().manual_seed(0))
    loops, components = (AlphaPersistence(max_degree=degree)(clouds) for degree in (1, 0))
    features = HilbertFeatures(rescale=rescale).fit(Diagrams.join_channels(loops, loops))
    with pytest.raises(ValueError, match=r"Channel 1 .* max_degree=0"):
        features.transform(Diagrams.join_channels(loops, components))
