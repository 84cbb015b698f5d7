"""widemargin train, predict, inspect and export."""

import csv
import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import widemargin as wm
from command_helpers import write_rows
from widemargin.cli import COMMANDS, queries
from widemargin.cli import train as train_command
from widemargin.cli.scores import ClassScore, RegressionScore
from widemargin.core.splits import fold_splits, held_out_split
from widemargin.formats.libsvm import text as libsvm_text

RNG = np.random.default_rng(0)
X = RNG.standard_normal((120, 3)).round(3)
SIGNAL = X[:, 0] + X[:, 1] ** 2 - 1
Y = np.where(SIGNAL > 0, 1, -1)


@pytest.fixture
def files(command):
    write_rows("train.svm", X[:80], [f"{label:+d}" for label in Y[:80]])
    write_rows("test.svm", X[80:], Y[80:].astype(float))
    command("train train.svm --no-score -C 10 -o model.wm")


def write_table(name, columns, **dialect):
    with open(name, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows([list(columns), *zip(*columns.values())])


def python(*arguments, **options):
    options = {"capture_output": True, "text": True, "timeout": 120} | options
    return subprocess.run([sys.executable, *arguments], **options)


def test_the_command_agrees_with_python(command, files):
    flags = "--standardize -C 3 --gamma 0.5 --kernel poly --degree 2 --coef0 1 --class-weight +1=2"
    said = command(f"train train.svm {flags}").out
    assert re.fullmatch(r"Accuracy .*of 80\), by 5-fold cross-validation", said.splitlines()[-1])
    keywords = {"C": 3, "gamma": 0.5, "kernel": "poly", "degree": 2, "coef0": 1}
    model = wm.train(X[:80], Y[:80], standardize=True, class_weight={1: 2}, **keywords)
    out, err = command("predict train.wm test.svm --scores")
    header, *rows = csv.reader(io.StringIO(out))
    predicted = model.predict(X[80:])
    assert header == ["prediction", "score"]
    assert [row[0] for row in rows] == [f"{label:+d}" for label in predicted]
    assert [float(row[1]) for row in rows] == pytest.approx(model.decision_function(X[80:]))
    assert f"({np.sum(predicted == Y[80:])} of 40)" in err.splitlines()[-1]


@pytest.mark.parametrize("task", ["classify", "regress", "outliers"])
def test_json_does_not_depend_on_the_batches(command, task, monkeypatch):
    y = SIGNAL if task == "regress" else Y
    write_rows("data", X, ["" if row % 7 == 6 else label for row, label in enumerate(y)])
    write_rows("train", X[:80], y[:80])
    facts = json.loads(command(f"train train --json --task {task}").out)
    assert (facts["task"], facts["rows"], facts["report"]["converged"]) == (task, 80, True)
    assert json.loads(command("inspect train.wm --json").out).items() <= facts.items()
    whole = json.loads(command("predict train.wm data --json").out)
    predicted, labelled = wm.load("train.wm").predict(X), np.arange(120) % 7 != 6
    assert list(map(float, whole["predictions"])) == pytest.approx(predicted)
    if task == "regress":
        assert whole["mse"] == pytest.approx(np.mean((predicted - y)[labelled] ** 2))
    else:
        assert whole["accuracy"] == np.mean((predicted == y)[labelled])
    monkeypatch.setattr(libsvm_text, "CHUNK_CHARACTERS", 300)
    monkeypatch.setattr(queries, "_MOST_VALUES", 4)
    summary = json.loads(command("predict train.wm data --json -o out.json").out)
    assert json.loads(Path("out.json").read_text()) == summary | {
        "predictions": whole["predictions"]
    }
    for key, value in summary.items():
        assert value == (pytest.approx(whole[key]) if isinstance(value, float) else whole[key])


@pytest.mark.parametrize("flags", ["", "--standardize", "--kernel linear"])
@pytest.mark.parametrize("n_unused", [0, 30])
def test_extra_features_count_as_if_training_had_them_as_zeros(command, flags, n_unused):
    wide = np.c_[X[:, :2], np.zeros((120, n_unused)), X[:, 2], RNG.standard_normal((120, 2))]
    write_rows("train", wide[:80, :-2], SIGNAL[:80])
    write_rows("test", wide[80:], SIGNAL[80:])
    write_rows("short", wide[80:, :1], SIGNAL[80:])
    command(f"train train -q --task regress --gamma 0.3 --tol 1e-9 {flags}")
    keywords = {"kernel": "linear" if "linear" in flags else "rbf", "standardize": "stand" in flags}
    wide[:80, -2:] = 0
    model = wm.train(wide[:80], SIGNAL[:80], task="regress", gamma=0.3, tol=1e-9, **keywords)
    for name, rows in (("test", wide[80:]), ("short", wide[80:] * (np.arange(n_unused + 5) < 1))):
        found = np.array(command(f"predict train.wm {name}").out.split(), float)
        np.testing.assert_allclose(found, model.predict(rows), atol=1e-6)


def test_a_table_from_training_to_prediction(command):
    columns = {
        "id": [f"row-{row}" for row in range(120)],
        "size": [str(x).replace(".", ",") for x in X[:, 0]],
        "colour": np.where(np.abs(X[:, 1]) > 1, "red", "blue").tolist(),
        "kind": ["", *np.where(Y > 0, "007", "8")[1:]],
        "noise, raw": X[:, 2].round().astype(int),
    }
    write_table("train.csv", columns, delimiter=";")
    said = command("train train.csv --target kind --decimal , --ignore", '"noise, raw"').out
    assert "119 rows from train.csv, and skipped 1 without a target" in said
    assert re.search(r"\n  id +left out.*\n  size .*\n  colour ", said)
    assert "noise" not in said
    columns["colour"][5] = "green"
    write_table("new.tsv", {"extra": Y} | dict(reversed(columns.items())), delimiter="\t")
    said = command("predict train.wm new.tsv --decimal , -o out.csv").out
    assert "'colour': 1 value not seen" in said
    assert "of 119)" in said
    expected = wm.load("train.wm").predict({"size": X[:, 0], "colour": columns["colour"]})
    spelled = [{7: "007", 8: "8"}[label] for label in expected]
    assert Path("out.csv").read_text().split() == ["prediction", *spelled]
    write_table("new.csv", {"size": X[:, 0], "other": Y})
    assert "no column 'colour'" in command.error("predict train.wm new.csv --decimal .")


def test_a_table_for_a_model_without_an_encoding(command, files):
    write_table("test.csv", {"a": X[80:, 0], "y": Y[80:], "b": X[80:, 1], "c": X[80:, 2]})
    assert "4 columns of features, but the model takes 3" in command.error(
        "predict model.wm test.csv"
    )
    out, err = command("predict model.wm test.csv --target y")
    expected = command("predict model.wm test.svm")
    assert (out, err) == ("prediction\n" + expected.out, expected.err)
    assert "no column 'z'" in command.error("predict model.wm test.csv --target z")
    write_table("gap.csv", {"a": [1, 2], "b": [3, ""], "c": [5, 6]})
    assert "line 3, column 'b': the value is missing" in command.error("predict model.wm gap.csv")


def test_probabilities_have_a_column_for_each_class(command):
    write_rows("train", X, np.digitize(SIGNAL, [-1, 0.3]))
    command("train train -q --probability")
    model = wm.load("train.wm")
    command("predict train.wm train --scores --probabilities -o out.csv")
    table = np.genfromtxt("out.csv", delimiter=",", names=True)
    np.testing.assert_allclose(table["probability_2"], model.predict_proba(X)[:, 2])
    np.testing.assert_allclose(table["score_1"], model.decision_function(X)[:, 1])
    first = json.loads(command("predict train.wm train --probabilities --json").out)["predictions"][
        0
    ]
    assert first["probabilities"] == pytest.approx(model.predict_proba(X[:1])[0])


def test_labels_stay_text(command):
    names = ["=SUM(A1)", "@x", "-2+3", "-2.5", 'a,"b"\nc', "x;=1", "\x1b[2J\u202e", " +cmd"]
    cells = ["'=SUM(A1)", "'@x", "'-2+3", "-2.5", *names[4:7], "' +cmd"]
    wm.train(np.eye(8), names).save("model.wm")
    write_rows("test", np.eye(8), [""] * 8)
    out = command("predict model.wm test").out
    assert [row[0] for row in csv.reader(io.StringIO(out))] == cells
    assert '"x;=1"' in out
    assert json.loads(command("predict model.wm test --json").out)["predictions"] == names
    assert r"\x1b[2J\u202e" in command("inspect model.wm").out
    assert r"\x1b" in command.error("inspect \x1b[2J")


def test_a_large_file_is_scored_on_a_held_out_sample(command, files, monkeypatch):
    monkeypatch.setattr(train_command, "MOST_ROWS_TESTED", 10)
    monkeypatch.setattr(train_command, "MOST_ROWS_REFITTED", 50)
    assert command("train train.svm").out.endswith("of 10), held out from a fit on 50 rows\n")
    assert command("train train.svm --folds 3").out.endswith("80), by 3-fold cross-validation\n")
    assert command("train train.svm --no-score").out.endswith("Saved train.wm\n")


def test_the_score_is_from_unseen_rows(command):
    write_rows("noise", X, RNG.permutation(Y))
    assert (
        json.loads(command("train noise -C 1e4 --gamma 50 --json").out)["score"]["accuracy"] < 0.75
    )
    assert json.loads(command("predict noise.wm noise --json").out)["accuracy"] == 1


def test_too_few_rows_to_score_still_give_a_model(command):
    write_rows("two", X[:2], [0, 1])
    assert "warning: No score" in command("train two").err
    assert wm.load("two.wm").predict(X[:2]).tolist() == [0, 1]


def test_splits_keep_rows_apart_and_classes_in_proportion():
    classes = np.repeat([0, 1, 2], [50, 40, 10])
    splits = list(fold_splits(100, classes, 5, seed=0).pairs)
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(100))
    for fit, test in [*splits, *held_out_split(100, classes, 80, 20, seed=0).pairs]:
        assert sorted([*fit, *test]) == list(range(100))
        assert np.bincount(classes[test]).tolist() == [10, 8, 2]


