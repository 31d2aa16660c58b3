"""Polynomials that are orthonormal on the bounding box."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations_with_replacement

import numpy as np
from numpy.polynomial import legendre

from invariant.arrays import Array, whole_number
from invariant.bases.base import Basis, Features, on_circles
from invariant.domains import Domain
from invariant.limits import MAX_FUNCTIONS, require_at_most
from invariant.storage import storable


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


@storable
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
        table = legendre.legvander(z.T, len(self.norms) - 1) * self.norms
        return reduce(np.multiply, self._factors(table)).T

    def slopes(self, z: Array, coefficients: Array) -> Array:
        table = legendre.legvander(z.T, len(self.norms) - 1)
        derivative = legendre.legder(np.diag(self.norms))
        plain = self._factors(table * self.norms)
        derived = self._factors(table[..., : len(derivative)] @ derivative)
        return np.column_stack(
            [
                coefficients @ reduce(np.multiply, [*plain[:axis], factor, *plain[axis + 1 :]])
                for axis, factor in enumerate(derived)
            ]
        )

    def _factors(self, table: Array) -> list[Array]:
        return [table[axis].T[degrees] for axis, degrees in enumerate(self.powers.T)]
