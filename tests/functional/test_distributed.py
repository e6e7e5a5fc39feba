import os

import torch

from persunravel import functional
from tests.reference import RANGE, random_diagrams

X = random_diagrams(0, samples=11, channels=2)


def compute_block(rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store = f"file://{folder}/store"
    torch.distributed.init_process_group("gloo", init_method=store, rank=rank, world_size=2)
    rows, block = functional.hilbert_gram_block(X, range_intervals=RANGE)
    torch.save((rows.start, rows.stop, block), folder / f"{rank}.pt")
    torch.distributed.destroy_process_group()


def test_two_ranks_share_the_rows(tmp_path):
    torch.multiprocessing.spawn(compute_block, (tmp_path,), nprocs=2)
    (first, cut, upper), (also, last, lower) = (torch.load(tmp_path / f"{r}.pt") for r in (0, 1))
    assert 0 == first < cut == also < last == 11
    expected = functional.hilbert_gram(X, range_intervals=RANGE)
    torch.testing.assert_close(torch.cat([upper, lower]), expected)
