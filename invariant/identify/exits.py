"""Pairs that cannot be fitted, because they overflow or land very far away, still tell of exits."""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree

from invariant.arrays import Array
from invariant.dynamics import FAR, Model
from invariant.identify.base import Samples
from invariant.identify.local import neighbours, spacing
from invariant.identify.noise import Offset
from invariant.identify.selection import learn

_MOST_POINTS = 20_000


def find_exits(points: Array, reach: Array) -> Array:
    """The rows that land beyond FAR, less the glitches: those whose neighbours all land near."""
    exits = reach > FAR
    rows = np.flatnonzero(exits)
    if rows.size:
        near = neighbours(points, points[rows], min(9, len(points)))[1]
        exits[rows] = (reach[near] > FAR / 4).sum(axis=1) > 2
    return exits


def exit_limits(points: Array, exits: Array, rng: np.random.Generator) -> list[Model]:
    """Models of the signed distance to the exits: the likeliest, and one to either side."""
    some = rng.permutation(len(points))[:_MOST_POINTS]
    distance = np.ones(len(some))
    for side in (True, False):
        rows = exits[some] == side
        if (exits != side).any():
            distance[rows] = KDTree(points[exits != side]).query(points[some[rows]])[0]
    gap = spacing(points, points[some[:1000]])
    signed = np.where(exits[some], distance, -distance).clip(-0.5, 0.5)
    model = learn(Samples.in_blocks(points[some], signed[:, None]), rng).model
    values = model(points)[:, 0]
    too_low, too_high = values[exits].min(initial=0), values[~exits].max(initial=0)
    return [model, Offset(model, gap - too_low), Offset(model, -gap - too_high)]
