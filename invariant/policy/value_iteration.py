"""A policy from value iteration on radial basis functions.

It looks at the whole of X, so it finds the way round an obstacle, or a sequence of modes, where a
gradient cannot. It serves up to about four states.
"""

from __future__ import annotations

import numpy as np

from invariant.arrays import Array
from invariant.bases import embed, farthest_points
from invariant.identify.linear import Linear
from invariant.identify.multiquadrics import Multiquadrics
from invariant.policy.adjoint import Planner
from invariant.policy.choices import MOST_CHOICES, choices, pairings
from invariant.policy.laws import Greedy, saturate

_DISCOUNT = 0.99  # for each hold: it keeps the errors of the fit from piling up
_CEILING = 0.5  # on the value: higher ones, all of lost states, would spoil the fit
_HOLD = 2  # of the planner's intervals, so that a few dozen iterations reach across X
_FINENESS = 0.25  # the most that neighbouring choices may differ in where they lead
_MOST_ENTRIES = 60_000_000  # of the table of basis functions at all successors
_ROWS_A_CENTRE = 12
_WIDTH = 1.0  # of the basis functions, in half the spacing of their centres
_RIDGE = 1e-6  # which keeps the fit from swinging between the rows
_BEYOND = 0.3  # times as many centres and rows lie round a window as in it
_PULL = 0.5  # of the distance from the target


def iterate_values(
    planner: Planner, middle: Array, reach: Array, pushes: Array, rng: np.random.Generator
) -> tuple[Greedy, Greedy]:
    """Feedbacks for the best inputs and for the worst of the `pushes`.

    V(z) is the worst margin of an orbit under both.
    """
    problem = planner.dynamics.problem
    X, U = problem.X.unit, problem.U
    assert U is not None
    inputs = np.unique(saturate(U.unit, middle + reach * choices(U, _levels(planner, rng))), axis=0)
    actions = pairings(inputs, pushes)
    size = int(min(30 * X.dim**2 + 10, 500, np.sqrt(_MOST_ENTRIES / _ROWS_A_CENTRE / len(actions))))
    z, far = X.sample(_ROWS_A_CENTRE * size, rng, sobol=True), float(np.abs(problem.X.reach).max())
    centers = farthest_points(embed(z[: 4 * size], X.periodic), size)
    if problem.X.is_windowed:  # orbits also come back from beyond the window
        wide = problem.sample_widely(8 * len(z), rng)[0]
        z = np.r_[z, wide := wide[np.abs(wide).max(axis=1) > 1][: int(len(z) * _BEYOND)]]
        centers = np.r_[centers, farthest_points(embed(wide, X.periodic), int(size * _BEYOND))]
    terms = Multiquadrics(centers, _WIDTH * size ** (-1 / X.dim))
    ends, a = np.tile(z, (len(actions), 1)), actions.repeat(len(z), axis=0)
    worst = np.full(len(ends), -1.0)
    for _ in range(_HOLD if planner.pace < _FINENESS else 1):
        ends, margin = planner.advance(ends, a)
        worst = np.maximum(worst, margin.clip(max=1))
    ahead = terms.values(embed(ends.clip(*problem.X.reach), X.periodic).astype(np.float32))
    here = terms.values(embed(z, X.periodic))
    fit = np.linalg.solve(here.T @ here + _RIDGE * len(z) * np.eye(terms.size), here.T)
    value = margin = X.margin(z)
    # With a target, the value tends to a cost that is least there, and below any margin that binds.
    cost = _PULL * (problem.off_target(ends).clip(0, 2) - 2) if problem.T else worst
    for _ in range(200):
        later = ahead @ (fit @ value).astype(np.float32) + worst.clip(0)
        outcome = np.maximum(worst, cost + _DISCOUNT * (later - cost))
        outcome, before = outcome.reshape(len(inputs), len(pushes), -1), value
        value = np.maximum(outcome.max(axis=1).min(axis=0), margin).clip(max=_CEILING)
        if np.abs(value - before).max() < 1e-3:
            break
    # The value at the end still tells inputs apart where the worst margin on the way does not.
    harm = outcome + later.reshape(outcome.shape)
    return (
        Greedy(Linear(terms, fit @ -harm.max(axis=1).T), inputs, far),
        Greedy(Linear(terms, fit @ harm.min(axis=0).T), pushes, far),
    )


def _levels(planner: Planner, rng: np.random.Generator) -> list[int]:
    """How many values to try of each input: more of one that moves the state further."""
    problem = planner.dynamics.problem
    (z, drawn), levels = problem.sample(64, rng), []
    for axis in range(problem.input_dim):
        a, moves = drawn.copy(), []
        for a[:, axis] in (-1, 0.3, 1):
            moves.append(planner.dynamics.move(z, a))
        effect = np.quantile(np.linalg.norm(np.diff(moves, axis=0), axis=2), 0.75)
        span = 2 * _HOLD * planner.hold * effect
        levels.append(1 + 2 * int(np.ceil(span / _FINENESS / 2)))
    return [min(count, max(int(MOST_CHOICES ** (1 / len(levels))), 3)) for count in levels]
