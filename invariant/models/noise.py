"""Gross outliers, noise on the recorded x as well as on x⁺, and coarse readings."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from invariant.arrays import Array
from invariant.models.base import Model, Samples
from invariant.models.linear import LeastSquares, Linear
from invariant.models.monomials import Monomials
from invariant.storage import storable


def find_outliers(samples: Samples) -> Array:
    """The rows that a trimmed polynomial fit misses far more than it misses their neighbours.

    The comparison with neighbours keeps a region where the system really behaves otherwise.
    """
    terms = Monomials.at_most(samples.dim, min(len(samples) / 10, 70), degree=7)
    some = kept = samples.thinned(8000)
    for _ in range(4):
        model = Linear(
            terms, LeastSquares(terms, kept.points, kept.targets).coefficients(terms.size)
        )
        misses = some.misses(model)
        kept = some[misses <= 5 * np.median(misses)]
        if len(kept) == len(some) or np.median(misses) < 1e-12:
            break
    residuals = samples.targets - model(samples.points)
    usual = np.median(np.abs(residuals), axis=0).clip(1e-9)
    size = np.abs(residuals / usual).max(axis=1)
    suspects = np.flatnonzero(size > 9)  # six standard deviations
    outliers = np.zeros(len(samples), bool)
    if suspects.size and len(samples) > 50:
        near = KDTree(samples.points, balanced_tree=False).query(
            samples.points[suspects], 21, eps=0.5
        )[1][:, 1:]
        unlike = np.abs((residuals[near] - residuals[suspects, None]) / usual).max(axis=2)
        alone = np.sort(unlike, axis=1)[:, 1] > 0.3 * size[suspects]
        outliers[suspects] = alone & (size[suspects] > 6 * np.median(size[near], axis=1))
    return outliers


def sensor_noise(model: Model, samples: Samples, follows: Array) -> Array:
    """The variance of the noise on each recorded state, which is zero if only x⁺ is noisy.

    The targets are increments of the first axes of the points. `follows` marks the rows whose x
    is the previous row's x⁺.
    """
    from scipy.optimize import nnls

    dim = samples.targets.shape[1]
    residuals = samples.targets - model(samples.points)
    rows = np.flatnonzero(follows) if follows.mean() > 0.3 else np.arange(len(samples))
    rows = rows[:: -(-len(rows) // 200_000)]
    points, errors = samples.points[rows], residuals[rows]
    nudges = 1e-4 * np.eye(dim, samples.dim)
    slopes = (
        np.eye(dim)
        + np.stack([model(points + h) - model(points - h) for h in nudges], axis=2) / 2e-4
    )
    if follows.mean() > 0.3:
        # One reading's noise enters a residual as it is, and the next one through −slope.
        echo = np.einsum("kab,ka,kb->b", slopes, errors, residuals[rows - 1])
        return (-echo / np.square(slopes).sum(axis=(0, 1)).clip(1e-300)).clip(0)

    spread = errors.var(axis=0).clip(1e-30)
    variance = nnls(np.eye(dim) + np.square(slopes).mean(axis=0), spread)[0]
    both = (slopes * variance) @ slopes.transpose(0, 2, 1) + np.diag(variance + 1e-3 * spread)
    cost = np.linalg.slogdet(both)[1] + (
        errors * np.linalg.solve(both, errors[..., None])[..., 0]
    ).sum(axis=1)
    gain = np.log(spread).sum() + np.square(errors / np.sqrt(spread)).sum(axis=1) - cost
    evidence = gain.sum() / (np.sqrt(len(gain)) * gain.std() + 4)
    # Where the likelihood cannot tell, a crisp edge to the recorded states shows that x is exact.
    ends = np.sort(points[:, :dim], axis=0)
    rank = min(10, len(ends) - 1)
    crisp = (
        np.maximum(ends[rank] - ends[0], ends[-1] - ends[-1 - rank]) < 0.3 * np.sqrt(variance)
    ).any()
    return variance * (evidence > (3 if crisp else -3))


def deblurred(model: Linear, samples: Samples, variance: Array) -> Linear:
    """The fit without the bias from noise on x, which would pass for damping.

    Blurring the points once more shows how noise shifts the normal equations, to first order in
    its variance. That shift is taken off.
    """
    terms, points = model.terms, samples.points
    whitening = np.linalg.inv(LeastSquares(terms, points, samples.targets, 1e-7).factor)
    dim = len(variance)
    ends = samples.targets + points[:, :dim]

    def equations(moved: Array) -> Array:
        total = np.zeros((terms.size, terms.size + dim))
        for start in range(0, len(moved), 8192):
            rows = slice(start, start + 8192)
            values = terms.values(moved[rows]) @ whitening
            errors = ends[rows] - moved[rows, :dim] - model(moved[rows])
            total += values.T @ np.c_[values, errors]
        return total

    plain = equations(points)
    nudges = np.sqrt(variance)[:, None] * np.eye(dim, samples.dim)
    shift = sum((equations(points + h) + equations(points - h)) / 2 - plain for h in nudges)
    gram, pull = np.split(plain - shift, [terms.size], axis=1)
    strengths, directions = np.linalg.eigh(gram)
    change = directions @ (directions.T @ pull / strengths.clip(0.3)[:, None])
    return Linear(terms, model.coefficients + whitening @ change)


@storable
@dataclass(frozen=True, eq=False)
class Offset(Model):
    model: Model
    offset: Array

    def __call__(self, points: Array) -> Array:
        return self.model(points) + self.offset


def creeping(model: Model, z: Array, increments: Array) -> list[Model]:
    """Rivals in which a state that never moves, but is read in coarse steps, moves by less."""
    steps = np.zeros(z.shape[1])
    for axis in np.flatnonzero(~increments.any(axis=0)):
        gaps = np.diff(np.unique(z[:, axis]))
        if 2 <= len(gaps) < len(z) / 5 and np.allclose(
            gaps, gaps.min() * np.rint(gaps / gaps.min())
        ):
            steps[axis] = gaps.min() / 2
    return [Offset(model, steps), Offset(model, -steps)] if steps.any() else []
