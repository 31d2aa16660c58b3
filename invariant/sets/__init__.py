"""The results: sets of states that can be queried, drawn and saved."""

from invariant.sets.base import StateSet, Volume
from invariant.sets.closed_form import ClosedForm

__all__ = ["ClosedForm", "StateSet", "Volume"]
