import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from persunravel import Diagrams
from persunravel.estimators import ExtremeBars
from persunravel.nn import Rescale
from tests.labelled import rings

SAME = Rescale(windows=[(0, 8)] * 2, range_intervals=(0, 8), margin=0)

# Whole numbers tie often, and their lengths are exact.
BAR = st.tuples(st.integers(0, 8), st.integers(0, 8) | st.just(np.inf)).map(sorted)
SAMPLE = st.lists(
    st.lists(st.lists(BAR, max_size=7), min_size=2, max_size=2), min_size=2, max_size=2
)


def by_sorting(bars, count):
    bars = [(a, min(b, 8), min(b, 8) - a) for a, b in bars if a < min(b, 8)]
    rankings = (sorted(bars, key=lambda bar: (-bar[key], bar[0])) for key in (2, 1))
    return [(ranked + [(0, 0, 0)] * count)[:count] for ranked in rankings]


@given(st.lists(SAMPLE, min_size=1, max_size=3), st.integers(1, 4))
def test_agrees_with_sorting(samples, count):
    x = Diagrams.from_arrays(samples, channels=2)
    expected = [[[by_sorting(bars, count) for bars in channel] for channel in s] for s in samples]
    found = ExtremeBars(count=count, rescale=SAME).fit_transform(x)
    np.testing.assert_array_equal(found, np.reshape(expected, (len(x), -1)))


def test_names_say_what_the_columns_hold():
    x = Diagrams.from_arrays([[[[(0, 1)]], [[], [(1, 6), (5, 7), (2, 3)]]]], channels=2)
    model = ExtremeBars(count=2, rescale=SAME).fit(x)
    row = dict(zip(model.get_feature_names_out(), model.transform(x)[0], strict=True))
    assert (row["c1_h1_longest0_length"], row["c1_h1_last0_birth"]) == (5, 5)
    assert (row["c1_h1_last1_death"], row["c0_h0_longest1_length"]) == (6, 0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_units_of_the_filtration_do_not_matter(dtype):
    found = [ExtremeBars().fit_transform(rings(unit=unit)[0].to(dtype)) for unit in (1, 1e4)]
    assert torch.from_numpy(found[0]).dtype == dtype
    np.testing.assert_allclose(*found, atol=1e-6)


def test_bad_input_is_named():
    x = rings(4)[0]
    with pytest.raises(ValueError, match="before merge"):
        ExtremeBars().fit_transform(x.merge(2))
    with pytest.raises(ValueError, match="count must be at least 1"):
        ExtremeBars(count=0).fit(x)
    with pytest.raises(MemoryError, match="The features"):
        ExtremeBars(count=10**12).fit_transform(x)
