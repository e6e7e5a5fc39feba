import copy

import pytest
import torch
from pytorch_lightning.callbacks import ModelCheckpoint
from torch.nn import Identity, Sequential
from torch.utils.data import DataLoader

from persunravel import explain
from persunravel.nn import HilbertBitmap, Rescale
from persunravel.persistence import CubicalPersistence, GraphPersistence
from persunravel.training import (
    DiagramDataModule,
    GraphBatch,
    StripLogisticRegression,
    StripNetwork,
)
from tests.labelled import rings
from tests.training.trainers import lightning_device, scaled_precision, trainer, trainer_on

pytestmark = pytest.mark.filterwarnings("ignore:::pytorch_lightning")


def series(samples, seed):
    """Of two channels the first is noise, and the second has a valley whose depth tells the class."""
    labels = torch.arange(samples) % 2
    values = torch.randn(samples, 2, 12, generator=torch.Generator().manual_seed(seed))
    values[:, 1] = 0.05 * values[:, 1]
    values[:, 1, 6] -= 1 + labels
    return values, labels


TRAIN, HELD = series(64, 0), series(64, 1)


def filtering():
    """A front whose filtration starts as the noise, with a trace of the signal."""
    mix = torch.nn.Conv1d(2, 1, 1, bias=False)
    mix.weight.data = torch.tensor([[[0.5], [0.2]]])
    persistence = CubicalPersistence(ndim=1, max_degree=0)
    return Sequential(mix, torch.nn.Flatten(), persistence, Rescale.sigmoid(learnable=True))


def network(front, **settings):
    return StripNetwork(front, degrees=1, pixel_columns=8, learning_rate=0.05, **settings)


def accuracy(model, x, labels):
    return ((model.eval()(x) > 0) == labels).float().mean().item()


@pytest.mark.parametrize("front", [Identity(), HilbertBitmap(pixel_columns=8, degrees=2)])
def test_it_nears_the_optimum_of_the_penalised_objective(front):
    x, y = rings(30, 3, spread=0.2)
    settings = {"pixel_columns": 8, "degrees": 2, "classes": 3, "energy": 1e-3, "variational": 1e-4}
    least = StripLogisticRegression(**settings).fit(x, y).objective(x, y).item()
    model, run = StripNetwork(front, **settings), trainer(max_epochs=50)
    run.fit(model, DiagramDataModule((x, y), batch_size=10))
    assert model.objective(x, y).item() == pytest.approx(least, rel=0.01)
    assert run.callback_metrics["objective"].item() == pytest.approx(least, rel=0.01)


@pytest.mark.parametrize("last", [Identity(), HilbertBitmap(pixel_columns=8, degrees=1)])
def test_it_is_explained_on_its_raw_data(last):
    model = network(filtering().append(last))
    torch.nn.init.normal_(model.linear.weight)
    shares = explain.contrast(model, HELD[0][:4])
    torch.testing.assert_close(shares.decisions(), model(HELD[0][:4]))
    assert shares.on_data(12).shape == (4, 12)


@pytest.mark.parametrize("precision", ["32", "bf16-mixed", "16-mixed"])
def test_it_learns_a_filtration(precision):
    model, types = network(filtering()), set()
    model.front[0].register_forward_hook(lambda _, __, output: types.add(output.dtype))
    options = (
        {"plugins": scaled_precision()} if precision == "16-mixed" else {"precision": precision}
    )
    trainer(max_epochs=15, **options).fit(model, DiagramDataModule(TRAIN, batch_size=16))
    assert types == {{"32": torch.float32, "bf16-mixed": torch.bfloat16}.get(precision, torch.half)}
    noise, signal = model.front[0].weight.flatten().abs()
    assert signal > 2 * noise
    assert accuracy(model, *HELD) > 0.95


class Scramble(torch.nn.Module):
    """In training, each sample gets the first channel of a random one."""

    def forward(self, x):
        if not self.training:
            return x
        return torch.stack([x[torch.randperm(len(x)), 0], x[:, 1]], 1)


@pytest.mark.parametrize(("augment", "expected"), [(Identity(), 0), (Scramble(), 1)])
def test_augmentation_removes_a_shortcut(augment, expected):
    """Class 1 has a valley in the second channel, and in training three in the first as well."""
    y = torch.arange(32) % 2
    x = torch.zeros(32, 2, 9)
    x[:, :, -1] = -3
    x[y == 1, 0, 1:6:2] = -2
    x[y == 1, 1, 1] = -2
    misleading = torch.stack([x[:, 0].roll(1, 0), x[:, 1]], 1)
    persistence = CubicalPersistence(ndim=1, max_degree=0, channel_axis=1)
    model = network(Sequential(augment, persistence, Rescale.sigmoid()), channels=2)
    run = trainer(max_epochs=20)
    run.fit(model, DiagramDataModule((x, y), val=(misleading, y)))
    assert run.callback_metrics["val_accuracy"] == expected


