"""One step of a system in unit coordinates, through the user's map or through a model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from math import comb

import numpy as np

from invariant.arrays import Array, by_columns, clip
from invariant.data import Simulator, flow_of
from invariant.domains import Ball
from invariant.domains.windowed import ENDLESS
from invariant.problem import Problem

ROUNDING = 1e-9  # a state this far outside X has not left it
FAR = 20.0  # half-widths: a step that lands further away has left X, and tells no more than that
_EXACT_BULGE = 1e-4  # half-widths by which a flow may stray from the chords that it is checked on
_CHECKED_EVERY = 0.05  # half-widths along a flow, for the constraint function
_MOST_PARTS = 32  # of a time step


class Model(ABC):
    """A function from rows of points to rows of values, in NumPy code that can be traced."""

    @abstractmethod
    def __call__(self, points: Array) -> Array: ...

    @property
    @abstractmethod
    def cost(self) -> float:
        """About the nanoseconds for a row. Samples are sized by it, as a clock would not repeat."""


@dataclass(frozen=True, eq=False)
class Dynamics(ABC):
    problem: Problem

    @abstractmethod
    def move(self, z: Array, a: Array) -> Array:
        """z⁺ − z. Outside X it is the move at the edge, as a map or a model need not hold there."""

    @property
    @abstractmethod
    def cost(self) -> float:
        """As for a `Model`."""

    @property
    def is_own_code(self) -> bool:
        """Whether a step calls none of the user's code, which may be slow or unsafe in threads."""
        limits = self.problem.constraints
        return isinstance(self, Modelled) and not (limits and limits.function)

    def violation(self, z: Array, a: Array) -> Array | None:
        """Positive where a limit other than X's is broken. None if there are no such limits."""
        return self.problem.violation(z, a)

    @property
    def has_own_limits(self) -> bool:
        """Whether there are limits beside the problem's, such as gaps in the data."""
        return False

    def within_a_stride(self, z: Array, a: Array) -> Array | None:
        """`violation` between the ends of a stride. Only limits of its own need the right a."""
        if self.has_own_limits:
            return self.violation(z, a)
        return self.problem.violation(z, a, states_only=True)

    def margin(self, z: Array, a: Array, reached: Array) -> Array:
        """At most 0 if the step from z under a is allowed, and ends in X."""
        return worst_of(self.problem.X.unit.margin(reached), self.violation(z, a))

    def on_the_way(self, z: Array, a: Array, move: Array) -> Array | None:
        """For a flow, the worst margin between z and z + move. None if the ends tell all."""
        return self.problem.X.unit.crossing(z, move) if self.problem.continuous else None

    def _in_parts(self, part: Dynamics, parts: int, z: Array, a: Array, move: Array) -> Array:
        """`on_the_way`, on the chords of so many shorter steps."""
        X, worst, end = self.problem.X.unit, np.full(len(z), -np.inf), z + move
        for _ in range(parts - 1):
            crossing = X.crossing(z, short := part.move(z, a))
            broken = self.problem.violation(z := z + short, a, states_only=True)
            worst = worst_of(worst, crossing, X.margin(z), broken)
        return worst_of(worst, X.crossing(z, end - z))

    def step(self, z: Array, a: Array, steps: int = 1) -> Array:
        """The states after holding a, which is approximate for more than one step."""
        return self.problem.X.unit.wrap(leap(lambda y: self.move(y, a), z, self.move(z, a), steps))


