"""Polytopes against sets that are known, against simulation, and at their vertices."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import loadmat
from scipy.linalg import expm
from scipy.optimize import linprog

import invariant as inv
import systems

SQUARE, LINE = inv.Box([-1, -1], [1, 1]), inv.Box([-1], [1])
MASS, PUSH = np.array([[1, 0.1], [0, 1]]), np.array([[0.005], [0.1]])


def turn(angle):
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def polytope_of(A, X=SQUARE):
    return inv.estimate(lambda x: x @ np.transpose(A), X).to_polytope()


def vertices(found):
    return inv.Polytope(found.A, found.b).vertices


def mass(x, u, w=0):
    return x @ MASS.T + (u + w) @ PUSH.T


@settings(derandomize=True, deadline=None, max_examples=12)
@given(st.integers(0, 2**32), st.integers(1, 5))
def test_it_is_the_maximal_set_with_no_redundant_row(seed, n):
    rng = np.random.default_rng(seed)
    A, rest, units = rng.normal(size=(n, n)), 30 * rng.normal(size=n), 10 ** rng.uniform(-2, 2, n)
    A = A * 0.93 / np.abs(np.linalg.eigvals(A)).max() * units[:, None] / units
    X = inv.Box(rest - units * rng.uniform(0.3, 1, n), rest + units * rng.uniform(0.3, 1, n))
    found = inv.estimate(lambda x: rest + (x - rest) @ A.T, X).to_polytope()
    x = y = X.sample(3000)
    stays = np.ones(len(x), bool)
    for _ in range(200):
        stays &= X.contains(y := rest + (y - rest) @ A.T)
    assert ((x @ found.A.T <= found.b).all(axis=1) == stays).all()
    assert (found.contains(x) == stays).all()
    rows, room = found.A * units, found.b - found.A @ rest
    for k in range(len(room)):
        others = np.delete(rows, k, axis=0), np.delete(room, k)
        assert -linprog(-rows[k], *others, bounds=(-9, 9)).fun > room[k] + 1e-10


def test_a_disturbed_set_that_is_known():
    """x₁⁺ = x₂ + w keeps |x₁| ≤ 1 just if |x₂| ≤ 0.7."""
    W = inv.Box([-0.3], [0.3])
    found = inv.estimate(lambda x, w: np.c_[x[:, 1:] + w, x[:, 1] / 2], SQUARE, disturbances=W)
    assert np.abs(vertices(found.to_polytope())) == pytest.approx(np.tile([1, 0.7], (4, 1)))


def test_a_disturbance_that_is_too_large():
    result = inv.estimate(lambda x, w: 0.9 * x + w, LINE, disturbances=inv.Box([-0.11], [0.11]))
    with pytest.raises(ValueError, match=r"empty.*narrow W"):
        result.to_polytope()


def test_with_inputs_and_disturbances_every_vertex_stays():
    U, W = inv.Box([-1], [2]), inv.Box([-0.1], [0.3])
    result = inv.estimate(mass, inv.Box([3, -1], [5, 1]), inputs=U, disturbances=W)
    x = vertices(found := result.to_polytope())
    u = found.input - (x - found.center) @ found.gain.T
    assert U.margin(u).max() < 1e-8
    assert max(found.value(mass(x, u, w)).max() for w in (-0.1, 0.3)) < 1e-8
    assert found.volume() > 0.6 * result.volume()


@pytest.fixture(scope="module")
def steered():
    data = inv.sample(mass, SQUARE, 300, inputs=LINE)
    data = inv.Transitions(data.x, data.x_next, data.u, names=["place", "θ"])
    return inv.estimate(data, SQUARE, inputs=LINE)


def test_your_own_gain_and_rest_point(steered):
    K = np.array([[2.0, 3.0]])
    found = steered.to_polytope(gain=K, center=[0.5, 0])
    X = inv.Polytope(np.r_[np.eye(2), -np.eye(2), K, -K], [0.5, 1, 1.5, 1, 1, 1])
    closed, x = polytope_of(MASS - PUSH @ K, X), SQUARE.sample(3000)
    assert (found.contains(x) == closed.contains(x - [0.5, 0])).all()
    assert found.gain == pytest.approx(K)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gain": [[-1, 0]]}, "unstable"),
        ({"gain": [[0, 0]]}, "drifts"),
        ({"gain": [1, 2, 3]}, r"shape \(1, 2\)"),
        ({"center": [2, 0]}, "one state in X"),
    ],
)
def test_bad_options(steered, options, message):
    with pytest.raises(ValueError, match=message):
        steered.to_polytope(**options)


def test_it_is_a_set_like_the_others(steered, tmp_path):
    (found := steered.to_polytope()).save(tmp_path / "set.npz")
    found.to_json(tmp_path / "set.json")
    found.to_matlab(tmp_path / "set.mat")
    again, matlab = inv.load(tmp_path / "set.npz"), loadmat(tmp_path / "set.mat")
    plain = json.loads((tmp_path / "set.json").read_text())
    for name in ("A", "b", "gain", "center", "input"):
        own = getattr(found, name)
        assert (getattr(again, name) == own).all()
        assert plain[name] == own.tolist()
        assert (matlab[name] == own.reshape(len(own), -1)).all()
    assert plain["names"] == [cell.item() for cell in matlab["names"].ravel()] == ["place", "θ"]
    report = inv.validate(again, mass, samples=300, horizon=100)
    assert report.leaving == report.escaping == report.excess == 0
    x = SQUARE.sample(50)
    slopes = [(found.value(x + h) - found.value(x - h)) / 2e-7 for h in 1e-7 * np.eye(2)]
    assert found.gradient(x) == pytest.approx(np.transpose(slopes), abs=1e-6)


@pytest.mark.parametrize("noise", [None, "sensor"])
def test_from_noisy_data_it_holds_for_the_true_system(noise):
    A, x = 0.95 * turn(0.3), SQUARE.sample(3000)
    data = inv.Transitions(x, x @ A.T + np.random.default_rng(0).normal(0, 0.003, x.shape))
    found = inv.estimate(data, SQUARE, noise=noise).to_polytope()
    assert found.value(vertices(found) @ A.T).max() < 0
    assert found.volume() > (0.98 if noise else 0.9) * polytope_of(A).volume()
    assert (np.abs(vertices(found)).max() < 0.98) == (noise is None)


def test_it_keeps_to_the_data():
    x = inv.Box([-1, -0.4], [1, 0.4]).sample(2000)
    found = inv.estimate(inv.Transitions(x, x / 2), SQUARE).to_polytope()
    assert np.abs(vertices(found)).max(axis=0) == pytest.approx([1, 0.4], abs=0.01)


def test_a_recorded_feedback_is_kept():
    x = SQUARE.sample(500)
    u = -x @ [[0.3], [0.6]]
    found = inv.estimate(inv.Transitions(x, mass(x, u), u), SQUARE, inputs=LINE).to_polytope()
    assert found.gain == pytest.approx(np.array([[0.3, 0.6]]))
    x = vertices(found)
    assert found.value(mass(x, found.policy(x))).max() < 1e-8


def test_a_flow_stays_in_X_between_its_steps():
    field = np.array([[-0.1, 2], [-1, -0.1]])
    found = inv.estimate(inv.discretize(lambda x: x @ field.T, 0.5), SQUARE).to_polytope()
    reach = max(np.abs(vertices(found) @ expm(t * field).T).max() for t in np.linspace(0, 3, 200))
    assert reach == pytest.approx(1, abs=1e-3)


def test_a_state_with_no_limit_keeps_to_the_window():
    X, window = inv.Box([-1, -np.inf], [1, np.inf]), inv.Box([-1, -9], [1, 9])
    found = inv.estimate(lambda x: x @ [[0, 0], [0.5, 0]], X, window=window).to_polytope()
    assert np.abs(vertices(found)) == pytest.approx(np.tile([1, 2], (4, 1)))


def test_a_mass_with_friction_may_coast_up_to_the_wall():
    """It comes to rest at x₁ + x₂, which cuts two corners off the square."""
    found = polytope_of([[1, 0.1], [0, 0.9]])
    assert inv.Polytope(found.A, found.b).volume() == pytest.approx(3, abs=1e-3)
    assert len(found.b) == 6


def test_a_sixth_of_a_turn_gives_a_polygon_of_twelve_sides():
    assert np.linalg.norm(vertices(polytope_of(turn(np.pi / 3))), axis=1) == pytest.approx(
        [1 / np.cos(np.pi / 12)] * 12, rel=2e-4
    )


def test_the_rest_point_may_lie_in_a_corner():
    found = polytope_of([[0.5, 1], [0, 0.5]], inv.Box([0, 0], [1, 1]))
    assert inv.Polytope(found.A, found.b).volume() == pytest.approx(0.75)


def test_ten_states():
    A, X = np.kron(np.eye(5), 0.95 * turn(0.3)), inv.Box([-1] * 10, [1] * 10)
    found, plane, x = polytope_of(A, X), polytope_of(A[:2, :2]), X.sample(2000)
    assert len(found.b) == 5 * len(plane.b)
    assert (found.contains(x) == plane.contains(x.reshape(-1, 2)).reshape(-1, 5).all(axis=1)).all()


@pytest.mark.parametrize(
    ("step", "X", "options", "message"),
    [
        (systems.henon, systems.henon.domain, {}, r"not linear.*to_ellipsoid"),
        (lambda x: (x / 2).clip(max=0.49), SQUARE, {}, "not linear"),
        (lambda x: x / 2, inv.Ball([0, 0], 1), {}, "not a Box or a Polytope"),
        (lambda x: x / 2, SQUARE, {"constraints": lambda x: x[:, 0] - 0.5}, "constraint function"),
        (lambda x: x @ turn(1), SQUARE, {}, "round"),
        (lambda x: 1.1 * x, SQUARE, {}, "unstable"),
        (lambda x: x / 2 + 1, SQUARE, {}, "No rest point"),
        (lambda x: x @ turn(0.5) / 2, inv.Box([0, 0], [1, 1]), {}, "no volume"),
        (lambda x, u: x / 2 + u, LINE, {"inputs": [0, 0.1]}, "list of inputs"),
    ],
)
def test_it_says_why_there_is_none(step, X, options, message):
    result = inv.estimate(step, X, **options)
    with pytest.raises(ValueError, match=message):
        result.to_polytope()
