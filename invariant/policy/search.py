"""Policy search: training a feedback by backpropagation through orbits from near the edge."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit

from invariant.arrays import Array
from invariant.domains import Domain
from invariant.policy.adjoint import Planner, Trajectories
from invariant.policy.laws import Network
from invariant.policy.regulator import Regulator
from invariant.progress import counting
from invariant.rollout import Loop

_BATCH = 96
_WARM_UP = 20  # iterations
_REFILL = 10  # batches, after which states near the edge are drawn anew
_DRAWN = 3  # times as many uniform states as are kept
_STEEPNESS = 30  # of the loss, in the peak margin
_SETTLING = 0.01  # the weight of the regulator's cost at the end, which makes orbits settle
_RATES = (0.08, 0.03)  # of learning: for a linear law, and for a network
_JUST_LOST = 0.1  # the peak margin of the states from which a policy learns most


def with_layers(law: Network, width: int, rng: np.random.Generator) -> Network:
    """The same law, with two hidden layers that have no effect yet."""
    sizes = (len(law.direct) - 1, width, width)
    hidden = [rng.normal(size=(size + 1, width)) * 1.5 / size**0.5 for size in sizes[:2]]
    return replace(law, layers=(*hidden, np.zeros((width + 1, law.direct.shape[1]))))


def train(
    planner: Planner,
    loops: Sequence[Loop],
    helpful: bool,
    regulator: Regulator | None,
    iterations: int,
    rng: np.random.Generator,
) -> Network:
    """The loops' policy, trained against the worst of their disturbances.

    If not `helpful`, it is the one loop's disturbance that is trained, to drive states out.
    """
    problem, X = planner.dynamics.problem, loops[0].X
    law = loops[0].policy if helpful else loops[0].disturbance
    assert isinstance(law, Network)
    role = "policy" if helpful else "disturbance"
    own = slice(problem.input_dim) if helpful else slice(problem.input_dim, None)
    optimiser = _Soap([law.direct, *law.layers])
    for k in counting("Training a feedback", iterations, "iterations"):
        closed = [replace(loop, **{role: law}) for loop in loops]  # type: ignore[arg-type]
        if k % _REFILL == 0:
            starts, worst = _near_the_edge(planner, closed, helpful, rng)
        rows = slice(k % _REFILL, None, _REFILL)

        def action(z: Array, scenario: Array = worst[rows], closed: list[Loop] = closed) -> Array:
            if len(closed) == 1:
                return closed[0].action(z)
            return np.array([loop.action(z) for loop in closed])[scenario, np.arange(len(z))]

        run = planner.run(starts[rows], lambda _, z: action(z))
        policy = run.backward(closed[0].policy, X.periodic)
        weights, last = (
            _loss_slopes(run, regulator, X) if helpful else (-run.weights, 0 * run.states[0])
        )
        pulls = planner.pulls(run, policy, weights, last)[..., own].reshape(-1, len(law.reach))
        trained = policy if helpful else run.backward(law, X.periodic)
        assert trained is not None
        rate = _RATES[bool(law.layers)] * min((k + 1) / _WARM_UP, 1) * (1 - k / iterations)
        direct, *layers = optimiser.step(trained.to_weights(pulls), rate)
        law = replace(law, direct=direct, layers=tuple(layers))
    return law


def _near_the_edge(
    planner: Planner, loops: list[Loop], helpful: bool, rng: np.random.Generator
) -> tuple[Array, Array]:
    """States whose peak margin is near 0, and the number of the worst loop for each."""
    count = _BATCH * _REFILL
    z = loops[0].X.sample(_DRAWN * count // min(len(loops) + (not helpful), 2), rng)
    peaks = planner.urgencies(loops, z)
    peak = peaks.max(axis=0)
    rows = np.argsort(np.abs(peak - _JUST_LOST * helpful) * rng.uniform(0.3, 1, len(z)))[:count]
    return z[rows], peaks.argmax(axis=0)[rows]


def _loss_slopes(run: Trajectories, regulator: Regulator | None, X: Domain) -> tuple[Array, Array]:
    """Of log(1 + softplus(30·peak)), flat for the safe and the hopeless, and of the last cost."""
    steep = _STEEPNESS * run.urgency.max(axis=0)
    weights = run.weights * expit(steep) / (1 + np.logaddexp(0, steep))
    if regulator is None:
        return weights, 0 * run.states[0]
    away = X.difference(run.states[-1], regulator.state)
    shape = regulator.cost / np.trace(regulator.cost)
    size = np.einsum("ki,ij,kj->k", away, shape, away)
    return weights, _SETTLING * (expit(-steep) / (0.01 + size))[:, None] * (away @ shape)


class _Soap:
    """Adam in the eigenbases of each matrix's gradients (Vyas and others, 2024)."""

    def __init__(self, weights: list[Array]) -> None:
        self.weights, self.steps = weights, 0
        self.means, self.squares = ([0 * each for each in weights] for _ in range(2))
        self.spreads = [[np.zeros((size, size)) for size in each.shape] for each in weights]
        self.bases = [[np.eye(size) for size in each.shape] for each in weights]

    def step(self, gradients: list[Array], rate: float) -> list[Array]:
        self.steps += 1
        for k, gradient in enumerate(gradients):
            for spread, side in zip(self.spreads[k], (gradient, gradient.T), strict=True):
                spread += 0.05 * (side @ side.T - spread)
            if self.steps % 10 == 1:
                self.bases[k] = [np.linalg.eigh(spread)[1] for spread in self.spreads[k]]
            left, right = self.bases[k]
            self.means[k] += 0.1 * (gradient - self.means[k])
            self.squares[k] += max(0.05, 1 / self.steps) * (
                np.square(left.T @ gradient @ right) - self.squares[k]
            )
            scaled = left.T @ self.means[k] @ right / (np.sqrt(self.squares[k]) + 1e-12)
            self.weights[k] = self.weights[k] - rate * left @ scaled.clip(-3, 3) @ right.T
        return self.weights
