"""The example systems, against facts about their equations."""

import numpy as np
import pytest
from scipy.linalg import expm

import invariant as inv
import systems

EXAMPLES = {
    name: s for name in systems.__all__ if isinstance(s := getattr(systems, name), inv.System)
}


def orbit(system, x, steps):
    states = [np.array(x, float)]
    for _ in range(steps):
        states.append(system(states[-1]))
    return np.array(states)


@pytest.mark.parametrize("system", EXAMPLES.values(), ids=EXAMPLES)
def test_one_state_and_many_agree(system):
    count = system.domain.dim  # a square batch, where rows and columns could be confused
    arguments = [D.sample(count) for D in (system.domain, system.inputs) if D is not None]
    assert np.allclose(system(*arguments), [system(*row) for row in zip(*arguments, strict=True)])
    assert system.description


def test_julia_squares_a_complex_number():
    x = systems.julia.domain.sample(10)
    z = x @ [1, 1j]
    assert np.allclose(systems.julia(x) @ [1, 1j], z**2 - 0.7 + 0.2j)
    assert np.allclose(systems.julia_map(0.3j)(x) @ [1, 1j], z**2 + 0.3j)


@pytest.mark.parametrize("dim", [4, 10])
def test_a_product_is_a_turned_copy_of_julia_maps(dim):
    system = systems.julia_product(dim)
    assert np.linalg.norm(orbit(system, np.zeros(dim), 5), axis=1) == pytest.approx(
        np.sqrt(dim / 2) * np.linalg.norm(orbit(systems.julia, [0, 0], 5), axis=1)
    )
    assert not np.allclose(system(np.zeros(dim))[:2], [-0.7, 0.2], atol=0.01)
    with pytest.raises(ValueError, match="even"):
        systems.julia_product(dim + 1)


def test_henon():
    assert systems.henon(np.array([0.5, 0.5, 1])) == pytest.approx([-0.66, -0.5, 0.5])


@pytest.mark.parametrize(
    ("x", "A"), [([0.1, 0.8], [[-1, 1], [-5, -0.1]]), ([0.8, 0.1], [[-0.1, 5], [-1, -0.1]])]
)
def test_the_flowers_switch_between_two_fields(x, A):
    x, A = np.array(x), np.array(A)
    assert systems.flower(x) == pytest.approx(expm(0.05 * A) @ x, abs=1e-5)
    assert systems.flower_sin(x) - x == pytest.approx(0.05 * A @ np.sin(x**3), abs=0.005)


def test_van_der_pol_attracts_inside_its_cycle_only():
    assert np.abs(orbit(systems.van_der_pol, [0.3, 0.3], 600)[-1]).max() < 1e-3
    assert orbit(systems.van_der_pol, [1, 0.5], 10)[-1, 1] > 1.1


def test_the_cart_balances_its_pole():
    assert np.abs(orbit(systems.cart_pole, [0.5, 0, 0.1, 0], 400)[-1]).max() < 1e-3


def test_the_double_integrator_is_exact():
    after = systems.double_integrator(np.array([0.2, 1]), np.array([-1]))
    assert after == pytest.approx([0.2 + 0.05 - 0.05**2 / 2, 0.95])


def test_the_pendulum_gains_the_work_of_its_torque():
    def energy(angle, rate):
        return rate**2 / 2 + np.cos(angle) - 0.5 * angle

    x = np.array([0.4, -1.0])
    assert energy(*systems.inverted_pendulum(x, np.array([0.5]))) == pytest.approx(energy(*x))


def test_the_pushed_cart_gains_the_momentum_of_its_force():
    def momentum(_, speed, angle, rate):
        return 1.1 * speed + 0.1 * 0.5 * rate * np.cos(angle)

    x = np.array([0, 0.5, 0.3, -1])
    after = systems.pushed_cart_pole(x, np.array([4.0]))
    assert momentum(*after) - momentum(*x) == pytest.approx(4 * 0.05, abs=1e-4)


def test_the_quadrotor_hovers_and_falls():
    x, system = np.array([0, 1, 0, 0, 0, 0.0]), systems.planar_quadrotor
    assert system(x, np.full(2, 0.5 * 9.81 / 2)) == pytest.approx(x)
    assert system(x, np.zeros(2))[[1, 4]] == pytest.approx([1 - 9.81 * 0.05**2 / 2, -9.81 * 0.05])
    assert np.sign(system(x, np.array([2, 3.0]))[[2, 3]]).tolist() == [1, -1]
