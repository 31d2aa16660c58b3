"""A system with its inputs and disturbances chosen, so that each state has one orbit."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from invariant.arrays import Array
from invariant.bases import farthest_points
from invariant.domains import Finite
from invariant.lookahead.dynamics import ROUNDING, Dynamics, pick
from invariant.lookahead.guide import Guide, fit_guide
from invariant.storage import storable

_LEG = 0.25  # about how far a state moves in one leg
_LONGEST_LEG = 256
_MOST_STEPS = 2**17
_STEADY_PUSHES = 8
_SPARE_INPUT, _CLEARANCE = 0.02, 0.002  # of their half-widths


@storable
@dataclass(frozen=True, eq=False)
class Loop:
    """Orbits advance in legs of `steps` steps. X is checked at every step, and actions are held."""

    dynamics: Dynamics
    steps: int
    guide: Guide | None = None

    @property
    def steered(self) -> bool:
        return self.guide is not None and len(self.guide.actions) > 1

    @property
    def effort(self) -> int:
        """The work of a leg for one state, in calls of the dynamics."""
        if self.guide is None or not self.steered:
            return self.steps
        return len(self.guide.actions) * (self.steps + self.guide.features.size // 20)

    @property
    def most_legs(self) -> int:
        """Where the search for a horizon gives up."""
        return min(_MOST_STEPS // self.steps, 4096 if self.steered else 16_384)

    def advance(self, z: Array) -> tuple[Array, Array]:
        """The states a leg later, and the worst margins on the way."""
        if self.guide is not None:
            return self.guide.play(self.dynamics, z, self.steps)[1:]
        return self.dynamics.hold(z, np.empty((len(z), 0)), self.steps)

    def under_steady_pushes(self) -> list[Loop]:
        """This loop with each of some extreme disturbances held for ever.

        The guide looks one leg ahead, in which a push on a slow state can be too small to see.
        """
        if self.guide is None or len(pushes := self.guide.disturbances) == 1:
            return []
        reach = np.linalg.norm(pushes - pushes.mean(axis=0), axis=1)
        extremes = farthest_points(pushes[reach > 0.9 * reach.max()], _STEADY_PUSHES)
        return [replace(self, guide=replace(self.guide, disturbances=w[None])) for w in extremes]

    def with_reserve(self) -> Loop:
        """This loop with a little of X and of the inputs left unused.

        A safety filter rides the very edge of its set, where a formula has its errors. The reserve
        is what then brings the state back.
        """
        assert self.guide is not None
        inputs = self.guide.inputs
        if not isinstance(self.dynamics.U, Finite):
            inputs = inputs + _SPARE_INPUT * (inputs.mean(axis=0) - inputs)
        dynamics = replace(self.dynamics, clearance=_CLEARANCE)
        return Loop(dynamics, self.steps, replace(self.guide, inputs=inputs))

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
    """Choose the length of a leg from how fast states move, and fit a guide to any actions."""
    X = dynamics.X.unit
    z = X.sample(64, rng)
    drawn = [domain.unit.sample(len(z), rng) for domain in (dynamics.U, dynamics.W) if domain]
    moves = dynamics.step(z, np.hstack([z[:, :0], *drawn])).clip(-1e3, 1e3) - z
    pace = np.median(np.linalg.norm(X.wrap(moves), axis=1))
    steps = int(np.clip(round(_LEG / max(pace, 1e-9)), 1, _LONGEST_LEG))
    if not drawn:
        return Loop(dynamics, min(steps, 32))
    return Loop(dynamics, steps, fit_guide(dynamics, steps, rng))
