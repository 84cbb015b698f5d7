"""Checkpoints: a fit resumes from its own, and from nothing else."""

import hashlib
import os
import subprocess
import sys

import numpy as np
import pytest

import widemargin as wm
from long_fits import FORMS, interrupt_after, sample
from oracle import kkt_violation
from widemargin import checkpoint


def count_calls(X, y, **keywords):
    calls = []
    return wm.train(X, y, progress=calls.append, **keywords), len(calls)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.checkpoint"


@pytest.mark.parametrize("form", FORMS)
def test_saving_changes_no_bit(form, path, monkeypatch):
    monkeypatch.setattr(checkpoint, "MOST_PAUSE", 0.0)
    monkeypatch.setattr(checkpoint, "LEAST_PAUSE", 0.0)
    X, y = sample(form)
    plain, saved = wm.train(X, y, **FORMS[form]), wm.train(X, y, checkpoint=path, **FORMS[form])
    np.testing.assert_array_equal(saved.dual_coef, plain.dual_coef)
    np.testing.assert_array_equal(saved.intercept, plain.intercept)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("form", FORMS)
def test_an_interrupted_fit_resumes(form, threads, path):
    X, y = sample(form)
    keywords = FORMS[form] | {"threads": threads}
    plain, n_calls = count_calls(X, y, **keywords)
    with pytest.raises(KeyboardInterrupt):
        wm.train(X, y, checkpoint=path, progress=interrupt_after(n_calls * 2 // 3), **keywords)
    resumed = wm.train(X, y, checkpoint=path, **keywords)
    assert sum(resumed.report.steps) < 0.8 * sum(plain.report.steps)
    assert resumed.report.objective == pytest.approx(plain.report.objective, rel=1e-4)
    assert kkt_violation(resumed, X, y) <= 1e-3


@pytest.mark.parametrize("form", ["binary", "classes"])
def test_a_killed_fit_resumes(form, path, tmp_path):
    X, y = sample(form)
    plain, n_calls = count_calls(X, y, **FORMS[form])
    np.savez(tmp_path / "data.npz", X=X, y=y)
    script = f"""
import os, sys, numpy as np, widemargin as wm, widemargin.checkpoint as checkpoint
checkpoint.LEAST_PAUSE = checkpoint.MOST_PAUSE = 0.0
calls = iter(range({n_calls * 2 // 3}, -1, -1))
die = lambda progress: next(calls) or os._exit(9)
wm.train(**np.load(sys.argv[1]), **{FORMS[form]}, threads=1, checkpoint=sys.argv[2], progress=die)
"""
    command = [sys.executable, "-c", script, tmp_path / "data.npz", path]
    assert subprocess.run(command, timeout=120).returncode == 9
    resumed = wm.train(X, y, checkpoint=path, **FORMS[form])
    assert sum(resumed.report.steps) < 0.8 * sum(plain.report.steps)
    assert kkt_violation(resumed, X, y) <= 1e-3


def test_a_finished_fit_is_only_checked_whatever_the_row_order(path):
    X, y = sample("classes")
    first = wm.train(X, y, C=10, checkpoint=path)
    again = wm.train(X[::-1], y[::-1], C=10, checkpoint=str(path), memory=50, threads=1)
    assert sum(again.report.steps) < 0.02 * sum(first.report.steps)
    assert again.report.objective == pytest.approx(first.report.objective, rel=1e-6)


def test_a_capped_fit_goes_on_without_its_cap(path):
    X, y = sample()
    plain = wm.train(X, y, C=10)
    wm.train(X, y, C=10, max_iter=plain.report.steps[0] * 2 // 3, checkpoint=path, warn=False)
    resumed = wm.train(X, y, C=10, checkpoint=path)
    assert resumed.report.converged and resumed.report.steps[0] < 0.8 * plain.report.steps[0]


@pytest.mark.parametrize(
    "change",
    [{"C": 2}, {"gamma": 1}, {"kernel": "poly"}, {"tol": 0.01}, {"nu": 0.5}, {"standardize": True},
     {"class_weight": {0: 2}}, {"bias": "regularized"}],
    ids=lambda change: next(iter(change)),
)  # fmt: skip
def test_other_settings_are_refused(change, path):
    X, y = sample(n_rows=60)
    wm.train(X, y, checkpoint=path)
    content = path.read_bytes()
    with pytest.raises(ValueError, match="a fit with other settings"):
        wm.train(X, y, checkpoint=path, **change)
    assert path.read_bytes() == content


def test_another_kernel_function_is_refused(path):
    X, y = sample(n_rows=60)
    for _ in range(2):
        wm.train(X, y, kernel=lambda a, b: a @ b.T, checkpoint=path)
    with pytest.raises(ValueError, match="other settings"):
        wm.train(X, y, kernel=lambda a, b: (a @ b.T) ** 2, checkpoint=path)


def test_other_data_is_refused(path):
    X, y = sample(n_rows=60)
    wm.train(X, y, checkpoint=path)
    first = np.arange(60) == 0
    nudged = X + 1e-12 * first[:, None]
    for data in (nudged, y, None), (X, y ^ first, None), (X[1:], y[1:], None), (X, y, 1 + first):
        with pytest.raises(ValueError, match="other rows, targets or weights"):
            wm.train(*data[:2], sample_weight=data[2], checkpoint=path)


def test_damage_anywhere_is_refused(path):
    X, y = sample(n_rows=60)
    wm.train(X, y, checkpoint=path)
    good = path.read_bytes()
    cuts = range(30, len(good), 37)
    flipped = [good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :] for at in cuts]
    # With a right digest: a count, a place and a value that cannot be.
    bodies = [good[:at] + b"\xff" * 8 + good[at + 8 : -32] for at in (88, 96, len(good) - 40)]
    sealed = [body + hashlib.sha256(body).digest() for body in bodies]
    for content in [*flipped, *(good[:at] for at in cuts), good + b"\0", *sealed]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match="is damaged"):
            wm.train(X, y, checkpoint=path)
        assert path.read_bytes() == content


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n"])
@pytest.mark.parametrize("during", [False, True])
def test_another_file_is_never_overwritten(content, during, path):
    write = lambda *_: path.write_bytes(content)
    if not during:
        write()
    with pytest.raises(ValueError, match="not a widemargin checkpoint"):
        wm.train(*sample(n_rows=60), checkpoint=path, progress=during and write)
    assert path.read_bytes() == content


def test_a_path_that_cannot_serve_is_refused_before_the_fit(tmp_path):
    cases = [(tmp_path, OSError), (tmp_path / "no" / "such", FileNotFoundError), (True, TypeError)]
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe")
        cases.append((tmp_path / "pipe", ValueError))
    for path, error in cases:
        with pytest.raises(error):
            wm.train(*sample(n_rows=60), checkpoint=path, progress=pytest.fail)