def test_regression_scores_survive_an_offset():
    truth, predicted, score = SIGNAL + 1e8, X[:, 0] + 1e8, RegressionScore()
    for part in np.split(np.arange(120), [1, 1, 50]):
        score.add(truth[part], predicted[part])
    facts = score.facts()
    assert facts["r2"] == pytest.approx(1 - np.mean((SIGNAL - X[:, 0]) ** 2) / SIGNAL.var())
    assert facts["squared_correlation"] == pytest.approx(np.corrcoef(SIGNAL, X[:, 0])[0, 1] ** 2)


def test_the_confusion_matrix_has_true_labels_down_the_side():
    few, many = ClassScore("ab"), ClassScore("abcdefghijklmnopq")
    for score in (few, many):
        score.add(np.array([0, 0, 0, 1, -1]), np.array([1, 1, 0, 1, 0]))
    assert [line.split()[-2:] for line in few.details()] == [*map(list, ["ab", "12", "01", "10"])]
    assert many.details()[1].split() == ["a", "b", "2"]
    assert few.headline() == many.headline() == "Accuracy 40.00% (2 of 5)"


def test_export_writes_a_model_that_predicts_the_same(command, files):
    command("export model.wm model.libsvm")
    found, expected = (command(f"predict model.{x} test.svm").out for x in ("libsvm", "wm"))
    assert found == expected.replace("+", "")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train absent", "absent: No such file"),
        ("train bad", "bad, line 2: expected index:value"),
        ("train words", "words, line 1: .*pass --target"),
        ("train one", "one: every label is 1.*--task outliers"),
        ("train fractions", "0.5 is not a whole number.*--task regress"),
        ("train train.svm -C -1", "C must be"),
        ("train train.svm --class-weight 5=2", r"The labels are -1, \+1"),
        ("train train.svm --folds 1", "2 or more"),
        ("train train.svm -o ./train.svm", "overwrite an input"),
        ("train train.svm --checkpoint train.svm", "overwrite an input"),
        ("train train.svm --checkpoint train.wm", "different names"),
        ("train train.svm -o absent/model.wm", "folder does not exist"),
        ("train train.svm -o model.onnx", "widemargin export"),
        ("predict model.wm test.svm -o model.wm", "overwrite an input"),
        ("predict model.wm test.svm --probabilities", "--probability"),
        ("predict model.wm bad -o one", "bad, line 2"),
        ("predict test.svm model.wm", "test.svm: it is neither"),
        ("export model.wm model.wm", "overwrite an input"),
    ],
)
def test_a_fault_gets_one_line_and_changes_no_file(command, files, line, cause, monkeypatch):
    monkeypatch.setattr(libsvm_text, "CHUNK_CHARACTERS", 4)
    Path("bad").write_text("1 1:1\n2 x\n")
    Path("words").write_text("a,b\n1,2\n")
    Path("one").write_text("1 1:1\n1 1:2\n")
    Path("fractions").write_text("0.5 1:1\n1 1:2\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert re.match(f"widemargin: error: .*{cause}", command.error(line))
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("line", ["fit", "train", "train x --gamma big", "svm-train -s 9 x"])
def test_a_misuse_gets_one_line(command, line):
    assert "--help" in command.error(line, status=2)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_help_has_an_example(command, name):
    assert f"  widemargin {name}" in command(f"{name} --help").out
    assert name in command("--help").out


def test_ctrl_c_ends_quietly(command, files, monkeypatch):
    def interrupt(*arguments, **keywords):
        raise KeyboardInterrupt

    monkeypatch.setattr(train_command, "train", interrupt)
    assert command.error("train train.svm", status=130) == "widemargin: interrupted"


def test_help_needs_no_numpy_and_the_main_job_no_extra(files):
    script = """if True:
        import sys
        from widemargin.cli import main
        sys.modules.update(dict.fromkeys(sys.argv[1].split()))
        for line in sys.argv[2:]:
            assert main(line.split()) == 0
    """
    Path("sparse").write_text("".join(f"{row % 2} {row + 1}:1\n" for row in range(40)))
    jobs = ["train sparse --standardize", "predict sparse.wm test.svm", "svm-train sparse"]
    for arguments in (["numpy tqdm", "--help"], ["scipy sklearn pandas pyarrow", *jobs]):
        result = python("-c", script, *arguments)
        assert result.returncode == 0, result.stderr


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes and terminals")
class TestPipesAndTerminals:
    PREDICT = ("-m", "widemargin", "predict", "model.wm")

    def test_standard_input_to_a_closed_pipe(self, files):
        reader, writer = os.pipe()
        os.close(reader)
        streams = {"capture_output": False, "stdout": writer, "stderr": subprocess.PIPE}
        result = python(*self.PREDICT, "-", input="1 1:1\n", **streams)
        os.close(writer)
        assert (result.returncode, result.stderr) == (141, "")

    def test_a_closed_standard_output_is_a_one_line_error(self, files):
        result = python(*self.PREDICT, "test.svm", preexec_fn=lambda: os.close(1))
        (message,) = result.stderr.splitlines()
        assert result.returncode == 1 and "Standard output is closed" in message

    def test_a_closed_standard_error_leaves_the_predictions_alone(self, files):
        result = python(*self.PREDICT, "test.svm", preexec_fn=lambda: os.close(2))
        assert result.returncode == 0 and len(result.stdout.splitlines()) == 40

    @pytest.mark.parametrize("redirected", [False, True], ids=["pipe", "file"])
    @pytest.mark.parametrize("line", ["train train.svm -o", "svm-train train.svm"])
    def test_a_model_has_standard_output_to_itself(self, command, files, line, redirected):
        streams = {"capture_output": False, "text": False, "stderr": subprocess.PIPE}
        with open("streamed", "wb") as file:
            streams["stdout"] = file if redirected else subprocess.PIPE
            result = python("-m", "widemargin", *line.split(), "/dev/stdout", **streams)
            file.write(result.stdout or b"")
        assert result.returncode == 0 and result.stderr.strip()
        assert result.stderr.splitlines()[-1] not in Path("streamed").read_bytes()
        command(f"{line} saved")
        streamed, saved = (wm.load(name).decision_function(X) for name in ("streamed", "saved"))
        np.testing.assert_array_equal(streamed, saved)

    def test_a_terminal_gets_the_summary_alone(self, files):
        screen, terminal = os.openpty()
        python(*self.PREDICT, "test.svm", capture_output=False, stdout=terminal, check=True)
        shown = os.read(screen, 4096).decode()
        os.close(screen)
        os.close(terminal)
        assert shown.startswith("Predicted 40 rows")


def test_standardising_is_refused_past_its_limit(command):
    Path("wide.svm").write_text("1 1:1 2147483646:1\n-1 2:1\n")
    assert "limit for standardising is 33,554,432" in command.error("train wide.svm --standardize")


def test_predict_keeps_the_decimal_mark_of_training(command):
    masses = np.arange(1000, 9000, 250)
    columns = {"mass": [f"{mass:,}".replace(",", ".") for mass in masses], "heavy": masses > 5000}
    write_table("birds.tsv", {"version": ["1.5"] * len(masses)} | columns, delimiter="\t")
    command("train birds.tsv --decimal , --ignore version -C 100 -q")
    assert json.loads(command("predict birds.wm birds.tsv --json").out)["accuracy"] == 1
    write_table("points.csv", {"mass": [1000.5, 8000.5]})
    assert command("predict birds.wm points.csv").out.split()[1:] == ["False", "True"]


def test_unnamed_columns_keep_their_numbers_without_the_target(command):
    table = np.column_stack([Y, X])
    np.savetxt("whole.csv", table, "%g", ",")
    np.savetxt("bare.csv", table[:, 1:], "%g", ",")
    command("train whole.csv --no-header --target 0 --ignore 3 -q")
    whole, bare = (
        command(f"predict whole.wm {name}.csv --no-header") for name in ("whole", "bare")
    )
    assert bare.out == whole.out
    assert "Accuracy" in whole.err and "Accuracy" not in bare.err


def test_an_ignored_column_is_not_the_default_target(command):
    write_table("notes.csv", {"x": X[:, 0], "kind": Y, "note": ["a", "b"] * 60})
    assert json.loads(command("train notes.csv --ignore note --json").out)["target"] == "kind"


def test_a_value_may_begin_with_a_minus(command, files):
    command("train train.svm --class-weight -1=2 --kernel poly --coef0 -1e-3 -q")
    params = wm.load("train.wm").params
    assert (params["class_weight"], params["coef0"]) == ([2, 1], -1e-3)


@pytest.mark.parametrize("name", ["other.csv", "other.parquet", "-"])
def test_a_model_does_not_take_the_place_of_a_table(command, files, name):
    Path(name).write_text("precious")
    assert "-o names the model's file" in command.error(f"train train.svm -o {name}")
    assert Path(name).read_text() == "precious"


@pytest.mark.parametrize("name", ["out.parquet", "out.tsv", "out.xlsx", "out.csv.gz", "out.wm"])
def test_predictions_do_not_pose_as_another_format(command, files, name):
    assert "CSV or JSON" in command.error(f"predict model.wm test.svm -o {name}")
    assert not Path(name).exists()


def test_classes_that_look_like_a_quantity_are_questioned(command):
    write_rows("prices.svm", X[:35], range(35))
    assert "pass --task regress" in command("train prices.svm -q").err


def test_a_fit_resumes_from_its_checkpoint(command, files):
    def fit(flags):
        line = f"train train.svm -C 10 --no-score --json {flags}"
        return json.loads(command(line).out)["report"]

    plain = fit("")
    assert not fit(f"--checkpoint fit.state --max-iter {plain['steps'][0] // 2}")["converged"]
    resumed, again = fit("--checkpoint fit.state"), fit("--checkpoint fit.state")
    assert again["steps"][0] < resumed["steps"][0] < plain["steps"][0]
    assert resumed["objective"] == pytest.approx(plain["objective"], rel=1e-5)
    assert "other settings" in command.error("train train.svm --checkpoint fit.state")
    assert "left alone" in command.error("train train.svm --checkpoint test.svm")


def test_linear_outliers_are_refused_about_the_mean(command, files):
    line = "train train.svm --task outliers --kernel linear"
    assert "--kernel rbf" in command.error(f"{line} --standardize")
    assert "Outlier detector" in command(line).out
