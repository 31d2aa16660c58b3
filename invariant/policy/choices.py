"""Finite sets of inputs and disturbances that stand for their domains."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from invariant.arrays import Array
from invariant.domains import Domain, Finite

MOST_CHOICES = 250


def lattice(levels: Sequence[int]) -> Array:
    """A grid on [−1, 1]ᵐ. One that is too large gives way to its axes and some of its corners."""
    ticks = [np.linspace(-1, 1, count) if count > 1 else np.zeros(1) for count in levels]
    if np.prod(levels, dtype=float) <= MOST_CHOICES:
        return np.stack(np.meshgrid(*ticks, indexing="ij"), axis=-1).reshape(-1, len(levels))
    live = np.array(levels) > 1
    rng = np.random.default_rng(0)
    corners = rng.choice([-1.0, 1.0], (MOST_CHOICES, len(levels)))
    within = rng.uniform(-1, 1, (MOST_CHOICES // 4, len(levels)))
    axes = np.eye(len(levels))
    return np.unique(np.vstack([0 * axes, axes, -axes, corners, within]) * live, axis=0)


def choices(domain: Domain | None, levels: Sequence[int]) -> Array:
    """Points of a domain in unit coordinates, its extreme ones among them."""
    if domain is None:
        return np.empty((1, 0))
    unit = domain.unit
    if isinstance(unit, Finite):
        return unit.points
    grid = lattice(levels)
    if not unit.contains(grid * (unit.upper > 0)).all():  # not a box: far points find its edge
        rim = lattice([{1: 3, 2: 11, 3: 5}.get(len(levels), 3) if n > 1 else 1 for n in levels])
        grid = np.vstack([grid, 100 * rim[np.abs(rim).max(axis=1) == 1]])
    return np.unique(unit.nearest(grid).round(12), axis=0)


def pairings(inputs: Array, disturbances: Array) -> Array:
    """Every input with every disturbance, as actions."""
    return np.c_[inputs.repeat(len(disturbances), axis=0), np.tile(disturbances, (len(inputs), 1))]
