"""Tables as people save them, from training to prediction."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import widemargin as wm

NOISE = np.random.default_rng(0).standard_normal((60, 2)).round(2)
FRAME = pd.DataFrame({"a": NOISE[:, 0], "b": NOISE[:, 1], "kind": np.repeat(["x", "y"], 30)})
CLEAN = FRAME.to_csv(index=False)


def features(name="data.wm"):
    return wm.load(name).encoding.feature_names


def scores(command, line):
    found = json.loads(command(f"predict {line} --scores --json").out)["predictions"]
    return [row["scores"][0] for row in found]


@pytest.fixture
def expected(command):
    """The decision values of the clean file's model."""
    Path("clean.csv").write_text(CLEAN)
    command("train clean.csv -q")
    return scores(command, "clean.wm clean.csv")


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("Birds\n# Exported: today\n" + CLEAN, "Skipped the 2 lines above the table"),
        (
            "sep=;\n" + FRAME.to_csv(index=False, sep=";", decimal=","),
            "commas in numbers as decimal",
        ),
        (FRAME.to_csv(sep=" ", quoting=2, index_label=False), "taken for the row names"),
        (FRAME.to_csv(index=False, quoting=2, quotechar="'"), "Dropped the single quotes"),
        (FRAME.set_axis([*range(30)] * 2).to_csv(), "taken for the row names"),
    ],
    ids=["title", "excel", "r", "quotes", "index that starts again"],
)
def test_one_reading_holds_for_every_command(command, expected, content, note):
    Path("data.csv").write_text(content)
    assert note in command("tune data.csv -C 1 --gamma scale --folds 2").out
    assert note in command("train data.csv --no-score").out
    for line in ("data.wm data.csv", "data.wm clean.csv", "clean.wm data.csv"):
        assert scores(command, line) == expected


@pytest.mark.parametrize(
    "numbers", [range(60), range(1, 61), [*range(3, 22), *range(25, 66)], range(59, -1, -1)]
)
def test_row_numbers_without_a_header_are_left_out(command, expected, numbers):
    FRAME.set_axis(numbers).to_csv("data.csv", header=False)
    said = command("train data.csv --no-header --no-score").out
    assert "Column '0' is left out: it counts the rows. To keep it, pass --keep 0." in said
    assert scores(command, "data.wm data.csv --no-header") == expected
    command("train data.csv --no-header --keep 0 -q")
    assert features() == ("0", "1", "2")


@pytest.mark.parametrize("numbers", [range(1990, 2050), range(0, 600, 10), [*range(12)] * 5])
def test_other_whole_numbers_are_a_feature(command, numbers):
    FRAME.set_axis(numbers).to_csv("data.csv", header=False)
    command("train data.csv --no-header -q")
    assert features() == ("0", "1", "2")


@pytest.mark.parametrize("trained_with_numbers", [True, False])
def test_a_file_to_predict_may_differ_in_its_row_numbers(command, expected, trained_with_numbers):
    FRAME.to_csv("data.csv", header=False, index=trained_with_numbers)
    command("train data.csv --no-header -q")
    forms = [(FRAME, True), (FRAME, False), (FRAME[["a", "b"]], False)]
    if trained_with_numbers:
        forms.append((FRAME[["a", "b"]].set_axis(range(500, 560)), True))
    for frame, index in forms:
        frame.to_csv("new.csv", header=False, index=index)
        assert scores(command, "data.wm new.csv --no-header") == expected


def test_a_file_that_may_lack_either_column_is_refused(command):
    FRAME.to_csv("data.csv", header=False)
    command("train data.csv --no-header -q")
    Path("new.csv").write_text("17,0.5,1\n4,0.25,0\n")
    assert "either the row numbers" in command.error("predict data.wm new.csv --no-header")


def test_a_model_without_names_passes_over_row_labels(command):
    model = wm.train(NOISE, FRAME["kind"])
    model.save("python.wm")
    frame = FRAME[["a", "b"]]
    frame.to_csv("bare.csv", header=False)
    frame.set_axis(pd.Index(list(range(60))[::-1], name="bird")).to_parquet("new.parquet")
    for file in ("bare.csv --no-header", "new.parquet"):
        assert scores(command, f"python.wm {file}") == pytest.approx(model.decision_function(NOISE))


INDEXES = {
    "named": pd.Index(np.arange(60) ** 2, name="bird"),
    "dask": pd.Index(np.arange(60) ** 2, name="__null_dask_index__"),
    "dates": pd.date_range("2024-01-01", periods=60, name="day"),
    "two levels": pd.MultiIndex.from_product([range(6), range(10)], names=["site", None]),
}


