"""Noise on the recorded x as well as on x⁺, and coarse readings."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from invariant.arrays import Array, times
from invariant.dynamics import Model
from invariant.identify.base import Candidate, Samples


def pattern_share(model: Model, samples: Samples) -> float:
    """The share of the residuals' size that is the model's own error, and not noise.

    That error is alike at neighbouring points, or is large at a few points and small at most.
    """
    some = samples.thinned(20_000)
    residuals = some.residuals(model)
    misses = np.linalg.norm(residuals, axis=1)
    rows, others = (np.flatnonzero(some.block % 2 == side) for side in (0, 1))  # of other runs
    rows = rows[:: 1 + len(rows) // 2000]
    near = others[
        KDTree(some.points[others], balanced_tree=False).query(some.points[rows], eps=0.5)[1]
    ]
    products = (residuals[rows] * residuals[near]).sum(axis=1)
    if np.median(misses) < 0.5 * misses.mean() or np.mean(products > 0) > 0.65:
        return 1.0
    shared = products.mean() - 2 * products.std() / np.sqrt(len(rows))
    return float(np.sqrt(np.clip(shared / np.square(misses).mean(), 0, 0.99)))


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


def without_bias(
    candidate: Candidate, model: Model, samples: Samples, variance: Array, rng: np.random.Generator
) -> Samples:
    """Targets corrected for errors in the variables: noise on x would pass for damping.

    This is simulation-extrapolation (SIMEX). As much noise again shows how noise shifts the fit,
    and that shift is taken off.
    """
    some = samples.thinned(30_000)
    noise = np.sqrt(variance) * rng.normal(size=some.targets.shape)
    nudges = np.pad(noise, ((0, 0), (0, some.dim - len(variance))))
    noisier = Samples(
        np.r_[some.points + nudges, some.points - nudges],  # in opposite pairs, so chance cancels
        np.r_[some.targets - noise, some.targets + noise],
        np.tile(some.block, 2),
    )
    shift = candidate.refit(noisier).model(samples.points) - model(samples.points)
    return replace(samples, targets=samples.targets - shift)


@dataclass(frozen=True, eq=False)
class Offset(Model):
    """A model plus a constant, and plus the point times a matrix."""

    model: Model
    offset: Array
    slopes: Array | None = None

    def __call__(self, points: Array) -> Array:
        values = self.model(points) + self.offset
        return values if self.slopes is None else values + times(points, self.slopes)

    @property
    def cost(self) -> float:
        return self.model.cost


def creeping(model: Model, z: Array, increments: Array) -> list[Model]:
    """Members in which a state that never moves, but is read in coarse steps, moves by less."""
    steps = np.zeros(z.shape[1])
    for axis in np.flatnonzero(~increments.any(axis=0)):
        gaps = np.diff(np.unique(z[:, axis]))
        if 2 <= len(gaps) < len(z) / 5 and np.allclose(
            gaps, gaps.min() * np.rint(gaps / gaps.min())
        ):
            steps[axis] = gaps.min() / 2
    return [Offset(model, steps), Offset(model, -steps)] if steps.any() else []
