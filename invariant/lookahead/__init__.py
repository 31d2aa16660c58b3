"""Deciding whether a state stays in X by following its orbit."""

from invariant.lookahead.dynamics import ROUNDING, Dynamics, Modelled, Simulated
from invariant.lookahead.loop import Loop, close_loop
from invariant.lookahead.orbits import Lookahead
from invariant.lookahead.pilot import look_ahead, simulated_set

__all__ = [
    "ROUNDING",
    "Dynamics",
    "Lookahead",
    "Loop",
    "Modelled",
    "Simulated",
    "close_loop",
    "look_ahead",
    "simulated_set",
]
