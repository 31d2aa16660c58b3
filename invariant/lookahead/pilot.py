"""A pilot run of uniform states, which sets the horizon from how their escapes die out."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain

import numpy as np

from invariant.arrays import Array, Seed
from invariant.bases import embed
from invariant.data import Simulator
from invariant.domains import Domain
from invariant.lookahead.dynamics import Simulated
from invariant.lookahead.havens import find_havens
from invariant.lookahead.loop import Loop, close_loop
from invariant.lookahead.orbits import WATCHED, Lookahead
from invariant.progress import progress

_MOST_STATES = 400_000
_WORK = 8_000_000  # steps in a round: a long round follows fewer states
_SCOUTS = 200
_STILL = 1e-9  # a step: slower drift is rounding


def simulated_set(
    simulator: Simulator,
    X: Domain,
    U: Domain | None = None,
    W: Domain | None = None,
    seed: Seed = 0,
) -> Lookahead:
    """The invariant set by simulation. Its `holds` takes rows of X in unit coordinates."""
    rng = np.random.default_rng(seed)
    return look_ahead(close_loop(Simulated(X, U, W, simulator), rng), rng)


def look_ahead(loop: Loop, rng: np.random.Generator, survivors: int = 4000) -> Lookahead:
    """A pilot of about so many surviving states, and one more for each steady disturbance."""
    main = _pilot(loop, rng, survivors)
    also = tuple(_pilot(each, rng, survivors) for each in loop.under_steady_pushes())
    runs = (main, *also)
    return replace(
        main,
        also=also,
        share=(share := min(run.share for run in runs)),
        effort=max(run.effort for run in runs),
        settled=not share or all(run.settled for run in runs),
    )


def _pilot(loop: Loop, rng: np.random.Generator, survivors: int) -> Lookahead:
    """Double the horizon until a round loses no state, and scouts far ahead lose none either."""
    X = loop.dynamics.X.unit
    if loop.steered:  # inputs steer away from the edge, so that escapes end sharply
        survivors //= 4
    trial = X.sample(1000, rng)
    lost = sum(len(gone) for gone, _, _ in loop.follow(trial, 4))
    starts = X.sample(min(survivors * 1000 // (1001 - lost), _MOST_STATES), rng)
    lifetimes = np.full(len(starts), np.inf)
    alive, z, share = np.arange(len(starts)), starts, 1.0
    legs, due, settled = 0, 8.0, True
    with progress("Finding the horizon", unit="steps") as bar:
        while len(alive):
            span = max(legs, 4)
            most = max(_WORK // (span * loop.effort), _SCOUTS) if legs else len(alive)
            alive, z = alive[:most], z[:most]
            rows = np.arange(len(alive))
            for leg, (gone, rows, moved) in enumerate(loop.follow(z, span), legs):  # noqa: B007
                lifetimes[alive[gone]] = leg
                bar.update(loop.steps)
            kept = len(rows) / len(alive)
            alive, z, share, legs = alive[rows], moved, share * kept, legs + span
            if legs >= loop.most_legs:
                settled = not len(alive) or (kept > 0.99 and not _scout(loop, z[:_SCOUTS], 96))
                break
            if kept == 1 and legs >= due:
                due = legs + (trouble := _scout(loop, z[:_SCOUTS], max(3 * legs, 96)))
                if trouble in (0, np.inf):
                    settled = not trouble
                    break
    doomed = np.isfinite(lifetimes)
    effort = float(loop.effort * (1 + lifetimes[doomed].sum() / len(starts)))
    havens = None
    if len(alive) > 10 * X.dim:
        orbits = chain([starts[doomed]], (z for _, _, z in loop.follow(starts[doomed], legs)))
        havens = find_havens(
            X,
            starts[: alive[-1] + 1],
            starts[alive],
            z,
            orbits,
            loop.guide if loop.steered else None,
        )
    if settled:  # unsteered escapes can have a long, thin tail, in which a round is quiet by chance
        legs = 2 * legs if loop.steered else max(4 * legs, 256 // loop.steps)
    found = Lookahead(loop, legs, havens, share, effort, settled)
    return found.with_room(starts[doomed & (lifetimes > WATCHED)]) if share else found


def _scout(loop: Loop, z: Array, legs: int) -> float:
    """Legs until one of a few orbits leaves: 0 if they come to rest, and inf if they drift on.

    They drift if the range that they sweep keeps growing at a steady speed.
    """
    X = loop.dynamics.X.unit

    def gauges(z: Array) -> Array:
        if loop.steered:  # a steered orbit may wander where it has room
            return X.margin(z).clip(-0.25)[:, None]
        return np.c_[points := embed(z, X.periodic), -points]

    done, span = 0, legs // 7
    extents: list[Array] = []
    while done < max(loop.most_legs, legs):
        extent = np.full(gauges(z).shape, -np.inf)
        for gone, _, moved in loop.follow(z, span):
            done += 1
            if len(gone):
                return done
            np.maximum(extent, gauges(moved), out=extent)
        z, span, extents = moved, 2 * span, [*extents[-2:], extent]
        if len(extents) == 3:
            earlier, later = np.diff(extents, axis=0)
            steady = (later > 1.6 * earlier) & (later < 3 * earlier)
            if (steady & (later > _STILL * span * loop.steps)).mean(axis=0).max(initial=0) < 0.15:
                return 0
    return np.inf
