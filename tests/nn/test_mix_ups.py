"""Diagrams from the wrong map, with too few degrees, or a state dict from another network."""

import copy
import pickle

import pytest
import safetensors.torch
import torch
from sklearn.svm import SVC
from torch.nn import Sequential
from torch.testing import assert_close

from persunravel import Diagrams, functional, nn
from persunravel.explain import bar_shares
from persunravel.persistence import AlphaPersistence, CubicalPersistence, RipsPersistence

# These bars lie in the default range, so that only their map tells them from rescaled ones.
RAW = Diagrams.from_arrays([[[(0, d)], [(d / 2, d)]] for d in (0.2, 0.3, 1.0, 1.1)])
RESCALE = nn.Rescale.fit(RAW)
SCALED = RESCALE(RAW)
OTHERS = {
    "raw": RAW,
    "other windows": nn.Rescale.fit(RAW[:2])(RAW[:2])[[0, 1, 0, 1]],
    "other margin": nn.Rescale.fit(RAW, margin=0.1)(RAW),
    "arctan": nn.Rescale.arctan()(RAW),
}


def dual(x=SCALED):
    svm = SVC(kernel="precomputed").fit(nn.HilbertGram()(x).double(), [0, 0, 1, 1])
    return nn.HilbertDual.from_svm(svm, x)


def trained_linear():
    linear = nn.HilbertLinear(pixel_columns=4, degrees=2)
    linear(SCALED).sum().backward()
    return linear


def reloaded_dual():
    empty = nn.HilbertDual()
    empty.load_state_dict(dual().state_dict())
    return empty


HEADS = {
    "dual": dual,
    "picture": lambda: dual().to_linear(pixel_columns=4),
    "trained": trained_linear,
    "state dict": reloaded_dual,
    "pickle": lambda: pickle.loads(pickle.dumps(trained_linear())),
}


@pytest.mark.parametrize("make", HEADS.values(), ids=HEADS)
def test_a_head_refuses_other_maps(make):
    head = make()
    for x in OTHERS.values():
        with pytest.raises(ValueError, match="model's own Rescale"):
            head(x)
    assert_close(head(nn.Rescale.from_rescaling(head.rescaling)(RAW)), head(SCALED.to_padded()))
    head.rescaling = None
    assert head(RAW).shape == (4,)


def test_a_head_that_was_fitted_on_raw_diagrams_refuses_rescaled_ones():
    with pytest.raises(ValueError, match="without rescaling"):
        dual(RAW)(SCALED)


def test_evaluating_does_not_bind_a_head():
    linear = nn.HilbertLinear(pixel_columns=4, degrees=2)
    with torch.no_grad():
        linear(SCALED)
    linear.eval()(SCALED)
    assert linear.rescaling is None


@pytest.mark.parametrize("other", OTHERS.values(), ids=OTHERS)
@pytest.mark.parametrize(
    "meet",
    [
        nn.HilbertGram(),
        nn.HilbertKernel(),
        nn.HilbertLoss(),
        nn.MMDLoss(),
        lambda x, y: functional.hilbert_gram_product(x, y, torch.ones(4)),
        lambda x, y: Diagrams.cat([x, y]),
    ],
)
def test_two_sides_need_one_map(meet, other):
    for sides in ((SCALED, other), (other, SCALED)):
        with pytest.raises(ValueError, match="same Rescale"):
            meet(*sides)


def test_no_bars_are_the_same_under_every_map():
    nothing = Diagrams.from_arrays([[[]]])
    assert_close(nn.HilbertLoss()(SCALED, nothing), nn.HilbertLoss()(SCALED, RESCALE(nothing)))


