"""The largest invariant ellipsoid of a linear system, with its gain, for a given rate of decay.

For the ellipsoid dᵀQ⁻¹d ≤ 1 and v = −K d, let M = [I; −K] Q [I; −K]ᵀ. The limits are linear in M,
and so is invariance by the S-procedure: Q ⪰ [A B] M [A B]ᵀ / α + D / (1 − α), where the ellipsoid
with shape D holds the disturbances. A barrier method maximises log det Q. It is written here since
an SDP solver is only an optional dependency.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from invariant.arrays import Array
from invariant.convex.plant import Linearization, spectral_radius

# Rates of decay, as multiples of the slowest mode's. A slow one allows the largest ellipsoid, and a
# fast one withstands disturbances and curvature. Only a feedback can reach those above 1.
_RATES = (0.02, 0.1, 0.25, 0.5, 0.8, 1.5, 3.0)
_FASTEST = 0.3  # a mode that shrinks by more in a step counts as shrinking by this
_NEUTRAL = 1e-7  # a mode that changes by less in a step does not change
_WEIGHTS = (1.0, 10.0, 100.0, 1e3, 1e4)  # of the volume against the barrier, in turn
_NEWTON_STEPS = 60


def shapes(linear: Linearization, D: Array) -> Iterator[tuple[Array, Array]]:
    """Pairs of Q and a gain that keep the limits. There are none if the loop cannot be stable."""
    gains = linear.regulators()
    A, rows = linear.closed(gain := gains[len(gains) // 3])
    if (radius := spectral_radius(A)) > 1 + _NEUTRAL or linear.room.min() <= 0:
        return
    if radius > 1 - _NEUTRAL:
        Q = _neutral_shape(A)
        yield Q * np.min(linear.room**2 / _heights(rows, Q).clip(1e-300)), gain
        return
    for rate in _RATES:
        decay = max(radius, _FASTEST) ** rate
        starts = (_start(linear, D, decay, each) for each in linear.regulators(decay))
        if (M := next((M for M in starts if M is not None), None)) is not None:
            n, M = len(A), _largest(linear, D, decay, M)
            yield M[:n, :n], -np.linalg.solve(M[:n, :n], M[:n, n:]).T


def _neutral_shape(A: Array) -> Array:
    """Circles for the modes that last, and a Lyapunov equation's solution for those that decay."""
    from scipy.linalg import schur, solve_discrete_lyapunov

    modes, vectors = np.linalg.eig(A)
    lasting = vectors[:, np.abs(modes) >= 1 - _NEUTRAL]
    Q = (lasting @ lasting.conj().T).real
    T, basis, count = schur(A, sort=lambda real, imag: np.hypot(real, imag) < 1 - _NEUTRAL)
    if count:
        decaying = solve_discrete_lyapunov(T[:count, :count], np.eye(count))
        Q = Q + basis[:, :count] @ (decaying / np.abs(decaying).max()) @ basis[:, :count].T
    return Q


def _heights(rows: Array, shape: Array) -> Array:
    return ((rows @ shape) * rows).sum(axis=-1)


def _start(linear: Linearization, D: Array, decay: float, gain: Array) -> Array | None:
    """An M a little above the least one that this gain allows, if it is strictly feasible."""
    from scipy.linalg import block_diag, solve_discrete_lyapunov

    (A, rows), (n, m) = linear.closed(gain), linear.B.shape
    if spectral_radius(A) >= decay:
        return None
    least = solve_discrete_lyapunov(A / decay, D / (1 - decay**2))
    if (left := linear.room**2 - _heights(rows, least)).min() <= 0:
        return None
    lift, spread = np.vstack([np.eye(n), -gain]), linear.B @ linear.B.T / decay**2
    more = lift @ solve_discrete_lyapunov(A / decay, np.eye(n) + spread) @ lift.T
    more += block_diag(np.zeros((n, n)), np.eye(m))
    M = lift @ least @ lift.T + more * np.min(left / _heights(linear.rows, more).clip(1e-300)) / 2
    return (M + M.T) / 2


def _largest(linear: Linearization, D: Array, decay: float, M: Array) -> Array:
    n, step = len(D), np.c_[linear.A, linear.B] / decay
    first, second = np.triu_indices(len(M))
    basis = np.zeros((len(first), *M.shape))
    basis[np.arange(len(first)), first, second] = basis[np.arange(len(first)), second, first] = 1

    def blocks(M: Array, constant: float) -> list[Array]:
        """Stacks of matrices that must be positive definite. The first is Q."""
        Q = M[..., :n, :n]
        invariance = Q - step @ M @ step.T - constant * D / (1 - decay**2)
        slack = constant * linear.room**2 - _heights(linear.rows, M)
        return [each[..., None, :, :] for each in (Q, M, invariance)] + [slack[..., None, None]]

    slopes = blocks(basis, 0)
    for weight in _WEIGHTS:
        M = _centred(M, basis, lambda M: blocks(M, 1), slopes, np.array([weight, 1, 1, 1]))
    return M


def _centred(
    M: Array,
    basis: Array,
    blocks: Callable[[Array], list[Array]],
    slopes: list[Array],
    weights: Array,
) -> Array:
    """Newton's method for the largest weighted sum of the blocks' log determinants."""

    def worth(M: Array) -> float:
        try:
            roots = [np.linalg.cholesky(each).diagonal(0, 1, 2) for each in blocks(M)]
        except np.linalg.LinAlgError:
            return -np.inf
        return float(2 * weights @ [np.log(each).sum() for each in roots])

    current = worth(M)
    for _ in range(_NEWTON_STEPS if np.isfinite(current) else 0):
        rise, curvature = np.zeros(len(basis)), np.zeros((len(basis), len(basis)))
        for weight, block, slope in zip(weights, blocks(M), slopes, strict=True):
            inverse = np.linalg.inv(np.linalg.cholesky(block))
            whitened = inverse @ slope @ inverse.mT
            rise += weight * np.einsum("kbii->k", whitened)
            curvature += weight * (flat := whitened.reshape(len(basis), -1)) @ flat.T
        scale = np.sqrt(curvature.diagonal())
        scaled = curvature / np.outer(scale, scale) + 1e-13 * np.eye(len(scale))
        move = np.linalg.solve(scaled, rise / scale) / scale
        if (gain := rise @ move) < 1e-2:
            break
        for length in 0.5 ** np.arange(30):
            tried = M + length * np.tensordot(move, basis, 1)
            if (higher := worth(tried)) > current + 0.1 * length * gain:
                break
        else:
            break
        M, current = tried, higher
    return M
