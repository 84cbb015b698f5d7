"""Every entry of the table of kernels works, and what the engine lacks is refused."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import oracle
import widemargin as wm
from widemargin.core import kernels
from widemargin.core.kernels import BUILT_IN_NAMES, KERNELS, Kernel
from widemargin.engine.predict.kernel_values import kernel_matrix

X = np.random.default_rng(0).normal(0.3, 0.5, (30, 4))
Y = X[:, 0] > 0.3


@pytest.mark.parametrize("name", BUILT_IN_NAMES)
def test_an_entry_describes_its_kernel(name):
    kernel = Kernel(name, 0.7, 3, 0.4)
    values = kernel_matrix(X, X, kernel)
    np.testing.assert_allclose(values, oracle.kernel_values(kernel, X, X), atol=1e-13)
    assert np.allclose(values.diagonal(), 1) == kernel.spec.unit_diagonal
    for parameter in ("gamma", "degree", "coef0"):
        changed = kernel_matrix(X, X, replace(kernel, **{parameter: 2}))
        assert np.array_equal(changed, values) != (parameter in kernel.spec.parameters)
    assert pickle.loads(pickle.dumps(kernel.spec)) is kernel.spec


def test_an_unknown_kernel_is_never_taken_for_another(tmp_path):
    model = replace(wm.train(X, Y, kernel="poly"), kernel=Kernel("unknown"))
    with pytest.raises(ValueError, match="no kernel named 'unknown'"):
        model.predict(X)
    for name in ("model.c", "model.onnx"):
        with pytest.raises(ValueError, match="no kernel named 'unknown'"):
            wm.export(model, tmp_path / name)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"map": "cosh"}, ValueError, "cosh"),
        ({"reduction": "absolute differences"}, ValueError, "not computed from dot products"),
        ({"error_model": "unheard of"}, KeyError, "unheard of"),
    ],
)
def test_a_part_that_the_engine_lacks_is_refused(monkeypatch, change, error, words):
    monkeypatch.setitem(kernels.KERNELS, "poly", replace(KERNELS["poly"], **change))
    with pytest.raises(error, match=words):
        wm.train(X, Y, kernel="poly")
