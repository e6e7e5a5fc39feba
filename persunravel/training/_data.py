"""The data module for `pytorch_lightning`, with its manual."""

import pytorch_lightning as pl

from persunravel.training._splits import Splits


class DiagramDataModule(Splits, pl.LightningDataModule):
    """Serves (diagrams, labels) in ragged minibatches, computing persistence once if it is asked to.

    The training samples are shuffled anew in each epoch, by a seed that is the epoch's number. Under
    DDP each sample goes to exactly one process.

    Args:
        train: (data, class indices). Without `persistence` the data are
            served as they are: diagrams, bitmaps or other arrays, a list of clouds, or a `GraphBatch`.
        val: The validation split, in the same form.
        test: The test split, in the same form.
        persistence: A module from a split's raw data to `Diagrams`. If its `forward` has an argument
            `edge_index`, a batch of graphs fills its arguments by name.
        rescale: Applied to all splits. After `persistence` the default is fitted on the training set.
        cache: A folder for the output of `persistence`, keyed by the data, by the code, settings
            and parameters of its layers, and by the libraries that compute it. Files that a layer
            of your own reads, and code that it calls in other modules, are not in the key.
        batch_size: A process's samples are cut into even minibatches of at most about this size.

    Attributes:
        splits: After `setup`, the (samples, labels) of "train", "val" and "test", where given.
        rescale: After `setup`, the map that new diagrams need. Checkpoints hold it.

    Example:
        >>> import torch
        >>> from persunravel.persistence import AlphaPersistence
        >>> clouds, labels = torch.rand(6, 20, 2), [0, 1] * 3
        >>> data = DiagramDataModule((clouds, labels), persistence=AlphaPersistence(), batch_size=4)
        >>> data.setup()
        >>> [len(diagrams) for diagrams, _ in data.train_dataloader()]
        [3, 3]
    """
