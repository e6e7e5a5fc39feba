"""How near default training comes to the optimum, on the demo's diagrams: python -m benchmarks.optimum

The optimum is found without the library's solvers: SuperLU inverts the penalty's matrix, and
scikit-learn's Newton method fits the 20 coordinates that are left.
"""

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
import torch
from sklearn.linear_model import LogisticRegression

from benchmarks.timing import heading, row
from persunravel.datasets import sphere_torus
from persunravel.nn import HilbertBitmap, Rescale
from persunravel.persistence import AlphaPersistence, subsample
from persunravel.training import StripLogisticRegression

GRID = {"pixel_columns": 200, "padding": 4, "degrees": 3}


def optimum(bitmaps: np.ndarray, y: np.ndarray, model: StripLogisticRegression) -> float:
    area, index = model.linear.pixel_area, np.arange(bitmaps[0].size).reshape(bitmaps.shape[1:])
    identity = scipy.sparse.eye_array(index.size, format="csr")
    penalty = model.energy * area * identity
    for one, other in ((index[:, 1:], index[:, :-1]), (index[1:, 1:], index[:-1, :-1])):
        differences = identity[one.ravel()] - identity[other.ravel()]
        penalty += model.variational * (differences.T @ differences)
    centred = area * (bitmaps - bitmaps.mean(0)).reshape(len(y), -1)
    values, vectors = np.linalg.eigh(centred @ scipy.sparse.linalg.spsolve(penalty, centred.T))
    features = vectors * values.clip(0) ** 0.5
    fit = LogisticRegression(C=0.5 / len(y), solver="newton-cholesky", tol=1e-12).fit(features, y)
    losses = np.logaddexp(0, (1 - 2 * y) * fit.decision_function(features))
    return losses.mean() + (fit.coef_**2).sum()


def main() -> None:
    clouds, y = sphere_torus(10)
    subsamples = subsample(clouds, count=25, size=30, seed=0)
    x = Rescale.arctan()(AlphaPersistence(max_degree=2)(subsamples).merge(25))
    bitmaps = HilbertBitmap(**GRID)(x.to(torch.float64)).numpy()
    given = StripLogisticRegression(**GRID, energy=1, variational=0.01)
    chosen = StripLogisticRegression(**GRID).choose_penalties(x, y)
    heading(
        "Logistic training", "energy", "variational", "Epochs", "Objective", "Above the optimum"
    )
    for model in (given, chosen):
        reached = model.fit(x, y).objective(x, y).item()
        excess = reached / optimum(bitmaps, y.numpy(), model) - 1
        penalties = (f"{value:.2g}" for value in (model.energy, model.variational))
        row(*penalties, model.trainer.current_epoch, f"{reached:.4g}", f"{excess:.1e}")


if __name__ == "__main__":
    main()
