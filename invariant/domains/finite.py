"""A finite list of inputs or disturbances, such as the modes of a switched system."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from invariant.arrays import Array, frozen, set_fields
from invariant.domains.base import Domain

Inputs = Domain | ArrayLike


@dataclass(frozen=True, eq=False)
class Finite(Domain):
    """The rows of `points`, and nothing between them."""

    points: Array

    def __post_init__(self) -> None:
        set_fields(self, lower=self.points.min(axis=0), upper=self.points.max(axis=0))

    def margin(self, x: Array) -> Array:
        return np.linalg.norm(x - self.nearest(x), axis=1)

    def nearest(self, x: Array) -> Array:
        return self.points[np.linalg.norm(x[:, None] - self.points, axis=2).argmin(axis=1)]

    def volume(self) -> float:
        return 0.0

    @property
    def cube_dim(self) -> int:
        return 1

    def spread(self, cube: Array) -> Array:
        return self.points[(cube[:, 0] * len(self.points)).astype(int)]

    def _in_unit_coordinates(self) -> Finite:
        return Finite(self.to_unit(self.points))


def input_domain(inputs: Inputs | None, name: str = "inputs") -> Domain | None:
    """A domain as it is, or a list of values as a `Finite` one."""
    if isinstance(inputs, Domain) and not inputs.is_bounded:
        raise ValueError(f"{name} need finite bounds. Give the most that they can be.")
    if inputs is None or isinstance(inputs, Domain):
        return inputs
    points = frozen(inputs, name)
    if points.ndim not in (1, 2) or not points.size or not np.isfinite(points).all():
        raise ValueError(
            f"{name} must be a domain, such as Box([-1], [1]), or a list of the "
            "finite values allowed."
        )
    return Finite(points.reshape(len(points), -1))
