"""Polynomials that are orthonormal on the bounding box."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations_with_replacement

import numpy as np
from numpy.polynomial import legendre

from invariant.arrays import Array, by_columns, whole_number
from invariant.bases.base import Basis, Features, on_circles
from invariant.domains import Domain
from invariant.limits import MAX_FUNCTIONS, require_at_most


@dataclass(frozen=True)
class Polynomial(Basis):
    """All polynomials up to a total degree, as products of Legendre polynomials."""

    degree: int

    def __post_init__(self) -> None:
        whole_number(self.degree, "degree")

    def bind(self, X: Domain, rng: np.random.Generator) -> Features:
        dim = X.dim + len(X.periodic)
        require_at_most(
            math.comb(dim + self.degree, dim), MAX_FUNCTIONS, "basis functions", "Lower the degree."
        )
        powers = exponents(dim, self.degree)
        # sin² = 1 − cos², so higher powers of the sines would repeat other functions.
        return on_circles(Legendre(powers[(powers[:, X.dim :] <= 1).all(axis=1)]), X.periodic)


def exponents(dim: int, degree: int) -> Array:
    """One row for each monomial, by rising total degree."""
    return np.array(
        [
            np.bincount(np.array(axes, int), minlength=dim)
            for total in range(degree + 1)
            for axes in combinations_with_replacement(range(dim), total)
        ]
    )


@dataclass(frozen=True, eq=False)
class Legendre(Features):
    """Products of normalised Legendre polynomials, with one row of degrees for each product."""

    powers: Array

    @property
    def size(self) -> int:
        return len(self.powers)

    @property
    def block(self) -> int:
        return 4 * super().block  # the recurrence makes many small calls for each block

    @cached_property
    def norms(self) -> Array:
        return np.sqrt(2 * np.arange(self.powers.max() + 1) + 1)

    def values(self, z: Array) -> Array:
        return reduce(np.multiply, self._factors(self._table(z) * self.norms[:, None, None])).T

    def slopes(self, z: Array, coefficients: Array) -> Array:
        table = self._table(z)
        derivative = legendre.legder(np.diag(self.norms))
        plain = self._factors(table * self.norms[:, None, None])
        derived = self._factors(np.tensordot(derivative, table[: len(derivative)], (0, 0)))
        return np.column_stack(
            [
                coefficients @ reduce(np.multiply, [*plain[:axis], factor, *plain[axis + 1 :]])
                for axis, factor in enumerate(derived)
            ]
        )

    def _table(self, z: Array) -> Array:
        """Shape (degrees, axes, K), by Bonnet's recursion."""
        t = by_columns(z).T
        table = [np.full_like(t, 1), t]
        for k in range(1, len(self.norms) - 1):
            table.append(((2 * k + 1) * t * table[k] - k * table[k - 1]) / (k + 1))
        return np.stack(table[: len(self.norms)])

    def _factors(self, table: Array) -> list[Array]:
        return [table[degrees, axis] for axis, degrees in enumerate(self.powers.T)]
