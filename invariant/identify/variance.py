"""Noise whose size depends on the state, as that of friction or turbulence grows with speed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from invariant.arrays import Array, times

_SPAN = 8  # rows, in whose sum sensor noise has mostly cancelled
_MOST_SUMS, _FEWEST_SUMS = 20_000, 200
_REWEIGHTINGS = 3
_UNEVEN = 4.0  # times the least variance. Noise that is the same everywhere gives about 2 at most
_EVEN_WEIGHT = 0.1  # of the mean variance, so that quiet rows do not take over the fit
_FLOOR = 0.01  # of the mean variance: less is negligible, at a state or on an axis
# Sums that grow by more than so many times a random walk's come from a state that was not logged.
# Its effect is large as a run starts, whatever the logged state is.
_MEMORY = 2.0
_LOUD = 0.95  # the quantile of the variances that is compared with the least


@dataclass(frozen=True, eq=False)
class Variance:
    """For each axis of the noise, a constant plus squares that grow either way from `middle`."""

    middle: Array
    weights: Array

    def __call__(self, z: Array) -> Array:
        return times(_squares(z - self.middle), self.weights[1:]) + self.weights[0]


def uneven_variance(states: Array, noise: Array, starts: Array) -> Variance | None:
    """The variance of the noise at these states, or None if it is much the same at all of them.

    It is fitted by iteratively reweighted least squares. Runs begin at the rows `starts`.
    """
    from scipy.optimize import nnls

    run = np.searchsorted(starts, np.arange(len(noise)), "right")
    span = _SPAN if len(noise) > 2 * _SPAN * len(starts) else 1
    rows = np.flatnonzero(run[span - 1 :] == run[: len(run) - span + 1])
    if len(rows) < _FEWEST_SUMS * span:
        return None
    rows = rows[:: 1 + len(rows) // _MOST_SUMS]
    sizes = np.square(noise[rows + np.arange(span)[:, None]].sum(axis=0))
    sizes /= (means := sizes.mean(axis=0)) + 1e-300
    middle = np.median(states, axis=0)
    terms = np.c_[np.ones(len(rows)), _squares(states[rows + span // 2] - middle)]
    weights = np.eye(terms.shape[1], 1).repeat(noise.shape[1], axis=1)
    for size, own in zip(sizes.T, weights.T, strict=True):
        for _ in range(_REWEIGHTINGS):
            fitted = terms @ own + _EVEN_WEIGHT
            own[:] = nnls(terms / fitted[:, None], size / fitted)[0]
    weights[0] += _FLOOR
    uneven = np.quantile(terms @ weights, _LOUD, axis=0) > _UNEVEN * weights[0]
    uneven &= means > _FLOOR * means.max()
    uneven &= means <= _MEMORY * span * np.square(noise[rows + span // 2]).mean(axis=0)
    weights[1:] *= uneven
    return Variance(middle, weights) if uneven.any() else None


def _squares(offsets: Array) -> Array:
    return np.square(np.concatenate([offsets.T, -offsets.T]).clip(0)).T
