"""Following states until they leave X, reach a terminal set, or outlast a horizon."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from invariant.arrays import Array, by_columns, pick
from invariant.dynamics import ROUNDING
from invariant.progress import progress
from invariant.rollout.loop import Loop

_BETWEEN_LOOKS = 0.05  # half-widths that a state moves between two tests of the terminal set
_MOST_STEPS_BETWEEN_LOOKS = 16
_FEW = 1000  # states: sharing out so few would take a good part of the time for a step

Terminal = Callable[[Array], Array]  # at most 0 at states that are known to stay


def follow(
    loop: Loop,
    z: Array,
    strides: int,
    terminal: Terminal | None = None,
    relaxation: float = 0.0,
    deadline: float = np.inf,
) -> Iterator[tuple[Array, Array, Array]]:
    """After each stride: the numbers of the rows that left X, and the open rows and their states.

    A row is closed once it leaves X by more than `relaxation`, or is found in the terminal set.
    From the stride `deadline` on, a row outside the target counts as having left.
    """
    rows, z = np.arange(len(z)), by_columns(z)
    every = int(np.clip(_BETWEEN_LOOKS / loop.pace / loop.stride, 1, _MOST_STEPS_BETWEEN_LOOKS))
    for k in range(strides):
        if not len(rows):
            return
        z, margin = _advanced(loop, z)
        going = margin <= ROUNDING + relaxation
        if k >= deadline:
            going &= loop.dynamics.problem.off_target(z) <= 0
        gone = rows[~going]
        if terminal is not None and k % every == 0:
            going &= terminal(z) > 0
        if not going.all():
            kept = np.flatnonzero(going)
            rows, z = rows[kept], pick(z, kept)
        yield gone, rows, z


def _advanced(loop: Loop, z: Array) -> tuple[Array, Array]:
    if len(z) <= _FEW:
        return loop.advance(z)
    parts = [*loop.over_blocks(lambda rows: loop.advance(z[rows]), len(z))]
    if len(parts) == 1:
        return parts[0]
    states, margins = zip(*parts, strict=True)
    return by_columns(np.concatenate(states)), np.concatenate(margins)


def exit_times(
    loop: Loop,
    z: Array,
    horizon: int,
    terminal: Terminal | None = None,
    relaxation: float = 0.0,
    settling: bool = False,
) -> Array:
    """For rows z of X, the step at which each orbit leaves X: inf if it stays.

    With `settling`, it must also stay in the target, if there is one, for the horizon's later half.
    """
    times, rows, done = np.full(len(z), np.inf), np.arange(len(z)), 0
    strides = -(-horizon // loop.stride)
    deadline = strides // 2 if settling and loop.dynamics.problem.T else np.inf

    def still_open(block: slice) -> tuple[Array, Array]:
        own = rows[block]
        orbits = follow(loop, z[block], span, terminal, relaxation, deadline - done)
        for k, (gone, *left) in enumerate(orbits, done + 1):  # noqa: B007
            times[own[gone]] = k * loop.stride
        return own[left[0]], left[1].T

    with progress("Looking ahead", len(z)) as bar:
        # Blocks are joined again as they thin out, so that a few slow orbits make few calls.
        while len(rows) and done < strides:
            span, parts = min(done + 4, strides - done), []
            for part in loop.over_blocks(still_open, len(rows)):
                parts.append(part)
                bar.update(0)  # shows the bar once it is due
            bar.update(len(rows) - sum(len(own) for own, _ in parts))
            rows, z = (np.concatenate(each, axis=-1).T for each in zip(*parts, strict=True))
            done += span
    return times
