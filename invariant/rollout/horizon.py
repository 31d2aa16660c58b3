"""The horizon search: how long uniform states go on leaving X."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from invariant.arrays import Array
from invariant.progress import progress
from invariant.rollout.drift import trouble_ahead
from invariant.rollout.loop import HARMLESS, Loop
from invariant.rollout.orbits import exit_times, follow

_MOST_STATES = 400_000
_WORK = 2e8  # nanoseconds for a round: a long round follows fewer states
_FEW = 200  # orbits that are followed however long a round is
_SETTLING = 2000  # orbits that are followed to the target
_SNAPSHOTS = 12  # in each round
_RETRACED = 4  # times the late exit: for so long an orbit that left is followed again
_MOST_RETRACED = 150_000  # states on such orbits
_CHECKED_ROUNDS = (5, 6, 7)  # whose exits come so late that the strides' errors may be their cause
_THIN_TAIL = 0.01  # of the orbits: so many may leave in the last round, as where none is damped


class StridesDrift(Exception):
    """Orbits leave X through the errors of the strides, which add up if nothing damps them."""


@dataclass(frozen=True)
class Orbits:
    """What a horizon search saw.

    Attributes:
        horizon: Steps, in the later half of which no orbit left X.
        share: The share of the states that stayed.
        settled: False if orbits were still leaving or drifting when the search gave up.
        late_exit: The step by which 99% of the states that left had done so.
        safe: Snapshots of the orbits that stayed, shape (times, orbits, n).
        unsafe: States on the orbits that left.
        stranded: Like `safe`, for the orbits that stayed in X but did not settle in the target.
    """

    horizon: int
    share: float
    settled: bool
    late_exit: int
    safe: Array
    unsafe: Array
    stranded: Array


def search_horizon(
    loop: Loop, rng: np.random.Generator, survivors: int, strides: int, relaxation: float = 0.0
) -> Orbits:
    """Double the horizon until a round loses no state, and a few orbits far ahead lose none.

    It starts so many states that about `survivors` stay, and gives up after about `strides`.
    """
    # Rounds are measured in the strides in which a state moves a quarter of a half-width.
    unit = int(np.clip(0.25 / loop.pace / loop.stride, 1, 32))
    most = strides * min(unit, 4)
    trial = exit_times(loop, loop.X.sample(1000, rng), 4 * unit * loop.stride, None, relaxation)
    z = loop.X.sample(min(survivors * 1000 // (1 + np.isinf(trial).sum()), _MOST_STATES), rng)
    exits, alive = np.full(len(z), np.inf), np.arange(len(z))
    snapshots = [(alive, z)]
    done, due, share, settled = 0, 8.0 * unit, 1.0, True
    checked = [4 * unit * 2**k for k in _CHECKED_ROUNDS]

    def run(span: int, z: Array, deadline: float) -> tuple[Array, Array]:
        """The rows of `alive` that last for one more round, and their states."""
        # Uneven times cannot fall into step with a cycle.
        marked = {*rng.integers(span, size=_SNAPSHOTS).tolist(), span - 1}
        for k, (gone, rows, y) in enumerate(follow(loop, z, span, None, relaxation, deadline)):
            exits[alive[gone]] = (done + k + 1) * loop.stride
            if k in marked:
                snapshots.append((alive[rows], y))
            bar.update(loop.stride)
        return rows, y

    with progress("Finding the horizon", unit="steps") as bar:
        while len(alive):
            span = max(done, 4 * unit)
            alive = alive[: max(int(_WORK / span / loop.cost), _FEW) if done else None]
            rows, z = run(span, start := z[: len(alive)], np.inf)
            if loop.stride > 1 and done in checked and len(rows) < len(start):
                _confirm_exits(loop, np.delete(start, rows, axis=0), span, relaxation)
            kept = len(rows) / len(alive)
            alive, share, done = alive[rows], share * kept, done + span
            if done >= most:
                settled = not len(alive) or (
                    kept > 1 - _THIN_TAIL
                    and not trouble_ahead(loop, z[:_FEW], 96 * unit, most, despite_exits=True)
                )
                break
            if kept == 1 and done >= due:
                trouble = trouble_ahead(loop, z[:_FEW], max(3 * done, 96 * unit), most, relaxation)
                due, settled = done + trouble, trouble != np.inf
                if trouble in (0, np.inf):
                    break
        lasting, before_the_target = alive[:_SETTLING], len(snapshots)
        if loop.dynamics.problem.T and len(alive):
            alive = lasting
            wait = _time_to_settle(loop, z[:_SETTLING], done, most, relaxation)
            rows, z = run(wait + (done + wait) // 2, z[:_SETTLING], wait)
            alive, share = alive[rows], share * len(rows) / len(alive)
            done += wait + (done + wait) // 2
            # A drift matters only if it is among the orbits that have reached the target.
            settled = settled or not trouble_ahead(loop, z[:_FEW], 96 * unit, most, relaxation)
    left = np.isfinite(exits)

    def snapshots_of(orbits: Array, count: int) -> Array:
        return np.stack([z[np.searchsorted(rows, orbits[:500])] for rows, z in snapshots[:count]])

    safe = snapshots_of(alive, len(snapshots))
    stranded = snapshots_of(np.setdiff1d(lasting, alive), before_the_target)
    late_exit = int(np.quantile(np.r_[1, exits[left]], 0.99))
    lives = exits[left].clip(max=_RETRACED * late_exit) // loop.stride
    unsafe = _retraced(loop, snapshots[0][1][left], lives, relaxation)
    return Orbits(done * loop.stride, share, settled, late_exit, safe, unsafe, stranded)


def _retraced(loop: Loop, z: Array, lives: Array, relaxation: float) -> Array:
    """These states, and all that follow the longest-lived of them for their `lives` in strides.

    An undamped orbit that leaves late may come near the safe ones at only a few of its steps.
    """
    order = np.argsort(-lives, kind="stable")
    order = order[lives[order].cumsum() <= _MOST_RETRACED]
    orbits = follow(loop, z[order], int(lives[order].max(initial=0)), None, relaxation)
    return np.vstack([z, *(states for _, _, states in orbits)])


def _confirm_exits(loop: Loop, z: Array, strides: int, relaxation: float) -> None:
    """Most of these states, which leave X within so many strides, must do so in shorter ones."""
    single, y = replace(loop, stride=1), z[:_FEW]
    for _ in range(loop.stride):
        y = single.advance(y)[0]
    if np.abs(loop.X.difference(loop.advance(z[:_FEW])[0], y)).max() * 2 * strides < HARMLESS:
        return
    times = exit_times(loop.finer.coarse, z[:_FEW], 2 * strides * loop.stride, None, relaxation)
    if np.isinf(times).mean() > 0.5:
        raise StridesDrift


def _time_to_settle(loop: Loop, z: Array, span: int, most: int, relaxation: float) -> int:
    """Strides after which no more of these orbits come to stay in the target."""
    distances, done, wait = [np.full(len(z), np.inf)], 0, 0
    while len(z) and done < most:
        furthest = np.full(len(z), -np.inf)
        for _, rows, y in follow(loop, z, span, None, relaxation):
            furthest[rows] = np.maximum(furthest[rows], loop.dynamics.problem.off_target(y))
        z, before = y, distances[-1][rows]
        distances.append(now := furthest[rows])
        if ((now <= 0) & (before > 0)).any():
            wait = done
        elif not ((now > 0) & (now < 0.9 * before)).any():  # none is on its way there
            break
        done, span = done + span, 2 * span
    return wait
