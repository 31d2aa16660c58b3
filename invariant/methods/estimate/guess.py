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
_MOST_RELAXATION = 0.01  # half-widths: more would show in a picture of X
_PILING_UP = 30  # steps over which a model's errors add up, where an orbit comes to rest slowly
_NOTABLE = 0.02  # of X: a relaxation that gains less is not worth a departure from the bounds


def best_guess(identified: Identified, rng: np.random.Generator) -> Lookahead:
    nominal = identified.nominal
    model = stand_in(identified, rng).nominal if nominal.problem.action_dim else nominal
    loops = [replace(loop, dynamics=nominal) for loop in closed_loops(identified, model, rng)]
    strict = look_ahead(loops, rng)
    relaxation = _relaxation(identified, loops[0].coarse, strict, rng)
    return look_ahead(loops, rng, relaxation) if relaxation else strict


def _relaxation(
    identified: Identified, loop: Loop, strict: Lookahead, rng: np.random.Generator
) -> float:
    """How far the best guess lets an orbit pass X's edge. As a rule it is 0.

    Orbits may come to rest on the edge, and the model's error may put that place just outside.
    """
    if not identified.members or strict.share > 1 - _NOTABLE:
        return 0.0
    z = identified.nominal.problem.sample(500, rng)[0]
    error = identified.disagreement.mean(axis=(1, 2)).max()
    worst = 0.0 if identified.error is None else float(identified.error.max())
    relaxation = min(max(_PILING_UP * float(error), worst), _MOST_RELAXATION)
    steps, terminal = min(strict.horizon, 2000), strict.terminal
    relaxed, usual = (
        np.isinf(exit_times(loop, z, steps, terminal, each)).mean() for each in (relaxation, 0)
    )
    # An ordinary edge gains only a layer about as thick as the relaxation.
    return relaxation if relaxed - usual > _NOTABLE + 10 * relaxation * z.shape[1] else 0.0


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
    doubt = float(np.median(identified.disagreement)) if identified.members else 0.0
    return tuple(replace(loop, doubt=doubt) for loop in loops)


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
