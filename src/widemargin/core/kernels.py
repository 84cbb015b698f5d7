"""What defines a model's kernel: the function, and the standardisation before it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .arrays import Array

KERNEL_NAMES = ("rbf", "linear", "poly", "sigmoid", "precomputed")
KERNEL_PARAMETERS = {
    "poly": ("degree", "gamma", "coef0"),
    "rbf": ("gamma",),
    "sigmoid": ("gamma", "coef0"),
}
"""The settings that each kernel reads."""


@dataclass(frozen=True)
class Kernel:
    """One of `KERNEL_NAMES`, or "callable" with `function(A, B)` giving a block of values.

    rbf is exp(-gamma |x - z|^2), linear x.z, poly (gamma x.z + coef0)^degree, and sigmoid
    tanh(gamma x.z + coef0).
    """

    name: str
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0
    function: Callable[[Any, Any], Any] | None = None


@dataclass(frozen=True, eq=False)
class Scaling:
    """The kernel sees (x - mean) / deviation. A constant feature has deviation 1."""

    mean: Array
    deviation: Array
