"""`estimate`: from a source to the dynamics to look ahead through."""

from __future__ import annotations

import logging
import time
import warnings
from dataclasses import replace
from typing import Literal

import numpy as np

from invariant.arrays import Array, Seed
from invariant.cores import one_blas_thread
from invariant.data import Map, Simulator, System, Transitions, acting_on, flow_of, step_on
from invariant.domains import Box, Domain, Inputs, seen_through, state_domain
from invariant.dynamics import Modelled, Simulated
from invariant.identify import Identified, fewest_pairs, identify
from invariant.identify.limits import learn_constraints
from invariant.methods.estimate.budget import spend
from invariant.methods.estimate.guess import best_guess
from invariant.methods.estimate.result import Estimate
from invariant.methods.estimate.window import better_window, window_of_data, window_of_map
from invariant.problem import Problem, target_in
from invariant.rollout import Lookahead

log = logging.getLogger(__name__)

_USUAL_CALLS = 1_000_000  # that the best guess makes
_RANDOM_CALLS = 30_000  # that a model of a random map is learned from
_PATIENCE = 30  # seconds
_WINDOWS = 4  # that may be tried after the first
_ENOUGH = 8  # times the fewest pairs for a model, which a narrower window must hold


@one_blas_thread()
def estimate(
    source: Transitions | Map,
    X: Domain | None = None,
    *,
    inputs: Inputs | None = None,
    disturbances: Inputs | None = None,
    constraints: Map | None = None,
    target: Domain | None = None,
    window: Box | None = None,
    noise: Literal["sensor"] | None = None,
    budget: int | None = None,
    seed: Seed = 0,
    workers: int = 1,
) -> Estimate:
    """The states that stay in X for ever, or that some inputs keep there.

    Args:
        source: Transitions, or a map: step(x), step(x, u), step(x, w) or step(x, u, w).
        X: The states allowed. A Box may have infinite bounds. By default, a System's own.
        inputs: The inputs allowed: a domain, or a list of values. By default a System's own, or
            the range of the recorded inputs.
        disturbances: What a map's w may be, likewise. The set holds whatever w does. With
            recorded data, w has an axis for each state, and adds to the next state.
        constraints: A function g(x) or g(x, u), whose one or more values must stay at most 0.
        target: A domain in which the states must also settle, as for a region of attraction.
        window: Where to sample, plot and measure. Leaving it is no failure. By default it is X, or
            where X's bounds are infinite or loose, the range of the data or of the safe orbits.
        noise: "sensor" asserts that noise is in the readings alone. By default, noise that the data
            do not show to be so counts as process noise, which pushes the state.
        budget: Call the map on at most this many states, and learn a model from those calls.
            Without it, the map is called on millions.
        seed: Fixes every random draw.
        workers: How many joblib workers share a slow map. The result does not depend on it.
    """
    if X is None and not isinstance(source, System):
        raise ValueError("Give X, the states allowed, as in Box(lower, upper).")
    if noise not in (None, "sensor"):
        raise ValueError(f'noise must be "sensor" or left out, not {noise!r}.')
    X = state_domain(source.domain if isinstance(source, System) and X is None else X, endless=True)
    U, W = acting_on(source, inputs, disturbances)
    asked = Problem(X, U, W, T=target_in(X, target), continuous=flow_of(source) is not None)
    # A stream of its own: with the one that drew the data, probes for gaps would land on the data.
    rng = np.random.default_rng(seed).spawn(2)[1]

    def solved(X: Domain) -> tuple[Identified, Lookahead]:
        problem = replace(asked, X=X)
        if isinstance(source, Transitions):
            identified = _from_data(source, problem, constraints, noise == "sensor", rng)
        else:
            problem = _constrained(problem, constraints, rng)
            identified = _from_map(source, problem, budget, noise == "sensor", workers, rng)
        return identified, best_guess(identified, rng)

    X, endless = _first_window(source, asked, window, budget)
    identified, guess = solved(X)
    for _ in range(_WINDOWS if endless is not None else 0):
        assert endless is not None
        better = better_window(guess, endless, rng)
        if better is None or not _has_data_in(better, source):
            break
        log.info("Trying the window from %s to %s.", better.lower, better.upper)
        if not (again := solved(better))[1].share:
            break
        identified, guess = again
    names = source.names if isinstance(source, Transitions) else ()
    return Estimate(names, identified, int(rng.integers(2**32)), {"guess": guess})


def _first_window(
    source: Transitions | Map, problem: Problem, window: Box | None, budget: int | None
) -> tuple[Domain, Array | None]:
    """X with its window, and the axes on which that must stay. None if it must on all."""
    X, recorded = problem.X, isinstance(source, Transitions)
    if recorded and budget is not None:
        raise ValueError(
            "budget is for a map, and the source is recorded data. Leave it out, or pass the map."
        )
    if window is not None or X.is_windowed:
        return X if window is None else seen_through(X, window), None
    if isinstance(source, Transitions):
        X = window_of_data(source, X)
        return X, None if X.is_windowed else np.zeros(X.dim, bool)
    if X.is_bounded:
        return X, None if budget is not None else np.zeros(X.dim, bool)
    if budget is not None:
        raise ValueError("With a budget and an infinite bound, say where to call: pass window=.")
    return window_of_map(Simulator(source), problem)


def _has_data_in(X: Domain, source: Transitions | Map) -> bool:
    if not isinstance(source, Transitions):
        return True
    return Box(X.lower, X.upper).contains(source.x).sum() >= _ENOUGH * fewest_pairs(X.dim)


def _constrained(problem: Problem, g: Map | None, rng: np.random.Generator) -> Problem:
    return (
        problem if g is None else replace(problem, constraints=learn_constraints(g, problem, rng))
    )


def _from_map(
    step: Map,
    problem: Problem,
    budget: int | None,
    sensor: bool,
    workers: int,
    rng: np.random.Generator,
) -> Identified:
    frugal = budget is not None
    simulator = Simulator(
        step if frugal else step_on(step, problem.domains), workers, frugal=frugal
    )
    if _is_random(simulator, problem):
        calls = budget - simulator.calls if budget else _RANDOM_CALLS
        x, *others = problem.arguments(*problem.sample_widely(calls, rng))
        data = Transitions(x, simulator(x, *others), np.hstack(others) if others else None)
        return identify(data, problem, rng, sensor_noise_only=sensor).noting(
            "The map gives random answers, so it is treated as recorded data are."
        )
    if budget is not None:
        return spend(simulator, budget, problem, rng)
    _warn_if_slow(simulator, problem)
    return Identified(Simulated(problem, simulator), {"pairs": 0, "model": "none: the map itself"})


def _from_data(
    data: Transitions, problem: Problem, g: Map | None, sensor: bool, rng: np.random.Generator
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
    problem = _constrained(problem, g, rng)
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


def _warn_if_slow(simulator: Simulator, problem: Problem) -> None:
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
            stacklevel=5,
        )
