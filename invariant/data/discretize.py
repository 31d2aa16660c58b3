"""From a vector field to a map."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from invariant.arrays import Array, as_floats, finite_rows, row_max, whole_number
from invariant.data.caller import Caller
from invariant.data.calls import Map, take
from invariant.data.python_control import as_field, as_map, is_system
from invariant.domains import Domain, sample_jointly

# A substep times the fastest rate. The error of the Runge-Kutta method is then 1e-4 of the move.
_RESOLVED = 0.33
_USUAL_ERROR = 1e-4  # of a typical move, at nine states in ten
_WORST_ERROR = 0.01  # half-widths, at any state
_AT_A_SWITCH = 16  # substeps. Where the field jumps the error is of first order: more gain little
_MOST_SUBSTEPS = 2**13
_PROBES = 200


def discretize(field: Map | Any, dt: float, substeps: int | None = None) -> Flow:
    """The map that follows x' = field(x, …) for a time dt, by the classical Runge-Kutta method.

    `estimate` and `validate` also check the constraints between the time steps of such a map.

    Args:
        field: Takes one state or many, and any inputs and disturbances, which are held over dt.
            It may be a continuous python-control system; a linear one is solved exactly.
        dt: The time step.
        substeps: Runge-Kutta steps within dt. By default they are chosen from the error.
    """
    if not 0 < dt < np.inf:
        raise ValueError(f"dt must be a positive time step, not {dt}.")
    substeps = None if substeps is None else whole_number(substeps, "substeps")
    slope = as_field(field)
    if is_system(field, "StateSpace"):
        return _Exact(field, dt)
    return _RungeKutta(Caller(slope), dt, substeps)


class Flow(ABC):
    """A map that follows a vector field."""

    @abstractmethod
    def __call__(self, x: ArrayLike, *others: ArrayLike) -> Array: ...

    @abstractmethod
    def part(self, parts: int) -> Flow:
        """The flow over one of so many equal parts of the time step."""

    def on(self, domains: Sequence[Domain]) -> Flow:
        """The flow with one number of substeps for all states and inputs here, so it is smooth."""
        return self


@dataclass(frozen=True)
class _Exact(Flow):
    system: Any
    dt: float

    @cached_property
    def _step(self) -> Map:
        return as_map(self.system.sample(self.dt, method="zoh"))

    def __call__(self, x: ArrayLike, *others: ArrayLike) -> Array:
        return self._step(x, *others)

    def part(self, parts: int) -> Flow:
        return replace(self, dt=self.dt / parts)


@dataclass(frozen=True)
class _RungeKutta(Flow):
    field: Caller
    dt: float
    substeps: int | None

    def __call__(self, x: ArrayLike, *others: ArrayLike) -> Array:
        start = as_floats(x, "x")
        y = np.atleast_2d(start)
        held = [as_floats(other, "The input").reshape(len(y), -1) for other in others]
        with np.errstate(over="ignore", invalid="ignore"):
            y = self._steps(y, held, self.substeps)[0] if self.substeps else self._adapted(y, held)
        if not np.isfinite(y).all():
            y[~finite_rows(y)] = np.inf
        return y.reshape(start.shape)

    def part(self, parts: int) -> Flow:
        return replace(
            self, dt=self.dt / parts, substeps=self.substeps and -(-self.substeps // parts)
        )

    def on(self, domains: Sequence[Domain]) -> Flow:
        if self.substeps:
            return self
        X, probes = domains[0], sample_jointly(domains, _PROBES, 0)
        near = finite_rows(best := self(*probes))
        near[near] = row_max(np.abs(best - X.origin)[near] / X.scale) < 3
        if not near.any():
            return self
        x, *held = take(probes, near)
        move, count, before = np.median(row_max(np.abs(best[near] - x) / X.scale)), 1, np.inf
        fine = replace(self, substeps=1)(x, *held)
        while count < _MOST_SUBSTEPS:
            coarse, fine = fine, replace(self, substeps=2 * count)(x, *held)
            with np.errstate(over="ignore", invalid="ignore"):
                errors = np.nan_to_num(row_max(np.abs(coarse - fine) / X.scale), nan=1e9).clip(0, 1)
            usual = np.quantile(errors, 0.9)
            stalled = count >= _AT_A_SWITCH and usual > before / 4
            if errors.max() < _WORST_ERROR and (usual <= _USUAL_ERROR * move or stalled):
                break
            count, before = 2 * count, usual
        return replace(self, substeps=count)

    def _adapted(self, y: Array, held: list[Array]) -> Array:
        """Each row takes the substeps that it needs, whatever the other rows are."""
        result, rate = self._steps(y, held, 1, gauged=True)
        if (rate <= _RESOLVED).all():
            return result
        rows, count = np.flatnonzero(~(rate <= _RESOLVED) & finite_rows(y)), 1
        while len(rows) and count < _MOST_SUBSTEPS:
            before, count = result[rows], 2 * count
            result[rows], rate = self._steps(y[rows], take(held, rows), count, gauged=True)
            change, move = (row_max(np.abs(result[rows] - each)) for each in (before, y[rows]))
            # Where the field jumps the gauge stays high, but the results agree.
            steady = (count >= _AT_A_SWITCH) & (
                change <= 0.1 * move + 1e-3 * row_max(np.abs(before))
            )
            rows = rows[~((rate <= _RESOLVED) | (steady & (rate < 3) & np.isfinite(move)))]
        return result

    def _steps(
        self, y: Array, held: list[Array], count: int, gauged: bool = False
    ) -> tuple[Array, Array]:
        """The states after `count` substeps, and about a substep times the fastest rate met."""
        h, bend, speed = self.dt / count, np.zeros(len(y)), np.full(1, 1e-300)
        for _ in range(count):
            a = self._slope(y, held)
            b = self._slope(y + h / 2 * a, held)
            c = self._slope(y + h / 2 * b, held)
            y = y + h / 6 * (a + 2 * (b + c) + self._slope(y + h * c, held))
            if gauged:  # for a linear field, c − b = (h·A/2)²·a
                speed = np.maximum(speed, row_max(np.abs(a)))
                bend = np.maximum(bend, row_max(np.abs(c - b)) / speed)
        return y, 2 * np.sqrt(bend)

    def _slope(self, y: Array, held: list[Array]) -> Array:
        if np.isfinite(y).all():
            return self.field((y, *held))
        finite, slope = finite_rows(y), np.full(y.shape, np.inf)
        slope[finite] = self.field(take((y, *held), finite))
        return slope
