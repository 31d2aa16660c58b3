"""Pairs that are not the system's doing: wild readings, and the rows before a run really starts."""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree

from invariant.arrays import Array, row_max
from invariant.identify.base import Samples
from invariant.identify.linear import trimmed
from invariant.identify.monomials import Monomials
from invariant.identify.pairs import Pairs, fewest_pairs
from invariant.identify.runs import running_totals

_WILD = 9  # times the median residual, which is six standard deviations
_JUMP = 2 * _WILD  # likewise, the miss of a jump away from rest
_HELD = 4 * _WILD  # and the motion that a rig was kept from, which a transient seldom matches
_ROUGH = 1e-4  # of a typical target: the search's rough fit may miss exact data by so much
_SHARED = 0.3  # of a miss, which another pair repeats if it is no wild reading
_AROUND = 15  # rows that show how noisy a run is round a spike
_BENDING = 0.02  # of the rows: more at rest could bend the fit, so it is made without them
_SELDOM = 0.1  # jumps later in the runs, for each one at a start. More show a real disturbance


def find_outliers(samples: Samples) -> Array:
    """The rows that a trimmed polynomial fit misses far more than it misses their neighbours.

    The comparison with neighbours keeps a region where the system really behaves otherwise.
    """
    return _unlike_their_neighbours(samples.points, _scaled_residuals(samples)[0])


def find_spikes(samples: Samples, follows: Array) -> Array:
    """In runs: the pairs into and out of a wild reading.

    A jump that the next row does not undo, such as a bounce, really happened. So did a miss at the
    end of a run that the pair beside it shares, such as the transient of a lag or a filter.
    """
    from scipy.ndimage import median_filter

    scaled = _scaled_residuals(samples)[0]
    size, net = (row_max(np.abs(each)) for each in (scaled, scaled + np.roll(scaled, 1, axis=0)))
    wild = size > _WILD * np.maximum(median_filter(size, _AROUND) / 2, 1)
    undone = follows & wild & (net < 0.35 * size)
    undone &= undone.mean() < 0.005  # many are noise with heavy tails, such as an encoder's
    first, last = ~follows, ~np.roll(follows, -1)
    shared = _is_shared(scaled, scaled[np.arange(len(scaled)) + first - last])
    alone = (first & last) | ((first | last) & ~shared)
    return undone | np.roll(undone, -1) | (alone & _unlike_their_neighbours(samples.points, scaled))


def find_false_starts(pairs: Pairs, free: tuple[int, ...]) -> Array:
    """The first pairs of a run, if the rig is still held, or then jumps to its real start.

    A blow gives such a jump, and so does a logger that writes zeros until its first reading.
    """
    samples, starts = pairs.samples(free), np.flatnonzero(~pairs.follows)
    scaled, usual = _scaled_residuals(samples)
    travel = pairs.problem.X.unit.difference(pairs.z + pairs.moves, pairs.z[starts[pairs.run]])
    away = row_max(np.abs(travel) / usual) > _WILD
    earlier = away.cumsum() - away
    leading = earlier == earlier[starts[pairs.run]]
    departures = np.flatnonzero(leading & away)
    runs, rested = pairs.run[departures], pairs.follows[departures]
    if leading.mean() > _BENDING and (~leading).sum() >= fewest_pairs(samples.dim):
        scaled = _scaled_residuals(samples, ~leading)[0]
    jumps = row_max(np.abs(scaled)) > _JUMP
    jumps &= ~_is_shared(scaled, np.roll(scaled, -1, axis=0))
    # A first pair may be real, unless it leaves from the very same reading as another run's.
    _, kind, count = np.unique(pairs.z[starts], axis=0, return_inverse=True, return_counts=True)
    jumped = jumps[departures] & (rested | (count[kind[runs]] > 1))
    jumped &= (jumps & ~leading).sum() <= _SELDOM * jumped.sum()
    # With inputs, a state at rest may instead show a dead zone or a delay.
    held = _was_held(scaled, starts[runs], departures) & ~jumps[departures] & (not free)
    early = leading & np.isin(pairs.run, runs[held | jumped])
    return early & ((~early).sum() >= fewest_pairs(samples.dim))


def _was_held(scaled: Array, starts: Array, departures: Array) -> Array:
    """Whether the fit expects much motion in these rows, and then agrees at once, unlike a lag."""
    totals, rows = running_totals(scaled), (departures - starts).clip(1)
    later = (departures + 1 + rows // 2).clip(max=len(scaled))
    missed = totals[departures] - totals[starts]
    after = (totals[later] - totals[departures]) * (rows / (later - departures))[:, None]
    return (row_max(np.abs(missed)) > _HELD) & ~_is_shared(missed, after)


def _scaled_residuals(samples: Samples, fitted: Array | None = None) -> tuple[Array, Array]:
    """Those of a trimmed polynomial fit to these rows, over their medians, and the medians."""
    some = samples if fitted is None else samples[fitted]
    terms = Monomials.at_most(samples.dim, min(len(some) / 10, 70), degree=7)
    residuals = samples.residuals(trimmed(terms, some.thinned(4000))[0])
    usual = np.median(np.abs(residuals), axis=0).clip(_ROUGH * samples.targets.std(axis=0) + 1e-9)
    return residuals / usual, usual


def _is_shared(misses: Array, others: Array) -> Array:
    """Whether each row of `others` repeats a good part of that of `misses`."""
    return (misses * others).sum(axis=1) > _SHARED * np.square(misses).sum(axis=1)


def _unlike_their_neighbours(points: Array, scaled: Array) -> Array:
    size, outliers = row_max(np.abs(scaled)), np.zeros(len(points), bool)
    suspects = np.flatnonzero(size > _WILD)
    if suspects.size and len(points) > 50:
        near = KDTree(points, balanced_tree=False).query(points[suspects], 21, eps=0.5)[1][:, 1:]
        unlike = np.abs(scaled[near] - scaled[suspects, None]).max(axis=2)
        alone = np.sort(unlike, axis=1)[:, 1] > _SHARED * size[suspects]
        outliers[suspects] = alone & (size[suspects] > 6 * np.median(size[near], axis=1))
    return outliers
