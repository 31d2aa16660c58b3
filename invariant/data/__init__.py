"""Where transitions come from: maps, vector fields and recordings."""

from invariant.data.discretize import discretize
from invariant.data.sampling import sample
from invariant.data.simulator import Map, MapError, Simulator
from invariant.data.system import System
from invariant.data.transitions import Transitions

__all__ = ["Map", "MapError", "Simulator", "System", "Transitions", "discretize", "sample"]
