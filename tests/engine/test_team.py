"""A team goes on with the threads that the system gives it."""

import threading
import time

import pytest
from numpy.testing import assert_array_equal

import widemargin as wm
from long_fits import sample
from widemargin.engine.runtime.team import Team


@pytest.fixture(params=[0, 1, 2])
def refused(request, monkeypatch):
    """There is room for only 0, 1 or 2 more threads at once. Lists those that were refused."""
    start, started, refused, lock = threading.Thread.start, [], [], threading.Lock()

    def start_if_there_is_room(thread):
        with lock:
            if sum(other.is_alive() for other in started) >= request.param:
                refused.append(thread)
                raise RuntimeError("can't start new thread")
            started.append(thread)
            start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_if_there_is_room)
    yield refused
    assert not any(thread.is_alive() for thread in started)


def test_every_item_is_done_once_before_map_returns(refused):
    finished = []

    def square(item, team):
        time.sleep(0.005)  # so that no thread is idle when the next is wanted
        finished.append(item)
        return item * item

    with Team(8) as team:
        for _ in range(2):
            finished.clear()
            assert team.map(square, range(12), 8) == [item * item for item in range(12)]
            assert sorted(finished) == list(range(12))
    assert refused


@pytest.mark.filterwarnings("error")
def test_fits_predictions_and_searches_keep_their_bits(refused):
    X, y = sample("classes", 2500)

    def results(threads):
        model = wm.train(X, y, probability=True, threads=threads, progress=True)
        search = wm.tune(X[:400], y[:400], C=[1, 10], gamma=[0.1, 1], threads=threads)
        return model.dual_coef, model.predict_proba(X, threads=threads), search.fold_scores

    for found, expected in zip(results(8), results(1)):
        assert_array_equal(found, expected)
    assert refused
