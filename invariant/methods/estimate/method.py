"""`estimate`: from a source to the dynamics to look ahead through."""

from __future__ import annotations

import time
import warnings
from dataclasses import replace

import numpy as np

from invariant.arrays import Seed
from invariant.data import Map, Simulator, Transitions, acting_on
from invariant.domains import Box, Domain, Inputs, state_domain
from invariant.dynamics import Simulated
from invariant.identify import Identified, identify
from invariant.methods.estimate.budget import spend
from invariant.methods.estimate.guess import best_guess
from invariant.methods.estimate.result import Estimate
from invariant.problem import Problem

_USUAL_CALLS = 1_000_000  # that a pilot run makes
_PATIENCE = 30  # seconds


def estimate(
    source: Transitions | Map,
    X: Domain,
    *,
    inputs: Inputs | None = None,
    disturbances: Inputs | None = None,
    noise: str | None = None,
    budget: int | None = None,
    seed: Seed = 0,
    workers: int = 1,
) -> Estimate:
    """The states that stay in X for ever, or that some inputs keep there.

    Args:
        source: Transitions, or a map: step(x), step(x, u), step(x, w) or step(x, u, w).
        X: The states allowed.
        inputs: The inputs allowed: a domain, or a list of values. By default a System's own, or
            the range of the recorded inputs.
        disturbances: What a map's w may be, likewise. The set holds whatever w does.
        budget: Call the map on at most this many states, and learn a model from those calls.
            Without it, the map is called on millions.
        seed: Fixes every random draw.
        workers: How many joblib workers share a slow map. The result does not depend on it.
    """
    # A stream of its own: with the one that drew the data, probes for gaps would land on the data.
    X, rng = state_domain(X), np.random.default_rng(seed).spawn(2)[1]
    U, W = acting_on(source, inputs, disturbances)
    problem = Problem(X, U, W)
    if isinstance(source, Transitions):
        if W is not None or budget is not None:
            raise ValueError(
                f"{'budget' if W is None else 'disturbances'} is for a map, and the source is "
                "recorded data. Leave it out, or pass the map."
            )
        identified = _from_data(source, problem, rng)
    elif budget is None:
        identified = _from_map(Simulator(source, workers), problem)
    else:
        identified = spend(Simulator(source, workers, frugal=True), budget, problem, rng)
    names = source.names if isinstance(source, Transitions) else ()
    return Estimate(
        names, identified, int(rng.integers(2**32)), {"guess": best_guess(identified, rng)}
    )


def _from_data(data: Transitions, problem: Problem, rng: np.random.Generator) -> Identified:
    data.check(problem.X, problem.U)
    if problem.U is not None or data.u is None:
        return identify(data, problem, rng)
    U = Box(data.u.min(axis=0), data.u.max(axis=0))
    identified = identify(data, replace(problem, U=U), rng)
    span = ", ".join(f"{low:.4g} to {high:.4g}" for low, high in zip(U.lower, U.upper, strict=True))
    note = f"No input bounds were given, so they are the recorded range: {span}."
    return replace(identified, notes=(*identified.notes, note))


def _from_map(simulator: Simulator, problem: Problem) -> Identified:
    """Time the map on growing batches, and say so at once if the wait will be long."""
    arguments = problem.arguments(*problem.sample(4000, 0))
    for count in (1, 8, 200, 4000):
        start = time.perf_counter()
        simulator(*(argument[:count] for argument in arguments))
        seconds = time.perf_counter() - start
        if seconds > 0.5 and count > 1:
            break
    if (wait := _USUAL_CALLS * seconds / count) > _PATIENCE:
        span = f"{wait / 3600:.2g} hours" if wait > 5400 else f"{wait / 60:.2g} minutes"
        warnings.warn(
            f"The map takes {1e3 * seconds / count:.2g} ms a state, so the best guess needs about "
            f"{span}, and each closed form several times as long. To learn a model from fewer "
            "calls, pass budget=2000 (--budget 2000).",
            stacklevel=3,
        )
    return Identified(Simulated(problem, simulator), {"pairs": 0, "model": "none: the map itself"})
