import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.stats import ortho_group

import invariant as inv
from invariant.data import Simulator
from invariant.dynamics import Modelled, Simulated
from invariant.identify.linear import Linear
from invariant.identify.monomials import Monomials
from invariant.problem import Problem
from invariant.rollout import Loop, look_ahead
from invariant.rollout.horizon import StridesDrift, search_horizon

SQUARE = inv.Box([-1, -1], [1, 1])


def simulated_set(simulator, X):
    return look_ahead([Loop(Simulated(Problem(X), simulator))], np.random.default_rng(0))


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 10_000), st.integers(1, 5), st.floats(0.5, 0.99))
def test_stopping_early_changes_no_label(seed, dim, radius):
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


@pytest.fixture
def _giving_up_sooner(monkeypatch):
    """Orbits that drift are followed for as long as is allowed, which takes many seconds."""
    monkeypatch.setattr("invariant.rollout.lookahead._MOST_STRIDES", 2**11)


@pytest.mark.usefixtures("_giving_up_sooner")
def test_orbits_that_never_settle_leave_inner_empty():
    result = inv.estimate(lambda x: x + 1e-8, inv.Box([-1], [1]))
    assert result.inner.volume() == 0
    assert "drifting" in str(result.inner)


def test_a_slow_turn_towards_an_obstacle_is_seen():
    X = inv.Box([-1, 0], [1, 2 * np.pi], periodic=[1]).without(inv.Ball([0, 3], 0.3))
    result = inv.estimate(lambda x: x * np.array([0.5, 1]) + np.array([0, 1e-4]), X)
    assert result.inner.volume() == 0


def turning(angle):
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def test_orbits_in_the_terminal_set_are_not_followed_to_the_horizon():
    simulator = Simulator(lambda x: x @ turning(1))
    lookahead, z = simulated_set(simulator, SQUARE), inv.Ball((0, 0), 0.8).sample(300)
    before = simulator.calls
    assert lookahead.holds(z).all()
    assert simulator.calls - before < len(z) * lookahead.horizon / 10


@pytest.mark.parametrize(
    "angle", [np.pi / 2 + 1e-3, 2 * np.pi / 3 + 3e-4], ids=["a quarter turn", "a third"]
)
def test_an_orbit_that_turns_slowly_towards_the_edge_is_followed_there(angle):
    """Near a resonance an orbit seems to repeat itself, while its corners creep round."""
    z = SQUARE.sample(4000, seed=1)
    held = simulated_set(Simulator(lambda x: x @ turning(angle)), SQUARE).holds(z)
    assert (held != (np.hypot(*z.T) <= 1)).sum() <= 1


def test_the_drift_of_long_strides_is_not_taken_for_an_exit():
    """Without damping, a pendulum stays just if its energy is below that at the nearest limit."""
    X = inv.Box([-2.1, -3.1], [2.1, 3.4])
    swing = inv.discretize(lambda x: np.c_[x[:, 1], -3.5 * np.sin(x[:, 0])], 0.01, substeps=1)
    loop = Loop(Simulated(Problem(X), Simulator(swing)))
    with pytest.raises(StridesDrift):
        search_horizon(loop.coarse, np.random.default_rng(0), 4000, 2**14)
    orbits = search_horizon(loop.finer.coarse, np.random.default_rng(0), 1000, 2**14)
    angle, rate = X.sample(20_000).T
    assert orbits.settled
    assert orbits.share == pytest.approx(
        np.mean(rate**2 / 2 + 3.5 * (1 - np.cos(angle)) < 3.1**2 / 2), abs=0.04
    )


def beside_a_stable_state(rate):
    return lambda x: x * np.array([0.6, 1]) + np.array([0, rate])


def in_a_tenth_of_X(rate):
    """The first state settles at −0.2 or at 0.95. Only near 0.95 does the second one rise."""

    def step(x):
        a, b = x.T
        return np.c_[
            a - 0.2 * (a + 0.2) * (a - 0.8) * (a - 0.95), np.where(a > 0.8, b + rate, b / 2)
        ]

    return step


