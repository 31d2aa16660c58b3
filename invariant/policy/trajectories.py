"""Trajectory optimisation: the best inputs, or the worst disturbances, from one state."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from invariant.arrays import Array
from invariant.domains import Box, Domain, Finite
from invariant.policy.adjoint import Planner, Trajectories
from invariant.policy.laws import saturate
from invariant.progress import progress
from invariant.rollout import Loop

_ITERATIONS = {True: 40, False: 10}  # for inputs, and for disturbances, whose best lie at extremes
_MOST_DOUBT = 0.01  # half-widths: far from an optimum, slopes promise more than there is
_BLOCK = 6144  # coordinates of the states that are optimised together
_SHORTEST = 0.02  # of a half-width of the actions: with shorter steps a search has converged
_NONCONVEXITY = 2  # times the gain that the slopes promise, for which a search still hopes


@dataclass(frozen=True, eq=False)
class TrajectorySearch:
    """Projected gradient steps on offsets from the feedback laws of a loop.

    Attributes:
        loops: Each state starts from its best policy among these, or its worst disturbance.
        helpful: Whether the inputs are chosen, to stay in X; or else the disturbances, to leave it.
    """

    planner: Planner
    loops: Sequence[Loop]
    helpful: bool

    @property
    def cost(self) -> float:
        laws = (self.loops[0].cost - self.loops[0].dynamics.cost) * self.planner.intervals
        return (self.planner.cost + 3 * laws) * _ITERATIONS[self.helpful] / 6

    def __call__(self, z: Array) -> Array:
        """Whether inputs may keep each state in X; or whether no disturbance may drive it out."""
        peaks, doubts, _ = self.search(z)
        return peaks + (-doubts if self.helpful else doubts) <= 0

    def search(self, z: Array) -> tuple[Array, Array, Array]:
        """The peak urgency, what a longer search might gain, and the actions (intervals, K, m)."""
        peaks, doubts = np.empty((2, len(z)))
        planner = self.planner
        actions = np.empty((planner.intervals, len(z), planner.dynamics.problem.action_dim))
        starts = planner.urgencies(self.loops, z) if len(self.loops) > 1 else np.zeros((1, len(z)))
        start = (starts if self.loops[0].disturbance else -starts).argmax(axis=0)

        def fill(block: slice) -> int:
            rows = own[block]
            peaks[rows], doubts[rows], actions[:, rows] = self._optimised(loop, z[rows])
            return len(rows)

        with progress("Optimising trajectories", len(z)) as bar:
            for number, loop in enumerate(self.loops):
                own = np.flatnonzero(start == number)
                for done in loop.over_blocks(fill, len(own), _BLOCK):
                    bar.update(done)
        return peaks, doubts, actions

    def _optimised(self, loop: Loop, z: Array) -> tuple[Array, Array, Array]:
        planner, problem = self.planner, self.planner.dynamics.problem
        sign = 1 if self.helpful else -1
        own = slice(problem.input_dim) if self.helpful else slice(problem.input_dim, None)
        domain = problem.U if self.helpful else problem.W
        assert domain is not None
        # A gradient cannot step from one listed value to another, so inputs may lie between.
        between = self.helpful and isinstance(domain, Finite)
        allowed = Box(domain.unit.lower, domain.unit.upper) if between else domain.unit
        rows, best = np.arange(len(z)), np.full(len(z), np.inf)
        gaps = np.zeros(len(z))
        offsets = np.zeros((planner.intervals, len(z), domain.dim))
        found = np.empty((planner.intervals, len(z), problem.action_dim))
        momentum, length = np.zeros(offsets.shape), np.full(len(z), 0.4 if self.helpful else 2.0)

        def act(k: int, y: Array) -> Array:
            a = loop.action(y).copy(order="K")
            usual, a[:, own] = a[:, own].copy(), saturate(allowed, a[:, own] + offsets[k])
            offsets[k] = a[:, own] - usual
            return a

        for _ in range(_ITERATIONS[self.helpful]):
            if not len(rows):
                break
            run = planner.run(z[rows], act)
            better = (score := sign * run.urgency.max(axis=0)) < best[rows]
            best[rows[better]], found[:, rows[better]] = score[better], run.actions[:, better]
            length *= np.where(better, 1.1, 0.7)
            if not (going := (best[rows] >= 0) & (length > _SHORTEST)).any():
                break
            run = Trajectories(run.states[:, going], run.actions[:, going], run.margins[:, going])
            rows, length = rows[going], length[going]
            offsets, momentum = offsets[:, going], momentum[:, going]
            policy = run.backward(loop.policy, loop.X.periodic)
            pulls = sign * planner.pulls(run, policy, run.weights, 0 * run.states[0])[..., own]
            # What pushes against a limit is dropped, or it would leave no step for the rest.
            now, descent = run.actions[..., own], -_normalised(pulls)
            momentum = 0.5 * momentum + _normalised(_within(allowed, now, descent))
            offsets = offsets + length[:, None] * momentum
            # The Frank-Wolfe gap bounds what a convex problem has left to gain.
            gaps[rows] = -(pulls * _within(allowed, now, 1e6 * descent)).sum(axis=(0, 2))
            going = best[rows] < _NONCONVEXITY * gaps[rows]
            rows, length = rows[going], length[going]
            offsets, momentum = offsets[:, going], momentum[:, going]
        return sign * best, gaps.clip(0, _MOST_DOUBT), found


def _normalised(changes: Array) -> Array:
    """Changes (intervals, K, m), scaled so that the largest for each orbit is 1."""
    return changes / (np.abs(changes).max(axis=(0, 2), keepdims=True) + 1e-300)


def _within(allowed: Domain, actions: Array, changes: Array) -> Array:
    """As much of the changes as keeps the actions allowed."""
    changed = (actions + changes).reshape(-1, allowed.dim)
    return saturate(allowed, changed).reshape(actions.shape) - actions
