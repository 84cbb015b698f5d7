"""Exported C is compiled and called, and ONNX is run in onnxruntime, against the model itself."""

import ctypes
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import onnx
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_iris

import widemargin as wm
from raw_columns import with_column, words_and_times
from widemargin.exports import c_source, formula

COMPILERS = [name for name in ("gcc", "clang") if shutil.which(name) and sys.platform != "win32"]
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-Wshadow", "-Wundef"]
needs_compiler = pytest.mark.skipif(not COMPILERS, reason="needs gcc or clang")
IRIS, SPECIES = load_iris(return_X_y=True)


class InC:
    def __init__(self, model, folder, flags=("-O3",)):
        self.model, self.path = model, folder / "model.c"
        wm.export(model, self.path)
        for compiler in COMPILERS[1:]:
            subprocess.run([compiler, "-std=c99", *STRICT, "-fsyntax-only", self.path], check=True)
        command = [COMPILERS[0], "-std=c99", *STRICT, *flags, "-shared", "-fPIC", self.path]
        subprocess.run([*command, "-o", folder / "model.so", "-lm"], check=True)
        self.library = ctypes.CDLL(str(folder / "model.so"))
        if model.task == "regress":
            self.library.model_predict.restype = ctypes.c_double

    def run(self, rows):
        rows, model = np.ascontiguousarray(rows, np.float64), self.model
        answers = np.array([self.library.model_predict(row.ctypes) for row in rows])
        results = {
            "prediction": answers if model.classes is None else model.classes[answers],
            "decision": self._filled(self.library.model_decision, rows, len(model.intercept)),
        }
        if model.calibration is not None:
            function = self.library.model_probabilities
            results["probabilities"] = self._filled(function, rows, len(model.classes))
        return results

    def _filled(self, function, rows, width):
        out = np.empty((len(rows), width))
        assert not any(function(row.ctypes, place.ctypes) for row, place in zip(rows, out))
        return out

    def texts(self, name, count):
        table = (ctypes.c_char_p * count).in_dll(self.library, f"model_{name}")
        return [text.decode() for text in table]


class InOnnx:
    def __init__(self, model, folder):
        self.path = folder / "model.onnx"
        wm.export(model, self.path)
        onnx.checker.check_model(self.path, full_check=True)
        onnxruntime = pytest.importorskip("onnxruntime")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(self.path, options)

    def run(self, rows):
        results = self.session.run(None, {"X": np.asarray(rows, np.float64)})
        return {output.name: result for output, result in zip(self.session.get_outputs(), results)}

    def texts(self, name, count):
        return json.loads(self.session.get_modelmeta().custom_metadata_map[name])


@pytest.fixture(params=[pytest.param(InC, marks=needs_compiler), InOnnx])
def exported(request, tmp_path_factory):
    # A library is loaded only once from each path.
    return lambda model: request.param(model, tmp_path_factory.mktemp("export"))


def assert_same(export, model, queries, encoded=None, atol=1e-9):
    rows = queries if encoded is None else encoded
    results = export.run(rows.toarray() if sparse.issparse(rows) else rows)
    values = model.decision_function(queries, shape="ovo")
    np.testing.assert_allclose(results["decision"], values.reshape(len(values), -1), 1e-9, atol)
    if model.task == "regress":
        np.testing.assert_allclose(results["prediction"], model.predict(queries), 1e-9, atol)
    else:
        assert results["prediction"].tolist() == model.predict(queries).tolist()
    assert ("probabilities" in results) == (model.calibration is not None)
    if model.calibration is not None:
        expected = model.predict_proba(queries)
        np.testing.assert_allclose(results["probabilities"], expected, atol=atol)


def problem(seed, n_rows, n_features, n_classes, density=1.0):
    """Rows in unequal units. With zeros, one feature is never zero and one always is."""
    random = np.random.default_rng(seed)
    X = random.normal(0.5, 1, (n_rows, n_features)) * random.uniform(0.5, 2, n_features)
    if density < 1:
        X[:, 1:] *= random.random(X[:, 1:].shape) < density
        X[:, 3] = 0
    signal = np.sin(X @ random.normal(size=n_features)) + random.normal(0, 0.2, n_rows)
    return X, np.argsort(np.argsort(signal)) * n_classes // n_rows


