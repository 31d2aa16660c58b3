"""Choosing the backup policy: the simplest one that a trajectory optimiser cannot beat."""

from __future__ import annotations

import logging
from dataclasses import replace

import numpy as np

from invariant.arrays import Array, pick
from invariant.bases import embed
from invariant.domains import Box, Domain, Finite, Obstructed
from invariant.dynamics import Dynamics, Model
from invariant.policy.adjoint import Planner
from invariant.policy.adversaries import steady_pushes, trained_adversary
from invariant.policy.laws import OVERDRIVE, Greedy, Network, Steady
from invariant.policy.regulator import Regulator, find_regulator
from invariant.policy.search import train, with_layers
from invariant.policy.trajectories import TrajectorySearch
from invariant.policy.value_iteration import iterate_values
from invariant.rollout import Loop

log = logging.getLogger(__name__)

_LINEAR_ITERATIONS = 60
_ITERATIONS_A_STATE, _MOST_ITERATIONS = 100, 1200
_JUDGING_WORK = 1e8  # nanoseconds for the states on which policies are compared
_FEWEST_JUDGED = 3000  # states
_FIRMER = (1.5, 3.0)  # times the trained gains, as tanh is slow to reach the extreme inputs
_BEATEN = 1e-3  # of the set: a policy is beaten if an optimiser saves more states
_MANY_LATE = 0.02  # of the set, or if more leave X just after the planner's horizon
_FOR_LATE = 1500  # states, which measure that share to a fifth
_MOST_RUNS = 8  # of the planner, over which a policy is judged while many still leave late
_GAIN_A_COST = 1e-4  # of the set, which a policy must gain for each factor e in its cost


def close_loop(
    model: Dynamics,
    rng: np.random.Generator,
    inputs: Box | None = None,
    quick: bool = False,
    policy: Model | None = None,
    candidate: Model | None = None,
) -> tuple[Loop, ...]:
    """The model under a backup policy: one loop for each disturbance that it has to withstand.

    Args:
        model: Dynamics that are cheap to call, and smooth enough for finite differences.
        rng: Draws the states to train on.
        inputs: The part of U to use, in its unit coordinates.
        quick: Train no network.
        policy: The policy, if it is given.
        candidate: A policy that competes with those found here.
    """
    problem, planner = model.problem, Planner(model)
    if not problem.action_dim:
        return (Loop(model),)
    pushes = steady_pushes(planner, rng) if problem.W else np.empty((1, 0))
    loops = [Loop(model, policy, Steady(w) if problem.W else None) for w in pushes]
    if problem.U and policy is None:
        inputs = inputs or Box(problem.U.unit.lower, problem.U.unit.upper)
        loops = _steered(planner, loops, pushes, inputs, quick, candidate, rng)
    if problem.W and not quick:
        # Value iteration's adversary answers its own policy. For others, adversaries are trained.
        if not all(isinstance(law, Greedy) for law in (loops[0].policy, loops[0].disturbance)):
            loops += [
                replace(loops[0], disturbance=trained_adversary(planner, loops[0], rng))
                for _ in range(2)
            ]
        z = problem.X.unit.sample(2000, rng)
        loops.sort(key=lambda loop: np.mean(_peaks(planner, [loop], z) <= 0))  # the worst first
    return tuple(loops)


