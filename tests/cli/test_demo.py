"""The demo command, its picture, and the comparison with plain Python."""

import io
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread
from scipy import sparse

import widemargin as wm
from benchmarks.pure_python import NumPy
from widemargin.cli import main
from widemargin.plotting import plot_model
from widemargin.textbook import chequerboard, comparison, kernelGauss, svmSeparation, svmTrain

DATA, KNOWNS = chequerboard(spread=0.05, seed=0)
WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["matplotlib", "scipy", "sklearn", "pandas", "pyarrow", "onnx"]))
from widemargin.cli import main
sys.exit(main())
"""


@pytest.mark.parametrize(("options", "spread"), [([], 0.05), (["--spread", "0.2"], 0.2)])
def test_demo_prints_the_recipes_score(options, spread, capsys):
    data, knowns = chequerboard(spread=spread, seed=0)
    supports, _, kernelArray = svmTrain(knowns, data, kernelGauss, (0.1,))
    score = svmSeparation(knowns, supports, kernelArray)
    assert main(["demo", *options]) == 0
    out = capsys.readouterr().out
    assert f"Known data: {score:5.2f}% correct" in out
    assert score - 20 < float(re.search(r"Fresh data: (.*)%", out)[1]) < score


def test_only_the_plot_needs_an_extra(tmp_path):
    def demo(*options):
        command = [sys.executable, "-c", WITHOUT_EXTRAS, "demo", *options]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=100)

    plain, plot = demo("--compare"), demo("--plot", "board.png")
    assert plain.returncode == 0 and "pure Python" in plain.stdout
    assert plot.returncode == 1 and "'plot' extra" in plot.stderr


@pytest.mark.parametrize("options", [["--spread", "nan"], ["--seed", "-1"], ["--plot", "a.xyz"]])
def test_bad_options_get_one_line(options, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo", *options]) == 1
    assert len(capsys.readouterr().err.splitlines()) == 1 and not list(tmp_path.iterdir())


def test_demo_writes_a_picture(tmp_path):
    assert main(["demo", "--plot", str(tmp_path / "board.png")]) == 0
    assert imread(tmp_path / "board.png").std() > 0.05


def draw(model, *data):
    axes = plot_model(model, *data, ax=Figure().subplots(), resolution=60)
    axes.figure.savefig(io.BytesIO(), format="png", dpi=30)
    return axes, {item.get_label(): item for item in axes.collections}


def test_picture_shows_the_cross_and_the_support_vectors():
    model = wm.train(DATA, KNOWNS, gamma=50, bias="regularized")
    axes, items = draw(model, DATA, KNOWNS)
    np.testing.assert_array_equal(items["support vector"].get_offsets(), model.support_vectors)
    np.testing.assert_array_equal(items["class 1.0"].get_offsets(), DATA[KNOWNS == 1])
    _, beyond_margin, positive, _ = (
        item for item in axes.collections if getattr(item, "filled", False)
    )
    centres, labels = chequerboard(1, spread=0)
    np.testing.assert_array_equal(positive.get_paths()[0].contains_points(centres), labels == 1)
    assert beyond_margin.get_paths()[0].contains_points([(0.5, 0.4), (0.4, 0.5), (0.6, 0.5)]).all()


@pytest.mark.parametrize(
    ("X", "y", "task"),
    [
        (DATA, np.rint(3 * DATA[:, 0]), "classify"),
        (sparse.csr_array(DATA), KNOWNS > 0, "classify"),
        (DATA * [1, 0], KNOWNS, "classify"),
        (DATA, DATA.sum(axis=1), "regress"),
        (DATA, None, "outliers"),
    ],
)
def test_any_model_of_two_features_is_drawn(X, y, task):
    model = wm.train(X, y, task=task)
    for data in [(X, y), ()]:
        axes, items = draw(model, *data)
        assert len(items["support vector"].get_offsets()) == len(model.support)
        assert any(getattr(item, "filled", False) for item in axes.collections)


def test_names_stay_text():
    frame = pd.DataFrame(DATA, columns=[r"$\oops$", "$ and $"])
    labels = np.where(KNOWNS > 0, r"$\frac$", "_b")
    axes, _ = draw(wm.train(frame, labels), frame, labels)
    assert axes.get_xlabel() == r"$\oops$"
    assert {r"class $\frac$", "class _b"} < {text.get_text() for text in axes.get_legend().texts}


def test_other_models_are_refused():
    with pytest.raises(ValueError, match="two numeric features"):
        plot_model(wm.train(DATA[:, :1], KNOWNS))
    with pytest.raises(ValueError, match="one value for each row"):
        plot_model(wm.train(DATA, KNOWNS), DATA, KNOWNS[1:])


def test_comparison_checks_every_contender():
    class Wrong(NumPy):
        def decision_values(self):
            return super().decision_values() + 0.1

    board = chequerboard(3, seed=0)
    heading, *lines = comparison.compare(*board, {"NumPy": NumPy}, patience=0)
    assert "NumPy" in heading and len(lines) == len(comparison.JOBS)
    with pytest.raises(ArithmeticError, match="predict, all rows: wrong is 0.1 off"):
        list(comparison.compare(*board, {"wrong": Wrong}, patience=0))
