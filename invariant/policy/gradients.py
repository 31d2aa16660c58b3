"""Slopes of functions by finite differences, and of networks by backpropagation."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from invariant.arrays import Array, times
from invariant.bases import embed
from invariant.cores import over_blocks
from invariant.domains import Box, Finite
from invariant.dynamics import Model
from invariant.policy.laws import Network, saturate

_NUDGE = 1e-6
_BLOCK = 8192  # rows
_JUMP = 1e3  # a steeper slope comes from a step across a switch or a seam, and says nothing


def slopes(
    function: Callable[[Array], Array], points: Array, nudge: float = _NUDGE, cost: float = 0
) -> tuple[Array, Array]:
    """Values (K, m) and Jacobians (K, m, n), by differences that step towards the origin.

    With the function's `cost`, as `over_blocks` takes it, several cores may share the work.
    """
    count, dim = points.shape
    nudges = np.where(points > 0, -nudge, nudge).T
    tried = np.empty((dim, 1 + dim, count))
    tried[:] = points.T[:, None]
    tried[np.arange(dim), 1 + np.arange(dim)] += nudges
    rows = tried.reshape(dim, -1).T
    parts = over_blocks(lambda block: function(rows[block]).T, max(len(rows), 1), _BLOCK, cost)
    values = np.concatenate([*parts], axis=1).reshape(-1, 1 + dim, count)
    jacobians = (values[:, 1:] - values[:, :1]) / nudges
    jacobians[np.abs(jacobians) > _JUMP] = 0
    return values[:, 0].T, jacobians.transpose(2, 0, 1)


class Backward:
    """The slopes of pulls · law(z), for given pulls, at some states z."""

    def __init__(self, law: Model, z: Array, periodic: tuple[int, ...]) -> None:
        self.law, self.gains = law, None
        if periodic or not isinstance(law, Network):
            self.gains = slopes(lambda y: law(embed(y, periodic)), z)[1]
        if isinstance(law, Network):
            *self.seen, squashed = law.activations(embed(z, periodic))
            self.rise, self.bend = law.reach * (1 - np.square(squashed)), None
            self.steepness = [_steepness(units) for units in self.seen[1:]]
            if not isinstance(law.domain, Box | Finite):
                self.bend = slopes(
                    partial(saturate, law.domain), law.middle + law.reach * squashed
                )[1]

    def to_states(self, rows: slice, pulls: Array) -> Array:
        if self.gains is not None:
            return np.einsum("ki,kij->kj", pulls, self.gains[rows])
        first = self._at_sums(rows, pulls)[:2]
        return reduce(np.add, (pull @ weights[:-1].T for weights, pull in first))

    def to_weights(self, pulls: Array) -> list[Array]:
        """For a network: `direct`, and then each layer."""
        pairs = zip((self.seen[0], *self.seen), self._at_sums(slice(None), pulls), strict=False)
        return [np.vstack([seen.T @ pull, pull.sum(axis=0)]) for seen, (_, pull) in pairs]

    def _at_sums(self, rows: slice, pulls: Array) -> list[tuple[Array, Array]]:
        """`direct` and each layer, with the slopes for the sums that it gives."""
        law = self.law
        assert isinstance(law, Network)
        if self.bend is not None:
            pulls = np.einsum("ki,kij->kj", pulls, self.bend[rows])
        found = [top := pulls * self.rise[rows]]
        for depth in reversed(range(1, len(law.layers))):
            found.insert(0, times(found[0], law.layers[depth][:-1].T))
            found[0] *= self.steepness[depth - 1][rows]
        return [(law.direct, top), *zip(law.layers, found, strict=False)]


def _steepness(units: Array) -> Array:
    """The slope of s / √(1 + s²), from its values."""
    room = np.square(units)
    np.subtract(1, room, out=room)
    room *= np.sqrt(room)
    return room
