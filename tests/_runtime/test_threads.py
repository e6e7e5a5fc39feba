import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from persunravel import functional
from persunravel._runtime import openmp, threads
from tests.reference import RANGE, random_diagrams

X = random_diagrams(0, samples=60, most=60)


@pytest.fixture(params=["torch's", "pool"])
def three_threads(request, monkeypatch):
    """Three threads, of each kind."""
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    if request.param == "pool":
        monkeypatch.setattr(openmp, "is_available", lambda: False)
    elif not openmp.is_available():
        pytest.skip("torch's threads cannot be borrowed here")
    return request.param


def meet(count):
    """The names of the threads that run `count` tasks, which wait for each other."""
    barrier = threading.Barrier(count, timeout=20)

    def work(_):
        barrier.wait()
        return threading.current_thread().name

    return set(threads.run(work, range(count)))


def test_tasks_share_torchs_number_of_threads(three_threads):
    names = meet(3)
    assert len(names) == 3
    assert any(name.startswith("persunravel") for name in names) == (three_threads == "pool")


def test_tasks_may_be_kept_to_fewer_threads(three_threads):
    assert len(set(threads.run(lambda _: threading.get_ident(), range(5000), most_threads=1))) == 1


def test_a_nested_call_gets_the_threads_that_the_outer_one_leaves(three_threads):
    assert [len(names) for names in threads.run(meet, [3, 3], most_threads=1)] == [3, 3]


def work_in_a_fork():
    assert len(meet(2)) == 2
    assert torch.ones(10**6).sum() == 10**6


def test_a_forked_process_has_threads_for_tasks_and_for_torch(two_threads, monkeypatch):
    meet(2)
    with monkeypatch.context() as patch:
        patch.setattr(openmp, "is_available", lambda: False)
        meet(2)
    child = multiprocessing.get_context("fork").Process(target=work_in_a_fork)
    child.start()
    child.join(40)
    child.kill()
    assert child.exitcode == 0
    assert torch.get_num_threads() == len(meet(2)) == 2


def test_several_threads_may_call_at_once(two_threads):
    def gram(x):
        return functional.hilbert_gram(x, X, range_intervals=RANGE)

    with ThreadPoolExecutor(4) as pool:
        assert all(torch.equal(found, gram(X)) for found in pool.map(gram, [X] * 8))


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_an_exception_stops_all_levels(three_threads, error):
    done = []

    def work(task):
        done.append(task)
        if len(done) == 50:
            raise error

    with pytest.raises(error):
        threads.run(lambda _: threads.run(work, range(10**5)), range(10))
    assert len(done) < 10**5
    assert threads.run(abs, [-1, -2]) == [1, 2]


@given(st.lists(st.floats(0, 100), min_size=1), st.integers(1, 9))
def test_runs_cover_the_items_and_exceed_an_even_share_by_at_most_one_item(costs, parts):
    runs = threads.cut_by_cost(np.array(costs), parts)
    assert [i for run in runs for i in range(*run)] == list(range(len(costs)))
    assert len(runs) <= parts
    most = sum(costs) / min(parts, len(costs)) + max(costs)
    assert all(sum(costs[first:last]) <= most + 1e-9 for first, last in runs)


def test_importing_the_layers_loads_nothing_heavy():
    heavy = {"gudhi", "pytorch_lightning", "sklearn", "matplotlib", "numba", "triton", "pandas"}
    code = f"import sys, persunravel.nn; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_work_that_leaves_the_main_thread_keeps_its_number_of_threads(monkeypatch):
    main = threading.get_ident()
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3 if threading.get_ident() == main else 1)
    assert len(threads.interruptibly(lambda: meet(3))) == 3
