"""LIBSVM's model files, and svm-train and svm-predict against the real programs."""

import dataclasses
import gzip
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import widemargin as wm
from command_helpers import write_rows
from widemargin.calibration import Calibration
from widemargin.formats.libsvm_layout import in_libsvm_order
from widemargin.formats.libsvm_model import write_libsvm_model

needs_libsvm = pytest.mark.skipif(not shutil.which("svm-train"), reason="needs LIBSVM's programs")
MODEL = """svm_type c_svc
kernel_type rbf
gamma 0.5
nr_class 2
total_sv 2
rho 0.25
label 7 3
nr_sv 1 1
SV
1 1:1
-1 2:2
"""
LABELS = {"two": [-1, 1], "four": [5, -2, 9, 0]}


def libsvm(line):
    return subprocess.run(line.split(), check=True, capture_output=True, text=True).stdout


def write_problem(targets, precomputed=False, base=1):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((160, 5)).round(3) * (rng.random((160, 5)) < 0.8)
    y = (X[:, 0] + np.sin(2 * X[:, 1]) + 0.3 * rng.standard_normal(160)).round(3)
    if labels := LABELS.get(targets):
        y = np.array(labels)[y.argsort().argsort() * len(labels) // len(y)]
    if precomputed:
        # The training file's rows are out of their serial order.
        X, order = np.c_[np.arange(1, 161), np.tanh(X) @ np.tanh(X[:100]).T], rng.permutation(100)
        write_rows("train", X[order], y[order], base=0, keep_zeros=True)
        write_rows("test", X[100:], y[100:], base=0, keep_zeros=True)
    else:
        write_rows("train", X[:100, :4], y[:100], base)
        write_rows("test", X[100:], y[100:], base)  # with a feature that training lacked


def header(name):
    lines = Path(name).read_text().partition("\nSV\n")[0].splitlines()
    return {key: words for key, *words in map(str.split, lines)}


@needs_libsvm
@pytest.mark.parametrize("kernel", ["-t 0", "-t 1 -d 2 -r 1", "", "-t 3 -g 0.02 -r -1e-1", "-t 4"])
@pytest.mark.parametrize(
    ("flags", "targets"),
    [
        ("-c 2 -w-1 3 -h 0", "two"),
        ("-w9 2 -w9 1.5 -m 40", "four"),
        ("-s 1 -n 0.6", "two"),
        ("-s 1 -n 0.8", "four"),
        ("-s 2 -n 0.3", "two"),
        ("-s 3 -p 0.2", "real"),
        ("-s 4 -c 0.5 -n 0.37", "real"),
    ],
)
def test_each_program_reads_the_other_s_models(command, flags, targets, kernel):
    if flags.startswith("-s 2") and kernel not in ("", "-t 1 -d 2 -r 1"):
        flags, kernel = "-s 2 -n 0.6", "-g 0.1"  # Rows around the origin have no linear boundary.
    write_problem(targets, precomputed=kernel == "-t 4")
    libsvm(f"svm-train {flags} {kernel} -e 1e-7 train theirs")
    command(f"svm-train {flags} {kernel} -e 1e-7 train ours")
    predictions = []
    for model in ("theirs", "ours"):
        said = libsvm(f"svm-predict test {model} expected")
        assert command(f"svm-predict test {model} found").out == said
        predictions.append(np.loadtxt("found"))
        np.testing.assert_allclose(predictions[-1], np.loadtxt("expected"), atol=1e-10)
    np.testing.assert_allclose(*predictions, atol=1e-3)
    ours, theirs = header("ours"), header("theirs")
    assert list(ours) == list(theirs)
    for key in ("svm_type", "kernel_type", "nr_class", "label"):
        assert ours.get(key) == theirs.get(key)


@needs_libsvm
@pytest.mark.parametrize("flags", ["-s 0", "-s 1"])
@pytest.mark.parametrize("targets", LABELS)
def test_probabilities_both_ways(command, flags, targets):
    write_problem(targets)
    libsvm(f"svm-train {flags} -b 1 train theirs")
    command(f"svm-train {flags} -b 1 train ours")
    for model in ("theirs", "ours"):
        libsvm(f"svm-predict -b 1 test {model} expected")
        command(f"svm-predict -b 1 test {model} found")
        labels, expected_labels = (
            Path(n).read_text().split("\n")[0] for n in ("found", "expected")
        )
        assert labels == expected_labels
        found, expected = (np.loadtxt(name, skiprows=1) for name in ("found", "expected"))
        # LIBSVM couples the pairs by an iteration that stops early.
        np.testing.assert_allclose(found[:, 1:], expected[:, 1:], atol=5e-3)
        classes = np.array(labels.split()[1:], float)
        assert found[:, 0].tolist() == classes[found[:, 1:].argmax(axis=1)].tolist()
        truth = np.loadtxt("test", usecols=0)
        assert np.mean(found[:, 0] == truth) > 1 / len(classes) + 0.15


@needs_libsvm
@pytest.mark.parametrize(("train_base", "test_base"), [(0, 0), (0, 1), (1, 0)])
def test_indices_mean_what_they_do_to_libsvm(command, train_base, test_base):
    write_problem("real", base=train_base)
    command("svm-train -q -s 3 train")
    libsvm("svm-train -s 3 train theirs")
    assert header("train.model")["gamma"] == [str(float(header("theirs")["gamma"][0]))]
    write_problem("real", base=test_base)
    libsvm("svm-predict test train.model expected")
    result = command("svm-predict -q test train.model found")
    assert (result.out, "index 0" in result.err) == ("", test_base < train_base)
    np.testing.assert_allclose(np.loadtxt("found"), np.loadtxt("expected"), atol=1e-10)


@needs_libsvm
@pytest.mark.parametrize(("flags", "targets"), [("", "four"), ("-s 3", "real"), ("-t 4", "two")])
def test_leaving_one_out_matches_libsvm(command, flags, targets):
    write_problem(targets, precomputed=flags == "-t 4")
    line = f"svm-train -q -e 1e-7 -v 100 {flags} train"
    found, expected = (re.split(r"([0-9.]+)", text) for text in (command(line).out, libsvm(line)))
    assert found[::2] == expected[::2]
    assert list(map(float, found[1::2])) == pytest.approx(list(map(float, expected[1::2])), 1e-4)
    assert not Path("train.model").exists()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("svm-train -s 2 -b 1 train", "-b 1 is for the classifiers.*one-class"),
        ("svm-train -s 3 -b 1 train", "-b 1 is for the classifiers.*regression"),
        ("svm-train -v 1 train", "2 or more folds"),
        ("svm-train train train", "overwrite an input"),
        ("svm-train train", "train: .*label.*-s 3"),
        ("svm-train -t 4 -s 3 train", "line 1: .*precomputed"),
        ("svm-train -s 1 -n 0.9 uneven", "classes 5 and 9"),
        ("svm-predict -b 1 test model out", "model has no probabilities"),
        ("svm-predict test model model", "overwrite an input"),
        ("svm-predict model test out", "test: it is neither"),
    ],
)
def test_refusals(command, line, cause):
    write_problem("real")
    Path("model").write_text(MODEL)
    Path("uneven").write_text("9 1:1\n9 1:2\n5 1:3\n")
    assert re.search(cause, command.error(line))


