import itertools

import numpy as np
import pytest
import scipy.stats
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import LocalOutlierFactor

from persunravel import Diagrams, functional
from persunravel.nn import HilbertGram, Rescale
from persunravel.stats import _distances, _two_sample, pairwise_distances, two_sample_test
from tests.estimators.test_defaults import drowned_loop
from tests.labelled import rings

METRICS = ["hilbert", "wasserstein", "bottleneck"]


@pytest.mark.parametrize("metric", METRICS)
def test_distances_serve_clustering_and_novelty_detection(metric):
    x, y = rings(24, 3, unit=100)
    matrix = pairwise_distances(x, metric=metric)
    assert np.array_equal(matrix, matrix.T)
    assert not matrix.diagonal().any()
    assert (matrix[:, :, None] <= matrix[:, None] + matrix + 1e-6).all()
    clustering = AgglomerativeClustering(3, metric="precomputed", linkage="average")
    assert adjusted_rand_score(y, clustering.fit_predict(matrix)) == 1

    new = pairwise_distances(Diagrams.cat([x[:2], rings(1, unit=200)[0]]), x, metric=metric)
    np.testing.assert_allclose(new[:2], matrix[:2], atol=1e-6)
    detector = LocalOutlierFactor(5, metric="precomputed", novelty=True).fit(matrix)
    assert detector.score_samples(new).argmin() == 2


def test_blocks_of_pairs_fill_the_whole_matrix(monkeypatch):
    monkeypatch.setattr(_distances, "_BLOCK", 1)
    deaths = np.arange(40.0) + 100
    x = Diagrams.from_arrays([[[(0, death)]] for death in deaths])
    expected = abs(deaths[:, None] - deaths)
    np.testing.assert_allclose(pairwise_distances(x, metric="bottleneck"), expected)
    np.testing.assert_allclose(pairwise_distances(x, x[:7], metric="bottleneck"), expected[:, :7])
    assert pairwise_distances(x[0], metric="bottleneck").tolist() == [[0]]


def test_each_entry_is_the_distance_of_its_pair():
    x, y = rings(3, channels=2, unit=9)[0], rings(4, channels=2, unit=9, seed=1)[0]
    i, j = np.indices((3, 4)).reshape(2, -1)
    rescale = Rescale.arctan(5)
    first, second = rescale(x[i]), rescale(y[j])
    kernel = functional.hilbert_kernel
    for settings, expected in [
        ({"rescale": rescale}, (kernel(first) + kernel(second) - 2 * kernel(first, second)).sqrt()),
        (
            {"metric": "wasserstein", "p": 2, "ground": 2},
            functional.wasserstein_distance(x[i], y[j], p=2, ground=2),
        ),
        ({"metric": "bottleneck"}, functional.bottleneck_distance(x[i], y[j])),
    ]:
        np.testing.assert_allclose(pairwise_distances(x, y, **settings).ravel(), expected)


def test_an_infinite_distance_is_explained():
    x = Diagrams.from_arrays([[[(0, np.inf)]], [[(0, 1)]]])
    with pytest.warns(UserWarning, match="unlike numbers of essential bars"):
        assert pairwise_distances(x, metric="bottleneck")[1, 0] == np.inf
    assert 0 < pairwise_distances(x)[1, 0] < np.inf


def test_p_values_are_uniform_when_the_groups_are_alike():
    x = rings(200 * 14, 3, spread=0.2, unit=10)[0][np.random.default_rng(0).permutation(200 * 14)]
    pvalues = [
        two_sample_test(x[i : i + 5], x[i + 5 : i + 14], permutations=199, pixel_columns=8).pvalue
        for i in range(0, len(x), 14)
    ]
    assert scipy.stats.kstest(pvalues, "uniform").pvalue > 0.05
    assert 0.02 <= np.mean(np.array(pvalues) <= 0.05) <= 0.08


@pytest.mark.parametrize("settings", [{}, {"pixel_columns": None}, {"features": "landscape"}])
def test_one_loop_among_many_bars_is_found(settings):
    x, y = drowned_loop(0)
    without, with_loop = np.r_[0:8, 25:31], np.r_[13:21, 31:37]  # Each has some long H0 bars too.
    assert set(y[with_loop]) == {1, 2}
    assert two_sample_test(x[without], x[with_loop], **settings).pvalue < 0.05


def test_few_diagrams_get_the_exact_p_value_of_the_unbiased_statistic(monkeypatch):
    monkeypatch.setattr(_two_sample, "_PANEL", 3)
    x = rings(7, spread=0.3)[0]
    gram = HilbertGram()(x).numpy()

    def statistic(first):
        second = sorted({*range(7)} - {*first})
        within = [np.mean([gram[p] for p in itertools.permutations(g, 2)]) for g in (first, second)]
        return sum(within) - 2 * gram[np.ix_(first, second)].mean()

    values = np.array([statistic(first) for first in itertools.combinations(range(7), 3)])
    result = two_sample_test(x[:3], x[3:], kernel=lambda a, b: HilbertGram()(a, b))
    assert result == pytest.approx((values[0], np.mean(values >= values[0])))


def test_equal_diagrams_give_no_evidence():
    x = rings(1)[0][[0] * 20]
    assert two_sample_test(x[:9], x[9:], permutations=99).pvalue == 1


def test_bad_input_is_named():
    x = rings(4)[0]
    with pytest.raises(ValueError, match="metric must be one of"):
        pairwise_distances(x, metric="euclidean")
    with pytest.raises(ValueError, match="p is for"):
        pairwise_distances(x, p=2)
    with pytest.raises(TypeError, match="y must be a Diagrams"):
        pairwise_distances(x, x.to_arrays())
    with pytest.raises(ValueError, match="at least 2 diagrams"):
        two_sample_test(x, x[:1])
    with pytest.raises(ValueError, match="channels"):
        two_sample_test(x, rings(4, channels=2)[0])