@pytest.mark.parametrize("rate", [3e-8, 1e-6])
@pytest.mark.parametrize("drifting", [beside_a_stable_state, in_a_tenth_of_X])
def test_a_slow_drift_is_seen(drifting, rate):
    loop = Loop(Simulated(Problem(SQUARE), Simulator(drifting(rate))))
    assert not search_horizon(loop, np.random.default_rng(0), 4000, 2**12).settled


@pytest.mark.parametrize("resting", [beside_a_stable_state, in_a_tenth_of_X])
def test_a_line_of_rest_points_is_no_drift(resting):
    loop = Loop(Simulated(Problem(SQUARE), Simulator(resting(0))))
    assert search_horizon(loop, np.random.default_rng(0), 4000, 2**12).settled


@pytest.mark.parametrize("rate", [0, 3e-8, 1e-6])
def test_a_transient_does_not_hide_a_drift(rate):
    """Every state takes part in a fast mode, a slow one, and one that drifts at this rate."""
    modes, cube = ortho_group.rvs(3, random_state=1), inv.Box([-1] * 3, [1] * 3)
    step = Simulator(lambda x: (x @ modes * [0.6, 0.97, 1] + [0, 0, rate]) @ modes.T)
    loop = Loop(Simulated(Problem(cube), step))
    assert search_horizon(loop, np.random.default_rng(0), 4000, 2**12).settled == (rate == 0)


@pytest.mark.usefixtures("_giving_up_sooner")
def test_no_state_is_safe_if_one_that_no_input_reaches_drifts():
    def step(x, u):
        return np.c_[1.1 * x[:, 0] + 0.2 * u[:, 0], x[:, 1] + 3e-7]

    assert inv.estimate(step, SQUARE, inputs=inv.Box([-1], [1])).inner.volume() == 0


@pytest.mark.usefixtures("_giving_up_sooner")
@pytest.mark.parametrize("from_data", [False, True])
def test_states_that_come_to_rest_are_safe_though_others_drift(from_data, tmp_path):
    step, x = in_a_tenth_of_X(3e-8), SQUARE.sample(5000, seed=1)
    inner = inv.estimate(inv.sample(step, SQUARE, 5000) if from_data else step, SQUARE).inner
    inner.save(tmp_path / "inner.npz")
    held = inv.load(tmp_path / "inner.npz").contains(x)
    assert not held[x[:, 0] > 0.8].any()
    assert held[x[:, 0] < 0.8].mean() > 0.95


def test_every_step_of_an_orbit_that_leaves_is_known_to_be_unsafe():
    """Such an orbit may come near the safe ones at only a few of its steps."""
    loop = Loop(Simulated(Problem(SQUARE), Simulator(lambda x: x @ turning(0.3))))
    unsafe = search_horizon(loop, np.random.default_rng(0), 1000, 2**12).unsafe
    successors = unsafe @ turning(0.3)
    distances = KDTree(unsafe).query(successors[SQUARE.contains(successors)])[0]
    assert len(distances) > 100
    assert distances.max() < 1e-9


@pytest.mark.parametrize("with_a_wall", [False, True])
def test_labels_from_a_model_of_tiny_steps_are_those_of_its_single_steps(with_a_wall):
    """They are found in strides, unless a stride could pass over an obstacle."""
    A = 0.999 * turning(0.003)
    X = SQUARE.without(inv.Box([0.5, -0.003], [0.9, 0.003])) if with_a_wall else SQUARE
    model = Linear(Monomials(2, 1), np.vstack([[0, 0], A - np.eye(2)]))
    loop, z = Loop(Modelled(Problem(X), model, ())), X.sample(4000, seed=1)
    y, truth = z, np.ones(len(z), bool)
    for _ in range(1500):
        truth &= X.contains(y := y @ A)
    lookahead = look_ahead([loop], np.random.default_rng(0))
    assert (loop.for_labels(lookahead.horizon).stride == 1) == with_a_wall
    assert (lookahead.holds(z) != truth).sum() <= 1
