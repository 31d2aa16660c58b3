"""Where each piece of a piecewise model applies: a multinomial logistic regression."""

from __future__ import annotations

import numpy as np

from invariant.arrays import Array
from invariant.identify.linear import Linear
from invariant.identify.monomials import Monomials


def fit_gate(gate: Linear, points: Array, misses: Array, tolerance: float) -> Linear:
    """Scores, of which the highest marks a piece that explains the point. `misses` is (K, pieces).

    Newton's method goes on from `gate`. A piece is kept off a point as firmly as it would harm.
    """
    best = misses.min(axis=1, keepdims=True)
    wanted = np.eye(misses.shape[1])[owner := misses.argmin(axis=1)]
    harm = ((misses - best) / (10 * tolerance + 5 * best)).clip(1e-9, 1)
    handicap = np.ascontiguousarray(((1 - wanted) * 4 * np.log(harm)).T)
    stakes = (1 + best[:, 0] / (30 * tolerance)) ** -2  # if no piece explains it, it says little
    values, weights = gate.terms.values(points), gate.coefficients
    ridge = 1e-9 if values.shape[1] <= Monomials(points.shape[1], 2).size else 1e-7

    def loss(weights: Array) -> tuple[float, Array]:
        scores = weights.T @ values.T + handicap
        scores -= scores.max(axis=0)
        odds = np.exp(np.maximum(scores, -50))
        total = odds.sum(axis=0)
        surprise = np.log(total) - scores[owner, np.arange(len(points))]
        return float(stakes @ surprise + ridge / 2 * np.square(weights).sum()), (odds / total).T

    (current, chances), length = loss(weights), 1.0
    for _ in range(40):
        errors = stakes[:, None] * (chances - wanted)
        slope = (values.T @ errors + ridge * weights).T.ravel()
        unsure = np.flatnonzero(stakes * (1 - chances.max(axis=1)) > 1e-5)
        every = -(-len(unsure) // 4000) or 1
        rows = unsure[::every]
        rooted = values[rows] * np.sqrt(every * stakes[rows, None])
        joint = (chances[rows, :, None] * rooted[:, None]).reshape(len(rows), len(slope))
        curvature = ridge * np.eye(len(slope)) - joint.T @ joint
        for k, part in enumerate(np.split(np.arange(len(slope)), misses.shape[1])):
            curvature[np.ix_(part, part)] += (
                joint[:, k * len(weights) : (k + 1) * len(weights)].T @ rooted
            )
        move = np.linalg.solve(curvature, slope).reshape(-1, len(weights)).T
        for length in min(6 * length, 1) * 0.4 ** np.arange(12):  # noqa: B020
            lower, chances = loss(weights - length * move)
            if lower < current:
                break
        else:
            break
        weights, current, gain = weights - length * move, lower, current - lower
        if gain < 2e-3 * current:
            break
    return Linear(gate.terms, weights)
