"""The semidefinite program, as polynomial identities imposed at interpolation nodes."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg.lapack import dpstrf

from invariant.arrays import Array
from invariant.bases import Legendre
from invariant.domains import Ball, Domain, Polytope
from invariant.methods.bellman import mean_over
from invariant.methods.sum_of_squares.polynomials import (
    MAX_MISFIT,
    PolynomialMap,
    crowded_points,
    dimension,
    orthonormal,
)
from invariant.solvers import SolverError

# A price on the Gram matrices' traces. Without it, v runs off to −∞ where no state survives.
# A tenth of it gives sets no tighter, and lets rounding spoil the highest degrees.
TRACE_PRICE = 1e-5
_SLACK = 100 * MAX_MISFIT  # widens X, so that it holds the fitted image wherever the true one is

Constraint = tuple[Array, int]  # the values of a polynomial g that is positive on X; its degree
Block = tuple[Array, Array]  # the values of g, and of the basis p that multiplies it


@dataclass(frozen=True)
class Identity:
    """linear·y + constant = Σ g·pᵀQp, with one positive semidefinite Q for each block.

    Each row is a point, and is divided by |p|² of the first block, whose g is 1. The first `count`
    rows determine a polynomial of the identity's degree; the others are spare, for the check.
    """

    linear: Array
    constant: Array
    blocks: list[Block]
    one: Array  # the polynomial 1, so 1/|p|²
    points: Array
    count: int

    def at_nodes(self) -> Identity:
        n = self.count
        blocks = [(g[:n], p[:n]) for g, p in self.blocks]
        return Identity(
            self.linear[:n], self.constant[:n], blocks, self.one[:n], self.points[:n], n
        )

    def residual(self, y: Array, grams: list[Array]) -> Array:
        return self.linear @ y + self.constant - squares(self.blocks, grams)


@dataclass(frozen=True)
class Program:
    """Minimise cost·y + TRACE_PRICE·Σ trace Q, subject to the identities."""

    cost: Array
    identities: list[Identity]


@dataclass(frozen=True)
class Answer:
    y: Array
    grams: list[list[Array]]  # for each identity, for each block
    optimal: bool  # by the solver's account, which bears on tightness only


def squares(blocks: list[Block], grams: list[Array]) -> Array:
    """Σ g·pᵀQp at each point."""
    terms = zip(blocks, grams, strict=True)
    return np.add.reduce([g * np.vecdot(p @ Q, p) for (g, p), Q in terms])


def moments(block: Block, weights: Array) -> Array:
    """Σ weight·g·ppᵀ over the points: the adjoint of `squares`."""
    g, p = block
    return (p.T * (g * weights)) @ p


def constraints(X: Domain, z: Array, degree: int = 1) -> list[Constraint]:
    """The inequalities of X in unit coordinates, at values z of a map of this degree."""
    if isinstance(X, Ball):
        return [(1 + _SLACK - (z * z).sum(axis=1), 2 * degree)]
    # A polytope needs its box too: faces alone cannot cancel the highest terms of a square.
    box = [(1 + _SLACK - axis**2, 2 * degree) for axis in z.T]
    faces = X.b - z @ X.A.T if isinstance(X, Polytope) else np.empty((len(z), 0))
    return box + [(face + _SLACK, degree) for face in faces.T]


def half_degree(degree: int) -> int:
    return (degree + 1) // 2


def node_count(dim: int, degree: int) -> int:
    """How many equations an identity of this degree has."""
    return dimension(dim, 2 * half_degree(degree))


def block_sides(X: Domain, degree: int, map_degree: int) -> list[int]:
    """The sides of the first identity's Gram matrices, which are the largest."""
    z, half = np.empty((0, X.dim)), half_degree(degree * map_degree)
    region = constraints(X.unit, z) + constraints(X.unit, z, map_degree)
    return [side for _, side in _multipliers(z, region, half)]


def pool_size(nodes: int) -> int:
    return 3 * nodes + 200


def assemble(
    f: PolynomialMap, X: Domain, features: Legendre, discount: float, rng: np.random.Generator
) -> tuple[Program, Array]:
    """The program for y = (v, w), and the matrix that takes y to v's Legendre coefficients.

    It minimises the mean of w, with v ≥ α·v∘f where x and f(x) are in X, and w ≥ v + 1 and w ≥ 0
    on X. The first identity is that for v∘f.
    """
    degree = int(features.powers.sum(axis=1).max())
    half, low = half_degree(degree * f.degree), half_degree(degree)
    z = crowded_points(X.unit, pool_size(node_count(X.dim, 2 * half)), rng)
    landed = f(z)
    whitening = np.linalg.inv(np.linalg.qr(features(z), mode="r")) * np.sqrt(len(z))
    here, there = features(z) @ whitening, features(landed) @ whitening
    # v∘f is huge where f leaves X. Squares that grow likewise keep the Gram matrices near 1.
    growth = np.linalg.norm(there, axis=1) / np.linalg.norm(here, axis=1).max()
    zero, on_X = np.zeros_like(here), constraints(X.unit, z)
    staying = on_X + constraints(X.unit, landed, f.degree)
    decrease = _nonnegative(np.c_[here - discount * there, zero], z, staying, half, growth.clip(1))
    few = pool_size(node_count(X.dim, degree))
    z, here, on_X = z[:few], here[:few], constraints(X.unit, z[:few])
    above = _nonnegative(np.c_[-here, here], z, on_X, low, np.ones(few))
    positive = replace(above, linear=above.linear * np.repeat([0, 1], features.size))
    cost = np.r_[np.zeros(features.size), mean_over(X, features, rng) @ whitening]
    program = Program(cost, [decrease, replace(above, constant=-above.one), positive])
    return program, np.c_[whitening, np.zeros_like(whitening)]


def _nonnegative(
    linear: Array, z: Array, region: list[Constraint], half: int, size: Array
) -> Identity:
    """Putinar's form of linear·y ≥ 0 on a region, for polynomials of about this size at z."""
    p = orthonormal(z, 1 / size, half)
    length = np.linalg.norm(p, axis=1)
    p /= length[:, None]
    # Pivoting picks, one by one, the point whose ppᵀ is furthest from those of the nodes so far.
    kernel = p @ p.T
    _, pivots, rank, _ = dpstrf(np.square(kernel, out=kernel).T, tol=1e-10, overwrite_a=True)
    if rank < (count := dimension(z.shape[1], 2 * half)):
        raise SolverError("The identities are too ill-conditioned to impose. Lower the degree.")
    order = pivots - 1
    p, one = p[order], length[order] ** -2
    blocks = [(g[order], p[:, :side]) for g, side in _multipliers(z, region, half)]
    return Identity(linear[order] * one[:, None], np.zeros(len(z)), blocks, one, z[order], count)


def _multipliers(z: Array, region: list[Constraint], half: int) -> list[tuple[Array, int]]:
    """Each g that the degree has room for, and how many polynomials are squared beside it."""
    return [
        (g, dimension(z.shape[1], half - half_degree(degree)))
        for g, degree in [(np.ones(len(z)), 0), *region]
        if degree <= 2 * half
    ]
