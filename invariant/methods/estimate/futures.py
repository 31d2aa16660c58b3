"""Where one step can lead, over the disturbances and the rival models."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from invariant.arrays import Array, in_blocks
from invariant.lookahead import Dynamics, Loop
from invariant.methods.estimate.separation import Function

SLACK = 1e-5  # room for the error of a model that is as good as exact
_LEAVES = 1e12  # the risk of a step that leaves X or the data


@dataclass(frozen=True)
class Futures:
    loop: Loop
    rivals: tuple[Dynamics, ...]

    def successor(self, z: Array, v: Function) -> Array:
        """The worst next state, for v, under the best of the guide's inputs."""
        return self._best(z, v)[:, 1:]

    def least_risk(self, z: Array, v: Function) -> Array:
        """v at that successor, or a huge number if the step leaves X or the data."""
        return self._best(z, v)[:, 0]

    def _best(self, z: Array, v: Function) -> Array:
        inputs = self.loop.guide.inputs if self.loop.guide else np.empty((1, 0))

        def best(z: Array) -> Array:
            risks, ends = self.risks(z, np.broadcast_to(inputs, (len(z), *inputs.shape)), v)
            chosen = np.arange(len(z)), risks.argmin(axis=1)
            return np.c_[risks[chosen], ends[chosen]]

        return in_blocks(best, z, 50_000 // len(inputs))

    def risks(self, z: Array, u: Array, v: Function) -> tuple[Array, Array]:
        """For states (K, n) and inputs (K, A, m): the worst risks (K, A), and their successors."""
        first, guide = self.loop.dynamics, self.loop.guide
        w = guide.disturbances if guide else np.empty((1, 0))
        count = u.shape[0] * u.shape[1]
        starts = np.tile(z.repeat(u.shape[1], axis=0), (len(w), 1))
        a = np.hstack([np.tile(u.reshape(count, u.shape[2]), (len(w), 1)), w.repeat(count, axis=0)])
        ends = np.vstack([each.step(starts, a) for each in (first, *self.rivals)]).clip(-1e3, 1e3)
        margins = first.X.unit.margin(ends) + SLACK
        if (verdict := first.verdict(starts, a)) is not None:
            margins[: len(a)][verdict[0]] = verdict[1]
        risks = np.where(margins > 0, _LEAVES * (1 + margins), v(ends)).reshape(
            len(w) * (1 + len(self.rivals)), count
        )
        worst = risks.argmax(axis=0) * count + np.arange(count)
        return risks.ravel()[worst].reshape(u.shape[:2]), ends[worst].reshape(
            *u.shape[:2], z.shape[1]
        )