@pytest.mark.parametrize(
    ("layout", "scale"), [("dense", 1), ("dense", 1e-200), ("zeros", 1e200), ("sparse", 3e-200)]
)
def test_tanimoto_at_any_magnitude(exported, layout, scale):
    X, y = problem(1, 120, 12, 3, 1.0 if layout == "dense" else 0.15)
    X[:3], X[-1, 3] = 0, 2
    X *= scale
    X[-2], X[-3], X[-4] = 5e-324, -1e308, 0
    X = sparse.csr_array(X) if layout == "sparse" else X
    model = wm.train(X[:100], y[:100], kernel="tanimoto", probability=True)
    assert set(model.support) & {0, 1, 2}
    assert_same(exported(model), model, X)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
@pytest.mark.parametrize(
    ("n_classes", "layout", "settings"),
    [
        (2, "dense", {"probability": True, "degree": 4}),
        (5, "zeros", {"probability": True, "standardize": True, "degree": 2}),
        (3, "sparse", {"bias": "regularized", "degree": 1}),
        (9, "sparse", {"task": "regress", "standardize": True}),
        (1, "dense", {"task": "outliers", "standardize": True, "nu": 0.3}),
    ],
)
def test_exports_match_the_model(exported, kernel, n_classes, layout, settings):
    n_features, density = (7, 1) if layout == "dense" else (22, 0.15)
    X, y = problem(n_classes, 160, n_features, n_classes, density)
    X[-1, 3] = 2  # A feature that no support vector may have.
    X = sparse.csr_array(X) if layout == "sparse" else X
    y = None if n_classes == 1 else 10 * y[:100] - 7
    model = wm.train(X[:100], y, kernel=kernel, coef0=0.5, **settings)
    assert_same(exported(model), model, X[100:] if y is None else X)


@pytest.mark.parametrize("column", ["seconds of a day", "milliseconds", "amounts", "one fill"])
@pytest.mark.parametrize("task", ["classify", "regress"])
def test_a_linear_model_of_raw_columns(exported, column, task):
    X, y = with_column(column, 300, task)
    model = wm.train(X, y, kernel="linear", task=task)
    assert_same(exported(model), model, X)


def test_a_wide_linear_model_of_raw_columns_stays_small(exported):
    X, y = words_and_times(120, 150_000, n_classes=3)
    export = exported(model := wm.train(X, y, kernel="linear"))
    assert_same(export, model, X[:10])
    assert export.path.stat().st_size < 300_000


def test_classes_that_straddle_blocks(exported):
    X, y = problem(0, 2600, 12, 3, density=0.2)
    model = wm.train(sparse.csr_array(X), y, C=0.1)
    assert len(model.support) > 2 * c_source.BLOCK
    assert_same(exported(model), model, X[:50])


def test_many_classes_and_their_ties(exported):
    X, y = problem(0, 400, 3, 40)
    model = wm.train(X, y, probability=True)
    assert_same(exported(model), model, X[:100])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_precomputed_kernel_takes_kernel_values(exported, n_classes):
    X, y = problem(0, 90, 4, n_classes)
    model = wm.train(X[:60] @ X[:60].T, y[:60], kernel="precomputed")
    assert_same(exported(model), model, X @ X[:60].T)


def test_model_without_support_vectors(exported):
    model = wm.train(IRIS, SPECIES, task="regress", epsilon=5)
    assert not len(model.support)
    assert_same(exported(model), model, IRIS[::10])


def test_values_of_exactly_zero_go_the_models_way(exported):
    for y in ([0, 1, 1], [0, 1, 2], None):
        model = wm.train([[0], [1], [2]], y, task="classify" if y else "outliers")
        model = replace(model, dual_coef=0 * model.dual_coef, intercept=0 * model.intercept)
        assert_same(exported(model), model, np.ones((1, 1)))


@pytest.mark.parametrize(
    ("rows", "kernel"),
    [(np.ones((5, 2)), "rbf"), (IRIS, "rbf"), (IRIS + 100, "poly"), (IRIS + 1e4, "linear")],
)
def test_rows_on_a_one_class_boundary_stay_inliers(exported, rows, kernel):
    model = wm.train(rows, task="outliers", nu=0.1, kernel=kernel)
    np.testing.assert_array_equal(exported(model).run(rows)["prediction"], model.predict(rows))


