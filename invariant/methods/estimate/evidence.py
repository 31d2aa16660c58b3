"""What the data say of a system: the likeliest dynamics, and how far they may be wrong."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from invariant.arrays import Array, row_max
from invariant.bases import embed
from invariant.data import Transitions
from invariant.domains import Domain, sample_jointly
from invariant.lookahead import Dynamics, Modelled
from invariant.lookahead.dynamics import regressors
from invariant.models import (
    FAR,
    Exits,
    creeping,
    find_coverage,
    find_exits,
    find_feedback,
    learn,
    needed,
)
from invariant.storage import storable

_NEAR = 1.25  # pairs further outside X's box than this would only pull the model away from X


@storable
@dataclass(frozen=True, eq=False)
class Evidence:
    """Dynamics to look ahead through, with facts and notes for the summary.

    Attributes:
        best: The likeliest dynamics.
        rivals: Others that the data support about as well.
        cautious: `best` with orbits that leave X where there are no data, if there are gaps.
        one_sided: Whether the data say nothing of some allowed inputs at any state.
    """

    best: Dynamics
    facts: Mapping[str, Any]
    notes: tuple[str, ...] = ()
    rivals: tuple[Dynamics, ...] = ()
    cautious: Modelled | None = None
    one_sided: bool = False


def weigh(
    data: Transitions,
    X: Domain,
    U: Domain | None,
    W: Domain | None,
    rng: np.random.Generator,
    even: bool = False,
) -> Evidence:
    """Learn from transitions whose u holds the input and then the disturbance.

    Pass `even` for exact calls of a map that were spread over all the domains.
    """
    z, z_next, a, follows = _in_unit_coordinates(data, X, [domain for domain in (U, W) if domain])
    notes = list(data.notes)
    uniform, *drawn = sample_jointly([d.unit for d in (X, U, W) if d], needed(z), rng)
    reach = row_max(np.abs(z_next))
    moves = X.unit.wrap(z_next.clip(-FAR, FAR) - z)
    tied, feedback = find_feedback(embed(z, X.periodic), a[:, : U.dim if U else 0], moves, rng)
    free = tuple(axis for axis in range(a.shape[1]) if axis not in tied)
    one_sided = bool(U and (U.upper > U.lower)[tied].any())
    if U and tied:
        reach[U.unit.margin(a[:, : U.dim]) > 1e-6] = np.inf  # the feedback asks too much there
    if one_sided:
        notes.append(
            "The recorded input is a function of the state, so the data say nothing of other "
            "inputs: the best guess and inner are for that feedback, and outer is all of X. "
            "To learn more, record again with a random signal added to the input."
        )
    points = regressors(X, z, a[:, free])
    probes = regressors(X, uniform, np.hstack([uniform[:, :0], *drawn])[:, free])
    exits, usable = find_exits(points, reach), reach <= FAR
    if glitches := int((~usable & ~exits).sum()):
        notes.append(f"{glitches:,} lone pairs that land very far away were left out as outliers.")
    if usable.sum() < fewest_pairs(points.shape[1]):  # nearly all exit, so that no model is needed
        usable, moves = np.ones(len(z), bool), np.full(z.shape, FAR)
    follows = (follows & np.roll(usable, 1))[usable]
    increments = moves[usable]
    fit = learn(
        points[usable], increments, probes, rng, None if even else follows, even, X.periodic
    )
    model, rivals = fit.model, fit.rivals
    if hidden := creeping(model, z[usable], increments):
        rivals = [*rivals, *hidden]
        notes.append("A state with coarse readings never changes, so it may creep unseen.")
    if exits.any():
        some = slice(None, None, -(-len(points) // 60_000))
        votes = [(model, 3), (model, 1), (model, 5), *((rival, 3) for rival in rivals)]
        rivals = [Exits(each, points[some], exits[some], count) for each, count in votes]
        model = rivals.pop(0)
    best, cautious = Modelled(X, U, W, model, free, feedback), None
    if not even and (coverage := find_coverage(points, probes)):
        pace = np.quantile(np.linalg.norm(increments, axis=1), 0.9) + 1e-12
        stride = int(np.clip(min(coverage.radius, 0.05) / pace, 1, 32))
        cautious = replace(best, coverage=coverage, stride=stride)
        unseen = 1 - coverage(probes[:4000]).mean()
        notes.append(
            f"About {100 * unseen:.2g}% of the {'states and inputs' if U and free else 'states'} "
            "have no data nearby. There the best guess extrapolates, and inner claims nothing."
        )
    facts = {"pairs": len(data), "model": fit.name, "held_out_error": float(fit.misses.mean())}
    others = tuple(replace(best, model=rival) for rival in rivals)
    return Evidence(best, facts, (*notes, *fit.notes), others, cautious, one_sided)


def fewest_pairs(regressors: int) -> int:
    return 5 * regressors + 10


def _in_unit_coordinates(
    data: Transitions, X: Domain, domains: list[Domain]
) -> tuple[Array, Array, Array, Array]:
    """z, z⁺, the actions, and which rows go on from the row before."""
    z, a = X.to_unit(data.x), np.empty((len(data), 0))
    if data.u is not None:
        parts = np.split(data.u, [domains[0].dim], axis=1)
        a = np.hstack([domain.to_unit(part) for domain, part in zip(domains, parts, strict=False)])
    near = row_max(np.abs(z)) <= _NEAR
    if near.sum() < (fewest := fewest_pairs(X.dim + len(X.periodic) + a.shape[1])):
        raise ValueError(
            f"Only {near.sum():,} pairs lie in or near X, and a model needs at least {fewest}. "
            "Record more, or check X's bounds and units."
        )
    follows = np.r_[False, (data.x[1:] == data.x_next[:-1]).all(axis=1) & near[:-1]]
    return z[near], X.to_unit(data.x_next[near]), a[near], follows[near]
