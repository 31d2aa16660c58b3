"""A system with its inputs and disturbances chosen, so that each state has one orbit."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from invariant.arrays import Array
from invariant.lookahead.dynamics import ROUNDING, Dynamics, pick
from invariant.lookahead.guide import Guide, fit_guide
from invariant.storage import storable

_LEG = 0.25  # about how far a state moves in one leg
_LONGEST_LEG = 256


@storable
@dataclass(frozen=True, eq=False)
class Loop:
    """Orbits advance in legs of `steps` steps. X is checked at every step, and actions are held."""

    dynamics: Dynamics
    steps: int
    guide: Guide | None = None

    def advance(self, z: Array) -> tuple[Array, Array]:
        """The states a leg later, and the worst margins on the way."""
        if self.guide is not None:
            return self.guide.play(self.dynamics, z, self.steps)[1:]
        return self.dynamics.hold(z, np.empty((len(z), 0)), self.steps)

    def follow(self, z: Array, legs: int) -> Iterator[tuple[Array, Array, Array]]:
        """After each leg: the numbers of the rows that left X, and the other rows and states."""
        rows = np.arange(len(z))
        for _ in range(legs):
            if not len(rows):
                return
            z, worst = self.advance(z)
            left = worst > ROUNDING
            gone = rows[left]
            if len(gone):
                kept = np.flatnonzero(~left)
                rows, z = rows[kept], pick(z, kept)
            yield gone, rows, z


def close_loop(dynamics: Dynamics, rng: np.random.Generator) -> Loop:
    """Choose the length of a leg from how fast states move, and fit a guide if there are actions."""
    X = dynamics.X.unit
    z = X.sample(64, rng)
    drawn = [domain.unit.sample(len(z), rng) for domain in (dynamics.U, dynamics.W) if domain]
    moves = dynamics.step(z, np.hstack([z[:, :0], *drawn])).clip(-1e3, 1e3) - z
    pace = np.median(np.linalg.norm(X.wrap(moves), axis=1))
    steps = int(np.clip(round(_LEG / max(pace, 1e-9)), 1, _LONGEST_LEG))
    if not drawn:
        return Loop(dynamics, min(steps, 32))
    return Loop(dynamics, steps, fit_guide(dynamics, steps, rng))
