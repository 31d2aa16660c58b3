"""The value function and the terminal set, against their definitions."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import invariant as inv
from invariant.dynamics import Modelled, leap
from invariant.identify.coverage import Gaps
from invariant.identify.linear import Linear
from invariant.identify.monomials import Monomials
from invariant.problem import Problem
from invariant.rollout import Loop, Rollout, TerminalSet, look_ahead

SQUARE = inv.Box([-1, -1], [1, 1])


def linear(A):
    """The loop of x⁺ = x·A."""
    model = Linear(Monomials(2, 1), np.vstack([[0, 0], A - np.eye(2)]))
    return Loop(Modelled(Problem(SQUARE), model, ()))


def stable(seed, radius):
    A = np.random.default_rng(seed).normal(size=(2, 2))
    return A * radius / np.abs(np.linalg.eigvals(A)).max()


def margins(A, z, steps):
    return np.array(
        [np.abs(z @ np.linalg.matrix_power(A, k)).max(axis=1) - 1 for k in range(steps)]
    )


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(0, 12))
def test_the_value_is_the_worst_margin_up_to_the_best_arrival(seed, steps):
    A, z = stable(seed, 0.8), SQUARE.sample(200, seed)
    terminal = TerminalSet(np.eye(2), np.zeros((1, 2)), np.array([0.3]))
    worst = np.maximum.accumulate(margins(A, z, steps + 1))
    ends = np.array([terminal(z @ np.linalg.matrix_power(A, k)) for k in range(steps + 1)])
    inside = worst[-1] < 0  # further out a model holds its move at the edge
    value = Rollout((linear(A),), steps, terminal, must_arrive=True)(z)
    np.testing.assert_allclose(
        value[inside], np.maximum(worst, ends).min(axis=0)[inside], atol=1e-12
    )


@pytest.mark.parametrize("worst_case", [True, False])
def test_several_loops_give_the_worst_or_the_best_value(worst_case):
    z, loops = SQUARE.sample(300), tuple(linear(stable(seed, 0.9)) for seed in range(3))
    each = np.array([Rollout((loop,), 8, None)(z) for loop in loops])
    found = Rollout(loops, 8, None, worst_case=worst_case)(z)
    np.testing.assert_array_equal(found, each.max(axis=0) if worst_case else each.min(axis=0))


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.sampled_from([1, 6]), st.integers(0, 2), st.booleans())
def test_a_state_has_the_same_value_among_few_as_among_many(seed, stride, delayed, arrive):
    first, *members = (
        replace(linear(0.9 * np.eye(2) + 0.1 * stable(seed + k, 0.8)), stride=stride)
        for k in range(4)
    )
    gap = Gaps(np.ones((1, 2)), np.ones(1), np.empty((0, 2)), np.empty(0))
    first = replace(first, dynamics=replace(first.dynamics, limits=(gap,)))
    terminal = TerminalSet(np.eye(2), np.zeros((1, 2)), np.array([0.3]))
    rollout = Rollout((first, *members), 9, terminal, 3, must_arrive=arrive, delayed=delayed)
    z = SQUARE.sample(2000, seed)
    np.testing.assert_allclose(rollout(z[:50]), rollout(z)[:50], atol=1e-12)


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.floats(0.5, 0.98))
def test_the_terminal_set_holds_the_rest_point_and_no_unsafe_state(seed, radius):
    A, z = stable(seed, radius), SQUARE.sample(20_000, seed)
    terminal = look_ahead([linear(A)], np.random.default_rng(seed)).terminal
    assert terminal(np.zeros((1, 2))) < 0
    assert (margins(A, z[terminal(z) <= 0], 100) <= 0).all()


@pytest.mark.parametrize("steps", [1, 3, 5, 40])
def test_a_leap_is_as_good_as_its_steps(steps):
    A, z = np.array([[0, 0.004], [-0.004, -0.001]]), SQUARE.sample(10)
    exact = z @ np.linalg.matrix_power(np.eye(2) + A, steps)
    np.testing.assert_allclose(leap(lambda y: y @ A, z, z @ A, steps), exact, atol=2e-6)
