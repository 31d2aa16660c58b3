"""The stages of identification, put together."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from invariant.arrays import Array, row_max
from invariant.bases import embed
from invariant.data import Transitions
from invariant.domains import Box
from invariant.dynamics import FAR, Dynamics, Model, Modelled
from invariant.identify.base import Samples
from invariant.identify.coverage import PROBES, Gaps, find_gaps
from invariant.identify.exits import exit_limits, find_exits
from invariant.identify.feedback import find_feedback
from invariant.identify.noise import Offset, creeping
from invariant.identify.outliers import find_false_starts, find_spikes
from invariant.identify.pairs import Pairs, fewest_pairs
from invariant.identify.runs import (
    WIDER,
    Record,
    find_delay,
    has_transients,
    keep_record,
    lacks_a_state,
    run_to_run,
)
from invariant.identify.selection import EXACT, FOR_SLOPES, STAND_IN, Fit, learn
from invariant.identify.smoothing import denoised, filtered_axes
from invariant.problem import Problem

log = logging.getLogger(__name__)

# "recorded" data may have gaps, outliers and noise. "called" data are exact calls of a map, spread
# over all the domains. So are "checked" data, whose model's answers are checked against that map,
# and "guiding" data, whose model only gives slopes.
Origin = Literal["recorded", "called", "checked", "guiding"]
_TOLERANCES = {"checked": STAND_IN, "guiding": FOR_SLOPES}

_NEGLIGIBLE = 1e-5  # of a typical move: residuals this small are not replayed
_BETWEEN = 1000
_ALIKE = 0.25  # half-widths: rows of a run that lie nearer than this tell about the same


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
        record: What is kept of recorded data.
        extent: The range (2, n) of the data in unit coordinates, if X goes on beyond it.
    """

    nominal: Dynamics
    facts: Mapping[str, Any]
    notes: tuple[str, ...] = ()
    members: tuple[Modelled, ...] = ()
    gaps: Gaps | None = None
    feedback: Model | None = None
    inputs: Box | None = None
    error: Array | None = None
    record: Record | None = None
    extent: Array | None = None

    @property
    def has_gaps(self) -> bool:
        return bool(self.gaps or self.inputs) or self.extent is not None

    def unknown(self, with_actions: bool) -> Gaps | None:
        """The gaps and all beyond the extent, for points with or without their actions."""
        nominal, X = self.nominal, self.nominal.problem.X
        if not isinstance(nominal, Modelled):
            return None
        gaps = self.gaps if with_actions or not nominal.free else None
        width = X.dim + len(X.periodic) + with_actions * len(nominal.free)
        return gaps if self.extent is None else Gaps.beyond(X, self.extent, width).joined(gaps)

    @cached_property
    def disagreement(self) -> Array:
        """How far each member's step ends from the nominal model's, shape (members, K, n)."""
        z, a = self.nominal.problem.sample(500, 0)
        usual = self.nominal.move(z, a)
        return np.abs([member.move(z, a) - usual for member in self.members])

    @property
    def is_noisy(self) -> bool:
        return self.record is not None and self.record.noise is not None

    @property
    def leaves_inputs_open(self) -> bool:
        """Whether some inputs were not tried at some states."""
        untried = self.nominal.problem.U and (self.gaps or self.inputs)
        return bool(untried) or not self.persistently_exciting

    @property
    def persistently_exciting(self) -> bool:
        """False if the data say nothing of some allowed inputs at any state."""
        U = self.nominal.problem.U
        if U is None or not isinstance(self.nominal, Modelled):
            return True
        return {*np.flatnonzero(U.upper > U.lower)} <= {*self.nominal.free}

    def noting(self, *notes: str) -> Identified:
        return replace(self, notes=(*self.notes, *notes))


