"""From a vector field to a map."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from invariant.arrays import Array, as_floats, finite_rows, whole_number
from invariant.data.caller import Caller
from invariant.data.calls import Map, take
from invariant.data.python_control import as_field, as_map, is_system


def discretize(field: Map | Any, dt: float, substeps: int = 1) -> Map:
    """The map that follows x' = field(x, …) for a time dt, by the classical Runge-Kutta method.

    Args:
        field: Takes one state or many, and any inputs and disturbances, which are held over dt.
            It may be a continuous python-control system; a linear one is solved exactly.
        dt: The time step.
        substeps: Runge-Kutta steps within dt. Raise it for a stiff or fast field.
    """
    if not 0 < dt < np.inf:
        raise ValueError(f"dt must be a positive time step, not {dt}.")
    substeps = whole_number(substeps, "substeps")
    slope = as_field(field)
    if is_system(field, "StateSpace"):
        return as_map(field.sample(dt, method="zoh"))  # type: ignore[union-attr]
    return _RungeKutta(Caller(slope), dt / substeps, substeps)


@dataclass(frozen=True)
class _RungeKutta:
    field: Caller
    h: float
    substeps: int

    def __call__(self, x: ArrayLike, *others: ArrayLike) -> Array:
        start = as_floats(x, "x")
        y, h = np.atleast_2d(start), self.h
        held = [as_floats(other, "The input").reshape(len(y), -1) for other in others]
        with np.errstate(over="ignore", invalid="ignore"):
            for _ in range(self.substeps):
                a = self._slope(y, held)
                b = self._slope(y + h / 2 * a, held)
                c = self._slope(y + h / 2 * b, held)
                y = y + h / 6 * (a + 2 * (b + c) + self._slope(y + h * c, held))
        if not np.isfinite(y).all():
            y[~finite_rows(y)] = np.inf
        return y.reshape(start.shape)

    def _slope(self, y: Array, held: list[Array]) -> Array:
        if np.isfinite(y).all():
            return self.field((y, *held))
        finite, slope = finite_rows(y), np.full(y.shape, np.inf)
        slope[finite] = self.field(take((y, *held), finite))
        return slope
