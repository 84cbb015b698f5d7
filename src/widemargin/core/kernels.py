"""The table of kernels, and what defines a model's kernel: its constants and its scaling.

A built-in kernel is a *reduction* of two rows to one number, followed by a *map* of that number to
the kernel's value. The rest of the package asks `KERNELS` what it needs to know of either.
docs/internals.md says how to add an entry.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from .arrays import Array


class Reduction(Enum):
    """How two rows become one number. Code that dispatches on it must refuse one it lacks."""

    PRODUCT = auto()
    """The dot product x.z."""
    DISTANCE = auto()
    """The squared distance x.x + z.z - 2 x.z. The map may also read the two squared norms."""


class ErrorModel(Enum):
    """How a map passes on its argument's rounding. engine/gram/rounding.pyx derives the bounds."""

    EXPONENTIAL = auto()
    """In proportion to the kernel's value. Rows far from the centre need their raw differences."""
    BOUNDED_SLOPE = auto()
    """No more than the argument's own error."""
    POWER = auto()
    """Growing with a power of the rows' lengths, as the values themselves do."""
    RATIO = auto()
    """Divided by the rows' squared norms, so that it does not depend on their lengths."""


class OnnxOperands(NamedTuple):
    """What an ONNX recipe works on. A string is the name of a tensor in the graph."""

    measures: str
    """The reduction of each query with each support vector, with shape (queries, vectors)."""
    query_terms: str
    """With shape (queries, 1). For a distance between uncentred rows, their squared norms."""
    vector_terms: Array
    """The same for the support vectors."""


@dataclass(frozen=True)
class Recipes:
    """The map, as each export spells it."""

    c: str
    """The body of `apply_kernel` in exports/c_expansion.h, which says what it may use."""
    onnx: Callable[[Callable[..., str], Kernel, OnnxOperands], str]
    """Adds nodes with `op(operator, *inputs)`, and returns the tensor of kernel values."""


@dataclass(frozen=True, kw_only=True, eq=False)
class KernelSpec:
    """One entry of the table. A kernel whose values the user supplies has no reduction or map."""

    name: str
    reduction: Reduction | None = None
    map: str = ""
    """Its name in the list of maps in csrc/body_maps.h."""
    argument_factor: float = 1.0
    """Turns gamma times the product, or gamma times -distance / 2, into the map's argument."""
    parameters: tuple[str, ...] = ()
    """The settings that it reads, in the order of LIBSVM's files."""
    may_centre: bool = False
    """Whether the engine may subtract a centre from the rows. A distance ignores that, and a
    product is corrected for it, but the rows' norms are lost."""
    may_standardize: bool = False
    scale_free: bool = False
    """Whether k(cx, cz) = k(x, z) for every c > 0. Such a kernel is of a distance between rows
    that are not centred, and engine/rows/magnitudes.py keeps their norms in range."""
    unit_diagonal: bool = False
    """Whether k(x, x) = 1 for every x."""
    error_model: ErrorModel | None = None
    gamma_factors: tuple[float, ...] = ()
    """The multiples of gamma="scale" that `tune` tries."""
    libsvm: tuple[int, str] | None = None
    """Its number for svm-train's -t and its name in a model file, if LIBSVM has it."""
    recipes: Recipes | None = None

    def __post_init__(self) -> None:
        if self.built_in and not (self.map and self.error_model and self.recipes):
            raise ValueError(f"The {self.name} kernel needs a map, an error model and recipes.")
        if self.reduction is Reduction.DISTANCE and not self.unit_diagonal:
            # A lazy block finds any other diagonal from the arguments alone, without the norms.
            raise ValueError(f"The {self.name} kernel is of a distance, so needs a unit diagonal.")
        if self.scale_free and (self.may_centre or self.may_standardize or not self.by_distance):
            raise ValueError(f"The {self.name} kernel is scale-free, so needs the rows' own norms.")

    def __reduce__(self) -> tuple[Any, ...]:
        return kernel_spec, (self.name,)

    @property
    def built_in(self) -> bool:
        """Whether the engine computes its values."""
        return self.reduction is not None

    @property
    def by_distance(self) -> bool:
        """Which of the two sums of products a built-in kernel is: a distance, or a product.

        The engine and the exports ask this as they set up, so a reduction that is no sum of
        products is refused here until they have a path for it.
        """
        if self.reduction not in (Reduction.PRODUCT, Reduction.DISTANCE):
            raise ValueError(f"The {self.name} kernel is not computed from dot products.")
        return self.reduction is Reduction.DISTANCE


def _onnx_affine(op: Callable[..., str], kernel: Kernel, given: OnnxOperands) -> str:
    return op("Add", op("Mul", given.measures, float(kernel.gamma)), float(kernel.coef0))


# exp(-gamma |x - z|^2)
_RBF = KernelSpec(
    name="rbf",
    reduction=Reduction.DISTANCE,
    map="exp2",
    argument_factor=2 / math.log(2),
    parameters=("gamma",),
    may_centre=True,
    may_standardize=True,
    unit_diagonal=True,
    error_model=ErrorModel.EXPONENTIAL,
    gamma_factors=(0.1, 0.3, 1, 3, 10),
    libsvm=(2, "rbf"),
    recipes=Recipes(
        c="exponentials(-GAMMA, m, count);",
        onnx=lambda op, kernel, given: op("Exp", op("Mul", given.measures, -float(kernel.gamma))),
    ),
)

