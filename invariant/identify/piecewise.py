"""A piecewise polynomial, for systems that switch or saturate. `pieces.py` fits one."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from invariant.arrays import Array, blocks, by_columns, chosen, clip, in_blocks, pick
from invariant.dynamics import Model
from invariant.identify.linear import Linear, Terms
from invariant.identify.monomials import Monomials

_IN_SMALL_BATCHES = 1.6  # times the cost: a look-ahead makes most calls on under 2,000 rows
_FEW_PRODUCTS = 6e5  # with fewer, one product for all pieces is quicker than sorting the rows


@dataclass(frozen=True, eq=False)
class Piecewise(Model):
    pieces: tuple[Linear, ...]  # one that applies in a union of regions is repeated for each
    gate: Linear  # the piece with the highest score applies
    ranges: Array  # (pieces, 2, targets): a thin piece is wild a little way from its samples
    lean: float = 0.0  # moves each switch this far, in favour of the later piece if positive
    # The small pieces, and a box (2, axes) for each: a gate may give one a patch far from its own.
    small: tuple[int, ...] = ()
    boxes: Array | None = None

    def __call__(self, points: Array) -> Array:
        index = in_blocks(self._piece, points, 4 * self.gate.terms.block)
        if not isinstance(index, np.ndarray):  # it is being traced, so every piece may apply
            table = self._terms.values(points).T
            return chosen(
                np.stack([self._values(k, table) for k in range(len(self.pieces))]), index
            ).T
        if 0 < len(points) <= self._terms.block and (index == index[0]).all():  # as near rest
            return self._values(index[0], self._terms.values(points).T).T
        if 0 < len(points) * self._weights.size < _FEW_PRODUCTS:
            every = self._weights @ self._terms.values(points).T
            own = every.reshape(len(self.pieces), -1, len(points))[index, :, np.arange(len(points))]
            return by_columns(clip(own, self.ranges[index, 0], self.ranges[index, 1]))
        # Sorted by piece, the rows need no further copies.
        order = index.astype(np.uint8).argsort(kind="stable")
        index, points = index[order], pick(points, order)
        values = np.empty((self.ranges.shape[2], len(points)), points.dtype)
        for rows in blocks(len(points), self._terms.block):
            table, own = self._terms.values(points[rows]).T, values[:, rows]
            ends = index[rows].searchsorted(np.arange(len(self.pieces) + 1)).tolist()
            for piece, (start, stop) in zip(self.pieces, pairwise(ends), strict=True):
                if stop > start:
                    terms = table[: piece.terms.size, start:stop]
                    np.matmul(piece.coefficients.T, terms, out=own[:, start:stop])
        counts = np.bincount(index, minlength=len(self.pieces))
        values = clip(values, *self.ranges.transpose(1, 2, 0).repeat(counts, axis=2))
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return pick(values.T, places)

    @property
    def cost(self) -> float:
        slopes = (2 + len(self._slopes) // len(self.pieces)) * bool(self.lean)
        gate = len(self.pieces) * (8 + slopes) + self.gate.cost * (1 + slopes)
        return _IN_SMALL_BATCHES * (1.5 * self._terms.size + gate)

    def distances(self, points: Array) -> Array:
        """About how far each point is from the nearest switch."""
        table = self.gate.terms.values(points).T
        return self._nearest_switch(self._scores(points, table), table)[2]

    def normals(self, points: Array) -> Array:
        """For each point, the unit vector that leads away from the nearest switch."""
        table = self.gate.terms.values(points).T
        away = self._nearest_switch(self._scores(points, table), table)[3].T
        return away / (np.linalg.norm(away, axis=1, keepdims=True) + 1e-100)

    @cached_property
    def numbers(self) -> Array:
        """For each entry of `pieces`, its number among the different ones."""
        return np.r_[
            0, np.diff(self._weights.reshape(len(self.pieces), -1), axis=0).any(1).cumsum()
        ]

    @cached_property
    def _terms(self) -> Terms:
        """The terms of each piece lead these."""
        return max((piece.terms for piece in self.pieces), key=lambda terms: terms.size)

    @cached_property
    def _weights(self) -> Array:
        """The coefficients of all pieces, shape (pieces · targets, terms)."""
        size, own = self._terms.size, (piece.coefficients.T for piece in self.pieces)
        return np.vstack([np.pad(each, ((0, 0), (0, size - each.shape[1]))) for each in own])

    @cached_property
    def _slopes(self) -> Array:
        """Coefficients of the scores' slopes, shape (pieces · axes, terms)."""
        terms = self.gate.terms
        assert isinstance(terms, Monomials)
        slopes = np.array(
            [terms.derivative(axis) @ self.gate.coefficients for axis in range(terms.dim)]
        )
        return slopes.transpose(2, 0, 1).reshape(-1, terms.size)

    def _piece(self, points: Array) -> Array:
        table = self.gate.terms.values(points).T.real
        scores = self._scores(points, table)
        if not self.lean:
            return scores.argmax(axis=0)
        first, second, distance, _ = self._nearest_switch(scores, table)
        return np.where(distance < np.where(first < second, self.lean, -self.lean), second, first)

    def _values(self, piece: int, table: Array) -> Array:
        weights, (low, high) = self.pieces[piece].coefficients, self.ranges[piece, :, :, None]
        return clip(weights.T @ table[: len(weights)], low, high)

    def _scores(self, points: Array, table: Array) -> Array:
        scores = self.gate.coefficients.T @ table
        if self.boxes is not None:
            x, small = by_columns(points).T.real, list(self.small)
            outside = np.maximum(self.boxes[:, 0, :, None] - x, x - self.boxes[:, 1, :, None]).max(
                axis=1
            )
            scores[small] = np.where(outside > 0, -1e100, scores[small])
        return scores

    def _nearest_switch(self, scores: Array, table: Array) -> tuple[Array, ...]:
        """The piece that applies, the runner-up, about how far their switch is, and its normal."""
        first, best = scores.argmax(axis=0), scores.max(axis=0)
        others = np.where(scores < best, scores, -1e200)
        if self.numbers[-1] < len(scores) - 1:  # between repeats of a piece there is no switch
            numbers = self.numbers[:, None] + 0 * scores
            others = np.where(np.square(numbers - chosen(numbers, first)) > 0, others, -1e200)
        second, slopes = others.argmax(axis=0), self._slopes @ table
        slopes = slopes.reshape(len(scores), len(slopes) // len(scores), table.shape[1])
        normal = chosen(slopes, first) - chosen(slopes, second)
        steepness = np.sqrt(np.square(normal).sum(axis=0) + 1e-100)
        return first, second, (best - others.max(axis=0)) / steepness, normal
