import pytest
import torch

from persunravel import datasets


@pytest.mark.parametrize("draw", [datasets.sphere_torus, datasets.orbits])
def test_the_seed_alone_decides(draw):
    state = torch.get_rng_state()
    first, again, other = (draw(2, points=9, seed=seed)[0] for seed in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(state, torch.get_rng_state())
    with pytest.raises(MemoryError, match="GB"):
        draw(10**12)


def test_points_lie_evenly_on_their_surfaces():
    clouds, labels = datasets.sphere_torus(1, points=20_000, noise=1000)
    sphere, torus = clouds[labels.argsort(), :20_000]
    reach = torus[:, :2].norm(dim=1) - 2
    torch.testing.assert_close(sphere.norm(dim=1), torch.full([20_000], 2.5))
    torch.testing.assert_close(reach.hypot(torus[:, 2]), torch.ones(20_000))
    assert reach.mean() == pytest.approx(1 / 4, abs=0.02)  # The outside has more area.
    assert 2.9 < clouds[:, 20_000:].abs().max() <= 3


def test_orbits_follow_the_linked_twist_map():
    clouds, labels = datasets.orbits(2, points=50)
    rate = torch.tensor([2.5, 3.5, 4.0, 4.1, 4.3])[labels, None]
    (x, y), (new_x, new_y) = clouds[:, :-1].unbind(2), clouds[:, 1:].unbind(2)
    for turns in (x + rate * y * (1 - y) - new_x, y + rate * new_x * (1 - new_x) - new_y):
        torch.testing.assert_close(turns, turns.round())
