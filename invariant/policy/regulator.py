"""A rest point near the middle of X or the target, and a linear-quadratic regulator round it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from invariant.arrays import Array
from invariant.dynamics import Dynamics, worst_of
from invariant.policy.gradients import slopes

_STARTS = 24
_AT_REST = 1e-3  # of a typical move
_DISCOUNT = 1 - 1e-3  # a hold interval: a state that no input moves then has a finite cost


@dataclass(frozen=True)
class Regulator:
    """u = input − gain·(z − state), whose cost from z is (z − state)ᵀ·cost·(z − state)."""

    state: Array
    input: Array
    gain: Array
    cost: Array


def find_regulator(dynamics: Dynamics, hold: int, rng: np.random.Generator) -> Regulator | None:
    """None if no input holds any state at rest, as for a car that cannot stop."""
    problem, n, m = dynamics.problem, dynamics.problem.X.dim, dynamics.problem.input_dim
    z, a = problem.sample(_STARTS, rng)
    typical = np.linalg.norm(dynamics.move(z, a), axis=1).mean() + 1e-300
    calm = a[:, m:].mean(axis=0)

    def move(points: Array) -> Array:
        return dynamics.move(points[:, :n], np.c_[points[:, n:], np.tile(calm, (len(points), 1))])

    middle = np.zeros(n + m)
    if problem.T:
        middle[:n] = problem.X.to_unit(problem.T.project(problem.T.origin)[None])[0].clip(-1, 1)
    points = middle + (np.c_[z, a[:, :m]] - middle) * np.linspace(0, 0.8, _STARTS)[:, None]
    for round_ in range(30):  # Gauss-Newton steps, at first drawn towards the middle
        moves, jacobians = slopes(move, points)
        aim = (points + middle) / 2 if round_ < 15 else points
        wanted = moves + np.einsum("kij,kj->ki", jacobians, aim - points)
        points = (aim - (np.linalg.pinv(jacobians, 1e-4) @ wanted[..., None])[..., 0]).clip(
            -0.98, 0.98
        )
    moves, jacobians = slopes(move, points)
    z, a = points[:, :n], np.c_[points[:, n:], np.tile(calm, (_STARTS, 1))]
    off_target = problem.off_target(z) if problem.T else None
    margins = worst_of(problem.X.unit.margin(z), problem.violation(z, a), off_target)
    rests = np.flatnonzero((np.linalg.norm(moves, axis=1) < _AT_REST * typical) & (margins < 0))
    if not len(rests):
        return None
    best = rests[np.argmin(margins[rests] + 0.3 * np.abs(points[rests, n:]).max(axis=1))]
    both = np.linalg.matrix_power(np.eye(n + m) + np.pad(jacobians[best], ((0, m), (0, 0))), hold)
    A, B, cost = _DISCOUNT * both[:n, :n], _DISCOUNT * both[:n, n:], np.eye(n)
    for _ in range(500):  # unlike a direct solver, this also serves where no input steadies A
        gain = np.linalg.solve(np.eye(m) + B.T @ cost @ B, B.T @ cost @ A)
        cost = np.eye(n) + gain.T @ gain + (A - B @ gain).T @ cost @ (A - B @ gain)
        if np.trace(cost) > 1e9:
            break
    return Regulator(points[best, :n], points[best, n:], gain, cost)
