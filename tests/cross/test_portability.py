"""The C compiles cleanly for other systems, and picks the right target on other CPUs."""

import subprocess

import pytest
from toolchains import ARM_COMPILER, HERE, IS_X86_LINUX, SOURCES, compile_c, tool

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
