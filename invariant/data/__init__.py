"""Where transitions come from: maps, vector fields and recordings."""

from invariant.data.discretize import discretize
from invariant.data.sampling import sample
from invariant.data.simulator import Map, MapError, Simulator
from invariant.data.system import System, acting_on, inputs_of
from invariant.data.transitions import Transitions

__all__ = [
    "Map",
    "MapError",
    "Simulator",
    "System",
    "Transitions",
    "acting_on",
    "discretize",
    "inputs_of",
    "sample",
]
