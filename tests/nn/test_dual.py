import copy
import io
import pickle

import numpy as np
import pytest
import torch
from sklearn.preprocessing import KernelCenterer
from sklearn.svm import SVC, SVR, LinearSVC, NuSVC, NuSVR, OneClassSVM
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from persunravel.nn import HilbertDual, HilbertGram, HilbertLinear, Rescale
from tests.reference import RANGE, random_diagrams

gram = HilbertGram(range_intervals=RANGE)
train, test = (random_diagrams(seed, samples=n, most=8) for seed, n in ((0, 40), (1, 300)))
TWO, FOUR = np.arange(40) % 2, np.array(list("abcd") * 10)
PRECOMPUTED = {"kernel": "precomputed"}
OVO = {**PRECOMPUTED, "decision_function_shape": "ovo"}

SVMS = {
    "binary": (SVC(**OVO), TWO),
    "class weights": (SVC(**OVO, C=0.01, class_weight={0: 3}), TWO),
    "hard margin": (SVC(**OVO, C=1e4), TWO),
    "four classes": (SVC(**OVO), FOUR),
    "nu": (NuSVC(**OVO), TWO),
    "nu, four classes": (NuSVC(**OVO, nu=0.3), FOUR),
    "regression": (SVR(**PRECOMPUTED), np.linspace(0, 3, 40)),
    "nu regression": (NuSVR(**PRECOMPUTED), np.linspace(0, 3, 40)),
    "no support vectors": (SVR(**PRECOMPUTED, epsilon=9), np.linspace(0, 3, 40)),
    "one class": (OneClassSVM(**PRECOMPUTED), None),
}


@pytest.mark.parametrize("name", SVMS)
@pytest.mark.parametrize(("scale", "centred"), [(1.0, False), (0.05, True)])
def test_reproduces_scikit_learn(name, scale, centred):
    svm, y = SVMS[name]
    matrices = [scale * gram(x, train).numpy() for x in (train, test)]
    if centred:
        centerer = KernelCenterer().fit(matrices[0])
        matrices = [centerer.transform(matrix) for matrix in matrices]
    svm.fit(matrices[0], y)
    dual = HilbertDual.from_svm(svm, train, kernel=gram, scale=scale, centred=centred)
    expected = getattr(svm, "decision_function", svm.predict)(matrices[1])
    np.testing.assert_allclose(dual(test), expected, rtol=1e-8, atol=1e-8)
    if dual.classes is None:
        np.testing.assert_allclose(dual.predict(test), expected, atol=1e-8)
    else:
        np.testing.assert_array_equal(dual.predict(test), svm.predict(matrices[1]))


def test_break_ties():
    svm = SVC(**PRECOMPUTED, break_ties=True).fit(gram(train), FOUR)
    found = HilbertDual.from_svm(svm, train, kernel=gram).predict(test)
    np.testing.assert_array_equal(found, svm.predict(gram(test, train)))
    assert (found != svm.set_params(break_ties=False).predict(gram(test, train))).any()


@pytest.mark.parametrize("name", ["binary", "four classes", "nu", "one class"])
def test_sample_weights_are_no_other_kernel(name):
    svm, y = SVMS[name]
    weights = np.random.default_rng(0).uniform(0.1, 3, 40)
    svm.fit(gram(train), y, sample_weight=weights)
    for given in (None, weights):
        dual = HilbertDual.from_svm(svm, train, kernel=gram, sample_weight=given)
        np.testing.assert_allclose(dual(test), svm.decision_function(gram(test, train)), atol=1e-8)


@pytest.mark.parametrize(
    "name", [name for name, (svm, _) in SVMS.items() if not isinstance(svm, SVR | NuSVR)]
)
def test_another_kernel_is_noticed(name):
    svm, y = SVMS[name]
    svm.fit(gram(train), y)
    others = [
        (train, {"kernel": gram, "scale": 0.5}),
        (train, {"kernel": gram, "scale": 2.0}),
        (train, {"kernel": HilbertGram(range_intervals=(-1, 4))}),
        (train, {"kernel": HilbertGram(range_intervals=RANGE, partial_info=True)}),
        (train[::-1], {"kernel": gram}),
    ]
    for diagrams, options in others:
        with pytest.raises(ValueError, match="another kernel"):
            HilbertDual.from_svm(svm, diagrams, **options)


