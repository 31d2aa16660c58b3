"""Labelling states by simulation, with a horizon and a terminal set that are found for it."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress

import numpy as np

from invariant.arrays import Array, row_max
from invariant.dynamics import ROUNDING
from invariant.rollout.horizon import Orbits, StridesDrift, search_horizon
from invariant.rollout.loop import Loop
from invariant.rollout.orbits import exit_times, follow
from invariant.rollout.terminal import TerminalSet, find_terminal_set

log = logging.getLogger(__name__)

_SURVIVORS = 4000  # that the horizon search aims to follow. Loops after the first get fewer
_MOST_STRIDES = 2**14  # after which it gives up
_PATIENCE = 4  # times the search's horizon, as a thin tail of escapes can make a quiet round
_MOST_EXTRA = 4096  # strides that this patience adds
_LEAST_HORIZON = 256
_MOST_STEPS = 2**17  # that are taken one by one. A longer horizon is covered in strides
# Orbits from the terminal set keep so far from X's edge, unless most orbits gather nearer.
# Where orbits neither converge nor part, those that graze the edge leave too rarely to be found.
_CLEARANCE = 0.03
_SLOW_EXIT = 2000  # steps


@dataclass(frozen=True, eq=False)
class Lookahead:
    """A state stays if its orbit under each loop outlasts the horizon or reaches the terminal set.

    Attributes:
        share: About the share of X that stays.
        settled: False if orbits were still leaving or drifting when the horizon search gave up.
        late_exit: The step by which 99% of the states that leave have done so.
        relaxation: How far an orbit may pass X's edge.
    """

    loops: tuple[Loop, ...]
    horizons: tuple[int, ...]
    terminal: TerminalSet | None
    share: float
    settled: bool
    late_exit: int
    relaxation: float = 0.0

    @property
    def horizon(self) -> int:
        return max(self.horizons)

    def holds(self, z: Array) -> Array:
        return self.exit_times(z) == np.inf

    def exit_times(self, z: Array) -> Array:
        """For rows z of X, the step at which each leaves X, or inf."""
        times = np.full(len(z), np.inf)
        for loop, horizon in zip(self._labelling, self.horizons, strict=True):
            rows = np.flatnonzero(times == np.inf)
            if self.share or self.late_exit < _SLOW_EXIT:
                own = exit_times(loop, z[rows], horizon, self.terminal, self.relaxation, True)
            else:  # the set has no volume, and each orbit takes long to show it
                reached, margin = loop.advance(z[rows])
                rests = np.maximum(margin, row_max(np.abs(reached - z[rows]))) <= ROUNDING
                if loop.dynamics.problem.T:
                    rests &= loop.dynamics.problem.off_target(reached) <= 0
                own = np.where(rests, np.inf, self.late_exit)
            times[rows] = own
        return times

    @cached_property
    def cost(self) -> float:
        """About the nanoseconds that the label of a uniform state takes."""
        z, cost = self.loops[0].X.sample(300), 0.0
        for loop, own, horizon in zip(self.loops[:3], self._labelling, self.horizons, strict=False):
            most = min(horizon if self.share else _SLOW_EXIT, _MOST_EXTRA // 4 * loop.coarse.stride)
            orbits = follow(loop.coarse, z, most // loop.coarse.stride, self.terminal)
            counts = [len(z), 0, *(len(rows) for _, rows, _ in orbits)]
            unseen = counts[-1] * (horizon - most) if self.share else 0
            steps = loop.coarse.stride * sum(counts) + unseen
            cost += steps / len(z) / own.stride * own.cost
        return cost * max(len(self.loops) / 3, 1)

    @cached_property
    def _labelling(self) -> tuple[Loop, ...]:
        return tuple(map(Loop.for_labels, self.loops, self.horizons))


def look_ahead(
    loops: Sequence[Loop],
    rng: np.random.Generator,
    relaxation: float = 0,
    tests: Sequence[Callable[[Array], Array]] = (),
) -> Lookahead:
    """Find the horizons, and a terminal set that serves all these loops and passes these tests."""
    searches: list[Orbits] = []
    for number in range(len(loops)):
        loop = loops[number]
        effort = (_SURVIVORS // 8, _MOST_STRIDES // 4) if searches else (_SURVIVORS, _MOST_STRIDES)
        try:
            searches.append(last := search_horizon(loop.coarse, rng, *effort, relaxation))
        except StridesDrift:
            longest = loop.finer.longest_stride
            finer = [replace(each, stride=1, longest_stride=longest) for each in loops]
            return look_ahead(finer, rng, relaxation, tests)
        if not (last.share and last.settled):
            rest = tuple(_affordable(each, last.horizon) for each in loops[len(searches) - 1 :])
            seen = last.share, last.settled, last.late_exit
            return Lookahead(rest, (last.horizon,) * len(rest), None, *seen, relaxation)
        if len(searches) == 1 and last.stranded.size and not loop.dead_ends:
            ends = _dead_ends(loop.coarse, last, rng)
            loops = [replace(each, dead_ends=ends) for each in loops]
    terminal = _terminal_set(loops, searches, tests, relaxation, rng)
    horizons = tuple(
        max(
            each.horizon + min((_PATIENCE - 1) * each.horizon, _MOST_EXTRA * loop.coarse.stride),
            _LEAST_HORIZON,
        )
        for loop, each in zip(loops, searches, strict=True)
    )
    share = min(each.share for each in searches)
    log.info(
        "Horizon: %d steps for %d loops, after which %.3g%% of X stays; %d terminal ellipsoids.",
        *(max(horizons), len(loops), 100 * share, len(terminal.radii) if terminal else 0),
    )
    loops = tuple(map(_affordable, loops, horizons))
    return Lookahead(loops, horizons, terminal, share, True, searches[0].late_exit, relaxation)


def _terminal_set(
    loops: Sequence[Loop],
    searches: list[Orbits],
    tests: Sequence[Callable[[Array], Array]],
    relaxation: float,
    rng: np.random.Generator,
) -> TerminalSet | None:
    first, late = searches[0], max(each.late_exit for each in searches)
    is_nominal = [loop.dynamics is loops[0].dynamics for loop in loops]
    last_run = 0  # whose failures ended the last round. It is the likeliest to fail again

    def failures(z: Array, clearance: float) -> Iterator[Array]:
        nonlocal last_run
        runs = []
        for k, (loop, each) in enumerate(zip(loops, searches, strict=True)):
            steps = min(2 * each.horizon, max(_PATIENCE * late, each.horizon // 4))
            runs.append((loop.coarse, z if is_nominal[k] else z[k % 3 :: 3], steps))
        if loops[0].coarse is not loops[0] and loops[0].may_have_thin_limits:
            runs.append((loops[0], z, min(first.late_exit, _MOST_STEPS // 8)))
        for number in sorted(range(len(runs)), key=lambda number: number != last_run):
            (loop, some, steps), last_run = runs[number], number
            times = exit_times(loop, some, steps, None, relaxation - clearance, number < len(loops))
            yield some[times < np.inf]
        for test in tests:
            yield z[::3][~test(z[::3])]

    unsafe = np.vstack([each.unsafe for each in searches])
    # Each disturbance makes orbits gather in a place of its own.
    pushed = [each.safe for each in compress(searches, is_nominal)]
    times, orbits = np.linspace(0, 0.999, len(first.safe)), 1 + 500 // len(pushed)
    safe = np.hstack([each[(times * len(each)).astype(int), :orbits] for each in pushed])
    for clearance in (_CLEARANCE, 0.0):
        tried = partial(failures, clearance=clearance)
        terminal = find_terminal_set(loops[0].X, safe, unsafe, tried, rng)
        if terminal and np.mean(np.min([terminal(z) for z in safe], axis=0) <= 0) > 1 / 3:
            break
    return terminal


def _dead_ends(loop: Loop, orbits: Orbits, rng: np.random.Generator) -> TerminalSet | None:
    """Ellipsoids round the other places where orbits gather, from which none reaches the target."""

    def settling(z: Array) -> Iterator[Array]:
        yield z[exit_times(loop, z, orbits.horizon, settling=True) == np.inf]

    settled = orbits.safe.reshape(-1, loop.X.dim)
    return find_terminal_set(loop.X, orbits.stranded, settled, settling, rng)


def _affordable(loop: Loop, horizon: int) -> Loop:
    return loop if horizon <= _MOST_STEPS else loop.coarse
