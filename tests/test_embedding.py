"""The C and Cython interface, compiled against the installed package as a user would."""

import ctypes
import gc
import importlib.util
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import oracle
import widemargin as wm
from made_up import CASES, made_up_model, queries_for
from raw_columns import with_column
from widemargin.core.kernels import Kernel

HERE = Path(__file__).parent
OK, WRONG_WIDTH, BAD_FEATURES, NOT_FINITE, OVERFLOW, NO_PROBABILITIES = range(6)
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-Wshadow", f"-I{wm.get_include()}"]
GUARD = 0xFF  # As a double these bytes are NaN, and as an index they are out of range.


@pytest.fixture(scope="module")
def scorer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extension")
    for name in "scorer.pyx", "setup.py":
        shutil.copy(HERE.parent / "examples" / "extension" / name, folder)
    result = subprocess.run(
        [sys.executable, "setup.py", "build_ext", "--inplace"],
        cwd=folder,
        env=os.environ | {"CFLAGS": "-O0 -g0"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    built = next(path for path in folder.glob("scorer.*") if path.suffix in (".so", ".pyd"))
    module = importlib.util.module_from_spec(
        spec := importlib.util.spec_from_file_location("scorer", built)
    )
    spec.loader.exec_module(module)
    return module.Scorer


@pytest.fixture(scope="module")
def in_c(tmp_path_factory):
    """A function of a model and a row that gives the three statuses and results."""
    if sys.platform == "win32" or not shutil.which("cc"):
        pytest.skip("needs cc and POSIX threads")
    built = tmp_path_factory.mktemp("c") / "embedded.so"
    command = ["cc", "-std=c99", *STRICT, "-pthread", "-shared", "-fPIC", HERE / "embedded.c"]
    subprocess.run([*command, "-o", built], check=True)
    # PyDLL keeps the GIL while C waits for its thread, so code that wanted it would never end.
    library = ctypes.PyDLL(str(built))
    library.scratch_bytes.restype = ctypes.c_size_t
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )

    def score(model, values, features=None, misalign=1):
        view = ctypes.c_void_p(unwrap(model.capsule, b"widemargin.model.v1"))
        size, n_values = library.scratch_bytes(view), len(model.intercept)
        n_classes = 0 if model.classes is None else len(model.classes)
        memory = np.full(misalign + size + 256, GUARD, np.uint8)
        out, statuses = np.full(2 + n_values + n_classes, np.pi), np.zeros(3, np.intc)
        assert not library.score(
            view,
            values.ctypes,
            None if features is None else np.array([*features, 0], np.int32).ctypes,
            ctypes.c_size_t(len(values)),
            int(values.dtype == np.float32),
            ctypes.c_ssize_t(values.strides[0] // values.itemsize),
            memory[misalign:].ctypes,
            out.ctypes,
            statuses.ctypes,
        )
        assert (memory[:misalign] == GUARD).all() and (memory[misalign + size :] == GUARD).all()
        assert out[-1] == np.pi
        return statuses.tolist(), out[0], out[1 : 1 + n_values], out[1 + n_values : -1]

    return score


@pytest.mark.parametrize("column", ["seconds of a day", "milliseconds"])
def test_c_gives_a_linear_model_s_values_on_raw_columns(in_c, column):
    X, y = with_column(column, 300)
    model = wm.train(X, y, kernel="linear")
    values = [in_c(model, row)[2][0] for row in X[:20]]
    assert_array_equal(values, model.decision_function(X)[:20])


def as_numbers(model, predictions):
    return predictions if model.classes is None else np.searchsorted(model.classes, predictions)


@pytest.mark.parametrize("case", CASES)
def test_c_gives_the_bits_of_a_batch_without_the_gil(in_c, case):
    model = made_up_model(**CASES[case])
    X = oracle.dense(queries_for(model, 200)).astype(np.float32).astype(np.float64, order="F")
    predictions = as_numbers(model, model.predict(X))
    values = model.decision_function(X, shape="ovo").reshape(200, -1)
    calibrated = model.calibration is not None
    shares = model.predict_proba(X) if calibrated else np.empty((200, 0))
    for i, row in enumerate(X[:6]):
        narrow, used = row.astype(np.float32), np.flatnonzero(row)
        for form in [row], [row.copy()], [narrow], [row[used], used], [narrow[used], used]:
            statuses, *results = in_c(model, *form, misalign=13 * i + 1)
            assert statuses == [OK, OK, OK if calibrated else NO_PROBABILITIES]
            for result, expected in zip(results, (predictions, values, shares), strict=True):
                assert_array_equal(result, expected[i])


@pytest.mark.parametrize("case", [name for name in CASES if CASES[name].get("task") is None])
def test_c_refuses_bad_rows(in_c, case):
    model = made_up_model(**CASES[case])
    width, two = model.n_features, np.ones(2)
    for row, status in [
        ([np.ones(width + 1)], WRONG_WIDTH),
        ([np.ones(width - 1)], WRONG_WIDTH),
        ([two, [0, width]], BAD_FEATURES),
        ([two, [-1, 0]], BAD_FEATURES),
        ([two, [0, 0]], BAD_FEATURES),
        ([two, [1, 0]], BAD_FEATURES),
        ([np.append(np.zeros(width - 1), np.nan)], NOT_FINITE),
        ([np.array([np.inf], np.float32), [0]], NOT_FINITE),
    ]:
        assert in_c(model, *row)[0] == [status] * 3


def test_c_reports_overflow(in_c):
    model = made_up_model("poly")
    assert in_c(model, np.full(model.n_features, 1e200))[0] == [OVERFLOW] * 3


@pytest.mark.skipif(sys.platform == "win32" or not shutil.which("c++"), reason="needs c++")
def test_the_header_is_clean_cpp():
    header = Path(wm.get_include(), "widemargin.h")
    command = ["c++", "-std=c++11", *STRICT, "-fsyntax-only", "-x", "c++", "-"]
    subprocess.run(command, input=f"#include <{header.name}>\n", text=True, check=True)


def test_the_example_agrees_with_a_trained_model(scorer):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((90, 4)), np.arange(90) % 3
    model = wm.train(X + y[:, None], y + 10, probability=True, standardize=True)
    compiled = scorer(model)
    assert_array_equal(compiled.predict(X) + 10, model.predict(X))
    assert_array_equal(compiled.probabilities(X[0]), model.predict_proba(X)[0])
    assert_array_equal(
        compiled.sparse_decision(np.array([2.0]), np.array([1], np.int32)),
        model.decision_function([[0, 2, 0, 0]], shape="ovo")[0],
    )
    with pytest.raises(ValueError, match="NaN"):
        compiled.predict(np.full((1, 4), np.nan))


def test_threads_borrow_a_fresh_model_at_once(scorer):
    model = made_up_model(task="regress", n_vectors=2000)
    X = queries_for(model, 400)
    with ThreadPoolExecutor(8) as pool:
        parts = list(pool.map(lambda rows: scorer(model).predict(rows), np.split(X, 8)))
    assert_array_equal(np.concatenate(parts), model.predict(X))


def test_a_capsule_outlives_its_model(scorer):
    model = made_up_model(task="regress")
    X = queries_for(model, 5)
    expected, holder = model.predict(X), SimpleNamespace(capsule=model.capsule)
    del model
    gc.collect()
    made_up_model("poly").predict(X)  # Takes over any memory that was freed.
    assert_array_equal(scorer(holder).predict(X), expected)


def test_what_cannot_be_borrowed_says_why(scorer):
    called = replace(made_up_model(), kernel=Kernel("callable", function=np.inner))
    with pytest.raises(ValueError, match="callable kernel"):
        scorer(called)
    with pytest.raises(TypeError, match="model_"):
        scorer("a model")
    with pytest.raises(ImportError, match="another version"):
        scorer(SimpleNamespace(capsule=np.ones(1).__array_struct__))


def test_loading_and_predicting_import_no_training_code(tmp_path):
    made_up_model().save(tmp_path / "model.wm")
    script = """
import sys, widemargin as wm
assert [name for name in sys.modules if name.startswith("widemargin")] == ["widemargin"]
wm.load("model.wm").predict([[0.0] * 11])
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    heavy = {"scipy", "sklearn", "tqdm", "pandas", "concurrent.futures", "widemargin.training"}
    assert heavy.isdisjoint(loaded.split())
