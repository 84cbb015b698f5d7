"""The estimate of a fit's progress, against the work that it then took."""

import math

import numpy as np
import pytest

import widemargin as wm
from long_fits import FORMS, sample
from widemargin.engine.solver.problem import Problem
from widemargin.training.progress import Estimate, Meter, pair_costs


@pytest.mark.parametrize("form", FORMS)
def test_the_fraction_never_falls_and_is_one_only_at_the_end(form):
    seen = []
    model = wm.train(*sample(form), progress=seen.append, threads=2, **FORMS[form])
    fractions = np.array([progress.fraction for progress in seen])
    assert len(fractions) > 2 and (np.diff(fractions) >= 0).all()
    assert fractions[0] >= 0 and fractions[-2] < 1 and fractions[-1] == 1
    assert seen[-1].violation <= model.report.violation


@pytest.mark.parametrize("form", ["binary", "regress"])
def test_the_fraction_follows_the_kernel_values_computed(form, monkeypatch):
    values, seen, watcher = [], [], Meter.watcher

    def counting(meter, index):
        watch = watcher(meter, index)
        return lambda solver: (values.append(solver.kernel_values), watch(solver))

    monkeypatch.setattr(Meter, "watcher", counting)
    model = wm.train(*sample(form, 20_000), progress=seen.append, **FORMS[form] | {"memory": 200})
    fractions = [progress.fraction for progress in seen[:-1]]
    errors = np.abs(np.array(values) / model.report.kernel_values - fractions)
    assert errors.mean() < 0.17


@pytest.mark.parametrize("gap", [0.0, -math.inf, math.inf, math.nan, 1e-300, 1e300])
def test_any_gap_gives_a_fraction(gap):
    problem, estimate = Problem(np.arange(2), np.zeros((4, 2)), np.zeros(2), 1e-3), Estimate()
    assert all(0 <= estimate.update(problem, value, None) < 1 for value in (gap, 2.0, gap))


def test_pairs_count_by_their_size():
    seen = []
    meter = Meter(seen.append, pair_costs(np.array([0, 10, 20, 1020]), [(0, 1), (0, 2), (1, 2)]))
    for index in range(3):
        meter.finish(index, 0.0)
    assert [progress.fraction for progress in seen] == pytest.approx([0, 0.5, 1], abs=0.01)


def test_the_bar_goes_to_standard_error(capsys):
    wm.train(*sample(), progress=True)
    out, err = capsys.readouterr()
    assert not out and "training 100%" in err


def test_the_bar_starts_no_thread(monkeypatch):
    monkeypatch.setattr("tqdm.std.tqdm.monitor", None)  # as if this were the first bar
    monkeypatch.setattr("tqdm.auto.tqdm.monitor", None)
    monkeypatch.setattr("threading.Thread.start", lambda thread: pytest.fail(f"Started {thread}"))
    wm.train(*sample(n_rows=100), progress=True, threads=1)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_the_fraction_moves_with_each_pair_that_is_solved_by_itself(kernel):
    X, seen = np.random.default_rng(0).normal(size=(3200, 5)), []
    wm.train(X, np.arange(3200) % 8, kernel=kernel, progress=seen.append, threads=1)
    fractions = [0, *(progress.fraction for progress in seen)]
    assert np.diff(fractions).max() < 2 / 28
    assert fractions[-2] < fractions[-1] == 1
