"""python -m fuzz TARGET CORPUS [libFuzzer's flags]. The script `run` sets it up."""

import sys
import tempfile
from importlib import import_module
from pathlib import Path

import atheris

name, corpus = sys.argv.pop(1), Path(sys.argv[1])
with atheris.instrument_imports(
    include=[
        "widemargin.exports",
        "widemargin.formats",
        "widemargin.model",
        "widemargin.preparation",
    ]
):
    target = import_module(f"fuzz.{name}")
    seeds = list(target.seeds())
corpus.mkdir(exist_ok=True)
for number, seed in enumerate(seeds):
    (corpus / f"seed-{number}").write_bytes(seed)
folder = Path(tempfile.mkdtemp(dir=corpus.parent))
atheris.Setup(sys.argv, lambda data: target.check(data, folder / "input"))
atheris.Fuzz()
