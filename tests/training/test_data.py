from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from persunravel import Diagrams
from persunravel.nn import Rescale
from persunravel.persistence import AlphaPersistence, GraphPersistence
from persunravel.training import DiagramDataModule, GraphBatch, _digest
from tests.labelled import rings

CLOUDS = list(torch.rand(8, 12, 2, generator=torch.Generator().manual_seed(0)))
LABELS = torch.arange(8)


@pytest.fixture
def calls(monkeypatch):
    """One entry for each time that persistence is computed."""
    made, forward = [], AlphaPersistence.forward
    monkeypatch.setattr(AlphaPersistence, "forward", lambda *args: made.append(1) or forward(*args))
    return made


def prepared(cache=None, clouds=CLOUDS, persistence=None, **options):
    persistence = AlphaPersistence() if persistence is None else persistence
    data = DiagramDataModule((clouds, LABELS), persistence=persistence, cache=cache, **options)
    data.setup()
    return data


def test_minibatches_hold_each_sample_once_with_its_label():
    x, _ = rings(8)
    batches = list(DiagramDataModule((x, LABELS), batch_size=3).train_dataloader())
    rows = torch.cat([labels for _, labels in batches])
    assert sorted(rows.tolist()) == LABELS.tolist() != rows.tolist()
    assert torch.equal(Diagrams.cat([part for part, _ in batches]).bars, x[rows].bars)


def test_the_range_comes_from_the_training_set_and_from_a_checkpoint():
    larger = [100 * cloud for cloud in CLOUDS]
    data = prepared(test=(larger, LABELS))
    assert data.rescale.windows == prepared().rescale.windows
    resumed = prepared(clouds=larger)
    resumed.load_state_dict(data.state_dict())
    assert torch.equal(resumed.splits["train"][0].bars, data.splits["test"][0].bars)


def test_the_cache_is_keyed_by_values_and_settings(tmp_path, calls):
    first = prepared(tmp_path)
    second = prepared(
        tmp_path, [cloud.clone() for cloud in CLOUDS], AlphaPersistence(progress=False)
    )
    assert len(calls) == 1
    assert torch.equal(first.splits["train"][0].bars, second.splits["train"][0].bars)
    prepared(tmp_path, [*CLOUDS[:-1], CLOUDS[-1] + 1e-3])
    prepared(tmp_path, persistence=AlphaPersistence(max_degree=0))
    assert len(calls) == 3


def test_the_cache_sees_parameters(tmp_path, calls):
    layers, clouds = (
        torch.nn.Sequential(torch.nn.Linear(2, 2), AlphaPersistence()),
        torch.stack(CLOUDS),
    )
    prepared(tmp_path, clouds, layers)
    prepared(tmp_path, clouds, layers)
    torch.nn.init.eye_(layers[0].weight)
    prepared(tmp_path, clouds, layers)
    assert len(calls) == 2


def test_runs_at_once_compute_once(tmp_path, calls):
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(prepared, [tmp_path] * 4))
    assert len(calls) == 1
    assert all(
        torch.equal(run.splits["train"][0].bars, runs[0].splits["train"][0].bars) for run in runs
    )


def test_a_run_that_dies_while_writing_leaves_nothing_to_read(tmp_path, calls, monkeypatch):
    def die(file, *_, **__):
        file.write(b"PK")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr("numpy.savez", die)
        prepared(tmp_path)
    assert len(prepared(tmp_path).splits["train"][0]) == 8
    assert len(calls) == 2


def test_bad_settings_are_named(tmp_path):
    with pytest.raises(ValueError, match="none is given"):
        DiagramDataModule(rings(4), cache=tmp_path)
    with pytest.raises(TypeError, match="torch module"):
        prepared(persistence=len)
    with pytest.raises(TypeError, match="must return Diagrams"):
        prepared(persistence=torch.nn.Identity())
    with pytest.raises(ValueError, match="no test split"):
        prepared().test_dataloader()
    with pytest.raises(ValueError, match="cannot learn a scale"):
        prepared(rescale=Rescale.arctan(learnable=True))
    with pytest.raises(TypeError, match="Pass GraphBatch"):
        prepared(persistence=GraphPersistence())


def own_layer(body, member="", outside=""):
    """A class as a notebook defines it, again and again under one name."""
    names = {"torch": torch, "__name__": "notebook"}
    source = (
        f"{outside}\nclass Own(torch.nn.Module):\n {member}\n def forward(self, x): return {body}"
    )
    exec(source, names)
    return names["Own"]()


