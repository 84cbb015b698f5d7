from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_array_equal
from scipy import sparse

import widemargin as wm
from widemargin.core.inputs import (
    check_labels,
    check_queries,
    check_rows,
    check_targets,
    check_weights,
    column_names,
)

ROWS = np.arange(12.0).reshape(4, 3)


@pytest.mark.parametrize(
    "X",
    [
        ROWS.tolist(),
        ROWS.astype(str),
        ROWS.astype(object),
        ROWS.astype(">f8"),
        ROWS.astype(np.float16),
        ROWS.astype(np.longdouble),
        np.asfortranarray(ROWS),
        np.ma.masked_array(ROWS),
        [[Decimal(value) for value in row] for row in ROWS],
        pd.DataFrame(ROWS).astype("Int64"),
        pa.table(dict(zip("abc", ROWS.T))),
    ],
)
def test_numbers_in_any_dress(X):
    assert_array_equal(check_rows(X), ROWS)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_are_not_copied(dtype):
    X = ROWS.astype(dtype)
    assert np.shares_memory(check_rows(X), X)


@pytest.mark.parametrize("row", [2, 4000])
@pytest.mark.parametrize(
    ("cell", "error", "words"),
    [
        (None, ValueError, "NaN"),
        (pd.NA, ValueError, "NaN"),
        ("n/a", ValueError, "'n/a'"),
        (10**400, ValueError, "1000"),
        ({}, TypeError, "{}"),
        (pd.Timestamp("2020"), TypeError, "Timestamp"),
    ],
    ids=["None", "NA", "word", "huge", "dict", "date"],
)
def test_a_cell_that_is_no_number_is_located(row, cell, error, words):
    X = np.ones((5000, 3), object)
    X[row, 1] = cell
    with pytest.raises(error, match=f"{words}.* row {row}, feature 1 "):
        check_rows(X)
    with pytest.raises((error, ValueError), match=f"y .* row {row} "):
        check_targets(X[:, 1], len(X))


@pytest.mark.parametrize(
    ("X", "words"),
    [
        ([[1, 2], [3]], "one length"),
        (ROWS[0], "Reshape"),
        (ROWS[:, :0], "no columns"),
        (ROWS * 1j, "Complex"),
        (sparse.csr_array(ROWS * 1j), "Complex"),
        (ROWS.astype("datetime64[D]"), "datetime64"),
        (np.ma.masked_equal(ROWS, 5), "NaN at row 1, feature 2"),
    ],
)
def test_bad_rows(X, words):
    with pytest.raises(ValueError, match=words):
        check_rows(X)


@pytest.mark.parametrize(
    "y",
    [
        [0, 1, np.nan],
        ["a", "b", np.nan],
        ["a", "b", None],
        pd.Series(["a", "b", None], dtype="string"),
        pd.Series([True, False, None], dtype="boolean"),
        np.ma.masked_equal([0, 1, 2], 2),
    ],
)
def test_a_missing_label_is_located(y):
    with pytest.raises(ValueError, match="missing label at row 2"):
        check_labels(y, 3)


def test_the_word_nan_is_a_label():
    assert check_labels(["nan", "a", "nan"], 3)[0].tolist() == ["a", "nan"]


@pytest.mark.parametrize(
    ("y", "words"),
    [
        ([0, 0.5, 1], "regress"),
        ([0, 1], "3 rows but y has 2"),
        (np.eye(3), "1d array"),
        (np.array(["a", 1, 2], object), "different types"),
        (sparse.csr_array(np.ones((3, 1))), "dense"),
    ],
)
def test_bad_labels(y, words):
    with pytest.raises(ValueError, match=words):
        check_labels(y, 3)


@pytest.mark.parametrize(
    ("weights", "words"),
    [([1, 1], "each row"), ([0, 0, 0], "zero"), ([1, 1e308, 1], "row 1"), ([1, 1, "a"], "row 2")],
)
def test_bad_weights(weights, words):
    with pytest.raises(ValueError, match=words):
        check_weights(weights, 3)


def test_column_names():
    columns = {"a": [1], "column_names": [2]}
    assert column_names(pd.DataFrame(columns)) == column_names(pa.table(columns)) == (*columns,)
    assert column_names(pd.DataFrame(ROWS)) is column_names(ROWS) is None


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"task": "cluster"}, "task must be one of"),
        ({"max_iter": 10**30}, "max_iter"),
        ({"memory": 0}, "memory"),
        ({"class_weight": {0: "heavy"}}, r"class_weight\[0\]"),
        ({"task": "regress", "probability": True}, "do not apply"),
        ({"nu": 0.5, "bias": "regularized"}, "bias='free'"),
        ({"kernel": "precomputed", "standardize": True}, "no features"),
    ],
)
def test_bad_settings(settings, words):
    with pytest.raises(ValueError, match=words):
        wm.train(ROWS, [0, 1, 0, 1], **settings)


def test_partly_named_columns_are_not_taken_by_position():
    with pytest.raises(ValueError, match="lacks the columns"):
        check_queries(pd.DataFrame({"b": [1.0], 0: [2.0]}), 2, ("a", "b"))


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="older scikit-learn")
@pytest.mark.parametrize(
    ("interface", "kind"), [("sparray", sparse.csr_array), ("spmatrix", sparse.csr_matrix)]
)
def test_sparse_rows_come_back_in_scikit_learn_s_interface(interface, kind):
    X, y = sparse.csr_array(np.eye(4)), [0, 0, 1, 1]
    with sklearn.config_context(sparse_interface=interface):
        vectors = wm.train(X, y).support_vectors
    assert type(vectors) is kind and (vectors != X).nnz == 0
