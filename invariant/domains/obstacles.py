"""A domain with an obstacle cut out of it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from invariant.arrays import Array, set_fields
from invariant.domains.base import Domain


@dataclass(frozen=True, eq=False, repr=False)
class Obstructed(Domain):
    """`room` without the inside of `obstacle`; see `Domain.without`.

    The obstacle sees a point as shift + stretch · x[axes], so that it keeps its own shape when the
    room goes to unit coordinates.
    """

    room: Domain
    obstacle: Domain
    axes: tuple[int, ...]
    shift: Array | float = 0.0
    stretch: Array | float = 1.0

    def __post_init__(self) -> None:
        if not isinstance(self.obstacle, Domain):
            raise ValueError("An obstacle must be a Box, Ball or Polytope.")
        self.obstacle.pushed_out(self.obstacle.origin[None])  # other domains refuse here
        if not len(self.axes) == len({*self.axes} & {*range(self.room.dim)}) == self.obstacle.dim:
            raise ValueError(
                f"The obstacle has {self.obstacle.dim} axes. Pass axes=[...] with that many "
                f"different axis numbers from 0 to {self.room.dim - 1}."
            )
        set_fields(self, lower=self.room.lower, upper=self.room.upper, periodic=self.room.periodic)

    def __repr__(self) -> str:
        return f"{self.room!r}.without({self.obstacle!r}, axes={list(self.axes)})"

    @cached_property
    def periods(self) -> Array:
        """For each of the obstacle's axes, its period as the obstacle sees it, or 0."""
        wraps = np.isin(self.axes, self.periodic)
        return np.where(wraps, self.stretch * (self.upper - self.lower)[list(self.axes)], 0)

    def margin(self, x: Array) -> Array:
        return np.maximum(self.room.margin(x), self._depth(x))

    def crossing(self, x: Array, moves: Array) -> Array:
        least = self.obstacle.least_margin(self._seen(x), self.stretch * moves[:, self.axes])
        depth, others = -least / np.max(self.stretch), self.room.crossing(x, moves)
        return depth if others is None else np.maximum(depth, others)

    @property
    def unit_bounds(self) -> tuple[Any, Any]:
        return self.room.unit_bounds

    def nearest(self, x: Array) -> Array:
        """Exact, except where an obstacle overlaps a wall or another obstacle."""
        x = self.room.nearest(x)
        blocked = np.flatnonzero(self._depth(x) > 0)
        seen = self._seen(x[blocked])
        moved = x[blocked]
        moved[:, self.axes] += (self.obstacle.pushed_out(seen) - seen) / self.stretch
        moved = self.wrap(moved)
        if (stuck := self.room.margin(moved) > 0).any():
            from scipy.spatial import KDTree

            free = self.sample(20_000)
            moved[stuck] = free[KDTree(free).query(x[blocked[stuck]])[1]]
        x[blocked] = moved
        return x

    def volume(self) -> float:
        """Estimated from a million Sobol points."""
        return self.room.volume() * float(self.contains(self.room.sample(2**20, sobol=True)).mean())

    @property
    def cube_dim(self) -> int:
        return self.room.cube_dim

    def spread(self, cube: Array) -> Array:
        return self.room.spread(cube)

    def _in_unit_coordinates(self) -> Obstructed:
        axes = list(self.axes)
        return Obstructed(
            self.room.unit,
            self.obstacle,
            self.axes,
            self.shift + self.stretch * self.origin[axes],
            self.stretch * self.scale[axes],
        )

    def _seen(self, x: Array) -> Array:
        seen = self.shift + self.stretch * x[:, self.axes]
        for axis in np.flatnonzero(self.periods):  # an obstacle may lie across the seam
            period = self.periods[axis]
            seen[:, axis] -= period * np.floor(
                (seen[:, axis].real - self.obstacle.origin[axis]) / period + 0.5
            )
        return seen

    def _depth(self, x: Array) -> Array:
        return -self.obstacle.margin(self._seen(x)) / np.max(self.stretch)
