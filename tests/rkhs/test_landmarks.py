import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from persunravel import rkhs


def problem(seed):
    x, targets, weights = torch.rand(
        3, 12, 3, generator=torch.Generator().manual_seed(seed)
    ).double()
    return rkhs.Kernel(gamma=2).fit(x)(x), targets, weights[:, 0] + 0.1


def greedy(cost, count):
    chosen = []
    for _ in range(count):
        chosen.append(min(set(range(12)) - set(chosen), key=lambda j: cost([*chosen, j])))
    return chosen


@settings(max_examples=8)
@given(st.integers(0, 1000))
def test_each_choice_lowers_the_discrepancy_most(seed):
    gram, _, weights = problem(seed)

    def cost(rows):
        signed = weights / weights.sum()
        signed[rows] -= 1 / len(rows)
        value = float(signed @ gram @ signed)
        assert rkhs.discrepancy(gram, gram[:, rows], gram[rows][:, rows], weights) == pytest.approx(
            value
        )
        return value

    assert rkhs.select_by_discrepancy(gram, 5, weights).tolist() == greedy(cost, 5)


@settings(max_examples=8)
@given(st.integers(0, 1000))
def test_each_choice_lowers_the_residual_most(seed):
    gram, targets, weights = problem(seed)

    def cost(rows):
        root = weights.sqrt()[:, None]
        design = torch.cat([gram[:, rows] * root, root], 1)
        return (design @ (design.pinverse() @ (targets * root)) - targets * root).norm()

    assert rkhs.select_by_residual(gram, targets, 5, weights).tolist() == greedy(cost, 5)


def test_choices_stay_distinct_when_the_rank_runs_out():
    gram = torch.ones(6, 6)
    for chosen in (
        rkhs.select_by_residual(gram, torch.eye(6), 6),
        rkhs.select_by_discrepancy(gram, 6),
    ):
        assert sorted(chosen.tolist()) == list(range(6))
    with pytest.raises(ValueError, match="from 1 to the 6 points"):
        rkhs.select_by_discrepancy(gram, 7)


def test_kmeans_centres_are_the_weighted_means_of_clusters():
    x = (torch.randn(3, 10, 4) + 30 * torch.eye(3, 4)[:, None]).double()
    weights, flat = torch.rand(3, 10).double(), x.flatten(0, 1)
    centres = rkhs.kmeans_coefficients(flat @ flat.T, 3, weights.flatten()).T @ flat
    expected = (weights[..., None] * x).sum(1) / weights.sum(1, keepdim=True)
    torch.testing.assert_close(centres[centres.argmax(1).argsort()], expected)


@pytest.mark.parametrize("columns", [5, 600])
def test_least_squares_in_blocks_is_ridge_regression(columns):
    k, y, w = 3 + torch.randn(50, columns).double(), torch.randn(50, 2), torch.rand(50).double()
    a, b = rkhs.least_squares(
        zip(k.split(16), y.split(16), w.split(16), strict=True), torch.eye(columns)
    )
    ridge = Ridge(1.0).fit(k, y.double(), w.numpy())
    torch.testing.assert_close(a.T, torch.from_numpy(ridge.coef_))
    torch.testing.assert_close(b, torch.from_numpy(ridge.intercept_))
