"""Models that are linear in their coefficients, and their least-squares fit."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dgeqrt

from invariant.arrays import Array, blocks, in_blocks, times
from invariant.bases import Splines
from invariant.dynamics import Model
from invariant.identify.base import Samples
from invariant.identify.monomials import Monomials, SomeMonomials
from invariant.identify.multiquadrics import Multiquadrics

Terms = Monomials | SomeMonomials | Multiquadrics | Splines

_COSTS = {Splines: 3.0, Multiquadrics: 1.5}  # of a logarithm and a root, where a product costs 0.5
_PANEL = 32  # columns of LAPACK's recursive QR, which is a quarter faster here than NumPy's
_DEPENDENT = 1e-13  # a column with a smaller square left is a sum of the others


@dataclass(frozen=True, eq=False)
class Linear(Model):
    terms: Terms
    coefficients: Array  # (terms, targets)

    def __call__(self, points: Array) -> Array:
        return in_blocks(self._at, points, self.terms.block)

    def _at(self, points: Array) -> Array:
        return times(self.terms.values(points), self.coefficients)

    @property
    def cost(self) -> float:
        each = _COSTS.get(type(self.terms), 0.5)
        return self.terms.size * (each + 0.04 * self.coefficients.shape[1])


class LeastSquares:
    """One QR factorisation that gives the fit on any number of leading terms."""

    def __init__(self, terms: Terms, samples: Samples, ridge: float = 1e-11) -> None:
        self.terms, self.samples, targets = terms, samples, samples.targets
        # The ridge settles terms that the points cannot tell apart.
        upper = np.eye(terms.size, terms.size + targets.shape[1]) * ridge * np.sqrt(len(samples))
        for rows in blocks(len(samples), max(8 * terms.size, 4000)):
            block = np.c_[terms.values(samples.points[rows]), targets[rows]]
            both = np.vstack([upper, block])
            upper = np.triu(dgeqrt(min(_PANEL, *both.shape), both)[0][: both.shape[1]])
        self.factor, self._right = upper[: terms.size, : terms.size], upper[:, terms.size :]

    def model(self, terms: Terms | None = None) -> Linear:
        """The fit on all terms, or on some leading ones."""
        size = (terms := terms or self.terms).size
        return Linear(terms, np.linalg.solve(self.factor[:size, :size], self._right[:size]))

    def squared_error(self, size: int) -> Array:
        return np.square(self._right[size:]).sum(axis=0)

    @cached_property
    def inverse(self) -> Array:
        """Of the factor. Times its transpose, it is the coefficients' covariance for unit noise."""
        return np.linalg.inv(self.factor)

    def fit_to(self, targets: Array) -> Linear:
        """The fit to other targets, as a correction to the first, which keeps it accurate."""
        first, points = self.model(), self.samples.points
        pull = sum(
            self.terms.values(points[rows]).T @ (targets[rows] - self.samples.targets[rows])
            for rows in blocks(len(points), self.terms.block)
        )
        return Linear(self.terms, first.coefficients + self.inverse @ (self.inverse.T @ pull))


def best_columns(options: Array, residuals: Array, count: int) -> list[int]:
    """Up to `count` columns that explain the residuals best, by orthogonal matching pursuit."""
    gram, pull, picked = options.T @ options, options.T @ residuals, []
    for _ in range(count):
        sizes = gram.diagonal()
        gains = np.square(pull).sum(axis=1) / np.where(sizes > _DEPENDENT, sizes, np.inf)
        if not gains[best := int(gains.argmax())]:
            break
        picked.append(best)
        share = gram[best] / gram[best, best]
        gram, pull = gram - np.outer(share, gram[best]), pull - np.outer(share, pull[best])
    return picked


def trimmed(terms: Terms, samples: Samples) -> tuple[Linear, Samples]:
    """A least-squares fit to the rows that it does not miss by far, and those rows."""
    kept, model = samples, LeastSquares(terms, samples).model()
    for times_median in (2, 2, 3, 5, 5):  # strict at first, while the stray rows still bend the fit
        misses = samples.misses(model)
        kept = samples[misses <= times_median * np.median(misses) + 1e-12]
        model = LeastSquares(terms, kept).model()
    return model, kept
