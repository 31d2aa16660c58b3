"""Disturbances that try to drive the state out: steady pushes, and trained feedbacks."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from invariant.arrays import Array
from invariant.bases import farthest_points
from invariant.policy.adjoint import Planner
from invariant.policy.choices import choices
from invariant.policy.laws import Network, saturate
from invariant.policy.search import train, with_layers
from invariant.rollout import Loop

_MOST_PUSHES = 8
_ITERATIONS = 80
_WIDTH = 12


def steady_pushes(planner: Planner, rng: np.random.Generator) -> Array:
    """Values of W that move the state furthest in each direction, by a random search of all of W.

    Held for ever, they also show a push on a slow state, which a short orbit would not.
    """
    dynamics, problem = planner.dynamics, planner.dynamics.problem
    assert problem.W is not None
    W, (z, a) = problem.W.unit, problem.sample(16, rng)

    def moves(w: Array) -> Array:
        actions = np.c_[np.tile(a[:, : problem.input_dim], (len(w), 1)), w.repeat(len(z), axis=0)]
        return dynamics.move(np.tile(z, (len(w), 1)), actions).reshape(len(w), len(z), -1)

    tried = np.vstack([choices(problem.W, [3] * W.dim), W.sample(200, rng)])
    usual, spread = moves(tried).mean(axis=0), np.ptp(moves(tried), axis=0).mean(axis=0)
    scale = np.where(spread > 1e-7 * spread.max() + 1e-14, spread, np.inf)

    def effects(w: Array) -> Array:
        """On all the states, with each axis on its own scale."""
        return ((moves(w) - usual) / scale).reshape(len(w), -1)

    # Along the axes and diagonals; and along the main patterns, as the sign may change over X.
    directions = np.vstack([np.eye(z.shape[1]), rng.choice([-1, 1], (8, z.shape[1]))])
    aims = np.vstack([np.tile(directions, len(z)), np.linalg.svd(effects(tried), False)[2][:3]])
    aims = aims[np.ptp(effects(tried) @ aims.T, axis=0) > 1e-3]
    if not len(aims):
        return tried[:1]
    for blur in 0.5 ** np.arange(1, 10):
        best = np.unique(tried[(effects(tried) @ np.r_[aims, -aims].T).argmax(axis=0)], axis=0)
        tried = np.vstack([best, saturate(W, rng.normal(best.repeat(20, axis=0), blur))])
    distinct = effects(best).round(1)
    return best[
        [(distinct == row).all(axis=1).argmax() for row in farthest_points(distinct, _MOST_PUSHES)]
    ]


def trained_adversary(planner: Planner, loop: Loop, rng: np.random.Generator) -> Network:
    """A feedback that answers the loop's policy, such as one that pushes in step with a swing."""
    X, W = loop.X, planner.dynamics.problem.W
    assert W is not None
    direct = 0.3 * rng.normal(size=(X.dim + len(X.periodic) + 1, W.dim))
    law = with_layers(Network(W.unit, np.zeros(W.dim), np.ones(W.dim), direct), _WIDTH, rng)
    return train(planner, [replace(loop, disturbance=law)], False, None, _ITERATIONS, rng)