def test_refusals():
    svm = SVC(**PRECOMPUTED)
    with pytest.raises(ValueError, match="not fitted"):
        HilbertDual.from_svm(svm, train, kernel=gram)
    with pytest.raises(ValueError, match="fitted on 40 diagrams, but got 39"):
        HilbertDual.from_svm(svm.fit(gram(train), TWO), train[1:], kernel=gram)
    with pytest.raises(ValueError, match='kernel="rbf"'):
        HilbertDual.from_svm(SVC().fit(gram(train), TWO), train, kernel=gram)
    with pytest.raises(TypeError, match="LinearSVC"):
        HilbertDual.from_svm(LinearSVC(), train, kernel=gram)
    with pytest.raises(ValueError, match="degree 2"):
        HilbertDual.from_svm(svm, train, kernel=gram)(random_diagrams(0, degrees=3))


@pytest.mark.parametrize("partial_info", [False, True])
@pytest.mark.parametrize("y", [TWO, FOUR], ids=["two", "four"])
def test_on_the_grid_the_bitmap_is_exact(partial_info, y):
    kernel = HilbertGram(range_intervals=RANGE, partial_info=partial_info)
    x = random_diagrams(0, samples=40, kind="tied", channels=2, weights="positive")
    dual = HilbertDual.from_svm(SVC(**PRECOMPUTED).fit(kernel(x), y), x, kernel=kernel)
    for z in (x, random_diagrams(1, degrees=1, channels=2)):
        torch.testing.assert_close(dual.to_linear(pixel_columns=8)(z), dual(z))


@pytest.mark.parametrize("kind", ["cloud", "smooth"], ids=["H0 born at the start", "H0 born late"])
def test_the_bitmap_keeps_the_cross_entropy(kind):
    x = random_diagrams(0, samples=100, most=30, kind=kind)
    y = torch.from_numpy(x.sizes[:, 0] > x.sizes[:, 1]).double()
    dual = HilbertDual.from_svm(SVC(**PRECOMPUTED).fit(gram(x[:40]), y[:40]), x[:40], kernel=gram)
    exact, rastered = (
        cross_entropy(f(x[40:]), y[40:]) for f in (dual, dual.to_linear(pixel_columns=200))
    )
    assert exact < 0.4
    assert abs(rastered - exact) < 0.01


def test_float32_and_padded_input():
    padded = [part.float() for part in train.to_padded()]
    svm = SVC(**PRECOMPUTED).fit(gram(padded), TWO)
    found = HilbertDual.from_svm(svm, padded, kernel=gram)(padded)
    assert found.dtype == torch.float32
    np.testing.assert_allclose(found, svm.decision_function(gram(padded)), atol=1e-4)


@pytest.mark.parametrize("rastered", [False, True])
def test_round_trips_restore_the_ranges(rastered):
    rescale, kernel = (
        Rescale.fit(train, range_intervals=(0, 9)),
        HilbertGram(range_intervals=(0, 9)),
    )
    svm = SVC(**PRECOMPUTED).fit(kernel(rescale(train)), FOUR)
    head, blank = HilbertDual.from_svm(svm, rescale(train), kernel=kernel), HilbertDual()
    if rastered:
        head = head.to_linear(pixel_columns=9)
        blank = HilbertLinear(pixel_columns=9, degrees=2, outputs=6).double()
    model, loaded = torch.nn.Sequential(rescale, head), torch.nn.Sequential(Rescale(), blank)
    torch.save(model.state_dict(), file := io.BytesIO())
    loaded.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    for twin in (loaded, pickle.loads(pickle.dumps(model)), copy.deepcopy(model).double()):
        assert torch.equal(twin(test), model(test))
        assert repr(twin) == repr(model)
