"""A `ConvBiplane` network under Lightning, which learns its own filtration through persistence.

The task is to count the rings among three shapes in a noisy image. The noise makes far more loops
than the rings do, so it pays to learn a filter in front of persistence.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import pytorch_lightning as pl
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from persunravel import plot
from persunravel.nn import BiplaneFromIntervals, ConvBiplane, MaxPoolBiplane, PlaneSelect, Rescale
from persunravel.persistence import CubicalPersistence

COLUMNS = 16


def rings_and_discs(samples: int) -> TensorDataset:
    """Noisy 32 × 32 images, and how many of their three shapes are rings."""
    labels = torch.randint(4, (samples,))
    quarters = torch.cartesian_prod(*[torch.tensor([7.5, 23.5])] * 2)
    centres = quarters[torch.rand(samples, 4).argsort()[:, :3]] + torch.randn(samples, 3, 2)
    pixels = torch.cartesian_prod(*[torch.arange(32.0)] * 2)
    distances = (pixels - centres[:, :, None]).norm(dim=-1)
    hollow = (torch.arange(3) < labels[:, None])[..., None]
    shapes = ((distances < 5.5) & ~(hollow & (distances < 3))).any(1).view(samples, 1, 32, 32)
    return TensorDataset(shapes + 0.6 * torch.randn(shapes.shape), labels)


class RingCounter(pl.LightningModule):
    """Filter, persistence, biplane, convolutions, scores."""

    def __init__(self, learn_filter: bool) -> None:
        super().__init__()
        self.filter = nn.Conv2d(1, 1, 5, padding=2).requires_grad_(learn_filter)
        nn.init.dirac_(self.filter.weight)  # At first it passes the image on as it is.
        nn.init.constant_(self.filter.bias, -0.5)
        self.persistence = CubicalPersistence(superlevel=True, progress=False)
        self.rescale = Rescale(windows=[(-1, 0)])
        self.biplane = BiplaneFromIntervals(pixel_columns=COLUMNS)
        self.head = nn.Sequential(
            ConvBiplane(2, 8, (2, 3, 3), shift=COLUMNS, padding=1),
            nn.ReLU(),
            MaxPoolBiplane(2),
            ConvBiplane(8, 16, (2, 3, 3), shift=COLUMNS // 2, padding=1),  # Pooling halved it.
            nn.ReLU(),
            MaxPoolBiplane(2),
            PlaneSelect(0),
            nn.Flatten(),
            nn.LazyLinear(4),
        )
        self(torch.rand(1, 1, 32, 32))  # The last layer learns its size.

    def filtration(self, images: Tensor) -> Tensor:
        """Values in (0, 1), so the bars of their superlevel sets lie in (−1, 0)."""
        return self.filter(images).sigmoid()[:, 0]

    def forward(self, images: Tensor) -> Tensor:
        biplanes = self.biplane(self.rescale(self.persistence(self.filtration(images))))
        return self.head(biplanes.log1p())

    def training_step(self, batch: list[Tensor]) -> Tensor:
        images, labels = batch
        return nn.functional.cross_entropy(self(images), labels)

    def test_step(self, batch: list[Tensor]) -> None:
        images, labels = batch
        self.log("accuracy", (self(images).argmax(1) == labels).float().mean())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=3e-3)  # At 1e-2 the ReLUs can die.


def main(
    samples: int = 2000, epochs: int = 8, figure: Path = Path("figures/conv_biplane.png")
) -> dict[str, tuple[RingCounter, float]]:
    """Return the model with a fixed filter and that with a learnt one, and their test accuracies."""
    torch.manual_seed(0)
    train, test = rings_and_discs(samples), rings_and_discs(samples // 2)
    results = {}
    for name in ("fixed", "learnt"):
        torch.manual_seed(1)
        model = RingCounter(learn_filter=name == "learnt")
        trainer = pl.Trainer(max_epochs=epochs, devices=1, logger=False, enable_checkpointing=False)
        trainer.fit(model, DataLoader(train, batch_size=32, shuffle=True))
        (metrics,) = trainer.test(model, DataLoader(test, batch_size=250), verbose=False)
        results[name] = model, metrics["accuracy"]

    image = test[(test.tensors[1] - 2).abs().argmin()][0][None]  # The first with two rings.
    canvas, axes = plt.subplots(2, 3, figsize=(13, 8), layout="compressed")
    for (name, (model, accuracy)), (left, middle, right) in zip(results.items(), axes, strict=True):
        caption = f"{name} filter: test accuracy {accuracy:.1%}"
        print(caption)
        with torch.no_grad():
            values = model.filtration(image)
        diagram = model.persistence(values)
        left.imshow(values[0].numpy(), cmap="gray_r", vmin=0, vmax=1)
        left.set(title=caption, xticks=[], yticks=[])
        plot.diagram(diagram, ax=middle, window=(-1, 0)).set_title("its diagram")
        hilbert = model.biplane(model.rescale(diagram))[0, 0, 0]
        plot.strip(hilbert.log1p(), ax=right, rescale=model.rescale, label="log(1 + h)")
        right.set_title("what the convolutions see")
    figure.parent.mkdir(parents=True, exist_ok=True)
    canvas.savefig(figure)
    plt.close(canvas)
    return results


if __name__ == "__main__":
    main()
