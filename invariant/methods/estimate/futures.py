"""Where one step can lead, over the disturbances and the rival models, and the input to choose."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from invariant.arrays import Array, blocks, in_blocks
from invariant.domains import Finite
from invariant.lookahead import Dynamics, Loop
from invariant.lookahead.choices import choices, lattice
from invariant.methods.estimate.separation import Function

_SLACK = 1e-5  # room for the error of a model that is as good as exact
_LEAVES = 1e12  # the risk of a step that leaves X or the data
_ROUNDS = {1: (17, 3), 2: (7, 6)}  # by the number of inputs: points along an axis, and rounds


@dataclass(frozen=True)
class Futures:
    loop: Loop
    rivals: tuple[Dynamics, ...]

    @cached_property
    def _inputs(self) -> Array:
        return self.loop.guide.inputs if self.loop.guide else np.empty((1, 0))

    def likeliest(self, z: Array, v: Function) -> Array:
        """The worst successor, for v, under the best of the guide's inputs."""
        risks, ends = self._risks(
            z, np.broadcast_to(self._inputs, (len(z), *self._inputs.shape)), v
        )
        return ends[np.arange(len(z)), risks.argmin(axis=1)]

    def least_risk(self, z: Array, v: Function) -> Array:
        """v at that successor, or a huge number if it is outside X or the data."""

        def least(z: Array) -> Array:
            return self._risks(z, np.broadcast_to(self._inputs, (len(z), *self._inputs.shape)), v)[
                0
            ].min(axis=1)

        return in_blocks(least, z, 50_000 // len(self._inputs))

    def _risks(self, z: Array, u: Array, v: Function) -> tuple[Array, Array]:
        """For states (K, n) and inputs (K, A, m): the worst risks (K, A), and their successors."""
        first, guide = self.loop.dynamics, self.loop.guide
        w = guide.disturbances if guide else np.empty((1, 0))
        count = u.shape[0] * u.shape[1]
        starts = np.tile(z.repeat(u.shape[1], axis=0), (len(w), 1))
        a = np.hstack([np.tile(u.reshape(count, u.shape[2]), (len(w), 1)), w.repeat(count, axis=0)])
        ends = np.vstack([each.step(starts, a) for each in (first, *self.rivals)]).clip(-1e3, 1e3)
        margins = first.X.unit.margin(ends) + _SLACK
        if (verdict := first.verdict(starts, a)) is not None:
            margins[: len(a)][verdict[0]] = verdict[1]
        risks = np.where(margins > 0, _LEAVES * (1 + margins), v(ends)).reshape(-1, count)
        worst = risks.argmax(axis=0) * count + np.arange(count)
        return risks.ravel()[worst].reshape(u.shape[:2]), ends[worst].reshape(*u.shape[:2], -1)

    def safe_input(self, z: Array, wanted: Array | None, v: Function) -> Array:
        """Inputs, in the user's units, after which v ≤ 0. Where there are none, the guide's."""
        U, guide = self.loop.dynamics.U, self.loop.guide
        assert U is not None and guide is not None  # noqa: PT018
        result = np.empty((len(z), U.dim))
        rows = np.arange(len(z))
        if wanted is not None:
            u = U.to_unit(wanted)
            fine = U.contains(wanted) & (self.loop.dynamics.applied(z, u) == u).all(axis=1)
            if fine.any():
                fine[fine] = self._risks(z[fine], u[fine, None], v)[0][:, 0] <= -_SLACK
            result[fine], rows = wanted[fine], rows[~fine]
        for part in blocks(len(rows), 1000):
            some = rows[part]
            u, safe = self._search(z[some], None if wanted is None else U.to_unit(wanted[some]), v)
            if not safe.all():
                u[~safe] = guide.play(self.loop.dynamics, z[some[~safe]], self.loop.steps)[0][
                    :, : U.dim
                ]
            result[some] = U.nearest(U.from_unit(self.loop.dynamics.applied(z[some], u)))
        return result

    @cached_property
    def _first_tries(self) -> Array:
        U = self.loop.dynamics.U
        assert U is not None
        levels = _ROUNDS.get(U.dim, (3, 12))[0]
        return np.unique(np.vstack([self._inputs, choices(U, [levels] * U.dim)]), axis=0)

    def _search(self, z: Array, wanted: Array | None, v: Function) -> tuple[Array, Array]:
        """The safe input nearest to the wanted one, or else the safest, on grids that shrink."""
        U = self.loop.dynamics.U
        assert U is not None
        levels, rounds = _ROUNDS.get(U.dim, (3, 12))
        each, reach = np.arange(len(z)), 2 / max(levels - 1, 3)
        tries = np.broadcast_to(self._first_tries, (len(z), *self._first_tries.shape))
        for left in reversed(range(1 if isinstance(U, Finite) else rounds)):
            risks = costs = self._risks(z, tries, v)[0]
            if wanted is not None:
                gaps = np.linalg.norm((tries - wanted[:, None]) * U.scale / U.scale.max(), axis=2)
                costs = np.where(risks <= -_SLACK, -1 / (1 + gaps), risks + _SLACK)
            best = costs.argmin(axis=1)
            u, safe = tries[each, best], risks[each, best] <= -_SLACK
            if not left or (wanted is None and safe.all()):
                break
            tries = u[:, None] + reach * self._pattern
            if wanted is not None:  # also towards the wanted input
                steps = np.array([0.03, 0.1, 0.3, 1])[:, None] * (wanted - u)[:, None]
                tries = np.concatenate([tries, u[:, None] + steps], axis=1)
            tries = U.unit.nearest(tries.reshape(-1, U.dim)).reshape(tries.shape)
            reach *= min(2 / (levels - 1) * (1 if U.dim == 1 else 1.5), 0.7)
        return u, safe

    @cached_property
    def _pattern(self) -> Array:
        dim = self.loop.dynamics.input_dim
        return lattice([_ROUNDS.get(dim, (3, 12))[0]] * dim)
