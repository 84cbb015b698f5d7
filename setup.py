"""Builds the compiled modules. Everything else about the package is in pyproject.toml."""

import copy
import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CHECKED = os.environ.get("WIDEMARGIN_BOUNDS_CHECKS") == "1"
# Contraction is off so that the code alone decides where a multiply and an add fuse.
OPTIMISATION = ["-O1", "-g"] if CHECKED else ["-O3", "-g0"]
FLAGS = ["/O2"] if sys.platform == "win32" else [*OPTIMISATION, "-ffp-contract=off"]
# With GCC and Clang each function in csrc names its own instruction set. MSVC takes one for a whole
# file, and without it mixes SSE code in with the vector intrinsics, which is slow. No other file
# may get these flags, because the others run on every CPU.
MSVC_ARCHITECTURES = {"csrc/target_avx2.c": "/arch:AVX2", "csrc/target_avx512.c": "/arch:AVX512"}


class BuildExtensions(build_ext):
    def build_extensions(self) -> None:
        if self.compiler.compiler_type == "msvc" and self.plat_name == "win-amd64":
            self.extensions = [self.with_vector_files_compiled(each) for each in self.extensions]
        super().build_extensions()

    def with_vector_files_compiled(self, original: Extension) -> Extension:
        """The same module, with an object file in place of each source that needs its own flag."""
        module = copy.copy(original)
        module.sources, module.extra_objects = [], []
        for source in original.sources:
            if architecture := MSVC_ARCHITECTURES.get(Path(source).as_posix()):
                # /GL- generates the code now, under this flag, and not at link time.
                flags = [*FLAGS, architecture, "/GL-"]
                module.extra_objects += self.compiler.compile(
                    [source], self.build_temp, extra_postargs=flags
                )
            else:
                module.sources.append(source)
        return module


def extension(source: Path) -> Extension:
    name = ".".join(source.relative_to("src").with_suffix("").parts)
    leaves = sorted(Path("csrc").glob("*.c")) if name == "widemargin.engine.runtime.simd" else []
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
    cmdclass={"build_ext": BuildExtensions},
    options={"build_ext": {"parallel": True}},
)
