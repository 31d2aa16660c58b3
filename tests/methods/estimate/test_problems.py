"""Free states, obstacles in the open, constraint functions, targets and flows."""

import numpy as np
import pytest

import invariant as inv

INF, SQUARE, FORCE = np.inf, inv.Box([-1, -1], [1, 1]), inv.Box([-1], [1])
TRACK = inv.Box([-1, -2.5], [1, 2.5])
TURN = 0.98 * np.array([[np.cos(0.2), np.sin(0.2)], [-np.sin(0.2), np.cos(0.2)]])
ROCKY = inv.Box([-INF] * 2, [INF] * 2).without(inv.Ball([1.2, 0], 0.3))


def slide(x, u):
    return x @ np.array([[1, 0], [0.1, 1]]) + u * np.array([0.005, 0.1])


def spiral(x):
    return x @ TURN


def survives(step, allowed, x, steps=300):
    alive = allowed(x)
    for _ in range(steps):
        alive &= allowed(x := step(x))
    return alive


def wrong(found, x, truth):
    claimed = found.contains(x)
    return 100 * np.array([(claimed & ~truth).sum(), (truth & ~claimed).sum()]) / truth.sum()


@pytest.mark.parametrize("bound", [100, INF])
def test_a_bound_that_never_binds_changes_nothing(bound):
    result, x = (
        inv.estimate(slide, inv.Box([-1, -bound], [1, bound]), inputs=FORCE),
        TRACK.sample(4000),
    )
    truth = np.abs(x[:, 0] + x[:, 1] * np.abs(x[:, 1]) / 2) <= 1
    assert wrong(result, x, truth).sum() < 0.3
    assert (wrong(result.inner, x, truth) < [0.1, 1]).all()
    assert result.volume() == pytest.approx(16 / 3, rel=0.02)


def test_orbits_may_leave_the_window_and_come_back(tmp_path):
    window = inv.Box([-1.3, -1.3], [1.3, 1.3])
    result, x = inv.estimate(spiral, ROCKY, window=window), window.sample(4000)
    result.save(tmp_path / "set.npz")
    inner = inv.load(tmp_path / "set.npz").inner
    assert (wrong(inner, x, survives(spiral, ROCKY.contains, x)) < [0.05, 1]).all()
    far = inv.Box([1.5, 1.5], [3, 3]).sample(200)
    assert np.array_equal(result.contains(far), survives(spiral, ROCKY.contains, far))
    assert not inner.contains(far).any()
    assert result.outer.contains(far).all()
    assert inv.validate(result, spiral, part="inner", samples=2000).leaving < 0.2


def test_what_happens_beyond_the_data_stays_undecided():
    seen = inv.Box([-1.3, -1.3], [1.3, 1.3])
    result, x = inv.estimate(inv.sample(spiral, seen, 2000), ROCKY), seen.sample(4000)
    leaves_the_data = ~survives(spiral, inv.Box([-1.31] * 2, [1.31] * 2).contains, x, 3)
    leaves_the_data &= survives(spiral, ROCKY.contains, x, 3)
    assert leaves_the_data.sum() > 100
    assert not result.inner.contains(x[leaves_the_data]).any()
    assert result.outer.contains(x[leaves_the_data]).all()
    assert result.inner.contains([0.5, 0.5])


def test_an_infinite_answer_condemns_its_state_though_X_has_no_bounds():
    def step(x):
        return np.where(x > 0.5, INF, 0.9 * x)

    result = inv.estimate(step, inv.Box([-INF], [INF]), window=inv.Box([-1], [1]))
    assert result.contains([0.45, 0.55]).tolist() == [True, False]
    assert result.inner.contains([0.45, 0.55]).tolist() == [True, False]


@pytest.mark.parametrize(
    "g",
    [
        lambda x: [x[0] * x[1] - 0.2, x[0] - 0.7],
        lambda x: np.c_[x[:, 0] * x[:, 1] - 0.2, x[:, 0] - 0.7],
        lambda x: np.array([x[..., 0] * x[..., 1] - 0.2, x[..., 0] - 0.7]),
    ],
    ids=["one state", "rows", "values first"],
)
def test_constraints_are_kept_without_their_function(g, tmp_path):
    inv.estimate(inv.sample(spiral, SQUARE, 500), SQUARE, constraints=g).save(tmp_path / "set.npz")
    result, x = inv.load(tmp_path / "set.npz"), SQUARE.sample(4000)
    truth = survives(
        spiral, lambda y: SQUARE.contains(y) & (y.prod(axis=1) <= 0.2) & (y[:, 0] <= 0.7), x
    )
    assert wrong(result, x, truth).sum() < 0.1
    assert (wrong(result.inner, x, truth) < [0.05, 1]).all()


