"""Ellipsoids against known answers, against an SDP solver, and on dense samples of their rims."""

import numpy as np
import pytest

import invariant as inv
import systems

SQUARE, LINE = inv.Box([-1, -1], [1, 1]), inv.Box([-1], [1])
MASS, PUSH = np.array([[1, 0.1], [0, 1]]), np.array([[0.005], [0.1]])


def rim(found, count=20_000):
    points = np.random.default_rng(5).normal(size=(count, len(found.P)))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return found.center + points @ np.linalg.cholesky(np.linalg.inv(found.P)).T


def test_an_undamped_oscillator_gets_its_largest_circle():
    turn = np.array([[np.cos(1), -np.sin(1)], [np.sin(1), np.cos(1)]])
    found = inv.estimate(lambda x: x @ turn, inv.Box([-2, -3], [4, 3])).to_ellipsoid()
    assert np.allclose(found.P, np.eye(2) / 4, atol=0.01)
    assert found.volume() == pytest.approx(4 * np.pi, rel=0.04)


def test_a_nonlinear_map_gets_its_basin():
    """x⁺ − 5 = (x − 5)³ has the basin from 4 to 6, and unstable rest points at its ends."""
    found = inv.estimate(lambda x: 5 + (x - 5) ** 3, inv.Box([3.5], [8])).to_ellipsoid()
    assert found.center == pytest.approx([5])
    assert 1 < found.P.item() < 1.05


def test_with_its_gain_it_is_nearly_the_sdps():
    cvxpy = pytest.importorskip("cvxpy")
    Q, Y = cvxpy.Variable((2, 2), symmetric=True), cvxpy.Variable((1, 2))
    after = MASS @ Q - PUSH @ Y
    limits = [
        cvxpy.bmat([[Q, after.T], [after, Q]]) >> 0,
        cvxpy.bmat([[np.full((1, 1), 0.5**2), Y], [Y.T, Q]]) >> 0,
        cvxpy.diag(Q) <= [1, 4],
    ]
    best = np.pi * np.exp(
        cvxpy.Problem(cvxpy.Maximize(cvxpy.log_det(Q)), limits).solve("CLARABEL") / 2
    )
    X, U = inv.Box([-1, -2], [1, 2]), inv.Box([-0.5], [0.5])
    found = inv.estimate(lambda x, u: x @ MASS.T + u @ PUSH.T, X, inputs=U).to_ellipsoid()
    assert 0.93 * best < found.volume() < 1.001 * best


@pytest.mark.slow
def test_a_disturbed_pendulum_stays_in_it():
    system, W = systems.inverted_pendulum, inv.Box([-0.1], [0.1])
    result = inv.estimate(
        lambda x, u, w: system(x, u + w), system.domain, inputs=system.inputs, disturbances=W
    )
    x = rim(found := result.to_ellipsoid())
    u = found.input - (x - found.center) @ found.gain.T
    assert system.inputs.contains(u).all()
    assert all(found.contains(system(x, u + w)).all() for w in (-0.1, 0.1))
    assert result.inner.contains(x[:3000]).all()
    assert found.volume() > 0.4 * result.inner.volume()


def test_it_is_a_set_like_the_others(tmp_path):
    system = systems.van_der_pol
    inv.estimate(system).to_ellipsoid().save(tmp_path / "set.npz")
    found = inv.load(tmp_path / "set.npz")
    report = inv.validate(found, system, samples=2000, horizon=500)
    assert report.leaving == report.excess == 0
    assert report.missed < 60
    assert found.volume() == pytest.approx(found.volume(50_000), rel=0.03)
    x = rim(found, 20)
    assert found.gradient(x) == pytest.approx(2 * (x - found.center) @ found.P)
    with pytest.raises(ValueError, match="no level"):
        inv.calibrate(found, system, excess=5, samples=500, horizon=10)


def test_a_rest_point_on_the_seam_of_an_angle():
    X = inv.Box([-np.pi, -1], [np.pi, 1], periodic=[0])
    result = inv.estimate(lambda x: np.c_[x[:, 0] + np.sin(x[:, 0]) / 2, x[:, 1] / 2], X)
    assert result.to_ellipsoid().contains([[2.5, 0], [-2.5, 0], [0, 0]]).tolist() == [1, 1, 0]


def test_it_keeps_off_an_obstacle():
    X = SQUARE.without(inv.Ball([0.6, 0], 0.1))
    found = inv.estimate(lambda x: 0.9 * x, X).to_ellipsoid()
    assert not found.contains(inv.Ball([0.6, 0], 0.1).sample(2000)).any()
    assert found.value(inv.Ball([0.6, 0], 0.1).sample(2000)).min() > 0
    assert found.volume() > 0.85 * np.pi * 0.5


def test_a_spring_that_is_stiffer_on_one_side():
    def step(x):
        force = -np.where(x[:, 0] > 0, 1, 3) * x[:, 0] - 1.5 * x[:, 1]
        return x + 0.05 * np.c_[x[:, 1], force]

    found = inv.estimate(step, SQUARE).to_ellipsoid()
    assert found.contains(step(rim(found))).all()
    assert found.volume() > 1


def test_from_noisy_data_it_holds_for_the_true_system():
    A, x = np.array([[0.9, 0.3], [-0.2, 0.9]]), SQUARE.sample(2000)
    data = inv.Transitions(x, x @ A.T + np.random.default_rng(0).normal(0, 0.005, x.shape))
    result = inv.estimate(data, SQUARE)
    x = rim(found := result.to_ellipsoid())
    assert found.contains(x @ A.T).all()
    assert result.inner.contains(x).all()


def test_a_set_with_no_stable_rest_point():
    with pytest.raises(ValueError, match="No stable rest point"):
        inv.estimate(lambda x: 3.2 * x * (1 - x), inv.Box([0.2], [0.9])).to_ellipsoid()


def test_a_flow_in_a_box_has_one_after_loading(tmp_path):
    step = inv.discretize(lambda x: np.c_[x[:, 1], -x[:, 0] - 0.2 * x[:, 1]], 0.05)
    inv.estimate(step, inv.Box([-1, -1], [1, 1])).save(tmp_path / "set.npz")
    found = inv.load(tmp_path / "set.npz").to_ellipsoid()
    # The energy falls, so the unit disc is invariant, and no ellipse in the box is larger.
    assert 0.9 < np.linalg.det(found.P) ** -0.5 <= 1
    assert found.contains(step(rim(found))).all()
