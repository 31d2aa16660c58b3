"""The default method: a best guess by looking ahead, between two formulas."""

from invariant.methods.estimate.method import estimate
from invariant.methods.estimate.result import Estimate
from invariant.methods.estimate.suggestions import Suggestions

__all__ = ["Estimate", "Suggestions", "estimate"]
