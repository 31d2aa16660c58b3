"""Which states surely stay in X, and which may, given every model that the data support."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from invariant.arrays import Array
from invariant.domains import Domain
from invariant.lookahead import Dynamics, Lookahead, Loop, close_loop, look_ahead
from invariant.methods.estimate.evidence import Evidence


@dataclass(frozen=True)
class Verdicts:
    evidence: Evidence
    best: Lookahead
    seed: int

    @property
    def domain(self) -> Domain:
        return self.evidence.best.X

    @cached_property
    def effort(self) -> float:
        """The work of a label, by which pools are sized."""
        # Orbits that stay get four times the allowance: they are long in lossless systems, whose
        # formulas need a large pool to come out invariant.
        return max(self.best.effort, self.best.work(self.domain.unit.sample(500, self._rng())) / 4)

    def surely(self, z: Array) -> Array:
        inside = np.full(len(z), not self.why_none_is_sure())
        if inside.any():
            for each in (self.cautious, *self._rivals):
                inside[inside] = each.holds(z[inside])
        return inside

    def longest(self, z: Array) -> Array:
        """The longest lifetime of each state under any model, in the best one's legs."""
        lifetimes = self._hopeful.lifetimes(z)
        for rival in self._rivals:
            rows = np.flatnonzero(lifetimes < np.inf)
            lifetimes[rows] = np.maximum(lifetimes[rows], rival.lifetimes(z[rows]))
        return lifetimes

    def why_none_is_sure(self) -> str:
        if not self.best.share:
            return "Every state tried leaves X."
        if not self.best.settled:
            return f"Orbits were still leaving X, or drifting, after {self.best.horizon:,} steps."
        if not (self.cautious.share and self.cautious.settled):
            inputs = ", or need other inputs" if self.evidence.best.U else ""
            return (
                f"The orbits that stay in X all pass where there are no data{inputs}. Record more."
            )
        if not all(rival.share and rival.settled for rival in self._rivals):
            return (
                "Under some models that fit about as well, no state surely stays. Record more data."
            )
        return ""

    @cached_property
    def cautious(self) -> Lookahead:
        plain = look_ahead(self.cautious_loop, self._rng()) if self.evidence.cautious else self.best
        if self.evidence.best.U is None or not plain.share:
            return plain
        guarded = look_ahead(plain.loop.with_reserve(), self._rng())
        return guarded if guarded.settled and guarded.share > plain.share / 2 else plain

    @cached_property
    def cautious_loop(self) -> Loop:
        return self._steered(self.evidence.cautious) if self.evidence.cautious else self.best.loop

    @cached_property
    def _hopeful(self) -> Lookahead:
        if (dynamics := self.evidence.cautious) is None:
            return self.best
        hopeful = replace(dynamics, hopeful=True, clearance=self.best.loop.dynamics.clearance)
        return replace(self.best, loop=self._steered(hopeful))

    @cached_property
    def _rivals(self) -> list[Lookahead]:
        loops = (replace(self.best.loop, dynamics=rival) for rival in self.evidence.rivals)
        return [look_ahead(loop, self._rng(), survivors=2000) for loop in loops]

    def _steered(self, dynamics: Dynamics) -> Loop:
        """Other dynamics, under a guide of their own."""
        if self.best.loop.guide is None:
            return replace(self.best.loop, dynamics=dynamics)
        return close_loop(dynamics, self._rng())

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, 1])
