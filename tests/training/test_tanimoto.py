"""The Tanimoto kernel through each interface, against its NumPy twin."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm

import oracle
import widemargin as wm
from command_helpers import Command, write_rows
from problems import FORMS, rows_and_targets

LAYOUTS = [np.asarray, sparse.csr_array]


def train(X, y, **keywords):
    return wm.train(X, y, kernel="tanimoto", **keywords)


def twin_values(model, X, queries):
    values = oracle.tanimoto(oracle.dense(queries), oracle.dense(X)[model.support])
    return values @ model.dual_coef[0] + model.intercept


def assert_predicts_as_the_twin(model, X, queries):
    """Many copies make a batch, which must have the bits of the single rows."""
    count = queries.shape[0]
    batch = queries[np.tile(np.arange(count), 600 // count)]
    values = model.decision_function(batch)[:count]
    assert_allclose(values, twin_values(model, X, queries), atol=1e-10)
    assert_array_equal(values, [model.decision_function(queries[[i]])[0] for i in range(count)])
    assert_array_equal(model.predict(batch)[:count], model.classes[(values > 0) * 1])


def test_the_twin_is_the_formula():
    rows = np.array([[1.0, 1, 0], [1, 0, 1], [0, 0, 0], [-1, -1, 0]])
    assert_allclose(oracle.tanimoto(rows, rows)[[0, 2]], [[1, 1 / 3, 0, -1 / 3], [0, 0, 1, 0]])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("n_features", "density"), [(4, 1), (60, 0.05)])
def test_every_formulation_converges(form, n_features, density):
    X, y = rows_and_targets(FORMS[form]["task"], 800, n_features, density=density)
    X = X if density == 1 else sparse.csr_array(X)
    oracle.assert_converged(train(X, y, **FORMS[form]), X, y)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("scale", [1, 1e-300, 1e-30, 1e30, 1e300])
def test_any_magnitude(layout, scale):
    X, y = rows_and_targets("classify", 500, 8, density=0.3)
    X *= scale
    model = train(layout(X), y)
    oracle.assert_converged(model, X, y)
    assert not X[model.support].any(axis=1).all()  # A row of zeros is a support vector.
    extremes = np.outer([0, 5e-324, 1e-200, 1e-25, 1e25, 1e200, -1e308], np.ones(8))
    assert_predicts_as_the_twin(model, X, layout(np.vstack([X[:20], extremes])))


def test_rows_of_very_different_lengths():
    X, y = rows_and_targets("classify", 600)
    X *= np.resize([1e-110, 1, 1e110], (600, 1))
    model = train(X, y)
    oracle.assert_converged(model, X, y)
    assert_predicts_as_the_twin(model, X, X[:30])
    X[0] *= 1e-100
    with pytest.raises(ValueError, match="too large beside others for the tanimoto"):
        train(X, y)


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_unseen_columns_count_in_a_query(scale):
    X, y = rows_and_targets("classify", 200, 10, density=0.2)
    X = np.pad(X * scale, [(0, 0), (0, 4000)])
    queries = X[:12].copy()
    queries[:8, [50, 3000]] = scale, -2 * scale
    queries[8:10] = 0
    queries[8, 70], queries[9, 70] = 1e-320, 1e308
    model = train(sparse.csr_array(X), y)
    for layout in LAYOUTS:
        assert_predicts_as_the_twin(model, X, layout(queries))


def test_estimators_and_probabilities():
    X, y = rows_and_targets("classify", 300, n_classes=3)
    ours = wm.SVC(kernel="tanimoto", tol=1e-7, probability=True, random_state=0).fit(X, y)
    peer = svm.SVC(kernel=oracle.tanimoto, tol=1e-7).fit(X, y)
    assert_allclose(ours.decision_function(X), peer.decision_function(X), atol=1e-4)
    assert (ours.predict_proba(X).argmax(axis=1) == ours.predict(X)).mean() > 0.9


def test_tune_searches_only_c():
    X, y = rows_and_targets("classify", 150)
    ours = wm.tune(X, y, kernel="tanimoto", random_state=0)
    assert list(ours.axes) == ["C"]
    oracle.assert_converged(ours.model, X, y)
    with pytest.raises(ValueError, match="tanimoto kernel does not use"):
        wm.tune(X, y, kernel="tanimoto", gamma=[1, 2])


def test_saving(tmp_path):
    X, y = rows_and_targets("classify", 100)
    model = train(X, y)
    model.save(tmp_path / "model.wm")
    for copy in wm.load(tmp_path / "model.wm"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.decision_function(X), model.decision_function(X))


def test_refusals_name_the_kernel(tmp_path):
    X, y = rows_and_targets("classify", 50)
    with pytest.raises(ValueError, match="standardize=True does not apply to the tanimoto"):
        train(X, y, standardize=True)
    with pytest.raises(ValueError, match="cannot hold the tanimoto kernel"):
        wm.export(train(X, y), tmp_path / "svm.libsvm")
    assert not list(tmp_path.iterdir())


def test_tables_are_encoded_but_not_standardised(tmp_path, monkeypatch, capsys):
    X, y = rows_and_targets("classify", 80, 2)
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": np.resize(["x", "y", "z"], 80)})
    table.loc[3, "a"] = np.nan
    monkeypatch.chdir(tmp_path)
    table.assign(y=y).to_csv("data.csv", index=False)
    command = Command(capsys)
    command("train data.csv --target y --kernel tanimoto -o trained.wm")
    command("tune data.csv --target y --kernel tanimoto -o tuned.wm")
    assert "tanimoto" in command.error("train data.csv --target y --kernel tanimoto --standardize")
    tuned = wm.tune(table, y, kernel="tanimoto", prepare=True).model
    for model in train(table, y, prepare=True), tuned, *map(wm.load, ["trained.wm", "tuned.wm"]):
        assert model.scaling is None
        rows = model.encoding.transform(table)
        assert_allclose(model.decision_function(table), twin_values(model, rows, rows), atol=1e-10)


def test_the_command_counts_features_that_the_model_lacks(tmp_path, monkeypatch, capsys):
    X, y = rows_and_targets("classify", 60, 6)
    monkeypatch.chdir(tmp_path)
    write_rows("train.svm", X[:, :4], y)
    write_rows("test.svm", X, y)
    command = Command(capsys)
    command("train train.svm --kernel tanimoto -o model.wm")
    found = json.loads(command("predict model.wm test.svm --scores --json").out)["predictions"]
    expected = twin_values(wm.load("model.wm"), X * [1, 1, 1, 1, 0, 0], X)
    assert_allclose([row["scores"][0] for row in found], expected, atol=1e-5)