@pytest.mark.parametrize("name", ["model", "model.gz"])
def test_a_model_s_values_follow_libsvm_s_formula(tmp_path, name):
    text = MODEL.replace("\n", "\r\n").encode()
    (tmp_path / name).write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
    model = wm.load(tmp_path / name)
    assert model.predict([[1, 0], [0, 2]]).tolist() == [7, 3]
    assert model.decision_function([[1, 0]]) == pytest.approx([-(1 - np.exp(-2.5) - 0.25)])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("c_svc", "d_svc", "line 1: .*one of c_svc"),
        ("gamma 0.5\n", "", "needs 'gamma'"),
        ("gamma 0.5", "gamma nan", "line 3: .*finite"),
        ("gamma 0.5", "gamma -1", "line 3: .*not negative"),
        ("gamma 0.5", "gamma 1\ngamma 2", "line 4: 'gamma' does not belong"),
        ("nr_class 2", "nr_class 2000000000", "line 4: .*from 2 to 2,000"),
        ("nr_class 2", "nr_class 3", "line 6: .*3 finite numbers"),
        ("total_sv 2", "total_sv 2000000000", "line 8: .*add up"),
        ("label 7 3", "label 7 7", "line 7: .*twice"),
        ("nr_sv 1 1", "nr_sv 3 -1", "line 8: .*whole numbers from 0"),
        ("nr_sv", "probA 1\nnr_sv", "needs 'probB'"),
        ("SV\n1 1:1\n-1 2:2\n", "", "no 'SV' line"),
        ("-1 2:2\n", "", "1 of its 2 support vectors"),
        ("2:2\n", "2:2", "line 11: .*cut short"),
        ("2:2\n", "2:2\n1 1:1\n", "line 12: .*more support vectors"),
        ("-1 2:2", "2:2", "line 11: .*no coefficient"),
        ("rbf", "precomputed", "line 10: .*0:serial"),
    ],
)
def test_a_bad_model_is_named(tmp_path, old, new, cause):
    (tmp_path / "model").write_text(MODEL.replace(old, new))
    with pytest.raises(ValueError, match=f"model[,:] .*{cause}"):
        wm.load(tmp_path / "model")


