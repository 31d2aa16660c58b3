"""However a map is written, it gives what calling it on each state alone gives."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from invariant.data import MapError, Simulator

A = np.array([[0.5, 2.0], [-0.25, 0.125]])


def in_place(x):
    x[...] = x @ A.T
    return x


def reusing(x, out=np.empty(2)):  # noqa: B008
    out[:] = A @ x
    return out


LINEAR = {
    "rows only": lambda x: np.c_[0.5 * x[:, 0] + 2 * x[:, 1], 0.125 * x[:, 1] - 0.25 * x[:, 0]],
    "rows or one": lambda x: x @ A.T,
    "matrix first": lambda x: A @ x,
    "indexed": lambda x: np.array([0.5 * x[0] + 2 * x[1], 0.125 * x[1] - 0.25 * x[0]]),
    "list of floats": lambda x: [float(A[0] @ x), float(A[1] @ x)],
    "column out": lambda x: A @ x.reshape(2, 1),
    "in place": in_place,
    "reused output": reusing,
}
# Each of these also accepts a batch and returns its shape, with wrong values.
MIXING = {
    "norm": lambda x: x / (1 + np.linalg.norm(x)),
    "roll": lambda x: np.roll(x, 1),
    "reversed": lambda x: x[::-1],
    "dead zone": lambda x: 0 * x if np.linalg.norm(x) < 0.1 else 2 * x,
    "corner": lambda x: -x if (x > 0.5).all() else x,
}


def states(count, dim=2):
    return np.random.default_rng(count).uniform(-1, 1, (count, dim))


@pytest.mark.parametrize("style", LINEAR)
@settings(derandomize=True, deadline=None, max_examples=20)
@given(counts=st.lists(st.sampled_from([0, 1, 2, 2, 3, 4, 9, 150]), min_size=1, max_size=6))
def test_every_style_gives_the_same_values_in_batches_of_any_size(style, counts):
    simulator = Simulator(LINEAR[style])
    for count in counts:
        x = states(count)
        np.testing.assert_allclose(simulator(x), states(count) @ A.T, atol=1e-14)
        np.testing.assert_array_equal(x, states(count))


@pytest.mark.parametrize("dim", [2, 4, 5, 8])
def test_square_batches_do_not_mistake_rows_for_columns(dim):
    M = states(dim, dim) ** 3
    simulator = Simulator(lambda x: M @ x)
    for count in (dim, dim, dim + 1, dim, 200, dim):
        x = states(count, dim)
        np.testing.assert_allclose(simulator(x), x @ M.T, atol=1e-13)


@pytest.mark.parametrize("style", MIXING)
def test_a_map_that_mixes_the_states_of_a_batch_is_called_on_each_alone(style):
    x = states(1000)
    np.testing.assert_array_equal(Simulator(MIXING[style])(x), [MIXING[style](row) for row in x])


def test_one_state_may_be_a_plain_number():
    x = states(50, 1)
    np.testing.assert_allclose(Simulator(lambda x: math.sin(x[0]))(x), np.sin(x))


def test_inputs_stay_with_their_states():
    x, u = states(300), states(300, 1)
    found = Simulator(lambda x, u: np.array([x[1], x[0] * u[0]]))(x, u)
    np.testing.assert_array_equal(found, np.c_[x[:, 1], x[:, 0] * u[:, 0]])


@pytest.mark.parametrize("style", ["rows only", "rows or one", "indexed"])
def test_a_vectorised_map_gets_batches_and_every_state_is_counted(style):
    sizes = []

    def step(x):
        result = LINEAR[style](x)
        sizes.append(result.size // 2)
        return result

    simulator = Simulator(step)
    simulator(states(20_000))
    assert len(sizes) < 200
    assert 20_000 <= simulator.calls <= sum(sizes)


def test_a_map_of_one_state_is_offered_a_batch_once_each_way():
    shapes = []
    Simulator(lambda x: shapes.append(x.shape) or [float(x[0]), 0])(states(500))
    assert len(shapes) == 500 + 2


def test_frugal_spends_one_call_a_state():
    shapes = []
    Simulator(lambda x: shapes.append(x.shape) or x, frugal=True)(states(200))
    assert shapes == [(2,)] * 200


@pytest.mark.parametrize(
    "step",
    [
        lambda x: np.where(x > 0, np.inf, x),
        lambda x: x + np.exp(1e6 * x) - np.exp(1e6 * x),
        lambda x: [x[0] + math.exp(1e6 * x[0]), x[1]],
    ],
    ids=["inf", "inf minus inf", "OverflowError"],
)
def test_overflow_has_left_the_domain(step):
    x = np.tile([[-0.5, -0.5], [0.5, -0.5]], (20, 1))
    np.testing.assert_array_equal(Simulator(step)(x), np.tile([[-0.5], [np.inf]], (20, 2)))


def raising(x):
    if np.any(x[:, 0] == 7.25):
        raise KeyError("no such gear")
    return x


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (lambda x: np.sqrt(2 - x), "returned NaN"),
        (lambda x: np.sqrt(2 - x[:, :]), "returned NaN"),
        (lambda x: [math.sqrt(2 - x[0]), 0], "raised ValueError"),
        (raising, "raised KeyError .*no such gear"),
    ],
)
def test_a_fault_shows_its_state(step, cause):
    x = states(500)
    x[317] = 7.25, 0.5
    with pytest.raises(MapError, match=rf"{cause}.* x = \[7.25, 0.5\]"):
        Simulator(step)(x)


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (lambda x: x[..., :1], r"shape \(1,\) for shape \(2,\)"),
        (lambda x: x[:, :1], r"shape \(1, 1\) for shape \(1, 2\)"),
        (lambda x: None, "returned None"),
        (lambda x: x * 1j, "complex"),
        (lambda x: (x, {"done": False}), "real numbers"),
    ],
)
def test_a_wrong_result_is_described(step, cause):
    with pytest.raises(MapError, match=cause) as raised:
        Simulator(step)(np.full((9, 2), 0.25))
    assert "x = [0.25, 0.25]" in str(raised.value)


def test_arrays_are_not_a_map():
    with pytest.raises(ValueError, match="Transitions"):
        Simulator(states(5))
