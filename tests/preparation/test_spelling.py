"""Categories and classes that are typed in several ways, and columns that number the rows."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import widemargin as wm
from model_kinds import SAVED
from widemargin.cli.labels import named_class
from widemargin.preparation import Encoding

DREAMS = ["Dream", "dream", "ＤＲＥＡＭ"]


def categories(counts):
    cells = [cell for cell, count in counts.items() for _ in range(count)]
    return Encoding.fit({"c": cells}).rules[0].categories


def write_table(name, **columns):
    pd.DataFrame(columns).to_csv(name, index=False)


def birds(n=90):
    """Islands and species as they should be spelled, and as they were typed."""
    rng = np.random.default_rng(0)
    island = np.array(["Dream", "Biscoe", "Torgersen"])[np.arange(n) % 3]
    mass = rng.normal(size=n).round(2)
    species = np.where(mass + (island == "Dream") > 0.3, "Gentoo", "Adelie")
    wide = {code: code + 0xFEE0 for code in range(ord("A"), ord("Z") + 1)}
    slips = [str, str.lower, str.upper, lambda text: text.upper().translate(wide)]

    def typed(cells):
        return [*cells[:9], *(slips[rng.integers(4)](str(cell)) for cell in cells[9:])]

    clean = {"island": island, "mass": mass, "species": species}
    return clean, clean | {"island": typed(island), "species": typed(species)}


@pytest.mark.parametrize(
    "spellings",
    [
        DREAMS,
        DREAMS[::-1],
        ["New York", "new  york", "NEW\tYORK", "New\u3000York", "New\u2009York", "New\nYork"],
        ["Straße", "STRASSE", "strasse"],
        ["Café", "CAFE\u0301", "café"],
        ["office", "oﬃce", "of\xadfice", "\u200eoffice", "off\u200bice"],
        ["ガス", "ｶﾞｽ"],
        ["İzmir", "izmir", "IZMIR"],
        ["ΟΔΟΣ", "οδος", "οδοσ"],
        ["e-mail", "E\u2011mail", "e–Mail"],
        ["A", "Ａ"],
    ],
)
def test_spellings_are_one_category_named_as_the_first(spellings):
    encoding = Encoding.fit({"c": [*spellings, "other"]})
    assert set(encoding.feature_names) == {f"c={spellings[0]}", "c=other"}
    assert "merged" in str(encoding)
    # Prediction knows the spellings that training never saw, too.
    encoding = Encoding.fit({"c": [spellings[0], "other", "other"]})
    expected = encoding.transform({"c": spellings[:1] * len(spellings)})
    assert_array_equal(encoding.transform({"c": spellings}), expected)
    assert encoding.count_unseen({"c": spellings}) == {}


@pytest.mark.parametrize(
    "pair", [("AB+", "AB-"), ("a part", "apart"), ("año", "ano"), ("up to 10²", "up to 102")]
)
def test_different_words_stay_apart(pair):
    assert len(categories(dict.fromkeys(pair, 1))) == 2


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"a": 50, "A": 50}, ("A", "a")),
        ({"a": 1, "A": 1}, ("A", "a")),
        ({"a": 900, "A": 60, "b": 40}, ("A", "a", "b")),
        ({"a": 50, "A": 50, "other": 3, "unknown": 3}, ("A", "a", "other", "unknown")),
        ({"AA": 25, "Aa": 50, "aa": 25}, ("AA", "Aa", "aa")),
        ({"a": 30, "A": 30, "b": 30, "B": 1}, ("A", "B", "a", "b")),
        ({"a": 9, "A": 9, "Ａ": 9, "Other": 9, "other": 9, "b": 9}, ("A", "a", "b", "Other")),
        ({"M": 50, "F": 47, "m": 2, "f": 1}, ("F", "M")),
        ({"M": 5000, "F": 5000, "m": 40}, ("F", "M")),
        ({"Yes": 30, "No": 30, "no": 30}, ("No", "Yes")),
        ({"Red": 50, "red": 50}, ("Red",)),
        ({"UK": 20, "uk": 20, "France": 20, "Spain": 20}, ("France", "Spain", "UK")),
    ],
)
def test_case_matters_only_in_short_codes_that_are_common_in_both(counts, expected):
    assert categories(counts) == expected


def test_the_summary_says_that_codes_stay_apart():
    encoding = Encoding.fit({"c": ["a", "A", "b"] * 9})
    assert "'A' and 'a' are kept apart" in str(encoding)
    assert encoding.count_unseen({"c": ["Ａ", "B"]}) == {"c": 1}
    assert Encoding.from_json(json.loads(json.dumps(encoding.to_json()))) == encoding


def test_a_weight_makes_a_code_common():
    table = {"c": ["a"] * 50 + ["A"]}
    assert Encoding.fit(table).feature_names == ("c=a",)
    assert Encoding.fit(table, [1] * 50 + [50]).feature_names == ("c=A", "c=a")


def test_the_order_of_the_rows_changes_only_the_names():
    cells = np.array(["apple", "Pear", "APPLE", "pear", "", "fig"])
    forward, backward = (Encoding.fit({"c": rows}) for rows in (cells, cells[::-1]))
    assert_array_equal(forward.transform({"c": cells}), backward.transform({"c": cells}))


def test_a_carelessly_typed_file_gives_the_clean_file_s_model(command):
    clean, typed = birds()
    write_table("clean.csv", **clean)
    write_table("typed.csv", **typed)
    command("train clean.csv --target species --no-score")
    result = command("train typed.csv --target species --no-score")
    assert "is read as" in result.err
    assert "3 categories" in result.out
    expected, found = wm.load("clean.wm"), wm.load("typed.wm")
    assert found.feature_names == expected.feature_names
    assert found.classes.tolist() == ["Adelie", "Gentoo"]
    assert_array_equal(found.decision_function(typed), expected.decision_function(clean))
    scored = json.loads(command("predict clean.wm typed.csv --json").out)
    assert scored == json.loads(command("predict clean.wm clean.csv --json").out)
    assert (scored["unknown_labels"], scored["unseen_categories"]) == (0, {})


def test_a_target_of_short_codes_keeps_its_case(command):
    write_table("codes.csv", x=[0, 5, 10] * 9, y=["a", "A", "b"] * 9)
    result = command("train codes.csv --target y --no-score")
    assert "'A' and 'a' are two classes" in result.out
    write_table("new.csv", x=[0, 5, 10], y=["a", "Ａ", "B"])
    scored = json.loads(command("predict codes.wm new.csv --json").out)
    assert scored["predictions"] == ["a", "A", "b"]
    assert (scored["correct"], scored["unknown_labels"]) == (2, 1)


@pytest.mark.parametrize("prepare", [False, True])
def test_labels_from_python_are_never_merged(command, prepare):
    x = [0.0, 5.0, 10.0]
    model = wm.train(pd.DataFrame({"x": x * 3}), DREAMS * 3, prepare=prepare)
    assert model.classes.tolist() == DREAMS
    model.save("model.wm")
    write_table("new.csv", x=[*x, 0], y=[*DREAMS, "DREAM"])
    scored = json.loads(command("predict model.wm new.csv --target y --json").out)
    assert (scored["correct"], scored["unknown_labels"]) == (3, 1)


def test_an_option_names_a_class_in_any_spelling():
    assert named_class(" ＤＲＥＡＭ", ["Biscoe", "Dream"]) == "Dream"
    assert [named_class(name, ["A", "a", "b"]) for name in "aAB"] == ["a", "A", None]
    assert [named_class(name, [-1, 1]) for name in ("+1.0", "2", "x")] == [1, None, None]


def test_class_weight_takes_any_spelling(command):
    write_table("typed.csv", **birds()[1])
    command("train typed.csv --target species --no-score --class-weight GENTOO=3")
    assert wm.load("typed.wm").params["class_weight"] == [1, 3]


def test_a_model_of_format_version_1_keeps_its_own_rules(tmp_path):
    """The first release wrote this file and gave these values."""
    queries = {"island": [*DREAMS, "biscoe"], "mass": [3] * 4}
    expected = [2.2297899595994575, -0.17671493996313106, 1.0053719706968502, 1.0053719706968502]
    wm.load(SAVED / "spellings-v1.wm").save(tmp_path / "again.wm")
    for path in (SAVED / "spellings-v1.wm", tmp_path / "again.wm"):
        model = wm.load(path)
        assert model.feature_names == ("island=Biscoe", "island=Dream", "island=dream", "mass")
        assert model.encoding.count_unseen(queries) == {"island": 2}
        assert_allclose(model.decision_function(queries)[:, 0], expected, atol=1e-9)


NOISE = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 2)), columns=["p", "q"])
COUNT = np.arange(90)


@pytest.mark.parametrize(
    "name",
    ["Unnamed: 0", "Unnamed: 0.1", "", "index", "level_0", "__null_dask_index__", "...1", "X"]
    + ["_c0", "V1", "row_nr", "Sr. No.", "S.No", "Serial Number", "idx"],
)
def test_a_column_that_counts_the_rows_is_left_out(name):
    table = pd.DataFrame({name: COUNT + 1, **NOISE})
    for rows in (table, table.sample(frac=0.7, random_state=0)):
        assert Encoding.fit(rows).feature_names == ("p", "q")


def test_an_index_that_starts_again_is_left_out():
    joined = pd.concat([NOISE[:30], NOISE[30:].reset_index(drop=True)])
    for table in (joined.reset_index(), joined.reset_index(names="Unnamed: 0")):
        assert Encoding.fit(table).feature_names == ("p", "q")


def test_an_array_s_first_column_is_left_out_only_if_it_counts_the_rows():
    assert "'0': left out: it numbers the rows" in str(Encoding.fit(np.c_[COUNT, NOISE]))
    for first in (COUNT * 7, COUNT % 45, COUNT / 2, COUNT + 1900, COUNT + 20):
        assert Encoding.fit(np.c_[first, NOISE]).feature_names == ("0", "1", "2")
    assert Encoding.fit(COUNT[:, None]).feature_names == ("0",)


@pytest.mark.parametrize("name", ["day", "x", "num"])
def test_a_count_with_a_name_of_its_own_is_kept(name):
    assert Encoding.fit({name: COUNT, **NOISE}).feature_names == (name, "p", "q")


def test_the_index_of_a_frame_that_became_an_arrow_table_is_left_out():
    frame = NOISE.set_index(pd.Index(COUNT**2, name="ring"))
    assert Encoding.fit(pa.table(frame)).feature_names == ("p", "q")
    assert Encoding.fit(pa.table(frame.reset_index())).feature_names == ("ring", "p", "q")
