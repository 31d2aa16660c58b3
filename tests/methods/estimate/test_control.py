"""Controlled invariant sets, against the double integrator's braking curves."""

import numpy as np
import pytest
from scipy.stats import ortho_group

import invariant as inv
from systems import double_integrator as system

X, U = system.domain, system.inputs
STATES = X.sample(30_000, seed=7)


def can_brake(x, force=1.0):
    """Whether full braking keeps the position in [−1, 1] at every step of 0.05."""
    t, speed = 0.05 * np.arange(120), np.abs(x[:, 1:])
    return (np.sign(x[:, 1:]) * x[:, :1] + speed * t - force * t**2 / 2).max(axis=1) <= 1


def wrong(found, truth, x=STATES):
    claimed = found.contains(x)
    return 100 * np.array([(claimed & ~truth).sum(), (truth & ~claimed).sum()]) / truth.sum()


@pytest.fixture(scope="module")
def learned():
    return inv.estimate(inv.sample(system, X, 5000, inputs=U), X, inputs=U)


def test_the_three_answers(learned):
    truth = can_brake(STATES)
    assert wrong(learned, truth).sum() < 0.02
    assert (wrong(learned.outer, truth) < [1, 0.02]).all()
    assert (wrong(learned.inner, truth) <= [0, 2]).all()


def test_a_safe_input_keeps_inner(learned):
    x = STATES[learned.inner.contains(STATES)]
    u = learned.safe_input(x)
    assert U.contains(u).all()
    assert learned.inner.contains(system(x, u)).mean() > 0.9995
    assert learned.safe_input(x[0]).shape == (1,)
    assert learned.safe_input(x[:0]).shape == (0, 1)


def test_the_wanted_input_is_kept_if_safe_and_else_moved_least(learned):
    x = STATES[learned.inner.contains(STATES)][:1500]
    grid = np.linspace(-1, 1, 201)
    ahead = system(x.repeat(len(grid), axis=0), np.tile(grid, len(x))[:, None])
    safe = (X.contains(ahead) & can_brake(ahead)).reshape(len(x), -1)
    u, wanted = learned.safe_input(x, [grid[187]], rate=1)[:, 0], grid[187]
    assert (u[safe[:, 187]] == wanted).mean() > 0.998
    assert can_brake(system(x, u[:, None])).all()
    moved = ~safe[:, 187] & safe.any(axis=1)
    nearest = np.where(safe, np.abs(grid - wanted), np.inf).min(axis=1)
    assert moved.sum() > 10
    assert np.abs(u - wanted)[moved] == pytest.approx(nearest[moved], abs=0.02)
    assert learned.safe_input([0, 0], [7.0]) == 1


def test_from_outside_inner_the_input_brings_the_state_back(learned):
    x = STATES[~learned.inner.contains(STATES)][:200] * 1.5
    for _ in range(400):
        x = system(x, learned.safe_input(x, [1.0]))
    assert learned.inner.contains(x).all()


def test_a_saved_result_filters_the_same(learned, tmp_path):
    learned.save(tmp_path / "set.npz")
    again, x = inv.load(tmp_path / "set.npz"), STATES[:500]
    assert np.array_equal(again.safe_input(x, [1.0]), learned.safe_input(x, [1.0]))


def test_a_disturbance_takes_away_that_much_force():
    W = inv.Box([-0.3], [0.3])
    result = inv.estimate(lambda x, u, w: system(x, u + w), X, inputs=U, disturbances=W)
    assert wrong(result, can_brake(STATES, 0.7)).sum() < 0.1
    x = STATES[result.inner.contains(STATES)][:3000]
    for w in (-0.3, 0.3):
        assert result.inner.contains(system(x, result.safe_input(x) + w)).mean() > 0.998


def test_a_disturbance_alone_gives_the_robust_polytope():
    A, square = np.array([[0.5, 0.9], [0, 0.5]]), inv.Box([-1, -1], [1, 1])
    x, truth, spread = square.sample(20_000, seed=7), True, 0
    for k in range(60):
        power = np.linalg.matrix_power(A, k)
        truth &= (np.abs(x @ power.T) + spread <= 1).all(axis=1)
        spread += 0.1 * np.abs(power).sum(axis=1)
    W = inv.Box([-0.1, -0.1], [0.1, 0.1])
    assert (
        wrong(inv.estimate(lambda x, w: x @ A.T + w, square, disturbances=W), truth, x).sum() < 0.1
    )


