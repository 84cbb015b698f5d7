import copy
import dataclasses
import datetime as dt
import io
import json
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import widemargin as wm
from widemargin.core.arrays import Csr
from widemargin.core.limits import MAX_CATEGORIES
from widemargin.preparation import Encoding, as_table, drop_unlabelled
from widemargin.preparation.rules import weighted_median

MIXED = {
    "size": [1.5, None, 4.0, 2.0],
    "count": [3, 1, None, 1],
    "colour": ["red", "blue", None, "red"],
    "ripe": [True, False, True, None],
    "picked": [dt.date(1970, 1, 2), None, dt.date(1970, 1, 4), dt.date(1970, 1, 11)],
}
MIXED_FEATURES = [[1.5, 3, 0, 1, 1, 1], [2, 1, 1, 0, 0, 3], [4, 1, 0, 1, 1, 3], [2, 1, 0, 1, 1, 10]]


def encoded(cells, name="x"):
    return Encoding.fit({name: cells}).transform({name: cells})


def as_csv():
    return io.BytesIO(pd.DataFrame(MIXED).to_csv(index=False).encode())


FORMS = {
    "dict": lambda: MIXED,
    "records": lambda: [dict(zip(MIXED, row)) for row in zip(*MIXED.values())],
    "pandas": lambda: pd.DataFrame(MIXED, index=[9, 9, 2, 0]),
    "pandas nullable": lambda: pd.DataFrame(MIXED).convert_dtypes(),
    "pandas arrow": lambda: pa.table(MIXED).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas category": lambda: pd.DataFrame(MIXED).astype({"colour": "category"}),
    "pandas csv": lambda: pd.read_csv(as_csv()),
    "pandas csv dates": lambda: pd.read_csv(as_csv(), parse_dates=["picked"]),
    "pandas csv text": lambda: pd.read_csv(as_csv(), dtype=str, keep_default_na=False),
    "polars": lambda: pl.DataFrame(MIXED),
    "polars category": lambda: pl.DataFrame(MIXED).cast({"colour": pl.Categorical}),
    "polars csv": lambda: pl.read_csv(as_csv()),
    "arrow": lambda: pa.table(MIXED),
    "arrow batch": lambda: pa.record_batch(MIXED),
    "arrow dictionary": lambda: pa.table(
        MIXED | {"colour": pa.array(MIXED["colour"]).dictionary_encode()}
    ),
    "masked": lambda: MIXED | {"count": np.ma.masked_equal([3, 1, 99, 1], 99)},
    "decimal and bytes": lambda: (
        MIXED
        | {"size": [Decimal("1.5"), None, Decimal(4), 2], "colour": [b"red", b"blue", None, b"red"]}
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_kind_of_table_gives_the_same_encoding(form):
    table = FORMS[form]()
    encoding = Encoding.fit(table)
    assert encoding == Encoding.fit(MIXED)
    assert " ".join(encoding.feature_names) == "size count colour=blue colour=red ripe picked"
    assert_array_equal(encoding.transform(table), MIXED_FEATURES)
    for row in range(4):
        one = as_table(table)[row : row + 1]
        assert_array_equal(encoding.transform(one), MIXED_FEATURES[row : row + 1])


def test_input_is_not_modified():
    rows = np.array([[1.0, np.nan], [np.nan, 4.0]])
    assert_array_equal(Encoding.fit(rows).transform(rows), [[1, 4], [1, 4]])
    assert np.isnan(rows).sum() == 2


def test_summary_says_what_was_done():
    assert dict(Encoding.fit(MIXED | {"notes": [None] * 4}).summary()) == {
        "size": "numbers; 1 missing, filled with 2",
        "count": "numbers; 1 missing, filled with 1",
        "colour": "2 categories, one-hot ('blue', 'red'); 1 missing, filled with 'red'",
        "ripe": "true or false, as 1 or 0; 1 missing, filled with 1",
        "picked": "dates, as days since 1970; 1 missing, filled with 1970-01-04",
        "notes": "left out: it has no values",
    }


def test_columns_are_matched_by_name():
    encoding = Encoding.fit(MIXED)
    shuffled = {"extra": [[1], [2], [3], [4, 5]]} | {
        f" {name.upper()}": MIXED[name] for name in reversed(MIXED)
    }
    assert_array_equal(encoding.transform(shuffled), MIXED_FEATURES)
    with pytest.raises(ValueError, match="no column 'count'"):
        encoding.transform({name: MIXED[name] for name in MIXED if name != "count"})


def test_a_column_never_stands_in_for_its_lookalike():
    with pytest.raises(ValueError, match="no column 'A'"):
        Encoding.fit({"a": [1, 2], "A": [3, 4]}).transform({"a": [1]})


def test_one_row_may_be_a_dict_of_values():
    row = {name: cells[1] for name, cells in MIXED.items()}
    assert_array_equal(Encoding.fit(MIXED).transform(row), [MIXED_FEATURES[1]])


def test_unseen_categories_are_zeros_and_counted():
    encoding = Encoding.fit({"c": ["a", "b"]})
    table = {"c": ["z", "b", "z", None]}
    assert_array_equal(encoding.transform(table), [[0, 0], [0, 1], [0, 0], [1, 0]])
    assert encoding.count_unseen(table) == {"c": 2}


def test_categories_match_by_value():
    encoding = Encoding.fit({"c": ["007", "TRUE", "caf\u00e9", "a", "b"]})
    assert encoding.feature_names == ("c=7", "c=True", "c=a", "c=b", "c=café")
    for cells, place in [
        (np.array([7]), 0),
        ([7.0], 0),
        (np.array([True]), 1),
        ([" cafe\u0301"], 4),
    ]:
        assert_array_equal(encoding.transform({"c": cells}), np.eye(5)[[place]])


def test_typographic_signs_match_typed_ones():
    assert Encoding.fit({"c": ["it's a - b", "it’s\xa0a – b"]}).feature_names == ("c=it's a - b",)


def test_common_gaps_are_a_category():
    encoding = Encoding.fit({"garage": ["None"] * 10 + ["small"] * 30})
    assert encoding.feature_names == ("garage=(missing)", "garage=small")
    assert_array_equal(encoding.transform({"garage": np.array([np.nan])}), [[1, 0]])


def test_lookalike_categories_are_pointed_out():
    assert "'St Ives' and 'St. Ives' differ" in str(Encoding.fit({"c": ["St. Ives", "St Ives"]}))
    assert "differ" not in str(Encoding.fit({"c": ["AB+", "AB-", "a", "A"]}))


@pytest.mark.parametrize("seed", range(20))
def test_a_weight_is_that_many_copies(seed):
    rng = np.random.default_rng(seed)
    table = as_table(
        {
            "x": np.where(rng.random(150) < 0.2, np.nan, rng.normal(size=150)),
            "few": rng.choice(["a", "b", "c", ""], 150, p=[0.32, 0.32, 0.31, 0.05]),
            "many": np.char.add("k", rng.integers(50, size=150).astype(str)),
        }
    )
    weights = rng.integers(4, size=150)
    weighted = Encoding.fit(table, weights)
    copied = Encoding.fit(table[np.repeat(np.arange(150), weights)])
    assert weighted.feature_names == copied.feature_names
    assert_array_equal(weighted.transform(table), copied.transform(table))


@pytest.mark.parametrize("seed", range(20))
def test_weighted_median_matches_numpy(seed):
    rng = np.random.default_rng(seed)
    numbers, weights = rng.normal(size=1 + seed % 5), rng.integers(1, 3, 1 + seed % 5)
    assert weighted_median(numbers, weights) == np.median(np.repeat(numbers, weights))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.5", "2", "oops", "3"], r"Row 2 \(counting from 0\), column 'x': 'oops' is not a num"),
        (["mm", "1", "2"], "'mm' is not a number.*units"),
        (["1,5", "2,5", "3"], "'1,5' is not a number.*decimals"),
        (["1.234,5", "1 234,5", "1'234.5"], "'1.234,5' is not a number"),
        (["5 kg", "6 kg", "7.5 kg"], "without the 'kg'"),
        (["$5", "$1,200", "-$7"], r"without the '\$'"),
        (["5%", "6%", "7%"], "without the '%'"),
        (["46.2-", "36-", "42-"], "without the '-'"),
        (["(3)", "(1)", "(2)"], "such as -12.5"),
        (["about 1.5", "about 2.5", "about 3.5"], "without the 'about'"),
        (["80 sq ft", "90 sq ft", "95 sq ft"], "without the 'sq ft'"),
        (["EUR 5", "EUR 6", "EUR 7"], "without the 'EUR'"),
        (["unknown"] * 20 + ["1", "2", "3"], "'unknown' is not a number.*categorical dtype"),
        (["1", "#DIV/0!", "2"], "'#DIV/0!' is not a number"),
        ([1.0, np.inf], "Row 1.*infinite"),
        (["1", "-inf"], "Row 1.*infinite"),
        (["2024-01-01", "2024-01-02", "soon"], "'soon' is not a date"),
        (["01/02/2024", "03/04/2024"], "day or the month first"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], "'01/15/2024' is not a date"),
        ([[1], [2, 3]], "holds a list"),
        (np.array([1j, 2j]), "holds a complex"),
    ],
)
def test_a_misread_column_is_refused(cells, message):
    with pytest.raises(ValueError, match=message):
        Encoding.fit({"x": cells})


