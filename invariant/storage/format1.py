"""Opening files of format 1, which named the classes of release 0.1.0 and their fields.

Formulas, models and the figures of the summary carry over as they are. The horizon, the terminal
set and the backup policy are found anew from the saved model, or the map, when first needed.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from invariant.arrays import Array
from invariant.domains import Box
from invariant.dynamics import Model, Modelled, Simulated
from invariant.identify import Identified
from invariant.identify.coverage import PROBES, Gaps, find_gaps
from invariant.problem import Problem
from invariant.storage.schema import build

# The classes whose fields format 2 has too.
_KINDS = {
    **{
        name: name.lower()
        for name in ("Box", "Ball", "Polytope", "Finite", "Obstructed", "Samples")
    },
    **{
        name: name.lower()
        for name in ("Splines", "Legendre", "Linear", "Piecewise", "Local", "Offset")
    },
    **{"OnCircles": "on-circles", "Monomials": "all-monomials", "ClosedForm": "closed-form"},
}
_PARTS = {
    "Evidence",
    "Simulated",
    "Modelled",
    "Exits",
    "Coverage",
    "Lookahead",
    "Loop",
    "Guide",
    "Havens",
}


@dataclass(frozen=True, eq=False)
class NeighbourVote(Model):
    """Positive where `votes` of the five nearest recorded points left X at once."""

    points: Array
    exits: Array
    votes: int

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points)

    def __call__(self, points: Array) -> Array:
        votes = self.exits[self._tree.query(points, 5)[1]].sum(axis=1, keepdims=True)
        return np.where(votes >= self.votes, 1.0, -1.0)

    @property
    def cost(self) -> float:
        return 1500.0


def migrate(value: Any, archive: Mapping[str, Array]) -> Any:
    match value:
        case {"array": key}:
            return archive[key]
        case {"mapping": items}:
            return {key: migrate(item, archive) for key, item in items.items()}
        case {"class": name, "fields": fields}:
            own = {key: migrate(item, archive) for key, item in fields.items()}
            if name in _PARTS:
                return SimpleNamespace(kind=name, **own)
            return (
                _estimate(SimpleNamespace(**own))
                if name == "Estimate"
                else build(_KINDS[name], own)
            )
        case list():
            return tuple(migrate(item, archive) for item in value)
    return value


def _estimate(old: SimpleNamespace) -> Any:
    evidence, lookahead = old._evidence, old._lookahead
    problem = Problem(evidence.best.X, evidence.best.U, evidence.best.W)
    nominal, members = (
        _dynamics(evidence.best, problem),
        [_dynamics(each, problem) for each in evidence.rivals],
    )
    identified = Identified(nominal, evidence.facts, evidence.notes)
    if isinstance(nominal, Modelled):
        z, a = problem.sample(PROBES, 0)
        errors = [
            np.abs(each.move(z[:2000], a[:2000]) - nominal.move(z[:2000], a[:2000]))
            for each in members
        ]
        error = np.quantile(np.max(errors, axis=0), 0.99, axis=0) if members else None
        identified = replace(
            identified, members=tuple(members), feedback=evidence.best.feedback, error=error
        )
        if evidence.cautious:
            identified = _with_gaps(
                identified, nominal, evidence.cautious.coverage, nominal.points(z, a)
            )
    notes = []
    if not lookahead.share:
        notes.append("The best guess is empty, or has no volume: every state tried left X.")
    if not lookahead.settled:
        notes.append("Orbits had not settled, so the best guess may be far too large.")
    horizon = (
        max(each.legs for each in (lookahead, *getattr(lookahead, "also", ())))
        * lookahead.loop.steps
    )
    known = {
        **old._worked_out,
        "horizon": horizon,
        "volume_samples": 100_000,
        "notes": tuple(notes),
    }
    return build(
        "estimate",
        {"names": old.names, "identified": identified, "seed": old._seed, "known": known},
    )


def _dynamics(old: SimpleNamespace, problem: Problem) -> Any:
    if old.kind == "Simulated":
        return Simulated(problem)
    if isinstance(model := old.model, Model):
        return Modelled(problem, model, old.free)
    return Modelled(
        problem, model.model, old.free, (NeighbourVote(model.points, model.exits, model.votes),)
    )


def _with_gaps(
    identified: Identified, nominal: Modelled, old: SimpleNamespace, probes: Array
) -> Identified:
    """The old faces stay. Holes were known by the recorded points round them."""
    X, U = nominal.problem.X, nominal.problem.U
    holes = (
        find_gaps(old.points, probes[:0], len(old.points), probes, np.random.default_rng(0))
        if len(old.points)
        else None
    )
    gaps = holes or Gaps(probes[:0], np.empty(0), probes[:0], np.empty(0))
    gaps = replace(
        gaps, normals=np.r_[old.normals, gaps.normals], offsets=np.r_[old.offsets, gaps.offsets]
    )
    identified = replace(identified, gaps=gaps if len(gaps.offsets) + len(gaps.radii) else None)
    if U is None:
        return identified
    # The inputs keep off the ragged edge of a recorded range that is narrower than U.
    bounds, free = np.array([U.unit.lower, U.unit.upper]), list(nominal.free)
    ends = np.array([old.lower, old.upper])[:, X.dim + len(X.periodic) :]
    bounds[:, free] = np.where(
        np.abs(ends) < 0.98, 0.97 * ends + 0.03 * ends[::-1], bounds[:, free]
    )
    return replace(identified, inputs=Box(*bounds))
