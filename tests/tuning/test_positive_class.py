"""The class that a search's recall, precision and the like are about."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics, svm
from sklearn.model_selection import GridSearchCV, KFold

import widemargin as wm

RNG = np.random.default_rng(0)
X = RNG.standard_normal((120, 2)).round(3)
RARE = X[:, 0] + 0.8 * RNG.standard_normal(120) > 0.6
FOLDS = list(KFold(2).split(X))


def tune(y, scoring, **keywords):
    return wm.tune(X, y, scoring=scoring, C=1, gamma=0.5, folds=FOLDS, refit=False, **keywords)


@pytest.mark.filterwarnings("ignore:.*is ill-defined")
@pytest.mark.parametrize(
    "scoring",
    ["f1", "precision", "recall", "jaccard", "average_precision", "positive_likelihood_ratio",
     "neg_negative_likelihood_ratio", "roc_auc", "f1_macro",
     metrics.make_scorer(metrics.fbeta_score, beta=2)],
    ids=str,
)  # fmt: skip
def test_the_rarer_class_scores_as_1_does_in_scikit_learn(scoring):
    peer = GridSearchCV(svm.SVC(gamma=0.5), {"C": [1]}, scoring=scoring, cv=FOLDS).fit(X, RARE * 1)
    for rare, common in (2, 1), (1, 2), ("yes", "no"), ("bad", "good"):
        search = tune(np.where(RARE, rare, common), scoring)
        assert search.best_score == pytest.approx(peer.best_score_)
        assert search.positive == (None if scoring in ("roc_auc", "f1_macro") else rare)


@pytest.mark.parametrize("scoring", ["neg_brier_score", "neg_log_loss"])
@pytest.mark.parametrize("positive", ["bad", "good"])
def test_scores_of_probabilities_are_the_same_for_either_class(scoring, positive):
    def plain(model, X, y):
        metric = metrics.log_loss if scoring == "neg_log_loss" else metrics.brier_score_loss
        return -metric(y == "good", model.predict_proba(X)[:, 1])

    y = np.where(RARE, "bad", "good")
    found = tune(y, scoring, probability=True, positive=positive).best_score
    assert found == pytest.approx(tune(y, plain, probability=True).best_score)


@pytest.mark.parametrize(
    "labels", [(0, 1), (-1, 1), (0.0, 1.0), (False, True), ("-1", "+1"), ("FALSE", "TRUE")], ids=str
)
def test_1_stays_positive_though_it_is_common(labels):
    search = tune(np.where(RARE, *labels), "recall")
    assert (search.positive, type(search.positive)) == (labels[1], type(labels[1]))
    assert search.best_score == tune(np.where(RARE, "a", "b"), "recall", positive="b").best_score
    assert f"positive class {labels[1]!r}" in repr(search)


@pytest.mark.filterwarnings("ignore:.*is ill-defined")
def test_weights_count_as_copies_and_rows_settle_a_draw():
    y, balancing = np.where(RARE, "a", "b"), np.where(RARE, 1 / RARE.mean(), 1 / (~RARE).mean())
    assert tune(y, "recall", sample_weight=1 + 9 * RARE).positive == "b"
    assert tune(y, "recall", sample_weight=balancing).positive == "a"
    assert tune(y, "positive_likelihood_ratio", sample_weight=balancing).best_score > 1


def test_a_scorer_that_names_its_class_is_left_alone():
    y = 1 + RARE
    expected = tune(y, "recall", positive=1).best_score
    assert expected != tune(y, "recall").best_score
    explicit = metrics.make_scorer(metrics.recall_score, pos_label=1)
    assert (tune(y, explicit).best_score, tune(y, explicit).positive) == (expected, 1)
    wrapped = metrics.make_scorer(partial(metrics.recall_score, pos_label=1))
    assert tune(y, wrapped).best_score == expected
    with pytest.raises(ValueError, match="positive is 2, but the scorer has pos_label=1"):
        tune(y, explicit, positive=2)
    follower = wm.SVCCV(Cs=[1], gammas=[0.5], cv=FOLDS, scoring="recall").fit(X, y)
    assert follower.best_score_ == expected


def test_outliers_can_be_the_positive_class():
    y = np.where(np.hypot(*X.T) > 2, -1, 1)
    search = partial(wm.tune, X, y, task="outliers", gamma=0.05, scoring="average_precision")
    assert search(folds=FOLDS).positive == 1
    assert search(folds=FOLDS, positive=-1).best_score > 0.8


@pytest.mark.parametrize(
    ("y", "keywords", "message"),
    [
        (RARE * 1, {"positive": "1"}, "positive must be 0 or 1, not '1'"),
        (RARE * 1, {"positive": [0, 1]}, "positive must be 0 or 1"),
        (np.arange(120) % 3, {"positive": 1}, "one of two classes, but there are 3"),
        (X[:, 0], {"positive": 1, "task": "regress"}, "a regression has none"),
    ],
)
def test_a_positive_class_that_cannot_be_is_refused(y, keywords, message):
    with pytest.raises(ValueError, match=message):
        tune(y, None, **keywords)


@pytest.mark.parametrize(
    ("rare", "common", "typed"), [("2", "1", "1.0"), ("yes", "no", "No"), ("-2", "-1", "-1")]
)
def test_the_command_names_the_class_and_takes_another(command, rare, common, typed):
    y = np.where(RARE, rare, common)
    Path("t.csv").write_text("\n".join(["a,b,y", *(f"{a},{b},{c}" for (a, b), c in zip(X, y))]))
    line = "tune t.csv --target y --scoring recall -C 1 --gamma 0.5 --folds 2"
    assert f"The positive class is {rare}." in command(line).out
    full_width = "".join(chr(ord(mark) + 0xFEE0) if mark.isalpha() else mark for mark in typed)
    named = [(f"--positive {spelling}", common) for spelling in dict.fromkeys([typed, full_width])]
    for flags, label in ("", rare), *named:
        found = json.loads(command(f"{line} --json {flags}").out)
        expected = wm.tune(
            X, y == label, scoring="recall", C=1, gamma=0.5, folds=2, standardize=True
        )
        assert found["positive"] == label
        assert found["best_score"] == pytest.approx(expected.best_score, abs=0.1)
    assert "--positive must be" in command.error(f"{line} --positive maybe")
