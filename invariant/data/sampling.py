"""Transitions drawn from a map."""

from __future__ import annotations

from invariant.arrays import Seed, whole_number
from invariant.data.checkpoint import run_with_checkpoint
from invariant.data.simulator import Map, Simulator
from invariant.data.system import inputs_of, step_on
from invariant.data.transitions import Transitions
from invariant.domains import Domain, Inputs, sample_jointly, state_domain
from invariant.limits import MAX_PAIRS, require_at_most, require_memory
from invariant.storage import PathLike


def sample(
    step: Map,
    X: Domain,
    pairs: int,
    *,
    inputs: Inputs | None = None,
    seed: Seed = 0,
    sobol: bool = False,
    workers: int = 1,
    checkpoint: PathLike | None = None,
) -> Transitions:
    """Call a map at states spread uniformly over X.

    Args:
        step: The map, step(x) or step(x, u), for one state or many.
        X: Where to draw the states.
        pairs: How many.
        inputs: A domain or a list of values to draw an input from, for each state. By default a
            System's own.
        seed: Fixes the draw.
        sobol: Use a scrambled Sobol sequence, which leaves smaller gaps than independent draws.
        workers: How many joblib workers share a slow map. The result does not depend on it.
        checkpoint: A file that keeps the finished calls. The same call goes on from it, and
            `read` opens it.
    """
    X, U = state_domain(X), inputs_of(step, inputs)
    require_at_most(whole_number(pairs, "pairs"), MAX_PAIRS, "pairs", "Ask for fewer.")
    require_memory(48 * pairs * X.dim, f"Sampling {pairs:,} pairs", "Ask for fewer.")
    x, *u = sample_jointly(domains := [X] if U is None else [X, U], pairs, seed, sobol)
    simulator = Simulator(step_on(step, domains), workers)
    if checkpoint is None:
        return Transitions(x, simulator(x, *u), *u)
    return Transitions(x, run_with_checkpoint(simulator, [x, *u], X, U, checkpoint), *u)
