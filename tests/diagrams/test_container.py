import copy
import math
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import train_test_split
from torch.utils.data import DataLoader

from persunravel import Diagrams
from persunravel.nn import Merge, Rescale
from tests.diagrams.batches import assert_equal, batches, listed

INF = math.inf


@given(batches())
def test_arrays_and_padded_tensors_round_trip(x):
    layout = {"channels": x.channels, "degrees": x.degrees}
    bars, weights = x.to_padded(weights=True)
    assert_equal(Diagrams.from_padded(bars, weights=weights, **layout), x, generators=False)
    bars, weights = x.to_arrays(weights=True)
    back = Diagrams.from_arrays(bars, weights=weights, **layout)
    assert_equal(back if len(x) else back.to(x.dtype), x, generators=False)


@given(batches(), st.integers(0, 4))
def test_cat_undoes_slicing_and_iteration(x, cut):
    assert_equal(Diagrams.cat([x[:cut], x[cut:]]), x)
    assert_equal(Diagrams.cat([x[:0], *x]), x)


@given(batches(samples=4), st.lists(st.integers(-4, 3)))
def test_every_kind_of_index_picks_the_same_samples(x, index):
    expected = Diagrams.cat([x[:0], *(x[i] for i in index)])
    for form in (index, np.array(index, int), torch.tensor(index, dtype=int), (index, ...)):
        assert_equal(x[form], expected)
    assert_equal(x[torch.tensor([True, False, True, False])], x[::2])
    assert_equal(x[::-1][::-1], x)


@given(batches(samples=6), st.sampled_from([1, 2, 3, 6]))
def test_merge_averages_whatever_is_linear_in_the_bars(x, size):
    def functional(x):
        values = x.weights_or_ones() * x.bars.arctan().prod(1)
        if x.generators is not None:
            values = values * x.generators.sum((1, 2))
        return values.new_zeros(x.sizes.size).index_add(0, x.slots(), values).view(len(x), -1)

    torch.testing.assert_close(
        functional(x.merge(size)), functional(x).unflatten(0, (-1, size)).mean(1)
    )


@given(batches())
def test_copies_are_equal_and_keep_the_extent(x):
    finite = x.bars[x.bars.isfinite()].tolist()
    assert x.extent == (min(finite, default=INF), max(finite, default=-INF))
    for clone in (pickle.loads(pickle.dumps(x)), copy.deepcopy(x), x.detach(), x.to("cpu")):
        assert_equal(clone, x)
        assert clone.extent == x.extent


@given(batches(channels=None), batches(channels=None))
def test_cat_fills_in_degrees_weights_and_generators(x, y):
    joined = Diagrams.cat([x, y])
    assert joined.degrees == max(x.degrees, y.degrees)
    for part, whole in ((joined[: len(x)], x), (joined[len(x) :], y)):
        assert_equal(part.with_degrees(whole.degrees), whole, whole.generators is not None)
        if whole.generators is None and part.generators is not None:
            assert (part.generators == -1).all()


@given(batches(channels=3), st.randoms())
def test_select_keeps_just_the_bars_that_are_asked_for(x, random):
    mask = torch.tensor([random.random() < 0.7 for _ in range(x.bar_count)], dtype=torch.bool)
    degree, channel, places = random.randrange(x.degrees), random.randrange(3), x.places()
    kept = mask & (places.degree == degree) & (places.channel == channel)
    selected = x.select(bars=mask, degree=degree, channel=channel)
    assert selected.sizes.tolist() == x.sum_by_slot(kept)[:, channel].tolist()
    assert torch.equal(selected.bars, x.bars[kept])
    assert torch.equal(selected.weights_or_ones(), x.weights_or_ones()[kept])
    if x.generators is not None:
        assert torch.equal(selected.generators, x.generators[kept])


@given(batches(channels=3))
def test_joining_channels_undoes_selecting_them(x):
    assert_equal(Diagrams.join_channels(x.select(channel=0), x.select(channel=[1, 2])), x)