def _steered(
    planner: Planner,
    loops: list[Loop],
    pushes: Array,
    inputs: Box,
    quick: bool,
    candidate: Model | None,
    rng: np.random.Generator,
) -> list[Loop]:
    X, U = planner.dynamics.problem.X, planner.dynamics.problem.U
    assert U is not None
    middle, reach = inputs.origin, (inputs.upper - inputs.lower) / 2
    regulator = find_regulator(planner.dynamics, planner.hold, rng)
    orbit_cost = planner.intervals * (planner.dynamics.cost + 30 * X.dim) * len(loops)
    z = X.unit.sample(int(np.clip(_JUDGING_WORK / orbit_cost, _FEWEST_JUDGED, 20_000)), rng)

    def under(policy: Model) -> list[Loop]:
        return [replace(loop, policy=policy) for loop in loops]

    def worth(policy: Model) -> float:
        """The share of X that stays. Where none does, the mean peak still ranks policies."""
        peaks = _peaks(planner, under(policy), z, _MOST_RUNS)
        kind, kept = type(policy).__name__, 100 * np.mean(peaks <= 0)
        log.info("Backup policy: %s of cost %d keeps %.4g%% of X.", kind, policy.cost, kept)
        return float(np.mean(peaks <= 0) - 1e-4 * np.tanh(peaks).mean())

    # Saturating each axis first would draw all inputs of a ball or a polytope to a few corners.
    span = reach if isinstance(U, Box | Finite) or (reach < 1).any() else 2.5 * reach
    untrained = Network(U.unit, middle, span, _linear_law(regulator, X.unit, middle, span))
    linear = train(planner, under(untrained), True, regulator, _LINEAR_ITERATIONS, rng)
    tried: dict[Model, float] = {linear: worth(linear)}
    for factor in _FIRMER:
        firmer = replace(linear, direct=factor * linear.direct)
        tried[firmer] = worth(firmer)
    if candidate:
        tried[candidate] = worth(candidate)

    def best() -> Model:
        costly = {law: _GAIN_A_COST * abs(share) * np.log(law.cost) for law, share in tried.items()}
        return max(tried, key=lambda law: tried[law] - costly[law])

    local = regulator and not isinstance(X, Obstructed) and not isinstance(U, Finite)
    beaten = not local or _can_be_beaten(planner, under(best()), z)
    if beaten and regulator:  # training on short orbits can teach a law only to put off the exit
        tried[untrained] = worth(untrained)
    if beaten and X.dim <= (2 if local else 4):
        greedy, adversary = iterate_values(planner, middle, reach, pushes, rng)
        if len(pushes) > 1:
            loops = [replace(loops[0], disturbance=adversary), *loops]
        tried[greedy] = worth(greedy)
        if len(pushes) > 1 and (law := best()) is not greedy:  # it has yet to meet that adversary
            tried = {greedy: tried[greedy], law: worth(law)}
        beaten = _can_be_beaten(planner, under(best()), z)
    if beaten and not quick:
        network = with_layers(linear, 32 if X.dim <= 6 else 8 * min(X.dim, 12), rng)
        iterations = min(_ITERATIONS_A_STATE * X.dim, _MOST_ITERATIONS)
        network = train(planner, under(network), True, regulator, iterations, rng)
        tried[network] = worth(network)
    return under(best())


def _linear_law(regulator: Regulator | None, X: Domain, middle: Array, reach: Array) -> Array:
    """The weights with which a `Network` is the regulator near its rest point."""
    if regulator is None:
        return np.zeros((X.dim + len(X.periodic) + 1, len(middle)))
    z = regulator.state + 0.1 * np.vstack([np.eye(X.dim), -np.eye(X.dim), np.zeros(X.dim)])
    reach = np.where(reach > 0, OVERDRIVE * reach, np.inf)
    at_rest = ((regulator.input - middle) / reach).clip(-0.95, 0.95)
    sums = np.arctanh(at_rest) - (z - regulator.state) @ regulator.gain.T / reach / (1 - at_rest**2)
    return np.linalg.lstsq(np.c_[embed(z, X.periodic), np.ones(len(z))], sums, 1e-2)[0]


def _peaks(planner: Planner, loops: list[Loop], z: Array, runs: int = 1) -> Array:
    """The worst margin of each orbit over the planner's runs on end, until one loses few states."""
    peaks = np.full(len(z), -np.inf)

    def moved_on(block: slice) -> Array:
        own, states = rows[block], y[block]
        for _ in range(planner.intervals):
            states, margin = planner.advance(states, loop.action(states))
            peaks[own] = np.maximum(peaks[own], margin)
        return states

    for loop in loops:
        rows, y = np.arange(len(z)), z
        for run in range(runs if len(z) else 0):
            y = np.concatenate([*loop.over_blocks(moved_on, len(rows))])
            kept = np.flatnonzero(peaks[rows] <= 0)
            if not len(kept) or (run and len(kept) >= (1 - _MANY_LATE) * len(rows)):
                break
            rows, y = rows[kept], pick(y, kept)
        peaks[rows] = np.maximum(peaks[rows], planner.at_the_end(y))
    return peaks


def _can_be_beaten(planner: Planner, loops: list[Loop], z: Array) -> bool:
    """Whether other inputs save more than a few of the states that the policy loses."""
    work = planner.intervals * sum(loop.cost for loop in loops)
    z = z[: max(int(_JUDGING_WORK / work), _FEWEST_JUDGED)]
    peaks = planner.urgencies(loops, z).max(axis=0)
    lost = np.argsort(peaks)[np.count_nonzero(peaks <= 0) :]
    tried = np.unique(np.r_[lost[:60], lost[: len(lost) // 2 : 1 + len(lost) // 120]])
    search = TrajectorySearch(planner, loops, helpful=True)
    saved = np.sum(search.search(z[tried])[0] <= 0) if len(tried) else 0
    # A policy that only puts off the exit is beaten too, if only by one that is trained for longer.
    late = np.mean(np.r_[False, _peaks(planner, loops, z[peaks <= 0][:_FOR_LATE], 2) > 0])
    return bool(saved > _BEATEN * (len(z) - len(lost)) or late > _MANY_LATE)
