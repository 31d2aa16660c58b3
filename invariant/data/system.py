"""A map together with its domains."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from invariant.arrays import Array, set_fields
from invariant.data.discretize import Flow
from invariant.data.python_control import as_map
from invariant.data.simulator import Map
from invariant.domains import Domain, Inputs, input_domain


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


def flow_of(source: object) -> Flow | None:
    """The flow that a source follows, if `discretize` made it."""
    step = source.step if isinstance(source, System) else source
    return step if isinstance(step, Flow) else None


def step_on(source: Map, domains: Sequence[Domain]) -> Map:
    """The map to call on the domains of the states, and of any inputs and disturbances."""
    flow = flow_of(source)
    return flow.on(domains) if flow else source


def acting_on(
    source: object, inputs: Inputs | None, disturbances: Inputs | None
) -> tuple[Domain | None, Domain | None]:
    """The domains of the inputs and disturbances: those given, or else a System's own."""
    if isinstance(source, System):
        inputs = source.inputs if inputs is None else inputs
        disturbances = source.disturbances if disturbances is None else disturbances
    return input_domain(inputs), input_domain(disturbances, "disturbances")


def inputs_of(source: object, inputs: Inputs | None) -> Domain | None:
    """Likewise, for work that has no place for disturbances."""
    U, W = acting_on(source, inputs, None)
    if W is not None:
        raise ValueError("Only estimate takes disturbances. Use that.")
    return U
