"""Checkpoints: a fit resumes from its own, and from nothing else."""

import errno
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import saved_fits
import widemargin as wm
from long_fits import FORMS, interrupt_after, sample
from oracle import kkt_violation
from widemargin.core import atomic
from widemargin.core.settings import Settings
from widemargin.engine.rows.scans import hash_rows
from widemargin.engine.rows.table import Table
from widemargin.engine.runtime.team import Team
from widemargin.training import checkpoint
from widemargin.training.training_set import TrainingSet, sorted_by_short_hash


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
import os, sys, numpy as np, widemargin as wm, widemargin.training.checkpoint as checkpoint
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


def assert_resumes(path, share=0.05, **keywords):
    """The fit takes under this share of the steps that it would from the start."""
    fresh, resumed = wm.train(**keywords), wm.train(**keywords, checkpoint=path)
    assert sum(resumed.report.steps) < share * sum(fresh.report.steps)
    assert resumed.report.objective == pytest.approx(fresh.report.objective, rel=1e-6)


def reordered(keywords, order):
    by_row = keywords.keys() & {"X", "y", "sample_weight"}
    return keywords | {name: keywords[name][order] for name in by_row}


def test_the_rows_that_should_tie_do():
    X, y = saved_fits.rows(ties=True)
    hashes = hash_rows(Table(X), y.astype(float), Team())
    keys = sorted_by_short_hash(np.arange(len(X)), y, hashes)[1]
    assert (len(set(hashes[:8])), len(set(keys[:8]))) == (6, 3)


@pytest.mark.parametrize("name", saved_fits.NAMES)
def test_shuffled_rows_resume_though_their_hashes_tie(name, path):
    keywords = saved_fits.fit(name)
    wm.train(**keywords, checkpoint=path)
    for order in np.arange(150)[::-1], np.random.default_rng(0).permutation(150):
        assert_resumes(path, 0.5, **reordered(keywords, order))


def test_a_tie_does_not_keep_equal_rows_apart():
    X, y = saved_fits.rows(ties=True)
    data = TrainingSet.build(X, y, None, Settings(), Team())
    assert sorted(data.weights[: data.class_starts[1]]) == [1, 1, 1, 1, 1, 3]


def test_shuffled_copies_resume_whatever_their_weights_and_the_sign_of_a_zero(path):
    X, y = sample("regress", 40)
    X, y = np.tile(X, (5, 1)), np.concatenate([y.round(), *[y.round() + 0.0] * 4])
    rng = np.random.default_rng(0)
    keywords = {"X": X, "y": y, "sample_weight": rng.random(200), "task": "regress"}
    wm.train(**keywords, checkpoint=path)
    assert_resumes(path, **reordered(keywords, rng.permutation(200)))


@pytest.mark.parametrize("name", saved_fits.NAMES)
def test_a_checkpoint_of_the_first_release_resumes(name, path):
    shutil.copyfile(saved_fits.FOLDER / f"{name}-v1.checkpoint", path)
    keywords = saved_fits.fit(name)
    with pytest.raises(ValueError, match="a fit with other settings"):
        wm.train(**keywords | {"C": 7}, checkpoint=path)
    assert_resumes(path, **keywords)
    assert_resumes(path, 0.5, **reordered(keywords, np.arange(150)[::-1]))


@pytest.fixture
def obstruct(monkeypatch):
    """Makes the first `n_failures` calls of a function fail, while the fit saves every round."""
    monkeypatch.setattr(checkpoint, "MOST_PAUSE", 0.0)
    monkeypatch.setattr(checkpoint, "LEAST_PAUSE", 0.0)
    monkeypatch.setattr(atomic, "RETRY_PAUSES", (0, 0, 0))

    def obstruct(owner, name, n_failures, code=errno.EACCES):
        function, failures = getattr(owner, name), iter(range(n_failures))

        def obstructed(*arguments, **keywords):
            if next(failures, None) is not None:
                raise OSError(code, os.strerror(code))
            return function(*arguments, **keywords)

        monkeypatch.setattr(owner, name, obstructed)
        return failures

    return obstruct


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "code"), [("replace", errno.EACCES), ("fsync", errno.ENOSPC), ("open", errno.EIO)]
)
def test_a_save_that_fails_is_made_next_time(name, code, path, obstruct, monkeypatch):
    X, y = sample(n_rows=800)
    monkeypatch.setattr(checkpoint, "open", open, raising=False)
    failures = obstruct(checkpoint if name == "open" else os, name, 2, code)
    wm.train(X, y, checkpoint=path, **FORMS["binary"])
    assert next(failures, None) is None
    assert list(path.parent.iterdir()) == [path]
    assert_resumes(path, X=X, y=y, **FORMS["binary"])


@pytest.mark.filterwarnings("error")
def test_the_last_save_and_the_first_read_wait_for_a_busy_file(path, obstruct, monkeypatch):
    X, y = sample(n_rows=60)
    monkeypatch.setattr(checkpoint, "LEAST_PAUSE", 1e9)
    obstruct(os, "replace", 2)
    obstruct(Path, "unlink", 2)
    wm.train(X, y, checkpoint=path)
    assert list(path.parent.iterdir()) == [path]
    obstruct(Path, "read_bytes", 2)
    assert_resumes(path, X=X, y=y)


def test_a_lasting_failure_warns_and_costs_neither_the_model_nor_the_ctrl_c(
    path, obstruct, monkeypatch
):
    X, y = sample(n_rows=800)
    monkeypatch.setattr(checkpoint, "LASTING_FAILURE", 0.0)
    obstruct(os, "replace", 10**9)
    with pytest.warns(UserWarning, match="cannot be saved: Permission denied") as caught:
        assert wm.train(X, y, checkpoint=path, **FORMS["binary"]).report.converged
    during, at_the_end = (str(warning.message) for warning in caught)
    assert "The fit goes on" in during and "last state" in at_the_end
    with pytest.warns(UserWarning, match="cannot be saved"), pytest.raises(KeyboardInterrupt):
        wm.train(X, y, checkpoint=path, progress=interrupt_after(1), **FORMS["binary"])
    assert list(path.parent.iterdir()) == []


def test_small_pairs_are_kept_when_a_larger_one_of_their_set_is_interrupted(path):
    X = np.random.default_rng(0).normal(size=(1200, 5))
    y = np.minimum(np.arange(1200) // 50, 4)  # four classes of 50 rows, and one of 1,000

    def interrupt(progress):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        wm.train(X, y, checkpoint=path, progress=interrupt, threads=1)
    steps = wm.train(X, y, checkpoint=path, threads=1).report.steps
    small = [0, 1, 2, 4, 5, 7]
    assert [steps[pair] for pair in small] == [0] * 6
    assert min(np.delete(steps, small)) > 0
