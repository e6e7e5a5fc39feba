"""The data module's logic: from labelled data to rescaled splits and their loaders."""

import os
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader

from persunravel._runtime.checks import check_count
from persunravel.diagrams import Diagrams
from persunravel.nn import Rescale
from persunravel.training._bases import DataModule
from persunravel.training._batches import Samples, as_served, class_indices, loader, narrowed
from persunravel.training._cache import cached, compute


def saved_rescale(state_dict: dict[str, Any]) -> Rescale:
    """The map in a data module's part of a checkpoint."""
    rescale = Rescale()
    rescale.load_state_dict(state_dict)
    return rescale


class Splits(DataModule):
    """All that a `DiagramDataModule` does."""

    def __init__(
        self,
        train: tuple[Any, Any],
        val: tuple[Any, Any] | None = None,
        test: tuple[Any, Any] | None = None,
        *,
        persistence: torch.nn.Module | None = None,
        rescale: Rescale | None = None,
        cache: str | os.PathLike[str] | None = None,
        batch_size: int = 1024,
    ) -> None:
        super().__init__()
        if not isinstance(persistence, torch.nn.Module | None):
            raise TypeError(f"persistence must be a torch module, but got {persistence!r}.")
        if cache is not None and persistence is None:
            raise ValueError("cache keeps the output of persistence=, but none is given.")
        if isinstance(rescale, Rescale) and rescale.rescaling.learnable:
            raise ValueError(
                "A data module applies its Rescale once, and cannot learn a scale. Leave out "
                "learnable=True, or make the Rescale part of a StripNetwork's front."
            )
        given = {"train": train, "val": val, "test": test}
        self._given = {name: split for name, split in given.items() if split is not None}
        self.persistence = persistence
        self.rescale = rescale
        self.cache = None if cache is None else Path(cache).expanduser()
        self.batch_size = check_count("batch_size", batch_size)
        self.splits: dict[str, tuple[Samples, torch.Tensor]] = {}
        if val is None:  # Lightning validates wherever it finds the hook.
            self.val_dataloader = None  # type: ignore[assignment,method-assign]

    @torch.no_grad()
    def setup(self, stage: str | None = None) -> None:
        """Compute or load the diagrams, the first time that it is called."""
        if self.splits:
            return
        splits = {name: self._prepared(*split) for name, split in self._given.items()}
        first = splits["train"][0]
        if self.rescale is None and self.persistence is not None and isinstance(first, Diagrams):
            self.rescale = Rescale.fit(first)
        rescale = torch.nn.Identity() if self.rescale is None else self.rescale
        self.splits = {name: (rescale(x), y) for name, (x, y) in splits.items()}

    def train_dataloader(self) -> DataLoader[Any]:
        return self._loader("train")

    def val_dataloader(self) -> DataLoader[Any]:
        return self._loader("val")

    def test_dataloader(self) -> DataLoader[Any]:
        return self._loader("test")

    def state_dict(self) -> dict[str, Any]:
        return {} if self.rescale is None else dict(self.rescale.state_dict())

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take the range that the checkpoint's weight was trained in, whatever the data are now."""
        if not state_dict:
            return
        saved = saved_rescale(state_dict)
        if self.rescale is not None and self.rescale.settings() == saved.settings():
            return
        self.rescale = saved
        if self.splits:
            self.splits = {}
            self.setup()

    def _prepared(self, data: Any, labels: Any) -> tuple[Samples, torch.Tensor]:
        x: Samples
        if self.persistence is None:
            x = as_served(data)
        elif self.cache is None:
            x = compute(self.persistence, data)
        else:
            x = cached(self.persistence, data, self.cache)
        return x, class_indices(labels, len(x))

    def _loader(self, name: str) -> DataLoader[Any]:
        if name not in self._given:
            raise ValueError(f"This data module has no {name} split. Pass {name}=(data, labels).")
        self.setup()
        x, labels = self.splits[name]
        ranks = 1
        rank = 0
        if self.trainer is not None:
            ranks = self.trainer.world_size
            rank = self.trainer.global_rank
            x = narrowed(x, self.trainer.strategy.root_device)
        if len(labels) < ranks:
            raise ValueError(f"The {name} split has fewer samples than the {ranks} processes.")
        return loader(x, labels, self.batch_size, ranks, rank, shuffle=name == "train")
