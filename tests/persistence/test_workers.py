import threading
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tqdm import tqdm

from persunravel.persistence import _workers
from persunravel.persistence._workers import Cost, map_chunks


@given(st.lists(st.floats(0, 0.1), min_size=1))
def test_chunks_cover_the_items_in_order(seconds):
    items = list(range(len(seconds)))
    chunks = map_chunks(list, items, Cost(np.array(seconds)), None)
    assert all(chunks)
    assert [item for chunk in chunks for item in chunk] == items


def test_items_that_fill_the_memory_take_turns():
    cost = Cost(np.ones(50), 0.6 * _workers.HOST_MEMORY)
    assert len(set(map_chunks(lambda _: threading.get_ident(), range(50), cost, None))) == 1


def test_an_error_in_a_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        map_chunks(lambda chunk: 1 / (chunk[0] - 3), range(9), Cost(np.ones(9)), None)


@pytest.mark.parametrize("label", ["Counting", None])
def test_progress_is_shown_in_a_terminal_if_asked_for(label, monkeypatch, capsys):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setattr(_workers, "tqdm", lambda **bar: partial(tqdm, **bar)(delay=0))
    map_chunks(len, range(4), Cost(np.ones(4)), label)
    assert ("4/4" in capsys.readouterr().err) == bool(label)
