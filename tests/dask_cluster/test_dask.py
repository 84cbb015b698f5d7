"""Fits on a cluster of worker processes, against fits on one machine and the oracle."""

import gc
import os
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from scipy import sparse

import widemargin as wm
import widemargin.dask as wd
from benchmarks import cluster as benchmark
from long_fits import FORMS, interrupt_after, sample
from oracle import assert_converged, kkt_violation
from raw_columns import with_column
from widemargin.core.limits import MAX_STANDARDIZED_FEATURES
from widemargin.dask import coordinator, linear
from widemargin.dask.pool import share_out
from widemargin.dask.support_set import Batch, SupportSet

N_ROWS = 900
UNEVEN = (0, 60, 0, 500, 1, 339)


def local_cluster(**keywords):
    keywords = {"threads_per_worker": 1, "silence_logs": 100} | keywords
    # Without a dashboard the scheduler still serves its health, by default on a fixed port.
    keywords["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    return LocalCluster(host="127.0.0.1", protocol="tcp", dashboard_address=None, **keywords)


@pytest.fixture(scope="module")
def connection():
    with local_cluster(n_workers=2) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def client(connection, monkeypatch):
    """Working sets are small, so that small data needs many. Each test must leave nothing."""
    monkeypatch.setattr(coordinator, "LEAST_CANDIDATES", 128)
    monkeypatch.setattr(linear, "FIRST_ROWS", 128)
    connection.wait_for_workers(2, timeout=60)
    yield connection
    stored = lambda dask_worker: len(dask_worker.state.tasks) + len(dask_worker.state.actors)
    gc.collect()
    for _ in range(600):
        if not any(connection.run(stored).values()):
            return
        time.sleep(0.05)
    pytest.fail(f"Left on the workers: {connection.has_what()}")


def spread(values, chunks=UNEVEN):
    return None if values is None else da.from_array(values, (chunks, *values.shape[1:]))


def assert_same_optimum(model, X, y, sample_weight=None, **keywords):
    local = wm.train(X, y, sample_weight=sample_weight, **keywords)
    violation = kkt_violation(model, X, y, sample_weight)
    assert model.report.converged and violation <= model.report.violation * (1 + 1e-6) + 1e-11
    assert model.report.violation <= 1e-3
    learnt = local.params.keys() & {"gamma", "class_weight", "C", "epsilon"}
    numbers = {name: local.params[name] for name in learnt}
    assert model.params == local.params | {name: pytest.approx(numbers[name]) for name in numbers}
    # In the nu form of classification the objective is scaled by the margin, so moves with tol.
    scaled = keywords.get("nu") and model.task == "classify"
    assert model.report.objective == pytest.approx(local.report.objective, 3e-3 if scaled else 1e-5)
    values = [fit.decision_function(X, shape="ovo") for fit in (model, local)]
    np.testing.assert_allclose(*values, atol=0.02)
    np.testing.assert_array_equal(model.classes, local.classes)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_with_uneven_empty_and_sorted_partitions(form, client):
    X, y = sample(form, N_ROWS)
    order = np.argsort(X[:, 0] if y is None else y)
    X, y = X[order], None if y is None else y[order]
    model = wd.train(spread(X), spread(y), client, **FORMS[form])
    assert_same_optimum(model, X, y, **FORMS[form])
    np.testing.assert_array_equal(model.support_vectors, X[model.support])


@pytest.mark.parametrize("form", FORMS)
def test_every_linear_form_with_sorted_partitions(form, client):
    X, y = sample(form, N_ROWS)
    order = np.argsort(X[:, 0] if y is None else y)
    X, y = X[order] + 1, None if y is None else y[order]
    keywords = FORMS[form] | {"kernel": "linear"} | ({"nu": 0.7} if form == "nu" else {})
    assert_same_optimum(wd.train(spread(X), spread(y), client, **keywords), X, y, **keywords)


@pytest.mark.parametrize("task", ["classify", "regress"])
@pytest.mark.parametrize("column", ["milliseconds", "amounts", "one fill"])
def test_a_linear_fit_takes_raw_columns(task, column, client):
    X, y = with_column(column, N_ROWS, task)
    model = wd.train(spread(X), spread(y), client, kernel="linear", task=task)
    assert_converged(model, X, y)
    local = wm.train(X, y, kernel="linear", task=task)
    np.testing.assert_allclose(model.decision_function(X), local.decision_function(X), 1e-2, 0.02)


@pytest.mark.parametrize("task", ["classify", "regress"])
def test_a_model_worse_than_a_constant_is_refused(task, client):
    X, y = with_column("ids", N_ROWS, task)
    with pytest.raises(ValueError, match="worse than a constant.*column 5"):
        wd.train(spread(X), spread(y), client, task=task, kernel="poly", gamma=1)


@pytest.mark.parametrize(
    ("form", "keywords"),
    [
        ("binary", {"kernel": "linear", "standardize": True}),
        ("regress", {"kernel": "linear", "task": "regress", "C": 0.1}),
        ("binary", {"kernel": "poly", "coef0": 1, "standardize": True}),
        ("binary", {"nu": 0.5, "class_weight": {0: 2}}),
        ("classes", {"class_weight": "balanced", "standardize": True}),
        ("classes", {"class_weight": {1: 0}, "gamma": "auto"}),
        ("outliers", {"task": "outliers"}),
    ],
)
def test_weights_kernels_and_scaling(form, keywords, client):
    X, y = sample(form, N_ROWS)
    X = np.column_stack([X * [1, 2, 0.5, 1] + 3, np.full(N_ROWS, 0.1)])
    weights = np.random.default_rng(1).integers(0, 4, N_ROWS) / 2
    weights[:60] = 0  # a whole partition
    model = wd.train(spread(X), y, client, sample_weight=spread(weights, 200), **keywords)
    weights = weights * (y != 1 if keywords.get("class_weight") == {1: 0} else 1)
    assert_same_optimum(model, X, y, weights, **keywords)


def test_a_tolerance_beyond_float32(client):
    X, y = sample(n_rows=N_ROWS)
    model = wd.train(spread(X.astype("f4")), y, client, C=10, tol=1e-8)
    assert kkt_violation(model, X.astype("f4"), y) <= 1e-8


def test_sparse_chunks_and_split_columns(client):
    X, y = sample(n_rows=N_ROWS)
    X = np.hstack([X, sparse.random(N_ROWS, 30, 0.05, random_state=0).toarray()])
    model = wd.train(spread(X).map_blocks(sparse.csr_matrix), y, client)
    assert sparse.issparse(model.support_vectors)
    assert_same_optimum(model, X, y)
    assert_same_optimum(wd.train(da.from_array(X, (400, 20)), spread(y), client), X, y)


@pytest.mark.filterwarnings("ignore:Dask currently has limited support")
def test_a_filtered_frame_with_text_labels(client):
    X, y = sample(n_rows=N_ROWS)
    table = pd.DataFrame(X, columns=list("abcd")).assign(label=np.array(["no", "yes"])[y])
    frame = dd.from_pandas(table, npartitions=5)
    frame, table = (rows[(rows.a > -1) & (rows.index >= 200)] for rows in (frame, table))
    X, labels = table[list("abcd")], table.label.to_numpy(object)
    for y in frame.label, labels, frame.label.repartition(npartitions=2):
        model = wd.train(frame[list("abcd")], y, client)
        assert_same_optimum(model, X, labels)
    assert model.feature_names == tuple("abcd")
    predicted = client.compute(wd.predict(model, frame[list("abcd")]), sync=True)
    np.testing.assert_array_equal(predicted, model.predict(X))


def test_only_working_sets_travel_and_the_bits_repeat(client):
    X, _ = sample(n_rows=4000)
    y, seen = X[:, 0] > 0, []
    with benchmark.observed() as traffic:
        first = wd.train(spread(X, 2000), y, client, progress=seen.append)
    assert traffic.shard_rows == 2000 and 0 < traffic.batch_rows < 400
    assert max(traffic.offers) < 400 and traffic.ledger_rows < 2 * len(first.support)
    assert kkt_violation(first, X, y) <= 1e-3
    assert len(seen) == len(traffic.offers) + 1 and seen[-1].fraction == 1
    np.testing.assert_array_equal(wd.train(spread(X, 2000), y, client).dual_coef, first.dual_coef)

    run = benchmark.Run(first, traffic, len(X), worker_cpu=3.0, client_cpu=1.0)
    assert "| Serial share of the CPU time | 25% |" in benchmark.measurements(run)
    # 3 s * (10,000,000 / 4,000)^2 on 16 * 8 cores
    assert "not a measurement" in benchmark.projection(run)
    assert "| 2,441 min |" in benchmark.projection(run)


@pytest.mark.parametrize("cap", [{"max_iter": 50}, {"max_rounds": 2}])
def test_a_cap_ends_the_fit_with_a_warning(cap, client):
    X, y = sample(n_rows=N_ROWS)
    with pytest.warns(wm.ConvergenceWarning, match=next(iter(cap))):
        model = wd.train(spread(X), y, client, **cap)
    assert model.report.steps == (50,) or model.report.rounds == 2
    assert 1e-3 < kkt_violation(model, X, y) <= model.report.violation + 1e-9


def test_regression_defaults_follow_the_whole_target(client):
    X, y = sample("regress", N_ROWS)
    y, weights = 1e-6 * y + 1, np.where(np.arange(N_ROWS) < 60, 0, np.abs(X[:, 3]))
    keywords = {"task": "regress", "sample_weight": weights}
    here, there = wm.train(X, y, **keywords), wd.train(spread(X), y, client, **keywords)
    for name in "C", "epsilon", "tol":
        assert there.params[name] == pytest.approx(here.params[name], rel=1e-9, abs=0)
    np.testing.assert_allclose(there.predict(X), here.predict(X), rtol=0, atol=5e-9)


def test_a_model_with_no_support_vector(client):
    X, y = sample("regress", N_ROWS)
    model = wd.train(spread(X), y, client, task="regress", epsilon=100)
    assert len(model.support) == 0 and np.abs(model.predict(X) - y).max() < 100


def test_rows_that_cannot_be_separated_end_a_hard_margin_fit(client):
    X = np.array([[0.0, 0], [1, 1], [0, 1], [1, 0]])
    with pytest.raises(ValueError, match="not separable"):
        wd.train(spread(X, 2), [0, 0, 1, 1], client, kernel="linear", C=np.inf)


def kill_a_worker_at(call, client):
    """A progress callback that kills one of the cluster's own worker processes."""
    calls, pids = iter(range(call, -(10**6), -1)), list(client.run(os.getpid).values())
    return lambda progress: next(calls) or psutil.Process(pids[0]).kill()


def test_a_killed_worker_costs_only_time(client):
    X, y = sample("classes", N_ROWS)
    before = set(client.nthreads())
    model = wd.train(spread(X, 225), y, client, C=10, progress=kill_a_worker_at(2, client))
    assert before - set(client.nthreads())
    assert_same_optimum(model, X, y, C=10)


def test_rows_that_change_when_computed_again_are_refused(client):
    fresh = dask.delayed(lambda: np.random.default_rng().normal(size=(450, 4)), pure=False)
    X = da.concatenate([da.from_delayed(fresh(), (450, 4), float) for _ in range(2)])
    with pytest.raises(RuntimeError, match="came out differently"):
        wd.train(X, np.arange(N_ROWS) % 2, client, progress=kill_a_worker_at(1, client))


def test_an_interrupt_leaves_nothing(client):
    X, y = sample(n_rows=N_ROWS)
    with pytest.raises(KeyboardInterrupt) as held:
        wd.train(spread(X), y, client, progress=interrupt_after(1))
    for _ in range(600):  # even while the traceback still holds the fit's frames
        if not any(client.has_what().values()):
            break
        time.sleep(0.05)
    assert held.tb is not None and not any(client.has_what().values())


@pytest.mark.parametrize("lost", ["scheduler", "workers"])
def test_a_lost_cluster_is_a_clear_error(lost, monkeypatch):
    monkeypatch.setattr(coordinator, "LEAST_CANDIDATES", 128)
    X, y = sample(n_rows=N_ROWS)
    with (
        local_cluster(n_workers=1, processes=False) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):

        def lose(progress):
            dask.config.set({"distributed.comm.timeouts.connect": "0.5s"})
            cluster.close() if lost == "scheduler" else cluster.scale(0)
            while cluster.scheduler.workers if lost == "workers" else client.status == "running":
                time.sleep(0.01)

        with (
            dask.config.set({"distributed.comm.timeouts.connect": "30s"}),
            pytest.raises(ConnectionError, match=lost),
        ):
            wd.train(spread(X), y, client, progress=lose)


def test_a_scheduler_with_an_idle_timeout_stays_for_the_fit():
    X, y = sample(n_rows=N_ROWS)
    with (
        local_cluster(n_workers=1, processes=False) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        scheduler = cluster.scheduler

        def pause(progress):
            # The timeout starts only now, since a busy machine may be slow to start the cluster.
            if not scheduler.idle_timeout:
                scheduler.idle_since, scheduler.idle_timeout = None, 1.5
                time.sleep(2.5)

        model = wd.train(spread(X), y, client, progress=pause)
        scheduler.idle_timeout = None
        assert client.status == "running"
    assert_same_optimum(model, X, y)


def test_bad_values_name_their_partition(client):
    X, y = sample(n_rows=N_ROWS)
    spoilt = lambda values: np.where(np.arange(N_ROWS) == 67, np.nan, values.T).T
    with pytest.raises(ValueError, match=r"partition 3 .*X contains NaN at row 7, feature 0"):
        wd.train(spread(spoilt(X)), y, client)
    with pytest.raises(ValueError, match=r"partition 3 .*y contains NaN"):
        wd.train(spread(X), spoilt(y), client)
    with pytest.raises(ValueError, match=r"partition 3 .*sample_weight is NaN"):
        wd.train(spread(X), y, client, sample_weight=spoilt(y))
    with pytest.raises(ValueError, match="too large"):
        wd.train(spread(np.nan_to_num(spoilt(X), nan=1e200)), y, client, gamma=1)
    with pytest.raises(ZeroDivisionError):
        wd.train(spread(X).map_blocks(lambda rows: 1 / 0, meta=X), y, client)


def test_sparse_rows_too_wide_to_standardize_are_refused(client):
    shape = 2, MAX_STANDARDIZED_FEATURES + 1
    wide = sparse.csr_matrix(([1.0, 2.0], [0, shape[1] - 1], [0, 1, 2]), shape)
    X = da.from_delayed(dask.delayed(wide), shape, meta=sparse.csr_matrix((0, 0)))
    with pytest.raises(ValueError, match="limit for standardising"):
        wd.train(X, [0, 1], client, standardize=True)


def test_a_tolerance_beyond_float64_ends_with_a_warning(client):
    X, y = sample(n_rows=N_ROWS)
    with pytest.warns(wm.ConvergenceWarning):
        model = wd.train(spread(X), y, client, tol=1e-300)
    assert not model.report.converged and kkt_violation(model, X, y) < 1e-8


def test_faults_of_the_whole(client):
    X, y = sample(n_rows=N_ROWS)
    for message, arguments, keywords in [
        ("900 rows but y has 899", (spread(X), y[1:]), {}),
        ("requires y", (spread(X), None), {}),
        ("1d array", (spread(X), spread(X)), {}),
        ("1 class", (spread(X), 0 * y), {}),
        ("no rows", (spread(X)[:0], y[:0]), {}),
        ("Every sample_weight is zero", (spread(X), y), {"sample_weight": 0.0 * y}),
        ("nu is infeasible", (spread(X), np.arange(N_ROWS) < 9), {"nu": 0.5}),
        ("must be a Dask array", (X, y), {}),
        ("2D", (spread(y), y), {}),
    ]:
        with pytest.raises(ValueError, match=message):
            wd.train(*arguments, client, **keywords)


@pytest.mark.parametrize(
    "keywords",
    [{"probability": True}, {"prepare": True}, {"start": object()}, {"checkpoint": "file"},
     {"kernel": "precomputed"}, {"kernel": np.dot}, {"colour": 1}, {"C": -1}, {"client": "x"}],
)  # fmt: skip
def test_keywords_are_refused_by_name(keywords):
    X, y = sample(n_rows=N_ROWS)
    with pytest.raises(TypeError, match=next(iter(keywords))):
        wd.train(spread(X), y, **keywords)


@pytest.mark.parametrize("form", ["binary", "classes", "regress", "outliers"])
def test_predictions_are_the_model_s_own(form):
    X, y = sample(form, N_ROWS)
    classifies = "task" not in FORMS[form]
    model = wm.train(X, y, probability=classifies, **FORMS[form])
    for method in ("predict", "decision_function", "predict_proba")[: 2 + classifies]:
        lazy, expected = wd.predict(model, spread(X), method=method), getattr(model, method)(X)
        assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_array_equal(lazy.compute(scheduler="sync"), expected)


def test_prediction_is_lazy_and_by_partition():
    X, y = sample(n_rows=N_ROWS)
    model = wm.train(X, y)
    X[-1, 2] = np.inf
    lazy = wd.predict(model, spread(X))
    np.testing.assert_array_equal(lazy[:500].compute(scheduler="sync"), model.predict(X[:500]))
    with pytest.raises(ValueError, match=r"partition 5 .*infinity at row 338"):
        lazy.compute(scheduler="sync")
    with pytest.raises(ValueError, match="no probabilities"):
        wd.predict(model, spread(X), method="predict_proba")


def test_partitions_are_shared_evenly_and_stay_put_if_they_can():
    sizes, workers = dict.fromkeys(range(6), 10), {"a": 1, "b": 2}
    assert share_out(sizes, dict(enumerate("bbabab")), workers) == {"a": [2, 4], "b": [0, 1, 3, 5]}
    crowded = share_out(sizes, dict.fromkeys(sizes, ["a"]), workers)
    assert (len(crowded["a"]), len(crowded["b"])) == (2, 4)


@pytest.mark.parametrize("seed", range(20))
def test_quotas_fill_the_working_set_from_what_there_is(seed):
    random = np.random.default_rng(seed)
    lengths = random.integers(0, 300, (3, 5)) * (random.random((3, 5)) < 0.7)
    counts = np.stack([random.integers(0, lengths + 1), lengths], axis=1)
    quotas = coordinator.quotas(counts, 1000)
    assert (quotas >= 0).all() and (quotas <= lengths + 1).all()
    assert 0 <= quotas.sum() - min(lengths.sum(), 1000) <= quotas.size


def test_the_support_set_matches_a_plain_array():
    random = np.random.default_rng(0)
    X, beta, support = random.normal(size=(50, 3)), np.zeros((50, 2)), SupportSet(2, 3)
    for turn in range(30):
        if turn % 3 == 0:
            support.prune()
            mark, marked = support.mark(), beta.copy()
        rows = random.choice(50, 12, replace=False)
        beta[rows] = random.integers(0, 2, (12, 2)) * [1, -2]
        support.record(Batch(rows, X[rows], beta[rows], np.empty(0)))
        for since, before in (None, 0 * beta), (mark, marked):
            coef = before.sum(axis=1)
            for batch in support.batches(7, since):
                assert len(batch.numbers) <= 7
                np.testing.assert_array_equal(batch.vectors, X[batch.numbers])
                coef[batch.numbers] += batch.change
            np.testing.assert_array_equal(coef, beta.sum(axis=1))