def identify(
    data: Transitions,
    problem: Problem,
    rng: np.random.Generator,
    origin: Origin = "recorded",
    sensor_noise_only: bool = False,
) -> Identified:
    """Learn from transitions whose u holds the input and then the disturbance."""
    pairs, notes, recorded = Pairs.near_X(data, problem), list(data.notes), origin == "recorded"
    free, feedback, far = _free_inputs(pairs, recorded, rng)
    points = pairs.samples(free).points
    exits = find_exits(points, far)
    limits = exit_limits(points, exits, rng) if exits.any() else []
    if glitches := int(((far > FAR) & ~exits).sum()):
        notes.append(f"{glitches:,} lone pairs that land very far away were left out as outliers.")
    if (far <= FAR).sum() >= fewest_pairs(points.shape[1]):
        pairs = pairs[far <= FAR]
    else:  # nearly all exit, so that no model is needed
        pairs = replace(pairs, moves=np.full(pairs.z.shape, FAR))

    raw, in_runs = pairs, recorded and pairs.in_runs
    if in_runs:
        raw, pairs = _cleaned(pairs, free, notes)
    fit = learn(
        pairs.samples(free),
        rng,
        pairs.follows if recorded else None,
        problem.X.periodic,
        _TOLERANCES.get(origin, EXACT),
        recorded and not in_runs,
        _between(pairs, free) if recorded else None,
    )
    if hidden := creeping(fit.model, raw.z, raw.moves):
        notes.append("A state with coarse readings never changes, so it may creep unseen.")
    nominal = Modelled(problem, fit.model, free, tuple(limits[:1]))
    members = [replace(nominal, limits=(limit,)) for limit in limits[1:]]
    members += [replace(nominal, model=model) for model in (*hidden, *fit.members)]
    error = np.quantile(
        np.abs(raw[~fit.outliers].samples(free).residuals(fit.model)), 0.999, axis=0
    )
    facts = {"pairs": len(data), "model": fit.name, "held_out_error": float(fit.misses.mean())}
    log.info("Model: %(model)s, with an error of %(held_out_error).2g.", facts)
    found = Identified(
        nominal, facts, (*notes, *fit.notes), tuple(members), feedback=feedback, error=error
    )
    if not recorded:
        return found
    found = _with_gaps(found, pairs, points[exits], fit, rng)
    return _with_record(found, pairs[~fit.outliers], raw[~fit.outliers], fit, sensor_noise_only)


def _free_inputs(
    pairs: Pairs, recorded: bool, rng: np.random.Generator
) -> tuple[tuple[int, ...], Model | None, Array]:
    """The actions that the state does not determine, a model of the rest, and how far pairs go."""
    U, far = pairs.problem.U, row_max(np.abs(pairs.z + pairs.moves))
    if U is None or not recorded:
        return tuple(range(pairs.a.shape[1])), None, far
    tied, feedback = find_feedback(
        embed(pairs.z, pairs.problem.X.periodic), pairs.a, pairs.moves.clip(-FAR, FAR), rng
    )
    if tied:
        far[U.unit.margin(pairs.a) > 1e-6] = np.inf  # the feedback asks too much there
    return tuple(axis for axis in range(U.dim) if axis not in tied), feedback, far


def _cleaned(pairs: Pairs, free: tuple[int, ...], notes: list[str]) -> tuple[Pairs, Pairs]:
    """The runs without their faulty rows: as they were read, and without sensor noise."""
    if (early := find_false_starts(pairs, free)).any():
        notes.append(
            f"Pairs left out, as the state is held or jumps before a run starts: {early.sum():,}."
        )
    filtered, ends = filtered_axes(pairs := pairs[~early])
    if ends.any():
        notes.append(f"Pairs left out, as a filter errs at the ends of runs: {ends.sum():,}.")
    pairs = pairs[~ends]
    if (spikes := find_spikes(pairs.samples(free), pairs.follows)).any():
        notes.append(f"Outliers left out, as spikes in a run: {spikes.sum():,}.")
    return pairs[~spikes], denoised(pairs[~spikes], filtered)


def _between(pairs: Pairs, free: tuple[int, ...]) -> Array:
    """Regressors all over the range of the recorded states, with recorded actions."""
    rng = np.random.default_rng(0)
    z = rng.uniform(pairs.z.min(axis=0), pairs.z.max(axis=0), (_BETWEEN, pairs.z.shape[1]))
    return pairs.problem.regressors(z, rng.choice(pairs.a[:, list(free)], _BETWEEN))


