"""What every set with a formula can do, whichever method found it."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import Any, Self

from numpy.typing import ArrayLike

from invariant.arrays import Array, per_state
from invariant.export import CSet, Recurrence, casadi_function, python_source, trace, write_c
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
    def _unit_value(self, z: Array) -> Array:
        """v at rows z in unit coordinates."""

    @abstractmethod
    def _unit_gradient(self, z: Array) -> Array: ...

    def _recurrence(self, to_unit: Callable[[Array], Array]) -> Recurrence:
        """v of `to_unit` of the argument, as programs to export."""
        start = trace(lambda x: self._unit_value(to_unit(x)), self.domain.dim)
        unchanged = trace(lambda v: v, 1)
        return Recurrence(start, unchanged, 0, unchanged)

    def _parts(self) -> tuple[list[Recurrence], bool]:
        """Functions of z, and whether v is the largest of them or else the least."""
        return [self._recurrence(lambda z: z)], True

    def value(self, x: ArrayLike) -> Array:
        """v at one state (n,) or many (K, n). It says nothing about states outside X."""
        return per_state(
            lambda rows: self._unit_value(self.domain.to_unit(rows)), x, self.domain.dim, self.names
        )

    def gradient(self, x: ArrayLike) -> Array:
        """The gradient of v in your units, in the shape of x."""
        X = self.domain
        return per_state(
            lambda rows: self._unit_gradient(X.to_unit(rows)) / X.scale, x, X.dim, self.names
        )

    def to_casadi(self) -> Any:
        """v as a CasADi function of one state, with finite first and second derivatives.

        Impose X's own constraints beside v(x) ≤ 0.
        """
        return casadi_function(self._recurrence(self.domain.to_unit))

    def to_python(self, path: PathLike) -> None:
        """Write a module that needs only NumPy, with `value`, `gradient` and `contains`."""
        margin = trace(self.domain.margin, self.domain.dim)
        source = python_source(self._recurrence(self.domain.to_unit), margin, self.names)
        with atomic(path) as file:
            file.write(source.encode())

    def to_c(self, path: PathLike) -> None:
        """Write a C99 file and its header. safe.c has `safe_contains` and `safe_value`."""
        write_c(path, self._for_c())

    def _for_c(self) -> CSet:
        X = self.domain
        return CSet(trace(X.to_unit, X.dim), trace(X.margin, X.dim), *self._parts(), self.names)

    def _with(self, **changes: Any) -> Self:
        own: Any = self
        return replace(own, **changes)

    def _layers(self) -> dict[str, StateSet]:
        return {self.facts.get("method", "set"): self}

    def _holds(self, z: Array) -> Array:
        return self._unit_value(z) <= 0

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
