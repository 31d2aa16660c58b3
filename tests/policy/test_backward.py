from dataclasses import replace

import numpy as np
import pytest

import invariant as inv
from invariant.policy.gradients import Backward
from invariant.policy.laws import OVERDRIVE, Network

STEP = 1e-6


@pytest.mark.parametrize("seed", range(3))
def test_backpropagation_agrees_with_differences(seed):
    rng = np.random.default_rng(seed)
    weights = [rng.normal(size=shape) for shape in [(4, 2), (4, 5), (6, 5), (6, 2)]]
    weights[0], weights[-1] = weights[0] / 10, weights[-1] / 10  # so that no input saturates
    law = Network(inv.Box([-1, -1], [1, 1]), np.zeros(2), np.ones(2), weights[0], (*weights[1:],))
    z, pulls = rng.uniform(-1, 1, (7, 3)), rng.normal(size=(7, 2))
    dz, turns = rng.normal(size=z.shape), [rng.normal(size=each.shape) for each in weights]

    def total(t):
        direct, *layers = (each + t * turn for each, turn in zip(weights, turns, strict=True))
        return np.sum(pulls * replace(law, direct=direct, layers=tuple(layers))(z + t * dz))

    backward = Backward(law, z, ())
    slopes = [backward.to_states(slice(None), pulls), *backward.to_weights(pulls)]
    found = sum(np.sum(slope * turn) for slope, turn in zip(slopes, [dz, *turns], strict=True))
    assert OVERDRIVE * found == pytest.approx((total(STEP) - total(-STEP)) / (2 * STEP), rel=1e-6)
