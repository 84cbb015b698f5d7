"""`train` reaches the optimum, by the oracle's account and by scikit-learn's."""

import os
import pickle
import subprocess
import sys
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import oracle
import sweep
import widemargin as wm
from problems import FORMS, peer_of, rows_and_targets
from widemargin.engine.solver.rounds import WHOLE_SIZE

KERNELS = ["rbf", "linear", "poly", "sigmoid"]
LAYOUTS = {
    "dense": np.asarray,
    "float32": lambda X: X.astype(np.float32),
    "fortran": np.asfortranarray,
    "csr": sparse.csr_array,
}


def assert_solved(model, X, y, weights=None):
    """The model is a KKT point, and its report is true."""
    report, duals = model.report, list(oracle.duals(model, X, y, weights))
    assert report.converged and not report.reason
    assert max(dual.violation() for dual in duals) - 1e-12 <= report.violation
    assert report.violation <= model.params["tol"]
    assert report.objective == pytest.approx(sum(dual.objective() for dual in duals), rel=1e-5)
    assert sweep.fault_in(model, sweep.Case(X, y, {"sample_weight": weights})) is None


def values_of(model, X):
    if isinstance(model, wm.Model):
        return model.decision_function(X, shape="ovo")
    if hasattr(model, "decision_function_shape"):
        model.decision_function_shape = "ovo"
    return getattr(model, "decision_function", model.predict)(X)


def assert_agrees(model, X, y, weights, within):
    X = oracle.dense(X)
    ours = values_of(model, X)
    within *= max(1, np.abs(ours).max(), np.abs(model.intercept).max())
    peer = peer_of(model, tol=within / 200, max_iter=10**6).fit(X, y, weights)
    assert_allclose(ours, values_of(peer, X), rtol=0, atol=within)


def is_comparable(form, kernel):
    return kernel != "sigmoid" and "bias" not in FORMS[form]


@pytest.mark.parametrize("tol", [1e-3, 1e-8])
@pytest.mark.parametrize("n_rows", [60, 450])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_and_kernel(form, kernel, n_rows, tol):
    X, y = rows_and_targets(FORMS[form]["task"], n_rows)
    model = wm.train(X, y, kernel=kernel, gamma=0.4, coef0=0.5, tol=tol, **FORMS[form])
    assert_solved(model, X, y)
    if is_comparable(form, kernel):
        # scikit-learn keeps kernel values in float32, so it can come no nearer.
        assert_agrees(model, X, y, None, max(10 * tol, 2e-4))


@pytest.mark.parametrize(("form", "kernel", "layout"), list(product(FORMS, KERNELS, LAYOUTS)))
def test_weights_layouts_and_many_classes(form, kernel, layout):
    rng = np.random.default_rng(list(f"{form}{kernel}{layout}".encode()))
    settings = FORMS[form] | {"kernel": kernel, "coef0": 0.5, "degree": 2, "tol": 1e-6}
    if kernel == "sigmoid":
        settings |= {"gamma": 0.1, "coef0": -0.5}  # or nu's margin may vanish
    shape = int(rng.choice([90, 240, 520], p=[0.5, 0.3, 0.2])), int(rng.choice([6, 17, 60]))
    X, y = rows_and_targets(settings["task"], *shape, rng.integers(2, 5), rng.choice([0.3, 1]), rng)
    X, weights = LAYOUTS[layout](X), rng.uniform(0.2, 3, len(X))
    if form in ("svc", "regularized svc"):
        settings["class_weight"] = {0: 2.5, 1: 0.7} if rng.random() < 0.5 else "balanced"
    model = wm.train(X, y, sample_weight=weights, **settings)
    assert_solved(model, X, y, weights)
    if is_comparable(form, kernel):
        assert_agrees(model, X, y, weights, 1e-3)


@pytest.mark.parametrize("step", [-1, 0, 1])
@pytest.mark.parametrize("n_variables", [4, 16, 64, 128, 256, WHOLE_SIZE, 512, 2048, 2500, 4000])
def test_either_side_of_each_size_where_the_solver_changes_path(n_variables, step):
    for form in ["svc", "svr", "regularized svc"] if n_variables < 1000 else ["svc"]:
        task = FORMS[form]["task"]
        X, y = rows_and_targets(task, n_variables // (2 if task == "regress" else 1) + step)
        model = wm.train(X, y, **FORMS[form])
        assert_solved(model, X, y)
        if is_comparable(form, "rbf"):
            assert_agrees(model, X, y, None, 1e-2)


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("n_features", "memory"), [(3, None), (150, 5)])
def test_many_working_sets_with_a_cache_too_small_or_none(form, kernel, n_features, memory):
    X, y = rows_and_targets(FORMS[form]["task"], 1400, n_features)
    assert_solved(wm.train(X, y, kernel=kernel, coef0=1, memory=memory, **FORMS[form]), X, y)


