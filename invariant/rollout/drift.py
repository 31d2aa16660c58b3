"""The drift test: an orbit that has stayed in X for long may still be on its way out."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from invariant.arrays import Array, row_max
from invariant.bases import embed
from invariant.domains import Box
from invariant.domains.windowed import ENDLESS
from invariant.rollout.loop import Loop
from invariant.rollout.orbits import follow

_STILL = 1e-9  # half-widths a step: slower drift is rounding
# A drift goes twice as far when the span doubles. These are bounds on that factor, and the share of
# the orbits that must be within them. An orbit that only wanders is there by chance at times.
_STEADY = ((1.6, 3, 0.15), (1.96, 2.04, 0.015))
_DYING = 0.7  # of its last width: an orbit that sweeps less is still coming to rest
_NEAR_THE_EDGE = 0.25  # half-widths: further inside, a steered orbit may wander as it likes
_TRIED, _STRIDES_TO_REST = 500, 2000
_GATHERED = 10  # of those orbits at one point: on a line of rest points, hardly any would meet
_ROUND_THE_REST = 0.05  # half-widths, which leave room for the rest points of ensemble members


def trouble_ahead(
    loop: Loop,
    z: Array,
    least: int,
    most: int,
    relaxation: float = 0.0,
    despite_exits: bool = False,
) -> float:
    """Strides until one of these orbits leaves X: 0 if they settle, and inf if they drift on.

    They are followed for about `least` strides, and for up to `most` while there is doubt. With
    `despite_exits`, the answer is 0 or inf, and is about the orbits that stay.
    """
    done, span, drifting = 0, least // 7, False
    extents: list[Array] = []
    while done < max(most, least) and len(z):
        extents = [*extents[-2:], np.full_like(_gauges(loop, z), -np.inf)]
        before = np.arange(len(z))
        for gone, rows, moved in follow(loop, z, span, None, relaxation):
            done += 1
            if len(gone):
                if not despite_exits:
                    return done
                extents, before = [each[np.isin(before, rows)] for each in extents], rows
            np.maximum(extents[-1], _gauges(loop, moved), out=extents[-1])
        z, span = moved, 2 * span
        if len(extents) == 3 and len(z):
            drifting = _is_drifting(extents, steps := span * loop.stride)
            if not (drifting or _may_hide_a_drift(loop, extents, steps)):
                break
    return np.inf if drifting else 0


def towards_rest(loops: tuple[Loop, ...], rng: np.random.Generator) -> tuple[Loop, ...]:
    """The loops with a small target round the point where most orbits come to rest, if any do.

    Where some orbits drift, those that reach such a point are still known to stay.
    """
    loop, problem = loops[0].coarse, loops[0].dynamics.problem
    *_, (_, _, z) = follow(loop, loop.X.sample(_TRIED, rng), _STRIDES_TO_REST)
    if problem.T or not len(z):
        return ()
    z = z[row_max(np.abs(loop.X.difference(loop.advance(z)[0], z))) < _STILL * loop.stride]
    places, counts = np.unique(z.round(3), axis=0, return_counts=True)
    if counts.max(initial=0) < _GATHERED:
        return ()
    ends = problem.X.from_unit(places[counts.argmax()] + _ROUND_THE_REST * np.array([[-1], [1]]))
    aimed = replace(problem, T=Box(*ends))
    dynamics = {id(each.dynamics): replace(each.dynamics, problem=aimed) for each in loops}
    return tuple(replace(each, dynamics=dynamics[id(each.dynamics)]) for each in loops)


def _gauges(loop: Loop, z: Array) -> Array:
    """The values in which a drift matters. Without a policy, the second half negates the first."""
    if loop.policy:
        return loop.X.margin(z).clip(-_NEAR_THE_EDGE)[:, None]
    if loop.X.is_windowed:  # a drift towards an infinite bound does no harm
        z = z * (np.abs(loop.X.unit_bounds).min(axis=0) < 1.5 * ENDLESS)
        z = z.clip(
            *np.where(np.abs(loop.X.unit_bounds) > ENDLESS, loop.X.reach, loop.X.unit_bounds)
        )
    return np.concatenate([points := embed(z, loop.X.periodic).T, -points]).T


def _is_drifting(extents: list[Array], steps: int) -> bool:
    """Whether the highest values of a gauge rise at a steady speed, over three doubling spans."""
    earlier, later = np.diff(extents, axis=0)
    moving = later > _STILL * steps
    return any(
        (moving & (low * earlier < later) & (later < high * earlier)).mean(axis=0).max() >= share
        for low, high, share in _STEADY
    )


def _may_hide_a_drift(loop: Loop, extents: list[Array], steps: int) -> bool:
    """Whether most orbits are still in a transient, and do not all close in on one point.

    Along a direction that is slow enough to drift in, orbits keep their distances.
    """
    if loop.policy:
        return False
    ends = np.reshape(extents[1:], (2, len(extents[0]), 2, -1))  # by span, orbit, side and axis
    (before, now), (spread_before, spread) = (
        ends.sum(axis=2).max(axis=2),
        ends.max(axis=1).sum(axis=1),
    )
    in_transient = np.mean((now < _DYING * before) & (now > _STILL * steps)) > 0.5
    return bool(in_transient and (spread > _DYING * spread_before + _STILL).any())
