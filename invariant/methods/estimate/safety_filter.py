"""The safety filter: an input passes only if the backup policy keeps the next state safe."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from invariant.arrays import Array, blocks
from invariant.bases import embed
from invariant.domains import Domain, Finite
from invariant.dynamics import Dynamics, Simulated
from invariant.methods.estimate.filter_value import BAND, FilterValue
from invariant.policy.choices import choices
from invariant.policy.laws import Tied, saturate
from invariant.rollout import Lookahead, exit_times
from invariant.sets import LookaheadForm

_USUAL_RATE, _USUAL_PACE = 0.2, 0.06  # v may rise by this share while a state moves so far
_BLENDS = 12  # of the wish with the backup input, in each of two rounds: the second is the finer
_OVERHEAD = 4e4  # nanoseconds for a step of no states. Less work is not worth a second round


@dataclass(frozen=True, eq=False)
class SafetyFilter:
    """States z and inputs are in unit coordinates.

    Attributes:
        guess: Its loops have the dynamics to predict with. If that is the user's map, the backup
            policy's orbit through it must stay in X too.
        error: For each axis, how far a true next state may lie from a predicted one.
    """

    value: FilterValue
    guess: Lookahead
    error: Array | None

    @property
    def inner(self) -> LookaheadForm:
        return self.value.inner

    @property
    def dynamics(self) -> Dynamics:
        return self.guess.loops[0].dynamics

    @cached_property
    def U(self) -> Domain:
        assert self.dynamics.problem.U is not None
        return self.dynamics.problem.U.unit

    @cached_property
    def usual_rate(self) -> float:
        pace = self.inner.rollout.loops[0].pace
        return min(1 - (1 - _USUAL_RATE) ** (pace / _USUAL_PACE), 0.9)

    def backup(self, z: Array) -> Array:
        return self.inner.rollout.loops[0].action(z)[:, : self.U.dim]

    def passes(self, z: Array, u: Array, rate: float) -> Array:
        allowed = np.abs(self._allowed(z, u) - u).max(axis=1) <= 1e-9
        return allowed & self._confirmed(z, u, self._holds_for_all(z, u, rate))

    def __call__(self, z: Array, wanted: Array, rate: float) -> Array:
        """The allowed input nearest to the wish that passes, on the way to the backup input."""
        u = self._allowed(z, wanted)
        for block in blocks(len(z), 2000):
            y, own = z[block], u[block]
            excess = self._excess(y, own[:, None], rate)[..., 0]
            found, rows = excess.max(axis=0) <= 0, np.flatnonzero(excess.max(axis=0) > 0)
            if len(rows):
                # The search tries only the successor that was worst for the wish.
                worst = excess[:, rows].argmax(axis=0)
                own[rows], found[rows] = self._blended(y[rows], own[rows], rate, worst)
            if len(rows) and len(excess) > 1:
                # The backup input is taken whether or not it passes.
                rows = rows[(own[rows] != self.backup(y[rows])).any(axis=1)]
                if len(rows):
                    found[rows] = self._holds_for_all(y[rows], own[rows], rate)
            if not (found := self._confirmed(y, own, found)).all():
                own[~found] = self.backup(y[~found])
        return u

    def _holds_for_all(self, z: Array, u: Array, rate: float) -> Array:
        return self._excess(z, u[:, None], rate).max(axis=0)[:, 0] <= 0

    def _blended(self, z: Array, wish: Array, rate: float, successor: Array) -> tuple[Array, Array]:
        rows = np.arange(len(z))
        if isinstance(self.U, Finite):
            order = np.linalg.norm(wish[:, None] - self.U.points, axis=2).argsort(axis=1)
            tries = self.U.points[order]
            safe = self._excess(z, tries, rate, successor)[0] <= 0
            return tries[rows, first := safe.argmax(axis=1)], safe[rows, first]
        finest, way = _BLENDS**2, self.backup(z) - wish

        def blends(places: Array) -> Array:
            line = wish[:, None] + places[..., None] / finest * way[:, None]
            return saturate(self.U, line.reshape(-1, self.U.dim)).reshape(line.shape)

        def are_safe(places: Array) -> Array:
            return self._excess(z, blends(places), rate, successor)[0] <= 0

        work = len(z) * finest * self.inner.rollout.loops[0].cost
        at_once = work < _OVERHEAD and self.dynamics.is_own_code
        table = are_safe(np.tile(np.arange(finest), (len(z), 1))) if at_once else None
        refused = np.zeros((len(z), 1), int)
        for spacing in (_BLENDS, 1):
            places = refused + spacing * np.arange(1, _BLENDS)
            safe = are_safe(places) if table is None else table[rows[:, None], places]
            refused += spacing * np.c_[safe, np.ones(len(z), bool)].argmax(axis=1)[:, None]
        return blends(refused + 1)[:, 0], refused[:, 0] + 1 < finest

    def _allowed(self, z: Array, u: Array) -> Array:
        u, policy = self.U.nearest(u), self.inner.rollout.loops[0].policy
        if isinstance(policy, Tied):
            return policy.imposed(embed(z, self.inner.domain.periodic), u)
        return u

    def _excess(self, z: Array, tries: Array, rate: float, successor: Array | None = None) -> Array:
        """By how much v passes (1 − rate)·v(z), or 0, after inputs (K, A, m). Shape (S, K, A).

        The S successors are those of all disturbances and errors, or the one named for each state.
        """
        count = tries.shape[1]
        starts, u = z.repeat(count, axis=0), tries.reshape(-1, self.U.dim)
        ends, broken = [], np.zeros(len(u), bool)
        for w in self._disturbances(starts):
            move = self.dynamics.move(starts, a := np.concatenate([u, w], axis=1))
            end = self.dynamics.problem.X.unit.wrap(starts + move)
            if (between := self.dynamics.on_the_way(starts, a, move)) is not None:
                broken |= between > 0
            ends += [end + offset for offset in self._offsets]
            # The formula's own dynamics know where there are no data.
            for dynamics in (self.dynamics, self.inner.rollout.loops[0].dynamics):
                if (violation := dynamics.violation(starts, a)) is not None:
                    broken |= violation > 0
        if successor is not None:
            ends = [np.array(ends)[successor.repeat(count), np.arange(len(u))]]
        values = self.value(np.concatenate([z, *ends]))
        limit = (1 - rate) * np.clip(values[: len(z)], -BAND, 0)
        return np.maximum(
            values[len(z) :].reshape(-1, len(z), count) - limit[:, None],
            2.0 * broken.reshape(-1, count) - 1,
        )

    def _confirmed(self, z: Array, u: Array, found: Array) -> Array:
        """Of the inputs found, those whose backup orbit through the user's map stays in X too."""
        if isinstance(self.dynamics, Simulated):
            rollout = self.inner.rollout
            horizon = min(2 * (rollout.steps + 8) * rollout.loops[0].stride, self.guess.horizon)
            for loop in self.guess.loops:
                a = np.c_[u, loop.action(z)[:, self.U.dim :]]
                ends = self.dynamics.step(z[found], a[found])
                lasts = exit_times(loop, ends, horizon, self.guess.terminal) == np.inf
                found[found] = (loop.X.margin(ends) <= 0) & lasts
        return found

    def _disturbances(self, z: Array) -> list[Array]:
        if self.dynamics.problem.W is None:
            return [z[:, :0]]
        chosen = [loop.action(z)[:, self.U.dim :] for loop in self.guess.loops]
        return chosen + [np.tile(w, (len(z), 1)) for w in self._extremes]

    @cached_property
    def _extremes(self) -> Array:
        """Points on W's corners or rim."""
        W = self.dynamics.problem.W
        assert W is not None
        return choices(W, [2] * W.dim)[:16]

    @cached_property
    def _offsets(self) -> Array:
        if self.error is None or self.error.max() < -self.inner.level / 100:
            return np.zeros((1, self.inner.domain.dim))
        return round_the_box(self.error)


def round_the_box(error: Array) -> Array:
    """Points on the axes, whose convex hull holds all or most of the box of errors."""
    return np.vstack([np.diag(error), -np.diag(error)]) * min(np.sqrt(len(error)), 2)
