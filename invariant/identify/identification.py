"""The stages of identification, put together."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from invariant.arrays import Array, row_max
from invariant.bases import embed
from invariant.data import Transitions
from invariant.domains import Box
from invariant.dynamics import FAR, Dynamics, Model, Modelled
from invariant.identify.coverage import PROBES, Gaps, find_gaps
from invariant.identify.exits import exit_limits, find_exits
from invariant.identify.feedback import find_feedback
from invariant.identify.noise import creeping
from invariant.identify.selection import Fit, learn
from invariant.problem import Problem

log = logging.getLogger(__name__)

_NEAR = 1.25  # pairs further outside X's box than this would only pull the model away from X


@dataclass(frozen=True, eq=False)
class Identified:
    """Dynamics to look ahead through, with facts and notes for the summary.

    Attributes:
        nominal: The likeliest dynamics.
        members: The ensemble: other dynamics that the data support about as well.
        gaps: Where there are no data.
        feedback: A model of the inputs that the data tie to the state.
        inputs: The range of the recorded inputs in unit coordinates, if U reaches beyond it.
        error: For each axis, about the most by which the model missed a recorded move.
    """

    nominal: Dynamics
    facts: Mapping[str, Any]
    notes: tuple[str, ...] = ()
    members: tuple[Modelled, ...] = ()
    gaps: Gaps | None = None
    feedback: Model | None = None
    inputs: Box | None = None
    error: Array | None = None

    @property
    def has_gaps(self) -> bool:
        return bool(self.gaps or self.inputs)

    @property
    def leaves_inputs_open(self) -> bool:
        """Whether some inputs were not tried at some states."""
        return bool(self.nominal.problem.U and self.has_gaps) or not self.persistently_exciting

    @property
    def persistently_exciting(self) -> bool:
        """False if the data say nothing of some allowed inputs at any state."""
        U = self.nominal.problem.U
        if U is None or not isinstance(self.nominal, Modelled):
            return True
        return {*np.flatnonzero(U.upper > U.lower)} <= {*self.nominal.free}


def identify(
    data: Transitions,
    problem: Problem,
    rng: np.random.Generator,
    designed: bool = False,
    checked: bool = False,
) -> Identified:
    """Learn from transitions whose u holds the input and then the disturbance.

    Pass `designed` for exact calls of a map that were spread over all the domains, and
    `checked` if the answers of the model will be checked against that map.
    """
    X, U, notes = problem.X, problem.U, list(data.notes)
    z, z_next, a, follows = _in_unit_coordinates(data, problem)
    reach, moves = row_max(np.abs(z_next)), X.unit.difference(z_next.clip(-FAR, FAR), z)
    u = a[:, : problem.input_dim]
    tied, feedback = find_feedback(
        embed(z, X.periodic), u[:, : 0 if designed else None], moves, rng
    )
    free = tuple(axis for axis in range(a.shape[1]) if axis not in tied)
    if U and tied:
        reach[U.unit.margin(u) > 1e-6] = np.inf  # the feedback asks too much there
    points = problem.regressors(z, a[:, free])
    exits, usable = find_exits(points, reach), reach <= FAR
    if glitches := int((~usable & ~exits).sum()):
        notes.append(f"{glitches:,} lone pairs that land very far away were left out as outliers.")
    if usable.sum() < fewest_pairs(points.shape[1]):  # nearly all exit, so that no model is needed
        usable, moves = np.ones(len(z), bool), np.full(z.shape, FAR)
    runs = None if designed else (follows & np.roll(usable, 1))[usable]
    fit = learn(points[usable], moves[usable], rng, runs, designed, X.periodic, checked)
    if hidden := creeping(fit.model, z[usable], moves[usable]):
        notes.append("A state with coarse readings never changes, so it may creep unseen.")

    limits = exit_limits(points, exits, rng) if exits.any() else []
    nominal = Modelled(problem, fit.model, free, tuple(limits[:1]))
    members = [replace(nominal, limits=(limit,)) for limit in limits[1:]]
    members += [replace(nominal, model=model) for model in (*hidden, *fit.members)]
    gaps = inputs = None
    if not designed:
        z, a = problem.sample(PROBES, rng)
        if inputs := _recorded_range(u, problem, free):
            a[:, : u.shape[1]] = (
                inputs.origin + a[:, : u.shape[1]] * (inputs.upper - inputs.lower) / 2
            )
            notes.append("The recorded inputs cover only part of U, and inner uses no others.")
        probes, stray = problem.regressors(z, a[:, free]), usable.copy()
        stray[usable] = _unexplained(fit, points[usable], moves[usable])
        if gaps := find_gaps(points[~stray], points[stray], probes, rng):
            notes.append(
                f"About {100 * (gaps(probes) > 0).mean():.2g}% of the "
                f"{'states and inputs' if U and free else 'states'} have no data nearby. "
                "There the best guess extrapolates."
            )
    error = np.quantile(np.abs(moves[usable] - fit.model(points[usable])), 0.999, axis=0)
    facts = {"pairs": len(data), "model": fit.name, "held_out_error": float(fit.misses.mean())}
    log.info(
        "Model: %s, with an error of %.2g and %d members.",
        fit.name,
        fit.misses.mean(),
        len(members),
    )
    found = Identified(
        nominal, facts, (*notes, *fit.notes), tuple(members), gaps, feedback, inputs, error
    )
    if found.persistently_exciting:
        return found
    note = (
        "The recorded input is a function of the state, so the data say nothing of other "
        "inputs: the best guess and inner are for that feedback, and outer is all of X. "
        "To learn more, record again with a random signal added to the input."
    )
    return replace(found, notes=(*found.notes, note))


def _recorded_range(u: Array, problem: Problem, free: tuple[int, ...]) -> Box | None:
    if problem.U is None:
        return None
    whole, ends = problem.U.unit, np.array([u.min(axis=0), u.max(axis=0)])
    bounds = np.array([whole.lower, whole.upper])
    # Uniform points of a ball or a polytope, too, seldom come near its bounding box.
    usual = whole.sample(min(len(u), 20_000) // 12 + 1)
    short = np.array([ends[0] > usual.min(axis=0) + 0.01, ends[1] < usual.max(axis=0) - 0.01])
    short &= np.isin(np.arange(whole.dim), free)
    return Box(*np.where(short, ends.clip(*bounds), bounds)) if short.any() else None


def _unexplained(fit: Fit, points: Array, moves: Array) -> Array:
    """The pairs that the model and all its members miss by far more than they usually do."""
    misses = np.linalg.norm(moves - fit.model(points), axis=1)
    limit = max(10 * np.median(misses), 0.05 * np.linalg.norm(moves, axis=1).mean())
    stray = misses > limit
    for member in fit.members:
        stray[stray] = np.linalg.norm(moves[stray] - member(points[stray]), axis=1) > limit
    return stray


def fewest_pairs(regressors: int) -> int:
    return 5 * regressors + 10


def _in_unit_coordinates(data: Transitions, problem: Problem) -> tuple[Array, Array, Array, Array]:
    """z, z⁺, the actions, and which rows go on from the row before."""
    X, domains = problem.X, [domain for domain in (problem.U, problem.W) if domain]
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
