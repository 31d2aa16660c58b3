"""Polytopes and ellipsoids that are invariant under a linear feedback."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from invariant.arrays import Array, frozen, in_blocks, per_state, set_fields, times
from invariant.domains import Ball, Domain
from invariant.export import json_text, matlab_file
from invariant.sets.base import Volume
from invariant.sets.formula import Formula
from invariant.storage import PathLike
from invariant.writing import atomic


@dataclass(frozen=True, eq=False, repr=False)
class ConvexSet(Formula):
    """A set round a rest point. Where there are inputs, u = input − gain · (x − center) keeps it.

    Attributes:
        center: The rest point.
        input: The input that holds the system there, or None.
        gain: Shape (m, n), or None.
        inputs: The inputs allowed, which the feedback keeps to within the set.
        disturbances: The disturbances allowed for.
    """

    domain: Domain
    center: Array
    input: Array | None
    gain: Array | None
    inputs: Domain | None
    disturbances: Domain | None
    facts: Mapping[str, Any]
    names: tuple[str, ...]

    level = 0.0

    def __post_init__(self) -> None:
        arrays = {name: frozen(values, name) for name, values in self._arrays().items()}
        set_fields(self, **arrays, facts=MappingProxyType(dict(self.facts)))

    def policy(self, x: ArrayLike) -> Array:
        """The feedback's input at one state (n,), or at many (K, n). It saturates outside."""
        X, U, gain = self.domain, self.inputs, self.gain
        if U is None or gain is None:
            raise ValueError("This system has no inputs to choose. Pass inputs= to estimate.")

        def inputs(rows: Array) -> Array:
            return U.nearest(self.input - X.difference(rows, self.center) @ gain.T)

        return per_state(inputs, x, X.dim, self.names)

    def to_json(self, path: PathLike) -> None:
        """Write the matrices as lists of rows, under their names here, and the states' names."""
        with atomic(path) as file:
            file.write(json_text(self._arrays(), self.names).encode())

    def to_matlab(self, path: PathLike) -> None:
        """Write the same as a .mat file, with vectors as columns."""
        with atomic(path) as file:
            file.write(matlab_file(self._arrays(), self.names))

    def _with(self, **changes: Any) -> Self:
        if "level" in changes:
            raise ValueError(
                "A polytope or an ellipsoid has no level to move, as it would no longer be "
                "invariant. Calibrate inner or outer instead."
            )
        return super()._with(**changes)

    @abstractmethod
    def _shape(self) -> dict[str, Array]: ...

    def _arrays(self) -> dict[str, Array]:
        arrays = {**self._shape(), "center": self.center, "input": self.input, "gain": self.gain}
        return {name: values for name, values in arrays.items() if values is not None}

    def _offsets(self, z: Array) -> Array:
        """x − center, the short way round on a periodic axis."""
        X = self.domain
        return X.unit.wrap(z - (self.center - X.origin) / X.scale) * X.scale


@dataclass(frozen=True, eq=False, repr=False)
class InvariantPolytope(ConvexSet):
    """The states with A x ≤ b. Its value is the largest entry of A x − b, in half-widths of X."""

    A: Array
    b: Array

    def _unit_value(self, z: Array) -> Array:
        return in_blocks(lambda rows: self._heights(rows).max(axis=1), z, 1 + 2**20 // len(self.b))

    def _unit_gradient(self, z: Array) -> Array:
        return self.A[self._heights(z).argmax(axis=1)] * self.domain.scale

    def _heights(self, z: Array) -> Array:
        return times(self._offsets(z), self.A.T) - (self.b - self.A @ self.center)

    def _shape(self) -> dict[str, Array]:
        return {"A": self.A, "b": self.b}

    def _size(self) -> dict[str, int]:
        return {"faces": len(self.b)}


@dataclass(frozen=True, eq=False, repr=False)
class InvariantEllipsoid(ConvexSet):
    """The states with (x − center)ᵀ P (x − center) ≤ 1. Its value is the left side less 1."""

    P: Array

    def _unit_value(self, z: Array) -> Array:
        offsets = self._offsets(z)
        return (times(offsets, self.P) * offsets).sum(axis=1) - 1

    def _unit_gradient(self, z: Array) -> Array:
        return 2 * self._offsets(z) @ self.P * self.domain.scale

    def _shape(self) -> dict[str, Array]:
        return {"P": self.P}

    @cached_property
    def _usual_volume(self) -> Volume:
        """Exact, where samples of X would miss a small ellipsoid of many states."""
        X = self.domain
        own = Ball(np.zeros(X.dim), 1).volume() * np.exp(-np.linalg.slogdet(self.P)[1] / 2)
        volume = Volume(own)
        volume.share, volume.error = float(own / X.volume()), 0.0
        return volume