def test_the_map_survives_every_operation(tmp_path):
    SCALED.save(tmp_path / "x.npz")
    derived = [
        SCALED[1:],
        SCALED.merge(2),
        SCALED.select(degree=1),
        SCALED.to(torch.float64).detach(),
        SCALED.replace(weights=torch.ones(8)),
        Diagrams.cat([SCALED, SCALED]),
        Diagrams.join_channels(SCALED, OTHERS["other windows"]).select(channel=0),
        Diagrams.load(tmp_path / "x.npz"),
        copy.deepcopy(SCALED),
        functional.linear_combinations(SCALED, torch.ones(4)),
    ]
    for x in derived:
        assert x.rescaling == RESCALE.rescaling
        with pytest.raises(ValueError, match="already rescaled"):
            nn.Rescale.sigmoid()(x)
    with pytest.raises(ValueError, match="Join the channels of the raw diagrams"):
        Diagrams.join_channels(SCALED, RAW)


@pytest.mark.parametrize("layer", [nn.HilbertBitmap, nn.BiplaneFromIntervals])
@pytest.mark.parametrize("change", [{"range_intervals": (0, 2)}, {"pixel_columns": 5}])
def test_a_state_dict_knows_the_grid_of_its_network(layer, change):
    saved = Sequential(layer(pixel_columns=4)).state_dict()
    Sequential(layer(pixel_columns=4, max_overhead=99)).load_state_dict(saved)
    with pytest.raises(RuntimeError, match=next(iter(change))):
        Sequential(layer(**{"pixel_columns": 4} | change)).load_state_dict(saved)


def test_a_state_dict_holds_tensors_alone():
    def network(rescale, head):
        bitmap = nn.HilbertBitmap(pixel_columns=4)
        affine = nn.StripAffineFunctional(torch.rand(14, 6), 0.0, torch.rand(1).item())
        linear = nn.HilbertLinear(pixel_columns=4, degrees=2, weight=torch.rand(14, 6))
        heads = [head, linear, Sequential(bitmap, affine), nn.Unravel()]
        return torch.nn.ModuleList([rescale, *heads])

    model, loaded = network(RESCALE, dual()), network(nn.Rescale(), nn.HilbertDual())
    state = {name: value.cpu() for name, value in model.state_dict().items()}
    loaded.load_state_dict(safetensors.torch.load(safetensors.torch.save(state)))
    for ours, theirs in zip(loaded[1:], model[1:], strict=True):
        assert torch.equal(ours(loaded[0](RAW)), theirs(SCALED))
    assert loaded[1].predict(SCALED).tolist() == [0, 0, 1, 1]


def test_damaged_offsets_in_a_state_dict_are_refused():
    state = dual().state_dict()
    state["offsets"] = state["offsets"] * 1000
    with pytest.raises(ValueError, match="add up"):
        nn.HilbertDual().load_state_dict(state)


@pytest.mark.parametrize("layer", [AlphaPersistence, CubicalPersistence, RipsPersistence])
def test_uncomputed_degrees_do_not_count_as_empty(layer, tmp_path):
    data, rescale = torch.rand(4, 6, 2), nn.Rescale.arctan()
    whole = rescale(layer(max_degree=1)(data))
    rescale(layer(max_degree=0)(data)).save(tmp_path / "x.npz")
    part = pickle.loads(pickle.dumps(Diagrams.load(tmp_path / "x.npz")))[:]
    calls = [
        nn.HilbertLinear(pixel_columns=4, degrees=2),
        nn.HilbertBitmap(pixel_columns=4, degrees=2),
        nn.HilbertDual(whole, torch.zeros(4)),
        lambda x: nn.HilbertLoss()(whole, x),
        lambda x: nn.HilbertGram()(x, whole),
        lambda x: Diagrams.cat([whole, x]),
    ]
    for call in calls:
        call(whole)
        with pytest.raises(ValueError, match="Compute them with max_degree=1"):
            call(part)


def test_degrees_that_the_data_cannot_have_count_as_empty():
    x = nn.Rescale.arctan()(AlphaPersistence(max_degree=1)(torch.rand(2, 6, 2)))
    assert nn.HilbertLinear(pixel_columns=4, degrees=3)(x).tolist() == [0, 0]


