"""Polynomials on a convex domain: where to evaluate them, and the one that a map is."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from invariant.arrays import Array
from invariant.bases import Legendre
from invariant.bases.polynomial import exponents
from invariant.data import Map, Simulator
from invariant.domains import Domain

MAX_MISFIT = 1e-8
_MAX_MAP_DEGREE = 12
_MAX_MAP_TERMS = 2000


def dimension(dim: int, degree: int) -> int:
    """How many coefficients a polynomial has."""
    return math.comb(dim + degree, dim)


def crowded_points(X: Domain, count: int, rng: np.random.Generator) -> Array:
    """Points of X that crowd its faces and corners, as good interpolation nodes do."""
    inside = X.sample(count, rng)
    middle = inside.mean(axis=0)
    outward = X.project(middle + 1.5 * (inside - middle)) - middle
    return middle + outward * np.cos(np.pi / 2 * rng.random((count, 1)) ** 1.5)


def orthonormal(z: Array, weights: Array, degree: int) -> Array:
    """Values of polynomials, by rising degree, that are orthonormal under a weighted mean over z.

    This is Arnoldi's process. Orthogonalising a fixed basis instead would lose a digit for every
    two or three degrees on a ball, and more on a polytope.
    """
    basis = newest = np.sqrt(weights / weights.sum())[:, None]
    for k in range(1, degree + 1):
        raised = np.hstack([newest * axis[:, None] for axis in z.T])
        for _ in range(2):
            raised -= basis @ (basis.T @ raised)
        directions = np.linalg.svd(raised, full_matrices=False)[0]
        newest = directions[:, : dimension(z.shape[1], k) - basis.shape[1]]
        basis = np.hstack([basis, newest])
    return basis * np.sqrt(len(z) / weights)[:, None]


@dataclass(frozen=True)
class PolynomialMap:
    """A map in unit coordinates, taken to be within `misfit` of the user's on each axis."""

    features: Legendre
    coefficients: Array
    degree: int
    misfit: float

    def __call__(self, z: Array) -> Array:
        return self.features.combine(z, self.coefficients)


def fit_map(step: Map, X: Domain, rng: np.random.Generator, workers: int = 1) -> PolynomialMap:
    """The polynomial of least degree that reproduces the map to rounding error."""
    z = np.vstack([crowded_points(X.unit, 4 * _MAX_MAP_TERMS, rng), X.unit.sample(12_000, rng)])
    images = X.to_unit(Simulator(step, workers)(X.from_unit(z)))
    if not np.abs(images).max() < 1e6:
        raise ValueError(
            "The map throws states of X over a million times X's width away, which sos cannot "
            "resolve. Use estimate."
        )
    rounding = np.finfo(float).eps * np.abs(images).max(initial=1)
    rounding *= 1 + np.abs(X.origin / X.scale).max()
    if rounding > MAX_MISFIT / 4:
        raise ValueError(
            "X is so narrow for its distance from the origin that rounding hides the map. "
            "Measure the states from X's centre."
        )
    misfits = [np.inf]
    for degree in range(1, _MAX_MAP_DEGREE + 1):
        features = Legendre(exponents(X.dim, degree))
        used = slice(3 * features.size + 200)
        fitted = np.linalg.lstsq(features(z[used]), images[used], rcond=1e-15)[0]
        misfit = float(np.abs(features.combine(z, fitted) - images).max())
        if misfit <= min(1000 * rounding, MAX_MISFIT / 4):
            # The fit of a polynomial becomes exact at once; that of a smooth map creeps there.
            if misfits[-1] > 1e4 * misfit:
                return PolynomialMap(features, fitted, degree, 4 * max(misfit, rounding))
            break
        misfits.append(misfit)
        if dimension(X.dim, degree + 1) > _MAX_MAP_TERMS:
            break
    raise ValueError(
        f"The map is not a polynomial of degree {len(misfits) - 1} or less on X: the best fit is "
        f"off by {min(misfits):.1e} of X's half-width. sos needs one, computed in double "
        "precision (for a polynomial field, take an Euler step). Otherwise use estimate."
    )
