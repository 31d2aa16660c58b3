"""Differential equations without inputs, sampled in time."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from invariant import Box, System, discretize
from invariant.arrays import Array
from systems.controlled import cart_and_pole


def _flower(shape: Callable[[Array], Array], description: str) -> System:
    def field(x: Array) -> Array:
        a, b = shape(x).T
        upright = x[..., 0] ** 2 <= x[..., 1] ** 2
        return np.stack(
            [np.where(upright, b - a, 5 * b - 0.1 * a), np.where(upright, -5 * a, -a) - 0.1 * b],
            axis=-1,
        )

    return System(
        discretize(field, 0.05, substeps=1), Box([-1, -1], [1, 1]), description=description
    )


def _van_der_pol(x: Array) -> Array:
    a, b = x.T
    return np.stack([-2 * b, 0.8 * a + 10 * (a**2 - 0.21) * b], axis=-1)


def _cart_pole(x: Array) -> Array:
    position, speed, angle, rate = x.T
    return cart_and_pole(x, np.clip(position + 2 * speed + 30 * angle + 8 * rate, -8, 8))


flower = _flower(lambda x: x, "two linear fields, switched on the diagonals (Korda 2020)")
flower_sin = _flower(lambda x: np.sin(x * x * x), "the flower, with sin(x³) for x (Korda 2020)")
van_der_pol = System(
    discretize(_van_der_pol, 0.02, substeps=1),
    Box([-1.1, -1.1], [1.1, 1.1]),
    description="Van der Pol's oscillator in reversed time: the set is the inside of its cycle",
)
cart_pole = System(
    discretize(_cart_pole, 0.05, substeps=1),
    Box([-2, -3, -0.5, -3], [2, 3, 0.5, 3]),
    description="the textbook cart and pole under a saturated linear feedback",
)
