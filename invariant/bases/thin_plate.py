"""Thin-plate splines r²·log r round centres, with the affine functions."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from invariant.arrays import Array, as_rows, by_columns, frozen, set_fields, whole_number
from invariant.bases.base import Basis, Features, embed, on_circles
from invariant.domains import Domain
from invariant.limits import MAX_FUNCTIONS, require_at_most


@dataclass(frozen=True, eq=False)
class ThinPlate(Basis):
    """The constant, the coordinates, and r²·log r round each of some centres.

    Args:
        count: The number of functions in all. The centres are spread evenly over X.
        centers: Your own centres instead, as rows in your own units.
    """

    count: int | None = None
    centers: ArrayLike | None = None

    def __post_init__(self) -> None:
        if (self.count is None) == (self.centers is None):
            raise ValueError("Give either a count, as ThinPlate(400), or ThinPlate(centers=rows).")
        if self.centers is None:
            count = whole_number(self.count, "The number of functions")
        else:
            centers = np.atleast_1d(frozen(self.centers, "centers"))
            if not centers.size or not np.isfinite(centers).all():
                raise ValueError("centers must be finite, and there must be at least one.")
            set_fields(self, centers=centers)
            count = len(centers)
        require_at_most(count, MAX_FUNCTIONS, "basis functions", "Use fewer.")

    def __repr__(self) -> str:
        return f"ThinPlate({self.count or 'your centres'})"

    def bind(self, X: Domain, rng: np.random.Generator) -> Features:
        if self.centers is not None:
            centers = embed(X.to_unit(as_rows(self.centers, X.dim, "centers")[0]), X.periodic)
        else:
            affine = 1 + X.dim + len(X.periodic)
            count = whole_number(self.count, "The number of functions on X", affine + 1) - affine
            centers = farthest_points(embed(X.unit.sample(4 * count, rng), X.periodic), count)
        return on_circles(Splines(centers), X.periodic)


def farthest_points(points: Array, count: int) -> Array:
    """Up to `count` different rows, each as far as can be from those before it."""
    columns = np.ascontiguousarray(points.T)
    gap = np.full(len(points), np.inf)
    chosen: list[int] = []
    while len(chosen) < min(count, len(points)) and gap[best := int(gap.argmax())] > 1e-12:
        chosen.append(best)
        np.minimum(gap, np.square(columns - columns[:, best, None]).sum(axis=0), out=gap)
    return points[chosen]


@dataclass(frozen=True, eq=False)
class Splines(Features):
    """1, the coordinates, and s·log s for the squared distance s to each centre."""

    centers: Array

    @property
    def size(self) -> int:
        return len(self.centers) + self.centers.shape[1] + 1

    @property
    def cost(self) -> float:
        return 5.0 * self.size

    def values(self, z: Array) -> Array:
        squares = self._squares(z)
        result = np.log(squares)
        result *= squares
        result[:, 0] = 1
        result[:, 1 : z.shape[1] + 1] = z
        return result

    def slopes(self, z: Array, coefficients: Array) -> Array:
        affine = z.shape[1] + 1
        pull = 2 * (np.log(self._squares(z)[:, affine:]) + 1) * coefficients[affine:]
        return coefficients[1:affine] + z * pull.sum(axis=1)[:, None] - pull @ self.centers

    @cached_property
    def _lifted(self) -> Array:
        """One product with this gives every |z − centre|², after room for the affine part."""
        dim = self.centers.shape[1]
        centers = np.vstack([np.zeros((dim + 1, dim)), self.centers])
        return np.vstack([-2 * centers.T, np.square(centers).sum(axis=1), np.ones(len(centers))])

    def _squares(self, z: Array) -> Array:
        lifted = np.full_like(z, 1, shape=(len(z), z.shape[1] + 2))
        lifted[:, :-2] = z
        # The nudge outweighs rounding, which could otherwise make a square negative.
        size = np.square(by_columns(z)).sum(axis=1)
        lifted[:, -1] = size + (size + 1) * (32 * np.finfo(z.dtype).eps)
        return lifted @ self._lifted.astype(z.real.dtype, copy=False)
