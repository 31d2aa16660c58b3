"""Polynomial maps with fractal invariant sets.

All are examples in M. Korda, "Computing controlled invariant sets from data using convex
optimization" (2020).
"""

from __future__ import annotations

from functools import cache

import numpy as np

from invariant import Ball, Box, System
from invariant.arrays import Array

_USUAL_CONSTANT = -0.7 + 0.2j


def _square_and_add(x: Array, c: complex) -> Array:
    real, imaginary = x[..., 0], x[..., 1]
    return np.stack([real**2 - imaginary**2 + c.real, 2 * real * imaginary + c.imag], axis=-1)


def julia_map(c: complex = _USUAL_CONSTANT) -> System:
    """z⁺ = z² + c on the unit disc, for any constant c."""
    return System(
        lambda x: _square_and_add(x, c),
        Ball((0, 0), 1),
        description=f"z² + c on the unit disc, with c = {c:g} (Korda 2020)",
    )


def julia_product(dim: int, c: complex = _USUAL_CONSTANT) -> System:
    """dim / 2 Julia maps side by side, seen through a fixed random rotation."""
    if dim < 2 or dim % 2:
        raise ValueError(f"dim must be a positive even number, not {dim}.")

    @cache
    def rotation() -> Array:
        from scipy.stats import ortho_group  # slow to import

        return ortho_group.rvs(dim, random_state=1)

    def step(x: Array) -> Array:
        return _square_and_add((x @ rotation()).reshape(-1, 2), c).reshape(x.shape) @ rotation().T

    return System(
        step,
        Box([-1] * dim, [1] * dim),
        description=f"{dim // 2} Julia maps seen through a rotation (Korda 2020)",
    )


def _henon(x: Array) -> Array:
    a, b, c = x.T
    return np.stack([0.44 - 0.1 * c - 4 * b**2, a * (1 - 4 * b), b], axis=-1)


julia = julia_map()
julia_4d, julia_6d, julia_8d, julia_10d = map(julia_product, (4, 6, 8, 10))
henon = System(
    _henon, Box([-1] * 3, [1] * 3), description="a three-dimensional Hénon map (Korda 2020)"
)
