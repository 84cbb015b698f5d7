"""The layers of pyproject.toml, held against the Cython files that import-linter cannot see."""

import re
import tomllib
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCES = {
    path: ".".join(path.relative_to(ROOT / "src").with_suffix("").parts)
    for path in (ROOT / "src" / "widemargin").rglob("*")
    if path.suffix in (".py", ".pyx", ".pxd")
}
MODULES = set(SOURCES.values())
FROM_IMPORT = re.compile(r"^ *from ([\w.]+) c?import (\([^)]*\)|.*)", re.MULTILINE)
PLAIN_IMPORT = re.compile(r"^ *c?import ([\w.]+)", re.MULTILINE)


def imports():
    """Each module, with the package's modules that it imports or cimports."""
    graph = {module: set() for module in MODULES}
    for path, module in SOURCES.items():
        text = path.read_text("utf-8")
        named = PLAIN_IMPORT.findall(text)
        for source, names in FROM_IMPORT.findall(text):
            source = resolve_name(source, module.rpartition(".")[0])
            for name in re.findall(r"(\w+)(?: as \w+)?", names):
                named.append(f"{source}.{name}" if f"{source}.{name}" in MODULES else source)
        graph[module] |= MODULES & {*named, *(f"{name}.__init__" for name in named)}
    return graph


def test_imports_point_down_the_layers():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    layers = ["__init__", *project["tool"]["importlinter"]["contracts"][0]["layers"]]
    layers.append("engine.__init__")
    depths = {part: depth for depth, layer in enumerate(layers) for part in layer.split(" | ")}

    def part_of(module):
        parts = [part for part in depths if f"{module}.".startswith(f"widemargin.{part}.")]
        assert parts, f"{module} is in no layer"
        return parts[0]

    for module, imported in imports().items():
        own = part_of(module)
        for other in imported:
            theirs = part_of(other)
            assert theirs == own or depths[theirs] > depths[own], f"{module} imports {other}"


def test_no_import_goes_round_in_a_circle():
    graph = imports()
    assert "widemargin.engine.solver.newton" in graph["widemargin.engine.solver.smo"]
    TopologicalSorter(graph).prepare()
