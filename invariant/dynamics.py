"""One step of a system in unit coordinates, through the user's map or through a model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from math import comb

import numpy as np

from invariant.arrays import Array, by_columns, clip
from invariant.data import Simulator
from invariant.problem import Problem

ROUNDING = 1e-9  # a state this far outside X has not left it
_MODEL_REACH = 1.05  # half-widths: orbits that graze X's edge still follow the model
FAR = 20.0  # half-widths: a step that lands further away has left X, and tells no more than that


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

    def violation(self, z: Array, a: Array) -> Array | None:
        """Positive where a limit other than X's is broken. None if there are no such limits."""
        return None

    def margin(self, z: Array, a: Array, reached: Array) -> Array:
        """At most 0 if the step from z under a is allowed, and ends in X."""
        margin, violation = self.problem.X.unit.margin(reached), self.violation(z, a)
        return margin if violation is None else np.maximum(margin, violation)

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
        return X.unit.difference(clip(by_columns(reached), -FAR - 1, FAR + 1), z)

    def call(self, *arguments: Array) -> Array:
        """The map, in the user's units."""
        if self.simulator is None:
            raise ValueError(
                "This result looks ahead through your map, and saved files hold no code. "
                "Use its inner and outer, or open it with load(path, step)."
            )
        return self.simulator(*arguments)


@dataclass(frozen=True, eq=False)
class Modelled(Dynamics):
    """A model of the move.

    Attributes:
        free: The axes of the action that the models take. The data tie the others to the state.
        limits: Models whose values must be at most 0.
        additive: Whether the disturbance adds to the next state, in the state's own units.
    """

    model: Model
    free: tuple[int, ...]
    limits: tuple[Model, ...] = ()
    additive: bool = False

    @property
    def cost(self) -> float:
        return sum(each.cost for each in (self.model, *self.limits))

    def move(self, z: Array, a: Array) -> Array:
        move, W = self.model(self.points(z, a)), self.problem.W
        if self.additive and W:
            return move + W.from_unit(a[:, -W.dim :]) / self.problem.X.scale
        return move

    def violation(self, z: Array, a: Array) -> Array | None:
        if not self.limits:
            return None
        points = self.points(z, a)
        return np.concatenate([limit(points).T for limit in self.limits]).max(axis=0)

    def points(self, z: Array, a: Array) -> Array:
        z = clip(self.problem.X.unit.wrap(z), -_MODEL_REACH, _MODEL_REACH)
        return self.problem.regressors(
            z, a if len(self.free) == a.shape[1] else a[:, list(self.free)]
        )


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
