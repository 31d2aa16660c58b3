"""A basis is a recipe; bound to a domain, it gives features of unit coordinates."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from invariant.arrays import Array, blocks, in_blocks
from invariant.cores import over_blocks
from invariant.domains import Domain

_SHARED_ROWS = 2**14  # that a thread takes at a time
_CACHED_ENTRIES = 40_000  # a block of features and its work space stay in the processor's cache


class Features(ABC):
    """Functions φ₁ … φ_size of rows z in unit coordinates."""

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def values(self, z: Array) -> Array:
        """Shape (K, size), for a few rows."""

    @abstractmethod
    def slopes(self, z: Array, coefficients: Array) -> Array:
        """The gradient of Σ cⱼφⱼ, shape (K, n), for a few rows."""

    @property
    def block(self) -> int:
        """How many rows count as a few."""
        return max(_CACHED_ENTRIES // self.size, 32)

    @property
    def cost(self) -> float:
        """The nanoseconds for a row, if threads may share the rows. Else 0."""
        return 0.0

    def __call__(self, z: Array) -> Array:
        result = np.empty((len(z), self.size), z.dtype)
        for rows in blocks(len(z), self.block):
            result[rows] = self.values(z[rows])
        return result

    def combine(self, z: Array, coefficients: Array) -> Array:
        """Σ cⱼφⱼ(z), without ever holding all the features."""

        def sums(part: slice) -> Array:
            return in_blocks(lambda rows: self.values(rows) @ coefficients, z[part], self.block)

        if len(z) <= _SHARED_ROWS:
            return sums(slice(None))
        return np.concatenate([*over_blocks(sums, len(z), _SHARED_ROWS, self.cost)])

    def gradient(self, z: Array, coefficients: Array) -> Array:
        return in_blocks(lambda rows: self.slopes(rows, coefficients), z, self.block)


class Basis(ABC):
    """A choice of functions that does not yet depend on a domain."""

    @abstractmethod
    def bind(self, X: Domain, rng: np.random.Generator) -> Features:
        """The functions on X, taking X's unit coordinates."""


def embed(z: Array, periodic: tuple[int, ...]) -> Array:
    """Put each periodic axis on a circle: its cosine in its place, and its sine at the end."""
    if not periodic:
        return z
    dim = z.shape[1]
    columns = np.empty_like(z, shape=(dim + len(periodic), len(z)), order="C")
    columns[:dim] = z.T
    for extra, axis in enumerate(periodic, dim):
        angle = np.pi * columns[axis]
        columns[axis], columns[extra] = np.cos(angle) / 2, np.sin(angle) / 2
    return columns.T


@dataclass(frozen=True, eq=False)
class OnCircles(Features):
    """Features of `embed(z)`, which are smooth across the seam of each periodic axis."""

    flat: Features
    periodic: tuple[int, ...]

    @property
    def size(self) -> int:
        return self.flat.size

    def values(self, z: Array) -> Array:
        return self.flat.values(embed(z, self.periodic))

    def slopes(self, z: Array, coefficients: Array) -> Array:
        points, dim, axes = embed(z, self.periodic), z.shape[1], self.periodic
        slopes = self.flat.slopes(points, coefficients)
        slopes[:, axes] = np.pi * (
            slopes[:, dim:] * points[:, axes] - slopes[:, axes] * points[:, dim:]
        )
        return slopes[:, :dim]


def on_circles(features: Features, periodic: tuple[int, ...]) -> Features:
    return OnCircles(features, periodic) if periodic else features
