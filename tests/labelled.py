"""Small labelled sets of diagrams, and the strip objectives solved without the library's solvers."""

import numpy as np
import scipy.optimize
import scipy.special
import torch

from persunravel import Diagrams


def rings(samples=40, classes=2, *, seed=0, spread=0.03, channels=None, unit=1.0):
    """Short bars in H0 and H1, and one long H1 bar whose death tells the class. All lie in [0, 1.5]."""
    random, labels = np.random.default_rng(seed), np.arange(samples) % classes

    def short():
        births = random.uniform(0, 0.4, random.integers(1, 5))
        return np.stack([births, births + random.uniform(0.005, 0.03, len(births))], 1)

    def diagram(label):
        death = np.clip(0.6 + 0.7 * label / (classes - 1) + spread * random.normal(), 0.35, 1.5)
        return [
            np.vstack([short(), [[0, np.inf]]]) * unit,
            np.vstack([short(), [[0.3, death]]]) * unit,
        ]

    if channels is None:
        nested = [diagram(label) for label in labels]
    else:
        nested = [
            [diagram(label * (c == channels - 1)) for c in range(channels)] for label in labels
        ]
    return Diagrams.from_arrays(nested, channels=channels), torch.from_numpy(labels)


def whitened(bitmaps, area, energy, variational):
    """Features z such that the strip's penalty is a plain ‖v‖², from its dense matrix."""
    index = np.arange(bitmaps[0].numel()).reshape(bitmaps.shape[1:])
    matrix = energy * area * np.eye(index.size)
    for one, other in (
        (index[..., 1:], index[..., :-1]),
        (index[..., 1:, 1:], index[..., :-1, :-1]),
    ):
        differences = np.eye(index.size)[one.ravel()] - np.eye(index.size)[other.ravel()]
        matrix += variational * differences.T @ differences
    return np.linalg.solve(
        np.linalg.cholesky(matrix), area * bitmaps.flatten(1).double().numpy().T
    ).T


def logistic_optimum(features, labels):
    """The least mean cross-entropy + ‖v‖², by SciPy's BFGS in the span of the features."""
    left, lengths, _ = np.linalg.svd(features - features.mean(0), full_matrices=False)
    design = np.c_[left * lengths / np.sqrt(1 + lengths**2), np.ones(len(labels))]
    ridge = np.r_[1 / (1 + lengths**2), 0][:, None]
    truth = np.eye(int(labels.max()) + 1)[labels]
    free = 1 if truth.shape[1] == 2 else truth.shape[1]

    def objective(flat):
        v = flat.reshape(-1, free)
        logs = scipy.special.log_softmax(np.pad(design @ v, ((0, 0), (int(free == 1), 0))), 1)
        slopes = design.T @ (np.exp(logs) - truth)[:, -free:] / len(labels) + 2 * ridge * v
        return -(logs * truth).sum(1).mean() + (ridge * v**2).sum(), slopes.ravel()

    return scipy.optimize.minimize(objective, np.zeros(len(ridge) * free), jac=True, tol=1e-10).fun
