"""The default method: a best guess by looking ahead, between two closed forms."""

from invariant.methods.estimate.method import estimate
from invariant.methods.estimate.result import Estimate

__all__ = ["Estimate", "estimate"]
