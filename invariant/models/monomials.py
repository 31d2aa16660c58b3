"""Monomials by rising degree: one multiplication each, which suits long look-aheads."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from invariant.arrays import Array
from invariant.storage import storable


@storable
@dataclass(frozen=True)
class Monomials:
    dim: int
    degree: int

    @classmethod
    def at_most(cls, dim: int, size: float, degree: int = 20) -> Monomials:
        """The highest degree with at most `size` terms, but 1 at least."""
        while degree > 1 and math.comb(dim + degree, dim) > size:
            degree -= 1
        return cls(dim, degree)

    @cached_property
    def size(self) -> int:
        return math.comb(self.dim + self.degree, self.dim)

    @property
    def block(self) -> int:
        return int(np.clip(120_000 // self.size, 1024, 16_384))

    @cached_property
    def _recipe(self) -> list[tuple[slice, int, slice]]:
        """Triples (terms, axis, products): the products are those terms times that coordinate."""
        recipe, starts, end = [], [0] * self.dim, 1
        for _ in range(self.degree):
            at = end
            for axis in range(self.dim):
                count = end - starts[axis]
                recipe.append((slice(starts[axis], end), axis, slice(at, at + count)))
                starts[axis], at = at, at + count
            end = at
        return recipe

    def values(self, points: Array) -> Array:
        columns = np.ascontiguousarray(points.T)
        table = np.empty((self.size, len(points)))
        table[0] = 1
        for terms, axis, products in self._recipe:
            np.multiply(table[terms], columns[axis], out=table[products])
        return table.T
