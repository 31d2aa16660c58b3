"""The parts of the search for a backup policy, on a mass that a bounded force pushes."""

import numpy as np
import pytest
from scipy.linalg import solve_discrete_are

import invariant as inv
from invariant.data import Simulator
from invariant.dynamics import Simulated
from invariant.identify.linear import Linear
from invariant.identify.multiquadrics import Multiquadrics
from invariant.policy import Planner, TrajectorySearch
from invariant.policy.adversaries import steady_pushes
from invariant.policy.choices import choices
from invariant.policy.laws import Greedy, Steady
from invariant.policy.regulator import find_regulator
from invariant.problem import Problem
from invariant.rollout import Loop

SQUARE, FORCE = inv.Box([-1, -1], [1, 1]), inv.Box([-1], [1])
A, B = np.array([[1, 0.2], [0, 1]]), np.array([[0.005], [0.05]])
MASS = Simulated(Problem(SQUARE, FORCE), Simulator(lambda x, u: x @ A.T + u @ B.T))


def test_the_regulator_is_the_lqr():
    found, P = (
        find_regulator(MASS, 1, np.random.default_rng(0)),
        solve_discrete_are(A, B, np.eye(2), 1),
    )
    np.testing.assert_allclose(found.state, 0, atol=1e-4)
    np.testing.assert_allclose(found.gain, B.T @ P @ A / (1 + B.T @ P @ B), rtol=0.02)


def test_the_adjoint_gives_the_slopes_of_the_last_state():
    planner, z = Planner(MASS), np.array([[0.1, 0.0]])
    run = planner.run(z, lambda k, y: np.zeros((1, 1)))
    pulls = planner.pulls(run, None, 0 * run.margins, np.array([[0.0, 1.0]]))
    np.testing.assert_allclose(pulls, 0.05 * planner.hold, rtol=1e-4)


def test_a_search_from_no_policy_finds_the_states_that_can_brake():
    z = SQUARE.sample(150)
    stop = np.abs(z[:, 0] + 2 * z[:, 1] * np.abs(z[:, 1]))
    saved = TrajectorySearch(Planner(MASS), [Loop(MASS, Steady(np.zeros(1)))], True)(z)
    assert saved[stop < 0.95].mean() > 0.95
    assert not saved[stop > 1.05].any()


def test_the_worst_push_is_found_between_grid_points():
    def step(x, w):
        return 0.9 * x + 0.1 * np.cos(w - 0.8) * [1, 0]

    dynamics = Simulated(Problem(SQUARE, W=inv.Box([-np.pi], [np.pi])), Simulator(step))
    pushes = np.cos(np.pi * steady_pushes(Planner(dynamics), np.random.default_rng(0)) - 0.8)
    assert [pushes.min(), pushes.max()] == pytest.approx([-1, 1], abs=1e-3)


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_the_choices_in_a_ball_reach_its_rim_and_no_further(dim):
    lengths = np.linalg.norm(choices(inv.Ball([0] * dim, 2), [3] * dim), axis=1)
    assert lengths.max() == pytest.approx(1)
    assert lengths.min() == 0


@pytest.mark.parametrize("lead", [1, 1e-7])
def test_many_points_get_the_options_with_the_highest_exact_scores(lead):
    rng = np.random.default_rng(0)
    terms, points = Multiquadrics(rng.uniform(-1, 1, (80, 3)), 0.2), rng.uniform(-1, 1, (3000, 3))
    scores = Linear(terms, rng.normal(size=(84, 1)) + lead * rng.normal(size=(84, 4)))
    chosen = Greedy(scores, np.arange(4.0)[:, None])(points)[:, 0]
    assert (chosen == scores(points).argmax(axis=1)).all()
