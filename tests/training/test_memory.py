"""A fit keeps to its memory, fails cleanly without any, and indexes past 32 bits."""

import os
import subprocess
import sys
import tempfile
import textwrap

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import widemargin as wm
from problems import rows_and_targets
from widemargin.core import limits
from widemargin.core.inputs import check_rows
from widemargin.engine.kept.stored_grams import StoredGram
from widemargin.engine.runtime.team import Team

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or "asan" in os.environ.get("LD_PRELOAD", ""),
    reason="needs /proc, sparse files, and an allocator that RLIMIT_AS binds",
)

PREAMBLE = """
import contextlib, resource, threading
import numpy as np
import widemargin as wm
from widemargin.core import limits
from widemargin.core.arrays import Csr

rng = np.random.default_rng(0)
wm.train([[0], [1]], [0, 1]).predict([[0]])


def megabytes(name):
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(name)) / 1024


@contextlib.contextmanager
def room(spare_megabytes):
    before = resource.getrlimit(resource.RLIMIT_AS)
    cap = int((megabytes("VmSize") + spare_megabytes) * 2**20)
    resource.setrlimit(resource.RLIMIT_AS, (cap, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
"""


def output_of(script, folder=None):
    command = [sys.executable, "-c", PREAMBLE + textwrap.dedent(script)]
    result = subprocess.run(command, capture_output=True, text=True, cwd=folder, timeout=250)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@pytest.mark.parametrize(
    ("n_features", "n_classes", "keywords"),
    [(150, 2, ""), (150, 3, ""), (8, 2, "gamma=2, C=10")],
    ids=["cache", "pairs", "blocks"],
)
def test_memory_is_respected(n_features, n_classes, keywords):
    # The whole kernel matrix would take 100 MB in float32.
    added = output_of(f"""
        X, y = rng.normal(size=(5000, {n_features})), rng.integers({n_classes}, size=5000)
        before = megabytes("VmRSS")
        assert wm.train(X, y, memory=10, threads=4, {keywords}).report.converged
        print(megabytes("VmHWM") - before)
    """)
    assert float(added) < 50


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize(("kernel", "n_classes"), [("rbf", 2), ("rbf", 3), ("linear", 2)])
def test_too_little_room_is_a_memory_error_and_does_no_harm(kernel, n_classes, threads):
    outcomes = output_of(f"""
        X, y = rng.normal(size=(3000, 150)), np.arange(3000) % {n_classes}
        X[:, 0] += 8 * y
        fit = lambda: wm.train(X, y, kernel="{kernel}", threads={threads}, memory=100)
        models = []
        for spare in 0, 1, 2, 4, 6, 9, 13, 18, 25, 35, 50, 2000:
            try:
                with room(spare):
                    models.append(fit())
                print("fitted")
            except MemoryError:
                print("refused")
            assert threading.active_count() == 1
        assert all(np.array_equal(model.dual_coef, models[-1].dual_coef) for model in models)
    """).split()
    assert outcomes[0] == "refused" and outcomes[-1] == "fitted"


def test_a_fit_goes_on_with_no_room_for_another_stack():
    output_of("""
        X, y = rng.normal(size=(3000, 20)), np.arange(3000) % 3
        expected = wm.train(X, y, threads=1)
        threading.stack_size(2**30)
        for spare in 500, 1500:  # room for no stack, and for one
            with room(spare):
                model = wm.train(X, y, threads=4)
                values = model.decision_function(X, threads=4)
            assert np.array_equal(values, expected.decision_function(X, threads=1))
            assert threading.active_count() == 1
    """)


@pytest.mark.parametrize("spare", [40, 130, 300])
def test_threads_leave_room_for_the_fit(spare):
    output_of(f"""
        X, y = rng.normal(size=(4000, 20)), np.arange(4000) % 2
        with room({spare}):
            wm.train(X, y, threads=32, memory=20).predict(X, threads=32)
    """)


def test_the_stated_limits_are_refused_in_little_room(tmp_path):
    messages = output_of(
        """
        from widemargin.formats.libsvm.data import read_libsvm

        def huge(name, start, size):
            with open(name, "wb") as file:
                file.write(start)
                file.truncate(size)
            return name

        wm.train([[0], [1]], [0, 1]).save("small.wm")
        with open("small.wm", "rb") as file:
            model = huge("huge.wm", file.read(), limits.MAX_MODEL_BYTES + 1)
        with open("wide.svm", "w") as file:
            file.write(f"1 {limits.MAX_FEATURES + 2}:1")
        line = huge("long.svm", b"1 1:", 2**36)
        from scipy.sparse import csr_array
        wide = csr_array(([1.0, 1.0], [0, 1], [0, 1, 2]), (2, limits.MAX_FEATURES + 1))
        many = np.arange(100 * limits.MAX_CLASSES)
        for attempt in (
            lambda: wm.train(many[:, None], many),
            lambda: wm.train(wide, [0, 1]),
            lambda: read_libsvm("wide.svm"),
            lambda: read_libsvm(line),
            lambda: wm.load(model),
        ):
            try:
                with room(400):
                    attempt()
            except ValueError as error:
                print(error)
        """,
        tmp_path,
    ).splitlines()
    names = "CLASSES", "FEATURES", "FEATURES", "LINE_CHARACTERS", "MODEL_BYTES"
    for message, name in zip(messages, names, strict=True):
        assert "limit" in message and f"{getattr(limits, f'MAX_{name}'):,}" in message


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_the_last_allowed_feature_costs_no_more_than_the_first(kernel):
    output_of(f"""
        values, y = rng.normal(size=(40, 2)), np.arange(40) % 2
        columns = np.tile(np.int32([3, limits.MAX_FEATURES - 1]), 40)
        X = Csr(values.ravel(), columns, np.arange(0, 81, 2), (40, limits.MAX_FEATURES))
        settings = dict(kernel="{kernel}", gamma=0.5, tol=1e-9, threads=1)
        with room(100):
            found = wm.train(X, y, **settings).decision_function(X, threads=1)
        assert np.allclose(found, wm.train(values, y, **settings).decision_function(values))
    """)


def scattered(values):
    """The same rows, in a file with holes, so that the last begins past element 2**32."""
    stride = 2**32 // (len(values) - 1) + 1
    with tempfile.TemporaryFile() as file:
        holes = np.memmap(file, values.dtype, "w+", shape=(len(values), stride))
    view = holes[:, : values.shape[1]]
    view[:] = values
    return view


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("turned", [False, True], ids=["rows", "columns"])
def test_rows_that_lie_far_apart(turned, dtype):
    X, y = rows_and_targets("classify", 60, 9)
    X = X.astype(dtype)
    far = scattered(X.T).T if turned else scattered(X)
    assert np.shares_memory(check_rows(far), far)
    model, twin = wm.train(far, y), wm.train(X, y)
    assert_array_equal(model.dual_coef, twin.dual_coef)
    assert_array_equal(model.decision_function(far), twin.decision_function(X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_stored_kernel_rows_that_lie_far_apart(dtype):
    X, _ = rows_and_targets("classify", 30)
    K, rows, coef = (X @ X.T).astype(dtype), np.arange(len(X)), X[:, 0].copy()
    gram, out = StoredGram(scattered(K), rows), scattered(np.zeros_like(K))
    gram.block(rows, out, Team())
    assert_array_equal(out, K)
    assert_allclose(gram.sums(rows, coef, rows, True, Team())[0][0], coef @ K, atol=1e-13)
