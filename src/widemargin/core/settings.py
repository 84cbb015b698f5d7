"""The settings of a fit, checked."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from .kernels import KERNEL_NAMES, KernelSpec, kernel_spec
from .limits import MAX_WEIGHT

# In regression both are in units of the target's standard deviation.
_DEFAULT_C, _DEFAULT_EPSILON = 1.0, 0.1


class ParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value. It is both errors, as scikit-learn's is."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The keywords of `train` that shape the problem and its solving.

    A regression's settings are ready for a fit only once `for_target` has completed them.
    """

    task: str = "classify"
    kernel: str | Callable[[Any, Any], Any] = "rbf"
    C: Any = None
    """A float. In regression, None stands for the default until the target is known."""
    nu: float | None = None
    epsilon: Any = None
    """A float, or None as for `C`."""
    gamma: float | str = "scale"
    degree: int = 3
    coef0: float = 0.0
    tol: float = 1e-3
    max_iter: int = -1
    class_weight: Mapping[Any, float] | str | None = None
    probability: bool = False
    bias: str = "free"
    standardize: bool = False
    memory: float | None = None
    relax: float = 1.0
    max_rounds: int | None = None
    target_scale: float = 1.0
    """The standard deviation of a regression's target, and otherwise 1. It is no keyword."""

    def __post_init__(self) -> None:
        check_choice("task", self.task, ("classify", "regress", "outliers"))
        check_choice("bias", self.bias, ("free", "regularized"))
        if not callable(self.kernel):
            check_choice("kernel", self.kernel, KERNEL_NAMES, ", or a function")
        if self.task == "outliers" and self.nu is None:
            object.__setattr__(self, "nu", 0.5)
        if self.C is not None:
            self._number("C", lambda C: C > 0, "a number above 0")
        elif self.task != "regress":
            object.__setattr__(self, "C", _DEFAULT_C)
        if self.epsilon is not None:
            wanted = "a finite number, 0 or more"
            self._number("epsilon", lambda epsilon: 0 <= epsilon < math.inf, wanted)
        elif self.task != "regress" or self.nu is not None:
            object.__setattr__(self, "epsilon", _DEFAULT_EPSILON)  # which these forms never read
        self._number("coef0", math.isfinite, "a finite number")
        self._number("tol", lambda tol: 0 < tol < math.inf, "a finite number above 0")
        self._number("relax", lambda relax: 0 < relax < 2, "between 0 and 2")
        self._number("degree", lambda value: 0 <= value < 2**31, "an integer, 0 or more", int)
        self._number(
            "max_iter", lambda steps: -1 <= steps < 2**63, "an integer, or -1 for no limit", int
        )
        if self.nu is not None:
            self._number("nu", lambda nu: 0 < nu <= 1, "above 0 and at most 1")
        if not (isinstance(self.gamma, str) and self.gamma in ("scale", "auto")):
            wanted = "'scale', 'auto' or a finite number, 0 or more"
            self._number("gamma", lambda gamma: 0 <= gamma < math.inf, wanted)
        if self.memory is not None:
            object.__setattr__(self, "memory", check_megabytes("memory", self.memory))
        if self.max_rounds is not None:
            self._number("max_rounds", lambda rounds: 0 < rounds < 2**63, "an integer above 0", int)
        for name in ("probability", "standardize"):
            object.__setattr__(self, name, check_flag(name, getattr(self, name)))
        self._check_together()

    @property
    def kernel_name(self) -> str:
        return self.kernel if isinstance(self.kernel, str) else "callable"

    @property
    def kernel_spec(self) -> KernelSpec:
        return kernel_spec(self.kernel_name)

    @property
    def solver_tol(self) -> float:
        """The violation that the solver goes on to.

        A regression's violation is in the target's units, so a small target needs a small one.
        """
        return self.tol * min(self.target_scale, 1.0)

    def for_target(self, scale: float) -> Settings:
        """These settings for a target whose standard deviation is `scale`.

        Multiplying the target, C and epsilon by one factor multiplies the model by it. So with
        defaults that follow the target, its units do not matter.
        """
        if self.task != "regress":
            return self
        return replace(
            self,
            C=_DEFAULT_C * scale if self.C is None else self.C,
            epsilon=_DEFAULT_EPSILON * scale if self.epsilon is None else self.epsilon,
            target_scale=scale,
        )

    def _number(
        self, name: str, allowed: Callable[[Any], bool], wanted: str, kind: type = float
    ) -> None:
        value = getattr(self, name)
        if not (type(value) is kind and allowed(value)):
            object.__setattr__(self, name, check_number(name, value, allowed, wanted, kind))

    def _check_together(self) -> None:
        weights = self.class_weight
        if not (weights is None or isinstance(weights, Mapping) or str(weights) == "balanced"):
            raise ParameterError(
                f"class_weight must be None, 'balanced' or a dict, not {weights!r}."
            )
        for label, weight in weights.items() if isinstance(weights, Mapping) else ():
            name, wanted = f"class_weight[{label!r}]", f"between 0 and {MAX_WEIGHT:g}"
            check_number(name, weight, lambda weight: 0 <= weight <= MAX_WEIGHT, wanted)
        if self.task != "classify" and (self.probability or weights is not None):
            raise ParameterError(
                f"probability and class_weight do not apply to task={self.task!r}."
            )
        if self.bias == "regularized" and self.nu is not None:
            raise ParameterError("The nu forms and outlier detection need bias='free'.")
        if self.task == "regress" and self.nu is not None and math.inf == self.C:
            raise ParameterError("Regression with nu needs a finite C.")
        if self.standardize and self.kernel_name == "precomputed":
            raise ParameterError("A precomputed kernel has no features to standardize.")
        if self.standardize and not self.kernel_spec.may_standardize:
            raise ParameterError(
                f"standardize=True does not apply to the {self.kernel_name} kernel, which measures "
                "rows from zero, so that centring would change its meaning. Leave standardize "
                "out, or divide the columns by their scales yourself."
            )


def check_number(
    name: str, value: Any, allowed: Callable[[Any], bool], wanted: str, kind: type = float
) -> Any:
    """`value` as a plain `kind`, int or float. `wanted` puts `allowed` into words."""
    if not (isinstance(value, Integral if kind is int else Real) and allowed(value)):
        raise ParameterError(f"{name} must be {wanted}, not {value!r}.")
    return kind(value)


def check_megabytes(name: str, value: Any) -> Any:
    return check_number(name, value, lambda size: size > 0, "a number of megabytes above 0")


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise ParameterError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def check_progress(value: Any) -> None:
    if not (callable(value) or isinstance(value, (bool, np.bool_))):
        raise ParameterError(f"progress must be True, False or a function, not {value!r}.")


def check_choice(name: str, value: Any, choices: tuple[str, ...], other: str = "") -> None:
    if not (isinstance(value, str) and value in choices):
        listed = ", ".join(map(repr, choices))
        raise ParameterError(f"{name} must be one of {listed}{other}, not {value!r}.")
