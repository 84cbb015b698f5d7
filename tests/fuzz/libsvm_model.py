"""A LIBSVM model is refused by name, or else it predicts, and survives being written again."""

import numpy as np

from widemargin.exports.libsvm_model import write_libsvm_model
from widemargin.formats.libsvm.model import read_libsvm_model
from widemargin.formats.libsvm.probability import probability_numbers
from widemargin.formats.libsvm.text import LibsvmError

from .model_use import use


def seeds():
    yield (
        b"svm_type c_svc\nkernel_type polynomial\ndegree 3\ngamma 0.5\ncoef0 1\nnr_class 3\n"
        b"total_sv 3\nrho 0.1 -2 3e-1\nlabel 2 -1 7\nprobA -1 -2 -3\nprobB 0 1 2\nnr_sv 1 1 1\n"
        b"SV\n1 0.5 1:1 3:2 \n-1 1 0:4 \n-0.5 -1 90:1\n"
    )
    two = b"nr_class 2\ntotal_sv 2\nrho 1\n"
    yield b"svm_type nu_svr\nkernel_type rbf\ngamma 2\n" + two + b"probA 1\nSV\n1 1:1\n-1 2:1\n"
    yield b"svm_type one_class\nkernel_type precomputed\n" + two + b"SV\n1 0:3\n1 0:1\n"
    marks = b"prob_density_marks -5 -4 -3 -2 -1 1 2 3 4 5\n"
    yield b"svm_type one_class\nkernel_type linear\n" + two + marks + b"SV\n1 1:3\n1 2:1"
    yield b"svm_type nu_svc\nkernel_type linear\n" + two + b"label 1 0\nnr_sv 2 0\nSV\n1\n1 1:1\n"
    yield b"svm_type epsilon_svr\nkernel_type sigmoid\ngamma 1\ncoef0 0\n" + two + b"SV\n1\n2\n"


def check(data, path):
    path.write_bytes(data)
    try:
        model = read_libsvm_model(path)
    except LibsvmError:
        return
    use(model)
    write_libsvm_model(model, path)
    again = read_libsvm_model(path)
    assert (again.task, again.kernel) == (model.task, model.kernel)
    assert probability_numbers(again) == probability_numbers(model)
    for name in ("classes", "dual_coef", "intercept", "support", "n_features"):
        np.testing.assert_array_equal(getattr(again, name), getattr(model, name))
