"""Where to start the next runs, so that `inner` grows most."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from invariant.arrays import Array, frozen
from invariant.bases import embed
from invariant.dynamics import Modelled
from invariant.identify import Identified
from invariant.identify.linear import Linear
from invariant.identify.monomials import Monomials
from invariant.rollout import Lookahead, Loop, exit_times, follow
from invariant.sets import Formula

_CANDIDATES = 1500
_DIRECTIONS = 300
_LOOKS = 60  # at an orbit, which are compared with the data
_MORE_HOPEFUL = 1.2  # times as many states must stay under the linear model, for it to be used
_SOFTNESS = 0.05  # half-widths: an orbit that passes the data by less is partly credited


@dataclass(frozen=True)
class Suggestions:
    """Runs to record, the most useful first. They are not known to be safe.

    Attributes:
        states: Where to start each run, shape (count, n).
        inputs: Where there are inputs: one to apply first in each run, shape (count, m). Go on with
            a controller that has a random signal added.
    """

    states: Array
    inputs: Array | None


def suggest(
    identified: Identified,
    guess: Lookahead,
    inner: Formula,
    outer: Formula,
    count: int,
    rng: np.random.Generator,
) -> Suggestions:
    """Choose greedily the runs that put the most undecided orbits within the data's convex hull.

    Among runs that do so equally, those along which the ensemble disagrees most come first.
    """
    problem, loop, record = identified.nominal.problem, guess.loops[0].coarse, identified.record
    assert record is not None
    z, a = problem.sample(8 * _CANDIDATES, rng)
    z = loop.X.nearest(z * rng.choice([1, 1.5], (len(z), 1)))  # good starts are often on the edge
    unclaimed, likely = ~inner._holds(z), guess.holds(z)
    if identified.gaps:
        # Beyond the data a model of high degree sends all orbits away, and so hides the best runs.
        linear = _linearised(loop, record.states, rng)
        stays = np.isinf(exit_times(linear.coarse, z, guess.horizon // 4)) & outer._holds(z)
        if stays.sum() > _MORE_HOPEFUL * likely.sum():
            loop, likely = linear, stays
    most = max(min((unclaimed & likely).sum(), _CANDIDATES), 10 * count)
    rows = np.argsort(-(2 * unclaimed + likely), kind="stable")[:most]
    z, a = z[rows], a[rows]

    directions = rng.normal(size=(_DIRECTIONS, embed(z, loop.X.periodic).shape[1]))
    if identified.gaps:
        directions = np.vstack([directions, identified.gaps.normals[:, : directions.shape[1]]])
    directions /= np.linalg.norm(directions, axis=1, keepdims=True).clip(1e-9)

    def heights(states: Array) -> Array:
        return embed(states, loop.X.periodic) @ directions.T

    needed, doubt, known = heights(z), np.zeros(len(z)), heights(record.states).max(axis=0)
    strides, recorded = max(record.run_length, guess.late_exit) // loop.stride + 1, needed.copy()
    for k, (_, going, states) in enumerate(follow(loop, z, strides)):
        if k % (1 + strides // _LOOKS) == 0:
            needed[going] = np.maximum(needed[going], heights(states))
            if k * loop.stride < record.run_length:
                recorded[going], action = needed[going], loop.action(states)
                usual = loop.dynamics.move(states, action)
                doubt[going] += sum(
                    np.abs(each.move(states, action) - usual).sum(axis=1)
                    for each in identified.members
                )

    chosen, novelty, judged = list[int](), np.ones(len(z)), needed[:300].astype(np.float32)
    for _ in range(count):
        hulls = np.maximum(known, recorded).astype(np.float32)
        gains = np.array([expit(-(judged - hull).max(axis=1) / _SOFTNESS).mean() for hull in hulls])
        worth = (
            gains - gains.min() + 0.01 * novelty * doubt / (doubt.max() + 1e-300) + 1e-4 * novelty
        )
        worth[chosen] = -1
        chosen.append(best := int(worth.argmax()))
        known, novelty = hulls[best], np.minimum(novelty, np.linalg.norm(z - z[best], axis=1))
    inputs = None
    if U := problem.U:
        inputs = frozen(U.from_unit(U.unit.nearest(3 * a[chosen, : U.dim])), "inputs")
    return Suggestions(frozen(problem.X.from_unit(z[chosen]), "states"), inputs)


def _linearised(loop: Loop, z: Array, rng: np.random.Generator) -> Loop:
    """The loop through the affine function that is nearest to its model at these states."""
    dynamics = loop.dynamics
    assert isinstance(dynamics, Modelled)
    points = dynamics.points(z, dynamics.problem.sample(len(z), rng)[1])
    terms = Monomials(points.shape[1], 1)
    weights = np.linalg.lstsq(terms.values(points), dynamics.model(points))[0]
    return replace(loop, dynamics=replace(dynamics, model=Linear(terms, weights)))