def test_accumulated_gradients_are_those_of_one_batch():
    whole = network(filtering(), energy=0.1).double()
    parts = copy.deepcopy(whole)
    samples = list(zip(TRAIN[0][:16].double(), TRAIN[1], strict=False))
    trainer(max_epochs=4).fit(whole, DataLoader(samples, 16))
    trainer(max_epochs=4, accumulate_grad_batches=4).fit(parts, DataLoader(samples, 4))
    assert whole.front[0].weight[0, 0] != 0.5
    torch.testing.assert_close(parts.state_dict(), whole.state_dict(), atol=1e-9, rtol=0)


def test_a_checkpoint_restores_the_front_and_resumes_the_run(tmp_path):
    model, data = network(filtering(), energy=0.01), DiagramDataModule(TRAIN, batch_size=32)
    saver = ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1)
    trainer(max_epochs=4, callbacks=saver).fit(model, data)
    restored = StripNetwork.load_from_checkpoint(
        saver.best_model_path, front=filtering(), weights_only=True
    )
    assert restored.hparams == model.hparams
    assert restored.rescale is None
    assert torch.equal(restored(HELD[0]), model(HELD[0]))
    resumed = network(filtering(), energy=0.01)
    trainer(max_epochs=4).fit(resumed, data, ckpt_path=tmp_path / "epoch=1.ckpt")
    torch.testing.assert_close(resumed(HELD[0]), model(HELD[0]), atol=1e-4, rtol=0)


def test_a_filtration_of_paths_is_learned_as_that_of_series():
    class Front(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.mix = torch.nn.Parameter(torch.tensor([0.5, 0.2]))

        def forward(self, edge_index, vertex_values, batch):
            diagrams = GraphPersistence()(edge_index, vertex_values @ self.mix, batch=batch)
            return Rescale.sigmoid()(diagrams)

    x, y = TRAIN
    vertices = torch.arange(x[:, 0].numel()).view(len(x), -1)
    paths = torch.stack([vertices[:, :-1].flatten(), vertices[:, 1:].flatten()])
    graphs = GraphBatch(paths, x.mT.flatten(0, 1), batch=vertices.flatten() // 12)
    on_graphs = network(Front())
    on_series = network(filtering()[:-1].append(Rescale.sigmoid()))
    for model, data in ((on_graphs, graphs), (on_series, x)):
        trainer(max_epochs=2).fit(model, DiagramDataModule((data[:48], y[:48]), batch_size=12))
    assert on_graphs.front.mix[0] != 0.5
    torch.testing.assert_close(on_graphs(graphs[48:]), on_series(x[48:]), atol=0.01, rtol=0)


def test_float64_data_train_on_a_device_without_that_type():
    x, y = rings(12)
    data = DiagramDataModule((x.to(torch.float64), y))
    models = [StripNetwork(Identity(), degrees=2, pixel_columns=4) for _ in range(3)]
    trainer(max_epochs=2).fit(models[0], data)
    with lightning_device(float64=False) as gpu:
        trainer_on(gpu, max_epochs=2).fit(models[1], data)
        own = DataLoader([data.splits["train"]], batch_size=None)
        trainer_on(gpu, max_epochs=2).fit(models[2], own)
        assert gpu.operations
    losses = [model.objective(x, y).item() for model in models]
    assert losses == pytest.approx([losses[0]] * 3, rel=0.02)


def test_a_trainer_predicts_on_batches_with_and_without_labels():
    x, y = rings(6)
    model = StripNetwork(Identity(), degrees=2, pixel_columns=4)
    torch.nn.init.normal_(model.linear.weight)
    labelled = DiagramDataModule((x, y), test=(x, y), batch_size=4).test_dataloader()
    for batches in (labelled, DataLoader(x, 4), DataLoader([x.to_padded()], batch_size=None)):
        torch.testing.assert_close(torch.cat(trainer().predict(model, batches)), model(x))


def test_bad_input_is_named():
    x, y = rings(6, 3)
    model = StripNetwork(Identity(), degrees=2)
    with pytest.raises(ValueError, match="but one is 2"):
        trainer().fit(model, DiagramDataModule((x, y)))
    with pytest.raises(ValueError, match="without rescaling"):
        model(Rescale.fit(x)(x))
    with pytest.raises(ValueError, match="Use '16-mixed'"):
        trainer(precision="16-true").fit(model, DiagramDataModule((x, y)))
    with pytest.raises(TypeError, match="must return diagrams or bitmaps"):
        model(None)
    with pytest.raises(TypeError, match="torch module"):
        StripNetwork(len, degrees=2)
