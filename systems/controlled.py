"""Differential equations with an input, sampled in time."""

from __future__ import annotations

import numpy as np

from invariant import Box, System, discretize
from invariant.arrays import Array

_GRAVITY = 9.81


def cart_and_pole(x: Array, force: Array) -> Array:
    """A cart of 1 kg, and 0.1 kg at the tip of a pole of 0.5 m. The angle is from upright."""
    _, speed, angle, rate = x.T
    sin, cos = np.sin(angle), np.cos(angle)
    push = (force + 0.1 * sin * (0.5 * rate**2 - _GRAVITY * cos)) / (1 + 0.1 * sin**2)
    return np.stack([speed, push, rate, (_GRAVITY * sin - push * cos) / 0.5], axis=-1)


def _planar_quadrotor(x: Array, u: Array) -> Array:
    """Position, height and tilt, and their rates; the left and the right rotor's thrust in N."""
    mass, arm, inertia = 0.5, 0.15, 0.02
    (_, _, tilt, *rates), (left, right) = x.T, u.T
    lift, torque = (left + right) / mass, arm * (right - left)
    accelerations = -lift * np.sin(tilt), lift * np.cos(tilt) - _GRAVITY, torque / inertia
    return np.stack([*rates, *accelerations], axis=-1)


double_integrator = System(
    discretize(lambda x, u: np.stack([x[..., 1], u[..., 0]], axis=-1), 0.05, substeps=1),
    Box([-1, -2.5], [1, 2.5]),
    inputs=Box([-1], [1]),
    description="the textbook mass between two walls, pushed by a bounded force",
)
inverted_pendulum = System(
    discretize(
        lambda x, u: np.stack([x[..., 1], np.sin(x[..., 0]) + u[..., 0]], axis=-1), 0.05, substeps=1
    ),
    Box([-1, -2], [1, 2]),
    inputs=Box([-0.5], [0.5]),
    description="the textbook upright pendulum, with too little torque to lift it from far",
)
pushed_cart_pole = System(
    discretize(lambda x, u: cart_and_pole(x, u[..., 0]), 0.05, substeps=1),
    Box([-2, -3, -0.5, -3], [2, 3, 0.5, 3]),
    inputs=Box([-8], [8]),
    description="the textbook cart and pole, with a bounded force on the cart",
)
planar_quadrotor = System(
    discretize(_planar_quadrotor, 0.05, substeps=1),
    Box([-2, 0, -1, -4, -4, -6], [2, 3, 1, 4, 4, 6]),
    inputs=Box([0.5, 0.5], [4, 4]),
    description="the textbook quadrotor in a plane, in a room 4 m wide and 3 m high",
)
