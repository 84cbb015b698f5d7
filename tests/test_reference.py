"""The plain-Python machine: right in itself, and an independent check on the engine."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import pairwise_kernels

import widemargin as wm
from quadratic import dual_optimum
from widemargin import reference

KERNELS = {
    "rbf": (reference.rbf(0.7), {"gamma": 0.7}),
    "linear": (reference.linear, {}),
    "poly": (reference.polynomial(0.5, 1.0, 2), {"gamma": 0.5, "coef0": 1.0, "degree": 2}),
}


def problem(seed, n_rows):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, random.integers(2, 6)))
    y = np.where(X[:, 0] + X[:, 1] ** 2 + random.normal(0, 0.5, n_rows) > 1, 1, -1)
    X[-3:] = X[:3]  # Equal rows have no curvature between them.
    return X, y


@pytest.mark.parametrize("bias", ["free", "regularized"])
@pytest.mark.parametrize("name", KERNELS)
def test_reference_reaches_scipys_optimum(name, bias):
    X, y = problem(0, 30)
    kernel, settings = KERNELS[name]
    K = pairwise_kernels(X, metric=name, **settings)
    np.testing.assert_allclose(reference.kernel_matrix(X, X, kernel), K, atol=1e-12)
    machine = reference.train(X.tolist(), y.tolist(), kernel, C=2, tol=1e-6, bias=bias)
    assert machine.objective == pytest.approx(dual_optimum(K, y, 2, bias)[0], rel=1e-6)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("bias", ["free", "regularized"])
@pytest.mark.parametrize("name", KERNELS)
def test_engine_agrees_with_reference(name, bias, seed):
    X, y = problem(seed, 70)
    kernel, settings = KERNELS[name]
    C = (0.3, 1, 3)[seed]
    machine = reference.train(X.tolist(), y.tolist(), kernel, C=C, tol=1e-6, bias=bias)
    model = wm.train(X, y, kernel=name, C=C, tol=1e-6, bias=bias, **settings)
    assert model.report.objective == pytest.approx(machine.objective, rel=1e-7)
    queries = np.random.default_rng(seed).normal(size=(40, X.shape[1]))
    expected = [machine.decision_value(query) for query in queries.tolist()]
    np.testing.assert_allclose(model.decision_function(queries), expected, atol=1e-3)
    assert model.predict(queries).tolist() == [machine.predict(query) for query in queries]


def test_kernel_rows_are_computed_once():
    X, y = problem(0, 40)
    calls = []
    reference.train(X, y, lambda a, b: calls.append(1) or reference.linear(a, b), C=10)
    assert len(calls) <= 40 * 41


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": [0, 1]}, r"\+1 or -1"),
        ({"labels": [1, -1, 1]}, "Each row"),
        ({"rows": [[0.0], [np.nan]]}, "NaN"),
        ({"C": 0}, "C and tol"),
        ({"tol": 0}, "C and tol"),
        ({"bias": "none"}, "bias"),
    ],
)
def test_bad_input_is_refused(change, message):
    arguments = {"rows": [[0.0], [1.0]], "labels": [1, -1], "kernel": reference.linear}
    with pytest.raises(ValueError, match=message):
        reference.train(**arguments | change)
