"""Invariant polytopes and ellipsoids under a linear feedback, which convex solvers can take."""

from invariant.convex.ellipsoid import find_ellipsoid
from invariant.convex.polytope import find_polytope

__all__ = ["find_ellipsoid", "find_polytope"]