@pytest.mark.parametrize(
    "layer",
    [nn.HilbertBitmap(pixel_columns=4), nn.BiplaneFromIntervals(pixel_columns=4), nn.Unravel()],
)
def test_a_layer_in_front_of_a_head_can_hold_its_map(layer):
    bound = copy.deepcopy(layer)
    bound.rescaling = RESCALE.rescaling
    assert torch.equal(bound(SCALED), layer(SCALED))
    with pytest.raises(ValueError, match="model's own Rescale"):
        bound(RAW)


def test_a_state_dict_knows_the_axes_of_unravel():
    with pytest.raises(RuntimeError, match="neg_y"):
        nn.Unravel().load_state_dict(nn.Unravel(neg_y=True).state_dict())


def test_a_sum_of_diagrams_knows_of_their_uncomputed_degrees():
    x = CubicalPersistence(max_degree=0)(torch.rand(2, 3, 3))
    assert functional.linear_combinations(x, torch.ones(2)).truncated


def test_padded_tensors_stay_free_of_a_map_when_the_library_packs_them():
    head, merge = dual(), nn.Merge(2)
    assert_close(head(merge(SCALED.to_padded())), head(SCALED.merge(2)))
    assert_close(head(RESCALE(merge(RAW.to_padded()))), head(SCALED.merge(2)))
    assert_close(bar_shares(head, SCALED.to_padded()).decisions(), head(SCALED))


def test_padded_tensors_neither_claim_a_map_nor_hide_a_mismatch():
    total = functional.linear_combinations(SCALED.to_padded(), torch.ones(4))
    assert_close(nn.HilbertGram()(total, SCALED)[0], nn.HilbertGram()(SCALED).sum(0).double())
    assert Diagrams.cat([total, SCALED.to(total.dtype)]).rescaling == RESCALE.rescaling
    with pytest.raises(ValueError, match="same Rescale"):
        Diagrams.cat([total, SCALED, RAW])


def channels_up_to(*max_degrees):
    images = torch.rand(6, 8, 8, generator=torch.Generator().manual_seed(0))
    return Diagrams.join_channels(*(CubicalPersistence(max_degree=d)(images) for d in max_degrees))


def test_one_channel_with_a_lower_max_degree_is_caught(tmp_path):
    train, short = channels_up_to(1, 1), channels_up_to(1, 0)
    fitted, loaded = nn.Rescale.fit(train), nn.Rescale()
    loaded.load_state_dict(fitted.state_dict())
    short.save(tmp_path / "short.npz")
    refusals = (
        fitted,
        loaded,
        lambda x: nn.HilbertGram()(train, x),
        lambda x: functional.wasserstein_distance(x[:1], train),
        lambda x: Diagrams.cat([train, x]),
    )
    for x in (short, short[1:4], copy.deepcopy(short), Diagrams.load(tmp_path / "short.npz")):
        for refuse in refusals:
            with pytest.raises(ValueError, match=r"Channel 1 .* max_degree=0.* up to 1"):
                refuse(x)
    with pytest.raises(ValueError, match="Channel 0 "):
        fitted(short.select(channel=[1, 0]))
    with pytest.raises(ValueError, match="Channel 2 "):
        nn.Rescale.fit(channels_up_to(1, 1, 1))(Diagrams.join_channels(channels_up_to(1), short))


def test_channels_may_differ_in_max_degree_if_they_always_do():
    x = channels_up_to(1, 0)
    scaled = nn.Rescale.fit(x[:3])(Diagrams.cat([x[3:], x[:3]]))
    unmarked = Diagrams(x.bars, x.sizes)
    assert nn.HilbertGram()(scaled, scaled[:2]).shape == (6, 2)
    assert torch.equal(nn.HilbertGram()(x, unmarked), nn.HilbertGram()(x, x[:]))


def test_set_params_never_drops_what_was_fitted():
    with pytest.raises(TypeError, match="Construct a new one"):
        nn.HilbertLinear(pixel_columns=4, degrees=1, outputs=3).set_params(padding=1)
