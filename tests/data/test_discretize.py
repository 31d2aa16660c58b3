"""Vector fields and python-control systems, against their exact solutions."""

import control
import numpy as np
import pytest
from scipy.linalg import expm

import invariant as inv

SQUARE = inv.Box([-1, -1], [1, 1])
STATES = SQUARE.sample(40)
INTEGRATOR = ([[0, 1], [0, 0]], [[0], [1]], np.eye(2), 0)


def turned(x, angle):
    return x @ [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]


@pytest.mark.parametrize("field", [lambda x: [x[1], -x[0]], lambda x: np.c_[x[:, 1], -x[:, 0]]])
@pytest.mark.parametrize("x", [STATES, STATES[:2], STATES[0]], ids=["many", "square", "one"])
def test_an_oscillator_turns_by_the_time_step(field, x):
    np.testing.assert_allclose(inv.discretize(field, 0.5, 20)(x), turned(x, 0.5), atol=1e-8)


def test_the_error_is_of_fourth_order():
    coarse, fine = (
        abs(inv.discretize(lambda x: x**2, 0.5, substeps)([1.0])[0] - 2) for substeps in (10, 20)
    )
    assert coarse / fine == pytest.approx(16, rel=0.05)


def test_a_state_that_blows_up_has_left_and_spares_the_others():
    found = inv.discretize(lambda x: x**3, 1.0, 50)(np.array([[0.1], [50.0]]))
    np.testing.assert_allclose(found, [[98**-0.5], [np.inf]])


def test_nan_in_a_field_is_an_error():
    with pytest.raises(inv.MapError, match="NaN"):
        inv.sample(inv.discretize(np.sqrt, 0.1), SQUARE, 20)


@pytest.mark.parametrize(
    "step",
    [
        inv.discretize(lambda x, u: [x[1], u[0]], 0.2),
        inv.discretize(control.ss(*INTEGRATOR), 0.2),
        inv.discretize(control.nlsys(lambda t, x, u, p: [x[1], u[0]], states=2, inputs=1), 0.2),
        control.ss([[1, 0.2], [0, 1]], [[0.02], [0.2]], np.eye(2), 0, dt=0.2),
        control.nlsys(
            lambda t, x, u, p: [x[0] + p["h"] * x[1] + 0.02 * u[0], x[1] + p["h"] * u[0]],
            states=2,
            inputs=1,
            dt=0.2,
            params={"h": 0.2},
        ),
    ],
    ids=["field", "linear", "nonlinear", "discrete linear", "discrete nonlinear"],
)
def test_inputs_are_held_over_the_step(step):
    data = inv.sample(step, SQUARE, 150, inputs=inv.Box([-3], [3]))
    (p, v), u = data.x.T, data.u[:, 0]
    np.testing.assert_allclose(data.x_next.T, [p + 0.2 * v + 0.02 * u, v + 0.2 * u], atol=1e-14)


def test_a_stiff_linear_system_is_solved_exactly_with_zero_input():
    system = control.ss(np.diag([-1e4, -1]), [[1], [1]], np.eye(2), 0)
    data = inv.sample(inv.discretize(system, 1), SQUARE, 10)
    np.testing.assert_allclose(data.x_next, data.x * [0, np.exp(-1)], atol=1e-12)


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: inv.discretize(np.sin, 0), "positive time step"),
        (lambda: inv.discretize(np.sin, np.nan), "positive time step"),
        (lambda: inv.discretize(np.sin, 0.1, 0), "substeps"),
        (lambda: inv.sample(control.ss(*INTEGRATOR), SQUARE, 5), "not in discrete time"),
        (lambda: inv.discretize(control.ss(*INTEGRATOR, dt=1), 0.1), "discrete time already"),
        (lambda: inv.discretize(control.tf(1, [1, 1]), 0.1), "no states"),
        (lambda: inv.sample(control.ss(*INTEGRATOR, dt=1), inv.Box(0, 1), 5), "has 2 states"),
        (
            lambda: inv.sample(control.ss(*INTEGRATOR, dt=1), SQUARE, 5, inputs=SQUARE),
            "has 1 inputs",
        ),
    ],
)
def test_bad_settings_name_their_cause(attempt, cause):
    with pytest.raises(ValueError, match=cause):
        attempt()


def closed_loop(output, dt=1):
    """x⁺ = output(x, u), fed back through a unit gain."""
    plant = control.nlsys(
        lambda t, x, u, p: u, lambda t, x, u, p: output(x, u), states=1, inputs=1, outputs=1, dt=dt
    )
    return control.feedback(plant, 1, sign=1)


def test_overflow_in_an_interconnection_is_an_exit():
    data = inv.sample(closed_loop(lambda x, u: np.exp(x)), inv.Box(0, 1400), 40)
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(data.x_next, np.exp(data.x))
    assert np.isinf(data.x_next).any()


def test_overflow_within_a_time_step_of_an_interconnection_is_an_exit():
    step = inv.discretize(closed_loop(lambda x, u: x**3, dt=0), 1, substeps=20)
    assert step([[0.5], [50]]).ravel() == pytest.approx([2**-0.5, np.inf])


@pytest.mark.parametrize(
    ("output", "cause"),
    [(lambda x, u: u + x, "algebraic loop"), (lambda x, u: np.sqrt(-x), "returned NaN")],
)
def test_other_failures_of_an_interconnection_keep_their_names(output, cause):
    with pytest.raises(inv.MapError, match=cause):
        inv.sample(closed_loop(output), inv.Box(1, 2), 5)


@pytest.mark.parametrize(
    "A", [[[0.05, 10], [-10, 0.05]], [[-1, 0], [50, -100]], [[-1, 0], [0, -1e4]]]
)
def test_the_default_substeps_follow_fast_and_stiff_fields(A):
    flow, exact = inv.discretize(lambda x: x @ np.transpose(A), 0.1), expm(0.1 * np.array(A))
    np.testing.assert_allclose(flow(STATES), STATES @ exact.T, atol=1e-3)
    np.testing.assert_allclose(flow(STATES[3]), flow(STATES)[3], atol=1e-14)
    data = inv.sample(flow, SQUARE, 20)
    np.testing.assert_allclose(data.x_next, data.x @ exact.T, atol=1e-3)


def test_a_slow_field_takes_one_substep_and_a_switch_only_a_few():
    calls = []

    def counted(field):
        return inv.discretize(lambda x: calls.append(1) or field(x), 0.1)

    for field, most in [(lambda x: -x, 4), (lambda x: -np.sign(x), 300)]:
        flow = counted(field)
        flow(0.1 * STATES)
        calls.clear()
        flow(0.1 * STATES)
        assert len(calls) <= most
