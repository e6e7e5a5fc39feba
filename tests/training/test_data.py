from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from persunravel import Diagrams
from persunravel.persistence import AlphaPersistence
from persunravel.training import DiagramDataModule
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
