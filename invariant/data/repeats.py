"""A sensor that is slower than the log, so that each of its readings is written several times.

The repeats lag behind the other states, which would tilt the set.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from invariant.arrays import Array
from invariant.data.resampling import interpolated
from invariant.data.wraps import whole_turns

_FEWEST = 20  # large changes
_LARGE = 3.5  # times the least change: so large a one seldom follows a repeat through rounding
_USUALLY = 0.6  # of the large changes follow a repeat, if the log is 1.6 times as fast or more
_JITTER = 0.2  # of the rows for which a reading stands, by which they may vary, beyond one row
_SMOOTH = 0.5  # of the readings' spread: a command that is drawn anew changes by more than this


def without_repeats(x: Array, linked: Array, names: Sequence[str]) -> tuple[Array, list[str]]:
    """The states with such repeats interpolated, or NaN at the ends of runs, and notes.

    `linked` says which neighbouring rows are one step apart.
    """
    notes = []
    for axis, values in enumerate(x.T):
        joined = linked & np.isfinite(values[:-1]) & np.isfinite(values[1:])
        if (values[1:] == values[:-1])[joined].sum() < _FEWEST:
            continue
        rows, fresh = np.arange(len(x)), np.r_[False, joined & (values[1:] != values[:-1])]
        age = rows - np.maximum.accumulate(rows * (fresh | np.r_[True, ~joined]))
        if period := _period(values - whole_turns(values, joined), fresh, age):
            known, run = rows[fresh | (age > period)], np.cumsum(np.r_[0, ~joined])
            x = x.copy()
            x[:, axis] = interpolated(known, values[known], np.diff(run[known]) == 0, rows)
            notes.append(
                f"{names[axis] if names else f'State {axis}'} is read anew only every "
                f"{period} rows or so. Its repeats were replaced by interpolation, "
                "and count as missing at the ends of runs."
            )
    return x, notes


def _period(values: Array, fresh: Array, age: Array) -> int:
    """The most rows for which a reading usually stands, or 0 if repeats have no steady rhythm."""
    rows = np.flatnonzero(fresh)
    changes, stood = np.abs(values[rows] - values[rows - 1]), age[rows - 1] + 1
    # A run may start at any time between two readings.
    large = (changes > _LARGE * changes.min(initial=np.inf)) & fresh[rows - stood]
    if large.sum() < _FEWEST or np.mean(stood[large] > 1) < _USUALLY:
        return 0
    short, long = np.quantile(stood[large], [0.1, 0.9], method="nearest")
    smooth = np.median(changes) < _SMOOTH * values[rows].std()
    return int(long) if smooth and long - short <= 1 + _JITTER * short else 0
