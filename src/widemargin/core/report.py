"""What a fit says about itself."""

from dataclasses import dataclass


class ConvergenceWarning(UserWarning):
    """A fit stopped before it reached `tol`."""


@dataclass(frozen=True)
class Report:
    """The outcome of a fit. With many classes, sums and worst cases over the class pairs."""

    objective: float
    """The dual objective, as a maximum."""
    violation: float
    """The KKT violation at the worst that the bounds on rounding allow. For wide rows those bounds
    are statistical, and have been audited on a sample of gradients in float64."""
    converged: bool
    seconds: float
    steps: tuple[int, ...] = ()
    """The solver's steps, for each class pair."""
    rounds: int = 0
    """The working sets optimised."""
    kernel_values: int = 0
    """The kernel values computed."""
    reason: str = ""
    """Why the fit stopped short, and what to do about it. Empty if it converged."""
    duality_gap: float | None = None
    """An upper bound on the relative duality gap, where that was the test of convergence."""

    @property
    def criterion(self) -> str:
        """The test of convergence: "violation", or "duality gap" where a linear fit's KKT
        conditions are beyond float64."""
        return "violation" if self.duality_gap is None else "duality gap"

    def test_result(self) -> tuple[str, str]:
        """What the test of convergence measured, and its value, as text."""
        if self.duality_gap is None:
            return "KKT violation", f"{self.violation:.2g}"
        return "relative duality gap", f"{self.duality_gap:.2g}"

    def __str__(self) -> str:
        state = "converged" if self.converged else "stopped short"
        proof = " ".join(self.test_result())
        summary = (
            f"{state} in {self.seconds:.3g} s: objective {self.objective:.8g}, "
            f"{proof}, {sum(self.steps):,} steps"
        )
        return f"{summary}\n{self.reason}" if self.reason else summary


@dataclass(frozen=True)
class Progress:
    """What a `progress` callback is told as a fit goes on."""

    fraction: float
    """An estimate of the share of the work that is done. It never falls, and ends at 1."""
    violation: float
    seconds: float
