"""A pytest plugin that puts widemargin's estimators into scikit-learn's own SVM tests.

    python -m pytest -p sklearn_suite --pyargs sklearn.svm.tests

Every exception is listed here. One of `EXCEPTIONS` that passes is an error. LinearSVC and LinearSVR
are left in place, so tests of those alone still exercise scikit-learn.
"""

import re

import pytest
import sklearn.svm

import widemargin

PRIVATE = "uses a private attribute"
WORDING = "expects the wording of a message"
DEPRECATION = "expects a deprecation warning"
NEGATIVE = "expects a negative weight to count as zero"
WRONG_BLOCK = "the callable returns a wrong block unless it is asked for the whole matrix"

EXCEPTIONS = {
    "test_tweak_params": PRIVATE,
    "test_gamma_scale": PRIVATE,
    "test_svc_raises_error_internal_representation": PRIVATE,
    "test_negative_sample_weights_mask_all_samples": WORDING,
    "test_svc_nonfinite_params": WORDING,
    "test_libsvm_convergence_warnings": WORDING,
    "test_timeout": "expects a warning at max_iter=1, but that one step reaches the optimum",
    "test_probability_raises_futurewarning": DEPRECATION,
    "test_svc_nusvc_probA_probB_deprecated": DEPRECATION,
    "test_negative_weights_svc_leave_just_one_label": NEGATIVE,
    "test_negative_weights_svc_leave_two_labels[partial-mask-label-1": NEGATIVE,
    "test_negative_weight_equal_coeffs[partial-mask-label-1": NEGATIVE,
    "test_bad_input": "expects sparse rows to be refused after a dense fit",
    "test_svr_errors": WRONG_BLOCK,
    "test_custom_kernel_not_array_input[SVC": WRONG_BLOCK,
}
# These pass only if there is no rounding error at all: in an intercept that is 0 in theory, and
# between the scores of three fits, one of them with a callable that returns wrong blocks.
MAY_FAIL = re.compile(r"test_svc_ovr_tie_breaking\[.*NuSVC|test_custom_kernel_not_array_input\[SVR")


def pytest_configure():
    for name in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"):
        setattr(sklearn.svm, name, getattr(widemargin, name))


def pytest_collection_modifyitems(items):
    for item in items:
        if MAY_FAIL.match(item.name):
            item.add_marker(pytest.mark.xfail(reason="depends on rounding", strict=False))
        for name, reason in EXCEPTIONS.items():
            if item.name.startswith(name) if "[" in name else item.originalname == name:
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
