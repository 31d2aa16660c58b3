"""The reach-avoid value function of a closed loop, which `inner` and `outer` are level sets of."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from invariant.arrays import COMPLEX_STEP, Array, by_columns, pick
from invariant.export import Recurrence, trace
from invariant.progress import progress
from invariant.rollout.loop import Loop
from invariant.rollout.orbits import Terminal
from invariant.rollout.together import differ_only_in_dynamics, side_by_side

_HIGHEST = 1.0  # of v where there is no terminal set, and the bound on g where there is one
_FEW = 500  # states, as the filter asks about: their time goes into calls, and not arithmetic
_WORTH_DROPPING = 0.1  # of the orbits: fewer finished ones cost less to carry than to take out


@dataclass(frozen=True, eq=False)
class Rollout:
    """v(z) = min over k ≤ steps of max(m₀/w₀, …, m_k/w_k, g(z_k)), along the orbit of z.

    m_k is the margin after k strides, and g describes the terminal set. The weights w rise to 1, so
    that a negative level tightens later steps more, where a model has erred more.

    Attributes:
        ramp: The stride at which the weights reach 1.
        must_arrive: If False, an orbit that lasts for all the steps counts as having arrived.
        worst_case: Whether v is the largest of the loops' values, or else the least.
        delayed: So many of the last loops take over only after one stride of the first loop.
        beyond: The sign of v outside X's window, where nothing was checked; or 0 for the orbit's.
    """

    loops: tuple[Loop, ...]
    steps: int
    terminal: Terminal | None
    ramp: int = 0
    must_arrive: bool = False
    worst_case: bool = True
    delayed: int = 0
    beyond: int = 0

    def __call__(self, z: Array, low: float = -np.inf, high: float = np.inf) -> Array:
        """v at rows z. A value outside the range from `low` to `high` is only known to be so."""
        combined = np.maximum if self.worst_case else np.minimum
        if len(z) <= _FEW and self._go_together:
            return combined.reduce(self._together(z, low, high))
        values = np.full(len(z), -np.inf if self.worst_case else np.inf, z.dtype)
        for number in range(len(self.loops)):
            rows = np.flatnonzero(values.real <= high if self.worst_case else values.real > low)
            arrived, lasted = self.by_steps(number, z[rows], [self.steps], low, high)[:, 0]
            own = arrived if self.must_arrive else lasted
            values[rows] = combined(values[rows], own)
        return values

    def gradient(self, z: Array) -> Array:
        nudged = (z[:, None] + 1j * COMPLEX_STEP * np.eye(z.shape[1])).reshape(-1, z.shape[1])
        return self(nudged).imag.reshape(z.shape) / COMPLEX_STEP

    def by_steps(
        self,
        number: int,
        z: Array,
        counts: Sequence[int],
        low: float = -np.inf,
        high: float = np.inf,
    ) -> Array:
        """One loop's values for rising counts, with and without `must_arrive`: shape (2, C, K)."""
        values, loop = np.empty((2, len(counts), len(z)), z.dtype), self.loops[number]

        def fill(block: slice) -> int:
            start = self._start(number, by_columns(z[block]))
            values[..., block] = self._followed(lambda _: loop, start, counts, low, high)
            return block.stop - block.start

        if len(z) <= _FEW:
            fill(slice(0, len(z)))
            return values
        with progress("Following the formula", len(z)) as bar:
            for done in loop.over_blocks(fill, len(z)):
                bar.update(done)
        return values

    def recurrence(
        self, start: Callable[[Array], Array], width: int, level: float, only: int | None = None
    ) -> Recurrence:
        """v − level as programs to export. `start` gives z from the `width` numbers of an argument.

        Their state is whether any orbit goes on, k, and then each loop's worst, best and z. With
        `only`, they give the value of the loop with that number alone.
        """
        numbers = range(len(self.loops)) if only is None else [only]
        size = 2 + self.loops[0].X.dim

        def packed(k: Array, orbits: list[tuple[Array, Array, Array]]) -> Array:
            going = np.stack([worst < best for _, worst, best in orbits]).max(axis=0)
            parts = [part for z, worst, best in orbits for part in (worst[None], best[None], z.T)]
            return np.concatenate([going[None], k[None], *parts]).T

        def unpacked(state: Array) -> list[tuple[Array, Array, Array]]:
            starts = range(2, state.shape[1], size)
            return [(state[:, at + 2 : at + size], state[:, at], state[:, at + 1]) for at in starts]

        def first(argument: Array) -> Array:
            z = start(argument)
            return packed(0 * z[:, 0], [self._start(number, z) for number in numbers])

        def step(state: Array) -> Array:
            k, orbits = state[:, 1] + 1, []
            for number, (z, worst, best) in zip(numbers, unpacked(state), strict=True):
                moved, higher, lower = self._advance(self.loops[number], z, worst, best, k)
                # A finished orbit stands still, or its derivatives could overflow.
                orbits.append((np.where((worst < best)[:, None], moved, z), higher, lower))
            return packed(k, orbits)

        def value(state: Array, arrived: bool = self.must_arrive) -> Array:
            values = np.stack([b if arrived else np.minimum(w, b) for _, w, b in unpacked(state)])
            return (values.max(axis=0) if self.worst_case else values.min(axis=0)) - level

        def bounds(state: Array) -> Array:
            return np.stack([value(state, False), value(state, True)]).T

        later = [trace(each, 2 + size * len(numbers)) for each in (step, value, bounds)]
        return Recurrence(trace(first, width), later[0], self.steps, *later[1:])

    @cached_property
    def _go_together(self) -> bool:
        return len(self.loops) > 1 and differ_only_in_dynamics(self.loops)

    def _together(self, z: Array, low: float, high: float) -> Array:
        """Each loop's values, shape (loops, K)."""
        starts = [self._start(number, z) for number in range(len(self.loops))]
        y, worst, best = (np.concatenate(each) for each in zip(*starts, strict=True))

        def loop_for(rows: Array) -> Loop:
            return side_by_side(self.loops, rows // len(z))

        values = self._followed(loop_for, (by_columns(y), worst, best), [self.steps], low, high)
        return values[0 if self.must_arrive else 1].reshape(len(starts), len(z))

    def _followed(
        self,
        loop_for: Callable[[Array], Loop],
        start: tuple[Array, Array, Array],
        counts: Sequence[int],
        low: float,
        high: float,
    ) -> Array:
        """As `by_steps`, with the loop for the numbers of the rows that are still followed."""
        y, worst, best = start
        rows, k, ends = np.arange(len(y)), 0, np.array([worst, best])
        values, loop = np.empty((2, len(counts), len(y)), y.dtype), loop_for(rows)
        for column, count in enumerate(counts):
            while k < count:
                # The worst margin only rises, so once it passes the best value, that stays.
                going = (worst < best) & (worst <= high) & (best > low)
                if not (left := np.count_nonzero(going)):
                    break
                if left <= (1 - _WORTH_DROPPING) * len(rows):
                    ends[:, rows], kept = (worst, best), np.flatnonzero(going)
                    rows, worst, best, y = rows[kept], worst[kept], best[kept], pick(y, kept)
                    loop = loop_for(rows)
                y, worst, best = self._advance(loop, y, worst, best, k := k + 1)
            ends[:, rows] = worst, best
            values[:, column] = ends[1], ends.min(axis=0)
        return values

    def _start(self, number: int, z: Array) -> tuple[Array, Array, Array]:
        worst = self.loops[0].X.margin(z) / self._weight(0)
        best = self._on_arrival(z, worst)
        if self.beyond:
            outside = np.maximum(z, -z).max(axis=1) > 1 + 1e-9
            held = np.maximum(worst, self.beyond * _HIGHEST)
            worst, best = (np.where(outside, held, each) for each in (worst, best))
        if number < len(self.loops) - self.delayed:
            return z, worst, best
        return self._advance(self.loops[0], z, worst, best, 0)

    def _advance(
        self, loop: Loop, z: Array, worst: Array, best: Array, k: Array | int
    ) -> tuple[Array, Array, Array]:
        z, margin = loop.advance(z)
        worst = np.maximum(worst, margin / self._weight(k))
        return z, worst, np.minimum(best, self._on_arrival(z, worst))

    def _on_arrival(self, z: Array, worst: Array) -> Array:
        return np.maximum(worst, _HIGHEST if self.terminal is None else self.terminal(z))

    def _weight(self, k: Array | int) -> Array | float:
        share = (1 + k) / (1 + self.ramp)
        return (
            math.sqrt(min(share, 1)) if isinstance(share, float) else np.sqrt(np.minimum(share, 1))
        )
