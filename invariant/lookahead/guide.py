"""A rough value function that picks inputs and disturbances.

V(z) is the worst margin that the orbit of z meets under the best inputs and the worst
disturbances. Its zero level is never trusted: an orbit that survives is its own witness.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from invariant.arrays import Array, blocks
from invariant.bases import Features, ThinPlate
from invariant.lookahead.choices import MOST_CHOICES, choices, pairings
from invariant.lookahead.dynamics import ROUNDING, Dynamics, Modelled, pick
from invariant.storage import storable

_DISCOUNT = 0.99  # a hold: keeps the errors of the fit from piling up
_CEILING = 0.5  # on V: higher values, all of lost states, would spoil the fit where it matters
_FINENESS = 0.25  # the most that neighbouring choices may differ in where they lead
_MOST_ENTRIES = 60_000_000


@storable
@dataclass(frozen=True, eq=False)
class Guide:
    features: Features
    coefficients: Array  # in single precision, which is twice as fast
    inputs: Array
    disturbances: Array

    @cached_property
    def actions(self) -> Array:
        return pairings(self.inputs, self.disturbances)

    def value(self, z: Array) -> Array:
        return self.features.combine(z.astype(np.float32), self.coefficients)

    def play(self, dynamics: Dynamics, z: Array, steps: int) -> tuple[Array, Array, Array]:
        """The best input against the worst disturbance: that action, and the result of its hold."""
        count = len(z)
        if len(self.actions) == 1:
            return (a := self.actions.repeat(count, axis=0)), *dynamics.hold(z, a, steps)
        chosen, end, worst = np.empty(count, int), np.empty(z.shape, order="F"), np.empty(count)
        for rows in blocks(count, 30_000 // len(self.actions)):
            ends, worsts = _hold_each(dynamics, z[rows], self.actions, steps)
            score = self.value(ends)
            score += np.where(worsts > ROUNDING, 10 + worsts, -10.0 * (worsts == -np.inf))
            score = score.reshape(len(self.inputs), len(self.disturbances), -1)
            each = np.arange(score.shape[2])
            best = score.max(axis=1).argmin(axis=0)
            chosen[rows] = best * len(self.disturbances) + score[best, :, each].argmax(axis=1)
            taken = chosen[rows] * len(each) + each
            end[rows], worst[rows] = pick(ends, taken), worsts[taken]
        return self.actions[chosen], end, worst


def _hold_each(dynamics: Dynamics, z: Array, actions: Array, steps: int) -> tuple[Array, Array]:
    return dynamics.hold(np.tile(z.T, len(actions)).T, actions.T.repeat(len(z), axis=1).T, steps)


def fit_guide(dynamics: Dynamics, steps: int, rng: np.random.Generator) -> Guide:
    """Value iteration on thin-plate splines, with each action held for some steps."""
    X = dynamics.X
    inputs, disturbances = _choose_actions(dynamics, steps, rng)
    actions = pairings(inputs, disturbances)
    size = min(30 * X.dim**2 + 10, 500)
    size = int(min(size, np.sqrt(_MOST_ENTRIES / 12 / len(actions)) + X.dim))
    features = ThinPlate(size).bind(X, rng)
    z = X.unit.sample(12 * size, rng, sobol=True)
    ends, worst = _hold_each(dynamics, z, actions, steps)
    ahead = features(ends.astype(np.float32))
    here = features(z)
    fit = np.linalg.solve(here.T @ here + 1e-5 * len(z) * np.eye(features.size), here.T)
    margin = X.unit.margin(z)
    overshoot, floor = worst.clip(0), worst.clip(-1)
    value = margin
    for _ in range(200):
        coefficients = (fit @ value).astype(np.float32)
        later = np.where(worst == -np.inf, -1, ahead @ coefficients + overshoot)
        outcome = np.maximum(floor, floor + _DISCOUNT * (later - floor))
        best = outcome.reshape(len(inputs), len(disturbances), -1).max(axis=1).min(axis=0)
        before, value = value, np.maximum(best, margin).clip(max=_CEILING)
        if np.abs(value - before).max() < 1e-3:
            break
    return Guide(features, coefficients, inputs, disturbances)


def _choose_actions(
    dynamics: Dynamics, steps: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Grids of inputs and disturbances, finer on the axes that move the state further."""
    X, U, W, split = dynamics.X, dynamics.U, dynamics.W, dynamics.input_dim
    z = X.unit.sample(64, rng)
    drawn = np.hstack([domain.unit.sample(len(z), rng) for domain in (U, W) if domain])
    levels = []
    for axis in range(dynamics.action_dim):
        domain, own = (U, slice(split)) if axis < split else (W, slice(split, None))
        assert domain is not None
        reached = []
        for side in (-1, 0.3, 1):
            a = drawn.copy()
            a[:, axis] = side
            a[:, own] = domain.unit.nearest(a[:, own])
            reached.append(dynamics.step(z, a).clip(-1e3, 1e3))
        moves = np.linalg.norm(X.unit.wrap(np.diff(reached, axis=0).reshape(-1, X.dim)), axis=1)
        reach = 2 * steps * np.quantile(moves, 0.75)
        levels.append(1 if moves.max() == 0 else 1 + 2 * int(np.ceil(reach / _FINENESS / 2 + 1e-9)))
    most = max(int(MOST_CHOICES ** (1 / max(split, 1))), 3)
    inputs = choices(U, [min(count, most) for count in levels[:split]])
    if isinstance(dynamics, Modelled) and dynamics.coverage and not dynamics.hopeful and U:
        # Keep within the recorded inputs, and off the ragged edge of a narrower range.
        free = list(dynamics.free)
        ends = np.array([dynamics.coverage.lower, dynamics.coverage.upper])[
            :, X.dim + len(X.periodic) :
        ]
        ends = np.where(np.abs(ends) < 0.98, 0.97 * ends + 0.03 * ends[::-1], ends.clip(-1, 1))
        inputs = inputs.copy()
        inputs[:, free] = ends[0] + (inputs[:, free] + 1) / 2 * (ends[1] - ends[0])
        inputs = np.unique(U.unit.nearest(inputs), axis=0)
    return inputs, choices(W, [min(count, 5) for count in levels[split:]])
