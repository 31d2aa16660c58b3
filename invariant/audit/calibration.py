"""Moving a closed form's level until a stated error holds."""

from __future__ import annotations

import numpy as np

from invariant.arrays import Seed, whole_number
from invariant.audit.bounds import checked_confidence, checked_percent, trials_needed
from invariant.audit.simulation import Simulation
from invariant.audit.trials import own_stream
from invariant.confidence import most_wrong
from invariant.data import Map, Transitions
from invariant.domains import Domain, Inputs
from invariant.limits import require_memory
from invariant.sets import Formula


def calibrate(
    found: Formula,
    source: Map,
    *,
    excess: float | None = None,
    missed: float | None = None,
    inputs: Inputs | None = None,
    disturbances: Inputs | None = None,
    constraints: Map | None = None,
    target: Domain | None = None,
    samples: int = 50_000,
    horizon: int | None = None,
    confidence: float = 0.95,
    seed: Seed = 0,
    workers: int = 1,
) -> Formula:
    """The largest level set of v with at most this excess, or the smallest that misses this much.

    With probability `confidence` over the fresh samples, the error against simulation to the
    horizon is at most the one stated. The new set need not be invariant itself.

    Args:
        found: A closed form, such as a result's `inner` or `outer`.
        source: The map.
        excess: The excess allowed, in percent of the true set's volume.
        missed: The share of the true set that may be missed, in percent. Give this or `excess`.
        samples: How many uniform states of X to simulate.

    The other arguments are those of `validate`.
    """
    if not isinstance(found, Formula):
        raise ValueError("Only a formula has a level to move. Pass a result's inner or outer.")
    if isinstance(source, Transitions):
        raise ValueError("Recordings do not show which states are invariant. Pass a map.")
    targets = {k: v for k, v in [("excess", excess), ("missed", missed)] if v is not None}
    if len(targets) != 1:
        raise ValueError("One level can meet one target. Give either excess or missed, in percent.")
    [(name, percent)] = targets.items()
    share, confidence = checked_percent(percent, name), checked_confidence(confidence)
    size = 100 * found.domain.dim * whole_number(samples, "samples")
    require_memory(size, f"Calibrating on {samples:,} samples", "Ask for fewer.")
    rng = own_stream(seed, "calibrate")
    truth = Simulation(
        found, source, inputs, disturbances, constraints, target, horizon, workers, rng
    )
    x = found.domain.sample(samples, rng)
    v, stays = found._with(level=0.0).value(x), truth.stays(x)
    true = int(np.count_nonzero(stays))

    if (allowed := most_wrong(name, share, true, confidence)) < 0:
        raise ValueError(
            f"{true:,} of the {samples:,} samples are invariant, and {percent:g}% {name} needs "
            f"about {trials_needed(percent, confidence):,}. Raise samples, or allow more."
        )
    if name == "missed":
        levels = np.sort(v[stays])[::-1]
    else:
        levels = np.r_[np.nextafter(np.sort(v[~stays]), -np.inf), v.max()]
    level = float(levels[: allowed + 1][-1])
    errors = {"excess": ~stays & (v <= level), "missed": stays & (v > level)}
    other = "missed" if name == "excess" else "excess"
    price = 100 * errors[other].sum() / true
    facts = {
        # What left the set at its old level says nothing of the new one.
        **{key: fact for key, fact in found.facts.items() if key != "share_that_leaves"},
        "calibrated": f"{name} at most {percent:g}% with {100 * confidence:g}% confidence, to a "
        f"horizon of {truth.horizon:,} steps; {other} about {price:.3g}%",
        "notes": (*found.facts.get("notes", ()), *truth.notes),
    }
    return found._with(level=level, facts=facts)
