"""The names that the package offers."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import widemargin as wm
from widemargin.core import extras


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


@pytest.mark.parametrize(
    "name", ["NoSuchName", "LinearSVC", "LinearSVR", "l1_min_c", "__wrapped__"]
)
def test_an_unknown_name_is_simply_absent(name):
    assert not hasattr(wm, name) and getattr(wm, name, None) is None


@pytest.mark.parametrize("name", ["LinearSVC", "LinearSVR", "l1_min_c"])
def test_linear_names_say_what_to_use(name):
    with pytest.raises(ImportError, match=f"no {name}. Use"):
        exec(f"from widemargin import {name}")
    with pytest.raises(AttributeError, match=f"no {name}. Use"):
        getattr(wm, name)


def test_a_name_whose_extra_is_missing_is_absent_and_says_why():
    script = """
import sys
sys.modules.update(sklearn=None, distributed=None)
import widemargin as wm
print(hasattr(wm, "SVC"), hasattr(wm, "dask"), hasattr(wm, "train"))
for line in "wm.SVC", "from widemargin import SVC", "wm.dask", "import widemargin.dask":
    try:
        exec(line)
    except (AttributeError, ImportError) as error:
        print(isinstance(error, ImportError), str(error).split()[-1])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).splitlines() == [
        "False False True",
        'False ".[sklearn]"',
        'True ".[sklearn]"',
        'False ".[dask]"',
        'True ".[dask]"',
    ]


@pytest.mark.parametrize(
    ("module", "package", "extra", "too_old", "recent"),
    [
        ("distributed", "distributed", "dask", "2025.4.1", "2025.10.0+3.gf00d"),
        ("sklearn", "scikit-learn", "sklearn", "1.5.2", "1.10.dev0"),
    ],
)
def test_a_release_below_its_floor_is_refused(module, package, extra, too_old, recent, monkeypatch):
    floor = "{}.{}".format(*extras.OLDEST[module])
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
    assert f"{package}>={floor}" in project["project"]["optional-dependencies"][extra]
    monkeypatch.setattr(f"{module}.__version__", recent)
    assert extras.require(module, extra).__name__ == module
    monkeypatch.setattr(f"{module}.__version__", too_old)
    with pytest.raises(ImportError, match=f"{too_old} is too old. This needs {floor} or later"):
        extras.require(module, extra)


def test_an_estimator_is_told_from_its_model():
    with pytest.raises(TypeError, match=r"not SVC\. A fitted estimator keeps one in model_"):
        wm.plotting.plot_model(wm.SVC())
