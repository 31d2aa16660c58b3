"""Orbits under process noise: the model's recorded residuals are added to them again.

They are added in their order, so sensor noise cancels, and all else piles up as it did on the rig.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from invariant.arrays import Array, by_columns, chosen, pick
from invariant.dynamics import ROUNDING
from invariant.identify.runs import Record, running_totals
from invariant.progress import progress
from invariant.rollout import Loop

# Of so many places in the log, a run replays from the one whose state is nearest to its own. The
# effect of a load or a lag depends on the state.
_MATCHED = 6
_MATCHED_IF_UNEVEN = 30  # most rows of a ring-down are near rest, where such noise is least
_MOST_GAIN = 3  # on a residual, as what is left of the sensor noise is magnified with it


@dataclass(frozen=True, eq=False)
class Replay:
    """One random run from each state, of so many steps."""

    loop: Loop
    record: Record
    horizon: int

    @property
    def cost(self) -> float:
        return self.horizon / self._loop.stride * (self._loop.cost + 10 * self.loop.X.dim)

    def __call__(self, z: Array) -> Array:
        """Whether each run stays in X."""
        stays = np.zeros(len(z), bool)

        def mark(block: slice) -> int:
            stays[block][self._survivors(z[block])] = True
            return block.stop - block.start

        with progress("Replaying the noise", len(z)) as bar:
            for done in self._loop.over_blocks(mark, len(z)):
                bar.update(done)
        return stays

    @cached_property
    def _loop(self) -> Loop:
        return self.loop if self.record.delay else self.loop.coarse

    @cached_property
    def _pushes(self) -> Array:
        """For each row, the sum of the residuals in a stride from there."""
        noise, stride = self.record.noise, self._loop.stride
        assert noise is not None
        repeated = np.resize(noise, (len(noise) + stride, noise.shape[1]))
        totals = running_totals(repeated)
        return by_columns(totals[stride:-1] - totals[: -stride - 1])

    def _push(self, z: Array, at: Array) -> Array:
        """The noise from these rows, made larger where it is larger at z than it was there."""
        pushes, variance = pick(self._pushes, at), self.record.variance
        if variance is None:
            return pushes
        return pushes * np.sqrt(variance(z) / pick(self._variances, at)).clip(1, _MOST_GAIN)

    @cached_property
    def _variances(self) -> Array:
        assert self.record.variance is not None
        return by_columns(self.record.variance(self.record.states))

    def _places(self, z: Array, rng: np.random.Generator) -> Array:
        """For each state, the row of the log from which its run replays."""
        assert self.record.starts is not None
        count = _MATCHED_IF_UNEVEN if self.record.variance else _MATCHED
        anywhere = rng.integers(len(self._pushes), size=(count, len(z)))
        # What was not logged often differs most at the start of a run.
        from_a_start = (rng.random(len(z)) < 0.5) | self.record.starts_differ
        at = np.where(from_a_start, rng.choice(self.record.starts, anywhere.shape), anywhere)
        return chosen(at, np.square(self.record.states[at] - z).sum(axis=2).argmin(axis=0))

    def _survivors(self, z: Array) -> Array:
        loop, rows = self._loop, np.arange(len(z))
        seed = np.abs(z[:4] * 1e9).astype(int).ravel()  # so that other states get other draws
        rng = np.random.default_rng(seed)
        at = self._places(z, rng)
        sign, z = rng.choice([-1.0, 1.0], len(z)), by_columns(z)
        pending = [
            rng.choice([-1.0, 1.0], (len(z), loop.dynamics.problem.input_dim))
            for _ in range(self.record.delay)
        ]
        for k in range(0, self.horizon, loop.stride):
            if self.record.delay:
                a = loop.action(z).copy()
                pending.append(a[:, : pending[0].shape[1]].copy())
                a[:, : pending[0].shape[1]] = pending.pop(0)
                margin = loop.dynamics.margin(z, a, z := loop.dynamics.step(z, a))
            else:
                z, margin = loop.advance(z)
            z = z + sign[:, None] * self._push(z, (at + k) % len(self._pushes))
            if not (going := np.maximum(margin, loop.X.margin(z)) <= ROUNDING).all():
                kept = np.flatnonzero(going)
                rows, z, at, sign = rows[kept], pick(z, kept), at[kept], sign[kept]
                pending = [u[kept] for u in pending]
                if not len(rows):
                    break
        return rows
