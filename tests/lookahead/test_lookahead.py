from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import invariant as inv
from invariant.data import Simulator
from invariant.lookahead import simulated_set
from invariant.lookahead.choices import choices

SQUARE = inv.Box([-1, -1], [1, 1])


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 10_000), st.integers(1, 5), st.floats(0.5, 0.99))
def test_stopping_early_changes_no_verdict(seed, dim, radius):
    A = np.random.default_rng(seed).normal(size=(dim, dim))
    A *= radius / np.abs(np.linalg.eigvals(A)).max()
    X = inv.Box([-1] * dim, [1] * dim)
    z = y = X.sample(3000, seed=1)
    truth = np.ones(len(z), bool)
    for _ in range(1000):
        y = y @ A.T
        truth &= (np.abs(y) <= 1).all(axis=1)
    assert (simulated_set(Simulator(lambda x: x @ A.T), X).holds(z) != truth).sum() <= 1


def test_the_map_is_never_called_outside_X():
    def step(x):
        assert np.abs(x).max() <= 1 + 1e-8
        return 1.05 * x

    assert not simulated_set(Simulator(step), SQUARE).holds(SQUARE.sample(500)).any()


def test_a_long_wait_before_all_leave_is_seen():
    """Every orbit creeps through a narrow pass at 0, for about π/√(2e-7) = 7,000 steps."""
    line = inv.Box([-0.5], [1])
    assert inv.estimate(lambda x: x + x * x + 2e-7, line).volume().share < 1e-3


def test_orbits_that_never_settle_leave_inner_empty():
    result = inv.estimate(lambda x: x + 1e-8, inv.Box([-1], [1]))
    assert result.inner.volume() == 0
    assert "drifting" in str(result.inner)


@pytest.mark.parametrize(
    "domain", [SQUARE, inv.Ball([3, 1], 2), inv.Polytope([[-1, 0], [0, -1], [1, 1]], [0, 0, 1])]
)
def test_choices_lie_in_their_domain_and_reach_its_extremes(domain):
    points = choices(domain, [3, 3])
    assert domain.unit.margin(points).max() < 1e-9
    assert points.min(axis=0) == pytest.approx(-1)
    assert points.max(axis=0) == pytest.approx(1)


def test_a_slow_turn_towards_an_obstacle_is_seen():
    X = inv.Box([-1, 0], [1, 2 * np.pi], periodic=[1]).without(inv.Ball([0, 3], 0.3))
    result = inv.estimate(lambda x: x * np.array([0.5, 1]) + np.array([0, 1e-4]), X)
    assert result.inner.volume() == 0


def turning(angle):
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def test_steady_orbits_are_not_followed_to_the_horizon():
    simulator = Simulator(lambda x: x @ turning(1))
    lookahead = replace(simulated_set(simulator, SQUARE), havens=None, legs=20_000)
    z, before = inv.Ball((0, 0), 0.98).sample(300), simulator.calls
    assert lookahead.holds(z).all()
    assert simulator.calls - before < len(z) * 1000


@pytest.mark.parametrize(
    "angle", [np.pi / 2 + 1e-3, 2 * np.pi / 3 + 3e-4], ids=["a quarter turn", "a third"]
)
def test_steady_means_do_not_acquit_an_orbit_that_turns_slowly_towards_the_edge(angle):
    """Near a resonance the means of x and x² stand still while the orbit's corners creep round."""
    z = SQUARE.sample(4000, seed=1)
    held = simulated_set(Simulator(lambda x: x @ turning(angle)), SQUARE).holds(z)
    assert (held != (np.hypot(*z.T) <= 1)).sum() <= 1