def holding(value):
    layer = torch.nn.Identity()
    layer.setting = value
    return layer


def hooked(factor):
    layer = torch.nn.Identity()
    layer.register_forward_hook(lambda _, __, output: factor * output)
    return layer


CHANGES = {
    "code": lambda i: (own_layer(["x + 1", "x - 1"][i]), None),
    "constant": lambda i: (own_layer(f"x + {i}"), None),
    "class constant": lambda i: (own_layer("x + self.k", member=f"k = {i}"), None),
    "property": lambda i: (own_layer("x + self.k", member=f"k = property(lambda _: {i})"), None),
    "global": lambda i: (own_layer("[x + K[j] for j in (0, 1)]", outside=f"K = [2, {i}]"), None),
    "helper": lambda i: (own_layer("f(x)", outside=f"K = {i}\ndef f(x): return f(x + K)"), None),
    "function": lambda i: (holding(lambda x: x * i), None),
    "hook": lambda i: (hooked(i), None),
    "mode": lambda i: (torch.nn.Dropout().train(bool(i)), None),
    "mask": lambda i: (holding(0), np.ma.masked_equal([0.0, 1.0], i)),
    "attribute": lambda i: (holding(0), SimpleNamespace(x=torch.full((2,), i))),
    "sparse": lambda i: (holding(0), torch.eye(2).roll(i, 0).to_sparse()),
}


@pytest.mark.parametrize("make", CHANGES.values(), ids=CHANGES)
def test_the_key_follows_all_that_can_change_the_diagrams(make):
    first, again, changed = make(0), make(0), make(1)
    assert _digest.digest(*first) == _digest.digest(*again) != _digest.digest(*changed)


def test_the_key_follows_the_engines_source(tmp_path, monkeypatch):
    monkeypatch.setattr(_digest, "__file__", str(tmp_path / "training" / "_digest.py"))
    monkeypatch.setattr(_digest, "_installation", _digest._installation.__wrapped__)
    (tmp_path / "_engines").mkdir()
    keys = set()
    for source in ("old", "new"):
        (tmp_path / "_engines" / "reduction.py").write_text(source)
        keys.add(_digest.digest(AlphaPersistence(), CLOUDS))
    assert len(keys) == 2


def cycles():
    """Cycles of 3 to 10 vertices, with values on vertices and edges, and the edges shuffled."""
    sizes = LABELS + 3
    starts = sizes.cumsum(0) - sizes
    rings = [start + torch.arange(size) for start, size in zip(starts, sizes, strict=True)]
    edges = torch.cat([torch.stack([ring, ring.roll(1)]) for ring in rings], 1)
    count = edges.shape[1]
    return {
        "edge_index": edges[:, torch.randperm(count)],
        "vertex_values": torch.rand(count, 2),
        "edge_values": torch.rand(count, 2),
        "batch": LABELS.repeat_interleave(sizes),
    }


@pytest.mark.parametrize("form", [dict, SimpleNamespace, GraphBatch])
def test_graphs_go_in_as_clouds_do(form, tmp_path):
    graphs = cycles()
    for _ in ("computed", "cached"):
        data = prepared(tmp_path, form(**graphs), GraphPersistence())
        expected = data.rescale(GraphPersistence()(**graphs))
        assert torch.equal(data.splits["train"][0].bars, expected.bars)
    assert len(list(tmp_path.glob("*.npz"))) == 1


@pytest.mark.parametrize("index", [slice(2, 5), [7, 0, 0, -2], 3, LABELS % 3 == 0])
def test_picked_graphs_have_the_picked_diagrams(index):
    graphs = cycles()
    picked = GraphBatch(**graphs)[index]
    found = GraphPersistence()(**{name: getattr(picked, name) for name in graphs})
    expected = GraphPersistence()(**graphs)[index]
    assert len(picked) == len(expected)
    assert torch.equal(found.bars, expected.bars)


def test_ragged_clouds_are_served_as_lists():
    clouds = [torch.rand(3 + label, 2) for label in range(8)]
    batches = list(DiagramDataModule((clouds, LABELS), batch_size=3).train_dataloader())
    assert [len(cloud) - 3 for part, _ in batches for cloud in part] == [
        label for _, labels in batches for label in labels.tolist()
    ]
