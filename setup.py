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
# Symbol tables serve only debuggers and profilers.
LINK_FLAGS = ["-s"] if sys.platform == "linux" and not CHECKED else []
# Cython generates this module. It holds the memoryview code, which each would otherwise carry.
SHARED = "widemargin._cyutility"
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
        extra_link_args=LINK_FLAGS,
    )


def compiled_modules() -> list[Extension]:
    modules = [extension(source) for source in sorted(Path("src").rglob("*.pyx"))]
    shared = Extension(SHARED, [], extra_compile_args=FLAGS, extra_link_args=LINK_FLAGS)
    return cythonize(
        [shared, *modules],
        build_dir="build/checked" if CHECKED else "build/cython",
        include_path=["src"],
        nthreads=min(os.cpu_count() or 1, 8),
        shared_utility_qualified_name=SHARED,
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "initializedcheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
            # Pickling and Python-like function objects would add code to every module. Signatures
            # go in the docstrings instead, in the form that `inspect`, and so stubtest, can read.
            "auto_pickle": False,
            "binding": False,
            "embedsignature": True,
            "embedsignature.format": "clinic",
        },
    )


# On macOS and Windows, each of Cython's worker processes imports this file.
if __name__ == "__main__":
    setup(
        ext_modules=compiled_modules(),
        cmdclass={"build_ext": BuildExtensions},
        options={"build_ext": {"parallel": True}},
    )
