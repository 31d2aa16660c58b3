"""A box: a lower and an upper bound on each axis."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from invariant.arrays import Array, as_vector, by_columns, set_fields
from invariant.domains.base import Domain


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Box(Domain):
    """The points with lower ≤ x ≤ upper.

    Args:
        lower: One bound for each axis, or -inf for none.
        upper: One bound for each axis, or inf for none.
        periodic: Numbers of the axes, such as a heading, that wrap from upper back to lower.
    """

    lower: Array
    upper: Array
    periodic: tuple[int, ...]

    def __init__(self, lower: ArrayLike, upper: ArrayLike, periodic: Sequence[int] = ()) -> None:
        low, high = as_vector(lower, "lower", -np.inf), as_vector(upper, "upper", np.inf)
        if low.shape != high.shape:
            raise ValueError(
                f"lower has {len(low)} bounds and upper has {len(high)}. "
                "Give one of each for every axis."
            )
        if (crossed := np.flatnonzero(low > high)).size:
            axis = crossed[0]
            raise ValueError(
                f"The box is empty: on axis {axis}, lower ({low[axis]:g}) is above "
                f"upper ({high[axis]:g}). Swap them."
            )
        axes = np.atleast_1d(periodic)
        if axes.size and (axes.dtype.kind not in "iu" or axes.min() < 0 or axes.max() >= len(low)):
            raise ValueError(
                f"periodic must list axis numbers from 0 to {len(low) - 1}, not {periodic}."
            )
        if axes.size and np.isin((high - low)[axes], [0, np.inf]).any():
            raise ValueError(
                "A periodic axis has no width or no end. Put its bounds a period apart."
            )
        set_fields(self, lower=low, upper=high, periodic=tuple(sorted(set(axes.tolist()))))

    def __repr__(self) -> str:
        periodic = f", periodic={list(self.periodic)}" if self.periodic else ""
        return f"Box({self.lower.tolist()}, {self.upper.tolist()}{periodic})"

    def margin(self, x: Array) -> Array:
        x, (lower, upper) = by_columns(x), self._walls
        if len(self.periodic) == self.dim:
            return np.full_like(x[:, 0], -self.scale.max())
        if self.periodic:
            x = x[:, self._bounded]
        return np.maximum(lower - x, x - upper).max(axis=1)

    def keeps(self, spread: Array) -> Array:
        return np.ones(len(spread), bool)

    def _heights(self, x: Array) -> Array:
        faces = np.flatnonzero(np.isfinite([self.lower, self.upper]))
        return np.concatenate([(self.lower - x).T, (x - self.upper).T])[faces].T

    @cached_property
    def _bounded(self) -> Array:
        return np.delete(np.arange(self.dim), self.periodic)

    @cached_property
    def _walls(self) -> tuple[Array, Array]:
        return self.lower[self._bounded], self.upper[self._bounded]

    def nearest(self, x: Array) -> Array:
        return np.clip(self.wrap(x), self.lower, self.upper)

    def pushed_out(self, x: Array) -> Array:
        side, axis = np.divmod(np.c_[x - self.lower, self.upper - x].argmin(axis=1), self.dim)
        x = x.copy()
        x[np.arange(len(x)), axis] = np.where(side, self.upper[axis], self.lower[axis])
        return x

    def volume(self) -> float:
        return float(np.prod(self.upper - self.lower))

    def _in_unit_coordinates(self) -> Box:
        reach = 1.0 * (self.upper > self.lower)
        bounds = np.array([self.lower, self.upper]) - self.origin
        ends = np.where(np.isfinite(bounds).all(axis=0), [-reach, reach], bounds)
        return Box(ends[0], ends[1], self.periodic)
