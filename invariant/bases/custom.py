"""A basis that the user writes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from invariant.arrays import Array, as_floats
from invariant.bases.base import Basis, Features
from invariant.domains import Domain
from invariant.limits import MAX_FUNCTIONS, require_at_most


@dataclass(frozen=True, repr=False)
class Custom(Basis):
    """Your own functions of the state, in your own units. Include a constant among them.

    Args:
        values: Takes states (K, n) and returns the F functions' values, shape (K, F).
        gradients: Takes states (K, n) and returns shape (K, F, n). Only `gradient` needs it.
    """

    values: Callable[[Array], ArrayLike]
    gradients: Callable[[Array], ArrayLike] | None = None

    def __repr__(self) -> str:
        return "your own basis"

    def bind(self, X: Domain, rng: np.random.Generator) -> Features:
        count = np.size(self.values(X.sample(X.dim + 1, rng))) // (X.dim + 1)
        require_at_most(count, MAX_FUNCTIONS, "basis functions", "Use fewer.")
        return CustomBasis(self, X, max(count, 1))


@dataclass(frozen=True)
class CustomBasis(Features):
    basis: Custom
    domain: Domain
    count: int

    @property
    def size(self) -> int:
        return self.count

    def values(self, z: Array) -> Array:
        return _checked(self.basis.values(self.domain.from_unit(z)), (len(z), self.count))

    def slopes(self, z: Array, coefficients: Array) -> Array:
        if self.basis.gradients is None:
            raise ValueError("Your basis has no gradients. Pass Custom(values, gradients).")
        slopes = self.basis.gradients(self.domain.from_unit(z))
        return coefficients @ _checked(slopes, (len(z), self.count, z.shape[1])) * self.domain.scale


def _checked(result: ArrayLike, shape: tuple[int, ...]) -> Array:
    array = as_floats(result, "What your basis returns")
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(
            f"Your basis must return finite values of shape {shape}, with a row for "
            f"each state; it returned shape {array.shape}."
        )
    return array
