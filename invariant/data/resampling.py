"""Signals with their own time stamps, brought to one even step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from invariant.arrays import Array
from invariant.data.runs import stretches
from invariant.data.wraps import whole_turns
from invariant.limits import MAX_PAIRS, require_at_most, require_memory

# A gap is a step that is longer than dt and is an outlier among its neighbours, by a Tukey fence.
_NEIGHBOURS = (31, 301)  # few follow a change of rate, and many are steady against chance
_EVEN_FENCE = 0.5  # of their median, on top of it: at an even rate, one lost sample is a gap
_SPREAD_FENCE = 10  # times their spread, so that a variable step has no gaps by chance
_LONGEST = 20  # times their median: states are never interpolated over more
_FINEST = 100  # new steps in a recorded one; more suggests that dt is in another unit
_FINEST_OF_TICKS = 10  # the same, where stamps are whole numbers, as milliseconds are
_ROUNDING = 1e-3  # of dt: stamps this close are the same time


@dataclass(frozen=True)
class _Signal:
    """Samples, which neighbours have no gap between them, and the times between the gaps."""

    time: Array
    values: Array
    linked: Array
    begins: Array
    ends: Array


def resampled(time: Array, x: Array, u: Array, dt: float) -> list[Array]:
    """Tables of the states and inputs every dt, one for each span in which all are known.

    The time must not fall. NaN marks a row in which a signal has no sample. States are interpolated
    by monotone cubics, which do not overshoot on noise. Inputs are held.
    """
    if not (np.isfinite(x).any(axis=0).all() and np.isfinite(u).any(axis=0).all()):
        return []
    smooth = [_signal(time, values, dt, held=False) for values in x.T]
    held = [_signal(time, values, dt, held=True) for values in u.T]
    grid, firsts = _grid([*smooth, *held], dt)
    if not grid.size:
        return []
    columns = [interpolated(s.time, s.values, s.linked, grid) for s in smooth]
    columns += [s.values[np.searchsorted(s.time, grid + _ROUNDING * dt, "right") - 1] for s in held]
    return np.split(np.column_stack(columns), firsts[1:])


def _signal(time: Array, values: Array, dt: float, held: bool) -> _Signal:
    time, values = time[np.isfinite(values)], values[np.isfinite(values)]
    last = np.append(np.diff(time) > 0, True)  # a solver logs both sides of an event
    time, values = time[last], values[last]
    steps = np.diff(time) if len(time) > 1 else np.array([np.inf if held else dt])
    if not held and np.median(steps) > (_FINEST if (time % 1).any() else _FINEST_OF_TICKS) * dt:
        raise ValueError(
            f"dt is {dt:g}, but the recorded step is {np.median(steps):.4g}, so nearly every pair "
            "would be made up. Give dt in the unit of the time column."
        )
    usual, spread = np.max([_usual_and_spread(steps, size) for size in _NEIGHBOURS], axis=0)
    longest = usual + _SPREAD_FENCE * spread
    fence = longest + _EVEN_FENCE * usual
    fence = np.maximum(fence if held else np.minimum(fence, _LONGEST * usual), (1 + _ROUNDING) * dt)
    starts, stops = stretches(linked := (steps <= fence)[: len(time) - 1])
    # An input's last value stays in force until the next would have been due.
    linger = longest[(stops - 2).clip(0)] if held else 0
    return _Signal(time, values, linked, time[starts], time[stops - 1] + linger)


def _usual_and_spread(steps: Array, size: int) -> tuple[Array, Array]:
    """The running median, and how far the 80th percentile lies above it."""
    from scipy.ndimage import percentile_filter

    size = min(size, len(steps) | 1)
    usual, long = (percentile_filter(steps, rank, size, mode="mirror") for rank in (50, 80))
    return usual, np.subtract(long, usual, out=np.zeros(len(steps)), where=long > usual)


def _grid(signals: Sequence[_Signal], dt: float) -> tuple[Array, Array]:
    """Times that start anew in each span that all signals cover, so that pauses cost nothing."""
    begins = np.unique(np.concatenate([signal.begins for signal in signals]))
    ends = np.append(begins[1:], np.inf)
    for signal in signals:
        stretch = np.searchsorted(signal.begins, begins, "right") - 1
        ends = np.minimum(ends, np.where(stretch < 0, -np.inf, signal.ends[stretch]))
    steps = np.floor((ends - begins) / dt + _ROUNDING)
    begins, counts = begins[steps >= 1], steps[steps >= 1].astype(int) + 1
    require_at_most(int(counts.sum()), MAX_PAIRS, "pairs", "Give a longer dt.")
    require_memory(48.0 * counts.sum() * len(signals), "Resampling", "Give a longer dt.")
    ticks = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    return np.repeat(begins, counts) + ticks * dt, np.flatnonzero(ticks == 0)


def interpolated(time: Array, values: Array, linked: Array, grid: Array) -> Array:
    """Monotone cubics through each chain of linked samples, on a rising grid. Elsewhere NaN."""
    from scipy.interpolate import PchipInterpolator

    turns, result = whole_turns(values, linked), np.full(len(grid), np.nan)
    for start, stop in zip(*stretches(linked), strict=True):
        if stop - start > 1:
            own = slice(start, stop)
            end = time[stop - 1] + 2 * _ROUNDING * np.ptp(grid[:2])
            rows = slice(*np.searchsorted(grid, [time[start], end]))
            result[rows] = PchipInterpolator(time[own], values[own] - turns[own])(grid[rows])
    return result + turns[np.searchsorted((time[:-1] + time[1:]) / 2, grid)]  # as the nearest wraps
