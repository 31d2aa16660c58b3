"""Seeded random problems with free states, obstacles, constraints, targets and coarse flows."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from families import bounds, rk4

import invariant as inv


@dataclass(frozen=True)
class Statement:
    """The truth is from `fine`, for so many `steps`. States are drawn from `seen`."""

    source: Callable
    X: object
    seen: object
    fine: Callable
    steps: int
    settings: dict = field(default_factory=dict)

    def truth(self, x):
        g, T = self.settings.get("constraints"), self.settings.get("target")
        rows = np.arange(len(x))
        for _ in range(self.steps):
            kept = self.X.contains(x) & (True if g is None else g(x) <= 0)
            rows, x = rows[kept], self.fine(x[kept])
        return rows if T is None else rows[T.contains(x)]


def swinging(rng, masses, bias=0.0):
    """The field of coupled, damped pendulums, and the scale of its states."""
    stiffness, damping = rng.uniform(1, 9, masses), rng.uniform(0.4, 0.9, masses)

    def slope(x):
        angle, rate = x[..., :masses], x[..., masses:]
        pull = stiffness * (bias - np.sin(angle)) + 0.5 * (np.roll(angle, 1, -1) - angle)
        return np.concatenate([rate, pull - damping * rate], axis=-1)

    return slope, np.r_[np.ones(masses), 1.5 * stiffness**0.5]


def free_states(rng):
    slope, scale = swinging(rng, m := rng.choice([1, 1, 2]))
    seen, step = inv.Box(*bounds(rng, scale)), rk4(slope, 0.05)
    loose = np.r_[np.ones(m), np.full(m, rng.choice([50, 1e5, np.inf]))]
    return Statement(step, inv.Box(seen.lower * loose, seen.upper * loose), seen, step, 500)


def avoid_only(rng):
    slope, scale = swinging(rng, 1)
    seen, step = inv.Box(*bounds(rng, 1.3 * scale)), rk4(slope, 0.05)
    rock = inv.Ball([rng.uniform(0.6, 0.9), rng.uniform(-0.5, 0.5)], rng.uniform(0.15, 0.35))
    X = inv.Box([-np.inf] * 2, [np.inf] * 2).without(rock)
    return Statement(step, X, seen, step, 500, {"window": seen})


def constrained(rng):
    slope, scale = swinging(rng, m := rng.choice([1, 1, 2]))
    X, step, limit = inv.Box(*bounds(rng, scale)), rk4(slope, 0.05), rng.uniform(0.2, 0.5)
    shape = (np.abs, np.square, np.tanh)[rng.integers(3)]

    def power(x):
        return shape(np.sin(x[..., 0]) * x[..., m] / scale[m]) - shape(limit)

    return Statement(step, X, X, step, 500, {"constraints": power})


def attraction(rng):
    slope, scale = swinging(rng, 1, bias := rng.uniform(0, 0.3))
    X, step = inv.Box(*bounds(rng, scale * [8, 2])), rk4(slope, 0.1)
    return Statement(step, X, X, step, 600, {"target": inv.Ball([np.arcsin(bias), 0], 0.2)})


def coarse_flow(rng):
    """A time step of up to a quarter of a swing, and a thin wall."""
    slope, scale = swinging(rng, 1)
    dt, at = rng.choice([0.1, 0.25, 0.5]), rng.uniform(0.5, 0.7)
    X = inv.Box(*bounds(rng, scale)).without(inv.Box([at, 0.1], [at + 0.04, 0.6]))
    return Statement(inv.discretize(slope, dt), X, X, rk4(slope, 0.001), 12_000)


KINDS = (free_states, avoid_only, constrained, attraction, coarse_flow)