@pytest.mark.parametrize("base", [0, 1])
def test_a_written_model_keeps_its_width_and_its_bits(tmp_path, base):
    rng = np.random.default_rng(0)
    X, queries = rng.standard_normal((30, 4)) * [0, 1, 1, 0], rng.standard_normal((9, 4))
    model = dataclasses.replace(wm.train(X, np.arange(30) % 3), origin={"index_base": base})
    write_libsvm_model(model, tmp_path / "model")
    loaded = wm.load(tmp_path / "model")
    assert loaded.origin["index_base"] == base
    np.testing.assert_array_equal(loaded.dual_coef, model.dual_coef)
    np.testing.assert_allclose(loaded.decision_function(queries), model.decision_function(queries))


@pytest.mark.parametrize(
    ("labels", "keywords", "cause"),
    [
        (["a", "b"], {}, "label 'a'"),
        ([False, True], {}, "label False"),
        ([0, 2**31], {}, "label 2147483648"),
        ([0, 1], {"standardize": True}, "standardisation"),
        ([0, 1], {"kernel": lambda A, B: A @ B.T}, "callable"),
    ],
)
def test_what_libsvm_cannot_hold_is_refused(tmp_path, labels, keywords, cause):
    with pytest.raises(ValueError, match=cause):
        write_libsvm_model(wm.train(np.eye(2), labels, **keywords), tmp_path / "model")


def test_load_widens_a_libsvm_model(tmp_path):
    (tmp_path / "model").write_text(MODEL)
    value = wm.load(tmp_path / "model", n_features=4).decision_function([[1, 0, 0, 1]])
    assert value == pytest.approx([-(np.exp(-0.5) - np.exp(-3) - 0.25)])
    with pytest.raises(ValueError, match="has 2 features, and cannot take 1"):
        wm.load(tmp_path / "model", n_features=1)


@pytest.mark.parametrize("n_classes", [2, 3, 6])
@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_classes_changes_no_probability(n_classes, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.standard_normal((50, 2)), rng.integers(n_classes, size=50)
    model = wm.train(X, y)
    calibration = Calibration(*rng.uniform(0.5, 2, (2, len(model.intercept))))
    model = dataclasses.replace(model, calibration=calibration)
    moved = in_libsvm_order(model, y)
    assert moved.classes.tolist() == list(dict.fromkeys(y))
    np.testing.assert_array_equal(moved.support_vectors, X[moved.support])
    np.testing.assert_allclose(moved.predict_proba(X), model.predict_proba(X)[:, moved.classes])
