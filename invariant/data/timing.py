"""What the time column says: which rows follow each other by one step."""

from __future__ import annotations

import numpy as np

from invariant.arrays import Array
from invariant.data.runs import counted

_JITTER = 0.15  # of one step
_DRIFT = 0.045  # of the mean over _WINDOW steps, in which jitter averages out
_WINDOW = 50
_STREAK = 10  # this many odd steps in a row are another rate, not gaps
_NO_TIME = "If the rows are evenly spaced whatever the time or index says, give --time ''."


def regular_steps(time: Array, linked: Array) -> tuple[Array, float, str]:
    """Which of the linked neighbours are one step apart, that step, and a note on the others."""
    steps = np.diff(time)[linked]
    forward, back, still = steps > 0, int((steps < 0).sum()), int((steps == 0).sum())
    if still > max(2, 0.1 * len(steps)):
        raise ValueError(
            f"The time stands still in {still:,} of {len(steps):,} steps. Write the time with "
            f"more digits, or name the column that tells runs apart (--run). {_NO_TIME}"
        )
    if back > forward.sum() or not forward.any():
        raise ValueError(f"The time does not rise. Sort the rows, oldest first. {_NO_TIME}")
    step = np.quantile(steps[forward], 0.5, method="lower")
    regular = np.abs(steps / step - 1) <= _JITTER
    odd = forward & ~regular
    _require_one_rate(steps, step, regular, odd, np.cumsum(~linked)[linked] + np.cumsum(steps < 0))
    gaps = int((odd & (steps > step)).sum())
    splits = {
        "gap": gaps,
        "restart": back,
        "repeated time": still,
        "short step": int(odd.sum()) - gaps,
    }
    found = ", ".join(counted(count, what) for what, count in splits.items() if count)
    result = linked.copy()
    result[linked] = regular
    mean = float(steps[regular].mean())
    return (
        result,
        mean,
        f"The time step is {mean:.4g}" + (f"; no pair spans {found}." if found else "."),
    )


def _require_one_rate(steps: Array, step: float, regular: Array, odd: Array, run: Array) -> None:
    # Lost samples leave gaps of whole steps, and pauses leave long ones.
    off_grid = odd & (steps < 5 * step) & (np.abs(steps / step - np.rint(steps / step)) > _JITTER)
    off_grid |= odd & (steps < step)
    streaks = np.bincount(np.cumsum(~odd), odd)
    odd_runs = (np.bincount(run, odd) >= 3) & (np.bincount(run, regular) == 0)
    shown = None
    if off_grid.sum() > max(2, 0.1 * len(steps)) or streaks.max() >= _STREAK or odd_runs.any():
        shown = np.r_[step, np.quantile(steps[odd], [0.1, 0.5, 0.9], method="lower")]
    else:
        even, run = steps[regular], run[regular]
        windows = even[: len(even) // _WINDOW * _WINDOW].reshape(-1, _WINDOW).mean(axis=1)
        sizes = np.bincount(run)
        long = sizes >= _WINDOW // 2
        means = np.r_[windows, np.bincount(run, even)[long] / sizes[long]]
        if means.size and np.abs(means / np.median(means) - 1).max() > _DRIFT:
            shown = np.array([means.min(), means.max()])
    if shown is not None:
        listed = ", ".join(dict.fromkeys(f"{value:.3g}" for value in np.sort(shown)))
        raise ValueError(
            f"The time steps differ ({listed}), but pairs must all span the same time. "
            f"Give dt (--dt) to resample, or keep the part that has one step. {_NO_TIME}"
        )
