"""The safety filter in C, on a mass between two walls, whose safe states are known."""

import numpy as np
import pytest

import invariant as inv

PASSED, CHANGED, OUTSIDE = range(3)
X, U, W, DT = inv.Box([-1, -2], [1, 2]), inv.Box([-1], [1]), inv.Box([-0.3], [0.3]), 0.1


def step(x, u, w=0):
    force = (u + w).sum(axis=1)
    return np.c_[x[:, 0] + DT * x[:, 1] + DT**2 / 2 * force, x[:, 1] + DT * force]


@pytest.fixture(scope="module")
def result():
    return inv.estimate(step, X, inputs=U)


def drive(code, result, system, steps=150):
    """Full force to one side and then the other. Gives all the states, inputs and statuses."""
    x, log = X.sample(60, seed=2), []
    x, inputs = x[result.inner.contains(x)], result.inputs
    for k in range(steps):
        rightwards = np.sin(k / 15 + np.arange(len(x)))[:, None] > 0
        status, u = code.input(x, np.where(rightwards, inputs.upper, inputs.lower))
        log.append((x := system(x, u), u, status))
    return map(np.concatenate, zip(*log, strict=True))


def test_it_agrees_with_python(result, compiled):
    code, x, wanted = compiled(result), X.sample(1000, seed=1), U.sample(1000, seed=2)
    (status, u), inside = code.input(x, wanted), result.inner.contains(x)
    assert ((status != OUTSIDE) == inside).all()
    assert ((status == PASSED) == (result.is_safe(x, wanted) & inside)).all()
    assert (u == wanted)[status == PASSED].all()
    assert result.inner.contains(step(x, u))[inside].all()
    # Python takes a shortcut deep inside the set, and brakes a little earlier at its rim.
    assert np.mean(np.abs(u - result.safe_input(x, wanted))[inside] < 2 / 64) > 0.99
    assert u[~inside] == pytest.approx(result.policy(x[~inside]), abs=1e-9)
    assert np.bincount(status).min() > 30


def test_the_mass_nears_the_walls_and_can_always_stop(result, compiled):
    x, u, status = drive(compiled(result), result, step)
    assert X.contains(x).all()
    assert np.abs(x[:, 0]).max() > 0.99
    assert (np.abs(x[:, 0] + x[:, 1] * np.abs(x[:, 1]) / 2) <= 1 + DT**2).all()
    assert U.contains(u).all()
    assert set(status) == {PASSED, CHANGED}


def test_a_low_rate_brakes_earlier(result, compiled):
    x, wanted = X.sample(500), np.ones((500, 1))
    gentle, late = (compiled(result, rate=rate).input(x, wanted)[0] for rate in (0.02, 1))
    assert (gentle >= late).all()
    assert (gentle > late).any()


def test_bad_numbers_get_an_allowed_input(result, compiled):
    x = [[np.nan, 0], [0, np.inf], [1e308, -1e308], [0, 0], [0, 0], [0, 0]]
    status, u = compiled(result).input(x, [[0], [0], [0], [np.nan], [np.inf], [1.5]])
    assert status.tolist() == [OUTSIDE] * 3 + [CHANGED] * 3
    assert U.contains(u).all()
    assert u[-1] == 1


def test_a_saved_result_needs_no_map(result, compiled, tmp_path):
    result.save(tmp_path / "set.npz")
    x, wanted = X.sample(200), U.sample(200, seed=1)
    first, second = (compiled(r).input(x, wanted) for r in (result, inv.load(tmp_path / "set.npz")))
    assert (first[1] == second[1]).all()


def test_a_list_of_inputs(compiled):
    result = inv.estimate(step, X, inputs=[-1, 0.1, 1])
    x, u, _ = drive(compiled(result), result, step)
    assert X.contains(x).all()
    assert set(u[:, 0]) == {-1, 0.1, 1}


def test_a_disturbance_that_pushes_on(compiled):
    result = inv.estimate(step, X, inputs=U, disturbances=W)
    x, _, status = drive(compiled(result), result, lambda x, u: step(x, u, 0.3 * np.sign(x[:, :1])))
    assert X.contains(x).all()
    assert np.mean(status == OUTSIDE) < 0.01


def test_an_input_passes_only_with_room_for_the_models_error(compiled):
    x, u = X.sample(2000), U.sample(2000, seed=1)
    noise = np.random.default_rng(7).uniform(-0.004, 0.004, x.shape)
    result = inv.estimate(inv.Transitions(x, step(x, u) + noise, u), X, inputs=U)
    status, u = compiled(result, rate=1).input(x := X.sample(4000, 3), np.ones((4000, 1)))
    own = (status != OUTSIDE) & (np.abs(u - result.policy(x))[:, 0] > 1e-6)
    assert (status[own] == CHANGED).sum() > 20
    for error in 0.004 * np.r_[np.eye(2), -np.eye(2)]:
        assert result.inner.contains(step(x, u)[own] + error).all()


def test_an_input_that_the_data_tie_follows_its_feedback(compiled):
    x = X.sample(1500)
    u = np.c_[U.sample(1500, seed=1), -0.2 * x[:, 1]]
    result = inv.estimate(inv.Transitions(x, step(x, u), u), X, inputs=inv.Box([-1, -1], [1, 1]))
    x = x[result.inner.contains(x)][:100]
    status, u = compiled(result).input(x, np.full((100, 2), 0.9))
    assert (status == CHANGED).all()
    assert u[:, 1] == pytest.approx(-0.2 * x[:, 1], abs=1e-6)


def test_a_rate_needs_inputs(tmp_path):
    with pytest.raises(ValueError, match="no inputs"):
        inv.estimate(lambda x: x / 2, X).to_c(tmp_path / "safe.c", rate=0.5)