@pytest.mark.parametrize("index", INDEXES)
def test_a_parquet_index_is_no_feature_and_no_target(command, expected, index):
    FRAME.set_axis(INDEXES[index]).to_parquet("data.parquet")
    assert "it is the index of the saved data frame" in command("train data.parquet --no-score").out
    assert (features(), wm.load("data.wm").origin["target"]) == (("a", "b"), "kind")
    assert scores(command, "data.wm data.parquet") == expected


def test_a_parquet_index_may_be_named_for_a_job(command):
    FRAME.set_index(["kind", "b"]).to_parquet("data.parquet")
    command("train data.parquet --target kind --keep b -q")
    assert features() == ("a", "b")
    assert scores(command, "data.wm data.parquet") == pytest.approx(
        wm.load("data.wm").decision_function(FRAME)
    )


def test_a_folder_from_dask_is_one_table_in_order(command, expected):
    dask_frames = pytest.importorskip("dask.dataframe")
    parts = dask_frames.from_pandas(FRAME, npartitions=12)
    parts.to_parquet("data.parquet", compute_kwargs={"scheduler": "synchronous"})
    Path("data.parquet/_SUCCESS").touch()
    command("train data.parquet/ -q")
    assert scores(command, "data.wm data.parquet") == expected
    FRAME[["b", "a", "kind"]].to_parquet("data.parquet/z.parquet")
    assert "z.parquet has other columns" in command.error("train data.parquet")
    Path("data.parquet/kind=x").mkdir()
    assert "holds 'kind=x'" in command.error("train data.parquet")


def test_a_quoted_label_is_its_number(command):
    Path("data.csv").write_text("0.2,0.5,'-1'\n0.9,0.1,'1'\n0.3,0.6,'-1'\n")
    command("train data.csv --no-header -q")
    assert_array_equal(wm.load("data.wm").classes, [-1, 1])
    assert command("predict data.wm data.csv --no-header").out.split() == ["-1", "1", "-1"]


def test_a_model_that_knows_quotes_and_commas_still_gets_them(command):
    frame = pd.DataFrame({"size": ["'s'", "'l'"] * 5, "doors": ["1,2"] * 5 + ["3,4"] * 5})
    model = wm.train(frame.astype("category"), ["'-1'", "'1'"] * 5, prepare=True)
    model.save("python.wm")
    frame.assign(y=model.predict(frame)).to_csv("new.csv", sep=";", index=False)
    facts = json.loads(command("predict python.wm new.csv --target y --json").out)
    assert (facts["accuracy"], facts["unseen_categories"]) == (1, {})


def test_the_training_file_explains_a_doubtful_number_in_its_like(command):
    Path("data.csv").write_text("mass;price\n0,5;1\n3,75;4\n3750;9\n")
    command("train data.csv --task regress -q")
    value = wm.load("data.wm").predict({"mass": [3.75]})
    for content in ("mass;price\n3,750;4\n", "mass,price\n3.750,4\n"):
        Path("new.csv").write_text(content)
        assert scores(command, "data.wm new.csv") == pytest.approx(value)


def test_classes_with_commas_are_not_numbers(command):
    Path("data.csv").write_text("a;doors\n1;1,2\n2;3,4\n")
    command("train data.csv -q")
    assert wm.load("data.wm").classes.tolist() == ["1,2", "3,4"]


def test_a_last_row_may_only_look_like_totals(command):
    Path("data.csv").write_text("a,b,kind\n1,2,part\n3,4,part\n4,6,total\n")
    assert "--no-footer" in command.error("train data.csv --target kind")
    assert "Read 3 rows" in command("train data.csv --no-footer --no-score").out
    assert "Predicted 3 rows" in command("predict data.wm data.csv --no-footer").err


ARFF = "% Birds\n\n@relation birds\n@attribute a numeric\n@attribute kind {x,y}\n@data\n1,x\n2,y\n"


@pytest.mark.parametrize(
    ("content", "flags", "form"),
    [(ARFF, "", "ARFF"), (ARFF, "--target kind", "ARFF"), ("3,7 1:1\n2 2:1\n", "", "multi-label")]
    + [("2 2:1\n3,7 1:1\n", "", "line 2: .*multi-label")],
)
def test_a_form_that_is_not_read_is_named(command, content, flags, form):
    Path("data").write_text(content)
    wm.train(NOISE, FRAME["kind"]).save("python.wm")
    for verb in ("train", "tune", "predict python.wm"):
        message = command.error(f"{verb} data {flags}")
        assert re.search(form, message) and "--" not in message
