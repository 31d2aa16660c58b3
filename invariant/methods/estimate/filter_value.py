"""The value of `inner` as the safety filter needs it: quickly, and only near the edge."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from invariant.arrays import Array
from invariant.rollout import Loop, Rollout, TerminalSet
from invariant.rollout.orbits import Terminal
from invariant.rollout.terminal import find_terminal_set
from invariant.sets import LookaheadForm

BAND = 0.15  # of v: deeper inside than this the state may approach the edge as fast as it likes
_TO_THE_CORE = 0.25  # of the steps in which orbits must arrive. From the core they need the rest
_GIVEN_UP = 0.02  # of inner: its slowest orbits, which would take most of the filter's time
_STATES = 3000


@dataclass(frozen=True, eq=False, kw_only=True)
class _WithShortcut(Rollout):
    """Up to the stride `until`, an orbit may also end in a second terminal set."""

    shortcut: Terminal
    until: int

    def _advance(
        self, loop: Loop, z: Array, worst: Array, best: Array, k: Array | int
    ) -> tuple[Array, Array, Array]:
        z, worst, best = super()._advance(loop, z, worst, best, k)
        if k <= self.until:
            best = np.minimum(best, np.maximum(worst, self.shortcut(z)))
        return z, worst, best


@dataclass(frozen=True, eq=False)
class FilterValue:
    inner: LookaheadForm

    def __call__(self, z: Array) -> Array:
        """About v, counted from inner's level. Beyond −BAND or 0 it is only known to be so."""
        level, values = self.inner.level, np.full(len(z), -BAND)
        if len(rows := np.flatnonzero(self._core(z) > 0) if self._core else np.arange(len(z))):
            values[rows] = np.maximum(self._short(z[rows], level - BAND, level) - level, -BAND)
        return values

    def holds(self, z: Array) -> Array:
        """Whether states are in `inner`, with the part that the value gives up."""
        level, held = self.inner.level, self(z) <= 0
        if self._short.steps < self._whole.steps:
            held[~held] = self._whole(z[~held], level, level) <= level
        return held

    @cached_property
    def _short(self) -> Rollout:
        """Orbits stop in the core, but only so early that they keep any time limit of `inner`.

        That limit is what keeps `inner` away from a separatrix.
        """
        whole, core, level = self._whole, self._core, self.inner.level
        if core is None or whole.terminal is None:
            return whole
        until = self._spare_steps if whole.must_arrive else whole.steps
        exact = _WithShortcut(
            **{each.name: getattr(whole, each.name) for each in fields(whole)},
            shortcut=lambda y: core(y) + level - BAND,
            until=until,
        )
        if not whole.must_arrive:
            return exact
        short, z = replace(exact, steps=until), self._states[core(self._states) > 0]
        slow = z[short(z, level, level) > level]
        lost = (whole(slow, level, level) <= level).sum()
        return short if lost <= _GIVEN_UP * (len(self._states) - len(slow)) else exact

    @property
    def _spare_steps(self) -> int:
        return int(_TO_THE_CORE * self._whole.steps) * self._whole.must_arrive

    @cached_property
    def _states(self) -> Array:
        return self.inner.domain.unit.sample(_STATES, 0)

    @cached_property
    def _whole(self) -> Rollout:
        return replace(self.inner.rollout, beyond=0)  # leaving the window is no failure

    @cached_property
    def _core(self) -> TerminalSet | None:
        """Ellipsoids that lie deep within `inner`."""
        deep, X, z = self.inner.level - BAND, self.inner.domain.unit, self._states
        rest = replace(self._whole, steps=self._whole.steps - self._spare_steps)

        def shallow(y: Array) -> Array:
            return rest(y, deep, deep) > deep

        doubted, rng = shallow(z), np.random.default_rng(1)
        deep_states = z[None, ~doubted][:, :500]
        return find_terminal_set(X, deep_states, z[doubted], lambda y: [y[shallow(y)]], rng)
