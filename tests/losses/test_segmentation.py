import copy
import pickle
from functools import partial

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter
from torch.nn.functional import binary_cross_entropy, one_hot
from torch.testing import assert_close

from persunravel import nn
from persunravel.losses import BettiMatchingLoss, DiagramLoss
from tests.fake_device import fake_device

LOSSES = {
    "betti": BettiMatchingLoss,
    "hilbert": partial(DiagramLoss, nn.HilbertLoss()),
    "wasserstein": partial(DiagramLoss, nn.WassersteinLoss()),
}


@pytest.fixture(params=LOSSES)
def make(request):
    return LOSSES[request.param]


def shape_at(start, degree, ndim):
    """A voxel, a ring or a shell, in a batch of one image of 5 × 11 or volume of 5 × 5 × 11."""
    image = torch.zeros([5] * (ndim - 1) + [11])
    flat = [2] * (ndim - 1 - degree)
    image[(*flat, *[slice(1, 4)] * degree, slice(start, start + 3))] = 1
    image[(*[2] * (ndim - 1), start + 1)] = degree == 0
    return image[None, None]


def softmax_and_labels(*space):
    return torch.randn(2, 3, *space).softmax(1), torch.randint(3, (2, *space))


@pytest.mark.parametrize("cells", ["top", "vertices"])
@pytest.mark.parametrize(("ndim", "degree"), [(2, 0), (2, 1), (3, 0), (3, 1), (3, 2)])
def test_betti_matching_by_hand(ndim, degree, cells):
    left, right = shape_at(1, degree, ndim), shape_at(7, degree, ndim)
    weights = np.eye(ndim)[degree] * left.numel()
    loss = BettiMatchingLoss(ndim=ndim, cells=cells, degree_weights=weights)
    assert loss(left, left) == 0
    assert loss(0.7 * left + 0.1, left) == pytest.approx(0.2**2 + (0.1**2 if degree else 0))
    assert loss(0.8 * right, left) == pytest.approx(0.8**2 / 2 + 1 / 2)
    assert loss(0.9 * left + right, left) == pytest.approx(0.1**2 + 1 / 2)
    assert loss(0 * left, left) == loss(left, 0 * left) == pytest.approx(1 / 2)


def test_betti_matching_closes_a_gap_at_its_weakest_pixel():
    ring = shape_at(1, 1, 2)
    probabilities = ring.clone()
    probabilities[0, 0, 1, 2] = 0.3
    probabilities.requires_grad_()
    BettiMatchingLoss()(probabilities, ring).backward()
    assert probabilities.grad.nonzero().tolist() == [[0, 0, 1, 2]]
    assert probabilities.grad.min() == pytest.approx(-2 * 0.7 / ring.numel())


@pytest.mark.parametrize("noise", [0, 0.02])
@pytest.mark.parametrize("with_true", [False, True])
@pytest.mark.parametrize(("ndim", "degree"), [(2, 0), (2, 1), (3, 1), (3, 2)])
def test_a_false_feature_of_any_confidence_is_pushed_down(make, ndim, degree, with_true, noise):
    target, false = with_true * shape_at(1, degree, ndim), shape_at(7, degree, ndim)
    # Without places, a false feature that outshines the true one takes its part.
    true = 0.9 if make is BettiMatchingLoss else 1
    background = noise * torch.rand(false.shape)
    losses = []
    for confidence in (0.1, 0.5, 0.8, 0.99, 1 if true < 1 or not with_true else 0.999):
        confidence = torch.tensor(float(confidence), requires_grad=True)
        probabilities = torch.where(false > 0, confidence, background.maximum(true * target))
        losses.append(make(ndim=ndim)(probabilities, target))
        (slope,) = torch.autograd.grad(losses[-1] * false.numel(), confidence)
        assert slope > 0.49 * (confidence - noise)  # Wasserstein's is half the bar's length.
    assert losses == sorted(losses)


