"""Recorded inputs that the state determines. Such data say nothing of what other inputs do."""

from __future__ import annotations

from functools import cache

import numpy as np

from invariant.arrays import Array
from invariant.dynamics import Model
from invariant.identify.base import Samples
from invariant.identify.local import neighbours
from invariant.identify.selection import Fit, learn

_TIED = 0.02  # an input that the state predicts to this share of its half-range is a feedback


def find_feedback(
    points: Array, u: Array, moves: Array, rng: np.random.Generator
) -> tuple[list[int], Model | None]:
    """The input axes that the points determine, and a model of them."""

    def fitted(points: Array, targets: Array) -> Fit:
        return learn(
            Samples.in_blocks(points, targets).thinned(20_000), rng, outliers_possible=True
        )

    some = rng.permutation(len(u))[:3000]
    neighbour = some[neighbours(points[some], points[some], 2)[1][:, 1]]
    nearby, anywhere = (np.abs(u[some] - u[rows]).mean(axis=0) for rows in (neighbour, some[::-1]))
    suspects = np.flatnonzero(nearby < 0.7 * anywhere + _TIED).tolist()
    fits = {axis: fitted(points, u[:, [axis]]) for axis in suspects}

    @cache
    def noise() -> float:
        return float(np.median(fitted(np.c_[points, u], moves).misses))

    def explained(law: Model) -> float:
        """How far noise on the readings alone would take the input from its law."""
        blurred = points[some] + 1.5 * noise() * rng.normal(size=points[some].shape)
        return float(np.abs(law(blurred) - law(points[some])).mean())

    errors = {axis: fit.misses.mean() for axis, fit in fits.items()}
    tied = [
        axis
        for axis, error in errors.items()
        if error < _TIED or error < min(2 * explained(fits[axis].model), 0.4 * anywhere[axis])
    ]
    if len(tied) > 1:
        return tied, fitted(points, u[:, tied]).model
    return tied, fits[tied[0]].model if tied else None