TWO_SITES = IRIS + 1e7 * (np.arange(150) % 2)[:, None] * [1, 0, 0, 0]
RARE_AND_LARGE = np.column_stack([IRIS, (1e8 + IRIS[:, 0]) * (np.arange(150) % 8 == 0)])


@pytest.mark.parametrize(
    ("X", "y", "settings", "atol"),
    [
        (IRIS[50:] + 100, SPECIES[50:], {"kernel": "poly"}, 1e-3),
        (IRIS + 1e8, SPECIES, {"gamma": 0.5}, 1e-9),
        (IRIS + 1e8, SPECIES, {"kernel": "linear"}, 1e-6),
        (IRIS + 1e8, SPECIES, {"kernel": "poly", "standardize": True}, 1e-6),
        (sparse.csr_array(IRIS + 1e8), SPECIES, {"gamma": 0.5}, 1e-9),
        (TWO_SITES, SPECIES, {"gamma": 0.5}, 1e-7),
        (sparse.csr_array(RARE_AND_LARGE), SPECIES, {"gamma": 0.5}, 1e-7),
    ],
)
def test_large_offsets_do_not_cancel(exported, X, y, settings, atol):
    model = wm.train(X, y, **settings)
    assert_same(exported(model), model, X, atol=atol)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_wide_sparse_model_stays_small(exported, kernel):
    X = sparse.random(40, 500_000, 2e-5, "csr", random_state=np.random.default_rng(0))
    model = wm.train(X, np.arange(40) % 3, kernel=kernel, gamma=0.2)
    export = exported(model)
    assert export.path.stat().st_size < 60_000
    assert_same(export, model, X[:3])


AWKWARD = [
    "*/ x /*",
    '"); exit(1); //',
    "a\\",
    "??/",
    "line\nbreak",
    "é中1",
    "=SUM(A1)",
    "${name}",
    "",
]


def test_prepared_model_takes_and_lists_the_encoded_columns(exported):
    table = pd.DataFrame({"*/ size": IRIS[:, 2], 'kind"': np.resize(AWKWARD[:6], 150)})
    table.iloc[3, 0] = np.nan
    model = wm.train(table, SPECIES, prepare=True)
    export, names = exported(model), list(model.encoding.feature_names)
    assert len(names) == 7 and export.texts("features", 7) == names
    assert_same(export, model, table, model.encoding.transform(table))


def test_labels_stay_text(exported):
    model = wm.train(IRIS, np.resize(AWKWARD, 150), gamma=5)
    export = exported(model)
    assert export.texts("labels", len(AWKWARD)) == sorted(AWKWARD)
    assert_same(export, model, IRIS)


@pytest.mark.parametrize(
    "labels",
    [[False, True], [-3.0, 4.0], [2**62, 2**62 + 1], np.uint8([3, 200]), np.array([1, 2], object)],
)
def test_onnx_labels_keep_their_kind(labels, tmp_path):
    model = wm.train(IRIS, np.asarray(labels)[SPECIES % 2])
    assert_same(InOnnx(model, tmp_path), model, IRIS)


def test_onnx_takes_empty_batches_and_passes_nan_on(tmp_path):
    X = sparse.hstack([RARE_AND_LARGE, sparse.eye(150)], "csr")
    export = InOnnx(wm.train(X, SPECIES, gamma=0.5, probability=True), tmp_path)
    assert export.run(np.zeros((0, 155)))["probabilities"].shape == (0, 3)
    assert np.isnan(export.run(np.diag(np.full(155, np.inf)))["decision"]).all()


@needs_compiler
def test_c_labels_keep_the_training_files_spelling(tmp_path):
    model = replace(wm.train(IRIS, SPECIES % 2), origin={"labels": ["000", "+1"]})
    assert InC(model, tmp_path, ["-O0"]).texts("labels", 2) == ["000", "+1"]


@needs_compiler
@pytest.mark.parametrize("kernel", ["rbf", "sigmoid"])
def test_inline_exponential_is_accurate_over_its_whole_range(kernel, tmp_path):
    model = wm.train([[0.0], [1.0]], [0, 1], task="regress", kernel=kernel, gamma=1)
    model = replace(
        model,
        vectors=np.array([[float(kernel == "sigmoid")]]),
        support=np.zeros(1, int),
        dual_coef=np.ones((1, 1)),
        intercept=np.zeros(1),
    )
    x = np.append(np.linspace(-30, 30, 3001), [1e-9, 1e4, -1e150])
    expected = np.exp(-(x**2)) if kernel == "rbf" else np.tanh(x)
    result = InC(model, tmp_path).run(x[:, None])["prediction"]
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-15)


