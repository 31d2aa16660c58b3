"""The results: sets of states that can be queried, drawn and saved."""

from invariant.sets.base import StateSet, Volume
from invariant.sets.closed_form import ClosedForm
from invariant.sets.convex import InvariantEllipsoid, InvariantPolytope
from invariant.sets.formula import Formula
from invariant.sets.lookahead_form import LookaheadForm

__all__ = [
    "ClosedForm",
    "Formula",
    "InvariantEllipsoid",
    "InvariantPolytope",
    "LookaheadForm",
    "StateSet",
    "Volume",
]
