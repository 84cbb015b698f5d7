"""Builds the compiled modules. Everything else about the package is in pyproject.toml."""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

CHECKED = os.environ.get("WIDEMARGIN_BOUNDS_CHECKS") == "1"
# Each file in csrc names its own instruction set, so no flag here depends on the CPU.
# Contraction is off so that the code alone decides where a multiply and an add fuse.
OPTIMISATION = ["-O1", "-g"] if CHECKED else ["-O3", "-g0"]
FLAGS = ["/O2"] if sys.platform == "win32" else [*OPTIMISATION, "-ffp-contract=off"]


def extension(source: Path) -> Extension:
    name = ".".join(source.relative_to("src").with_suffix("").parts)
    leaves = sorted(Path("csrc").glob("*.c")) if name == "widemargin.engine.simd" else []
    return Extension(
        name,
        [path.as_posix() for path in (source, *leaves)],
        include_dirs=["csrc", "src/widemargin/include"],
        depends=[path.as_posix() for path in sorted(Path("csrc").glob("*.h"))],
        extra_compile_args=FLAGS,
    )


setup(
    ext_modules=cythonize(
        [extension(source) for source in sorted(Path("src").rglob("*.pyx"))],
        build_dir="build/checked" if CHECKED else "build/cython",
        include_path=["src"],
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "initializedcheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
        },
    ),
    options={"build_ext": {"parallel": True}},
)
