"""A set whose formula follows a state through a model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

from invariant.arrays import Array, set_fields
from invariant.domains import Domain
from invariant.export import Recurrence
from invariant.rollout import Rollout
from invariant.sets.base import VOLUME_SAMPLES
from invariant.sets.formula import Formula


@dataclass(frozen=True, eq=False, repr=False)
class LookaheadForm(Formula):
    """The states whose orbits through a model keep clear of X's edge, up to a terminal set."""

    domain: Domain
    rollout: Rollout
    level: float = 0.0
    facts: Mapping[str, Any] = field(default_factory=dict)
    names: tuple[str, ...] = ()
    volume_samples: int = VOLUME_SAMPLES

    def __post_init__(self) -> None:
        set_fields(self, facts=MappingProxyType(dict(self.facts)))

    def _unit_value(self, z: Array) -> Array:
        return self.rollout(z) - self.level

    def _holds(self, z: Array) -> Array:
        return self.rollout(z, self.level, self.level) <= self.level

    def _unit_gradient(self, z: Array) -> Array:
        return self.rollout.gradient(z)

    def _recurrence(self, to_unit: Callable[[Array], Array]) -> Recurrence:
        return self.rollout.recurrence(to_unit, self.domain.dim, self.level)

    def _parts(self) -> tuple[list[Recurrence], bool]:
        rollout, dim = self.rollout, self.domain.dim
        numbers = range(len(rollout.loops))
        parts = [rollout.recurrence(lambda z: z, dim, self.level, only) for only in numbers]
        return parts, rollout.worst_case

    def _usual_samples(self) -> int:
        return self.volume_samples

    def _size(self) -> dict[str, int]:
        return {"steps": self.rollout.steps, "models": len(self.rollout.loops)}
