"""A Gram matrix and its slack as the interior-point method moves them.

LAPACK is called directly: on blocks this small, its usual wrappers take as long as the work.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.linalg import lapack

from invariant.arrays import Array
from invariant.methods.sum_of_squares.program import TRACE_PRICE, Block, moments


class Cone:
    """Q and its slack S, kept as the Nesterov-Todd scaling that makes both diag(spectrum).

    With R for the scaling, Q = R·diag(spectrum)·Rᵀ and RᵀSR = diag(spectrum). The steps dQ and
    dS, and the basis in `block`, are in the same coordinates.
    """

    def __init__(self, g: Array, p: Array) -> None:
        self._p = np.ascontiguousarray(p)
        self._scaling = np.eye(p.shape[1]) / 10**0.5  # S = 10: slacks that start too small jam
        self.spectrum = np.ones(p.shape[1])
        self.block: Block = (g, self._p @ self._scaling)

    def gap(self) -> float:
        return float(self.spectrum @ self.spectrum)

    def gram(self) -> Array:
        root = self._scaling * np.sqrt(self.spectrum)
        return root @ root.T

    def values(self) -> Array:
        """g·pᵀQp at each node."""
        g, scaled = self.block
        return g * (scaled**2 @ self.spectrum)

    def predict(self, dual: Array) -> None:
        """Start a step straight to the optimum."""
        D = np.diag(self.spectrum)
        wanted = TRACE_PRICE * (self._scaling.T @ self._scaling) - moments(self.block, dual)
        self._slack_error = wanted - D
        self._aim(-D)

    def recentre(self, mean: float) -> None:
        """Start a step to the central path, allowing for the curvature that the last one showed."""
        d, product = self.spectrum, self.dQ @ self.dS
        self._aim(np.diag(mean / d - d) - (product + product.T) / np.add.outer(d, d))

    def _aim(self, total: Array) -> None:
        self.dQ, self.dS = total - self._slack_error, self._slack_error.copy()

    def correct(self, dual_change: Array) -> None:
        self.dQ += (shift := moments(self.block, dual_change))
        self.dS -= shift

    def advance(self, primal: float, dual: float) -> None:
        D = np.diag(self.spectrum)
        (root,) = succeeded(*lapack.dpotrf((D + primal * self.dQ).T, lower=1))
        # Near the central path these eigenvalues are alike, so squaring them loses nothing.
        squared, turn = succeeded(*lapack.dsyevd(root.T @ (D + dual * self.dS) @ root, lower=1))
        self.spectrum = np.sqrt(squared)
        self._scaling = self._scaling @ (root @ turn / np.sqrt(self.spectrum))
        np.matmul(self._p, self._scaling, out=self.block[1])


def reach(moves: Iterable[tuple[Array, Array]], step: float) -> float:
    """The longest step, up to this one, that keeps each diag(d) + step·move semidefinite."""
    for d, move in moves:
        # A Cholesky factor shows that a block sets no limit, at a sixth of an eigenvalue's cost.
        if lapack.dpotrf((np.diag(d) + step * move).T, lower=1, clean=0, overwrite_a=1)[1]:
            relative = move / np.sqrt(np.outer(d, d))
            lowest, *_ = succeeded(*lapack.dsyevr(relative.T, compute_v=0, range="I", iu=1))
            step = 1 / max(-lowest[0], 1 / step)
    return step


def succeeded(*results: Any) -> tuple[Any, ...]:
    """The results of a LAPACK routine, less the status that comes last."""
    if results[-1]:
        raise np.linalg.LinAlgError
    return results[:-1]
