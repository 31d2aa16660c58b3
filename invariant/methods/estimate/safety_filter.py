"""Choosing an input that keeps the next state in {v ≤ 0}."""

from __future__ import annotations

import numpy as np

from invariant.arrays import Array, blocks
from invariant.domains import Finite
from invariant.lookahead import ROUNDING
from invariant.lookahead.choices import choices, lattice
from invariant.methods.estimate.futures import SLACK, Futures
from invariant.methods.estimate.separation import Function

# By the number of inputs: the points along an axis, the rounds, and how each round shrinks.
_SEARCH = {1: (17, 3, 1 / 8), 2: (7, 7, 0.5)}
_WIDE_SEARCH = (3, 12, 0.7)
_TOWARDS = np.array([[0.03], [0.1], [0.3], [1]])


class SafetyFilter:
    def __init__(self, futures: Futures, v: Function) -> None:
        loop = futures.loop
        assert loop.guide is not None
        assert loop.dynamics.U is not None
        self._futures, self._v, self._loop = futures, v, loop
        self._guide, self._U = loop.guide, loop.dynamics.U
        levels, rounds, self._shrink = _SEARCH.get(self._U.dim, _WIDE_SEARCH)
        self._rounds = 1 if isinstance(self._U, Finite) else rounds
        self._pattern = lattice([levels] * self._U.dim) * 2 / max(levels - 1, 3)
        grid = choices(self._U, [levels] * self._U.dim)
        self._first_tries = np.unique(np.vstack([self._guide.inputs, grid]), axis=0)

    def __call__(self, z: Array, wanted: Array | None) -> Array:
        """Inputs in the user's units, for states in unit coordinates."""
        parts = [
            self._choose(z[rows], None if wanted is None else wanted[rows])
            for rows in blocks(len(z), 1000)
        ]
        return np.vstack([np.empty((0, self._U.dim)), *parts])

    def _choose(self, z: Array, wanted: Array | None) -> Array:
        U, dynamics = self._U, self._loop.dynamics
        wish = np.zeros((len(z), U.dim)) if wanted is None else U.to_unit(wanted)
        u, ends, safe = wish.copy(), z.copy(), np.zeros(len(z), bool)
        if wanted is not None:
            safe = U.contains(wanted) & (dynamics.applied(z, wish) == wish).all(axis=1)
            risks, reached = self._futures.risks(z[safe], wish[safe, None], self._v)
            ends[safe], safe[safe] = reached[:, 0], risks[:, 0] <= -SLACK
        granted = safe.copy()
        if (rows := np.flatnonzero(~safe)).size:
            found = self._search(z[rows], None if wanted is None else wish[rows])
            u[rows], ends[rows], safe[rows] = found
        # Next to the edge of X an error of the formula leaves no time to recover, so look ahead.
        doubtful = safe & (self._v(ends) > -0.02)
        if doubtful.any():
            safe[doubtful] = self._loop.advance(ends[doubtful])[1] <= ROUNDING
        if not safe.all():
            u[~safe] = self._guide.play(dynamics, z[~safe], self._loop.steps)[0][:, : U.dim]
        result = U.nearest(U.from_unit(dynamics.applied(z, u)))
        return result if wanted is None else np.where((granted & safe)[:, None], wanted, result)

    def _search(self, z: Array, wish: Array | None) -> tuple[Array, Array, Array]:
        """The safe input nearest to the wish, or else the safest, with its end and safety."""
        U, pattern = self._U, self._pattern
        tries = np.broadcast_to(self._first_tries, (len(z), *self._first_tries.shape))
        for left in reversed(range(self._rounds)):
            risks, ends = self._futures.risks(z, tries, self._v)
            costs = risks + SLACK
            if wish is not None:
                gaps = np.linalg.norm((tries - wish[:, None]) * U.scale / U.scale.max(), axis=2)
                costs = np.where(costs <= 0, -1 / (1 + gaps), costs)
            best = np.arange(len(z)), costs.argmin(axis=1)
            u, safe = tries[best][:, None], costs[best] <= 0
            if not left or (wish is None and safe.all()):
                break
            tries, pattern = u + pattern, self._shrink * pattern
            if wish is not None:
                tries = np.concatenate([tries, u + _TOWARDS * (wish[:, None] - u)], axis=1)
            tries = U.unit.nearest(tries.reshape(-1, U.dim)).reshape(tries.shape)
        return u[:, 0], ends[best], safe
