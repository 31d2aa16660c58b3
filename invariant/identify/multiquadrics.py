"""Hardy's multiquadrics: radial functions that are quicker to compute than thin-plate splines."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from invariant.arrays import Array, by_columns

_TABLE = 200_000  # values at a time, which then stay in the cache


@dataclass(frozen=True, eq=False)
class Multiquadrics:
    """1, the coordinates, and √(width² + the squared distance) to each centre."""

    centers: Array
    width: float

    @property
    def size(self) -> int:
        return 1 + self.centers.shape[1] + len(self.centers)

    @property
    def block(self) -> int:
        return max(_TABLE // self.size, 200)

    def values(self, points: Array) -> Array:
        columns, affine = by_columns(points).T, 1 + points.shape[1]
        table = np.empty_like(columns, shape=(self.size, len(points)), order="C")
        table[0], table[1:affine] = 1, columns
        lifted = np.concatenate([table[:affine], np.square(columns).sum(axis=0)[None]])
        squares = np.matmul(self._lifted.astype(points.real.dtype), lifted, out=table[affine:])
        np.sqrt(squares, out=table[affine:])
        return table.T

    @cached_property
    def _lifted(self) -> Array:
        """One product with this gives all that is under the roots."""
        sizes = np.square(self.centers).sum(axis=1) + self.width**2
        return np.c_[sizes, -2 * self.centers, np.ones(len(sizes))]
