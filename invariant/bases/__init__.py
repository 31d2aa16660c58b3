"""Families of functions that a closed form v = Σ cⱼφⱼ is built from."""

from invariant.bases.base import Basis, Features, OnCircles, embed, on_circles
from invariant.bases.custom import Custom, CustomBasis
from invariant.bases.polynomial import Legendre, Polynomial
from invariant.bases.thin_plate import Splines, ThinPlate, farthest_points

__all__ = [
    "Basis",
    "Custom",
    "CustomBasis",
    "Features",
    "Legendre",
    "OnCircles",
    "Polynomial",
    "Splines",
    "ThinPlate",
    "embed",
    "farthest_points",
    "on_circles",
]
