"""Choosing the working scale where X's bounds are infinite, or so loose that they never bind."""

from __future__ import annotations

import numpy as np

from invariant.arrays import Array
from invariant.data import Simulator, Transitions
from invariant.domains import Box, Domain, Obstructed, room_of, seen_through
from invariant.dynamics import ROUNDING, Dynamics, Simulated
from invariant.problem import Problem
from invariant.rollout import Lookahead, follow

_LOOSE = 8  # a bound is loose if X is so many times wider than the orbits or the data
_ROUGH = 2.5  # a window that is so many times wider than the orbits is drawn in
_BORDER = 0.12  # of the orbits' range, on each side
_ROUND_AN_OBSTACLE = 4  # times its size
_LEVELS = np.geomspace(1e-7, 1, 16)  # of a finite half-width, at which an axis is tried
_ENDLESS_LEVELS = np.geomspace(1e-5, 1e5, 22)  # likewise, in the user's units
_PAST_AN_OBSTACLE = 3  # levels with early exits in a row. Fewer may be an obstacle's doing
_TRIED, _STEPS = 256, 200  # states at each level, and how long each is followed


def window_of_data(data: Transitions, X: Domain) -> Domain:
    """X, with the range of the data as its window on the axes where X's bounds are loose."""
    if not isinstance(room := room_of(X), Box) or data.x.shape[1] != X.dim:
        return X
    x = data.x[room.contains(data.x)]
    spans = np.ptp(x, axis=0) if len(x) else np.zeros(X.dim)
    if (blind := np.flatnonzero((spans == 0) & np.isinf(room.upper - room.lower))).size:
        raise ValueError(
            f"State {blind[0]} has no bounds, and the data in X show no range for it. "
            "Check X, or pass window=."
        )
    loose = (spans > 0) & (_LOOSE * spans < room.upper - room.lower)
    return _windowed(X, loose, np.array([x.min(axis=0), x.max(axis=0)])) if loose.any() else X


def window_of_map(simulator: Simulator, problem: Problem) -> tuple[Domain, Array]:
    """X with a first window, and the axes along which the set seems to have no end."""
    room = room_of(problem.X)
    free = np.isinf(room.upper - room.lower)
    X = _windowed(problem.X, free, _anchor(room) + np.array([[-1], [1]]))
    dynamics = Simulated(Problem(X, problem.U, problem.W), simulator)
    widths, endless = _lasting_widths(dynamics, free)
    ends = _anchor(room) + widths * [[-1], [1]]
    for axes, obstacle in _obstacles(problem.X):
        around = obstacle.origin + _ROUND_AN_OBSTACLE * obstacle.scale * [[-1], [1]]
        ends[:, axes] = np.where(endless[axes], around, ends[:, axes])
    return _windowed(problem.X, free, ends), endless


