"""`estimate`: from a source to the dynamics to look ahead through."""

from __future__ import annotations

import time
import warnings
from dataclasses import replace
from typing import Literal

import numpy as np

from invariant.arrays import Seed
from invariant.data import Map, Simulator, Transitions, acting_on
from invariant.domains import Box, Domain, Inputs, state_domain
from invariant.dynamics import Modelled, Simulated
from invariant.identify import Identified, identify
from invariant.methods.estimate.budget import spend
from invariant.methods.estimate.guess import best_guess
from invariant.methods.estimate.result import Estimate
from invariant.problem import Problem

_USUAL_CALLS = 1_000_000  # that the best guess makes
_RANDOM_CALLS = 30_000  # that a model of a random map is learned from
_PATIENCE = 30  # seconds


def estimate(
    source: Transitions | Map,
    X: Domain,
    *,
    inputs: Inputs | None = None,
    disturbances: Inputs | None = None,
    noise: Literal["sensor"] | None = None,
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
        disturbances: What a map's w may be, likewise. The set holds whatever w does. With
            recorded data, w has an axis for each state, and adds to the next state.
        noise: "sensor" asserts that noise is in the readings alone. By default, noise that the data
            do not show to be so counts as process noise, which pushes the state.
        budget: Call the map on at most this many states, and learn a model from those calls.
            Without it, the map is called on millions.
        seed: Fixes every random draw.
        workers: How many joblib workers share a slow map. The result does not depend on it.
    """
    # A stream of its own: with the one that drew the data, probes for gaps would land on the data.
    X, rng = state_domain(X), np.random.default_rng(seed).spawn(2)[1]
    U, W = acting_on(source, inputs, disturbances)
    problem, sensor = Problem(X, U, W), noise == "sensor"
    if noise not in (None, "sensor"):
        raise ValueError(f'noise must be "sensor" or left out, not {noise!r}.')
    if isinstance(source, Transitions):
        if budget is not None:
            raise ValueError(
                "budget is for a map, and the source is recorded data. "
                "Leave it out, or pass the map."
            )
        identified = _from_data(source, problem, sensor, rng)
    elif _is_random(simulator := Simulator(source, workers, frugal=budget is not None), problem):
        x, *others = problem.arguments(
            *problem.sample(budget - simulator.calls if budget else _RANDOM_CALLS, rng)
        )
        data = Transitions(x, simulator(x, *others), np.hstack(others) if others else None)
        identified = identify(data, problem, rng, sensor_noise_only=sensor).noting(
            "The map gives random answers, so it is treated as recorded data are."
        )
    elif budget is None:
        identified = _from_map(simulator, problem)
    else:
        identified = spend(simulator, budget, problem, rng)
    names = source.names if isinstance(source, Transitions) else ()
    return Estimate(
        names, identified, int(rng.integers(2**32)), {"guess": best_guess(identified, rng)}
    )


def _from_data(
    data: Transitions, problem: Problem, sensor: bool, rng: np.random.Generator
) -> Identified:
    data.check(problem.X, problem.U)
    notes = []
    if problem.U is None and data.u is not None:
        problem = replace(problem, U=(U := Box(data.u.min(axis=0), data.u.max(axis=0))))
        span = ", ".join(
            f"{low:.4g} to {high:.4g}" for low, high in zip(U.lower, U.upper, strict=True)
        )
        notes.append(f"No input bounds were given, so they are the recorded range: {span}.")
    if problem.W and problem.W.dim != problem.X.dim:
        raise ValueError(
            f"With recorded data a disturbance adds to the next state, so it needs {problem.X.dim} "
            f"axes, not {problem.W.dim}. Give bounds of 0 for a state that it does not push."
        )
    found = identify(data, replace(problem, W=None), rng, sensor_noise_only=sensor).noting(*notes)
    if problem.W is None:
        return found
    assert isinstance(found.nominal, Modelled)
    nominal, *members = (
        replace(each, problem=problem, additive=True) for each in (found.nominal, *found.members)
    )
    return replace(found, nominal=nominal, members=tuple(members))


def _is_random(simulator: Simulator, problem: Problem) -> bool:
    """Whether the map gives two answers to one question, by more than rounding."""
    arguments = problem.arguments(*problem.sample(3, 0))
    first, second = (simulator(*arguments) for _ in range(2))
    return not np.allclose(first, second, rtol=1e-9, atol=1e-9 * problem.X.scale)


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
            f"{span}, and each formula several times as long. To learn a model from fewer "
            "calls, pass budget=2000 (--budget 2000).",
            stacklevel=3,
        )
    return Identified(Simulated(problem, simulator), {"pairs": 0, "model": "none: the map itself"})