@pytest.mark.parametrize("form", ["svc", "nu-svr", "one-class"])
def test_a_users_kernel_on_more_rows_than_one_working_set(form):
    X, y = rows_and_targets(FORMS[form]["task"], 700)
    K = sweep.laplacian(X, X)
    called = wm.train(X, y, kernel=sweep.laplacian, tol=1e-7, **FORMS[form])
    given = wm.train(K, y, kernel="precomputed", tol=1e-7, **FORMS[form])
    assert_solved(called, X, y)
    assert_solved(given, K, y)
    assert_allclose(values_of(called, X), values_of(given, K), rtol=0, atol=1e-6)


@pytest.mark.parametrize("n_rows", [150, 600])
@pytest.mark.parametrize("form", ["svc", "svr", "nu-svr", "regularized svc"])
def test_newton_steps_solve_what_pairs_alone_would_crawl_over(form, n_rows):
    X, y = rows_and_targets(FORMS[form]["task"], n_rows)
    model = wm.train(
        X * [1, 3, 10, 30], y, kernel="poly", degree=2, coef0=1, **FORMS[form] | {"C": 1e4}
    )
    assert_solved(model, X * [1, 3, 10, 30], y)
    assert sum(model.report.steps) < 300_000


@pytest.mark.parametrize("cap", [{"max_iter": 5}, {"max_rounds": 1}])
def test_a_fit_that_stops_short_reports_where_it_stands(cap):
    X, y = rows_and_targets("regress", 3000)
    with pytest.warns(wm.ConvergenceWarning, match=next(iter(cap))):
        model = wm.train(X, y, task="regress", **cap)
    assert not model.report.converged
    assert model.report.violation == pytest.approx(oracle.kkt_violation(model, X, y), rel=0.01)
    assert model.report.objective == pytest.approx(oracle.dual_objective(model, X, y), rel=1e-5)


def test_a_tolerance_beyond_float64_is_reported():
    X, y = rows_and_targets("classify", 500)
    with pytest.warns(wm.ConvergenceWarning, match="float64 cannot resolve"):
        model = wm.train(X, y, tol=1e-17)
    assert oracle.kkt_violation(model, X, y) < 1e-9


@pytest.mark.parametrize(
    ("form", "kernel", "shape"),
    [
        ("svc", "rbf", (6000, 8, 2)),
        ("svc", "rbf", (1500, 200, 2)),
        ("svc", "poly", (1500, 30, 5)),
        ("svc", "rbf", (1500, 2000, 2, 0.02)),
        ("svc", "linear", (20_000, 30, 2)),
        ("nu-svc", "rbf", (3000, 20, 3)),
        ("svr", "rbf", (2000, 20)),
        ("one-class", "sigmoid", (4000, 20)),
    ],
)
def test_the_same_bits_at_any_thread_count(form, kernel, shape):
    X, y = rows_and_targets(FORMS[form]["task"], *shape)
    first, *rest = (wm.train(X, y, kernel=kernel, threads=n, **FORMS[form]) for n in (1, 2, 7))
    for model in rest:
        for name in "support", "dual_coef", "intercept":
            assert_array_equal(getattr(model, name), getattr(first, name))
        assert model.report.objective == first.report.objective


FITS_ON_A_TARGET = """
import pickle, sys, widemargin as wm
models = [wm.train(X, y, **keywords) for X, y, keywords in pickle.load(sys.stdin.buffer)]
pickle.dump((wm.build_info()["simd"], models), sys.stdout.buffer)
"""


@pytest.mark.parametrize("target", wm.build_info()["targets"])
def test_fits_on_each_target(target):
    shapes = [(70, 3), (500, 9), (450, 250, 2, 0.2)] * 4
    cases = [
        (*rows_and_targets(form["task"], *shape), form | {"kernel": kernel, "coef0": 0.5})
        for shape, kernel, form in zip(shapes, KERNELS * 3, [*FORMS.values()] * 2)
    ]
    answer = subprocess.check_output(
        [sys.executable, "-c", FITS_ON_A_TARGET],
        input=pickle.dumps(cases),
        env=os.environ | {"WIDEMARGIN_SIMD": target},
    )
    used, models = pickle.loads(answer)
    assert used == target
    for model, (X, y, _) in zip(models, cases, strict=True):
        assert_solved(model, X, y)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("form", "n_classes"), [("svc", 2), ("svc", 4), ("nu-svc", 2), ("svr", 2)])