def _with_gaps(
    found: Identified, pairs: Pairs, exits: Array, fit: Fit, rng: np.random.Generator
) -> Identified:
    nominal, problem = found.nominal, pairs.problem
    assert isinstance(nominal, Modelled)
    if not found.persistently_exciting:
        found = found.noting(
            "The recorded input is a function of the state, so the data say nothing of other "
            "inputs: the best guess and inner are for that feedback, and outer is all of X. "
            "To learn more, record again with a random signal added to the input."
        )
    z, a = problem.sample(PROBES, rng)
    if problem.X.is_windowed:
        seen = np.array([pairs.z.min(axis=0).clip(max=-1), pairs.z.max(axis=0).clip(min=1)])
        seen = seen.clip(*problem.X.reach)
        z = seen.mean(axis=0) + z * np.ptp(seen, axis=0) / 2
        found = replace(found, extent=seen if Gaps.beyond(problem.X, seen, 1).cost else None)
    if inputs := _recorded_range(pairs, exits, nominal.free):
        a = inputs.origin + a * (inputs.upper - inputs.lower) / 2
        found = found.noting("The recorded inputs cover only part of U, and inner uses no others.")
    samples, probes = pairs.samples(nominal.free), nominal.points(z, a)
    stray = _unexplained(fit, samples)
    steps = np.linalg.norm(np.diff(samples.points, axis=0, prepend=0), axis=1)
    distinct = int(np.where(pairs.follows, steps.clip(max=_ALIKE) / _ALIKE, 1).sum()) + len(exits)
    if gaps := find_gaps(
        np.r_[samples.points[~stray], exits], samples.points[stray], distinct, probes, rng
    ):
        found = found.noting(
            f"About {100 * (gaps(probes) > 0).mean():.3g}% of the "
            f"{'states and inputs' if nominal.free else 'states'} have no data nearby. "
            "There the best guess extrapolates."
        )
    return replace(found, gaps=gaps, inputs=inputs)


def _recorded_range(pairs: Pairs, exits: Array, free: tuple[int, ...]) -> Box | None:
    """`exits` are the regressors of the pairs that overflowed, whose inputs were tried too."""
    if pairs.problem.U is None:
        return None
    whole, ends = pairs.problem.U.unit, np.array([pairs.a.min(axis=0), pairs.a.max(axis=0)])
    tried = np.r_[ends[:, free], exits[:, exits.shape[1] - len(free) :]]
    ends[:, free] = tried.min(axis=0), tried.max(axis=0)
    bounds = np.array([whole.lower, whole.upper])
    # Uniform points of a ball or a polytope, too, seldom come near its bounding box.
    usual = whole.sample(min(len(pairs), 20_000) // 12 + 1)
    short = np.array([ends[0] > usual.min(axis=0) + 0.01, ends[1] < usual.max(axis=0) - 0.01])
    short &= np.isin(np.arange(whole.dim), free)
    return Box(*np.where(short, ends.clip(*bounds), bounds)) if short.any() else None


def _unexplained(fit: Fit, samples: Samples) -> Array:
    """The pairs that the model and all its members miss by far more than they usually do."""
    misses = samples.misses(fit.model)
    limit = max(10 * np.median(misses), 0.05 * np.linalg.norm(samples.targets, axis=1).mean())
    stray = misses > limit
    for member in fit.members:
        stray[stray] = samples[stray].misses(member) > limit
    return stray


def _with_record(
    found: Identified, pairs: Pairs, raw: Pairs, fit: Fit, sensor_noise_only: bool
) -> Identified:
    """With what the model fails to predict, and what that says of the log."""
    nominal, error = found.nominal, found.error
    assert isinstance(nominal, Modelled)
    assert error is not None
    samples, delay = pairs.samples(nominal.free), 0
    residuals, unsmoothed = (
        samples.residuals(fit.model),
        raw.samples(nominal.free).residuals(fit.model),
    )
    size = np.abs(residuals).mean() / (np.abs(pairs.moves).mean() + 1e-300)
    replayed = size > _NEGLIGIBLE and not sensor_noise_only and (pairs.in_runs or fit.noisy)
    if pairs.in_runs and (delay := find_delay(pairs, residuals)):
        replayed, steps = True, f"{delay} {'step' if delay == 1 else 'steps'}"
        found = found.noting(
            f"The inputs act {steps} late, and inner allows for that. For a larger set, shift the "
            "inputs by as many rows, and add those that are still to act as states."
        )
    elif pairs.in_runs and (
        (transients := has_transients(pairs, unsmoothed)) or lacks_a_state(pairs, unsmoothed)
    ):
        if transients:  # smoothing takes a part of each for sensor noise
            residuals = WIDER * unsmoothed
        replayed, (corrections, residuals) = True, run_to_run(pairs, samples.points, residuals)
        models = (Offset(fit.model, np.zeros(1), each) for each in corrections)
        members = [replace(nominal, model=each) for each in models]
        found = replace(found, members=(*members, *found.members)).noting(
            "Earlier rows predict what the model misses. So the model cannot follow a part of the "
            "motion, or a state or a parameter was not logged, such as a speed, an actuator's lag "
            "or a load. inner allows for those errors. For a larger set, log what is missing. "
            "rates= (--rates) derives speeds from positions."
        )
    record = keep_record(
        pairs, residuals if replayed else None, 0 if replayed else float(error.max())
    )
    return replace(found, record=replace(record, delay=delay))