def test_lengths():
    bars = torch.tensor([[1, 3], [2, INF], [INF, INF]], requires_grad=True)
    lengths = Diagrams(bars, [[3]]).lengths()
    assert lengths.tolist() == [2, INF, 0]
    assert torch.autograd.grad(lengths[0], bars)[0].tolist() == [[-1, 1], [0, 0], [0, 0]]


@given(batches(samples=4))
def test_the_layer_merges(x):
    assert_equal(Merge(2)(x), x.merge(2))


def test_gradients_pass_through_every_operation():
    def through(bars, weights):
        x = Diagrams.from_arrays(
            [[bars[:1]], [bars[1:], bars[:2]]], weights=[[weights[:1]], [weights[1:], weights[:2]]]
        )
        bars, weights = Diagrams.cat([x, x[[1, 1]]]).merge(2).to_padded(weights=True)
        return (*bars, *weights)

    bars = torch.tensor([[0.0, 1], [0, 2], [1, 3]], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(through, (bars, torch.ones(3).to(bars).requires_grad_()))


@pytest.mark.parametrize("empty", [[], np.array([]), np.empty((0, 2)), torch.empty(0)])
def test_every_form_of_an_empty_degree(empty):
    assert listed(Diagrams.from_arrays([[empty, [(0, 1)]]])) == [[[], [(0, 1)]]]
    assert Diagrams.from_arrays([[empty], []]).sizes.tolist() == [[0], [0]]
    assert Diagrams.from_padded([empty]).sizes.tolist() == [[0]]


@pytest.mark.parametrize("far", [1.79769e308, np.finfo(np.float32).max])
def test_stand_ins_for_infinity(far):
    x = Diagrams.from_arrays([[np.array([(0, far), (-far, 2)], type(far))]])
    assert listed(x) == [[[(0, INF), (-INF, 2)]]]
    assert x.extent == (0, 2)


def test_padding_does_not_count_in_the_extent():
    assert Diagrams.from_arrays([[[(9, 9), (1, 2)]]]).extent == (1, 2)


def test_inputs_are_copied_and_left_unchanged():
    array = np.array([[1.0, 0], [3, 2]])[:, ::-1]
    array.flags.writeable = False
    tensor = torch.tensor([[0.0, 1]])
    for x in (Diagrams.from_arrays([[array]]), Diagrams(array, [[2]]), Diagrams(tensor, [[1]])):
        x.bars.add_(1)
        assert x.extent == (1, x.bars.max())
    assert array.tolist() == [[0, 1], [2, 3]]
    assert tensor.tolist() == [[0, 1]]


def test_superlevel_negates_without_wrapping_round():
    x = Diagrams.from_arrays([[np.array([[200, 0]], np.uint8)]], superlevel=True)
    assert listed(x) == [[[(-200, 0)]]]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_float_types(dtype):
    x = Diagrams.from_padded([torch.tensor([[0, 1], [2, INF]], dtype=dtype)])
    assert (x.dtype, x.extent, listed(x)) == (dtype, (0, 2), [[[(0, 1), (2, INF)]]])


def test_loaders_and_scikit_learn_take_it():
    x = Diagrams.from_arrays([[[(0, i + 1)] * i] for i in range(5)])
    assert_equal(Diagrams.cat(list(DataLoader(x, batch_size=2))), x)
    train, _, labels, _ = train_test_split(x, np.arange(5), random_state=0)
    assert_equal(train, x[labels])


def test_what_layers_use_compiles_without_a_break():
    def layer(x):
        y = x.replace(bars=2 * x.bars, weights=x.bars[:, 1]).detach()
        return y.bars.sum(1) + y.slots() + len(y) + y.lengths() * y.weights + y.places().degree

    x = Diagrams.from_arrays([[[(0, 1)], [(1, 3)]], [[], [(2, 4)]]])
    assert torch.equal(torch.compile(layer, backend="eager", fullgraph=True)(x), layer(x))


def test_a_range_survives_indexing_and_merging():
    x = Diagrams.from_arrays([[[(0, 1)]]] * 2)
    x = Rescale.fit(x, range_intervals=(0, 2))(x)
    assert Diagrams.cat([x, x[0], x[1]]).merge(2).range_intervals == (0, 2)


PAIR = Diagrams.from_arrays([[[(0, 1)]], [[], [(0, 2)]]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Diagrams.from_arrays([[], [[], [(3, 1)]]]), "Sample 1, degree 1.*superlevel=True"),
        (lambda: Diagrams.from_arrays([[[[(0, math.nan)]]]], channels=1), "channel 0.*NaN"),
        (lambda: Diagrams.from_arrays([[[[0, 1, 2]]]]), "from_giotto, .* from_cripser"),
        (lambda: Diagrams.from_arrays([np.ones((3, 2))]), "wrap one diagram"),
        (lambda: Diagrams.from_arrays([[[(0, 1)]]], weights=[[[INF]]]), "finite weight"),
        (lambda: Diagrams.from_arrays([[[(0, 1)]]], weights=[[[1, 2]]]), "one weight a bar"),
        (lambda: Diagrams.from_arrays([[[]]], channels=2), "1 channels"),
        (lambda: Diagrams.from_arrays([[]], degrees=10**9), "at most 256"),
        (lambda: Diagrams.from_padded([torch.ones(2, 1, 2), torch.ones(3, 1, 2)]), "broadcast"),
        (lambda: Diagrams.from_padded([torch.ones(2, 1, 2)], channels=3), "leading axes"),
        (lambda: Diagrams([(0, 1)], [[2]]), "add up to 2"),
        (lambda: Diagrams([(0, 1)], [1]), "samples, degrees"),
        (lambda: Diagrams([(0, 1)], [[1]], generators=[1, 2]), "generators"),
        (lambda: PAIR.with_degrees(1), "Sample 1 has bars of degree 1"),
        (lambda: PAIR.merge(3), "divide"),
        (lambda: PAIR.merge(2).to_arrays(), "weights=True"),
        (lambda: PAIR.merge(2).to_padded(), "weights=True"),
        (lambda: PAIR.replace(bars=torch.ones(3, 2)), "shape"),
        (lambda: Diagrams.cat([PAIR, Rescale.arctan()(PAIR)]), "range_intervals"),
        (lambda: PAIR.select(bars=[0, 1]), "one bool for each"),
        (lambda: PAIR.select(bars=[True]), "one bool for each"),
        (lambda: PAIR.select(degree=2), "degree must be from 0 to 1"),
        (lambda: PAIR.select(channel=[0, 1]), "channel must be from 0 to 0"),
        (lambda: PAIR.sum_by_slot(torch.ones(3)), "a row for each of the 2 bars"),
        (lambda: Diagrams.join_channels(PAIR, PAIR[:1]), "same samples"),
        (lambda: Diagrams.cat([]), "at least one"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_padding_beyond_memory_is_refused():
    sizes = np.zeros((10**6, 1), int)
    sizes[0] = 10**6
    with pytest.raises(MemoryError, match=r"8,000\.0 GB"):
        Diagrams(torch.tensor([0.0, 1]).expand(10**6, 2), sizes).to_padded()


def test_a_data_loader_takes_its_batch_in_one_step(monkeypatch):
    x = Diagrams.from_arrays([[[(0, i + 1)] * i] for i in range(5)])
    data = torch.utils.data
    ((paired, labels),) = data.DataLoader(data.StackDataset(x, range(5)), 5)
    assert torch.equal(paired.bars, x.bars)
    assert labels.tolist() == [0, 1, 2, 3, 4]
    (own,) = data.DataLoader(x, 5, collate_fn=Diagrams.cat)
    assert torch.equal(own.bars, x.bars)
    monkeypatch.delattr(Diagrams, "cat")
    (batch,) = data.DataLoader(data.Subset(x, [4, 1, 2]), 3)
    assert torch.equal(batch.bars, x[[4, 1, 2]].bars)