def test_progress_rises_to_one_and_changes_nothing(form, n_classes, threads):
    X, y = rows_and_targets(FORMS[form]["task"], 3000, 4, n_classes)
    seen = []
    model = wm.train(X, y, progress=seen.append, threads=threads, **FORMS[form])
    fractions, times = [p.fraction for p in seen], [p.seconds for p in seen]
    assert len(seen) > 1 and 0 <= fractions[0] < 1 == fractions[-1]
    assert fractions == sorted(fractions) and times == sorted(times)
    assert seen[-1].violation <= model.report.violation
    assert_array_equal(model.dual_coef, wm.train(X, y, **FORMS[form]).dual_coef)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_an_error_in_the_progress_callback_ends_the_fit(n_classes):
    with pytest.raises(ZeroDivisionError):
        wm.train(
            *rows_and_targets("classify", 900, 4, n_classes), progress=lambda _: 1 / 0, threads=3
        )


@pytest.mark.parametrize("mode", ["r", "r+"])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
@pytest.mark.parametrize("form", ["svc", "svr"])
def test_mapped_inputs_give_the_same_model_and_are_left_alone(form, kernel, mode, tmp_path):
    X, y = rows_and_targets(FORMS[form]["task"], 450)
    arrays, mapped = [X @ X.T if kernel == "precomputed" else X, y, np.arange(len(X)) % 3.0], []
    for name, array in zip("Xyw", arrays):
        np.save(tmp_path / f"{name}.npy", array)
        mapped.append(np.load(tmp_path / f"{name}.npy", mode))
    settings = FORMS[form] | {"kernel": kernel, "standardize": kernel == "rbf"}
    model = wm.train(*mapped[:2], sample_weight=mapped[2], **settings)
    for array, view in zip(arrays, mapped):
        assert_array_equal(view, array)
        assert view.flags.writeable == (mode == "r+")
    assert not np.shares_memory(model.vectors, mapped[0])
    twin = wm.train(*arrays[:2], sample_weight=arrays[2], **settings)
    assert_array_equal(model.dual_coef, twin.dual_coef)


@pytest.mark.parametrize("form", ["svc", "nu-svc", "svr", "regularized svr"])
def test_a_huge_row_does_not_slow_the_rest(form):
    X, y = rows_and_targets(FORMS[form]["task"], 600)
    X[0] *= 60
    model = wm.train(X, y, kernel="poly", degree=4, gamma=0.5, coef0=1, **FORMS[form])
    assert_solved(model, X, y)
    assert sum(model.report.steps) < 100_000


def test_rounds_that_only_stir_the_last_bit_come_to_an_end():
    X, y = rows_and_targets("regress", 300, 30)
    with pytest.warns(wm.ConvergenceWarning, match="float64 cannot resolve"):
        model = wm.train(X, y + 1e6, task="regress", epsilon=0, tol=5e-11, max_rounds=5000)
    assert model.report.violation < 1e-9


def test_little_memory_still_leaves_room_for_a_small_problem():
    X, y = rows_and_targets("classify", 300)
    tight, roomy = (wm.train(X, y, C=1e4, memory=memory) for memory in (0.01, 100))
    assert tight.report.rounds == roomy.report.rounds
    assert_allclose(tight.dual_coef, roomy.dual_coef, rtol=1e-6)


def test_one_class_with_every_row_on_its_bound_has_an_exact_offset():
    X, _ = rows_and_targets("outliers", 900)
    model = wm.train(X, task="outliers", nu=1, sample_weight=np.full(len(X), 100))
    assert 0 < model.decision_function(X).max() < 1e-6


@pytest.mark.parametrize("n_rows", [100, 600])
def test_a_vanished_margin_is_named_without_a_long_search(n_rows):
    X, _ = rows_and_targets("classify", n_rows, 1)
    with pytest.warns(wm.ConvergenceWarning, match="margin vanishes"):
        wm.train(X, np.arange(n_rows) % 2, nu=0.2, max_iter=500_000)


def test_a_kernel_that_is_the_identity():
    X, y = np.arange(1500.0)[:, None], np.arange(1500) < 100
    assert_solved(wm.train(X, y, gamma=1e3, C=20, memory=6), X, y)


def test_nu_regression_says_when_a_huge_bound_has_upset_the_sum():
    X, y = rows_and_targets("regress", 200, 30)
    for C in np.geomspace(1e10, 1e13, 13):
        model = wm.train(X, y, task="regress", nu=0.4, C=C, warn=False)
        assert not model.report.converged or abs(model.dual_coef.sum()) < 2e-3


def test_a_model_unpickled_from_unaligned_buffers_is_aligned():
    X = np.random.default_rng(0).normal(size=(60, 3))
    model, buffers = wm.train(X, X[:, 0] > 0, standardize=True), []
    pickled = pickle.dumps(model, protocol=5, buffer_callback=buffers.append)
    shifted = [memoryview(b"." + bytes(buffer.raw()))[1:] for buffer in buffers]
    copy = pickle.loads(pickled, buffers=shifted)
    assert all(each.flags.aligned for each in (copy.vectors, copy.dual_coef, copy.scaling.mean))
    np.testing.assert_array_equal(copy.decision_function(X), model.decision_function(X))
