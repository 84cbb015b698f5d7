"""widemargin tune."""

import json
from pathlib import Path

import numpy as np
import pytest

import widemargin as wm
from command_helpers import write_rows
from widemargin.tuning import schedule

X = np.random.default_rng(0).standard_normal((90, 2)).round(3)
SIGNAL = X[:, 0] * X[:, 1]
Y = np.where(SIGNAL > 0, 1, -1)


@pytest.fixture(autouse=True)
def data(command):
    write_rows("data.svm", X, Y)


def test_the_command_agrees_with_python(command):
    found = json.loads(command("tune data.svm -C 1,10 100 --gamma 0.1 --gamma scale --json").out)
    search = wm.tune(X, Y, C=[1, 10, 100], gamma=[0.1, "scale"])
    assert (found["best"], found["edges"]) == (search.best, search.edges)
    assert [cell["score"] for cell in found["cells"]] == search.scores.ravel().tolist()
    np.testing.assert_allclose(wm.load("data.wm").dual_coef, search.model.dual_coef, atol=1e-4)


def test_it_lists_the_best_names_an_edge_and_draws(command):
    said = command("tune data.svm -C 0.001,0.01,10 --gamma 1 --top 2 --plot map.png -o m.wm").out
    lines = [line.split() for line in said.splitlines()]
    top = lines.index(["rank", "C", "gamma", "accuracy", "deviation"])
    assert (lines[top + 1][:3], lines[top + 2][0], lines[top + 3]) == (["1", "10", "1"], "2", [])
    assert "The best C is on the edge of the grid, the highest tried" in said
    assert "best gamma" not in said
    assert Path("map.png").read_bytes().startswith(b"\x89PNG")
    assert wm.load("m.wm").params["C"] == 10


def test_a_table_is_tuned_for_regression_and_its_model_predicts(command):
    rows = (f"{a},{'pq'[int(b > 0)]},{1000 * value:.0f}" for (a, b), value in zip(X, SIGNAL))
    Path("t.csv").write_text("\n".join(["a,side,price", *rows]))
    assert command("tune t.csv --target price --task regress --folds 3 -q") == ("", "")
    one_cell = "tune t.csv --target price --task regress -C 1 --gamma 1 -o one.wm --json"
    assert json.loads(command(one_cell).out)["target"] == "price"
    assert json.loads(command("predict t.wm t.csv --json").out)["r2"] > 0.5


@pytest.mark.parametrize(("n_chains", "expected"), [(1, "before any setting"), (7, "after 2 of 4")])
def test_ctrl_c_reports_the_best_so_far(command, monkeypatch, n_chains, expected):
    turns, run_chain = iter(range(n_chains)), schedule.run_chain

    def interrupted(*arguments):
        if next(turns, None) is None:
            raise KeyboardInterrupt
        return run_chain(*arguments)

    monkeypatch.setattr(schedule, "run_chain", interrupted)
    assert expected in command("tune data.svm -C 1,10 --gamma 1,2 --threads 1", status=130).out
    assert not Path("data.wm").exists()


@pytest.mark.parametrize(
    ("line", "message", "status"),
    [
        ("data.svm -C ,", "The grid is empty", 1),
        ("data.svm -C 1,x", "'1,x' is not a list", 2),
        ("-C 1 data.svm", "Put the data file before", 2),
        ("data.svm --folds 1", "2 or more", 1),
        ("data.svm --plot map.txt", "must end in .png", 1),
        ("data.svm --plot m.png -o m.png", "different names", 1),
        ("data.svm --plot missing/map.png", "missing", 1),
        ("data.svm -o data.svm", "would overwrite an input", 1),
        ("data.svm --task outliers", "no score", 1),
        ("data.svm --scoring best", "'best'", 1),
    ],
)
def test_mistakes_get_one_line(command, line, message, status):
    assert message in command.error(f"tune {line}", status=status)
    assert not Path("data.wm").exists()
