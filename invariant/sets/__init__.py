"""The results: sets of states that can be queried, drawn and saved."""

from invariant.sets.base import StateSet, Volume
from invariant.sets.closed_form import ClosedForm
from invariant.sets.formula import Formula

__all__ = ["ClosedForm", "Formula", "StateSet", "Volume"]
