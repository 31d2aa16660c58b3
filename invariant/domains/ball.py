"""A Euclidean ball."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from invariant.arrays import Array, as_vector, by_columns, clip, set_fields
from invariant.domains.base import Domain

_FILLS_ITS_BOX_UP_TO = 3  # dimensions; in ten, 99.75% of the box lies outside the ball
_NUDGE = 1e-80  # under the root, it keeps the derivatives finite at the centre


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Ball(Domain):
    """The points within `radius` of `center`."""

    center: Array
    radius: float

    def __init__(self, center: ArrayLike, radius: float) -> None:
        middle, size = as_vector(center, "center"), as_vector(radius, "radius")
        if size.size != 1 or size[0] <= 0:
            raise ValueError(f"radius must be one positive number, not {radius}.")
        set_fields(
            self,
            center=middle,
            radius=float(size[0]),
            lower=as_vector(middle - size, "lower"),
            upper=as_vector(middle + size, "upper"),
        )

    def __repr__(self) -> str:
        return f"Ball({self.center.tolist()}, {self.radius})"

    def margin(self, x: Array) -> Array:
        return self._reach(x) - self.radius

    def nearest(self, x: Array) -> Array:
        return np.where(self.margin(x)[:, None] > 0, self._on_sphere(x), x)

    def pushed_out(self, x: Array) -> Array:
        return self._on_sphere(np.where((x != self.center).any(axis=1)[:, None], x, self.upper))

    def least_margin(self, x: Array, moves: Array) -> Array:
        along = ((self.center - x) * moves).sum(axis=1) / (np.square(moves).sum(axis=1) + 1e-30)
        return self.margin(x + clip(along, 0.0, 1.0)[:, None] * moves)

    def volume(self) -> float:
        return math.pi ** (self.dim / 2) / math.gamma(self.dim / 2 + 1) * self.radius**self.dim

    @property
    def cube_dim(self) -> int:
        return self.dim + (self.dim > _FILLS_ITS_BOX_UP_TO)

    def spread(self, cube: Array) -> Array:
        if self.cube_dim == self.dim:
            return super().spread(cube)
        from scipy.special import ndtri  # slow to import, which every worker would pay for

        direction = ndtri(cube[:, 1:].clip(1e-300))
        length = cube[:, :1] ** (1 / self.dim) / np.linalg.norm(direction, axis=1, keepdims=True)
        return self.center + self.radius * length * direction

    def _in_unit_coordinates(self) -> Ball:
        return Ball(np.zeros(self.dim), 1)

    def _reach(self, x: Array) -> Array:
        return np.sqrt(np.square(by_columns(x) - self.center).sum(axis=1) + _NUDGE)

    def _on_sphere(self, x: Array) -> Array:
        return self.center + (x - self.center) * (self.radius / self._reach(x))[:, None]
