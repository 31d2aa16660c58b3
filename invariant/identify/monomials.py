"""Monomials by rising degree: one multiplication each, which suits long look-aheads."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from invariant.arrays import Array, by_columns
from invariant.bases.polynomial import exponents

_TABLE = 380_000  # values at a time: fewer waste time on calls, and more outgrow the cache
_LONG = 1500  # points, from which a call for each term costs less than gathering the factors


class _Products(ABC):
    """Monomials, each of which is an earlier one times a coordinate. The first is 1."""

    size: int

    @property
    def block(self) -> int:
        return min(max(_TABLE // self.size, 1000), 16_000)

    def values(self, points: Array) -> Array:
        columns = by_columns(points).T
        table = np.empty_like(columns, shape=(self.size, len(points)), order="C")
        table[0] = 1
        self._fill(table, columns)
        return table.T

    @abstractmethod
    def _fill(self, table: Array, columns: Array) -> None:
        """Write the other rows of the table, from the coordinates."""


@dataclass(frozen=True)
class Monomials(_Products):
    """All monomials up to a degree."""

    dim: int
    degree: int

    @classmethod
    def at_most(cls, dim: int, size: float, degree: int = 20) -> Monomials:
        """The highest degree with at most `size` terms, but 1 at least."""
        while degree > 1 and math.comb(dim + degree, dim) > size:
            degree -= 1
        return cls(dim, degree)

    @cached_property
    def size(self) -> int:  # type: ignore[override]
        return math.comb(self.dim + self.degree, self.dim)

    def _fill(self, table: Array, columns: Array) -> None:
        for terms, axis, products in self._recipe:
            np.multiply(table[terms], columns[axis], out=table[products])

    @cached_property
    def _recipe(self) -> list[tuple[slice, int, slice]]:
        recipe = []
        starts, end = [0] * self.dim, 1
        for _ in range(self.degree):
            at = end
            for axis in range(self.dim):
                count = end - starts[axis]
                recipe.append((slice(starts[axis], end), axis, slice(at, at + count)))
                starts[axis], at = at, at + count
            end = at
        return recipe

    @cached_property
    def powers(self) -> Array:
        return exponents(self.dim, self.degree)

    def derivative(self, axis: int) -> Array:
        """The matrix that takes a polynomial's coefficients to those of its derivative."""
        lowered = self.powers - np.eye(self.dim, dtype=int)[axis]
        return (self.powers[:, None] == lowered).all(axis=2) * self.powers[:, axis]


@dataclass(frozen=True, eq=False)
class SomeMonomials(_Products):
    """The monomials with these rows of powers, in their order."""

    powers: Array

    @property
    def size(self) -> int:  # type: ignore[override]
        return len(self.powers)

    @classmethod
    def with_factors(cls, wanted: Array) -> SomeMonomials:
        """These monomials, and the few others that they are products of, by rising degree."""
        dim = wanted.shape[1]
        known = {(0,) * dim, *map(tuple, np.eye(dim, dtype=int).tolist())}
        for power in sorted(map(tuple, wanted.tolist()), key=sum):
            while power not in known:
                known.add(power)
                power = min(_factors(power).values(), key=lambda factor: factor not in known)
        return cls(np.array(sorted(known, key=lambda power: (sum(power), [-p for p in power]))))

    def _fill(self, table: Array, columns: Array) -> None:
        for terms, axes, products in self._recipe:
            if table.shape[1] >= _LONG:
                for term, axis, row in zip(terms, axes, table[products], strict=True):
                    np.multiply(table[term], columns[axis], out=row)
                continue
            # In its default mode `take` would write through a buffer.
            own = table[: products.start].take(terms, 0, table[products], "clip")
            own *= columns.take(axes, 0)

    @cached_property
    def _recipe(self) -> list[tuple[Array, Array, slice]]:
        place = {tuple(power): k for k, power in enumerate(self.powers.tolist())}
        made = [
            next((place[f], axis) for axis, f in _factors(power).items() if f in place)
            for power in list(place)[1:]
        ]
        (terms, axes), degrees = np.array([(0, 0), *made]).T, self.powers.sum(axis=1)
        edges = np.searchsorted(degrees, np.arange(1, degrees[-1] + 2)).tolist()
        return [(terms[a:b], axes[a:b], slice(a, b)) for a, b in pairwise(edges)]


def _factors(power: tuple[int, ...]) -> dict[int, tuple[int, ...]]:
    """For each axis in a monomial, the monomial without it."""
    return {k: (*power[:k], p - 1, *power[k + 1 :]) for k, p in enumerate(power) if p}