def better_window(guess: Lookahead, endless: Array, rng: np.random.Generator) -> Domain | None:
    """X with a window that fits the safe orbits better, or None if the present one will do."""
    loop, X = guess.loops[0].coarse, guess.loops[0].dynamics.problem.X
    room = room_of(X)
    if not isinstance(room, Box) or not guess.settled:
        return None
    if not X.is_windowed and guess.share * _LOOSE > 1:
        return None
    bounds, window = np.array([room.lower, room.upper]), np.array([X.lower, X.upper])
    is_open = bounds != window
    z = loop.X.sample(int(np.clip(300 / max(guess.share, 1e-9), 2000, 20_000)), rng)
    if guess.share and len(z := z[guess.holds(z)]) >= 10:
        starts = np.array([z.min(axis=0), z.max(axis=0)])
        strides = min(guess.late_exit // loop.stride + 1, 200)
        z = np.vstack([z, *(y for _, _, y in follow(loop, z[:500], strides))]).clip(*X.reach)
        ends = np.array([z.min(axis=0), z.max(axis=0)])
        ends += _BORDER * np.ptp(ends, axis=0) * [[-1], [1]]
        cut = is_open & (np.abs(starts) > 0.97) & (starts * [[-1], [1]] > 0) & ~endless
        ends = X.from_unit(np.where(cut, [[-3], [3]], ends))
    elif X.is_windowed:
        return None
    else:  # too few of X's states stay to show where the set lies
        widths, flat = _lasting_widths(loop.dynamics, ~np.isin(np.arange(X.dim), X.periodic))
        ends, cut = np.where(flat, window, _anchor(room) + widths * [[-1], [1]]), is_open
        if guess.share and (_LOOSE * widths < X.scale).all():
            return None  # a tiny set, and not one loose bound: outer can still rule out the rest
    too_wide = np.where(is_open.any(axis=0), _ROUGH, _LOOSE) * np.ptp(ends, axis=0) < 2 * X.scale
    moved = (too_wide | cut.any(axis=0)) & ~endless
    return _windowed(X, moved, ends) if moved.any() else None


def _lasting_widths(dynamics: Dynamics, axes: Array) -> tuple[Array, Array]:
    """How far out on these axes states still last half as long as any, under random held actions.

    The second array marks the axes where that never ends. There the width is how far orbits move.
    """
    problem, rng = dynamics.problem, np.random.default_rng(0)
    X, room = problem.X, room_of(problem.X)
    widths, endless = X.scale.copy(), np.zeros(X.dim, bool)
    # The other axes may be loose too, so their states are drawn at all scales.
    draws = rng.uniform(-1, 1, (_TRIED, X.dim))
    x = _anchor(room) + room.scale * draws * _LEVELS[0] ** rng.random(draws.shape)
    a, outer_half = problem.sample(_TRIED, rng)[1], (draws + np.sign(draws)) / 2
    for axis in np.flatnonzero(axes):
        finite = np.isfinite(room.upper[axis] - room.lower[axis])
        y, longest, travel, short = x.copy(), 0.0, 0.0, 0
        for level in room.scale[axis] * _LEVELS if finite else _ENDLESS_LEVELS:
            y[:, axis] = _anchor(room)[axis] + level * outer_half[:, axis]
            if not (inside := X.contains(y)).any():
                continue
            times, moves = _exit_times(dynamics, X.to_unit(y[inside]), a[inside])
            short = short + 1 if times.mean() < longest / 2 else 0
            if short == _PAST_AN_OBSTACLE:
                break
            if not short:
                travel = travel or np.quantile(moves[:, axis], 0.8) * X.scale[axis]
                longest, widths[axis] = max(longest, times.mean()), level
        if not short:
            endless[axis], widths[axis] = True, np.clip(travel, 1, _ENDLESS_LEVELS[-1])
    return widths, endless


def _exit_times(dynamics: Dynamics, z: Array, a: Array) -> tuple[Array, Array]:
    """The steps that each state lasts under its held action, and how far it moves on each axis."""
    times, y, rows = np.zeros(len(z)), z.copy(), np.arange(len(z))
    for _ in range(_STEPS):
        if len(rows):
            reached = dynamics.step(y[rows], a[rows])
            inside = dynamics.margin(y[rows], a[rows], reached) <= ROUNDING
            rows = rows[inside]
            y[rows], times[rows] = reached[inside], times[rows] + 1
    return times, np.abs(y - z)


def _anchor(room: Domain) -> Array:
    """Where a system is likely to work. A loose bound is a large number, so that is near 0."""
    nearest = np.clip(0, room.lower, room.upper)
    return np.where(_LOOSE * np.abs(nearest) < room.upper - room.lower, nearest, room.origin)


def _windowed(X: Domain, axes: Array, ends: Array) -> Domain:
    """X with these ends (2, n) to its window on some axes."""
    return seen_through(X, Box(*np.where(axes, ends, [X.lower, X.upper])))


def _obstacles(X: Domain) -> list[tuple[list[int], Domain]]:
    return [*_obstacles(X.room), (list(X.axes), X.obstacle)] if isinstance(X, Obstructed) else []
