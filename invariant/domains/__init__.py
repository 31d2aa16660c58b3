"""Regions of states, inputs or disturbances."""

from invariant.domains.ball import Ball
from invariant.domains.base import Domain, sample_jointly, state_domain
from invariant.domains.box import Box
from invariant.domains.finite import Finite, Inputs, input_domain
from invariant.domains.obstacles import Obstructed
from invariant.domains.polytope import Polytope
from invariant.domains.windowed import Windowed, room_of, seen_through

__all__ = [
    "Ball",
    "Box",
    "Domain",
    "Finite",
    "Inputs",
    "Obstructed",
    "Polytope",
    "Windowed",
    "input_domain",
    "room_of",
    "sample_jointly",
    "seen_through",
    "state_domain",
]