def test_the_filter_obeys_a_limit_on_the_input_and_the_state():
    """x⁺ = 1.1x + u with |u| ≤ 0.2 − 0.2x² holds |x| up to the root of 0.1x = 0.2 − 0.2x²."""

    def limit(x, u):
        return np.abs(u[..., 0]) - 0.2 + 0.2 * x[..., 0] ** 2

    result = inv.estimate(lambda x, u: 1.1 * x + u, FORCE, inputs=FORCE, constraints=limit)
    assert result.inner.volume() / 2 == pytest.approx((17**0.5 - 1) / 4, abs=0.015)
    x = np.linspace(-0.75, 0.75, 9)[:, None]
    for _ in range(40):
        u = result.safe_input(x, [1.0])
        assert (limit(x, u) <= 0).all()
        x = 1.1 * x + u
    assert result.inner.contains(x).all()


def wells(x):
    return x + 0.1 * (x - 4 * x**3)


def test_a_target_tells_two_basins_apart():
    result = inv.estimate(wells, FORCE, target=inv.Ball([0.5], 0.05))
    x = FORCE.sample(2000)
    for found in (result, result.inner, result.outer):
        assert wrong(found, x, x[:, 0] > 0).sum() < 0.5
    assert inv.validate(result, wells, part="inner", samples=1000).excess == 0
    merged = inv.estimate(wells, FORCE)
    audit = inv.validate(merged, wells, target=inv.Ball([0.5], 0.05), samples=1000)
    assert audit.escaping == pytest.approx(50, abs=5)


def test_an_orbit_that_only_passes_through_the_target_does_not_settle():
    assert inv.estimate(wells, FORCE, target=inv.Ball([0.8], 0.1)).volume() == 0


def test_the_policy_steers_to_the_target():
    target = inv.Box([0.5, -0.1], [0.7, 0.1])
    result, x = inv.estimate(slide, TRACK, inputs=FORCE, target=target), TRACK.sample(300)
    x = x[result.inner.contains(x)]
    assert len(x) > 130
    for _ in range(300):
        x = slide(x, result.policy(x))
        assert TRACK.contains(x).all()
    assert target.contains(x).all()


def test_a_flow_does_not_jump_a_thin_wall():
    flow, X = inv.discretize(lambda x: -x, 0.5), SQUARE.without(inv.Box([0.48, -0.5], [0.52, 0.5]))
    x = X.sample(4000)
    behind = (x[:, 0] > 0.48) & (0.48 * np.abs(x[:, 1]) < 0.5 * x[:, 0])
    result = inv.estimate(flow, X)
    assert wrong(result, x, ~behind).sum() == 0
    assert (wrong(result.inner, x, ~behind) <= [0, 0.5]).all()
    assert inv.validate(result, flow, samples=2000).missed == 0


def test_a_flow_is_checked_on_the_arc_between_its_steps():
    """At the steps alone, a quarter turn keeps all of the square."""
    flow = inv.discretize(lambda x: x @ [[0, 1], [-1, 0]] - 1e-3 * x, np.pi / 2)
    x = SQUARE.sample(3000)
    assert (wrong(inv.estimate(flow, SQUARE).inner, x, np.hypot(*x.T) < 1.002) < [0.05, 2]).all()


def test_a_system_brings_its_own_domain():
    assert inv.estimate(inv.System(lambda x: x / 2, SQUARE)).volume() == 4


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda: inv.estimate(spiral), "Give X"),
        (lambda: inv.estimate(spiral, SQUARE, target=FORCE), "2 axes"),
        (lambda: inv.estimate(spiral, SQUARE, window=inv.Box([2, 2], [3, 3])), "Move it"),
        (lambda: inv.estimate(spiral, inv.Ball([0, 0], 1), window=SQUARE), "needs X to be a Box"),
        (lambda: inv.estimate(spiral, SQUARE, constraints=lambda x: x[0] < 1), "a - b"),
        (lambda: inv.estimate(spiral, SQUARE, constraints=lambda x, u: u), "no inputs"),
        (lambda: inv.estimate(spiral, SQUARE, constraints=lambda x: x * np.nan), "NaN"),
        (lambda: inv.estimate(spiral, ROCKY, budget=500), "window="),
        (lambda: inv.estimate(slide, TRACK, inputs=inv.Box([0], [INF])), "finite bounds"),
        (lambda: inv.bellman_lp(spiral, ROCKY), "Only estimate"),
        (lambda: ROCKY.sample(3), "cannot be sampled"),
    ],
)
def test_what_cannot_be_done_is_refused(work, message):
    with pytest.raises(ValueError, match=message):
        work()


@pytest.mark.parametrize("bound", [3e3, 3e4, 1e5, 3e5])
def test_a_bound_is_drawn_in_however_few_of_its_states_stay(bound):
    result = inv.estimate(spiral, inv.Box([-1, -bound], [1, bound]))
    x = inv.Box([-1, -2], [1, 2]).sample(3000)
    truth = survives(spiral, lambda y: np.abs(y[:, 0]) <= 1, x)
    assert (wrong(result.inner, x, truth) < [0.2, 2]).all()


def test_inputs_that_ended_in_a_fall_count_as_recorded():
    def step(x, u):
        return np.where(np.abs(u + 0.5 * x) > 0.2, INF, 1.2 * x + u)

    result = inv.estimate(inv.sample(step, FORCE, 3000, inputs=FORCE), FORCE, inputs=FORCE)
    assert "only part of U" not in str(result)
    assert result.inner.contains(FORCE.sample(500)).mean() > 0.9