def test_two_integrators_through_a_rotation():
    Q, both = ortho_group.rvs(4, random_state=3), inv.Box([-1, -1], [1, 1])
    room = inv.Polytope(np.vstack([Q.T, -Q.T]), [1, 2.5] * 4)

    def step(x, u):
        return system((x @ Q).reshape(-1, 2), u.reshape(-1, 1)).reshape(x.shape) @ Q.T

    result = inv.estimate(inv.sample(step, room, 30_000, inputs=both), room, inputs=both)
    x = room.sample(20_000, seed=7)
    truth = can_brake((x @ Q).reshape(-1, 2)).reshape(-1, 2).all(axis=1)
    assert wrong(result, truth, x).sum() < 0.2


def test_a_list_of_inputs():
    result = inv.estimate(inv.sample(system, X, 3000, inputs=[-0.5, 0.5]), X, inputs=[-0.5, 0.5])
    assert wrong(result, can_brake(STATES, 0.5)).sum() < 0.05
    assert set(result.safe_input(STATES[:300], [0.1]).ravel()) == {-0.5, 0.5}


def test_an_input_whose_bounds_coincide_is_fixed():
    fixed = inv.Box([-1, 0.25], [1, 0.25])

    def step(x, u):
        return system(x, u[..., :1] * 2 * u[..., 1:])

    for source in (step, inv.sample(step, X, 3000, inputs=fixed)):
        result = inv.estimate(source, X, inputs=fixed)
        assert wrong(result, can_brake(STATES, 0.5)).sum() < 0.05
    assert (result.safe_input(STATES[:50])[:, 1] == 0.25).all()
    assert result.outer.volume().share < 0.5


def test_a_strong_input_is_dosed_finely():
    line = inv.Box([-1], [1])
    assert inv.estimate(lambda x, u: 3 * x + u, line, inputs=inv.Box([-10], [10])).volume() == 2


def test_data_under_feedback_speak_only_of_that_feedback():
    def law(x):
        return np.clip(-0.5 * x[:, :1] - 0.5 * x[:, 1:], -1, 1)

    x = X.sample(5000)
    result = inv.estimate(inv.Transitions(x, system(x, law(x)), law(x)), X, inputs=U)
    y, truth = STATES, np.ones(len(STATES), bool)
    for _ in range(400):
        y = system(y, law(y))
        truth &= X.contains(y)
    assert truth.sum() < 0.8 * can_brake(STATES).sum()
    assert (wrong(result.inner, truth) < [0.01, 2]).all()
    assert result.outer.volume().share == 1
    assert "function of the state" in str(result)
    assert result.safe_input(STATES[:99], [1.0]) == pytest.approx(law(STATES[:99]), abs=0.01)


def test_inner_uses_no_input_beyond_the_recorded_ones():
    result = inv.estimate(inv.sample(system, X, 5000, inputs=inv.Box([-0.5], [0.5])), X, inputs=U)
    assert (wrong(result.inner, can_brake(STATES, 0.5)) <= [0, 8]).all()


def test_a_car_steers_round_a_pillar():
    """Heading at the pillar's centre from a distance d, a turn of radius r clears it if
    d² + r² ≥ (r + R)². Here r = R = 1/2, so the least distance is √3/2."""

    def field(x, u):
        return np.stack([np.cos(x[..., 2]), np.sin(x[..., 2]), 2 * u[..., 0]], axis=-1)

    room = inv.Box([-3, -3, -np.pi], [3, 3, np.pi], periodic=[2])
    yard = room.without(inv.Ball([0, 0], 0.5), axes=[0, 1])
    result = inv.estimate(inv.discretize(field, 0.05), yard, inputs=U)
    heading = np.linspace(-np.pi, 3 * np.pi, 41)
    for distance, clears in [(0.85, False), (0.88, True)]:
        x = np.c_[-distance * np.cos(heading), -distance * np.sin(heading), heading]
        assert (result.contains(x) == clears).all()


