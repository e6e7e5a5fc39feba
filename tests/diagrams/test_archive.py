import math
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from persunravel import Diagrams
from tests.diagrams.batches import assert_equal, batches

VERSION_1 = Path(__file__).with_name("version_1.npz")


@given(batches(), st.sampled_from([torch.bfloat16, torch.float16, torch.float32, torch.float64]))
def test_round_trip(tmp_path, x, dtype):
    x.to(dtype).save(tmp_path / "any name")
    assert_equal(Diagrams.load(tmp_path / "any name"), x.to(dtype))
    assert [file.name for file in tmp_path.iterdir()] == ["any name"]


def test_reads_a_file_of_version_1():
    x = Diagrams.load(VERSION_1)
    assert x.bars.tolist() == [[0, math.inf], [0.5, 1], [1, 2]]
    assert x.sizes.tolist() == [[[1, 0], [0, 2]]]
    assert x.weights.tolist() == [1, 0.5, -2]
    assert x.generators[..., 0].tolist() == [[0, -1], [1, 2], [3, 4]]
    assert (x.dtype, x.range_intervals) == (torch.float32, (0, 4))


def test_a_truncated_file_is_a_clear_error(tmp_path):
    data, file = VERSION_1.read_bytes(), tmp_path / "cut.npz"
    for length in range(0, len(data), 37):
        file.write_bytes(data[:length])
        with pytest.raises(ValueError, match=r"cut\.npz is truncated"):
            Diagrams.load(file)


def test_a_changed_bar_is_noticed(tmp_path):
    half, file = np.float32([0.5, 1]).tobytes(), tmp_path / "changed.npz"
    file.write_bytes(VERSION_1.read_bytes().replace(half, bytes(8)))
    with pytest.raises(ValueError, match="damaged"):
        Diagrams.load(file)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"persunravel_diagrams": 2}, "version 2.*Upgrade"),
        ({"bars": np.array([{}])}, r"not from Diagrams\.save"),
        ({"sizes": [[5]]}, "add up"),
    ],
)
def test_refuses_other_archives(tmp_path, members, message):
    with np.load(VERSION_1) as saved:
        np.savez(tmp_path / "other.npz", **{**saved, **members})
    with pytest.raises(ValueError, match=message):
        Diagrams.load(tmp_path / "other.npz")


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def disk_full(file, **_):
        file.write(b"half")
        raise OSError("No space left on device")

    x, file = Diagrams.load(VERSION_1), tmp_path / "kept.npz"
    x.save(file)
    monkeypatch.setattr(np, "savez", disk_full)
    with pytest.raises(OSError, match="No space"):
        x[:0].save(file)
    assert_equal(Diagrams.load(file), x)
    assert list(tmp_path.iterdir()) == [file]
