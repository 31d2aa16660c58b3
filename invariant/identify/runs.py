"""What the order of a log's rows tells, which single pairs cannot.

Summed along a run, the residuals of sensor noise cancel, those of process noise grow as a random
walk does, and those of a state that was not logged grow faster still.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from invariant.arrays import Array
from invariant.identify.pairs import Pairs
from invariant.identify.variance import Variance, uneven_variance

# Residuals have a memory if their sums grow from so many rows to four times as many, by so many
# times a random walk's growth. Few rows show a fast swing, but a filter on the readings also blurs.
_PERSISTENT = {2: 2.5, 8: 2.0}
_FIRST_ROWS = (4, 8, 16, 32, 64)  # of each run, which are compared with the stretches after them
_TRANSIENT = 4.0  # times their mean square. Noise alone stayed below 2 on the sweep's logs
_FEWEST_RUNS = 12
WIDER = 1.15  # than the runs that differ most, as others may differ a little more
_NOTABLE = 0.01  # of a typical move: smaller residuals are not worth a remark
_DELAYED = 0.3  # of the residuals' variance, which earlier inputs explain
_LONGEST_DELAY = 8
_MOST_ROWS = 200_000  # that are kept to replay
_MOST_SHOWN = 3000


@dataclass(frozen=True, eq=False)
class Record:
    """What is kept of the data, in unit coordinates.

    Attributes:
        states: Some of the recorded states. With `noise`, there is one for each of its rows.
        run_length: The rows in a typical run.
        noise: The model's residuals in their order, if they are to be replayed as process noise.
        starts: The rows of `noise` at which runs start.
        doomed: Recorded states of X from which the run went on to leave X.
        doomed_run: For each of those, the number of its run.
        delay: The steps by which the inputs act late.
    """

    states: Array
    run_length: int = 1
    noise: Array | None = None
    starts: Array | None = None
    doomed: Array | None = None
    doomed_run: Array | None = None
    delay: int = 0

    @cached_property
    def starts_differ(self) -> bool:
        """Whether the noise is much larger as a run starts than later on."""
        if self.noise is None or self.starts is None:
            return False
        return bool((_at_the_start(self.noise, self.starts) > _TRANSIENT).any())

    @cached_property
    def variance(self) -> Variance | None:
        """That of the noise, if it depends on the state."""
        if self.noise is None or self.starts is None:
            return None
        return uneven_variance(self.states, self.noise, self.starts)


def running_totals(residuals: Array) -> Array:
    """Row k is the sum of the first k residuals."""
    return np.cumsum(np.vstack([0 * residuals[:1], residuals]), axis=0)


def summed(pairs: Pairs, residuals: Array, span: int) -> Array:
    """The sums of `span` residuals in a row, wherever those belong to one run."""
    totals = running_totals(residuals)
    whole = pairs.run[span - 1 :] == pairs.run[: len(pairs) - span + 1]
    return (totals[span:] - totals[:-span])[whole]


def growth(pairs: Pairs, residuals: Array, span: int) -> Array:
    """For each axis, the mean square of such sums over that of one residual."""
    if span >= len(pairs) or len(sums := summed(pairs, residuals, span)) < 10 * span:
        return np.full(residuals.shape[1], np.nan)
    return np.square(sums).mean(axis=0) / (np.square(residuals).mean(axis=0) + 1e-300)


def find_delay(pairs: Pairs, residuals: Array) -> int:
    """The steps by which the inputs act late, if earlier inputs explain much of the residuals."""
    u, shares = pairs.a[:, : pairs.problem.input_dim], [_DELAYED]
    for delay in range(1, min(_LONGEST_DELAY, len(pairs) - 1) + 1) if u.size else ():
        rows = delay + np.flatnonzero(pairs.run[delay:] == pairs.run[:-delay])
        changes = np.c_[u[rows - delay] - u[rows], u[rows]]
        if len(rows) < 50 * changes.shape[1]:
            break
        left = residuals[rows] - changes @ np.linalg.lstsq(changes, residuals[rows])[0]
        explained = 1 - left.var(axis=0) / (residuals[rows].var(axis=0) + 1e-24)
        notable = residuals[rows].std(axis=0) >= _NOTABLE * pairs.moves.std(axis=0)
        shares.append(explained[notable].max(initial=0))
    return int(np.argmax(shares))


def lacks_a_state(pairs: Pairs, residuals: Array) -> bool:
    """Whether the past predicts the residuals, which it cannot if the logged state is the whole."""
    for span, factor in _PERSISTENT.items():
        short, long = (growth(pairs, residuals, rows) for rows in (span, 4 * span))
        drift = np.sqrt(long) * residuals.std(axis=0) / (4 * span)
        if ((drift > _NOTABLE * pairs.moves.std(axis=0)) & (long > 4 * factor * short)).any():
            return True
    return False


def has_transients(pairs: Pairs, residuals: Array) -> bool:
    """A lag that was not logged soon follows the other states, so it shows only as runs start."""
    excess = _at_the_start(residuals, np.flatnonzero(~pairs.follows))
    notable = residuals.std(axis=0) > _NOTABLE * pairs.moves.std(axis=0)
    return bool((notable & (excess > _TRANSIENT)).any())


def _at_the_start(residuals: Array, starts: Array) -> Array:
    """How many times larger the summed residuals of a run's first rows are than the next ones.

    These are ratios of mean squares, by axis, for each of `_FIRST_ROWS` that enough runs have.
    """
    totals = running_totals(residuals)
    lengths, ratios = np.diff(np.r_[starts, len(residuals)]), [totals[:0]]
    for span in _FIRST_ROWS:
        if len(long := starts[lengths >= 4 * span]) >= _FEWEST_RUNS:
            sums = np.diff(totals[long + span * np.arange(5)[:, None]], axis=0)
            first, *later = np.square(sums).mean(axis=1)
            ratios.append(first / (np.max(later, axis=0) + 1e-300))
    return np.vstack(ratios)


def run_to_run(pairs: Pairs, points: Array, residuals: Array) -> tuple[list[Array], Array]:
    """For a parameter that differs between runs: extreme linear corrections, and what they leave.

    There are none unless the correction from the first half of a run also serves for its second.
    """
    runs = [
        rows
        for rows in np.split(np.arange(len(pairs)), np.flatnonzero(~pairs.follows)[1:])[:500]
        if len(rows) >= 20 * points.shape[1]
    ]

    def correction(rows: Array) -> Array:
        gram = points[rows].T @ points[rows]
        return np.linalg.solve(
            gram + 1e-3 * np.trace(gram) * np.eye(len(gram)), points[rows].T @ residuals[rows]
        )

    def size(values: Array) -> float:
        """Of the sums of eight rows, in which sensor noise has mostly cancelled."""
        totals = values.cumsum(axis=0)
        return float(np.square(totals[8:] - totals[:-8]).sum())

    halves = [np.array_split(rows, 2) for rows in runs]
    before = sum(size(residuals[late]) for _, late in halves)
    after = sum(size(residuals[late] - points[late] @ correction(early)) for early, late in halves)
    if len(runs) < 5 or after > 0.4 * before:
        return [], residuals
    corrections, left = np.array([correction(rows) for rows in runs]), residuals.copy()
    for rows, own in zip(runs, corrections, strict=True):
        left[rows] -= points[rows] @ own
    scores = np.linalg.svd(corrections.reshape(len(runs), -1), full_matrices=False)[0][:, :2]
    return [WIDER * corrections[k] for k in {*scores.argmin(axis=0), *scores.argmax(axis=0)}], left


def keep_record(pairs: Pairs, residuals: Array | None, allowance: float) -> Record:
    """`residuals` are to be replayed. A reading may lie `allowance` outside X through noise."""
    X, firsts = pairs.problem.X.unit, np.flatnonzero(~pairs.follows)
    record = Record(
        pairs.z[:: -(-len(pairs) // _MOST_SHOWN)],
        int(np.median(np.diff(np.r_[firsts, len(pairs)]))),
    )
    if residuals is not None:
        record = replace(
            record,
            states=pairs.z[:_MOST_ROWS],
            noise=residuals[:_MOST_ROWS],
            starts=firsts[firsts < _MOST_ROWS],
        )
    if pairs.problem.action_dim:  # other inputs might have kept those runs in X
        return record
    inside = X.margin(pairs.z) <= allowance
    stay = np.cumsum(~(pairs.follows & np.roll(inside, 1))) - 1  # the number of a stay in X
    exits = np.unique(stay[inside & (X.margin(pairs.z + pairs.moves) > allowance)])
    rows = np.flatnonzero(np.isin(stay, exits) & (X.margin(pairs.z) <= 0))
    rows = rows[:: -(-len(rows) // 20_000) or 1]
    return replace(record, doomed=pairs.z[rows], doomed_run=pairs.run[rows])
