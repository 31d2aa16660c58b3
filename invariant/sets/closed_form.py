"""A set with a formula, whichever method found it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from invariant.arrays import Array, frozen, per_state, set_fields
from invariant.bases import Features
from invariant.domains import Domain
from invariant.sets.base import StateSet
from invariant.sets.export import casadi_function, python_source
from invariant.storage import PathLike, atomic, storable


@storable
@dataclass(frozen=True, eq=False, repr=False)
class ClosedForm(StateSet):
    """The set {x in X : v(x) ≤ 0}, with v = Σ cⱼφⱼ − level.

    Attributes:
        coefficients: The cⱼ.
        level: The constant taken from the sum.
        facts: How the set was found.
    """

    domain: Domain
    features: Features
    coefficients: Array
    level: float = 0.0
    facts: Mapping[str, Any] = field(default_factory=dict)
    names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        set_fields(
            self,
            coefficients=frozen(self.coefficients, "coefficients"),
            facts=MappingProxyType(dict(self.facts)),
        )
        size = self.features.size
        if self.coefficients.shape != (size,) or not np.isfinite(self.coefficients).all():
            raise ValueError(f"The set needs {size} finite coefficients, one for each function.")

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        """Lets a set travel to worker processes, which a read-only mapping cannot."""
        return ClosedForm, (
            self.domain,
            self.features,
            self.coefficients,
            self.level,
            dict(self.facts),
            self.names,
        )

    def value(self, x: ArrayLike) -> Any:
        """v at one state (n,) or many (K, n). It says nothing about states outside X."""
        return per_state(
            lambda rows: self.unit_value(self.domain.to_unit(rows)), x, self.domain.dim, self.names
        )

    def gradient(self, x: ArrayLike) -> Any:
        """The gradient of v in your units, in the shape of x."""

        def slopes(rows: Array) -> Array:
            z = self.domain.to_unit(rows)
            return self.features.gradient(z, self.coefficients) / self.domain.scale

        return per_state(slopes, x, self.domain.dim, self.names)

    def to_casadi(self) -> Any:
        """v as a CasADi function of one state, with finite first and second derivatives.

        It knows nothing of X: impose X's own constraints beside v(x) ≤ 0.
        """
        return casadi_function(self)

    def to_python(self, path: PathLike) -> None:
        """Write a module that needs only NumPy, with `value`, `gradient` and `contains`."""
        with atomic(path) as file:
            file.write(python_source(self).encode())

    def layers(self) -> dict[str, StateSet]:
        return {self.facts.get("method", "set"): self}

    def unit_value(self, z: Array) -> Array:
        return self.features.combine(z, self.coefficients) - self.level

    def holds(self, z: Array) -> Array:
        return self.unit_value(z) <= 0

    def summary(self) -> dict[str, Any]:
        volume = self.volume()
        return {
            **self.facts,
            "functions": self.features.size,
            "volume": volume,
            "volume_error": volume.error,
        }
