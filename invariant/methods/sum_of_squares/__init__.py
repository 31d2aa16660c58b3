"""The moment-SOS outer approximation for polynomial maps."""

from invariant.methods.sum_of_squares.method import sos

__all__ = ["sos"]