def test_a_weight_carries_over_to_other_patch_sizes(make):
    fields = gaussian_filter(np.random.default_rng(0).normal(size=(2, 256, 256)), (0, 2.5, 2.5))
    truth, error = torch.tensor(fields / fields.std(), dtype=torch.float32)
    ratios = []
    for side in (32, 256):
        target, logits = (
            x.unfold(0, side, side).unfold(1, side, side).reshape(-1, 1, side, side)
            for x in (truth > 0.3, 4 * (truth - 0.3) + 2 * error)
        )
        probabilities = logits.requires_grad_().sigmoid()
        losses = make()(probabilities, target), binary_cross_entropy(probabilities, target.float())
        ours, plain = (torch.autograd.grad(x, logits, retain_graph=True)[0] for x in losses)
        ratios.append(ours.norm() / plain.norm())
    assert 0.5 < ratios[0] / ratios[1] < 2


@pytest.mark.parametrize("space", [(5, 6), (4, 5, 4)])
def test_gradcheck(make, space):
    probabilities, labels = softmax_and_labels(*space)
    loss = partial(make(ndim=len(space)), target=labels)
    assert torch.autograd.gradcheck(loss, probabilities.double().requires_grad_(), fast_mode=True)


def test_every_form_of_target_gives_the_same(make):
    probabilities, labels = softmax_and_labels(6, 7)
    masks = one_hot(labels).movedim(-1, 1)
    expected = make()(probabilities, masks)
    for target in (labels, labels[:, None].float(), masks.bool(), masks.byte(), masks.numpy()):
        assert make()(probabilities, target) == expected
    for target in (labels, masks.movedim(1, -1)):
        assert make(channel_axis=-1)(probabilities.movedim(1, -1), target) == expected
    assert make()(probabilities[:, :1], masks[:, 0]) == make()(probabilities[:, :1], masks[:, :1])
    halved = make()(probabilities.bfloat16(), labels)
    assert halved == make()(probabilities.bfloat16().float(), labels)
    assert halved.dtype == torch.float32


def test_classes_degrees_and_reductions(make):
    x, labels = softmax_and_labels(6, 7)
    each = partial(make, reduction="none")
    values = each()(x, labels)
    assert_close(values[1, 2], make()(x[1:, 2:], labels[1:] == 2))
    assert_close(make()(x, labels), values.mean())
    assert_close(make(reduction="sum")(x, labels), values.sum())
    weighted = each(include_background=False, class_weights=torch.tensor([2, 0.5]))(x, labels)
    assert_close(weighted, values[:, 1:] * torch.tensor([2, 0.5]))
    assert_close(each(include_background=False)(x[:, :1], labels == 0), values[:, :1])
    components, loops = (each(degree_weights=w)(x, labels) for w in ([1, 0], [0, 1]))
    assert loops.any()
    assert_close(components + loops, values)
    assert each()(x[:0], labels[:0]).shape == (0, 3)


def test_ignored_pixels_count_for_nothing(make):
    x, labels = softmax_and_labels(6, 9)
    expected = make()(x[..., :6], labels[..., :6]) * 6 / 9
    labels[..., 6:] = 255
    x[..., 8] = torch.nan
    loss = make()(x.requires_grad_(), labels, ignore=labels == 255)
    loss.backward()
    assert_close(loss, expected)
    assert x.grad[..., :6].any()
    assert not x.grad[..., 6:].any()


@pytest.mark.parametrize("space", [(9, 7), (5, 3, 6)])
def test_tiles_are_compared_one_by_one(space):
    x, labels = softmax_and_labels(*space)
    make = partial(DiagramLoss, nn.HilbertLoss(), ndim=len(space))
    tiles = [(x, labels)]
    for axis in range(-len(space), 0):
        tiles = [t for a, b in tiles for t in zip(a.split(4, axis), b.split(4, axis), strict=True)]
    whole = make(tile=None, channel_axis=1)
    expected = sum(whole(a, b) * b[0].numel() for a, b in tiles) / labels[0].numel()
    assert_close(make(tile=4)(x, labels), expected)


