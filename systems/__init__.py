"""Example systems, each a map with its domain. `invariant systems` lists them."""

from systems.controlled import (
    double_integrator,
    inverted_pendulum,
    planar_quadrotor,
    pushed_cart_pole,
)
from systems.flows import cart_pole, flower, flower_sin, van_der_pol
from systems.maps import (
    henon,
    julia,
    julia_4d,
    julia_6d,
    julia_8d,
    julia_10d,
    julia_map,
    julia_product,
)

__all__ = [
    "cart_pole",
    "double_integrator",
    "flower",
    "flower_sin",
    "henon",
    "inverted_pendulum",
    "julia",
    "julia_4d",
    "julia_6d",
    "julia_8d",
    "julia_10d",
    "julia_map",
    "julia_product",
    "planar_quadrotor",
    "pushed_cart_pole",
    "van_der_pol",
]
