"""The energies of molecules, from the positions of their atoms to a regression and a p-value.

python examples/molecules.py qm7.npz

The file holds QM7 (Blum and Reymond 2009; Rupp et al. 2012): the `positions` in Å and the `elements`
of all atoms, each molecule's number of atoms in `sizes`, and the `energies` in kcal/mol.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.metrics import PredictionErrorDisplay, mean_absolute_error
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from persunravel.estimators import HilbertKernelRidge
from persunravel.persistence import AlphaPersistence
from persunravel.stats import two_sample_test

COVALENT_RADII = {"H": 0.31, "C": 0.76, "N": 0.71, "O": 0.66, "S": 1.05}


def read_molecules(path: Path) -> tuple[list[tuple[np.ndarray, np.ndarray]], np.ndarray]:
    """Each molecule as (positions, squared radii), and the energies."""
    with np.load(path) as file:
        cuts = np.cumsum(file["sizes"])[:-1]
        radii = np.array([COVALENT_RADII[element] for element in file["elements"]])
        molecules = zip(np.split(file["positions"], cuts), np.split(radii**2, cuts), strict=True)
        return list(molecules), file["energies"]


def main(
    path: Path, training: int = 1000, figure: Path = Path("figures/molecules.png")
) -> dict[str, float]:
    """Return the test error of each kind of diagram, and the p-value."""
    molecules, energies = read_molecules(path)
    results = {}
    canvas, axes = plt.subplots(1, 2, figsize=(11, 4.5), sharey=True, layout="constrained")

    # With weights, each atom is a ball of its element's size, so the diagram tells elements apart.
    kinds = {"alpha": [positions for positions, _ in molecules], "weighted alpha": molecules}
    for (name, samples), ax in zip(kinds.items(), axes, strict=True):
        train, test, y_train, y_test = train_test_split(
            samples, energies, train_size=training, random_state=0
        )
        model = make_pipeline(AlphaPersistence(max_degree=2), HilbertKernelRidge())
        predicted = model.fit(train, y_train).predict(test)
        results[name] = mean_absolute_error(y_test, predicted)
        PredictionErrorDisplay.from_predictions(y_test, predicted, ax=ax, random_state=0)
        ax.set_title(f"{name}: mean absolute error {results[name]:.1f} kcal/mol")
        print(f"{ax.get_title()}, with {model[-1].best_params_}")

    # Do the positions alone, without the elements, differ between molecules with and without oxygen?
    diagrams = AlphaPersistence(max_degree=2)(kinds["alpha"])
    has_oxygen = np.array([COVALENT_RADII["O"] ** 2 in weights for _, weights in molecules])
    test = two_sample_test(diagrams[has_oxygen][:30], diagrams[~has_oxygen][:30])
    results["p-value"] = test.pvalue
    print(f"30 molecules with oxygen against 30 without: p = {test.pvalue:.4f}")

    figure.parent.mkdir(parents=True, exist_ok=True)
    canvas.savefig(figure)
    plt.close(canvas)
    return results


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
