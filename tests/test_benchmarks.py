"""The benchmark harness: its check of a solution, its rules, and one run from end to end."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn import svm

pytest.importorskip("resource", reason="The benchmarks need a POSIX system.")

from benchmarks.cases import Case
from benchmarks.certificate import certify
from benchmarks.datasets import Generated
from benchmarks.isolation import best_time, isolated
from benchmarks.measure import ratio

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def solved(estimator, source, tol, **settings):
    X, y = source(None)
    fitted = getattr(svm, estimator)(tol=tol, **settings).fit(X, y)
    return Case("test", "test", source, settings, estimator), fitted, X, y


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize(
    ("estimator", "source"),
    [
        ("SVC", Generated(600, 4)),
        ("SVC", Generated(150, 30, n_classes=4, density=0.3, layout="csr")),
        ("NuSVC", Generated(150, 4)),
        ("SVR", Generated(150, 4, None)),
        ("NuSVR", Generated(150, 4, None)),
        ("OneClassSVM", Generated(150, 4, density=0.9)),
    ],
)
def test_certificate_tells_the_optimum_from_an_early_stop(estimator, source, kernel):
    tight = certify(*solved(estimator, source, 1e-7, kernel=kernel), None)
    loose = certify(*solved(estimator, source, 0.5, kernel=kernel), None)
    assert tight["violation"] < 1e-3 < loose["violation"] < np.inf


def test_certificate_gives_the_objective_of_two_points():
    X, y = np.array([[0.0], [1.0]]), np.array([0, 1])
    settings = {"C": 100, "gamma": 1.0}
    case = Case("test", "test", Generated(), settings)
    found = certify(case, svm.SVC(**settings).fit(X, y), X, y, None)
    assert found["objective"] == pytest.approx(1 / (1 - np.exp(-1)))


def test_certificate_rejects_coefficients_outside_the_box():
    case, *rest = solved("SVC", Generated(100, 4), 1e-3, C=2)
    assert certify(case.with_settings(C=1), *rest, None)["violation"] == np.inf


def test_a_sample_gives_a_floor_on_the_violation():
    problem = solved("SVC", Generated(300, 4, n_classes=3), 0.5)
    assert 0 < certify(*problem, 100)["violation"] <= certify(*problem, None)["violation"] + 1e-12


def test_ratio_is_to_the_fastest_peer_that_counts():
    runs = {
        "widemargin": {"fit": 1.0, "predict": 1.0},
        "train": {"fit": 0.5, "predict": 0.5},
        "onedal32": {"fit": 4.0, "predict": 2.0},
        "onedal64": {"fit": 6.0, "predict": 3.0},
        "sklearn": {"cut_off": 4.0},
    }
    result = {"ours": "widemargin", "regression": False, "runs": runs}
    assert ratio(result, "fit") == (4, False)
    assert ratio(result, "predict") == (2, False)
    assert ratio(result | {"regression": True}, "predict") == (3, False)
    runs["sklearn"]["cut_off"] = 3.0
    assert ratio(result, "fit") == (3, True)


def test_isolation_reports_a_cut_off_a_failure_and_added_memory():
    with pytest.raises(TimeoutError):
        isolated(lambda: best_time(signal.pause, limit=0.01))
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        isolated(lambda: 1 / 0)
    assert 70 < isolated(lambda: best_time(lambda: np.ones(10_000_000)))[1] < 120


def test_a_run_is_saved_merged_and_printed(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "benchmarks", *arguments]
        return subprocess.check_output(command, cwd=Path(__file__).parents[1], encoding="utf-8")

    saved, chart = tmp_path / "results.json", tmp_path / "chart.png"
    run("run", "digits", "--peers", "sklearn", "--results", saved)
    runs = json.loads(saved.read_text())["cases"]["digits"]["runs"]
    assert runs["widemargin"]["violation"] <= 1e-3
    assert runs["widemargin"]["objective"] == pytest.approx(runs["sklearn"]["objective"], rel=1e-5)
    assert "| digits | 1,797 × 64 |" in run("report", saved, saved, "--chart", chart)
    assert chart.read_bytes().startswith(b"\x89PNG")
