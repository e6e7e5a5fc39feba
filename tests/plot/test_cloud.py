import matplotlib.pyplot as plt
import pytest
import torch

from persunravel import plot


def test_a_flat_cloud_is_drawn_to_scale():
    points = torch.rand(9, 2, requires_grad=True)
    ax = plot.cloud(points, s=50)
    assert ax.collections[0].get_offsets().tolist() == points.tolist()
    assert (ax.get_aspect(), ax.collections[0].get_sizes()) == (1, 50)


def test_a_cloud_in_space_goes_on_3d_axes():
    ax = plt.figure().add_subplot(projection="3d")
    assert plot.cloud(torch.rand(9, 3).bfloat16(), ax=ax) is ax
    with pytest.raises(ValueError, match="projection='3d'"):
        plot.cloud(torch.rand(9, 3), ax=plt.subplots()[1])


@pytest.mark.parametrize(
    ("points", "message"),
    [
        (torch.zeros(2, 9, 3), "Index a batch"),
        (torch.zeros(9, 4), "project"),
        ([[0, torch.nan]], "NaN"),
    ],
)
def test_bad_input_is_explained(points, message):
    with pytest.raises(ValueError, match=message):
        plot.cloud(points)
