"""No route between a model and a LIBSVM file moves its columns, wherever its indices start."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import dump_svmlight_file

import widemargin as wm
from widemargin.formats.libsvm import index_base as libsvm_base
from widemargin.formats.libsvm import text as libsvm_text

X = np.random.default_rng(0).standard_normal((40, 4)).round(3)
Y = X @ [1, 2, -3, 4]
NO_FIRST, NO_LAST, NO_ENDS = X * [0, 1, 1, 1], X * [1, 1, 1, 0], X * [0, 1, 1, 0]


def dump(name, rows, base, comment=None):
    dump_svmlight_file(rows, Y, name, zero_based=base == 0, comment=comment)


def assert_predicts(command, line, model, rows):
    found = np.array(command(f"predict {line}").out.split(), float)
    assert_allclose(found, wm.load(model).predict(rows), atol=1e-9)


@pytest.fixture
def models(command):
    """A model from Python, and one from a file of each base."""
    wm.train(X, Y, task="regress").save("python.wm")
    for base in (0, 1):
        dump("train", X, base)
        command(f"train train --task regress -q -o from{base}.wm")


@pytest.mark.parametrize("model", ["python.wm", "from0.wm", "from1.wm"])
@pytest.mark.parametrize("base", [0, 1])
def test_a_comment_or_the_flag_gives_the_base(command, models, model, base):
    for rows in (X, NO_FIRST, NO_ENDS):
        dump("test", rows, base, comment="rows")
        assert_predicts(command, f"{model} test", model, rows)
        dump("test", rows, base)
        assert_predicts(command, f"{model} test --index-base {base}", model, rows)


@pytest.mark.parametrize(
    ("model", "rows", "base"),
    [("python.wm", NO_LAST, 0), ("python.wm", NO_FIRST, 1)]
    + [("from0.wm", NO_FIRST, 0), ("from1.wm", NO_ENDS, 1)],
)
def test_the_indices_or_the_training_file_give_the_base(command, models, model, rows, base):
    dump("test", rows, base)
    assert_predicts(command, f"{model} test", model, rows)


@pytest.mark.parametrize(
    ("model", "rows", "base"),
    [("python.wm", NO_FIRST, 0), ("python.wm", NO_LAST, 1), ("python.wm", np.c_[X, Y], 0)]
    + [("from0.wm", X, 1), ("from1.wm", X, 0)],
)
def test_a_base_in_doubt_is_refused_before_any_prediction(command, models, model, rows, base):
    dump("test", rows, base)
    out, err = command(f"predict {model} test", status=1)
    assert not out and "--index-base 0" in err


@pytest.mark.parametrize("base", [0, 1])
def test_the_last_row_may_be_the_one_to_show_the_base(command, models, base, monkeypatch):
    monkeypatch.setattr(libsvm_text, "CHUNK_CHARACTERS", 50)
    monkeypatch.setattr(libsvm_base, "_MOST_BYTES_HELD", 2000)
    rows = np.r_[NO_ENDS[:-1], X[-1:]]
    dump("test", rows, base)
    assert_predicts(command, "python.wm test", "python.wm", rows)


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/stdin")
def test_standard_input_has_its_comment_read(command, models):
    dump("test", NO_FIRST, 0, comment="rows")
    line = [sys.executable, "-m", "widemargin", "predict", "python.wm", "-"]
    out = subprocess.check_output(line, input=Path("test").read_bytes(), timeout=120)
    assert_allclose(np.array(out.split(), float), wm.load("python.wm").predict(NO_FIRST))


@pytest.mark.parametrize("verb", ["train", "tune --gamma 0.2"])
@pytest.mark.parametrize(("comment", "flag"), [("rows", ""), (None, "--index-base 0")])
def test_training_keeps_an_empty_first_column(command, verb, comment, flag):
    dump("train", NO_FIRST, 0, comment)
    command(f"{verb} -C 1 --task regress -q train {flag}")
    assert wm.load("train.wm").n_features == 4
    dump("test", X, 0)
    assert_predicts(command, "train.wm test", "train.wm", X)


@pytest.mark.parametrize("comment", [None, "rows"])
def test_files_of_one_kind_agree_though_training_took_them_for_one_based(command, comment):
    dump("train", NO_FIRST, 0)
    command("train train --task regress --kernel linear -q")
    for rows in (NO_FIRST, X):
        dump("test", rows, 0, comment)
        assert_predicts(command, "train.wm test", "train.wm", X[:, 1:])


@pytest.mark.parametrize("model", ["train.wm", "python.libsvm"])
def test_an_empty_first_column_gives_away_a_zero_based_file(command, model):
    wm.export(wm.train(NO_FIRST, Y, task="regress"), "python.libsvm")
    dump("train", NO_FIRST, 1)
    command("train train --task regress -q")
    dump("test", NO_FIRST, 0)
    assert "--index-base 0" in command.error(f"predict {model} test")
    dump("test", NO_ENDS, 1)
    assert_predicts(command, f"{model} test", model, NO_ENDS)


def test_index_zero_does_not_fit_base_one(command):
    dump("train", X, 0)
    assert "line 1: index 0" in command.error("train train --task regress --index-base 1")


def test_an_export_takes_the_base_of_the_files_that_it_will_meet(command, models):
    assert "--index-base 0" in command("export python.wm model.libsvm").out
    dump("test", NO_FIRST, 0)
    for line in ("python.wm model.libsvm --index-base 0", "from0.wm model.libsvm"):
        command(f"export {line}")
        assert_predicts(command, "model.libsvm test", "python.wm", NO_FIRST)