@pytest.mark.parametrize(
    "cells",
    [
        ["18_24", "25_34", "35_44"],
        ["10-19", "20-29", "30-39"],
        ["<30", "30-60", ">60"],
        ["4th", "5th", "6th"],
        ["36 months", "60 months"],
        ["Class 1", "Class 2", "Class 3"],
        ["1.2.10", "1.2.11", "1.3.10"],
        ["+", "-"],
        ["True", "False", "maybe"],
        pd.Categorical(["0", "1", "3+"]),
        pd.Categorical([10115, 80331, 20095]),
    ],
)
def test_categories_that_look_a_little_like_numbers(cells):
    assert_array_equal(encoded(cells).sum(axis=0), np.ones(len(cells)))


def test_text_is_refused_at_prediction_where_numbers_were_learnt():
    with pytest.raises(ValueError, match="Row 0.*'big' is not a number"):
        Encoding.fit({"x": [1, 2]}).transform({"x": ["big"]})


def test_spellings_of_numbers_and_gaps():
    cells = ["+1", " 2 ", "3e0", "−4", "５．０", "?", "N/A", "", "-"]
    assert_array_equal(encoded(cells)[:, 0], [1, 2, 3, -4, 5, 2, 2, 2, 2])


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%A, %B %d, %Y"]
    + ["%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M:%S.%f"],
)
def test_dates_match_the_calendar(form):
    moments = [dt.datetime(1999, 2, 1, 0, 30), dt.datetime(2024, 2, 29, 12, 5)]
    texts = [moment.strftime(form) for moment in moments]
    days = [
        (dt.datetime.strptime(text, form) - dt.datetime(1970, 1, 1)) / dt.timedelta(1)
        for text in texts
    ]
    assert_allclose(encoded(texts)[:, 0], days, rtol=1e-15)


