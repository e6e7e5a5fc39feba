import torch

from examples import conv_biplane


def test_gradients_reach_the_filter_through_persistence(tmp_path):
    results = conv_biplane.main(samples=32, epochs=1, figure=tmp_path / "figure.png")
    untouched = torch.nn.init.dirac_(torch.empty(1, 1, 5, 5))
    assert torch.equal(results["fixed"][0].filter.weight, untouched)
    assert (results["learnt"][0].filter.weight != untouched).all()
    assert (tmp_path / "figure.png").stat().st_size > 0
