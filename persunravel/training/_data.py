"""`DiagramDataModule`: from labelled data to ragged minibatches."""

from typing import Any

import pytorch_lightning as pl
from torch import Tensor
from torch.utils.data import DataLoader

from persunravel.diagrams import Diagrams
from persunravel.diagrams.checks import check_count
from persunravel.diagrams.packing import as_tensor

Split = tuple[Diagrams | Tensor, Tensor]


def labelled(x: Any, labels: Any) -> Split:
    """Check that diagrams or bitmaps have one class index each."""
    x = x if isinstance(x, Diagrams | Tensor) else Diagrams.from_padded(x)
    labels = as_tensor(labels)
    if labels.shape != (len(x),):
        raise ValueError(
            f"Expected one label for each of {len(x)} samples, but got shape {tuple(labels.shape)}."
        )
    return x.detach(), labels.long()


class DiagramDataModule(pl.LightningDataModule):
    """Serves (diagrams, labels) in ragged minibatches."""

    def __init__(self, train: tuple[Any, Any], *, batch_size: int = 1024) -> None:
        super().__init__()
        self.train = labelled(*train)
        self.batch_size = check_count("batch_size", batch_size)

    def train_dataloader(self) -> DataLoader[Any]:
        x, labels = self.train
        rows: Any = range(len(labels))
        return DataLoader(rows, self.batch_size, collate_fn=lambda i: (x[i], labels[i]))
