"""Compilers and emulators, to run each SIMD target's code whatever this CPU is."""

import os
import platform
import shutil
import subprocess
from pathlib import Path

import pytest

import widemargin as wm

HERE = Path(__file__).parent
CSRC = HERE.parents[1] / "csrc"
SOURCES = sorted(CSRC.glob("*.c"))
ARM_COMPILER = "aarch64-linux-gnu-gcc"
IS_X86_LINUX = (platform.system(), platform.machine()) == ("Linux", "x86_64")


def require(is_present, what):
    """Skip the test without a tool, or fail it where all of them should be installed."""
    if not is_present:
        stop = pytest.fail if os.environ.get("WIDEMARGIN_REQUIRE_TOOLS") else pytest.skip
        stop(f"Needs {what}; .ci/install-tools installs it on Debian.")


def tool(name):
    require(shutil.which(name), name)
    return name


def compile_c(compiler, *arguments, folder):
    command = [tool(compiler), "-ffp-contract=off", f"-I{CSRC}", *arguments]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def build_driver(target, folder):
    """The command that starts driver.c on `target`: natively, or else by emulation."""
    common = [f"-DTESTED=wm_{target}", HERE / "driver.c", CSRC / f"target_{target}.c", "-odriver"]
    if target in wm.build_info()["targets"]:
        sanitizers = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
        compile_c("cc", "-O1", *sanitizers, *common, folder=folder)
    elif target == "neon":
        compile_c(ARM_COMPILER, "-O3", "-static", *common, folder=folder)
        return [tool("qemu-aarch64"), folder / "driver"]
    else:
        require(Path("/usr/include/simde").is_dir(), "SIMDe")
        emulation = ["-DWM_EMULATED", "-DWM_X86=1", f"-I{HERE / 'emulated'}", "-Wno-psabi"]
        compile_c("cc", "-O0", *emulation, *common, "-lm", folder=folder)
    return [folder / "driver"]