@needs_compiler
@pytest.mark.parametrize(("task", "mark"), [("classify", -1), ("outliers", 0), ("regress", np.nan)])
def test_c_marks_invalid_rows(task, mark, tmp_path):
    model = wm.train(IRIS, None if task == "outliers" else SPECIES, task=task, kernel="poly")
    library = InC(model, tmp_path, ["-O1"]).library
    for bad in (np.nan, -np.inf, 1e300):
        np.testing.assert_equal(library.model_predict(np.array([1, 1, bad, 1]).ctypes), mark)


@needs_compiler
def test_c_is_safe_from_many_threads_and_has_no_heap(tmp_path):
    X, y = problem(0, 900, 9, 3)
    export = InC(wm.train(X, y), tmp_path)
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(list(pool.map(export.run, [X] * 4)), [export.run(X)] * 4)
    assert b"alloc" not in (tmp_path / "model.so").read_bytes()


@pytest.mark.parametrize("compiler", COMPILERS)
def test_two_exports_link_into_one_program_through_their_declarations(compiler, tmp_path):
    X, y = problem(0, 80, 12, 3, density=0.2)
    first, second = wm.train(X, y, probability=True), wm.train(X, y, kernel="linear")
    wm.export(first, tmp_path / "spam-v2.c")
    wm.export(second, tmp_path / "2 é.c")
    (tmp_path / "main.c").write_text(
        f"""
        #include <stdio.h>
        #define SPAM_V2_DECLARATIONS_ONLY
        #include "spam-v2.c"
        int model_2_predict(const double *x);
        int main(void) {{
            const double x[SPAM_V2_N_FEATURES] = {{{", ".join(map(str, X[0]))}}};
            printf("%s %d", spam_v2_labels[spam_v2_predict(x)], model_2_predict(x));
            return 0;
        }}\n"""
    )
    command = [compiler, "-std=c99", "-O3", *STRICT, *tmp_path.glob("*.c"), "-lm", "-o", "main"]
    subprocess.run(command, cwd=tmp_path, check=True)
    out = subprocess.check_output(tmp_path / "main", text=True)
    assert out == f"{first.predict(X[:1])[0]} {second.predict(X[:1])[0]}"


def test_libsvm_ending_writes_a_libsvm_model(tmp_path):
    model = wm.train(IRIS, SPECIES)
    wm.export(model, tmp_path / "iris.LIBSVM")
    assert (tmp_path / "iris.LIBSVM").read_text().startswith("svm_type c_svc")
    np.testing.assert_equal(wm.load(tmp_path / "iris.LIBSVM").predict(IRIS), model.predict(IRIS))


def assert_refused(model, path, message):
    path.write_text("earlier")
    with pytest.raises(ValueError, match=message):
        wm.export(model, path)
    assert path.read_text() == "earlier" and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("ending", [".c", ".onnx"])
def test_models_that_cannot_be_reproduced_are_refused(ending, tmp_path, monkeypatch):
    path = tmp_path / f"model{ending}"
    assert_refused(wm.train(IRIS, SPECIES, kernel=lambda A, B: A @ B.T), path, "Python function")
    poly = wm.train(IRIS[50:], SPECIES[50:], kernel="poly")
    assert_refused(replace(poly, vectors=poly.vectors + 1e5), path, "rounding.*standardize")
    monkeypatch.setattr(formula, "MAX_EXPORT_NUMBERS", 20)
    assert_refused(poly, path, "limit is 20")


def test_what_c_cannot_hold_is_refused(tmp_path, monkeypatch):
    model, path = wm.train(IRIS, SPECIES), tmp_path / "model.c"
    for label in ("a\0b", "x" * 5000):
        assert_refused(replace(model, classes=np.array(["a", "b", label])), path, "C string")
    monkeypatch.setattr(c_source, "MAX_EXPORT_STACK", 1000)
    assert_refused(model, path, "stack")


def test_unknown_endings_and_other_objects_are_refused(tmp_path):
    assert_refused(wm.train(IRIS, SPECIES), tmp_path / "model.h", r"\.c, \.onnx, \.libsvm")
    with pytest.raises(TypeError, match="model_"):
        wm.export(wm.SVC(), tmp_path / "model.c")
