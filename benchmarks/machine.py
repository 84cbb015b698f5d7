"""What the measurements ran on."""

import platform
import re
import subprocess
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from joblib import cpu_count

import widemargin as wm


@cache
def multiply_add_peak() -> float:
    """Float32 multiply-adds a second: one core's measured rate, times the physical cores."""
    with TemporaryDirectory() as folder:
        source, program = Path(__file__).with_name("peak.c"), Path(folder, "peak")
        native = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
        subprocess.run(
            ["cc", "-O3", native, "-ffp-contract=fast", source, "-o", program], check=True
        )
        return float(subprocess.check_output([program])) * cpu_count(only_physical_cores=True)


def describe() -> dict[str, Any]:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, TypeError):
        processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    versions = {"widemargin": wm.__version__, "Python": platform.python_version()}
    for package in ("numpy", "scikit-learn", "scikit-learn-intelex", "onnxruntime"):
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return {
        "processor": processor,
        "cores": cpu_count(),
        "simd": wm.build_info()["simd"],
        "peak": multiply_add_peak(),
        "versions": versions,
    }
