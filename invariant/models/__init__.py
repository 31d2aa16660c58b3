"""Models of a system, learned from transitions and chosen by cross-validation."""

from invariant.models.base import Fit, Model
from invariant.models.coverage import Coverage, find_coverage, needed
from invariant.models.exits import FAR, Exits, find_exits
from invariant.models.feedback import find_feedback
from invariant.models.noise import creeping
from invariant.models.selection import learn

__all__ = [
    "FAR",
    "Coverage",
    "Exits",
    "Fit",
    "Model",
    "creeping",
    "find_coverage",
    "find_exits",
    "find_feedback",
    "learn",
    "needed",
]
