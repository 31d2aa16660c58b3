"""How far within `inner` the safety filter keeps a noisy system.

The risk that `inner` states is a mean over its states. A reckless controller holds the state at
its edge, where the noise of all the steps of a recovery makes the risk far higher.
"""

from __future__ import annotations

import logging
from dataclasses import replace
from functools import partial

import numpy as np

from invariant.arrays import Array
from invariant.methods.estimate.filter_value import FilterValue
from invariant.methods.estimate.formulas import towards_the_edge
from invariant.methods.estimate.labels import Labels
from invariant.methods.estimate.replay import Replay
from invariant.methods.estimate.safety_filter import round_the_box
from invariant.progress import counting

log = logging.getLogger(__name__)

_WIDENING, _ROUNDS = 1.4, 8  # of the error of one step. The last covers about a hundred steps
_STATES, _ON_THE_EDGE, _REPLAYS = 600, 200, 6
_EXITS = 1  # in all those replays
_LOUDER = 1.3  # times the recorded noise, as a state that is held at the edge meets the risk often
_LEAST_KEPT = 0.25  # of inner: a wider reserve would leave the filter hardly any input to pass


def error_with_reserve(labels: Labels, value: FilterValue) -> Array | None:
    """The model's error, enlarged until replays from so far within `inner` stay in X."""
    identified, rng = labels.identified, np.random.default_rng([labels.seed, 6])
    error, inner = identified.error, value.inner
    if error is None or (record := identified.record) is None or record.noise is None:
        return error
    loop = replace(inner.rollout.loops[0], dynamics=identified.nominal, stride=1, cautious=False)
    replay = Replay(loop, replace(record, noise=_LOUDER * record.noise), labels.risk_horizon)

    def within(offsets: Array, z: Array) -> Array:
        points = loop.X.wrap((z + offsets[:, None]).reshape(-1, z.shape[1]))
        return value.holds(points).reshape(len(offsets), -1).min(axis=0)

    share = max(inner.volume().share, 0.01)
    z = loop.X.sample(int(_STATES / share), rng)
    rim = loop.X.nearest(10 * z[: _STATES // 10])  # in case inner fills nearly all of X
    z, chosen = np.r_[z, rim], error
    for k in counting("Choosing the filter's reserve", _ROUNDS, "rounds"):
        factor = _WIDENING**k
        holds = partial(within, round_the_box(factor * error))
        if (held := holds(z)).sum() < _LEAST_KEPT * _STATES or held.all():
            break
        chosen = factor * error
        _, edge = towards_the_edge(holds, loop.X, z, held, _ON_THE_EDGE, rng)
        exits = int((~replay(edge.repeat(_REPLAYS, axis=0))).sum())
        log.debug("At %.2g times the error, %d replays from the edge leave X.", factor, exits)
        if exits <= _EXITS:
            break
    return chosen
