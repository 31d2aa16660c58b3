"""A map together with its domains."""

from __future__ import annotations

from dataclasses import dataclass

from invariant.arrays import Array, set_fields
from invariant.data.python_control import as_map
from invariant.data.simulator import Map
from invariant.domains import Domain, Inputs


@dataclass(frozen=True)
class System:
    """A map with the domains that it runs on, so that the command needs no bounds.

    A system can be called, so it also serves wherever a map does.
    """

    step: Map
    domain: Domain
    inputs: Inputs | None = None
    disturbances: Inputs | None = None
    description: str = ""

    def __post_init__(self) -> None:
        set_fields(self, step=as_map(self.step))

    def __call__(self, x: Array, *others: Array) -> object:
        return self.step(x, *others)
