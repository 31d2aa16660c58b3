"""`estimate`: from a source to the dynamics to look ahead through."""

from __future__ import annotations

import time
import warnings
from dataclasses import replace

import numpy as np

from invariant.arrays import Seed
from invariant.data import Map, Simulator, Transitions, acting_on
from invariant.domains import Box, Domain, Inputs, sample_jointly, state_domain
from invariant.lookahead import Lookahead, Simulated, close_loop, look_ahead
from invariant.methods.estimate.budget import spend
from invariant.methods.estimate.evidence import Evidence, weigh
from invariant.methods.estimate.result import Estimate

_USUAL_CALLS = 1_000_000  # that a pilot run makes
_PATIENCE = 30  # seconds


def estimate(
    source: Transitions | Map,
    X: Domain,
    *,
    inputs: Inputs | None = None,
    disturbances: Inputs | None = None,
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
    if isinstance(source, Transitions):
        if W is not None or budget is not None:
            raise ValueError(
                f"{'budget' if W is None else 'disturbances'} is for a map, and the source is "
                "recorded data. Leave it out, or pass the map."
            )
        evidence = _from_data(source, X, U, rng)
    elif budget is None:
        evidence = _from_map(Simulator(source, workers), X, U, W)
    else:
        evidence = spend(Simulator(source, workers, frugal=True), budget, X, U, W, rng)
    lookahead = look_ahead(close_loop(evidence.best, rng), rng)
    if evidence.rivals:
        evidence, lookahead = _with_leeway(evidence, lookahead, rng)
    names = source.names if isinstance(source, Transitions) else ()
    return Estimate(X, names, evidence, lookahead, int(rng.integers(2**32)))


def _with_leeway(
    evidence: Evidence, strict: Lookahead, rng: np.random.Generator
) -> tuple[Evidence, Lookahead]:
    """Orbits may come to rest on X's edge, and a model's error may put that place just outside."""
    best, domains = evidence.best, (evidence.best.X, evidence.best.U, evidence.best.W)
    z, *drawn = sample_jointly([domain.unit for domain in domains if domain], 500, rng)
    a = np.hstack([z[:, :0], *drawn])
    doubt = max(np.abs(rival.step(z, a) - best.step(z, a)).mean() for rival in evidence.rivals)
    leeway = min(30 * float(doubt), 0.01)
    loop = replace(strict.loop, dynamics=replace(best, clearance=-leeway))
    if (
        strict.share > 0.8
        or (lenient := look_ahead(loop, rng, 1000)).share < 1.2 * strict.share + 0.05
    ):
        return evidence, strict
    note = (
        "Many orbits graze the edge of X, within the model's error. The best guess lets them pass "
        f"it by {leeway:.1g} of its half-width; widen X a little if they may."
    )
    return replace(evidence, notes=(*evidence.notes, note)), lenient


def _from_data(
    data: Transitions, X: Domain, U: Domain | None, rng: np.random.Generator
) -> Evidence:
    data.check(X, U)
    if U is not None or data.u is None:
        return weigh(data, X, U, None, rng)
    U = Box(data.u.min(axis=0), data.u.max(axis=0))
    evidence = weigh(data, X, U, None, rng)
    span = ", ".join(f"{low:.4g} to {high:.4g}" for low, high in zip(U.lower, U.upper, strict=True))
    note = f"No input bounds were given, so they are the recorded range: {span}."
    return replace(evidence, notes=(*evidence.notes, note))


def _from_map(simulator: Simulator, X: Domain, U: Domain | None, W: Domain | None) -> Evidence:
    """Time the map on growing batches, and say so at once if the wait will be long."""
    arguments = sample_jointly([domain for domain in (X, U, W) if domain], 4000, 0)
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
    return Evidence(Simulated(X, U, W, simulator), {"pairs": 0, "model": "none: the map itself"})
