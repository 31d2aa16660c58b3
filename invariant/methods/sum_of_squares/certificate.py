"""The check of a certificate, which takes nothing from a solver but its numbers.

If v − α·v∘f ≥ −ε wherever x and f(x) are in X, then summing along an orbit that stays in X gives
v ≥ −ε/(1 − α) on the invariant set. So only the first identity matters; w just makes the set small.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from invariant.arrays import Array
from invariant.bases import Legendre
from invariant.methods.sum_of_squares.interior_point import solve_interior_point
from invariant.methods.sum_of_squares.polynomials import PolynomialMap
from invariant.methods.sum_of_squares.program import Identity, Program, moments, squares
from invariant.solvers import SolverError

_EPS = np.finfo(float).eps
_LARGEST_LEVEL = 0.01  # v falls from 0 to about −1 away from the set


@dataclass(frozen=True)
class Checker:
    """Checks claims that v − α·v∘f is a sum of squares in the blocks of `identity`."""

    f: PolynomialMap
    discount: float
    features: Legendre
    identity: Identity

    def level(self, coefficients: Array, grams: list[Array]) -> float:
        """A number ℓ for which v ≥ −ℓ on the invariant set. A large one is refused."""
        residual = self.shortfall(coefficients, grams)
        if residual > 0:
            residual *= self._largest_square
        misfit = self.discount * self.f.misfit * _steepness(self.features, coefficients)
        level = (residual + misfit) / (1 - self.discount)
        if not level <= _LARGEST_LEVEL:
            cause = "rounding in the map" if misfit > residual else "what its identity leaves over"
            raise SolverError(
                f"The certificate fails its check: {cause} would move the level by {level:.1e}, "
                f"and {_LARGEST_LEVEL} is allowed."
            )
        return level

    def shortfall(self, coefficients: Array, grams: list[Array]) -> float:
        """A number ρ for which v − α·v∘f ≥ −ρ·|p|² wherever x and f(x) are in X."""
        if not all(np.isfinite(part).all() for part in (coefficients, *grams)):
            raise SolverError("The certificate fails its check: it holds NaN or inf.")
        # The left side is worked out afresh, from the very coefficients that the set will have.
        z = self.identity.points
        here, there = (self.features.combine(at, coefficients) for at in (z, self.f(z)))
        return _shortfall(self.identity, (here - self.discount * there) * self.identity.one, grams)

    @cached_property
    def _largest_square(self) -> float:
        """A bound t on |p|² over the region, from a checked certificate of t − |p|² ≥ 0."""
        one, unit = self.identity.one, np.ones((1, 1))
        under = replace(self.identity, linear=one[:, None], constant=-np.ones(len(one)))
        # t ≥ 0 keeps the program bounded when the region is empty.
        positive = Identity(unit, np.zeros(1), [(unit[0], unit)], unit[0], unit, 1)
        for answer in solve_interior_point(Program(np.ones(1), [under, positive]), gap=0.5):
            bound = max(float(answer.y[0]), _EPS)
            if (missing := _shortfall(under, bound * one - 1, answer.grams[0])) < 1:
                return bound / (1 - missing)
        return np.inf


def _shortfall(identity: Identity, left: Array, grams: list[Array]) -> float:
    """A number ρ for which a polynomial is at least −ρ·|p|² on the whole region.

    `left` holds its values over |p|² at the identity's points. What the squares leave of it is a
    polynomial that the nodes determine, so it is pᵀRp for some R, and joins the first Gram matrix.
    The bound assumes that rounding at each node is at most four times the largest residual then
    left at any point, spare ones included.
    """
    first, *others = ((Q + Q.T) / 2 for Q in grams)
    others = [Q + max(-_lowest_eigenvalue(Q), 0) * np.eye(len(Q)) for Q in others]
    nodes = identity.at_nodes()
    p = nodes.blocks[0][1]
    kernel = (p @ p.T) ** 2
    if (firmness := _lowest_eigenvalue(kernel)) <= 0:
        return np.inf
    residual = left[: nodes.count] - squares(nodes.blocks, [first, *others])
    first = first + moments(nodes.blocks[0], np.linalg.solve(kernel, residual))
    rounding = 4 * np.abs(left - squares(identity.blocks, [first, *others])).max()
    # Errors e at the nodes are pᵀEp for an E of norm at most |e|/√firmness.
    return float(max(rounding * np.sqrt(nodes.count / firmness) - _lowest_eigenvalue(first), 0))


def _steepness(features: Legendre, coefficients: Array) -> float:
    """A bound on how much v changes in the unit box when no coordinate moves by more than 1."""
    k = features.powers  # on [−1, 1], |Pₖ| ≤ 1 and |Pₖ'| ≤ k(k + 1)/2
    slopes = features.norms[k].prod(axis=1) * (k * (k + 1) / 2).sum(axis=1)
    return float(np.abs(coefficients) @ slopes)


def _lowest_eigenvalue(matrix: Array) -> float:
    """Less an allowance for LAPACK's rounding."""
    values = np.linalg.eigvalsh(matrix)
    return float(values[0] - len(values) * _EPS * np.abs(values).max())