def test_safe_input_refuses_what_it_cannot_use(learned):
    for arguments, message in [(([np.nan, 0],), "NaN"), ((STATES[:3], [[0], [1]]), "2 wanted")]:
        with pytest.raises(ValueError, match=message):
            learned.safe_input(*arguments)
    with pytest.raises(ValueError, match="no inputs"):
        inv.estimate(lambda x: x / 2, X).safe_input([0, 0])


def test_noise_does_not_hide_a_feedback():
    line, rng = inv.Box([-1], [1]), np.random.default_rng(0)
    x = line.sample(2000)
    u, noise = np.clip(-3 * x, -1, 1), 0.05 * rng.normal(size=(2, *x.shape))
    data = inv.Transitions(x + noise[0], 1.2 * x + 0.1 * u + noise[1], u)
    result = inv.estimate(data, line, inputs=U)  # the set is |x| ≤ 0.5
    assert not result.inner.contains(np.r_[-1:-0.5:50j, 1:0.5:50j] * 1.001).any()
    assert "function of the state" in str(result)


def test_a_small_random_signal_on_a_feedback_tells_of_all_inputs():
    x = X.sample(5000)
    u = 0.7 * np.tanh(-x[:, :1] - x[:, 1:]) + np.random.default_rng(0).uniform(-0.2, 0.2, (5000, 1))
    result = inv.estimate(inv.Transitions(x, system(x, u), u), X, inputs=U)
    assert wrong(result, can_brake(STATES)).sum() < 0.05


@pytest.mark.parametrize("decay", [1, 0.999])
def test_a_steady_push_on_a_slow_state_is_seen(decay):
    def step(x, w):
        return x * np.array([decay, 0.5]) + w * np.array([0.0012, 0.1])

    result = inv.estimate(step, inv.Box([-1, -1], [1, 1]), disturbances=U)
    assert result.volume() == result.inner.volume() == 0


def test_a_ball_of_inputs_is_used_to_its_rim():
    square, disc = inv.Box([-1, -1], [1, 1]), inv.Ball([0, 0], 1)
    result, x = (
        inv.estimate(lambda x, u: 1.2 * x + 0.1 * u, square, inputs=disc),
        square.sample(20_000),
    )
    assert (wrong(result, np.linalg.norm(x, axis=1) <= 0.5, x) <= [0, 0.7]).all()


def test_a_drain_that_no_input_stops_leaves_nothing():
    def step(x, u):
        return x * np.array([0.5, 1]) + u * np.array([0.1, 0]) - np.array([0, 1e-3])

    assert inv.estimate(step, inv.Box([-1, -1], [1, 1]), inputs=U).volume() == 0


def test_is_safe_says_what_the_filter_passes(learned):
    x = STATES[learned.inner.contains(STATES)][:1000]
    u = U.sample(len(x))
    passed = (learned.safe_input(x, u) == u)[:, 0]
    assert np.array_equal(learned.is_safe(x, u), passed)
    assert passed.any()
    assert not passed.all()


def test_a_lower_rate_keeps_further_from_the_wall(learned):
    def nearest(rate):
        x = np.zeros(2)
        for _ in range(45):
            x = system(x, learned.safe_input(x, [1.0], rate=rate))
        return x[0]

    assert nearest(0.02) < nearest(1) - 0.02
    assert nearest(1) <= 1


def test_an_empty_inner_makes_the_filter_raise():
    result = inv.estimate(lambda x, u: x + 0.1 + 0.05 * u, U, inputs=U)
    with pytest.raises(ValueError, match="No input is known to be safe"):
        result.safe_input([0.0], [0.0])
    assert "search" in str(result)


def test_the_summary_tells_a_list_of_inputs_from_an_interval():
    result = inv.estimate(lambda x, u: x / 2 + 0.1 * u, U, inputs=[-1, 1])
    assert result.summary()["inputs"] == "only the 2 values -1.0, 1.0"
