"""Pickles, state dicts and checkpoints that commit 40cb5de wrote, with the outputs that it gave."""

import pickle
from pathlib import Path

import pytest
import torch
from torch.nn import Sequential

from persunravel import Diagrams, nn, training
from persunravel.persistence import AlphaPersistence

FOLDER = Path(__file__).parent / "40cb5de"
EXPECTED = torch.load(FOLDER / "expected.pt", weights_only=True)
INPUTS, OUTPUTS = EXPECTED["inputs"], EXPECTED["outputs"]
TRAIN = Diagrams.load(FOLDER / "train.npz")


@pytest.fixture(scope="module")
def pickles():
    return pickle.loads((FOLDER / "pickles.pkl").read_bytes())


@pytest.fixture(scope="module")
def modules():
    return torch.load(FOLDER / "models.pt", weights_only=False)


def names(kind):
    return [key.removeprefix(f"{kind}/") for key in OUTPUTS if key.startswith(f"{kind}/")]


def assert_as_stored(output, key):
    torch.testing.assert_close(torch.as_tensor(output), OUTPUTS[key], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", names("estimator"))
def test_a_pickled_estimator(pickles, name):
    stored = pickles["estimators"][name]
    method = next(m for m in ("transform", "decision_function", "predict") if hasattr(stored, m))
    assert_as_stored(getattr(stored, method)(TRAIN), f"estimator/{name}")
    assert type(stored).__name__ in repr(stored)


def test_a_pickled_pipeline(pickles):
    assert_as_stored(pickles["pipeline"].decision_function(INPUTS["clouds"]), "pipeline")


def test_pickled_and_saved_diagrams(pickles):
    for rescaled in (pickles["rescaled"], Diagrams.load(FOLDER / "rescaled.npz")):
        assert rescaled.rescaling == nn.Rescale.fit(TRAIN).rescaling
        assert_as_stored(rescaled.bars, "rescaled")
    assert torch.equal(pickles["joined"][3:].bars, Diagrams.join_channels(TRAIN, TRAIN)[3:].bars)


@pytest.mark.parametrize("name", names("model"))
def test_a_whole_model(modules, name):
    kind, model = modules["models"][name]
    assert_as_stored(model(INPUTS[kind]), f"model/{name}")
    assert "Persistence" in repr(model)


@pytest.mark.parametrize("name", names("loss"))
def test_a_pickled_loss(modules, name):
    loss, arguments = modules["losses"][name]
    assert_as_stored(loss(*arguments), f"loss/{name}")


@pytest.mark.parametrize("name", names("layers"))
def test_a_state_dict(name):
    heads = {
        "linear": nn.HilbertLinear(pixel_columns=4, degrees=2, outputs=3),
        "perslay": nn.PersLay(count=2),
        "image": nn.PersistenceImage(resolution=4),
        "landscape": nn.Landscape(count=2, resolution=5),
        "silhouette": nn.Silhouette(resolution=5),
        "betti": nn.BettiCurve(resolution=5),
    }
    network = Sequential(nn.Rescale(), heads[name])
    network.load_state_dict(torch.load(FOLDER / "state_dicts.pt", weights_only=True)[name])
    assert_as_stored(network(TRAIN), f"layers/{name}")


@pytest.mark.parametrize(
    ("name", "model"), [("logistic", training.StripLogisticRegression), ("svm", training.StripSVM)]
)
def test_a_checkpoint(name, model):
    restored = model.load_from_checkpoint(FOLDER / f"{name}.ckpt", weights_only=True)
    assert_as_stored(restored(restored.rescale(TRAIN)), f"checkpoint/{name}")


def test_a_checkpoint_of_a_network():
    front = Sequential(AlphaPersistence(), nn.Rescale.arctan(learnable=True))
    path = FOLDER / "network.ckpt"
    restored = training.StripNetwork.load_from_checkpoint(path, front=front, weights_only=True)
    assert_as_stored(restored(INPUTS["clouds"]), "checkpoint/network")
