"""Where transitions come from: maps, vector fields and recordings."""

from invariant.data.discretize import Flow, discretize
from invariant.data.sampling import sample
from invariant.data.simulator import Map, MapError, Simulator
from invariant.data.system import System, acting_on, flow_of, inputs_of, step_on
from invariant.data.transitions import Transitions

__all__ = [
    "Flow",
    "Map",
    "MapError",
    "Simulator",
    "System",
    "Transitions",
    "acting_on",
    "discretize",
    "flow_of",
    "inputs_of",
    "sample",
    "step_on",
]
