"""Differential equations with an input, sampled in time."""

from __future__ import annotations

import numpy as np

from invariant import Box, System, discretize

double_integrator = System(
    discretize(lambda x, u: np.stack([x[..., 1], u[..., 0]], axis=-1), 0.05),
    Box([-1, -2.5], [1, 2.5]),
    inputs=Box([-1], [1]),
    description="the textbook mass between two walls, pushed by a bounded force",
)
inverted_pendulum = System(
    discretize(lambda x, u: np.stack([x[..., 1], np.sin(x[..., 0]) + u[..., 0]], axis=-1), 0.05),
    Box([-1, -2], [1, 2]),
    inputs=Box([-0.5], [0.5]),
    description="the textbook upright pendulum, with too little torque to lift it from far",
)
