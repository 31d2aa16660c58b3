from dataclasses import replace

import numpy as np
import pytest

import invariant as inv
from invariant.dynamics import Modelled
from invariant.identify.coverage import Gaps
from invariant.identify.linear import Linear
from invariant.identify.monomials import Monomials
from invariant.identify.ridge import Ridge
from invariant.problem import Problem
from invariant.rollout import Loop

X = inv.Box([-1, -1], [1, 1])


@pytest.mark.parametrize("stride", [6, 9, 40])
def test_a_cautious_stride_covers_every_step_of_a_thrown_ball(stride):
    move = np.array([[0, -0.2], [0, 0], [0.2, 0]]) / stride  # of 1, the height and the speed
    single = Loop(Modelled(Problem(X), Linear(Monomials(2, 1), move), (), ()))
    z = y = inv.Box([0.97, -0.1], [1, 0.3]).sample(2000)
    peak = X.margin(z)
    for _ in range(stride):
        y, margin = single.advance(y)
        peak = np.maximum(peak, margin)
    found = np.maximum(X.margin(z), replace(single, stride=stride, cautious=True).advance(z)[1])
    assert (found >= peak - 1e-12).all()
    assert (found <= peak + 1e-3).all()


def test_a_stride_does_not_pass_over_a_gap_in_the_data():
    drift = Linear(Monomials(2, 1), np.array([[0.01, 0], [0, 0], [0, 0]]))
    hole = Gaps(np.empty((0, 2)), np.empty(0), np.array([[0.1, 0]]), np.array([0.05]))
    loop = Loop(Modelled(Problem(X), drift, (), (hole,)), stride=20)
    through, beside = loop.advance(np.array([[0.0, 0], [0, 0.1]]))[1]
    assert beside < 0 < through


def test_strides_need_be_no_more_exact_than_the_model_is():
    kink = Ridge(
        (np.array([[0.0], [1e3], [0]]),), np.array([[0, 0], [0, 0], [9e-3, 0], [0, -2e-5]])
    )
    sharp = Loop(Modelled(Problem(X), kink, ()))
    assert replace(sharp, doubt=0.01).coarse.stride > sharp.coarse.stride