def test_the_order_of_day_and_month_is_kept_for_prediction():
    query = {"d": ["02/01/1970"]}
    assert Encoding.fit({"d": ["13/01/2024"]}).transform(query) == 1
    assert Encoding.fit({"d": ["01/13/2024"]}).transform(query) == 31
    with pytest.raises(ValueError, match="not a date in the column's form"):
        Encoding.fit({"d": ["2024-01-13"]}).transform(query)


def test_zones_times_and_durations():
    zoned = pd.Series(pd.to_datetime(["1970-01-02 06:00+06:00", None]))
    assert_array_equal(encoded(zoned), [[1], [1]])
    assert_array_equal(encoded([dt.time(1, 0, 5), "1:00 PM"]), [[3605], [46800]])
    spans = pd.Series(pd.to_timedelta([90_000, -5], unit="s"))
    for cells in (spans, spans.astype(str), [span.to_pytimedelta() for span in spans]):
        assert_array_equal(encoded(cells), [[90_000], [-5]])


def test_identifiers_are_left_out_and_named():
    count = np.arange(20)
    table = {"name": [f"person {n}" for n in count], "PassengerId": count, "Unnamed: 0": count}
    kept = {"paid": count * 7, "shop_id": count % 2, "index": count / 7}
    encoding = Encoding.fit(table | kept)
    assert encoding.feature_names == tuple(kept)
    assert [name for name, action in encoding.summary() if "identifier" in action] == list(table)
    assert encoding.transform(kept).shape == (20, 3)
    with pytest.raises(ValueError, match="no column to learn from. 'name' was left out"):
        Encoding.fit(table)


