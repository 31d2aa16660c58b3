"""Following states until they leave X, reach a haven, or outlast the horizon."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from invariant.arrays import Array, blocks, row_max
from invariant.lookahead.dynamics import ROUNDING, Dynamics, pick
from invariant.lookahead.havens import Havens
from invariant.lookahead.loop import Loop
from invariant.progress import progress
from invariant.storage import storable

_BLOCK = 2**15  # states, which then stay in the processor's cache


@storable
@dataclass(frozen=True, eq=False)
class Lookahead:
    """A loop with what its pilot run showed.

    Attributes:
        legs: The horizon, in legs.
        share: The share of the pilot that stayed in X.
        effort: The mean calls of the dynamics that a state needs, not counting those that stay.
        settled: False if orbits were still leaving or drifting when the pilot gave up.
        also: The same loop under other disturbances, which an orbit must outlast too.
    """

    loop: Loop
    legs: int
    havens: Havens | None
    share: float
    effort: float
    settled: bool
    also: tuple[Lookahead, ...] = ()

    @property
    def horizon(self) -> int:
        return max(each.legs for each in (self, *self.also)) * self.loop.steps

    def holds(self, z: Array) -> Array:
        if self.share or self.effort < 500:
            return self.lifetimes(z) == np.inf
        # The set has no volume, and each orbit takes long to show it. Only rest points are found.
        legs = [each.loop.advance(z) for each in (self, *self.also)]
        return np.all(
            [np.maximum(worst, row_max(np.abs(end - z))) <= ROUNDING for end, worst in legs], 0
        )

    def through(self, dynamics: Dynamics) -> Lookahead:
        """The same horizon, guide and havens, with other dynamics."""
        also = tuple(each.through(dynamics) for each in self.also)
        return replace(self, loop=replace(self.loop, dynamics=dynamics), also=also)

    def lifetimes(self, z: Array) -> Array:
        """For rows z of X, how many whole legs each orbit lasts: inf if it stays."""
        lifetimes, start = np.full(len(z), np.inf), z

        def run(rows: Array, z: Array, legs: range) -> tuple[Array, Array]:
            for leg in legs:
                if self.havens:
                    going = np.flatnonzero(~self.havens(z))
                    rows, z = rows[going], pick(z, going)
                if not len(rows):
                    break
                z, worst = self.loop.advance(z)
                lifetimes[rows[worst > ROUNDING]] = leg
                going = np.flatnonzero((worst <= ROUNDING) & (worst > -np.inf))
                rows, z = rows[going], pick(z, going)
            return rows, z

        # Blocks are joined again as they thin out, so that few slow orbits make few calls.
        rows, z, done = np.arange(len(z)), np.asfortranarray(z), 0
        with progress("Looking ahead", len(z)) as bar:
            while len(rows) and done < self.legs:
                legs = range(done, done := min(2 * done + 2, self.legs))
                parts = []
                for part in blocks(len(rows), _BLOCK):
                    parts.append(run(rows[part], z[part], legs))
                    bar.update(part.stop - part.start - len(parts[-1][0]))
                rows = np.concatenate([rows for rows, _ in parts])
                z = np.concatenate([z.T for _, z in parts], axis=1).T
        for other in self.also:
            rows = np.flatnonzero(lifetimes == np.inf)
            lifetimes[rows] = other.lifetimes(start[rows])
        return lifetimes
