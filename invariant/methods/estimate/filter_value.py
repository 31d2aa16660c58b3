"""The value of `inner` as the safety filter needs it: quickly, and only near the edge."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from invariant.arrays import Array
from invariant.rollout import Rollout, TerminalSet
from invariant.rollout.terminal import find_terminal_set
from invariant.sets import LookaheadForm

BAND = 0.15  # of v: deeper inside than this the state may approach the edge as fast as it likes


@dataclass(frozen=True, eq=False)
class FilterValue:
    inner: LookaheadForm

    def __call__(self, z: Array) -> Array:
        """v counted from inner's level. Beyond −BAND or 0 it is only known to be so."""
        level, values = self.inner.level, np.full(len(z), -BAND)
        rows = np.flatnonzero(self._core(z) > 0) if self._core else np.arange(len(z))
        for rollout in self._rollouts:
            if len(rows := rows[values[rows] <= 0]):
                own = rollout(z[rows], level - BAND, level) - level
                values[rows] = np.maximum(values[rows], own)
        return values

    @cached_property
    def _rollouts(self) -> tuple[Rollout, ...]:
        """Orbits may stop in the core, but the nominal one has to keep any time limit of `inner`.

        That limit is what keeps `inner` away from a separatrix.
        """
        whole, core, deep = self._whole, self._core, self.inner.level - BAND
        if core is None or (terminal := whole.terminal) is None:
            return (whole,)
        short = replace(whole, terminal=lambda y: np.minimum(terminal(y), core(y) + deep))
        if not whole.must_arrive:
            return (short,)
        nominal = replace(whole, loops=whole.loops[:1], delayed=0)
        return (nominal, short) if len(whole.loops) > 1 else (nominal,)

    @cached_property
    def _whole(self) -> Rollout:
        return replace(self.inner.rollout, beyond=0)  # leaving the window is no failure

    @cached_property
    def _core(self) -> TerminalSet | None:
        """Ellipsoids that lie deep within `inner`."""
        deep, rng, X = self.inner.level - BAND, np.random.default_rng(0), self.inner.domain.unit

        def shallow(z: Array) -> Array:
            return self._whole(z, deep, deep) > deep

        doubted = shallow(z := X.sample(3000, rng))
        deep_states = z[None, ~doubted][:, :500]
        return find_terminal_set(X, deep_states, z[doubted], lambda y: [y[shallow(y)]], rng)
