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
from raw_columns import with_column
from widemargin.exports.libsvm_model import write_libsvm_model
from widemargin.formats.libsvm.layout import in_libsvm_order
from widemargin.formats.libsvm.probability import density_marks, laplace_scale
from widemargin.model.probabilities import Calibration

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


@needs_libsvm
@pytest.mark.parametrize("column", ["seconds of a day", "milliseconds", "amounts"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_libsvm_predicts_from_a_linear_model_of_raw_columns(command, column, n_classes):
    X, target = with_column(column, 300, "regress")
    y = n_classes - 1 - np.argsort(np.argsort(target)) * n_classes // 300
    write_rows("raw", X, y)
    model = wm.train(X, y, kernel="linear")
    wm.export(model, "exported.libsvm")
    command("svm-train -q -t 0 raw trained.libsvm")
    for name in "exported.libsvm", "trained.libsvm":
        libsvm(f"svm-predict raw {name} labels")
        assert (np.loadtxt("labels") == model.predict(X)).mean() > 0.99
    values = [
        each.decision_function(X, shape="ovo") for each in (model, wm.load("exported.libsvm"))
    ]
    np.testing.assert_allclose(*values, atol=1e-9)


def test_a_linear_model_of_plain_columns_is_written_with_its_support_vectors(tmp_path):
    X, y = with_column("none", 300)
    model = wm.train(X, y, kernel="linear")
    wm.export(model, tmp_path / "plain.libsvm")
    np.testing.assert_array_equal(wm.load(tmp_path / "plain.libsvm").dual_coef, model.dual_coef)


def relabel(labels):
    """Give the training rows these labels, and the last of them to all the rest."""
    rows = [line.partition(" ")[2] for line in Path("train").read_text().splitlines()]
    labels = labels + labels[-1:] * (len(rows) - len(labels))
    Path("train").write_text("".join(f"{label} {row}\n" for label, row in zip(labels, rows)))


def assert_predicts_as_libsvm(command, model, flags=""):
    said = libsvm(f"svm-predict {flags} test {model} expected")
    assert command(f"svm-predict {flags} test {model} found").out == said
    found, expected = (Path(name).read_text().splitlines() for name in ("found", "expected"))
    if expected[0].startswith("label"):
        assert found.pop(0) == expected.pop(0)
    np.testing.assert_allclose(np.loadtxt(found), np.loadtxt(expected), atol=1e-10)
    return np.loadtxt(found)


@needs_libsvm
@pytest.mark.parametrize(
    ("flags", "labels"),
    [
        ("", [7]),
        ("-s 1 -b 1", [-3]),
        ("", [-0.5, 1.5, 0.5, 1.25, -1.75] * 20),
        ("-w1 0", None),
        ("-w-1 -2", None),
        ("-w2 0", [1, 2, 3] * 33),
        ("-w1 inf -w7 2 -w 3", None),
        ("-t 0 -d -1 -r nan -n 9 -p -1", None),
        ("-gamma 2 -cost 3 -quiet", None),
    ],
)
def test_unusual_flags_and_labels_give_libsvm_s_predictions(command, flags, labels):
    write_problem("two")
    if labels:
        relabel(labels)
    libsvm(f"svm-train -e 1e-7 {flags} train theirs surplus")
    command(f"svm-train -e 1e-7 {flags} train ours surplus")
    probabilities = "-b 1" * ("-b" in flags)
    theirs, ours = (
        assert_predicts_as_libsvm(command, model, probabilities) for model in ("theirs", "ours")
    )
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize(
    ("flags", "labels", "warning"),
    [
        ("", [7], "7 is the only class"),
        ("", [1.5, 2], "1.5 is class 1. For regression, pass -s 3"),
        ("-c 2,5", [1, 2], "'2,5' is read as 2"),
        ("-v 101", [1, 2], "more folds than rows"),
        ("-s 2 -n 0.02 -b 1", [1], "no probabilities"),
    ],
)
def test_a_likely_mistake_that_libsvm_accepts_is_warned_of(command, flags, labels, warning):
    write_problem("two")
    relabel(labels)
    assert warning in command(f"svm-train -q {flags} train").err


@pytest.mark.parametrize(
    ("flags", "labels", "percent"),
    [("", [2, 1], 99), ("-b 1", [2, 1], 99), ("", [1], 100), ("-t 4", [2, 1], 99)],
)
def test_a_fold_with_one_class_predicts_it(command, flags, labels, percent):
    write_problem("two", precomputed=flags == "-t 4")
    relabel(labels)
    said = command(f"svm-train -v 5 -c 0.01 {flags} train").out
    assert said == f"Cross Validation Accuracy = {percent}%\n"


def test_values_are_read_as_c_reads_them(command):
    """Debian's build refuses these, so it cannot be the judge."""
    write_problem("two")
    command("svm-train -s 0.0 -t 1 -d 2.5 -h 1.0 -g auto -c 2,5 -w1.5 3 train loose")
    command("svm-train -t 1 -d 2 -c 2 -w1 3 train strict")
    assert Path("loose").read_text() == Path("strict").read_text()


def test_nu_need_only_be_feasible_for_the_whole_file(command):
    write_rows("train", np.r_[0:3, 20:27][:, None] / 10, [1] * 3 + [2] * 7, keep_zeros=True)
    assert command("svm-train -s 1 -n 0.6 -v 5 train").out == "Cross Validation Accuracy = 100%\n"


@needs_libsvm
@pytest.mark.parametrize("flags", ["-s 3", "-s 4", "-s 3 -t 4"])
def test_a_regression_s_probability_model_both_ways(command, flags):
    write_problem("real", precomputed="-t 4" in flags)
    libsvm(f"svm-train {flags} -b 1 train theirs")
    command(f"svm-train {flags} -b 1 train ours")
    for model in ("theirs", "ours"):
        assert_predicts_as_libsvm(command, model, "-b 1")
        assert_predicts_as_libsvm(command, model)
    ours, theirs = (float(header(name)["probA"][0]) for name in ("ours", "theirs"))
    assert ours == pytest.approx(theirs, rel=0.15)  # The folds differ.


def test_the_laplace_scale_leaves_out_wild_errors():
    assert laplace_scale(np.array([1.0, -3.0] * 20 + [100.0])) == 2


def test_the_marks_lie_between_the_quantiles_of_each_side():
    expected = [-9, -7, -5, -3, -1, 0.5, 1.5, 2.5, 3.5, 4.5]
    assert density_marks(np.r_[5:0:-1, -10:0].astype(float)) == expected


def test_a_one_class_model_s_probabilities(command):
    Path("model").write_text(
        "svm_type one_class\nkernel_type linear\nnr_class 2\ntotal_sv 1\nrho 0\n"
        "prob_density_marks -5 -4 -3 -2 -1 1 2 3 4 5\nSV\n1 1:1\n"
    )
    write_rows("test", [[-6], [-4.5], [-0.5], [2], [6]], [-1, -1, 1, 1, 1])
    assert "80% (4/5)" in command("svm-predict -b 1 test model out").out
    lines = ["-1 0.001 0.999", "-1 0.1 0.9", "-1 0.5 0.5", "1 0.7 0.3", "1 0.999 0.001"]
    assert Path("out").read_text().splitlines() == ["label normal outlier", *lines]
    write_problem("two")
    command("svm-train -s 2 -b 1 train")
    command("svm-predict -b 1 train train.model out")
    labels, inlier, _ = np.loadtxt("out", skiprows=1).T
    assert inlier[labels < 0].max() <= 0.5 <= inlier[labels > 0].min()
    assert len(set(inlier)) > 8


@pytest.mark.parametrize(
    "text",
    [
        MODEL.rstrip(),
        MODEL.replace("\n", "\r\n").rstrip(),
        MODEL.replace("\n", " \n") + "\n\n",
        MODEL.replace("svm_type c_svc\n", "").replace("SV\n", "svm_type c_svc\nSV\n"),
        MODEL.replace("nr_sv", "probA 1\nnr_sv"),
    ],
)
def test_a_model_in_any_form_that_libsvm_reads(command, text):
    Path("model").write_bytes(text.encode())
    Path("test").write_text("7 1:1\n3 2:2")
    assert "100% (2/2)" in command("svm-predict test model out").out


@pytest.mark.parametrize(("rho", "label"), [("inf", 3), ("-inf", 7), ("-nan", 3)])
def test_an_infinite_rho_decides_every_row(tmp_path, rho, label):
    (tmp_path / "model").write_text(MODEL.replace("0.25", rho))
    rows = np.tile([[1.0, 0.0], [0.0, 2.0]], (500, 1))
    assert set(wm.load(tmp_path / "model").predict(rows)) == {label}


@pytest.mark.parametrize("flags", ["-s 3", "-s 4", "-s 3 -v 2", "-s 4 -b 1"])
def test_a_regression_always_states_c_and_epsilon(command, monkeypatch, flags):
    calls = []

    def recording(*data, **keywords):
        calls.append(keywords)
        return wm.train(*data, **keywords)

    for module in ("libsvm.svm_train", "libsvm.svm_validation", "validation"):
        monkeypatch.setattr(f"widemargin.cli.{module}.train", recording)
    write_problem("real")
    command(f"svm-train {flags} train")
    expected = (1, 0.1 if "-s 3" in flags else 0)
    assert {(keywords["C"], keywords["epsilon"]) for keywords in calls} == {expected}


@needs_libsvm
@pytest.mark.parametrize("flags", ["-s 3", "-s 4"])
@pytest.mark.parametrize("unit", [1000, 0.2])
def test_a_regression_s_defaults_do_not_follow_the_targets(command, flags, unit):
    write_problem("real")
    relabel((unit * np.loadtxt("train", usecols=0)).tolist()[:99])
    libsvm(f"svm-train {flags} -e 1e-7 train theirs")
    command(f"svm-train {flags} -e 1e-7 train ours")
    theirs, ours = (assert_predicts_as_libsvm(command, model) for model in ("theirs", "ours"))
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("svm-train -v 1 train", "2 or more folds"),
        ("svm-train train train", "overwrite an input"),
        ("svm-train huge", "huge: .*label.*-s 3"),
        ("svm-train -s 1 -n 0.9 -v 2 uneven", "classes 5 and 9"),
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
    Path("huge").write_text("3e9 1:1\n1 1:2\n")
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
        ("nr_class 2", "nr_class 2000000000", "line 4: .*from 1 to 2,000"),
        ("nr_class 2", "nr_class 3", "line 6: .*3 finite numbers"),
        ("total_sv 2", "total_sv 2000000000", "line 8: .*add up"),
        ("label 7 3", "label 7 7", "line 7: .*twice"),
        ("nr_sv 1 1", "nr_sv 3 -1", "line 8: .*whole numbers from 0"),
        ("nr_sv", "probA 1\nprobB\nnr_sv", "needs 'probB'"),
        ("nr_class 2\ntotal_sv 2\nrho 0.25\nlabel 7 3", "nr_class 1\nlabel 7", "every row 7"),
        ("SV\n1 1:1\n-1 2:2\n", "", "no 'SV' line"),
        ("-1 2:2\n", "", "1 of its 2 support vectors"),
        ("2:2\n", "2:", "line 11: .*index:value"),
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
