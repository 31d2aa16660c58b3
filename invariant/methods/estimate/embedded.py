"""The safety filter for export. It has no map to call, so it predicts with `inner`'s own model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from invariant.arrays import Array, clip
from invariant.bases import embed
from invariant.domains import Finite, Obstructed
from invariant.dynamics import Dynamics, Simulated, worst_of
from invariant.export import CFilter, trace, write_c
from invariant.identify import Identified
from invariant.methods.estimate.filter_value import BAND
from invariant.methods.estimate.safety_filter import SafetyFilter
from invariant.policy.laws import Tied, saturate
from invariant.sets import Formula, LookaheadForm
from invariant.storage import PathLike

_NEGLIGIBLE = 1e-3  # of the largest error
_PROBES = 20_000
_QUANTILE = 0.999  # of the misses, as for a model from data


def model_error(identified: Identified, inner: Formula, rng: np.random.Generator) -> Array | None:
    """For each axis, about the most by which inner's model misses a step from inner into X."""
    if not (
        isinstance(truth := identified.nominal, Simulated) and isinstance(inner, LookaheadForm)
    ):
        return identified.error
    X, (z, a) = truth.problem.X.unit, truth.problem.sample(_PROBES, rng)
    reached = truth.step(z, a)
    misses = np.abs(X.difference(inner.rollout.loops[0].dynamics.step(z, a), reached))
    rows = inner._holds(z) & (X.margin(reached) <= 0)
    return np.quantile(misses[rows if rows.sum() > 100 else slice(None)], _QUANTILE, axis=0)


@dataclass(frozen=True, eq=False)
class EmbeddedFilter(SafetyFilter):
    @property
    def dynamics(self) -> Dynamics:
        return self.inner.rollout.loops[0].dynamics

    def to_c(self, path: PathLike, rate: float) -> None:
        write_c(path, self.inner._for_c(), self._programs(rate))

    def _programs(self, rate: float) -> CFilter:
        problem = self.dynamics.problem
        U, n, m = problem.U, problem.X.dim, problem.input_dim
        assert U is not None

        def from_unit(u: Array) -> Array:
            """Rounding must not take an input out of its bounds, or off its list."""
            u = clip(U.from_unit(u), U.lower, U.upper)
            return saturate(U, u) if isinstance(U, Finite) else u

        def move(z: Array, a: Array) -> Array:
            dynamics, change = self.dynamics, self.dynamics.move(z, a)
            limits = dynamics.violation(z, a), dynamics.on_the_way(z, a, change)
            broken = worst_of(0 * z[:, 0], *limits)
            return np.concatenate([problem.X.unit.wrap(z + change), broken[:, None]], axis=1)

        def pushes(z: Array) -> Array:
            return np.concatenate(self._disturbances(z), axis=1)

        def split(function: Callable[[Array, Array], Array]) -> Callable[[Array], Array]:
            return lambda both: function(both[:, :n], both[:, n:])

        return CFilter(
            to_unit=trace(U.to_unit, m),
            from_unit=trace(from_unit, m),
            backup=trace(self.backup, n),
            allowed=trace(split(self._saturated), n + m),
            pushes=trace(pushes, n) if problem.W else None,
            move=trace(split(move), n + problem.action_dim),
            offsets=self._distinct_offsets(),
            options=self.U.points if isinstance(self.U, Finite) else None,
            rate=rate,
            band=BAND,
        )

    def _distinct_offsets(self) -> Array:
        """Each costs a whole orbit, so the axes on which the model is exact get none."""
        sizes = np.abs(self._offsets).max(axis=1)
        return self._offsets[sizes >= _NEGLIGIBLE * sizes.max()]

    def _saturated(self, z: Array, u: Array) -> Array:
        """An input that may be applied, without the solver that the nearest one could need."""
        within, policy = saturate(self.U, u), self.inner.rollout.loops[0].policy
        if isinstance(self.U, Obstructed):  # of which `saturate` knows only some points
            within = np.where(self.U.margin(u)[:, None] > 0, within, u)
        if isinstance(policy, Tied):
            return policy.imposed(embed(z, self.inner.domain.periodic), within)
        return within
