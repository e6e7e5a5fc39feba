"""A small `ConvBiplane` network, with fixed settings."""

import numpy as np
import torch
from torch import nn

from benchmarks.accuracy.protocol import Split
from persunravel import Diagrams, functional
from persunravel.nn import BiplaneFromIntervals, ConvBiplane, PlaneSelect

COLUMNS, EPOCHS, BATCH = 24, 10, 64


def probabilities(x: Diagrams, y: np.ndarray, split: Split) -> np.ndarray:
    """Train on rescaled diagrams, and return the probabilities of the test samples."""
    train, test, labels = map(torch.from_numpy, (*split, y))
    images = functional.sqrt(BiplaneFromIntervals(pixel_columns=COLUMNS)(x))
    deviation, mean = torch.std_mean(images[train], 0)
    images = (images - mean) / (deviation + 0.3)
    torch.manual_seed(0)
    model = nn.Sequential(
        ConvBiplane(2, 8, (2, 3, 3), shift=COLUMNS, stride=2, padding=1),
        nn.GELU(),
        ConvBiplane(8, 16, (2, 3, 3), shift=COLUMNS // 2, stride=2, padding=1),
        nn.GELU(),
        PlaneSelect(0),
        nn.Flatten(),
        nn.Dropout(0.2),
        nn.LazyLinear(64),
        nn.GELU(),
        nn.Linear(64, int(labels[train].max()) + 1),
    )
    model(images[:1])  # The lazy layer learns its size.
    batches = [
        rows for _ in range(EPOCHS) for rows in train[torch.randperm(len(train))].split(BATCH)
    ]
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=len(batches))
    for rows in batches:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images[rows]), labels[rows]).backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        return model.eval()(images[test]).softmax(1).numpy()
