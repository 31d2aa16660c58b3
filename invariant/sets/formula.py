"""What every set with a formula can do, whichever method found it."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, Self

from numpy.typing import ArrayLike

from invariant.arrays import Array, per_state
from invariant.export import Recurrence, casadi_function, python_source, trace
from invariant.sets.base import StateSet
from invariant.storage import PathLike
from invariant.writing import atomic


class Formula(StateSet):
    """The set {x in X : v(x) ≤ 0}.

    Attributes:
        level: A constant that is taken from v. Raising it enlarges the set.
        facts: How the set was found.
    """

    level: float
    facts: Mapping[str, Any]

    @abstractmethod
    def unit_value(self, z: Array) -> Array:
        """v at rows z in unit coordinates."""

    @abstractmethod
    def _unit_gradient(self, z: Array) -> Array: ...

    @abstractmethod
    def _recurrence(self) -> Recurrence:
        """v of a state in the user's units, as programs to export."""

    def value(self, x: ArrayLike) -> Any:
        """v at one state (n,) or many (K, n). It says nothing about states outside X."""
        return per_state(
            lambda rows: self.unit_value(self.domain.to_unit(rows)), x, self.domain.dim, self.names
        )

    def gradient(self, x: ArrayLike) -> Any:
        """The gradient of v in your units, in the shape of x."""
        X = self.domain
        return per_state(
            lambda rows: self._unit_gradient(X.to_unit(rows)) / X.scale, x, X.dim, self.names
        )

    def to_casadi(self) -> Any:
        """v as a CasADi function of one state, with finite first and second derivatives.

        Impose X's own constraints beside v(x) ≤ 0.
        """
        return casadi_function(self._recurrence())

    def to_python(self, path: PathLike) -> None:
        """Write a module that needs only NumPy, with `value`, `gradient` and `contains`."""
        margin = trace(self.domain.margin, self.domain.dim)
        source = python_source(self._recurrence(), margin, self.names)
        with atomic(path) as file:
            file.write(source.encode())

    def _with(self, **changes: Any) -> Self:
        own: Any = self
        return replace(own, **changes)

    def layers(self) -> dict[str, StateSet]:
        return {self.facts.get("method", "set"): self}

    def holds(self, z: Array) -> Array:
        return self.unit_value(z) <= 0

    def summary(self) -> dict[str, Any]:
        volume = self.volume()
        return {**self.facts, **self._size(), "volume": volume, "volume_error": volume.error}

    def _size(self) -> dict[str, int]:
        """What the summary says of the formula's length."""
        return {}

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        """Lets a set travel to worker processes, which a read-only mapping cannot."""
        own: Any = self
        values = {**vars(self), "facts": dict(self.facts)}
        return type(self), tuple(values[field.name] for field in fields(own))
