"""train(probability=True): the folds that feed each pair's sigmoid."""

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss
from sklearn.svm import SVC

import widemargin as wm
from widemargin.core.settings import Settings
from widemargin.engine.runtime.team import Team
from widemargin.training.calibration.calibrator import Calibrator
from widemargin.training.fitting import Fitter
from widemargin.training.progress import Meter
from widemargin.training.training_set import TrainingSet


def blobs(n_rows, n_classes=2, seed=0):
    return make_classification(
        n_rows, 6, n_informative=5, n_redundant=0, n_classes=n_classes, random_state=seed
    )


def sigmoids(model):
    return np.array([model.calibration.slope, model.calibration.offset])


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "keywords",
    [{}, {"nu": 0.4}, {"bias": "regularized"}, {"kernel": "linear"}, {"class_weight": {0: 5}}],
    ids=str,
)
def test_probabilities_leave_the_machine_alone(n_classes, keywords):
    X, y = blobs(600, n_classes)
    plain, model = wm.train(X, y, **keywords), wm.train(X, y, probability=True, **keywords)
    np.testing.assert_array_equal(model.dual_coef, plain.dual_coef)
    np.testing.assert_array_equal(model.intercept, plain.intercept)
    assert (model.calibration.slope > 0).all()
    # Calibrated classes occur as often as they are expected, whatever their weights.
    np.testing.assert_allclose(model.predict_proba(X).mean(axis=0), 1 / n_classes, atol=0.04)


@pytest.mark.parametrize(
    ("n_classes", "keywords"),
    [
        (2, {}),
        (2, {"C": 1000, "gamma": 0.5}),
        (2, {"C": 0.01}),
        (2, {"kernel": "linear", "C": 0.01}),
        (4, {"C": 10}),
        (10, {"C": 0.05}),
    ],
    ids=str,
)
def test_log_loss_is_that_of_full_cross_validation(n_classes, keywords):
    X, y = blobs(4000, n_classes)
    peer = CalibratedClassifierCV(SVC(**keywords), ensemble=False).fit(X[:1000], y[:1000])
    model = wm.train(X[:1000], y[:1000], probability=True, **keywords)
    ours, theirs = (log_loss(y[1000:], each.predict_proba(X[1000:])) for each in (model, peer))
    assert ours <= 1.02 * theirs


@pytest.mark.parametrize(("n_rows", "slack"), [(150, 0.01), (900, 0.3)])
@pytest.mark.parametrize("keywords", [{"C": 30}, {"nu": 0.3}, {"bias": "regularized"}], ids=str)
def test_held_out_values_are_those_of_fits_without_the_fold(n_rows, slack, keywords):
    X, y = blobs(n_rows)
    settings, team, found = Settings(gamma=0.2, **keywords), Team(), []
    data = TrainingSet.build(X, y, None, settings, team)
    fitter = Fitter(data, settings, team)
    calibrator = Calibrator(fitter, 0)
    calibrator._record = lambda indices, values, team: found.append(values.held_out)
    table = fitter.fit(None, team, Meter(False, 1), calibrator)
    X, y = X[data.order], y[data.order]
    same = {"gamma": 0.2, "C": table.unit[0], "bias": settings.bias}
    expected = wm.train(X, y, **same).decision_function(X)
    rows, supports = np.arange(n_rows), table.coef[0] != 0
    dealt = rows if supports.mean() > 0.4 else rows[supports]
    trained, boost = expected.copy(), n_rows / (n_rows - len(dealt) / 5)
    starts, crowded = np.array([0, n_rows]), np.array([supports.mean() > 0.4])
    folds = calibrator._folds.deal(starts, rows, 2.0 * y - 1, table.coef[0], crowded)
    assert np.array_equal(rows[folds >= 0], dealt)
    for held in (rows[folds == fold] for fold in range(5)):
        model = wm.train(
            np.delete(X, held, axis=0), np.delete(y, held), sample_weight=boost, **same
        )
        expected[held] = model.decision_function(X[held])
        # A fold's values are shifted to line up with the model's, but not far.
        shift = np.median(found[0][held] - expected[held])
        assert abs(shift) < 0.15
        expected[held] += shift
    assert np.abs(found[0] - expected).max() < slack * max(1, np.abs(expected - trained).max())
    assert np.abs(found[0] - expected).mean() < 0.25 * np.abs(trained - expected).mean()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_weight_is_that_many_copies(n_classes):
    X, y = blobs(400, n_classes)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    copies = np.random.default_rng(1).permutation(np.repeat(np.arange(len(y)), counts))
    weighted = wm.train(X, y, sample_weight=counts, probability=True)
    repeated = wm.train(X[copies], y[copies], probability=True)
    np.testing.assert_allclose(sigmoids(weighted), sigmoids(repeated), rtol=1e-9)


def test_the_seed_alone_decides_the_folds():
    X, y = blobs(900, 3)

    def fit(**keywords):
        return sigmoids(wm.train(X, y, probability=True, **keywords))

    np.testing.assert_array_equal(fit(threads=1), fit(threads=3, random_state=np.int64(0)))
    seeded = [fit(random_state=np.random.default_rng(5)) for _ in range(2)]
    np.testing.assert_array_equal(*seeded)
    assert not np.array_equal(fit(), fit(random_state=1))
    assert not np.array_equal(fit(random_state=None), fit(random_state=None))


@pytest.mark.parametrize("seed", [-1, 1.5, "7"])
def test_a_bad_seed_is_refused(seed):
    with pytest.raises(ValueError, match="random_state must be"):
        wm.train(*blobs(30), probability=True, random_state=seed)


@pytest.mark.parametrize("y", [[0, 1], [0, 0, 0, 0, 0, 0, 1, 1], [0, 1, 2]])
def test_classes_too_small_for_folds_get_the_higher_probability(y):
    X = 5.0 * np.array(y)[:, None] + np.linspace(0, 0.1, len(y))[:, None]
    model = wm.train(X, y, probability=True)
    assert model.predict_proba(X).argmax(axis=1).tolist() == y


def test_folds_cannot_make_nu_infeasible():
    X, y = blobs(200)
    y = (np.arange(200) < 20).astype(int)
    model = wm.train(X + 3 * y[:, None], y, nu=0.2, probability=True)
    assert model.calibration.slope[0] > 0


def test_a_kernel_gives_the_same_probabilities_however_it_is_given():
    X, y = blobs(120, 3)
    built_in = wm.train(X, y, kernel="linear", probability=True)
    called = wm.train(X, y, kernel=lambda a, b: a @ b.T, probability=True)
    np.testing.assert_allclose(called.predict_proba(X), built_in.predict_proba(X), atol=1e-4)
