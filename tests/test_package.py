"""The names that the package offers."""

import subprocess
import sys

import pytest

import widemargin as wm


def test_a_star_import_gives_the_estimators():
    names = {}
    exec("from widemargin import *", names)
    assert (names["SVC"], names["train"]) == (wm.SVC, wm.train)
    assert "import_module" not in names


def test_help_works_without_the_extras():
    script = (
        "import pydoc, sys; sys.modules.update(sklearn=None, distributed=None); "
        "import widemargin; from widemargin import *; "
        "print('SVC' in dir(), 'tune' in dir(), 'Exact kernel' in pydoc.render_doc(widemargin))"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.split() == ["False", "True", "True"], result.stderr


def test_an_estimator_is_told_from_its_model():
    with pytest.raises(TypeError, match=r"not SVC\. A fitted estimator keeps one in model_"):
        wm.plotting.plot_model(wm.SVC())