def test_wide_encodings_are_bounded_and_sparse():
    shops = np.char.add("shop ", (np.arange(4_000) % 1_000).astype(str))
    table = {"x": np.arange(4_000.0), "shop": shops}
    encoding = Encoding.fit(table)
    rows = encoding.transform(table)
    assert isinstance(rows, Csr)
    assert rows.shape == (4_000, 1 + MAX_CATEGORIES)
    kept = [name.removeprefix("shop=") for name in encoding.feature_names[1:]]
    assert_array_equal(rows.toarray(), np.c_[table["x"], shops[:, None] == kept])
    assert f"{1_000 - MAX_CATEGORIES} rare ones" in str(encoding)


def test_round_trips_and_immutability():
    encoding = Encoding.fit(MIXED | {"d": ["13/01/2024"] * 4, "e": [None] * 4})
    assert (
        Encoding.from_json(json.loads(json.dumps(encoding.to_json(), allow_nan=False))) == encoding
    )
    assert pickle.loads(pickle.dumps(encoding)) == encoding
    with pytest.raises(dataclasses.FrozenInstanceError):
        encoding.rules = ()


@pytest.mark.parametrize("junk", [None, [], {}, "x", -1, 10**400, float("nan"), [[]], ["a", "a"]])
def test_damaged_json_is_refused_or_harmless(junk):
    good = Encoding.fit(MIXED).to_json()
    for damaged in (junk, {"columns": junk}, {"columns": [junk]}):
        with pytest.raises(ValueError):
            Encoding.from_json(damaged)
    for place, rule in enumerate(good["columns"]):
        for key in rule.keys() - {"name"}:
            damaged = copy.deepcopy(good)
            damaged["columns"][place][key] = junk
            try:
                encoding = Encoding.from_json(damaged)
            except ValueError:
                continue
            assert np.isfinite(encoding.transform(MIXED)).all()
            assert len(encoding.summary()) == len(MIXED)


@pytest.mark.parametrize(
    ("table", "error", "message"),
    [
        ("penguins.csv", TypeError, "Expected a table"),
        (np.ones(3), TypeError, "Expected a table"),
        ({}, ValueError, "no columns"),
        ({"a": []}, ValueError, "no rows"),
        ({"a": [1, 2], "b": [1]}, ValueError, "'b' has 1 rows, but 'a' has 2"),
        ({"a": np.ones((2, 2))}, ValueError, "flat sequence"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), ValueError, "2 columns named 'a'"),
    ],
)
def test_what_is_not_a_table_is_refused(table, error, message):
    with pytest.raises(error, match=message):
        Encoding.fit(table)


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (["NA", None, " ", "b"], ["NA", "b"]),
        ([1, np.nan, None, 2], [1, 2]),
        (np.array([[0.5], [np.nan], [np.nan], [2]]), [0.5, 2]),
        (pd.array([True, None, None, False]), [True, False]),
        (pl.Series(["a", None, None, "b"]), ["a", "b"]),
        (pa.array(["a", None, None, "b"]).dictionary_encode(), ["a", "b"]),
    ],
)
def test_rows_without_a_target_are_dropped(y, expected):
    table, targets, weights, _ = drop_unlabelled({"x": [1, 2, 3, "four"]}, y, [5, 6, 7, 8])
    assert_array_equal(targets, np.array(expected), strict=True)
    assert_array_equal(weights, [5, 8])
    with pytest.raises(ValueError, match="Row 3 "):
        Encoding.fit(table)


def test_targets_must_fit_the_table():
    with pytest.raises(ValueError, match="table's 4 rows"):
        drop_unlabelled(MIXED, [1, 2], None)
    with pytest.raises(ValueError, match="No row has a target"):
        drop_unlabelled(MIXED, [None] * 4, None)


def test_support_counts_the_rows_without_a_target():
    x = np.arange(12.0)
    y = [None, "low", None, *["low"] * 3, None, *["high"] * 5]
    model = wm.train({"x": x}, y, prepare=True, sample_weight=2.0)
    np.testing.assert_array_equal(x[model.support], model.support_vectors[:, 0])
    with pytest.raises(ValueError, match="no rows to predict"):
        model.predict({"x": x[:0]})
    with pytest.raises(ValueError, match="prepare must be True or False"):
        wm.train({"x": x}, y, prepare="no")


def test_python_warns_of_a_column_that_is_left_out_for_numbering_the_rows():
    X = np.column_stack([np.arange(50), np.random.default_rng(0).normal(size=50)])
    with pytest.warns(UserWarning, match="Column '0' is left out.*To keep it"):
        assert wm.train(X, X[:, 1] > 0, prepare=True).feature_names == ("1",)
