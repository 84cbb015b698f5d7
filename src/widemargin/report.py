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
    """An upper bound on the KKT violation in float64."""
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

    def __str__(self) -> str:
        state = "converged" if self.converged else "stopped short"
        summary = (
            f"{state} in {self.seconds:.3g} s: objective {self.objective:.8g}, "
            f"KKT violation {self.violation:.2g}, {sum(self.steps):,} steps"
        )
        return f"{summary}\n{self.reason}" if self.reason else summary


@dataclass(frozen=True)
class Progress:
    """What a `progress` callback is told as a fit goes on."""

    fraction: float
    """An estimate of the share of the work that is done. It never falls, and ends at 1."""
    violation: float
    seconds: float
