"""Trajectory optimisation: the best inputs, or the worst disturbances, from one state."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from invariant.arrays import Array, blocks
from invariant.domains import Box, Finite
from invariant.policy.adjoint import Planner, Trajectories
from invariant.policy.laws import saturate
from invariant.progress import progress
from invariant.rollout import Loop

_ITERATIONS = {True: 40, False: 10}  # for inputs, and for disturbances, whose best lie at extremes
_MOST_DOUBT = 0.01  # half-widths: far from an optimum, slopes promise more than there is
_BLOCK = 512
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
        actions = np.empty(
            (self.planner.intervals, len(z), self.planner.dynamics.problem.action_dim)
        )
        starts = self.planner.urgencies(self.loops, z)
        start = (starts if self.loops[0].disturbance else -starts).argmax(axis=0)
        with progress("Optimising trajectories", len(z)) as bar:
            for number, loop in enumerate(self.loops):
                for block in blocks(len(own := np.flatnonzero(start == number)), _BLOCK):
                    rows = own[block]
                    peaks[rows], doubts[rows], actions[:, rows] = self._optimised(loop, z[rows])
                    bar.update(block.stop - block.start)
        return peaks, doubts, actions

    def _optimised(self, loop: Loop, z: Array) -> tuple[Array, Array, Array]:
        problem, planner, sign = (
            self.planner.dynamics.problem,
            self.planner,
            1 if self.helpful else -1,
        )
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
            gain = best[rows] - (score := sign * run.urgency.max(axis=0))
            best[rows[gain > 0]], found[:, rows[gain > 0]] = (
                score[gain > 0],
                run.actions[:, gain > 0],
            )
            length *= np.where(gain > 0, 1.1, 0.7)
            if not (going := (best[rows] >= 0) & (length > _SHORTEST)).any():
                break
            run = Trajectories(run.states[:, going], run.actions[:, going], run.margins[:, going])
            rows, offsets, momentum, length = (
                rows[going],
                offsets[:, going],
                momentum[:, going],
                length[going],
            )
            policy = run.backward(loop.policy, loop.X.periodic)
            pulls = sign * planner.pulls(run, policy, run.weights, 0 * run.states[0])[..., own]
            # What pushes against a limit is dropped, or it would leave no step for the rest.
            scale = np.abs(pulls).max(axis=(0, 2), keepdims=True) + 1e-300
            now = run.actions[..., own].reshape(-1, domain.dim)
            moves = (saturate(allowed, now - (pulls / scale).reshape(now.shape)) - now).reshape(
                pulls.shape
            )
            momentum = 0.5 * momentum + moves / (
                np.abs(moves).max(axis=(0, 2), keepdims=True) + 1e-300
            )
            offsets = offsets + length[:, None] * momentum
            # The Frank-Wolfe gap bounds what a convex problem has left to gain.
            furthest = saturate(allowed, now - 1e6 * (pulls / scale).reshape(now.shape)) - now
            gaps[rows] = -(pulls * furthest.reshape(pulls.shape)).sum(axis=(0, 2))
            going = best[rows] < _NONCONVEXITY * gaps[rows]
            rows, offsets, momentum, length = (
                rows[going],
                offsets[:, going],
                momentum[:, going],
                length[going],
            )
        return sign * best, gaps.clip(0, _MOST_DOUBT), found
