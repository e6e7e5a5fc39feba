"""The Gaussian process beside the SVM, on noisy spheres and tori: 20 clouds train and 60 test."""

import numpy as np
from scipy.special import expit
from sklearn.metrics import log_loss

from benchmarks.accuracy.protocol import Clock, Run
from persunravel.datasets import sphere_torus
from persunravel.estimators import HilbertGPClassifier, HilbertLogisticRegression, HilbertSVC
from persunravel.nn import Rescale
from persunravel.persistence import AlphaPersistence, subsample

EXACT = {"kernel": "linear", "pixel_columns": None, "rescale": Rescale.arctan()}


def gaussian_process(run: Run) -> None:
    """An SVM's probability is the logistic function of its decision value."""
    sets = []
    for seed in range(5):
        clouds, y = sphere_torus(seed=seed)
        x = AlphaPersistence(max_degree=2)(subsample(clouds, count=25, size=30, seed=seed))
        sets.append((x.merge(25), y))
    models = {
        "HilbertSVC()": HilbertSVC(),
        "HilbertGPClassifier()": HilbertGPClassifier(),
        "HilbertSVC(whiten=1)": HilbertSVC(whiten=1),
        "HilbertGPClassifier(whiten=1)": HilbertGPClassifier(whiten=1),
        "HilbertSVC, exact linear kernel, arctan": HilbertSVC(**EXACT),
        "HilbertGPClassifier, the same kernel": HilbertGPClassifier(**EXACT),
        "HilbertLogisticRegression()": HilbertLogisticRegression(),
    }
    for name, model in models.items():
        clock, scores, losses = Clock(), [], []
        for x, y in sets:
            scores.append(model.fit(x[:20], y[:20]).score(x[20:], y[20:]))
            losses.append(log_loss(y[20:], expit(model.decision_function(x[20:]))))
        clock.report(name, scores, f"test cross-entropy {np.mean(losses):.3f}")
