"""Following states until they leave X, reach a haven, turn steady, or outlast the horizon."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from invariant.arrays import Array, blocks, row_max
from invariant.bases import embed
from invariant.lookahead.dynamics import ROUNDING, Dynamics, pick
from invariant.lookahead.havens import Havens
from invariant.lookahead.loop import Loop
from invariant.progress import progress
from invariant.storage import storable

_BLOCK = 2**15  # states, which then stay in the processor's cache
WATCHED = 16  # legs: a shorter round cannot tell a drift from a swing
_STEADY = 1e-4  # the most that an orbit's means may drift, at their present pace, by the horizon
_LEAST_ROOM = 0.005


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
        room: For each round, how far from X's edge a steady orbit must keep to count as staying.
    """

    loop: Loop
    legs: int
    havens: Havens | None
    share: float
    effort: float
    settled: bool
    also: tuple[Lookahead, ...] = ()
    room: tuple[float, ...] = ()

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

    def with_room(self, doomed: Array) -> Lookahead:
        """Steady orbits count as staying, given twice the room of any of these, which all leave.

        Rest points, cycles and the tori of a lossless system are steady, and often in no haven.
        """
        rooms = np.array(self._follow(doomed)[1])
        room = np.maximum.accumulate(2 * rooms[::-1])[::-1].clip(_LEAST_ROOM)
        return replace(self, room=(*room.tolist(), _LEAST_ROOM))

    def lifetimes(self, z: Array) -> Array:
        """For rows z of X, how many whole legs each orbit lasts: inf if it stays."""
        lifetimes = self._follow(z)[0]
        for other in self.also:
            rows = np.flatnonzero(lifetimes == np.inf)
            lifetimes[rows] = other.lifetimes(z[rows])
        return lifetimes

    def work(self, z: Array) -> float:
        """About how many calls of the dynamics such a state takes, whether or not it stays."""
        return self._follow(z)[2] * self.loop.effort / len(z)

    def _follow(self, z: Array) -> tuple[Array, list[float], int]:
        """The lifetimes, each round's most room for a steady orbit, and the whole rounds' legs."""
        lifetimes, rooms, total = np.full(len(z), np.inf), list[float](), 0
        # Blocks are joined again as they thin out, so that few slow orbits make few calls.
        rows, z, done = np.arange(len(z)), np.asfortranarray(z), 0
        with progress("Looking ahead", len(z)) as bar:
            while len(rows) and done < self.legs:
                legs = range(done, done := min(2 * done + 2, self.legs))
                enough = self.room[: len(rooms) + 1][-1] if self.room else np.inf
                parts, most = [], 0.0
                for part in blocks(len(rows), _BLOCK):
                    left, ends, room = self._run(rows[part], z[part], legs, lifetimes)
                    going, most = np.flatnonzero(room < enough), room.max(initial=most)
                    parts.append((left[going], pick(ends, going)))
                    total += len(left) * len(legs)
                    bar.update(part.stop - part.start - len(going))
                rooms.append(most)
                rows = np.concatenate([rows for rows, _ in parts])
                z = np.concatenate([z.T for _, z in parts], axis=1).T
        return lifetimes, rooms, total

    def _run(
        self, rows: Array, z: Array, legs: range, lifetimes: Array
    ) -> tuple[Array, Array, Array]:
        """The rows still undecided after a round, their states, and the room of the steady ones."""
        watched = len(legs) >= WATCHED and legs.stop < self.legs
        weights = _slope_weights(len(legs)) if watched else np.zeros(len(legs))
        periodic = self.loop.dynamics.X.periodic
        slopes = np.zeros((len(z), 2 * (z.shape[1] + len(periodic)) * watched), order="F")
        peak = np.full(len(z), -np.inf)
        for leg, weight in zip(legs, weights, strict=True):
            if self.havens and (leg < WATCHED or leg % 4 == 0):
                rows, z, slopes, peak = _only(~self.havens(z), rows, z, slopes, peak)
            if not len(rows):
                break
            z, worst = self.loop.advance(z)
            lifetimes[rows[worst > ROUNDING]] = leg
            going = (worst <= ROUNDING) & (worst > -np.inf)
            rows, z, slopes, peak = _only(going, rows, z, slopes, np.maximum(peak, worst))
            if watched:
                points = embed(z, periodic)
                slopes[:, : points.shape[1]] += (weighted := weight * points)
                slopes[:, points.shape[1] :] += weighted * points
        steady = watched & (np.abs(slopes).max(axis=1, initial=0) * self.legs < _STEADY)
        return rows, z, np.where(steady, -peak, 0)


def _only(chosen: Array, *arrays: Array) -> tuple[Array, ...]:
    if chosen.all():
        return arrays
    rows = np.flatnonzero(chosen)
    return tuple(pick(array, rows) for array in arrays)


def _slope_weights(count: int) -> Array:
    """Weights whose sum over a series is its trend. The window damps swings to about 1e-8."""
    offsets = np.arange(count) - (count - 1) / 2
    weights = np.kaiser(count, 20) * offsets
    return weights / (weights @ offsets)
