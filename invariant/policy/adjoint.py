"""Orbits of a few dozen hold intervals, and how their peak margin depends on each action."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from invariant.arrays import Array, blocks, by_columns, clip
from invariant.dynamics import Dynamics, Model, worst_of
from invariant.policy.gradients import Backward, slopes
from invariant.policy.laws import Greedy, Steady
from invariant.rollout import Loop

_HOLD_LENGTH = 0.12  # half-widths that a state moves while an action is held
_TRAVEL = 8.0  # half-widths that it moves in all
_FEWEST, _MOST = 24, 64  # hold intervals
_REACH = 0.6  # half-widths: an orbit is kept this near X, so that it still shows the way back
_NEAR_TARGET = 0.15  # half-widths: an orbit is too short to settle, so it need only come so near
_LOST = 0.4  # half-widths outside X
_LATE = 0.25  # the weight of an exit in the last interval
_SHARPNESS = 40  # of the soft maximum over the margins
_DEAR = 100  # nanoseconds: the slopes of a dearer interval also serve for the next one
_SLIGHT = 0.03  # of the largest weight along an orbit
_TOGETHER = 2000  # margins in one call, since for a small batch the call costs more than its rows
_MOST_ADJOINT = 30  # an unstable orbit's grows without end, and would drown all the others


@dataclass(frozen=True)
class Trajectories:
    """States (intervals + 1, K, n), actions (intervals, K, m) and margins (intervals, K)."""

    states: Array
    actions: Array
    margins: Array

    def backward(self, law: Model | None, periodic: tuple[int, ...]) -> Backward | None:
        """None for a law that has no slopes, as it takes only a few values."""
        if law is None or isinstance(law, Greedy | Steady):
            return None
        return Backward(law, self.states[:-1].reshape(-1, self.states.shape[2]), periodic)

    @cached_property
    def urgency(self) -> Array:
        """The margins, but a late exit counts for less, and what follows a lost orbit not at all.

        An unstable orbit ends far away however narrowly it was lost, and there no action matters.
        """
        lost = np.maximum.accumulate(np.r_[0 * self.margins[:1], self.margins[:-1]]) > _LOST
        discount = np.geomspace(1, _LATE, len(lost))[:, None]
        return np.where(lost, -np.inf, np.minimum(self.margins, discount * self.margins))

    @cached_property
    def weights(self) -> Array:
        """The slopes of a soft maximum of the urgency."""
        odds = np.exp(_SHARPNESS * (self.urgency - self.urgency.max(axis=0)))
        return odds / odds.sum(axis=0)


@dataclass(frozen=True, eq=False)
class Planner:
    """Dynamics whose actions are held for some steps at a time, for a fixed number of intervals.

    Attributes:
        aims: Whether the last margin also asks the state to be near the target, if there is one.
    """

    dynamics: Dynamics
    aims: bool = True

    @cached_property
    def pace(self) -> float:
        moves = self.dynamics.move(*self.dynamics.problem.sample(200, 0))
        return max(float(np.median(np.linalg.norm(moves, axis=1))), 1e-9)

    @cached_property
    def hold(self) -> int:
        """As many steps as a leap follows well, which are few for stiff dynamics."""
        z, a = self.dynamics.problem.sample(100, 0)
        hold, X = int(np.clip(_HOLD_LENGTH / self.pace, 1, 2048)), self.dynamics.problem.X.unit
        while hold > 4:
            halves = self.dynamics.step(self.dynamics.step(z, a, hold // 2), a, hold - hold // 2)
            if np.abs(X.difference(self.dynamics.step(z, a, hold), halves)).mean() < 1e-3:
                break
            hold = 2 * hold // 3
        return hold

    @cached_property
    def intervals(self) -> int:
        return int(np.clip(_TRAVEL / self.pace / self.hold, _FEWEST, _MOST))

    @cached_property
    def cost(self) -> float:
        """About the nanoseconds for one orbit and its slopes, apart from the feedback."""
        problem = self.dynamics.problem
        return self.intervals * (2 + problem.X.dim + problem.action_dim) * self._interval_cost

    @cached_property
    def _interval_cost(self) -> float:
        return min(self.hold, 4) * (self.dynamics.cost + 6 * self.dynamics.problem.X.dim)

    def advance(self, z: Array, a: Array) -> tuple[Array, Array]:
        reached = self.dynamics.step(z, a := self.dynamics.problem.admitted(z, a), self.hold)
        return clip(reached, *self._ends), self._margin(z, a, reached)

    def _margin(self, z: Array, a: Array, reached: Array) -> Array:
        margin, X = self.dynamics.margin(z, a, reached), self.dynamics.problem.X.unit
        if self.dynamics.problem.continuous:
            return worst_of(margin, X.crossing(z, X.difference(reached, z)))
        return margin

    def at_the_end(self, z: Array) -> Array:
        """The margin that the target adds."""
        if not (self.aims and self.dynamics.problem.T):
            return np.full(len(z), -np.inf)
        return self.dynamics.problem.off_target(z) - _NEAR_TARGET

    @cached_property
    def _ends(self) -> tuple[Array, Array]:
        low, high = self.dynamics.problem.X.unit_bounds
        return low - _REACH, high + _REACH

    def run(self, z: Array, act: Callable[[int, Array], Array]) -> Trajectories:
        """`act` gives the actions in an interval, from its number and the states."""
        states, actions, steps = [z := by_columns(z)], [], []
        for k in range(self.intervals):
            actions.append(act(k, z))
            a = self.dynamics.problem.admitted(z, actions[-1])
            steps.append((z.T, a.T, (reached := self.dynamics.step(z, a, self.hold)).T))
            states.append(z := clip(reached, *self._ends))
        margins = np.empty((self.intervals, len(z)))
        for some in blocks(self.intervals, _TOGETHER // max(len(z), 1)):
            together = (np.hstack(each).T for each in zip(*steps[some], strict=True))
            margins[some] = self._margin(*together).reshape(margins[some].shape)
        margins[-1] = np.maximum(margins[-1], self.at_the_end(z))
        return Trajectories(np.array(states), np.array(actions), margins)

    def urgencies(self, loops: Sequence[Loop], z: Array) -> Array:
        """The peak urgency of each state under each loop's laws, shape (loops, K)."""

        def peak(loop: Loop) -> Array:
            def of(rows: slice) -> Array:
                return self.run(z[rows], lambda _, y: loop.action(y)).urgency.max(axis=0)

            return np.concatenate([np.empty(0), *loop.over_blocks(of, len(z))])

        return np.array([peak(loop) for loop in loops])

    def pulls(
        self, run: Trajectories, policy: Backward | None, weights: Array, last: Array
    ) -> Array:
        """The slopes of Σ weights·margins + last·(final state) for each action: the adjoint method.

        The inputs answer the state through `policy`. A disturbance is taken as it came.
        """
        dynamics, (intervals, count, _) = self.dynamics, run.actions.shape
        X, n, m = dynamics.problem.X.unit, dynamics.problem.X.dim, dynamics.problem.input_dim
        points = np.concatenate([run.states[:-1], run.actions], axis=2)
        every = 1 + (self._interval_cost > _DEAR and self.pace < 0.5)
        cost = dynamics.cost * dynamics.is_own_code

        def jacobians(function: Callable[[Array], Array], at: Array, cost: float = 0) -> Array:
            found = slopes(function, at.reshape(-1, at.shape[2]), cost=cost)[1]
            return found.reshape(len(at), count, *found.shape[1:])

        def step(p: Array) -> Array:
            return dynamics.step(p[:, :n], dynamics.problem.admitted(p[:, :n], p[:, n:]), self.hold)

        steps, direct = jacobians(step, points[::every], cost), 0 * points
        on_states = jacobians(lambda z: X.margin(z)[:, None], run.states[1:])[:, :, 0]
        at_ends = X.margin(run.states[1:].reshape(-1, n)).reshape(intervals, count)
        limited = dynamics.violation(run.states[0], run.actions[0]) is not None
        # Few margins have any weight, and only some of those come from other limits than X's.
        weighty = np.abs(weights) > (_SLIGHT * np.abs(weights).max(axis=0)).clip(1e-4)
        binds = (run.margins > at_ends) & weighty & (at_ends < _LOST)
        if (limited or dynamics.problem.continuous) and binds.any():
            margins = slopes(lambda p: self.advance(p[:, :n], p[:, n:])[1][:, None], points[binds])
            on_states[binds], direct[binds] = 0, margins[1][:, 0]
        if (aimed := self.at_the_end(run.states[-1]) >= run.margins[-1]).any():
            ends = slopes(lambda z: self.at_the_end(z)[:, None], run.states[-1, aimed])[1]
            on_states[-1, aimed], direct[-1, aimed] = ends[:, 0], 0
        adjoint, pulls = last, np.empty(run.actions.shape)
        for k in reversed(range(intervals)):
            adjoint = adjoint + weights[k, :, None] * on_states[k]
            both = (
                np.einsum("ki,kij->kj", adjoint, steps[k // every])
                + weights[k, :, None] * direct[k]
            )
            adjoint, pulls[k] = both[:, :n], both[:, n:]
            if policy:
                adjoint = adjoint + policy.to_states(
                    slice(k * count, (k + 1) * count), pulls[k, :, :m]
                )
            adjoint /= np.maximum(np.linalg.norm(adjoint, axis=1, keepdims=True) / _MOST_ADJOINT, 1)
        return pulls
