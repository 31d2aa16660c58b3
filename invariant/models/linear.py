"""Global models that are linear in their coefficients: polynomials and thin-plate splines."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from invariant.arrays import Array, blocks
from invariant.bases import Splines, farthest_points
from invariant.models.base import Candidate, Model, Samples
from invariant.models.monomials import Monomials
from invariant.storage import storable

Terms = Monomials | Splines

_MOST_TERMS = 1100
_DOUBT = 3.0  # rivals lie this many standard errors from the model


@storable
@dataclass(frozen=True, eq=False)
class Linear(Model):
    terms: Terms
    coefficients: Array  # (terms, targets)

    def __call__(self, points: Array) -> Array:
        result = np.empty((self.coefficients.shape[1], len(points)))
        for rows in blocks(len(points), self.terms.block):
            result[:, rows] = self.coefficients.T @ self.terms.values(points[rows]).T
        return result.T


class LeastSquares:
    """One QR factorisation that gives the fit on any number of leading terms."""

    def __init__(self, terms: Terms, points: Array, targets: Array, ridge: float = 1e-11) -> None:
        # The ridge settles terms that the points cannot tell apart.
        upper = np.eye(terms.size, terms.size + targets.shape[1]) * ridge * np.sqrt(len(points))
        for rows in blocks(len(points), max(4 * terms.size, 4000)):
            upper = np.linalg.qr(
                np.vstack([upper, np.c_[terms.values(points[rows]), targets[rows]]]), "r"
            )
        self.factor, self._right = upper[: terms.size, : terms.size], upper[:, terms.size :]

    def coefficients(self, size: int) -> Array:
        return np.linalg.solve(self.factor[:size, :size], self._right[:size])

    def squared_error(self, size: int) -> Array:
        return np.square(self._right[size:]).sum(axis=0)


def polynomials(train: Samples) -> Iterator[list[Candidate]]:
    """Batches of rising degree, each dearer than the last, so that the caller can stop early."""
    done = 0
    for size in (12, 70, 240, 500, _MOST_TERMS):
        top = Monomials.at_most(train.dim, min(size, len(train) / 3))
        if top.degree > done:
            some = train.thinned(max(8000, 12 * top.size))
            fits = LeastSquares(top, some.points, some.targets)
            degrees = [Monomials(train.dim, degree) for degree in range(done + 1, top.degree + 1)]
            yield [
                _candidate(f"polynomial of degree {terms.degree}", fits, terms, top)
                for terms in degrees
            ]
            done = top.degree


def splines(train: Samples) -> list[Candidate]:
    some = train.thinned(10_000)
    centers = farthest_points(some.thinned(4000).points, min(400, len(some) // 4))
    top = Splines(centers)
    fits = LeastSquares(top, some.points, some.targets, ridge=1e-6)
    return [
        _candidate(f"thin-plate spline with {count} centres", fits, Splines(centers[:count]), top)
        for count in (25, 50, 100, 200, 400)
        if count <= len(centers)
    ]


def _candidate(name: str, fits: LeastSquares, terms: Terms, top: Terms) -> Candidate:
    if isinstance(terms, Monomials):
        richer: Terms = Monomials(terms.dim, terms.degree + 2)  # by two, as maps may be odd
        if richer.size > 2 * top.size + 20:
            richer = Monomials(terms.dim, terms.degree + 1)
    else:
        richer = top
    return Candidate(
        name, Linear(terms, fits.coefficients(terms.size)), partial(_refit, terms, richer)
    )


def _refit(
    terms: Terms, richer: Terms, samples: Samples, rng: np.random.Generator
) -> tuple[Model, list[Model]]:
    """Rivals stand either side of the fit, by resampled residuals and by other terms."""
    if richer.size > min(len(samples) / 2, _MOST_TERMS):
        richer = terms
    samples = samples.thinned(max(int(2e10 / richer.size**2), 20 * richer.size))
    fits = LeastSquares(
        richer, samples.points, samples.targets, 1e-11 if isinstance(terms, Monomials) else 1e-6
    )
    dense = fits.coefficients(terms.size)
    inverse = np.linalg.inv(fits.factor[: terms.size, : terms.size])
    residuals = samples.targets - Linear(terms, dense)(samples.points)
    best = dense
    # Sensor noise along a run cancels from row to row, so that weak terms are better known than
    # independent errors would allow.
    echo = (residuals[1:] * residuals[:-1]).mean(axis=0) < -0.1 * residuals.var(axis=0)
    if isinstance(terms, Monomials) and terms.size <= 130 and not echo.any():
        best = _pruned(dense, inverse @ inverse.T, residuals.var(axis=0), len(samples))

    rivals: list[Model] = []
    for _ in range(3):
        flipped = residuals * np.where(samples.coin_flips(rng), 1, -1)[:, None]
        pull = sum(
            terms.values(samples.points[rows]).T @ flipped[rows]
            for rows in blocks(len(samples), terms.block)
        )
        shift = _DOUBT * inverse @ (inverse.T @ pull)
        rivals += [Linear(terms, dense + shift), Linear(terms, dense - shift)]
    other = np.zeros((richer.size, dense.shape[1]))
    size = richer.size if richer.size > terms.size else (2 * terms.size + 2) // 3
    other[:size] = fits.coefficients(size)
    padded = np.pad(best, ((0, richer.size - terms.size), (0, 0)))
    rivals += [Linear(richer, other), Linear(richer, 2 * padded - other)]
    return Linear(terms, best), rivals


def _pruned(coefficients: Array, covariance: Array, noise: Array, count: int) -> Array:
    """Drop, one by one, the terms that noise explains (by the Bayesian information criterion).

    Targets are increments, so a state's own term is also tried at −1, where x⁺ lacks it.
    """
    result = coefficients.copy()
    for target, variance in enumerate(noise):
        c, spread = result[:, target], covariance.copy()
        plain = np.zeros(len(c))
        if target + 1 < len(c) and c[target + 1] < -0.5:
            plain[target + 1] = -1
        free = np.ones(len(c), bool)
        while free.any():
            evidence = np.where(free, (c - plain) ** 2 / spread.diagonal().clip(1e-300), np.inf)
            weakest = evidence.argmin()
            if evidence[weakest] > np.log(count) * variance:
                break
            pull = spread[weakest] / spread[weakest, weakest]
            c -= pull * (c - plain)[weakest]
            spread -= np.outer(pull, spread[weakest])
            free[weakest] = False
    return result
