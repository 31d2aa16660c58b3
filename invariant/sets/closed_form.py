"""A set whose formula is a sum of basis functions."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

import numpy as np

from invariant.arrays import Array, frozen, set_fields
from invariant.bases import CustomBasis, Features
from invariant.domains import Domain
from invariant.export import Recurrence
from invariant.sets.formula import Formula


@dataclass(frozen=True, eq=False, repr=False)
class ClosedForm(Formula):
    """The set {x in X : v(x) ≤ 0}, with v = Σ cⱼφⱼ − level.

    Attributes:
        coefficients: The cⱼ.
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

    def _unit_value(self, z: Array) -> Array:
        return self.features.combine(z, self.coefficients) - self.level

    def _unit_gradient(self, z: Array) -> Array:
        return self.features.gradient(z, self.coefficients)

    def _recurrence(self, to_unit: Callable[[Array], Array]) -> Recurrence:
        if isinstance(self.features, CustomBasis):
            raise ValueError(
                "Cannot export this set: its basis is your own code. Use ThinPlate or Polynomial, "
                "or combine your functions with the set's `coefficients` and `level` yourself."
            )
        return super()._recurrence(to_unit)

    def _size(self) -> dict[str, int]:
        return {"functions": self.features.size}
