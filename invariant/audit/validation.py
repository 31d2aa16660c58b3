"""The audit of a set, from a map or from recordings."""

from __future__ import annotations

import math
from functools import partial
from typing import Literal

import numpy as np

from invariant.arrays import Array, Seed, frozen, whole_number
from invariant.audit.bounds import checked_confidence, excess, rate, shifted
from invariant.audit.report import UNKNOWN, Report
from invariant.audit.simulation import Policy, Simulation
from invariant.audit.trials import Trials, draw_inside, own_stream, recorded_trials
from invariant.data import Map, Transitions
from invariant.data.transitions import in_order
from invariant.domains import Domain, Inputs
from invariant.limits import require_memory
from invariant.sets import StateSet

_SAMPLES = 20_000
_STEERED_SAMPLES = 4000  # choosing an action at each step costs many calls of the map
# The most draws from X for each sample. Those for the true set cost calls of the map.
_DRAWS, _SIMULATED_DRAWS = 500, 50


def validate(
    found: StateSet,
    source: Transitions | Map,
    *,
    part: Literal["inner", "outer"] | None = None,
    inputs: Inputs | None = None,
    disturbances: Inputs | None = None,
    constraints: Map | None = None,
    target: Domain | None = None,
    policy: Policy | None = None,
    samples: int | None = None,
    horizon: int | None = None,
    block: int | None = None,
    shift: float = 1.0,
    confidence: float = 0.95,
    seed: Seed = 0,
    workers: int = 1,
) -> Report:
    """Measure how wrong a set is, and where, with confidence bounds.

    Args:
        found: The set. For the result of `estimate`, that is its best guess.
        source: A map to simulate, or recordings that the set was not fitted to. Recordings give
            one-step figures only.
        part: Audit the result's "inner" or "outer" instead, with its inputs and policy.
        inputs: The inputs allowed, where neither the set nor a `System` holds them.
        disturbances: The disturbances, likewise.
        constraints: The constraint function. By default that of a result of `estimate`.
        target: The target, likewise.
        policy: Gives inputs (K, m) for states (K, n). By default the set's backup policy,
            and otherwise the best inputs that a search finds.
        samples: How many states to draw in the set, and in the true set. By default 20,000, or
            4,000 with inputs or disturbances.
        horizon: How many steps to simulate. By default, a pilot run shows when escapes die out.
        block: For recordings: count this many pairs in a row as one trial, instead of a run.
        shift: The χ² distance for the report's row on states that are not uniform.
        confidence: The probability with which each bound holds.
        seed: Fixes the draws.
        workers: How many joblib workers share a slow map.
    """
    confidence, claim = checked_confidence(confidence), _part(found, part)
    shifted(0, shift)  # refuses a bad distance before the work starts
    X = claim.domain
    report = partial(
        Report,
        confidence=confidence,
        shift=shift,
        domain=X,
        names=claim.names or tuple(f"x{k + 1}" for k in range(X.dim)),
    )
    if isinstance(source, Transitions):
        _refuse(
            "a map",
            policy=policy,
            samples=samples,
            horizon=horizon,
            constraints=constraints,
            target=target,
        )
        trials, notes = recorded_trials(claim, in_order(source, claim.names), block)
        if not len(trials.x):
            notes += ("No recorded state lies in the set, so nothing was audited.",)
        return report(
            excess=UNKNOWN,
            missed=UNKNOWN,
            escaping=UNKNOWN,
            leaving=rate(trials.worst(trials.failed), confidence),
            horizon=None,
            sample=trials,
            missed_states=trials.x[:0],
            notes=notes,
        )

    _refuse("recordings", block=block)
    if samples is not None:
        size = 100 * X.dim * whole_number(samples, "samples")
        require_memory(size, f"An audit of {samples:,} samples", "Ask for fewer.")
    rng = own_stream(seed, "validate")
    truth = Simulation(
        found, source, inputs, disturbances, constraints, target, horizon, workers, rng
    )
    if policy is None and truth.U and getattr(found, "inputs", None) is not None:
        policy = getattr(found, "policy", None)
    count = samples or (_STEERED_SAMPLES if truth.U or truth.W else _SAMPLES)

    def is_true(x: Array) -> Array:
        stays = truth.stays(x)
        if policy and not truth.W:  # an orbit that the policy keeps in X is a witness too
            doubtful = np.flatnonzero(~stays)
            doubtful = doubtful[claim.contains(x[doubtful])]
            stays[doubtful] = truth.stays(x[doubtful], policy)
        return stays

    x, claimed_share = draw_inside(claim.contains, X, count, _DRAWS * count, rng)
    escaped, loss = truth.follow(x, policy)
    false = escaped.copy()
    if policy:
        false[escaped] = ~truth.stays(x[escaped])
        if truth.W:
            false[~escaped] = ~truth.stays(x[~escaped])
    y, true_share = draw_inside(is_true, X, count, _SIMULATED_DRAWS * count, rng)
    seen = claim.contains(y)
    volumes = claimed_share / true_share if true_share else math.inf
    notes = tuple(truth.notes)
    if policy:
        name = getattr(policy, "__name__", "")
        name = name if name.isidentifier() else "your policy"
        notes += (f"Leaving and escaping are measured under {name}.",)
    for name, states, draws in [("set", x, _DRAWS), ("true set", y, _SIMULATED_DRAWS)]:
        if len(states) < count:
            notes += (
                f"Of {draws * count:,} states drawn from X, {len(states):,} were in the {name}. "
                "Unless it is empty, more samples will tighten the bounds.",
            )
    return report(
        excess=excess(false, seen, volumes, confidence),
        missed=rate(~seen, confidence),
        escaping=rate(escaped, confidence),
        leaving=rate(truth.leaves(claim, x, policy), confidence),
        horizon=truth.horizon,
        sample=Trials(frozen(x, "x"), escaped, loss, np.arange(len(x))),
        missed_states=frozen(y[~seen], "x"),
        notes=notes,
    )


def _part(found: StateSet, part: str | None) -> StateSet:
    if not isinstance(found, StateSet):
        raise ValueError(
            f"The first argument must be a set, not a {type(found).__name__}. "
            "Pass what estimate, bellman_lp or load returned."
        )
    if part is None:
        return found
    if part not in ("inner", "outer"):
        raise ValueError(f'part must be "inner" or "outer", not {part!r}.')
    if not hasattr(found, part):
        raise ValueError(f"This set is one closed form, and has no {part}. Leave the part out.")
    return getattr(found, part)


def _refuse(owner: str, **settings: object) -> None:
    for name, value in settings.items():
        if value is not None:
            raise ValueError(f"{name} is only for an audit from {owner}. Leave it out.")
