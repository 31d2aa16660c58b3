"""Rates of change from recorded positions, by a Savitzky-Golay filter."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from invariant.arrays import Array, finite_rows
from invariant.data.runs import counted, stretches
from invariant.data.wraps import whole_turns

_DEGREE = 4
# Rows in a fit. The widest smooths an encoder's steps; the narrowest only interpolates.
_WINDOWS = (11, 9, 7, 5)
_BIAS = 0.01  # of the rate's size: what smoothing may take from it beyond the noise
_NOISE_ORDER = 6  # differences of this order hold little but the noise


def with_rates(
    x: Array, linked: Array, axes: Sequence[int], dt: float, names: Sequence[str]
) -> tuple[Array, tuple[str, ...], list[str]]:
    """The states with the rates of `axes` appended, their names, and notes.

    `linked` says which neighbouring rows are one step apart. No fit spans a break or a missing
    position. A row whose stretch is too short for one gets NaN.
    """
    if len(set(axes)) < len(axes):
        raise ValueError("rates names a state twice. Give each once.")
    known = finite_rows(x[:, list(axes)])
    starts, stops = stretches(linked & known[:-1] & known[1:])
    first, length = (np.repeat(values, stops - starts) for values in (starts, stops - starts))
    rows = np.flatnonzero(length >= _WINDOWS[-1])
    if not rows.size:
        raise ValueError(
            f"A rate needs {_WINDOWS[-1]} rows in a row, and no run has that many. "
            "Record longer runs, or record the rates too."
        )
    rates, notes = np.full((len(x), len(axes)), np.nan), []
    for rate, axis in zip(rates.T, axes, strict=True):
        position = x[rows, axis] - whole_turns(x[rows, axis], np.diff(first[rows]) == 0)
        slopes, window = _slopes(position, rows - first[rows], length[rows])
        rate[rows] = slopes / dt
        notes.append(
            f"The rate of {names[axis] if names else f'state {axis}'} is from a Savitzky-Golay "
            f"filter ({window} rows, degree {_DEGREE}) with a time step of {dt:.4g}."
        )
    if short := int(known.sum()) - len(rows):
        notes.append(
            f"Runs under {_WINDOWS[-1]} rows give no rate: {counted(short, 'row')} in all."
        )
    added = [f"{names[axis]} rate" for axis in axes] if names else []
    return np.hstack([x, rates]), (*names, *added), notes


def _slopes(position: Array, place: Array, length: Array) -> tuple[Array, int]:
    """The change a step at each row, from the widest window that does not flatten the motion."""
    middle = (place >= _WINDOWS[0] // 2) & (place < length - _WINDOWS[0] // 2)
    if not middle.any():  # noise cannot be told from motion, so smooth the least
        return _filtered(position, place, length, _WINDOWS[-1]), _WINDOWS[-1]

    def size(values: Array) -> float:
        return float(np.sqrt(np.mean(values[middle] ** 2)))

    sharpest = _filtered(position, place, length, _WINDOWS[-1])
    difference = np.diff(np.eye(_NOISE_ORDER + 1), _NOISE_ORDER)[:, 0]
    noise = size(np.convolve(position, difference / np.linalg.norm(difference), "same"))
    # Noise alone sets two windows apart by about its own size.
    allowed = 2 * noise + _BIAS * size(sharpest)
    for window in _WINDOWS[:-1]:
        if size((slopes := _filtered(position, place, length, window)) - sharpest) <= allowed:
            return slopes, window
    return sharpest, _WINDOWS[-1]


def _filtered(position: Array, place: Array, length: Array, window: int) -> Array:
    """All stretches at once. At their ends the window stops, and the fit is read off its centre."""
    from scipy.signal import savgol_coeffs

    weights = np.zeros((window + 1, window, window))
    for rows in range(_WINDOWS[-1], window + 1):
        for at in range(rows):
            weights[rows, at, :rows] = savgol_coeffs(rows, _DEGREE, deriv=1, pos=at, use="dot")
    span = length.clip(max=window)
    within = place - (place - window // 2).clip(0, length - span)
    start = np.arange(len(position)) - within
    slopes = np.zeros(len(position))
    for k in range(window):
        slopes += weights[span, within, k] * (position[start + span.clip(max=k + 1) - 1] - position)
    return slopes
