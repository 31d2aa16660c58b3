"""The best guess: a backup policy where there are inputs, and then a look-ahead."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from invariant.arrays import Array
from invariant.data import Transitions
from invariant.domains import Box
from invariant.dynamics import Dynamics, Model, Modelled, Simulated
from invariant.identify import Identified, identify
from invariant.policy import close_loop
from invariant.policy.laws import Steady, Tied
from invariant.rollout import Lookahead, Loop, exit_times, follow, look_ahead

_UNIFORM, _ALONG_ORBITS = 12_000, 18_000  # calls of a map that its stand-in is learned from
_MOST_RELAXATION = 0.01


def best_guess(identified: Identified, rng: np.random.Generator) -> Lookahead:
    nominal = identified.nominal
    model = stand_in(identified, rng).nominal if nominal.problem.action_dim else nominal
    loops = [replace(loop, dynamics=nominal) for loop in closed_loops(identified, model, rng)]
    strict = look_ahead(loops, rng)
    if not identified.members or strict.share > 0.98:
        return strict
    # Orbits may come to rest on X's edge, and the model's error may put that place just outside.
    z = nominal.problem.sample(500, rng)[0]
    error = _disagreement(identified).mean(axis=(1, 2)).max()
    worst = 0.0 if identified.error is None else float(identified.error.max())
    relaxation = min(max(30 * float(error), worst), _MOST_RELAXATION)
    steps, terminal = min(strict.horizon, 2000), strict.terminal
    saved = (
        np.isinf(exit_times(loops[0].coarse, z, steps, terminal, relaxation)).mean()
        - np.isinf(exit_times(loops[0].coarse, z, steps, terminal)).mean()
    )
    # An ordinary edge gains only a layer about as thick as the relaxation.
    if saved > 0.02 + 10 * relaxation * z.shape[1]:
        return look_ahead(loops, rng, relaxation)
    return strict


def closed_loops(
    identified: Identified,
    model: Dynamics,
    rng: np.random.Generator,
    inputs: Box | None = None,
    candidate: Model | None = None,
) -> tuple[Loop, ...]:
    """Loops through the model, with the inputs that the data tie to the state left tied."""
    U, nominal = model.problem.U, identified.nominal
    if not (U and identified.feedback and isinstance(nominal, Modelled)):
        loops = close_loop(model, rng, inputs, candidate=candidate)
    else:
        tied = tuple(axis for axis in range(U.dim) if axis not in nominal.free)
        policy = Tied(Steady(np.zeros(U.dim)), identified.feedback, tied, U.unit)
        loops = close_loop(model, rng, inputs, policy=policy if len(tied) == U.dim else None)
        if (free := loops[0].policy) and free is not policy:
            policy = replace(policy, policy=free)
            loops = tuple(replace(loop, policy=policy) for loop in loops)
    doubt = float(np.median(_disagreement(identified))) if identified.members else 0.0
    return tuple(replace(loop, doubt=doubt) for loop in loops)


def _disagreement(identified: Identified) -> Array:
    """How far each member's step ends from the nominal model's, shape (members, K, n)."""
    z, a = identified.nominal.problem.sample(500, 0)
    usual = identified.nominal.move(z, a)
    return np.abs([member.move(z, a) - usual for member in identified.members])


def stand_in(
    identified: Identified, rng: np.random.Generator, guess: Lookahead | None = None
) -> Identified:
    """A model of the user's map, for gradients and for formulas that must work without the map.

    It is learned all over the domains, and along the orbits of the best guess once there is one.
    """
    if not isinstance(dynamics := identified.nominal, Simulated):
        return identified
    problem = dynamics.problem
    z, a = problem.sample_widely(_UNIFORM + _ALONG_ORBITS, rng)
    if guess is not None and len(visited := _visited(guess, rng)):
        z[: len(visited)] = visited
        steered, inputs = slice(len(visited) // 2), slice(problem.input_dim)
        a[steered, inputs] = guess.loops[0].action(visited[steered])[:, inputs]
    x, *others = problem.arguments(z[order := rng.permutation(len(z))], a[order])
    data = Transitions(x, dynamics.call(x, *others), np.hstack(others) if others else None)
    return identify(data, problem, rng, "guiding" if guess is None else "checked")


def _visited(guess: Lookahead, rng: np.random.Generator) -> Array:
    """States on orbits that have neither left X nor arrived, where a model's errors decide most."""
    loop = guess.loops[0].coarse
    z = loop.X.sample(int(2000 / max(guess.share, 0.02)), rng)
    orbits = follow(loop, z, min(guess.late_exit // loop.stride + 1, 500), guess.terminal)
    return rng.permutation(np.vstack([states for _, _, states in orbits]))[:_ALONG_ORBITS]