# x.z
_LINEAR = KernelSpec(
    name="linear",
    reduction=Reduction.PRODUCT,
    map="identity",
    may_centre=True,
    may_standardize=True,
    error_model=ErrorModel.POWER,
    libsvm=(0, "linear"),
    recipes=Recipes(c="(void)m, (void)count;", onnx=lambda op, kernel, given: given.measures),
)

# (gamma x.z + coef0)^degree
_POLY = KernelSpec(
    name="poly",
    reduction=Reduction.PRODUCT,
    map="power",
    parameters=("degree", "gamma", "coef0"),
    may_centre=True,
    may_standardize=True,
    error_model=ErrorModel.POWER,
    gamma_factors=(0.1, 0.3, 1),
    libsvm=(1, "polynomial"),
    recipes=Recipes(
        c="""
        for (int i = 0; i < count; i++) {
            double square = GAMMA * m[i] + COEF0, power = 1;
            for (int bit = 0; bit < DEGREE_BITS; bit++) {
                power *= DEGREE >> bit & 1 ? square : 1;
                square *= square;
            }
            m[i] = power;
        }""",
        onnx=lambda op, kernel, given: op(
            "Pow", _onnx_affine(op, kernel, given), float(kernel.degree)
        ),
    ),
)

# tanh(gamma x.z + coef0)
_SIGMOID = KernelSpec(
    name="sigmoid",
    reduction=Reduction.PRODUCT,
    map="tanh",
    parameters=("gamma", "coef0"),
    may_centre=True,
    may_standardize=True,
    error_model=ErrorModel.BOUNDED_SLOPE,
    gamma_factors=(0.1, 0.3, 1),
    libsvm=(3, "sigmoid"),
    recipes=Recipes(
        c="""
        /* tanh |a| = (1 - e) / (1 + e), where e = exp(-2 |a|). */
        double e[BLOCK];
        for (int i = 0; i < count; i++) {
            m[i] = GAMMA * m[i] + COEF0;
            e[i] = fabs(m[i]);
        }
        exponentials(-2, e, count);
        for (int i = 0; i < count; i++)
            m[i] = copysign((1 - e[i]) / (1 + e[i]), m[i]);""",
        onnx=lambda op, kernel, given: op("Tanh", _onnx_affine(op, kernel, given)),
    ),
)


def _onnx_tanimoto(op: Callable[..., str], kernel: Kernel, given: OnnxOperands) -> str:
    norms = op("Max", op("Add", given.query_terms, given.vector_terms), 1e-305)
    return op("Div", op("Sub", norms, given.measures), op("Add", norms, given.measures))


# x.z / (x.x + z.z - x.z) = (n - d) / (n + d), where n = x.x + z.z and d = |x - z|^2. For two rows
# of zeros, a tiny number in place of n gives 1. It is far below the n of any other two rows.
_TANIMOTO = KernelSpec(
    name="tanimoto",
    reduction=Reduction.DISTANCE,
    map="tanimoto",
    scale_free=True,
    unit_diagonal=True,
    error_model=ErrorModel.RATIO,
    recipes=Recipes(
        c="""
        /* x.z / (x.x + z.z - x.z), from the squared distance. Two rows of zeros give 1. */
        for (int i = 0; i < count; i++) {
            const double norms = query_term + vector_terms[i] + 1e-305;
            m[i] = (norms - m[i]) / (norms + m[i]);
        }""",
        onnx=_onnx_tanimoto,
    ),
)

_PRECOMPUTED = KernelSpec(name="precomputed", libsvm=(4, "precomputed"))
_CALLABLE = KernelSpec(name="callable", may_standardize=True)

KERNELS = {
    spec.name: spec for spec in (_RBF, _LINEAR, _POLY, _SIGMOID, _TANIMOTO, _PRECOMPUTED, _CALLABLE)
}
KERNEL_NAMES = tuple(name for name in KERNELS if name != "callable")
"""The strings that `kernel=` takes, and that a model file may hold."""
BUILT_IN_NAMES = tuple(name for name, spec in KERNELS.items() if spec.built_in)


def kernel_spec(name: str) -> KernelSpec:
    if name not in KERNELS:
        raise ValueError(f"There is no kernel named {name!r}.")
    return KERNELS[name]


def tables_are_standardized(kernel: object) -> bool:
    """Whether preparing a table implies `standardize`, for an unchecked value of `kernel=`."""
    return not (isinstance(kernel, str) and kernel in BUILT_IN_NAMES) or (
        KERNELS[kernel].may_standardize
    )


@dataclass(frozen=True)
class Kernel:
    """A kernel of the table, with its constants. "callable" has `function(A, B)` for a block."""

    name: str
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0
    function: Callable[[Any, Any], Any] | None = None

    @property
    def spec(self) -> KernelSpec:
        return kernel_spec(self.name)

    @property
    def constants(self) -> tuple[float, int, float]:
        """gamma, degree and coef0, with 1, 1 and 0 in place of those that it does not read."""
        reads = self.spec.parameters
        return (
            float(self.gamma) if "gamma" in reads else 1.0,
            int(self.degree) if "degree" in reads else 1,
            float(self.coef0) if "coef0" in reads else 0.0,
        )


@dataclass(frozen=True, eq=False)
class Scaling:
    """The kernel sees (x - mean) / deviation. A constant feature has deviation 1."""

    mean: Array
    deviation: Array
