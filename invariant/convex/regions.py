"""Domains as convex regions: faces that enclose them, and their support functions."""

from __future__ import annotations

import numpy as np

from invariant.arrays import Array, row_max
from invariant.domains import Ball, Domain, Finite, Obstructed, Polytope

_TANGENTS = 200  # that stand for a ball


def faces(domain: Domain) -> tuple[Array, Array]:
    """A and b of a polytope round a domain in unit coordinates. Obstacles are left out."""
    if isinstance(domain, Obstructed):
        return faces(domain.room)
    if isinstance(domain, Polytope):
        return domain.A, domain.b
    A = np.vstack([np.eye(domain.dim), -np.eye(domain.dim)])
    if isinstance(domain, Ball):
        A = np.vstack([A, directions(_TANGENTS, domain.dim, np.random.default_rng(0))])
        return A, np.ones(len(A))
    return A, np.r_[domain.upper, -domain.lower]


def support(domain: Domain, rows: Array) -> Array:
    """For each row r, the largest r · w over the domain. Obstacles are left out."""
    if isinstance(domain, Obstructed):
        return support(domain.room, rows)
    if isinstance(domain, Polytope | Finite):
        return row_max(rows @ (domain.points if isinstance(domain, Finite) else domain.vertices).T)
    if isinstance(domain, Ball):
        return rows @ domain.center + domain.radius * np.linalg.norm(rows, axis=1)
    return np.maximum(rows * domain.lower, rows * domain.upper).sum(axis=1)


def directions(count: int, dim: int, rng: np.random.Generator) -> Array:
    """Uniform points of the unit sphere."""
    points = rng.normal(size=(count, dim))
    return points / np.linalg.norm(points, axis=1, keepdims=True)
