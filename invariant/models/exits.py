"""Pairs that cannot be fitted, because they overflow or land very far away, still tell of exits."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from invariant.arrays import Array
from invariant.models.base import Model
from invariant.storage import storable

FAR = 20.0  # half-widths of X


@storable
@dataclass(frozen=True, eq=False)
class Exits(Model):
    """`model`, but far away wherever `votes` of the five nearest recorded points exit."""

    model: Model
    points: Array
    exits: Array
    votes: int

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points)

    def __call__(self, points: Array) -> Array:
        exits = self.exits[self._tree.query(points, 5)[1]].sum(axis=1) >= self.votes
        return np.where(exits[:, None], FAR, self.model(points))


def find_exits(points: Array, reach: Array) -> Array:
    """The rows that land beyond FAR, less the glitches: those whose neighbours all land near."""
    exits = reach > FAR
    rows = np.flatnonzero(exits)
    if rows.size:
        near = KDTree(points, balanced_tree=False).query(points[rows], min(9, len(points)))[1]
        exits[rows] = (reach[near] > FAR / 4).sum(axis=1) > 2
    return exits
