"""Tell noisy spheres from tori by their persistence diagrams, and draw what was learned."""

import argparse
import gc
from pathlib import Path
from typing import Any

# The imports below make a million lasting objects. Searching them for garbage, again and again,
# would take a third of the run.
if __name__ == "__main__":
    gc.disable()

import torch
from sklearn.preprocessing import KernelCenterer
from sklearn.svm import SVC

from persunravel import datasets, functional, persistence, plot
from persunravel._runtime.devices import widest
from persunravel.nn import HilbertDual, HilbertGram, Rescale
from persunravel.training import StripLogisticRegression

CLASSES = ("sphere", "torus")


def save(ax: Any, path: Path, title: str) -> None:
    """Write the figure of some axes."""
    ax.set_title(title)
    ax.figure.savefig(path, dpi=130)


def main(
    seed: int = 0, folder: Path = Path("figures"), columns: int = 100, device: str = "cpu"
) -> dict[str, tuple[float, float]]:
    """Run the job, and return each model's test accuracy and cross-entropy."""
    folder.mkdir(parents=True, exist_ok=True)
    clouds, labels = datasets.sphere_torus(40, seed=seed)
    for name, cloud in zip(CLASSES, clouds, strict=False):
        surface, noise = cloud.chunk(2)
        ax = plot.cloud(surface, ax=plot.cloud(noise, color="0.75"), color="C3")
        save(ax, folder / f"{name}.png", f"A {name} (red) in noise; the models see no colours")

    print("[1/4] Alpha persistence of 25 subsamples of each of 80 clouds", flush=True)
    subsamples = persistence.subsample(clouds, count=25, size=30, seed=seed)
    diagrams = persistence.AlphaPersistence(max_degree=2)(subsamples).merge(25).to(device)
    labels = labels.to(device)
    rescale = Rescale.fit(diagrams[:20])
    train, y_train = rescale(diagrams[:20]), labels[:20]
    test, y_test = rescale(diagrams[20:]), labels[20:]
    scores = {}

    def report(name: str, model: torch.nn.Module) -> None:
        logits = model(test).detach()
        accuracy = ((logits > 0) == y_test).float().mean().item()
        entropy = functional.logistic_loss(logits, y_test).mean().item()
        print(f"      {name:<20} test accuracy {accuracy:6.1%}, cross-entropy {entropy:.4f}")
        scores[name] = accuracy, entropy

    print("[2/4] Gram matrix and SVM (the first run compiles the kernels)", flush=True)
    gram = HilbertGram()(train.to(widest(train.device))).cpu().double()
    gram = KernelCenterer().fit_transform(gram.numpy())
    scale = 1 / gram.diagonal().mean()
    svm = SVC(kernel="precomputed").fit(scale * gram, y_train.cpu())
    dual = HilbertDual.from_svm(svm, train, scale=scale, centred=True)
    report("SVM", dual)

    print(f"[3/4] The SVM's normal as a bitmap of {columns} columns", flush=True)
    linear = dual.to_linear(pixel_columns=columns, padding=4)
    report("SVM as a bitmap", linear)
    save(plot.strip(linear, classes=CLASSES), folder / "svm.png", "The SVM's normal")

    print("[4/4] Logistic regression in Lightning, started from the SVM", flush=True)
    model = StripLogisticRegression.from_dual(dual, pixel_columns=columns, padding=4)
    report("Logistic regression", model.fit(train, y_train))
    title = f"Logistic weight: energy × {model.energy:.2g}, variational × {model.variational:.2g}"
    save(plot.strip(model, classes=CLASSES), folder / "logistic.png", title)

    print(f"The figures are in {folder.resolve()}.")
    return scores


def usable_device(name: str) -> str:
    """The name of a device, if torch can put a tensor there."""
    try:
        torch.zeros(1, device=name)
    except (RuntimeError, AssertionError) as error:
        raise argparse.ArgumentTypeError(f"torch cannot use {name!r} here: {error}") from None
    return name


if __name__ == "__main__":
    gc.freeze()
    gc.enable()
    parser = argparse.ArgumentParser(prog="python -m persunravel", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="for the clouds and their subsamples")
    parser.add_argument("--folder", type=Path, default=Path("figures"), help="for the figures")
    parser.add_argument("--device", type=usable_device, default="cpu", help="such as cuda or mps")
    main(**vars(parser.parse_args()))
