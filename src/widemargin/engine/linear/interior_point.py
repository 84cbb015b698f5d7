"""Solves a linear problem by Mehrotra's interior point method (SIAM J. Optim. 1992).

The proximal method is far quicker as a rule. But with a huge C and many rare features, such as raw
pixels, its Newton steps meet the hinges one at a time. Here every variable stays strictly inside
its bounds, so there is no hinge to meet, and a few dozen factorisations always do.

A variable has the rooms s = beta - lo and t = hi - beta, and a multiplier for each. Its gradient
must be the upper multiplier less the lower, and each room times its multiplier must be mu, which
goes to zero. Given a step of the point, Newton's method on those equations moves each variable by

    rate * (pull - the change in its score),   1 / rate = the sum of multiplier / room

which leaves the same system for the point as in a proximal step, with these rates.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from widemargin.core.arrays import Array

from .newton_system import NewtonSystem
from .primal_rows import ExtendedRows

_MOST_STEPS = 100  # well over the few dozen that it needs, unless rounding has stalled it
_TO_THE_BOUND = 0.995  # the share of the way that a step may go
_RELATIVE_GAP = 1e-12  # to stop at, so that moving variables onto their bounds changes little
_VANISHED = 1e-6  # of the scores' size: a smaller multiplier at the end counts as zero
_SIDES = np.array([[1.0], [-1.0]])  # how the two rooms change as the variable rises


def solve_in_the_interior(
    rows: ExtendedRows,
    system: NewtonSystem,
    variables: Array,
    point: Array,
    residual: Callable[[], Array],
    score_size: float,
    max_steps: int,
) -> int:
    """Move the variables and the point to the optimum, in place, and count the steps.

    `residual` gives that of the variables and the point as they stand. `score_size` is about how
    far the scores spread.
    """
    p, beta, lo, hi = variables
    movable = lo < hi
    rooms = np.where(movable, (hi - lo) / 2, 1.0) * np.ones((2, 1))
    beta[:], point[:] = (lo + hi) / 2, 0
    # The first biases are the middle of the targets, whose offset would otherwise count as error.
    point[rows.n_features :] = np.median(p)
    multipliers = np.maximum(-_SIDES * (p - rows.scores(point)), 0) + score_size
    count, sigma = 2 * np.count_nonzero(movable), float(rooms.mean()) / score_size

    def newton_step(products: Array) -> tuple[Array, Array, Array]:
        """The changes to the point, rooms and multipliers that would give these products."""
        pull = gradient + (_SIDES * products / rooms).sum(axis=0)
        step = system.solved(unbalanced + rows.combine(rates * pull))
        room_steps = _SIDES * (rates * (pull - rows.scores(step)))
        return (
            step,
            room_steps,
            ((products - multipliers * room_steps) / rooms - multipliers) * movable,
        )

    for steps in range(min(max_steps, _MOST_STEPS) + 1):
        scores = rows.scores(point)
        gradient, gap = p - scores, float((rooms * multipliers * movable).sum())
        objective = abs(float((beta * gradient).sum())) + float(
            np.square(point[: rows.n_features]).sum()
        )
        if steps == min(max_steps, _MOST_STEPS) or not gap > _RELATIVE_GAP * objective:
            break
        rates, unbalanced = movable / (multipliers / rooms).sum(axis=0), residual()
        if not system.factor_all(rates / sigma, sigma):
            break
        # How far a step straight for mu = 0 would get says how much of mu to keep. That step's
        # second-order term is then made up for.
        _, room_steps, multiplier_steps = newton_step(np.zeros_like(rooms))
        length = min(_reach(rooms, room_steps), _reach(multipliers, multiplier_steps))
        reached = (rooms + length * room_steps) * (multipliers + length * multiplier_steps)
        mu = (float((reached * movable).sum()) / gap) ** 3 * gap / count
        step, room_steps, multiplier_steps = newton_step(mu - room_steps * multiplier_steps)
        length = _TO_THE_BOUND * min(
            _reach(rooms, room_steps), _reach(multipliers, multiplier_steps)
        )
        if not np.isfinite(step).all():
            break
        point += length * step
        rooms += length * room_steps
        multipliers += length * multiplier_steps
        # The smaller room has the more digits, so the variable is rebuilt from that one.
        below, above = rooms
        beta[:] = np.where(movable, np.where(below < above, lo + below, hi - above), lo)

    # A variable whose multiplier has not vanished belongs on that bound.
    held = multipliers > _VANISHED * score_size
    beta[:] = np.select(list(held & (rooms <= rooms[::-1])), [lo, hi], beta)
    return steps


def _reach(values: Array, steps: Array) -> float:
    """The share of the steps, up to 1, that keeps every value positive."""
    return 1 / max(float((-steps / values).max()), 1.0)