def test_any_distance_will_do():
    x, labels = softmax_and_labels(6, 7)
    distance = nn.HilbertLoss(range_intervals=(0, 1), reduction="sum")
    expected = DiagramLoss(distance)(x, labels)
    assert distance.reduction == "sum"
    assert_close(DiagramLoss(lambda a, b: distance(a, b))(x, labels), expected)
    assert_close(DiagramLoss(nn.MMDLoss(range_intervals=(0, 1)))(x, labels), expected)
    assert_close(DiagramLoss(nn.HilbertLoss(range_intervals=(-5, -3)))(x, labels), 4 * expected)
    with pytest.raises(ValueError, match="one value for each of the 12 pairs"):
        DiagramLoss(nn.HilbertGram())(x, labels)
    with pytest.raises(TypeError, match=r"HilbertLoss\(\)"):
        DiagramLoss(nn.HilbertLoss)


def test_the_advice_in_errors_works(make):
    x, labels = softmax_and_labels(6, 7)
    one, mask, loss = x[:, :1], labels == 0, make()
    with pytest.raises(ValueError, match=r"Sample 0: probabilities holds -.*sigmoid"):
        loss(one.logit(), mask)
    assert_close(loss(one.logit().sigmoid(), mask), loss(one, mask))
    with pytest.raises(ValueError, match=r"target holds 255.*target > 0"):
        loss(one, 255 * mask)
    assert loss(one, 255 * mask > 0) == loss(one, mask)
    with pytest.raises(ValueError, match=r"probabilities\[:, None\]"):
        loss(one[:, 0], mask)
    assert loss(one[:, 0][:, None], mask) == loss(one, mask)
    with pytest.raises(ValueError, match=r"channel_axis=-1"):
        loss(x.movedim(1, -1), labels)
    with pytest.raises(ValueError, match=r"ignore=\(target == -100\)"):
        loss(x, labels.masked_fill(mask, -100))
    assert loss(x, labels.masked_fill(mask, -100), ignore=mask) == loss(x, labels, ignore=mask)


def test_bad_input_and_settings(make):
    x, labels = softmax_and_labels(6, 7)
    with pytest.raises(ValueError, match=r"target must have.*\(2, 7, 6\)"):
        make()(x, labels.mT)
    with pytest.raises(ValueError, match="each of the 2 classes"):
        make(include_background=False, class_weights=[1, 1, 1])(x, labels)
    x[1, 2, 3, 4] = torch.nan
    with pytest.raises(ValueError, match="Sample 1: probabilities holds nan"):
        make()(x, labels)
    for name, value in [("ndim", 4), ("degree_weights", [1]), ("class_weights", [-1])]:
        with pytest.raises(ValueError, match=name):
            make(**{name: value})


def test_copies_and_threads_agree(make, two_threads):
    x, labels = softmax_and_labels(40, 50)
    loss = make(degree_weights=[1, 2], reduction="none")
    assert "degree_weights=[1.0, 2.0]" in repr(loss)
    alone = torch.cat([loss(x[i : i + 1], labels[i : i + 1]) for i in range(2)])
    for clone in (copy.deepcopy(loss), pickle.loads(pickle.dumps(loss))):
        assert_close(clone(x, labels), alone)


def test_on_a_device_without_float64(make):
    x, labels = softmax_and_labels(6, 7)
    loss, target = make(class_weights=[1, 2, 3]), labels.double().numpy()
    (expected,) = torch.autograd.grad(loss(x.requires_grad_(), target), x)
    with fake_device(float64=False) as gpu:
        there = x.detach().to(gpu.device).requires_grad_()
        loss(there, target).backward()
        assert_close(there.grad.cpu(), expected)
