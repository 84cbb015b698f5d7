"""scikit-learn's own checks and tests, on widemargin's estimators."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM


@parametrize_with_checks([SVC(), NuSVC(nu=0.3), SVR(), NuSVR(), OneClassSVM()])
def test_estimator_checks(estimator, check):
    if isinstance(estimator, NuSVC) and check.func.__name__ == "check_class_weight_classifiers":
        # Class weights of 1000 and 0.0001 leave no such nu feasible.
        with pytest.raises(ValueError, match="infeasible"):
            check(estimator)
    else:
        check(estimator)


def test_scikit_learns_svm_tests(tmp_path):
    modules = ["sklearn.svm.tests.test_svm", "sklearn.svm.tests.test_sparse"]
    options = ["-q", "-p", "sklearn_suite", "-p", "no:cacheprovider", "--pyargs"]
    path = os.pathsep.join(
        [str(Path(__file__).parents[1] / "support"), *map(os.path.abspath, sys.path)]
    )
    result = subprocess.run(
        [sys.executable, "-m", "pytest", *options, *modules],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
        timeout=280,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    # The listed exceptions fail only if the classes were really exchanged.
    assert re.search(r"\d{3} passed.* \d+ xfailed", result.stdout)
