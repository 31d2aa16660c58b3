"""The safety filter: an input passes only if the backup policy keeps the next state safe."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from invariant.arrays import Array, blocks
from invariant.bases import embed
from invariant.domains import Domain, Finite
from invariant.dynamics import Dynamics, Simulated
from invariant.policy.choices import choices
from invariant.policy.laws import Tied, saturate
from invariant.rollout import Lookahead, Rollout, exit_times
from invariant.rollout.terminal import find_terminal_set
from invariant.sets import LookaheadForm

BAND = 0.15  # of v: deeper inside than this the state may approach the edge as fast as it likes
_USUAL_RATE, _USUAL_PACE = 0.2, 0.06  # v may rise by this share while a state moves so far
_BLENDS, _ROUNDS = 12, 2  # of the wish with the backup input; each round refines the last


@dataclass(frozen=True, eq=False)
class SafetyFilter:
    """States z and inputs are in unit coordinates.

    Attributes:
        guess: Its loops have the dynamics to predict with. If that is the user's map, the backup
            policy's orbit through it must stay in X too.
        error: For each axis, how far a true next state may lie from a predicted one.
    """

    inner: LookaheadForm
    guess: Lookahead
    error: Array | None

    @property
    def dynamics(self) -> Dynamics:
        return self.guess.loops[0].dynamics

    @cached_property
    def U(self) -> Domain:
        assert self.dynamics.problem.U is not None
        return self.dynamics.problem.U.unit

    @cached_property
    def usual_rate(self) -> float:
        return min(1 - (1 - _USUAL_RATE) ** (self.guess.loops[0].pace / _USUAL_PACE), 0.9)

    def backup(self, z: Array) -> Array:
        return self.inner.rollout.loops[0].action(z)[:, : self.U.dim]

    def passes(self, z: Array, u: Array, rate: float) -> Array:
        allowed = np.abs(self._allowed(z, u) - u).max(axis=1) <= 1e-9
        return allowed & self._confirmed(z, u, self._predicted_safe(z, u[:, None], rate)[:, 0])

    def __call__(self, z: Array, wanted: Array, rate: float) -> Array:
        """The allowed input nearest to the wish that passes, on the way to the backup input."""
        u = self._allowed(z, wanted)
        for block in blocks(len(z), 2000):
            y, own = z[block], u[block]
            found = self._predicted_safe(y, own[:, None], rate)[:, 0]
            if not found.all():
                own[~found], found[~found] = self._blended(y[~found], own[~found], rate)
            if not (found := self._confirmed(y, own, found)).all():
                own[~found] = self.backup(y[~found])
        return u

    def _blended(self, z: Array, wish: Array, rate: float) -> tuple[Array, Array]:
        rows = np.arange(len(z))
        if isinstance(self.U, Finite):
            tries = self.U.points[
                np.linalg.norm(wish[:, None] - self.U.points, axis=2).argsort(axis=1)
            ]
            safe = self._predicted_safe(z, tries, rate)
            return tries[rows, first := safe.argmax(axis=1)], safe[rows, first]
        best, found = self.backup(z), np.zeros(len(z), bool)
        for _ in range(_ROUNDS):
            line = wish[:, None] + np.linspace(0, 1, _BLENDS + 1)[:, None] * (best - wish)[:, None]
            line = saturate(self.U, line.reshape(-1, self.U.dim)).reshape(line.shape)
            safe = np.c_[self._predicted_safe(z, line[:, 1:-1], rate), np.ones(len(z), bool)]
            first = safe.argmax(axis=1)
            wish, best, found = (
                line[rows, first],
                line[rows, first + 1],
                found | safe[:, :-1].any(axis=1),
            )
        return best, found

    def _allowed(self, z: Array, u: Array) -> Array:
        u, policy = self.U.nearest(u), self.inner.rollout.loops[0].policy
        return (
            policy.imposed(embed(z, self.inner.domain.periodic), u)
            if isinstance(policy, Tied)
            else u
        )

    def _predicted_safe(self, z: Array, tries: Array, rate: float) -> Array:
        """For inputs (K, A, m): whether every successor has v ≤ (1 − rate)·v(z), and v ≤ 0."""
        count, rollout, level = tries.shape[1], self.inner.rollout, self.inner.level
        starts, u = z.repeat(count, axis=0), tries.reshape(-1, self.U.dim)
        ends, broken = [], np.zeros(len(u), bool)
        for w in self._disturbances(starts):
            ends.append(self.dynamics.step(starts, a := np.concatenate([u, w], axis=1)))
            # The formula's own dynamics know where there are no data.
            for dynamics in (self.dynamics, rollout.loops[0].dynamics):
                if (violation := dynamics.violation(starts, a)) is not None:
                    broken |= violation > 0
        states = np.concatenate([z, *(end + offset for end in ends for offset in self._offsets)])
        values = self._rollout(states, level - BAND, level) - level
        limit = (1 - rate) * np.clip(values[: len(z)], -BAND, 0)
        worst = values[len(z) :].reshape(-1, len(z), count).max(axis=0)
        return (worst <= limit[:, None]) & ~broken.reshape(-1, count)

    def _confirmed(self, z: Array, u: Array, found: Array) -> Array:
        if isinstance(self.dynamics, Simulated):
            rollout = self.inner.rollout
            horizon = min(2 * (rollout.steps + 8) * rollout.loops[0].stride, self.guess.horizon)
            for loop in self.guess.loops:
                ends = self.dynamics.step(
                    z[found], np.c_[u, loop.action(z)[:, self.U.dim :]][found]
                )
                found[found] = (loop.X.margin(ends) <= 0) & (
                    exit_times(loop, ends, horizon, self.guess.terminal) == np.inf
                )
        return found

    def _disturbances(self, z: Array) -> list[Array]:
        if self.dynamics.problem.W is None:
            return [z[:, :0]]
        chosen = [loop.action(z)[:, self.U.dim :] for loop in self.guess.loops]
        return chosen + [np.tile(w, (len(z), 1)) for w in self._extremes]

    @cached_property
    def _rollout(self) -> Rollout:
        """The formula of `inner`, but it also stops in ellipsoids that lie deep within `inner`."""
        rollout, deep, rng = self.inner.rollout, self.inner.level - BAND, np.random.default_rng(0)

        def shallow(z: Array) -> Array:
            return rollout(z, deep, deep) > deep

        z = rollout.loops[0].X.sample(3000, rng)
        doubted, terminal = shallow(z), rollout.terminal
        core = find_terminal_set(
            rollout.loops[0].X, z[None, ~doubted][:, :500], z[doubted], lambda y: y[shallow(y)], rng
        )
        if core is None or terminal is None:
            return rollout
        return replace(rollout, terminal=lambda y: np.minimum(terminal(y), core(y) + deep))

    @cached_property
    def _extremes(self) -> Array:
        """W's corners or rim, unless the loops' own disturbances are all of them already."""
        W = self.dynamics.problem.W
        assert W is not None
        return choices(W, [2] * W.dim)[:16]

    @cached_property
    def _offsets(self) -> Array:
        """Points round the box of errors."""
        dim = self.inner.domain.dim
        if self.error is None or self.error.max() < -self.inner.level / 100:
            return np.zeros((1, dim))
        return np.vstack([np.eye(dim), -np.eye(dim)]) * self.error * min(np.sqrt(dim), 2)