@dataclass(frozen=True, eq=False)
class Simulated(Dynamics):
    """The user's own map. Saved files hold no code, so a loaded one may lack it."""

    simulator: Simulator | None = None

    @property
    def cost(self) -> float:
        return 25.0 * self.problem.X.dim  # as for a Runge-Kutta step of a simple field

    def move(self, z: Array, a: Array) -> Array:
        X = self.problem.X
        if X.unit.margin(z).max(initial=0) > ROUNDING:
            z = X.unit.nearest(z)
        reached = (self.call(*self.problem.arguments(z, a)) - X.origin) / X.scale
        low, high = X.unit_bounds
        if X.is_windowed:  # only inf passes an infinite bound
            ends = (
                np.where(np.abs(end) > 1.5 * ENDLESS, end / 2, end * np.inf) for end in (low, high)
            )
            reached = np.where(np.isinf(reached), reached, clip(reached, *ends))
        return X.unit.difference(clip(by_columns(reached), low - FAR, high + FAR), z)

    def on_the_way(self, z: Array, a: Array, move: Array) -> Array | None:
        chord = super().on_the_way(z, a, move)
        if not self.problem.continuous or (parts := self._exact_parts) == 1:
            return chord
        X = self.problem.X.unit
        margin = worst_of(X.margin(z), last := X.margin(z + move), chord)
        doubt = np.inf if self.problem.constraints else 2 * self._bulges.max()
        if len(rows := np.flatnonzero((margin > -doubt) & (last <= doubt))):
            margin[rows] = self._in_parts(self._exact_part, parts, z[rows], a[rows], move[rows])
        return margin

    def parts(self, bulge: float) -> int:
        """Into how many chords to cut a flow's time step, to follow it so closely."""
        counts = [np.sqrt(np.quantile(self._bulges, 0.9) / bulge), 1]
        if self.problem.constraints and not self.problem.constraints.on_inputs.all():
            moves = np.linalg.norm(self.move(*self.problem.sample(200, 0)), axis=1)
            counts.append(np.quantile(moves.clip(max=2), 0.9) / _CHECKED_EVERY)
        return min(int(np.ceil(max(counts))), _MOST_PARTS)

    def part(self, parts: int) -> Simulated:
        """A flow over one of so many parts of its time step."""
        simulator = self._simulator()
        if (flow := flow_of(simulator.step)) is None:
            raise ValueError("This result is for a flow. Pass the map that discretize made.")
        return Simulated(self.problem, Simulator(flow.part(parts), simulator.workers))

    @cached_property
    def _exact_parts(self) -> int:
        return self.parts(_EXACT_BULGE)

    @cached_property
    def _exact_part(self) -> Simulated:
        return self.part(self._exact_parts)

    @cached_property
    def _bulges(self) -> Array:
        """For some states, how far the flow is from its chord after half a time step."""
        z, a = self.problem.sample(200, 0)
        whole, half = self.move(z, a), self.part(2).move(z, a)
        distances = Ball(np.zeros(z.shape[1]), 1).least_margin(-half, whole) + 1
        return np.r_[0, distances[np.abs(whole).max(axis=1) < 4]]

    def call(self, *arguments: Array) -> Array:
        """The map, in the user's units."""
        return self._simulator()(*arguments)

    def _simulator(self) -> Simulator:
        if self.simulator is None:
            raise ValueError(
                "This result looks ahead through your map, and saved files hold no code. "
                "Use its inner and outer, or open it with load(path, step)."
            )
        return self.simulator


@dataclass(frozen=True, eq=False)
class Modelled(Dynamics):
    """A model of the move.

    Attributes:
        free: The axes of the action that the models take. The data tie the others to the state.
        limits: Models whose values must be at most 0.
        additive: Whether the disturbance adds to the next state, in the state's own units.
        part: For a flow that bends much in a time step, a model of one of so many `parts` of it.
    """

    model: Model
    free: tuple[int, ...]
    limits: tuple[Model, ...] = ()
    additive: bool = False
    part: Modelled | None = None
    parts: int = 1

    @property
    def cost(self) -> float:
        between = (self.parts - 1) * self.part.cost if self.part else 0
        return between + sum(each.cost for each in (self.model, *self.limits))

    @property
    def has_own_limits(self) -> bool:
        return bool(self.limits)

    def move(self, z: Array, a: Array) -> Array:
        move, W = self.model(self.points(z, a)), self.problem.W
        if self.additive and W:
            return move + W.from_unit(a[:, -W.dim :]) / self.problem.X.scale
        return move

    def violation(self, z: Array, a: Array) -> Array | None:
        if not self.limits:
            return super().violation(z, a)
        points = self.points(z, a)
        own = np.concatenate([limit(points).T for limit in self.limits]).max(axis=0)
        return worst_of(own, super().violation(z, a))

    def on_the_way(self, z: Array, a: Array, move: Array) -> Array | None:
        if self.part is None:
            return super().on_the_way(z, a, move)
        return self._in_parts(self.part, self.parts, z, a, move)

    def exits(self, z: Array, a: Array) -> Array:
        """Whether all that is known of each step is that it lands far outside X."""
        points = self.points(z, a)
        far = np.abs(self.model(points)).min(axis=1) >= FAR - 1e-6
        return np.any([far, *(limit(points)[:, 0] > 0 for limit in self.limits)], axis=0)

    def points(self, z: Array, a: Array) -> Array:
        free = a if len(self.free) == a.shape[1] else a[:, list(self.free)]
        return self.problem.limit_points(z, free)


def worst_of(first: Array, *others: Array | None) -> Array:
    """The largest of the margins that there are."""
    return reduce(np.maximum, [margin for margin in others if margin is not None], first)


def leap(move: Callable[[Array], Array], z: Array, first: Array, steps: int) -> Array:
    """Where many short moves lead, from four of them. `first` is move(z).

    It is the classical Runge-Kutta method, with weights for a sum in place of an integral.
    """
    if steps < 5:
        for _ in range(steps - 1):
            first = move(z := z + first)
        return z + first
    middle, end, weights = _runge_kutta(steps)
    second = move(z + middle * first)
    third = move(z + middle * second)
    moves = (first, second, third, move(z + end * third))
    return sum((weight * each for weight, each in zip(weights, moves, strict=True)), z)


@cache
def _runge_kutta(steps: int) -> tuple[float, float, tuple[float, ...]]:
    """Nodes and weights that are right to third order, and to fourth for a linear system."""
    middle = (steps - 1) / 2
    last = comb(steps, 4) / middle**2  # the last weight times its node
    inner = (comb(steps, 2) - last) / middle  # the two middle weights together
    end = (sum(k * k for k in range(steps)) - inner * middle**2) / last
    third = (comb(steps, 3) - last * middle) / middle**2
    return middle, end, (steps - inner - last / end, inner - third, third, last / end)
