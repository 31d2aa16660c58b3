"""A linear program with hard and soft rows, and the check of a proposed solution."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from invariant.arrays import Array


class SolverError(ValueError):
    """No back end found a solution that passes the check."""


class LazyRows(Protocol):
    """A matrix that may be too large to hold. An array is one too."""

    def __getitem__(self, rows: Array, /) -> Array: ...

    def __matmul__(self, x: Array, /) -> Array: ...


@dataclass(frozen=True, eq=False)
class LinearProgram:
    """Minimise cost·x + Σ weightᵢ·max(0, rowᵢ·x − limitᵢ) over free x.

    A row of infinite weight is hard: it must hold.
    """

    cost: Array
    rows: LazyRows
    limits: Array
    weights: Array

    @cached_property
    def soft(self) -> Array:
        return np.isfinite(self.weights)

    def spread_rows(self, count: int) -> Array:
        """Numbers of up to `count` rows from all over the program, in step with no pattern."""
        total = len(self.limits)
        return np.sort(np.random.default_rng(0).choice(total, min(count, total), replace=False))

    @cached_property
    def whitening(self) -> Array:
        """W for which rows @ W has nearly orthogonal columns with entries of about 1."""
        sample = self.rows[self.spread_rows(5 * len(self.cost) + 1000)]
        gram = sample.T @ sample / len(sample)
        size = np.sqrt(gram.diagonal())
        size[size == 0] = 1
        # The shift keeps the factor finite when columns repeat each other.
        gram = gram / np.outer(size, size) + 2e-15 * len(size) * np.eye(len(size))
        factor = np.linalg.cholesky(gram)
        whitening = _invert_lower(factor).T / size[:, None]
        # Drop the directions that change nothing: a back end would chase their rounding errors.
        weak = factor.diagonal() < 1e-5
        pull = np.abs(self.cost @ whitening)
        for column in np.flatnonzero(weak & (pull <= 1e-4 * pull[~weak].max(initial=0))):
            if np.abs(self.rows @ whitening[:, column]).max() < 1e-4:
                whitening[:, column] = 0
        return whitening

    def objective(self, x: Array, overshoot: Array) -> float:
        return float(self.cost @ x + self.weights[self.soft] @ overshoot[self.soft].clip(0))

    def checked(self, x: Array, duals: Array, solver: str, tolerance: float) -> Solution:
        """Recompute feasibility on every row, and optimality from the duals."""
        overshoot = self.rows @ x - self.limits
        objective = self.objective(x, overshoot)
        duals = np.clip(duals, 0, self.weights)
        used = np.flatnonzero(duals)
        imbalance = (self.cost + duals[used] @ self.rows[used]) @ self.whitening
        force = np.linalg.norm(self.cost @ self.whitening) + duals.sum()
        violation = float(overshoot[~self.soft].max(initial=0))
        errors = [
            violation / (1 + np.abs(self.limits[used]).max(initial=0)),
            np.abs(imbalance).max() / max(force, 1e-300),
            abs(objective + duals @ self.limits) / (1 + abs(objective)),
        ]
        if not np.max(errors) <= tolerance:
            raise SolverError(f"its answer is off by {np.max(errors):.1e} when checked")
        return Solution(x, objective, violation, solver)


@dataclass(frozen=True, eq=False)
class Solution:
    x: Array
    objective: float
    violation: float  # the largest on any hard row
    solver: str


def _invert_lower(matrix: Array) -> Array:
    """By halves, so as to stay within NumPy's BLAS: alternating with SciPy's own thrashes."""
    if len(matrix) <= 64:
        return np.linalg.inv(matrix)
    half = len(matrix) // 2
    inverse = np.zeros_like(matrix)
    top = inverse[:half, :half] = _invert_lower(matrix[:half, :half])
    bottom = inverse[half:, half:] = _invert_lower(matrix[half:, half:])
    inverse[half:, :half] = -bottom @ (matrix[half:, :half] @ top)
    return inverse
