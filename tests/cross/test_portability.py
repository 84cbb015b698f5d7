"""The C compiles cleanly for other systems, and picks the right target on other CPUs."""

import runpy
import subprocess
from distutils.ccompiler import new_compiler
from pathlib import Path

import pytest
from setuptools import Distribution
from toolchains import ARM_COMPILER, CSRC, HERE, IS_X86_LINUX, SOURCES, compile_c, tool

STRICT = ["-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-Wvla", "-Wpointer-arith", "-Werror"]
LIST_TARGETS = [HERE / "list_targets.c", *SOURCES, "-olist_targets"]
needs_x86_linux = pytest.mark.skipif(not IS_X86_LINUX, reason="Emulates from x86-64 Linux.")


def test_mingw_links_strict_c99(tmp_path):
    flags = ["-O1", "-std=c99", "-pedantic", *STRICT]
    compile_c("x86_64-w64-mingw32-gcc", *flags, *LIST_TARGETS, folder=tmp_path)
    assert (tmp_path / "list_targets.exe").read_bytes().startswith(b"MZ")


# With _MSC_VER defined, Clang declares only the intrinsics that its flags turn on.
@pytest.mark.parametrize(("cpu", "flags"), [("x86_64", ["-mavx512f", "-mfma"]), ("aarch64", [])])
def test_clang_as_msvc_needs_no_gnu_extension(cpu, flags, tmp_path):
    windows = [f"--target={cpu}-pc-windows-msvc", "-ffreestanding", f"-I{HERE / 'msvc'}", *flags]
    compile_c("clang", *windows, "-pedantic", "-Wgnu", *STRICT, "-c", *SOURCES, folder=tmp_path)
    assert len(list(tmp_path.glob("*.o"))) == len(SOURCES)


def test_msvc_compiles_each_vector_file_for_its_own_instruction_set(tmp_path, monkeypatch):
    """setup.py drives Clang's imitation of cl.exe, which has only the intrinsics of its /arch."""
    arguments, flags_of, linked = {}, {}, []

    def compile_as_msvc(sources, *folder, extra_postargs, **others):
        for source in (source for source in sources if source.endswith(".c")):
            flags = flags_of[Path(source).name] = [f for f in extra_postargs if "/arch" in f]
            windows = ["--target=x86_64-pc-windows-msvc", "/clang:-ffreestanding", "/WX", "/Zs"]
            command = [tool("clang"), "--driver-mode=cl", *windows, f"/I{HERE / 'msvc'}", *flags]
            subprocess.run([*command, source], check=True)
        return [f"{Path(source).stem}.obj" for source in sources]

    monkeypatch.chdir(CSRC.parent)
    monkeypatch.setattr("Cython.Build.cythonize", lambda modules, **options: modules)
    monkeypatch.setattr("setuptools.setup", arguments.update)
    runpy.run_path("setup.py", run_name="__main__")
    [simd] = [module for module in arguments["ext_modules"] if module.name.endswith(".simd")]
    simd.sources = [source for source in simd.sources if source.endswith(".c")]
    build = arguments["cmdclass"]["build_ext"](Distribution({"ext_modules": [simd]}))
    build.build_lib, build.plat_name = str(tmp_path), "win-amd64"
    build.ensure_finalized()
    build.compiler = new_compiler()
    vars(build.compiler).update(
        compiler_type="msvc",
        compile=compile_as_msvc,
        link_shared_object=lambda objects, *path, **options: linked.extend(objects),
    )
    build.build_extensions()
    assert sorted(linked) == [f"{source.stem}.obj" for source in SOURCES]
    assert {name: flags for name, flags in flags_of.items() if flags} == {
        "target_avx2.c": ["/arch:AVX2"],
        "target_avx512.c": ["/arch:AVX512"],
    }


@pytest.fixture(scope="module")
def x86_program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("x86")
    compile_c("cc", *LIST_TARGETS, folder=folder)
    return folder / "list_targets"


@needs_x86_linux
@pytest.mark.parametrize(
    ("cpu", "targets"),
    [
        ("core2duo", ["scalar"]),
        ("SandyBridge", ["scalar"]),
        ("Haswell,-fma", ["scalar"]),
        ("Haswell,-xsave", ["scalar"]),
        ("Haswell", ["avx2", "scalar"]),
    ],
)
def test_older_x86_cpus_get_only_what_they_can_run(x86_program, cpu, targets):
    command = [tool("qemu-x86_64"), "-cpu", cpu, x86_program]
    assert subprocess.check_output(command, text=True).split() == targets


@needs_x86_linux
def test_arm_gets_neon(tmp_path):
    compile_c(ARM_COMPILER, "-static", *STRICT, *LIST_TARGETS, folder=tmp_path)
    command = [tool("qemu-aarch64"), tmp_path / "list_targets"]
    assert subprocess.check_output(command, text=True).split() == ["neon", "scalar"]
