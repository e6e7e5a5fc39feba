"""Files that a release wrote, which every later one must open."""

from pathlib import Path

import pytest
import torch

from persunravel import Diagrams
from persunravel.nn import HilbertDual, Rescale
from persunravel.training import DiagramDataModule, StripLogisticRegression

FOLDER = Path(__file__).parent
X = Diagrams.from_arrays([[[(0, death)], [(1, death + 1)]] for death in (1, 9)])


def test_a_state_dict_of_version_0_1():
    model = torch.nn.Sequential(Rescale(), HilbertDual())
    model.load_state_dict(torch.load(FOLDER / "dual-0.1.pt", weights_only=True))
    assert model(X).tolist() == pytest.approx([-0.878461, 0.878424], abs=1e-5)


def test_a_checkpoint_of_version_0_1():
    path, data = FOLDER / "logistic-0.1.ckpt", DiagramDataModule((X, [0, 1]))
    data.load_state_dict(torch.load(path, weights_only=True)["DiagramDataModule"])
    model = StripLogisticRegression.load_from_checkpoint(path, weights_only=True)
    assert model(data.rescale(X)).tolist() == pytest.approx([-0.284072, 0.125524], abs=1e-5)
