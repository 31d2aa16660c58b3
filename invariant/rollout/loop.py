"""A closed loop: dynamics with the inputs and disturbances chosen, so each state has one orbit."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TypeVar

import numpy as np

from invariant import cores
from invariant.arrays import Array, row_max
from invariant.bases import embed
from invariant.domains import Domain
from invariant.dynamics import Dynamics, Model, Modelled, leap, worst_of

T = TypeVar("T")
Feedback = Model  # from states, with their angles on circles, to inputs or disturbances

_STRIDE_LENGTH = 0.2  # half-widths: a turn then bulges by about 0.0005 between two looks at X
# Where X is checked during a stride: shares of its chord, and of its bend. The first points lie on
# a parabola, and the second are the control points of its thirds, whose convex hull holds it.
_ON_THE_WAY = ((1 / 3, 2 / 9), (2 / 3, 2 / 9))
_ROUND_THE_WAY = ((1 / 6, 1 / 6), (1 / 2, 5 / 18), (5 / 6, 1 / 6))
_STRIDE_ERROR = 2e-5  # the most by which a stride may miss on average
_BESIDE_DOUBT = 0.02  # or this share of the model's own error, if that is more
HARMLESS = 1e-4  # half-widths: errors of strides that add up to less change hardly any label
_LABELLING_LENGTH = 0.07  # half-widths: strides for labels bulge an eighth as much
_SHORTEST_STRIDE = 6  # steps: a stride costs four, so a shorter one saves nothing
_LONGEST_STRIDE = 2048
_FINER = 8  # times shorter strides drift some hundred times more slowly
_BLOCK = 2**16  # coordinates of the states that are followed together, to stay in the cache
_OVERHEAD = 8  # nanoseconds for each axis of a state, beside those of the dynamics


@dataclass(frozen=True, eq=False)
class Loop:
    """Orbits advance by `stride` steps at a time. A stride of 1 is exact.

    Attributes:
        dead_ends: At most 0 where orbits stay in X but never reach the target. They end there.
        longest_stride: The most steps that `coarse` may take at once.
        cautious: Whether margins must cover every step of a stride, at the price of a little room.
        doubt: About how far a step of the model may be wrong. Strides need be little more exact.
    """

    dynamics: Dynamics
    policy: Feedback | None = None
    disturbance: Feedback | None = None
    stride: int = 1
    dead_ends: Callable[[Array], Array] | None = None
    longest_stride: int = _LONGEST_STRIDE
    cautious: bool = False
    doubt: float = 0.0

    @cached_property
    def X(self) -> Domain:
        """The states allowed, in unit coordinates."""
        return self.dynamics.problem.X.unit

    @cached_property
    def cost(self) -> float:
        """About the nanoseconds that `advance` takes for a state."""
        once = sum(each.cost for each in (self.dynamics, self.policy, self.disturbance) if each)
        return min(self.stride, 4) * (once + _OVERHEAD * self.X.dim)

    def over_blocks(
        self, work: Callable[[slice], T], count: int, most: int = _BLOCK
    ) -> Iterator[T]:
        """work(rows) for blocks of up to `most` coordinates, on several cores where that gains."""
        cost = self.cost / min(self.stride, 4) * self.dynamics.is_own_code
        return cores.over_blocks(work, count, most // max(self.X.dim, 2), cost)

    @cached_property
    def pace(self) -> float:
        """How far a typical state moves in one step."""
        moves = self._move(self.X.sample(64))
        return max(float(np.median(np.linalg.norm(moves, axis=1))), 1e-9)

    def action(self, z: Array) -> Array:
        laws = [law for law in (self.policy, self.disturbance) if law]
        if not laws:
            return z[:, :0]
        points = embed(z, self.X.periodic)
        a = laws[0](points) if len(laws) == 1 else np.concatenate([f(points).T for f in laws]).T
        return self.dynamics.problem.admitted(z, a)

    def advance(self, z: Array) -> tuple[Array, Array]:
        """The states a stride later, and margins that are positive where a limit was broken."""
        a = self.action(z)
        first = self.dynamics.move(z, a)
        end = leap(self._move, z, first, self.stride)
        margin = self.dynamics.margin(z, a, reached := self.X.wrap(end))
        if self.dead_ends:
            margin = np.maximum(margin, -self.dead_ends(reached))
        if self.stride == 1:
            return reached, worst_of(margin, self.dynamics.on_the_way(z, a, first))
        problem, chord = self.dynamics.problem, end - z
        # The parabola passes through z, the state a step later, and the end.
        bend = (self.stride * first - chord) * (self.stride / (self.stride - 1))
        looks = _ROUND_THE_WAY if self.cautious else _ON_THE_WAY
        way = [z + along * chord + across * bend for along, across in looks]
        for y in way:
            there = self.action(y) if self.dynamics.has_own_limits else a
            margin = worst_of(margin, self.X.margin(y), self.dynamics.within_a_stride(y, there))
        for start, stop in pairwise([z, *way, end]) if problem.continuous else ():
            margin = worst_of(margin, self.X.crossing(start, stop - start))
        return reached, margin

    @cached_property
    def coarse(self) -> Loop:
        """This loop with the longest stride that follows it closely, where steps are short."""
        return self._in_strides(_STRIDE_LENGTH, _STRIDE_ERROR, 0.0)

    @property
    def finer(self) -> Loop:
        """This loop in single steps, with a much shorter stride for `coarse`."""
        return replace(self, stride=1, longest_stride=self.coarse.stride // _FINER)

    def for_labels(self, horizon: int) -> Loop:
        """This loop in strides that label states as its single steps do, up to the horizon."""
        if self.may_have_thin_limits:
            return self
        return self._in_strides(_LABELLING_LENGTH, 0.0, HARMLESS / horizon)

    @property
    def may_have_thin_limits(self) -> bool:
        """Whether a stride could pass over states that end an orbit. A map may fail anywhere."""
        dynamics, z = self.dynamics, self.X.sample(1)
        if not isinstance(dynamics, Modelled) or dynamics.limits or dynamics.problem.constraints:
            return True
        return self.X.crossing(z, 0 * z) is not None

    def _in_strides(self, length: float, error: float, error_a_step: float) -> Loop:
        """With the longest stride up to this length that keeps within either mean error."""
        stride = min(int(length / self.pace), self.longest_stride)
        if self.stride > 1 or stride < _SHORTEST_STRIDE:
            return self
        orbit = [self.X.sample(500)]
        for _ in range(stride):
            orbit.append(orbit[-1] + self._move(orbit[-1]))
        while stride >= _SHORTEST_STRIDE:
            loop, end = replace(self, stride=stride), orbit[stride]
            misses = row_max(np.abs(self.X.difference(loop.advance(orbit[0])[0], end)))
            allowed = max(error, max(error_a_step, _BESIDE_DOUBT * self.doubt) * stride)
            if np.mean(misses * (self.X.margin(end) <= 0)) < allowed:
                return loop
            stride = 2 * stride // 3
        return self

    def _move(self, z: Array) -> Array:
        return self.dynamics.move(z, self.action(z))
